"""Seeded phantoms: random training scenes, the paper's cysts and wires, and a pelvis.

Each takes a `seed`, and a `setup` whose field it fills. Sizes and places are given for the paper's
sector, and shrink or grow with another field.
"""

import numpy as np

from .acquisition import Setup
from .canvas import FLUID, Phantom

MM = 1e-3
WIRE_DEPTHS = (20 * MM, 40 * MM, 60 * MM, 80 * MM, 90 * MM, 100 * MM)
CYST_KINDS = ("simple", "septated", "haemorrhagic")


def _somewhere(phantom: Phantom) -> tuple[float, float]:
    """x and z of a random point in the field."""
    radius, angle = phantom.rng.uniform(12 * MM, 138 * MM), phantom.rng.uniform(-0.7, 0.7)
    return phantom.place(radius * np.sin(angle), radius * np.cos(angle))


def random_phantom(seed: int = 0, *, setup: Setup | None = None) -> Phantom:
    """A training scene: mottled tissue with lesions, bright sheets and points, over some 60 dB.

    Regions: "lesion 0", "lesion 1", ... in the order painted; later ones may cover earlier ones.
    `seed` and `setup` are as in `Phantom`.
    """
    phantom = Phantom(seed, setup=setup)
    mm = MM * phantom.scale
    rng = phantom.rng
    phantom.level += rng.uniform(0, 6) * phantom.mottle(*rng.uniform(10 * mm, 40 * mm, 2))
    phantom.level += rng.uniform(0, 4) * phantom.mottle(*rng.uniform(2 * mm, 8 * mm, 2))
    wobble, texture = phantom.mottle(8 * mm), phantom.mottle(3 * mm)
    sizes = np.exp(rng.uniform(np.log(1.5 * mm), np.log(22 * mm), rng.integers(4, 20)))
    for number, size in enumerate(np.sort(sizes)[::-1]):
        x, z = _somewhere(phantom)
        shape = phantom.ellipse(x, z, size, size * rng.uniform(0.5, 1), rng.uniform(0, np.pi))
        shape += rng.uniform(0, 0.15) * wobble
        if rng.random() < 0.25:
            phantom.paint(shape < 1 + 1.2 * mm / size, rng.uniform(3, 15))  # a capsule
        level = FLUID if rng.random() < 0.35 else rng.uniform(-30, 15)
        phantom.paint(shape < 1, level + rng.uniform(0, 4) * texture, f"lesion {number}")
    for _ in range(rng.integers(0, 6)):
        length, thickness = rng.uniform(8 * mm, 50 * mm), rng.uniform(0.4 * mm, 1.5 * mm)
        sheet = phantom.ellipse(*_somewhere(phantom), length, thickness, rng.normal(0, 0.5))
        phantom.paint(sheet < 1, rng.uniform(6, 22) + 2 * texture)
    for _ in range(rng.integers(0, 12)):
        phantom.wires.append((*_somewhere(phantom), rng.uniform(10, 32)))
    return phantom


def cyst_phantom(seed: int = 0, *, setup: Setup | None = None) -> Phantom:
    """Even tissue with anechoic cysts 40 and 120 mm deep, as in the paper, and two grey targets.

    Regions: "near cyst" (12 mm wide) and "far cyst" (16 mm); for contrast, "near inside" and
    "far inside", their cores, and "near outside" and "far outside", rings of tissue around them;
    "dark target" (-9 dB) and "bright target" (+9 dB). `seed` and `setup` are as in `Phantom`.
    """
    phantom = Phantom(seed, setup=setup)
    mm = MM * phantom.scale
    for name, depth, radius in ("near", 40 * MM, 6 * mm), ("far", 120 * MM, 8 * mm):
        centre = phantom.place(phantom.rng.uniform(-0.15, 0.15) * depth, depth)
        shape = phantom.ellipse(*centre, radius)
        phantom.paint(shape < 1, FLUID, f"{name} cyst")
        phantom.regions[f"{name} inside"] = shape < 0.75
        phantom.regions[f"{name} outside"] = (shape > 1.3) & (shape < 1.8)
    side = phantom.rng.choice([-1, 1]) * phantom.rng.uniform(18 * MM, 30 * MM)
    phantom.paint(phantom.ellipse(*phantom.place(side, 78 * MM), 8 * mm) < 1, -9, "dark target")
    phantom.paint(phantom.ellipse(*phantom.place(-side, 78 * MM), 8 * mm) < 1, 9, "bright target")
    return phantom


def wire_phantom(seed: int = 0, *, setup: Setup | None = None) -> Phantom:
    """Even tissue with a column of wires, 30 dB brighter, at the paper's six `WIRE_DEPTHS`.

    `seed` and `setup` are as in `Phantom`.
    """
    phantom = Phantom(seed, setup=setup)
    mm = MM * phantom.scale
    aside = phantom.rng.uniform(-3 * mm, 3 * mm)
    column = (phantom.place(0.0, depth) for depth in WIRE_DEPTHS)
    phantom.wires += [(x + aside, z, 30.0) for x, z in column]
    return phantom


