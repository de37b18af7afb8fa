"""An exercise as its chapter's key holds it, and the trials that an answer is put through."""

import contextlib
import functools
import inspect
import io
import json
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from .comparison import CHANGED_INPUT, contents, difference

KEYS = Path(__file__).with_name("keys")
CHECK_FILE = "<check>"
TRIALS, TOLERANCE = 4, 1e-4  # unless a check sets names like these
Names = dict[str, Any]


@dataclass
class Exercise:
    """The `names` that a student defines, and the source of the author's cells."""

    names: list[str]
    stub: str
    solution: str
    check: str
    wrong: list[str]
    right: list[str]

    def slips(self) -> Iterator[tuple[str, str]]:
        """Yield each wrong answer's message, which is its opening comment, and its source."""
        for cell in self.wrong:
            comment = re.match(r"(#(?! replace:).*\n)*", cell + "\n")
            words = re.sub(r"(?m)^#", "", comment[0] if comment else "").split()
            yield " ".join(words), self.expand(cell)

    def expand(self, cell: str) -> str:
        """Return a cell, or the solution as its lines ``# replace: OLD => NEW`` change it."""
        edits = re.findall(r"(?m)^# replace: (.+?) =>(.*)", cell)
        source = self.solution if edits else cell
        for old, new in edits:
            if old not in source:
                raise ValueError(f"`{old}` is not in the solution:\n{source}")
            source = source.replace(old, new.strip())
        return source


def read_key(path: Path) -> list[Exercise]:
    """Return the exercises in a file that ``tools.chapter`` wrote."""
    return [Exercise(**parts) for parts in json.loads(path.read_text("utf-8"))]


@dataclass
class Outcome:
    """What an answer did in a check's trials."""

    results: list[Any]
    tolerance: float = TOLERANCE
    blank: bool = False
    error: str = ""  # an exception, or a demand of the check that was not met
    where: str = ""  # the lines that raised the exception
    changed_input: bool = False
    printed: str = ""  # in the last trial, warnings included

    def differences(self, want: "Outcome") -> str:
        """Say how the first result that is not as in `want` differs, if there is one."""
        pairs = zip(self.results, want.results, strict=False)
        return next(filter(None, (difference(*pair, want.tolerance) for pair in pairs)), "")

    def fault(self, want: "Outcome") -> str:
        """Say what is wrong, if anything, given what the solution did."""
        changed = CHANGED_INPUT if self.changed_input and not want.changed_input else ""
        return self.error or self.differences(want) or changed


def run_trials(check: str, course: Names, answers: Names, seed: int, own_file: str = "") -> Outcome:
    """Run a check's ``trial(rng)`` among the `course`'s names, with `answers` laid over them.

    Calling the code of `own_file`, the solution, or one of the check's ``BANNED`` is an error.
    """
    outcome = Outcome([])
    space = course | {name: _watched(answer, outcome) for name, answer in answers.items()}
    space |= {"TRIALS": TRIALS, "TOLERANCE": TOLERANCE, "BANNED": []}
    printed = io.StringIO()
    try:
        exec(compile(check, CHECK_FILE, "exec"), space)
        outcome.tolerance = space["TOLERANCE"]
        for index in range(space["TRIALS"]):
            rng, printed = np.random.default_rng([seed, index]), io.StringIO()
            with (
                contextlib.redirect_stdout(printed),
                contextlib.redirect_stderr(printed),
                _seeded_torch(rng),
                calls_to(space["BANNED"], own_file) as called,
            ):
                outcome.results.append(space["trial"](rng))
            if called:
                outcome.error = f"this calls the course's own `{called[0]}`. Write the steps out"
                break
    except (Exception, SystemExit) as error:
        # PyTorch raises this too, but with a message.
        outcome.blank = isinstance(error, NotImplementedError) and not error.args
        outcome.error, outcome.where = _explain(error)
    outcome.printed = printed.getvalue()
    return outcome


def _explain(error: BaseException) -> tuple[str, str]:
    """Return a line about an exception, and the last of the student's lines that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, AssertionError) and frames[-1].filename == CHECK_FILE:
        return str(error) or "the result does not meet a demand of the task", ""
    # A notebook's cells have files in name only.
    own = [frame for frame in frames if frame.line and not Path(frame.filename).is_file()]
    where = "".join(f"\n    in {f.name}, line {f.lineno}: {f.line}" for f in own[-3:])
    text = f"{type(error).__name__}: {str(error)[:300]}"
    if "NoneType" in text:
        return f"something is None. Did you forget `return`? {text}", where
    return f"your code raised {text}", where


def _watched(answer: Any, outcome: Outcome) -> Any:
    """Make a function note in `outcome` when it changes an array that it is given."""
    if not inspect.isfunction(answer):
        return answer

    @functools.wraps(answer)
    def watching(*args: Any, **options: Any) -> Any:
        inputs = [*args, *options.values()]
        before = contents(inputs)
        result = answer(*args, **options)
        outcome.changed_input |= contents(inputs) != before
        return result

    return watching


@contextlib.contextmanager
def _seeded_torch(rng: np.random.Generator) -> Iterator[None]:
    """Seed PyTorch for a trial, and then leave its numbers as the chapter had them."""
    seed = int(rng.integers(2**31))
    if torch := sys.modules.get("torch"):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    else:
        yield


@contextlib.contextmanager
def calls_to(banned: list[Callable[..., Any]], own_file: str) -> Iterator[list[str]]:
    """List the calls of functions and classes, under whatever name they were imported."""
    members = [m for b in banned for m in (vars(b).values() if inspect.isclass(b) else [b])]
    codes = {getattr(inspect.unwrap(member), "__code__", None) for member in members}
    called: list[str] = []

    def note(frame: FrameType, event: str, argument: Any) -> None:
        if event == "call" and (frame.f_code in codes or frame.f_code.co_filename == own_file):
            caller = frame.f_back.f_globals.get("__name__", "") if frame.f_back else ""
            if caller == __name__ or not caller.startswith("usutils."):
                called.append(frame.f_code.co_qualname)

    previous = sys.getprofile()
    sys.setprofile(note if own_file else previous)
    try:
        yield called
    finally:
        sys.setprofile(previous)
