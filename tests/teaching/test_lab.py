import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from tools.proofs import prove
from usutils import imaging
from usutils.teaching import Lab
from usutils.teaching.comparison import BLANK, CORRECT, WRONG
from usutils.teaching.exercises import Exercise

STUB = "def square(x): raise NotImplementedError"
CLASS = "class Sum:\n    def of(self, x): return square(x).sum()"
SQUARE = Exercise(
    ["square"],
    STUB,
    "def square(x): return x**2",
    "BANNED = [imaging.bmode]\ndef trial(rng): return square(rng.random(3))",
    ["# That doubles.\n# replace: ** => *"],
    ["def square(x): return x * x"],
)
SUM = Exercise(
    ["Sum"],
    "class Sum:\n    def of(self, x): raise NotImplementedError",
    CLASS,
    "def trial(rng): return Sum().of(torch.rand(3)) + 0",
    ["# That is the mean.\n# replace: sum => mean"],
    [],
)
VALUE = Exercise(["n"], "n = ...", "n = 137", "def trial(rng): return n", ["# Low.\nn = 1"], [])


@pytest.fixture
def start(tmp_path, monkeypatch):
    def kernel(*key):
        (tmp_path / "a.json").write_text(json.dumps([vars(exercise) for exercise in key]))
        monkeypatch.setenv("USUTILS_KEYS", str(tmp_path))
        space = {"np": np, "torch": torch, "imaging": imaging}
        space["lab"] = Lab("a", space)
        exec("\n".join(exercise.stub for exercise in key), space)
        return space["lab"], space

    return kernel


@pytest.mark.parametrize(
    ("number", "answer", "verdict", "words"),
    [
        (1, STUB, BLANK, ""),
        (1, "square = np.square", CORRECT, ""),
        (1, "def square(x): return x + x", WRONG, "That doubles."),
        (1, "def square(x): x * x", WRONG, "forget `return`"),
        (1, "def square(x): return 1 / 0", WRONG, "ZeroDivisionError"),
        (1, "def square(x): raise NotImplementedError('for ComplexFloat')", WRONG, "ComplexFloat"),
        (1, "def square(x): x *= x; return x", WRONG, "changed its input"),
        (1, "def square(x): print('mine'); return x", WRONG, "mine"),
        (1, "def square(x): return list(torch.ones(3, requires_grad=True))", WRONG, "one array"),
        (1, "def square(x): return lab.square(x)", WRONG, "cannot use"),
        (1, "square = lab.square", WRONG, "course's own"),
        (1, "f = imaging.bmode\ndef square(x): f(x); return x * x", WRONG, "own `bmode`"),
        (2, CLASS, CORRECT, "with the course's square"),
        (2, CLASS.replace("return", ""), WRONG, "forget `return`"),
        (3, "n = 136", WRONG, "136"),
    ],
)
def test_each_answer_gets_its_verdict(start, capsys, number, answer, verdict, words):
    lab, space = start(SQUARE, SUM, VALUE)
    exec(answer, space)
    capsys.readouterr()
    lab.check(number)
    said = capsys.readouterr().out
    assert said.startswith(verdict) and words in said
    assert "137" not in said and "should be" not in said


def test_later_cells_use_what_passes_and_leave_the_students_names_alone(start, capsys):
    lab, space = start(SQUARE, SUM, VALUE)
    stub, state = space["square"], torch.get_rng_state()
    exec(CLASS, space)
    assert lab.square(3) == 9 and lab.n == 137
    assert isinstance(lab.Sum(), space["Sum"]) and lab.Sum().of(np.array([1, 2])) == 5
    assert space["square"] is stub and space["n"] is ... and torch.get_rng_state().equal(state)
    lab.tally()
    said = capsys.readouterr().out
    assert "the course's square" in said and "your Sum" in said and "1 of 3" in said
    space["square"] = np.square
    assert lab.square is np.square and lab.Sum is space["Sum"]


def test_the_seed_changes_the_inputs(start, monkeypatch):
    seen = []
    for seed in "0", "0", "5":
        monkeypatch.setenv("USUTILS_SEED", seed)
        lab, space = start(SQUARE)
        space["square"] = lambda x: seen.append(x[0]) or x * x
        assert lab.solved(1)
    assert seen[:4] == seen[4:8] and len(set(seen)) == 8


@pytest.mark.parametrize(
    "flaw",
    [
        {"stub": SQUARE.solution},
        {"check": "def trial(rng): return square(np.array([2]))"},
        {"check": "def trial(rng): assert square(2) == 5"},
        {"wrong": [*SQUARE.wrong, "# The same.\ndef square(x): return x + x"]},
        {"wrong": ["def square(x): return x"]},
        {"right": ["def square(x): return x"]},
    ],
)
def test_the_proof_finds_each_flaw_of_an_exercise(start, flaw):
    prove(start(SQUARE)[0], 1)
    with pytest.raises(AssertionError):
        prove(start(replace(SQUARE, **flaw))[0], 1)
