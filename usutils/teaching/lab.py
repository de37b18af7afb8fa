"""A chapter's exercises: check the student's answers, and run later cells on those that pass."""

import contextlib
import inspect
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from IPython import get_ipython

from .comparison import BLANK, CORRECT, WRONG
from .exercises import KEYS, Names, Outcome, read_key, run_trials

MAX_PRINTED = 1000  # characters of an answer's own output
NOT_ATTEMPTED = f"{BLANK}: finish the cell above, run it, then run this one."


class Lab:
    """The exercises of a chapter, whose set-up cell makes one called ``lab``.

    ``lab.NAME`` is the student's `NAME` once its exercise passes, and otherwise the course's, and
    says which. The course's versions live in a namespace of their own.

    Parameters
    ----------
    chapter : the notebook's name. Its key is in the package, or in the folder ``USUTILS_KEYS``.
    namespace : the notebook's ``globals()``.
    """

    def __init__(self, chapter: str, namespace: Names) -> None:
        key = read_key(Path(os.environ.get("USUTILS_KEYS") or KEYS, f"{chapter}.json"))
        self._key = dict(enumerate(key, 1))
        self._numbers = {name: n for n, exercise in self._key.items() for name in exercise.names}
        self._student = namespace
        self._seed = int(os.environ.get("USUTILS_SEED") or 0)
        self._course: Names = {}
        self._course_names = set(self._numbers)
        self._loaded = 0  # how many solutions are in `_course`
        self._checking = 0  # the exercise whose trials are running
        self._outcomes: dict[tuple[int, int, str], Outcome] = {}
        self._verdicts: dict[int, tuple[Names, str]] = {}
        self._said: dict[str, bool] = {}  # whose version of each name this cell has announced
        if shell := get_ipython():
            shell.events.register("pre_run_cell", lambda info: self._said.clear())

    def check(self, number: int) -> None:
        """Try the answer to exercise `number` on several inputs, and print the verdict."""
        if number not in self._key:
            raise ValueError(f"This chapter has exercises 1 to {len(self._key)}, not {number!r}.")
        self._verdicts.pop(number, None)
        print(self._verdict(number))

    def solved(self, number: int) -> bool:
        """Tell whether the present answer to exercise `number` passes."""
        return self._verdict(number).startswith(CORRECT)

    def tally(self) -> None:
        """Print how each exercise stands."""
        for number, exercise in self._key.items():
            state = next(s for s in (CORRECT, WRONG, BLANK) if self._verdict(number).startswith(s))
            print(f"{state:16} {number:2}. {', '.join(exercise.names)}")
        print(f"{sum(map(self.solved, self._key))} of {len(self._key)} exercises solved.")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._numbers:
            raise AttributeError(f"No exercise of this chapter defines `{name}`.")
        number = self._numbers[name]
        if self._checking:
            if number >= self._checking:
                raise RuntimeError(f"this answer cannot use `lab.{name}`")
            return self._solutions(number)[name]

        yours = self.solved(number)
        if self._said.get(name) != yours:
            self._said[name] = yours
            print(f"Using your {name}." if yours else f"Using the course's {name}.")
        if not yours:
            return self._solutions(number)[name]
        answer, stand_ins = self._student[name], self._stand_ins(number)
        lend = _lent(self._student, stand_ins)  # a context manager is also a decorator
        if stand_ins and inspect.isfunction(answer):
            return lend(answer)
        if stand_ins and inspect.isclass(answer):
            methods = {k: lend(v) for k, v in vars(answer).items() if inspect.isfunction(v)}
            return type(name, (answer,), methods | {"__module__": answer.__module__})
        return answer

    def _verdict(self, number: int) -> str:
        """Judge the student's answer, unless it is the very one that was judged last."""
        answers = {name: self._student.get(name, ...) for name in self._key[number].names}
        judged, verdict = self._verdicts.get(number, ({}, ""))
        if not judged or any(answers[name] is not judged[name] for name in answers):
            verdict = self._judge(number, self._student, self._seed)
            self._verdicts[number] = answers, verdict
        return verdict

    def _judge(self, number: int, namespace: Names, seed: int) -> str:
        """Return the verdict on the answer in `namespace`, for the inputs that `seed` gives."""
        exercise = self._key[number]
        answers = {name: namespace.get(name, ...) for name in exercise.names}
        if any(answer is ... for answer in answers.values()):
            return NOT_ATTEMPTED
        stand_ins = self._stand_ins(number)
        with _lent(namespace, stand_ins):
            got = self._run(number, answers, seed, own_file=f"<solution {number}>")
        if got.blank:
            return NOT_ATTEMPTED
        want = self._outcome(number, seed, exercise.solution)
        if want.error:
            self._outcomes.clear()
            return f"{WRONG}: the check needs the cells above it. Run them first. ({want.error})"

        if fault := got.fault(want):
            reason = self._known_slip(number, seed, got) or fault
            verdict = f"{WRONG}: {reason}{'' if reason[-1] in '.?!' else '.'}{got.where}"
        else:
            used = [name for name in stand_ins if re.search(rf"\b{name}\b", exercise.solution)]
            verdict = CORRECT + (f", with the course's {', '.join(used)}." if used else ".")
        if got.printed:
            verdict += f"\nYour code printed:\n{got.printed[-MAX_PRINTED:].rstrip()}"
        return verdict

    def _known_slip(self, number: int, seed: int, got: Outcome) -> str:
        """Return the author's message, if one of the author's wrong answers does just the same."""
        if got.error and not got.error.startswith("your code raised"):
            return ""  # such as a demand of the check, which speaks for itself
        for message, source in self._key[number].slips():
            slip = self._outcome(number, seed, source)
            if got.error == slip.error and not got.differences(slip):
                return f"{message} {got.error}".strip()
        return ""

    def _run(self, number: int, answers: Names, seed: int, own_file: str = "") -> Outcome:
        course = self._solutions(number)
        self._checking = number
        try:
            return run_trials(self._key[number].check, course, answers, seed, own_file)
        finally:
            self._checking = 0

    def _outcome(self, number: int, seed: int, source: str) -> Outcome:
        """Return what the solution or one of the author's slips does in the trials."""
        if (number, seed, source) not in self._outcomes:
            space = dict(self._solutions(number))
            exec(source, space)
            answers = {name: space[name] for name in self._key[number].names}
            self._outcomes[number, seed, source] = self._run(number, answers, seed)
        return self._outcomes[number, seed, source]

    def _solutions(self, number: int) -> Names:
        """Return the chapter's names, with the course's answers up to exercise `number`."""
        self._course |= {k: v for k, v in self._student.items() if k not in self._course_names}
        for n in range(self._loaded + 1, number + 1):
            before = dict(self._course)
            exec(compile(self._key[n].solution, f"<solution {n}>", "exec"), self._course)
            self._course_names |= {k for k, v in self._course.items() if before.get(k) is not v}
            self._loaded = n
        return self._course

    def _stand_ins(self, number: int) -> Names:
        """Return the course's versions of the unsolved steps before exercise `number`."""
        skipped = [name for name, n in self._numbers.items() if n < number and not self.solved(n)]
        return {name: self._solutions(number)[name] for name in skipped}


@contextlib.contextmanager
def _lent(namespace: Names, stand_ins: Names) -> Iterator[None]:
    """Let the student's code find `stand_ins` for the length of one call."""
    own = {name: namespace[name] for name in stand_ins if name in namespace}
    namespace.update(stand_ins)
    try:
        yield
    finally:
        for name in stand_ins:
            del namespace[name]
        namespace.update(own)
