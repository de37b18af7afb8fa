"""What a network was trained for, and how to tell that some images are of other waves.

Beamformed images carry no label, but their phase gives them away. From one column to the next it
turns the faster, the more the wave is tilted. From one row to the next it turns with the carrier.
So we measure both turns, and compare them with those of the images that the network learned from.
"""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.signal import hilbert
from torch import nn

from ..data.datasets import RF_ROWS, with_finer_rows
from ..imaging import THREE_WAVES, Grid, Setup, paper_setup
from ..reconstruction import IDNet

# Steps, in (rows, columns), over which a turn is measured. Rows as far apart as the paper's alias
# the band, whose turns then cancel. Only its low end makes speckle as wide as two columns.
ACROSS, DOWN = (0, 1), (1, 2)
PAPER_DOWN = -2.3  # radians: that low end's turn on the paper's grid, less the centre frequency's
ACROSS_LEEWAY, DOWN_LEEWAY = 0.17, 1.7  # radians: attenuation lowers the frequency, and each turn
ORDER_LEEWAY = 0.05  # radians: waves of nearly the same tilt may come out either way round
CHANCE = 10  # over the root of their number: a mean of random phasors stays well under this
BLACK = 1e-3  # of the peak. An image that is mostly darker has no speckle to judge by
REMEDY = "Give `reconstruct` the Channels, or make a model for these waves with `adapt`"


