"""A map of echo strength that is painted shape by shape and then filled with scatterers."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from . import _checks
from .acquisition import Setup, paper_grid, paper_setup
from .grids import CartesianGrid, Grid, PolarGrid, sample
from .recording import default_grid
from .simulation import Scene

FLUID = -np.inf  # dB: no echo at all

# Wider and deeper than the paper's sector, as tissue outside a picture also sends echoes into it.
CANVAS = PolarGrid(np.linspace(5e-3, 145e-3, 561), np.radians(np.linspace(-48, 48, 385)))

_MARGIN = 10  # wavelengths of tissue below the picture, on any other canvas
_SIDES = 0.15  # and beside a rectangle, as a share of the array's length
_UNIT_RADIUS = 0.05  # metres: in a sector, a cell this deep has scatterers of unit power
_ZOOM, _ZOOMED_DEVIATION = 4, 0.87  # unit noise varies a little less once it is interpolated


def _canvas(setup: Setup, field: Grid) -> Grid:
    """`CANVAS` for the paper's sector; for another field, one that surrounds it likewise."""
    if "grid" not in paper_setup().differences(replace(setup, grid=field)):
        return CANVAS
    (depths, across), margin = field.axes, _MARGIN * setup.wavelength
    top = np.clip(depths[0] / 2, setup.wavelength, margin)
    rows = np.linspace(top, depths[-1] + margin, CANVAS.shape[0])
    if isinstance(field, PolarGrid):
        beside = CANVAS.angles[-1] - paper_grid().angles[-1]
        half = np.clip(np.abs(across).max() + beside, CANVAS.angles[-1], np.radians(85))
        return PolarGrid(rows, np.linspace(-half, half, CANVAS.shape[1]))
    half = max(np.abs(across).max(), setup.probe.aperture / 2) + _SIDES * setup.probe.aperture
    return CartesianGrid(np.linspace(-half, half, CANVAS.shape[1]), rows)


def _area(grid: Grid) -> float:
    depths, across = grid.axes
    width = np.ptp(across) * (depths[[0, -1]].mean() if isinstance(grid, PolarGrid) else 1)
    return float(np.ptp(depths) * width)


