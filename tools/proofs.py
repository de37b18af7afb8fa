"""Prove that an exercise's check tells right answers from wrong ones."""

from usutils.teaching.comparison import BLANK, CORRECT, WRONG
from usutils.teaching.lab import Lab


def prove(lab: Lab, number: int) -> None:
    """Assert that each of the author's answers to exercise `number` gets its due verdict.

    Each is defined in a copy of the notebook's namespace, which stays as it was.
    """
    exercise = lab._key[number]

    def expect(source: str, start: str, words: str = "", seed: int = 0) -> str:
        space = dict(lab._student)
        exec(source, space)
        said = lab._judge(number, space, seed)
        assert said.startswith(start) and words in said, (
            f"Exercise {number}, seed {seed}: expected '{start}: {words}'\n"
            f"but got '{said}' for\n{source}"
        )
        return said

    expect(exercise.stub, BLANK)
    for seed in 0, 1:  # marking uses a seed of its own
        for source in exercise.solution, *map(exercise.expand, exercise.right):
            expect(source, CORRECT, seed=seed)
    for message, source in exercise.slips():
        assert message, f"A wrong answer opens with a comment, its message:\n{source}"
        print(f"Exercise {number}:", expect(source, WRONG, message))