@dataclass(eq=False)
class TrainedFor:
    """The waves and pixels of a network. It travels as ``network.trained_for``, and in its file.

    Attributes
    ----------
    setup : the input waves and their grid, if they are known.
    tilts : the waves whose compound is the target, in radians, if they are known.
    f_number : of the beamformer.
    rf : whether the images are RF.
    turns : each wave's turn across and down in radians, (2, waves); None where there is no trend.
    """

    setup: Setup | None = None
    tilts: list[float] = field(default_factory=list)
    f_number: float = 0.0
    rf: bool = False
    turns: list[list[float | None]] | None = None

    @classmethod
    def paper(cls, *, rf: bool = False) -> "TrainedFor":
        """Three of the paper's 31 waves, on its grid."""
        setup = with_finer_rows(paper_setup(), RF_ROWS if rf else 1)
        turns: list[Any] = [[0.0] * 3, [None if rf else PAPER_DOWN] * 3]
        return cls(setup.select(THREE_WAVES), setup.tilts.tolist(), rf=rf, turns=turns)

    @classmethod
    def of(cls, network: nn.Module) -> "TrainedFor":
        """What a network carries; for one that carries nothing, only whether it takes RF."""
        return getattr(network, "trained_for", None) or cls(rf=isinstance(network, IDNet))

    def record(self) -> dict[str, Any]:
        """All of it as plain numbers and lists, for a weight file."""
        plain = {each.name: getattr(self, each.name) for each in fields(self)}
        return plain | {"setup": self.setup and self.setup.record()}

    @classmethod
    def from_file(cls, about: dict[str, Any]) -> "TrainedFor":
        """Read the description of a weight file."""
        if record := about.get("trained_for"):
            return cls(**record | {"setup": record["setup"] and Setup.from_record(record["setup"])})
        # Before files held a setup, they had either the paper's geometry or none.
        return cls.paper(rf=about["model"] == "id-net") if about.get("geometry") else cls()

    def locate(self, grid: Grid | None) -> tuple[slice, slice]:
        """The rows and columns of the network's own grid that `grid` stands for."""
        own = self.setup.grid if self.setup else None
        if grid is None or own is None:
            return slice(None), slice(None)
        places = []
        for ours, theirs in zip(own.axes, grid.axes, strict=True):
            step = np.ptp(ours) / max(1, len(ours) - 1)
            start = min(int(np.abs(ours - theirs[0]).argmin()), len(ours) - len(theirs))
            run = ours[max(0, start) :][: len(theirs)]
            if not (
                type(grid) is type(own)
                and start >= 0
                and np.abs(run - theirs).max() < step
                and np.allclose(np.diff(theirs), np.diff(run), rtol=0.01, atol=0)
            ):
                raise ValueError(
                    f"the network was trained on a {type(own).__name__} with an axis from "
                    f"{ours[0]:.4g} to {ours[-1]:.4g} in steps of {step:.4g}, which this grid does "
                    "not follow: beamform on paper_setup().grid, or the grid of its own training. "
                    + REMEDY
                )
            places.append(slice(start, start + len(theirs)))
        return places[0], places[1]

    def mismatches(
        self, setup: Setup, grid: Grid | None, tilts: ArrayLike | None, f_number: float | None
    ) -> list[str]:
        """Name what the network cannot serve, of a recording's `setup` and the picture wanted."""
        assert self.setup is not None
        others = self.setup.differences(replace(setup, grid=self.setup.grid))
        if tilts is not None:
            ours, theirs = (Setup(setup.probe, np.sort(np.ravel(t))) for t in (self.tilts, tilts))
            others += ["the target's tilts"] * len(ours.differences(theirs))
        if f_number not in (None, self.f_number):
            others.append("f_number")
        try:
            self.locate(grid or setup.grid)
        except ValueError:
            others.append("grid")
        return others

    def learn_turns(self, frames: np.ndarray) -> None:
        """Measure `turns` on training images (frames, waves, depth, angle)."""
        phasors = self._phasors(frames) * self._carrier.conj()
        means = np.array([_turn(phasors, step).mean(0) for step in (ACROSS, DOWN)])
        chance = CHANCE / frames[:, 0].size ** 0.5
        self.turns = [[float(np.angle(z)) if abs(z) > chance else None for z in m] for m in means]

    def may_be_symmetric(self) -> bool:
        """With no setup to ask, say whether each wave turns as its mirror image does, reversed."""
        across = np.array(self.turns[0] if self.turns else [], float)
        return not (np.cos(across + across[::-1]) < np.cos(ACROSS_LEEWAY)).any()

    def check(self, images: np.ndarray, grid: Grid | None) -> None:
        """Refuse images (waves, depth, angle) that the network would misread."""
        rows, columns = self.locate(grid)
        if self.setup and self.setup.grid:
            _check_shape(images.shape, (len(self.setup.tilts), *(grid or self.setup.grid).shape))
        elif self.turns:
            _check_shape(images.shape, (len(self.turns[0]), *images.shape[1:]))
        envelope = np.abs(images[len(images) // 2])
        phasors, chance = self._phasors(images), CHANCE / envelope.size**0.5
        _check_order(_turn(phasors, ACROSS), chance)
        if not self.turns or np.median(envelope) <= BLACK * envelope.max():
            return
        phasors = phasors * self._carrier[:, rows, columns].conj()
        # Undoing the known turns leaves phasors that point along the real axis, if all is well.
        undo = np.nan_to_num(np.exp(-1j * np.array(self.turns, float)))
        # Between sparse points lie only side lobes, which turn as they like. So ask a second time,
        # with each pixel weighted by its envelope, and refuse only what fails both times.
        both = phasors, phasors * np.abs(images) / np.abs(images).mean()
        if min(_arc_beyond(_turn(p, ACROSS) * undo[0], ACROSS_LEEWAY) for p in both) > chance:
            tilts = f" {np.degrees(self.setup.tilts).round(1).tolist()}" if self.setup else ""
            raise ValueError(
                f"these waves have other tilts, or another probe, than the network's{tilts}: their "
                f"phase turns at another rate from column to column. {REMEDY}"
            )
        downs = (np.mean(_turn(p, DOWN) * undo[1]) for p in both)  # the waves share their carrier
        if min(_arc_beyond(down, DOWN_LEEWAY) for down in downs) > chance / len(images) ** 0.5:
            raise ValueError(
                "these waves look like baseband I/Q, or have another frequency: the network needs "
                "the carrier's phase, as beamform keeps it. To put it back, multiply by "
                f"exp(4j * pi * depth / wavelength). {REMEDY}"
            )

    def _phasors(self, images: np.ndarray) -> np.ndarray:
        """The phase alone, as complex numbers of unit length, so that every depth counts alike."""
        return np.sign(hilbert(images, axis=-2) if self.rf else images)

    @cached_property
    def _carrier(self) -> np.ndarray:
        """The phase of the way out and back, which each wave's image has. Unknown, it is zero."""
        if not (self.setup and self.setup.grid):
            return np.ones((1, 1, 1), np.complex64)
        setup, (x, z) = self.setup, self.setup.grid.points()
        back = np.hypot(x, z) if setup.diverging else z
        seconds = setup.arrival(x, z).reshape(-1, *x.shape) + back / setup.speed_of_sound
        return np.exp(2j * np.pi * setup.probe.frequency * seconds).astype(np.complex64)


def is_symmetric(setup: Setup) -> bool:
    """Say whether a mirror image of a scan, with its waves reversed, is a scan by `setup` too."""
    flipped = replace(setup, tilts=-setup.tilts[::-1], opening=np.flip(setup.opening))
    across = setup.grid.axes[1] if setup.grid else np.zeros(1)
    return not setup.differences(flipped) and np.allclose(across, -across[::-1], atol=1e-7)


def mirrored(images: np.ndarray) -> np.ndarray:
    """Flip (..., waves and then target, depth, angle). The -20 degree wave becomes the +20."""
    return np.concatenate([images[..., -2::-1, :, ::-1], images[..., -1:, :, ::-1]], axis=-3)


def _turn(phasors: np.ndarray, step: tuple[int, int]) -> np.ndarray:
    """The mean change of phase over a step, as a phasor: the longer, the more the pixels agree."""
    after = phasors[..., step[0] :, step[1] :]
    rows, columns = after.shape[-2:]
    return (after * phasors[..., :rows, :columns].conj()).sum((-2, -1)) / max(1, rows * columns)


def _arc_beyond(phasors: np.ndarray, leeway: float) -> float:
    """How far the worst of `phasors` has moved along its circle, beyond the angle `leeway`."""
    return float(np.max(np.abs(phasors) * (np.abs(np.angle(phasors)) - leeway)))


def _check_order(across: np.ndarray, chance: float) -> None:
    """Refuse waves out of order: in rising tilt, each turns faster than the one before it."""
    faster = (across[1:] * across[:-1].conj()).imag  # about the sine of the difference
    if (faster < -ORDER_LEEWAY - chance / 3).any():  # a product of two means strays less than one
        raise ValueError(
            "these waves look reversed or shuffled: give them in rising tilt, with angles rising "
            "towards +x, and with the carrier's phase as beamform keeps it (not its conjugate)"
        )


def _check_shape(shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if shape == expected:
        return
    hint = "for a part of the network's grid, say which with grid=; for another, use adapt"
    if sorted(shape) == sorted(expected):
        hint = "the axes are swapped"
    elif shape[1:] == expected[1:]:
        hint = "give only the network's own waves. Of the paper's 31, take iq[[5, 15, 25]]"
    raise ValueError(f"expected (waves, depth, angle) = {expected}, not {shape}: {hint}")