class Phantom:
    """A scene whose truth is known: its echo strength, its named regions and its wires.

    A new phantom is even tissue at 0 dB that fills the setup's field and some way around it. For
    the paper's setup, that is from 5 to 145 mm deep and 96 degrees wide.

    Parameters
    ----------
    seed : fixes every random choice, of shapes and of scatterers alike.
    setup : whose field (`default_grid`) to fill, and whose resolution to match. By default the
        paper's.

    Attributes
    ----------
    canvas : the grid that is painted on.
    level : echo strength in dB on `canvas`.
    regions : a boolean mask on `canvas` for each name.
    wires : (x, z, dB above 0 dB speckle) of each point target, positions in metres.
    scale : the size of the field over that of the paper's sector.
    """

    def __init__(self, seed: int = 0, *, setup: Setup | None = None) -> None:
        self.rng = np.random.default_rng(seed)
        self._scatterer_seed = self.rng.integers(2**32)
        self.setup = setup or paper_setup()
        self.field = default_grid(self.setup)
        if min(self.field.shape) < 2:
            raise ValueError("a phantom needs a setup whose grid has several rows and columns")
        self.canvas = _canvas(self.setup, self.field)
        self.scale = (_area(self.field) / _area(paper_grid())) ** 0.5
        self.x, self.z = self.canvas.points()
        self.level = np.zeros(self.canvas.shape)
        self.regions: dict[str, np.ndarray] = {}
        self.wires: list[tuple[float, float, float]] = []

    def place(self, x: float, z: float) -> tuple[float, float]:
        """The point that is as far down and across this field as (x, z) is in the paper's."""
        if self.canvas is CANVAS:
            return x, z
        polar = np.hypot(x, z), np.arctan2(x, z)
        depth, across = (
            float(np.interp(value, theirs[[0, -1]], ours[[0, -1]]))
            for value, theirs, ours in zip(polar, paper_grid().axes, self.field.axes, strict=True)
        )
        if isinstance(self.field, PolarGrid):
            return depth * np.sin(across), depth * np.cos(across)
        return across, depth

    def ellipse(
        self, x: float, z: float, a: float, b: float | None = None, turn: float = 0.0
    ) -> np.ndarray:
        """Distance from (x, z), scaled to be 1 on an ellipse with half-axes a and b (metres).

        So `ellipse(...) < 1` is its inside. `turn` rotates it, in radians.
        """
        _checks.metres("the ellipse", [x, z, a, b or a])
        along = (self.x - x) * np.cos(turn) + (self.z - z) * np.sin(turn)
        across = (self.z - z) * np.cos(turn) - (self.x - x) * np.sin(turn)
        return np.sqrt((along / a) ** 2 + (across / (b or a)) ** 2)

    def mottle(self, width: float, height: float | None = None) -> np.ndarray:
        """A smooth random map of deviation about 1, with blobs of this size in metres."""
        rows, columns = self.z / (height or width), (self.x - self.x.min()) / width
        coarse = self.rng.standard_normal((int(rows.max()) + 2, int(columns.max()) + 2))
        fine, places = ndimage.zoom(coarse, _ZOOM, order=3), [_ZOOM * rows, _ZOOM * columns]
        return ndimage.map_coordinates(fine, places, order=1) / _ZOOMED_DEVIATION

    def paint(self, mask: np.ndarray, level: float | np.ndarray, name: str | None = None) -> None:
        """Set the echo strength in `mask` to `level` (dB, or `FLUID`); keep the mask as `name`."""
        self.level = np.where(mask, level, self.level)
        if name:
            self.regions[name] = mask

    def shade(self, mask: np.ndarray, decibels_per_cm: float) -> None:
        """Brighten (+) or darken (-) what lies behind `mask`, by the path through it.

        Fluid absorbs less than the depth gain assumes, and a fibroid more. This only paints the
        effect: the simulator's attenuation is the same everywhere.
        """
        depths = self.canvas.axes[0]
        path = np.cumsum(mask, axis=0) * 100 * (depths[1] - depths[0])
        self.level = self.level + decibels_per_cm * ndimage.gaussian_filter1d(path, 4, axis=1)

    def strength(self, grid: Grid) -> np.ndarray:
        """True echo amplitude on `grid`, without blur, speckle or wires; plain tissue is 1."""
        return sample(10 ** (self.level / 20), self.canvas, *grid.points())

    def mask(self, name: str, grid: Grid) -> np.ndarray:
        """The boolean mask, on `grid`, of the region called `name`."""
        if name not in self.regions:
            raise ValueError(f"no region is named {name!r}; there are {list(self.regions)}")
        return sample(self.regions[name], self.canvas, *grid.points()) > 0.5

    def scene(self, per_cell: float = 3.0, *, depth: float | None = None) -> Scene:
        """Fill the phantom with scatterers.

        The usual rule asks for ten scatterers per resolution cell. Here three give fully developed
        speckle: their amplitudes are Gaussian already, and they sit on a shaken lattice, which
        leaves no clumps or holes. That makes about 66,000 for the paper's setup.

        Parameters
        ----------
        per_cell : scatterers per resolution cell of the setup's probe.
        depth : leave out what lies deeper than this, in metres, to save time.
        """
        _checks.between("per_cell", per_cell, 0.01, 100, "scatterers per resolution cell")
        depths, sector = self.canvas.axes[0], isinstance(self.canvas, PolarGrid)
        if depth is not None:
            _checks.between("depth", depth, 2 * depths[0], _checks.MAX_DISTANCE, "metres")
        depth = min(depth or np.inf, depths[-1])
        rng = np.random.default_rng(self._scatterer_seed)
        x, z = self._lattice(per_cell, depth, rng)
        amplitude = sample(10 ** (self.level / 20), self.canvas, x, z)
        amplitude = amplitude * rng.normal(size=(x.size, 2)).view(complex)[:, 0]
        amplitude /= np.sqrt(2 * per_cell)
        for wire_x, wire_z, level in self.wires:
            if (np.hypot(wire_x, wire_z) if sector else wire_z) <= depth:
                x, z = np.append(x, wire_x), np.append(z, wire_z)
                amplitude = np.append(amplitude, 10 ** (level / 20))
        # A deeper cell is wider and holds more tissue, so its scatterers stand for more.
        amplitude *= np.sqrt(self._range(x, z) / _UNIT_RADIUS)
        keep = amplitude != 0
        return Scene(x[keep], z[keep], amplitude[keep])

    def _lattice(
        self, per_cell: float, depth: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """x and z of points down to `depth`, each shaken by up to half of the way to the next."""
        (depths, across), probe = self.canvas.axes, self.setup.probe
        # The resolution cell at -6 dB is this many metres in range, and this sine in direction.
        cell_range = 1.1 * self.setup.speed_of_sound / (2 * probe.bandwidth * probe.frequency)
        cell_sine = 0.89 * self.setup.speed_of_sound / (probe.frequency * probe.aperture)
        tall, wide = cell_range / np.sqrt(per_cell), cell_sine / np.sqrt(per_cell)
        if isinstance(self.canvas, PolarGrid):
            edge = np.sin(across[-1])
            radius, sine = np.mgrid[depths[0] : depth : tall, -edge:edge:wide].reshape(2, -1)
            radius = radius + tall * rng.uniform(0, 0.5, radius.size)
            sine = sine + wide * rng.uniform(0, 0.5, sine.size)
            return radius * sine, radius * np.sqrt(1 - sine**2)
        rows = np.arange(depths[0], depth, tall)
        lines = [np.arange(across[0], across[-1], wide * self._range(0, row)) for row in rows]
        x, z = np.concatenate(lines), np.repeat(rows, [len(line) for line in lines])
        x = x + wide * self._range(x, z) * rng.uniform(0, 0.5, x.size)
        return x, z + tall * rng.uniform(0, 0.5, z.size)

    def _range(self, x: np.ndarray | float, z: np.ndarray | float) -> np.ndarray:
        """The distance that sets a cell's width. Under a long array it stops at f-number 1."""
        if isinstance(self.canvas, PolarGrid):
            return np.hypot(x, z)
        return np.maximum(z, self.setup.probe.aperture)