def pelvic_phantom(
    seed: int = 0, *, cyst: str | None = None, setup: Setup | None = None
) -> Phantom:
    """A sketch of a female pelvis, seen crosswise through the abdominal wall and a full bladder.

    Regions: "bladder", "uterus", "endometrium", "fibroid", "ovary" and "cyst".

    Parameters
    ----------
    seed : fixes the anatomy and the scatterers.
    cyst : the ovary's cyst, one of `CYST_KINDS`; by default the seed chooses.
    setup : whose field to fill. Under a small probe, the pelvis is a miniature.
    """
    cyst = CYST_KINDS[seed % 3] if cyst is None else cyst
    if cyst not in CYST_KINDS:
        raise ValueError(f"cyst must be one of {CYST_KINDS}, not {cyst!r}")
    phantom = Phantom(seed, setup=setup)
    mm = MM * phantom.scale
    rng, side = phantom.rng, phantom.rng.choice([-1, 1])
    wobble, grain = phantom.mottle(18 * mm), phantom.mottle(3 * mm, 2 * mm)

    def some_mm(low: float, high: float) -> float:
        return rng.uniform(low, high) * mm

    def organ(name: str, shape: np.ndarray, level: float | np.ndarray, rim: float) -> None:
        # A smooth wall is brightest where the beam meets it head on.
        down, sideways = np.gradient(shape)
        facing = down**2 / (down**2 + sideways**2 + 1e-12)
        thickness = 4 * np.hypot(down, sideways)
        phantom.paint(shape < 1 + thickness, rim + 12 * (facing - 1) + grain)
        phantom.paint(shape < 1, level, name)

    # Fat and loops of bowel, under the layers of the abdominal wall.
    bowel, fat = phantom.mottle(14 * mm, 8 * mm), phantom.mottle(5 * mm, 2.5 * mm)
    phantom.level += 1 + 3.5 * bowel + 3 * fat
    wall, layers = some_mm(19, 25), phantom.z + 0.7 * mm * wobble
    phantom.paint(layers < wall, -6 + 4 * phantom.mottle(9 * mm, 0.9 * mm))
    for fascia in 0.55 * wall, wall:
        phantom.paint(np.abs(layers - fascia) < 0.5 * mm, 8 + 2 * grain)

    height, centre = some_mm(13, 18), -side * some_mm(8, 14)
    bladder = phantom.ellipse(some_mm(-3, 3), wall + height + 3 * mm, some_mm(25, 32), height)
    organ("bladder", bladder + 0.05 * wobble, FLUID, rim=10)

    size, turn = some_mm(17, 21), rng.uniform(-0.2, 0.2)
    depth = wall + 2 * height + size + 2 * mm
    uterus = phantom.ellipse(centre, depth, 1.35 * size, size, turn) + 0.03 * wobble
    organ("uterus", uterus, -6 + 1.2 * grain, rim=8)
    phantom.regions["bladder"] &= uterus > 1
    x, z = centre + side * 5 * mm, depth - 2 * mm
    lining = phantom.ellipse(x, z, some_mm(9, 12), some_mm(2, 4), turn)
    phantom.paint(lining < 1.4, -10 + grain)
    phantom.paint(lining < 1, 4 + grain, "endometrium")
    radius, x, z = some_mm(7, 10), centre - side * 15 * mm, depth + some_mm(3, 7)
    fibroid = phantom.ellipse(x, z, radius) + 0.04 * wobble
    organ("fibroid", fibroid, -14 + 2 * np.sin(11 * fibroid + 2 * wobble) + grain, rim=0)

    radius = some_mm(9, 14)
    x, z = centre + side * (1.35 * size + radius + 6 * mm), depth + some_mm(2, 9)
    ovary = phantom.ellipse(x + side * mm, z + 4 * mm, radius + 5 * mm, radius + 8 * mm)
    organ("ovary", ovary + 0.04 * wobble, -5 + 1.5 * grain, rim=6)
    for offset in -5 * mm, 5 * mm:  # follicles
        phantom.paint(phantom.ellipse(x + offset, z + radius + 5.5 * mm, some_mm(2, 3)) < 1, FLUID)
    shape = phantom.ellipse(x, z, radius, radius * rng.uniform(0.85, 1))
    organ("cyst", shape, FLUID, rim=6)
    if cyst == "septated":
        for _ in range(2):
            through = x + some_mm(-4, 4), z + some_mm(-5, 5)
            septum = phantom.ellipse(*through, 0.1, 0.6 * mm, rng.normal(0, 0.7))
            phantom.paint((shape < 1) & (np.abs(septum + 0.3 * wobble) < 1), 0 + grain)
    elif cyst == "haemorrhagic":  # a lace of fibrin strands in faintly echoing blood
        strands = np.abs(phantom.mottle(4 * mm, 3 * mm)) < 0.2
        phantom.paint(shape < 1, np.where(strands, -9, -22))

    for name, change in ("bladder", 1.2), ("cyst", 2.5), ("fibroid", -3):
        phantom.shade(phantom.regions[name], change / phantom.scale)
    return phantom
