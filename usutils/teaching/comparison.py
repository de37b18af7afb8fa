"""Compare an answer with the right one, and say how they differ."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

CORRECT, WRONG, BLANK = "✓ Correct", "✗ Not yet", "○ Not attempted"
CHANGED_INPUT = "the result is right, but your function changed its input. Work on a copy"
NO_RETURN = "your code gave None. Did you forget `return`?"


def check(answer: Any, expected: Any, *args: Any, tol: float = 1e-4, name: str = "") -> None:
    """Print whether an answer is right and, if it is not, what differs.

    A stub, which raises ``NotImplementedError`` or gives ``None`` or ``...``, is reported as not
    attempted. Any other error in the student's code shows its usual traceback.

    Parameters
    ----------
    answer, expected : numbers, strings, arrays, tensors, tuples and dictionaries of them, or
        functions, each of which is called on its own copy of `args`.
    *args : the inputs of the functions. An answer that changes one of these arrays is wrong.
    tol : the largest error allowed, as a share of the largest expected magnitude. Expected
        integers, booleans and strings must be met exactly.
    name : tells apart several checks in one cell.

    Examples
    --------
    >>> check(lambda z: z.real - 1j * z.imag, np.conj, np.array([1 + 2j, 3j]))
    ✓ Correct.
    >>> check([1 + 2j, 3j], [1 - 2j, -3j])
    ✗ Not yet: yours is the complex conjugate of the right answer. Check the sign of j.
    """
    inputs = _copies(args)
    try:
        result = answer(*inputs) if callable(answer) else answer
    except NotImplementedError:
        result = None

    if result is None or result is Ellipsis:
        verdict, reason = BLANK, "replace the stub with your code, run its cell, then this one"
    else:
        right = expected(*_copies(args)) if callable(expected) else expected
        reason = difference(result, right, tol, reveal=True)
        if not reason and contents(inputs) != contents(args):
            reason = CHANGED_INPUT
        verdict = WRONG if reason else CORRECT

    print(verdict + (f" ({name})" if name else "") + (f": {reason}." if reason else "."))


def _copies(args: Sequence[Any]) -> list[Any]:
    # A tensor in the middle of an autograd graph cannot be deep-copied.
    return [copy.deepcopy(a) if getattr(a, "is_leaf", True) else a.clone() for a in args]


def _array(value: Any) -> np.ndarray:
    return value.numpy(force=True) if hasattr(value, "detach") else np.asarray(value)


def contents(args: Sequence[Any]) -> list[bytes]:
    """Return the bytes of each array or tensor among `args`, to tell whether one changes."""
    return [_array(a).tobytes() for a in args if hasattr(a, "dtype")]


def difference(got: Any, want: Any, tol: float, reveal: bool = False) -> str:
    """Say how `got` differs from `want`; an empty string means that they agree.

    `tol` is as in `check`. The values of `want` are quoted only with `reveal`.
    """
    if want is None or got is None:
        return "" if got is want else "expected no result" if want is None else NO_RETURN
    if isinstance(want, Mapping):
        if not isinstance(got, Mapping) or got.keys() != want.keys():
            return f"expected a dictionary with the keys {list(want)}"
        parts = {repr(key): (got[key], want[key]) for key in want}
    elif isinstance(want, tuple):
        got = list(got) if np.iterable(got) else []
        if len(got) != len(want):
            return f"expected {len(want)} results"
        parts = {f"result {i + 1}": pair for i, pair in enumerate(zip(got, want, strict=True))}
    elif isinstance(want, str):
        return "" if isinstance(got, str) and got == want else f"{got!r} is not the right answer"
    else:
        return _array_difference(got, _array(want), tol, reveal)
    reasons = {label: difference(*pair, tol, reveal) for label, pair in parts.items()}
    return next((f"in {label}, {reason}" for label, reason in reasons.items() if reason), "")


def _array_difference(answer: Any, want: np.ndarray, tol: float, reveal: bool) -> str:
    try:
        got = _array(answer)
    except (ValueError, TypeError, RuntimeError):
        return "expected one array or tensor of plain numbers, not separate parts"
    if want.dtype.kind == "U":
        return "" if np.array_equal(got, want) else f"{answer!r} is not the right answer"
    if got.dtype.kind not in "biufc":
        return f"expected numbers, but got a {type(answer).__name__}"
    if got.shape != want.shape:
        swapped = ". Check the order of the axes" if sorted(got.shape) == sorted(want.shape) else ""
        return f"the shape is {got.shape} but should be {want.shape}{swapped}"

    exact = want.dtype.kind in "biu"
    got, want = got * np.float64(1), want * np.float64(1)
    finite = np.isfinite(want)
    if not np.isfinite(got[finite]).all():
        return "yours has NaN or infinite values. Look for a division by zero or the log of zero"
    if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return "yours is finite where the right answer is infinite or NaN, or has the other sign"
    got, want = np.where(finite, got, 0), np.where(finite, want, 0)
    allowed = 1e-9 if exact else tol * (np.abs(want).max(initial=0) or 1)
    errors = np.abs(got - want)
    if (errors <= allowed).all():
        return ""

    for repaired, reason in _common_slips(got, want):
        if (np.abs(repaired - want) <= allowed).all():
            return reason
    if not reveal:
        count = f"{(errors > allowed).sum()} of {want.size} values differ"
        return count if want.size > 1 else f"you got {got.item():.6g}, which is not right"
    if want.size == 1:
        return f"you got {got.item():.8g}, but the right answer is {want.item():.8g}"
    worst = tuple(int(i) for i in np.unravel_index(errors.argmax(), errors.shape))
    return (
        f"{(errors > allowed).sum()} of {want.size} values differ. "
        f"The worst is at {list(worst)}: {got[worst]:.4g} should be {want[worst]:.4g}"
    )


def _common_slips(got: np.ndarray, want: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
    """Yield `got` with one common slip undone, and the name of that slip."""
    yield -got, "the sign is reversed"
    yield got.conj(), "yours is the complex conjugate of the right answer. Check the sign of j"
    yield got + 1j * want.imag, "the imaginary part is missing"
    if got.ndim >= 2 and got.shape[-1] == got.shape[-2]:
        yield got.swapaxes(-1, -2), "the last two axes are swapped"
    for axes in [*range(got.ndim), (-2, -1)] if got.ndim >= 2 else range(got.ndim):
        yield np.flip(got, axes), f"yours is flipped along axis {axes}"
    if got.size > 1 and want.any() and got.any():
        factor = np.vdot(want, got) / np.vdot(want, want)
        if abs(factor.imag) > 1e-4 * abs(factor):
            turn = f"{np.angle(factor, deg=True):.4g} degrees"
            yield got / factor, f"yours is turned by {turn} and scaled by {abs(factor):.4g}"
        elif factor := factor.real:
            yield got / factor, f"yours is {factor:.4g} times the right answer. Check the scale"
    if got.size > 1:
        offset = (got - want).mean()
        yield got - offset, f"every value is off by {offset:.4g}"
