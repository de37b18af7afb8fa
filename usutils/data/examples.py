"""Real scans that come with installed packages, cropped free of burned-in text."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from .images import Scan, load_scan

# name: (module, file inside it, the rows and columns to keep)
EXAMPLES = {
    "heart": ("pydicom", "data/test_files/examples_ybr_color.dcm", np.s_[24:206, 70:250]),
    "lymph-node": ("pydicom", "data/test_files/examples_jpeg2k.dcm", np.s_[110:336, 44:598]),
    "pelvis": ("data_store", "data/gdcm-US-ALOKA-16.dcm", np.s_[64:408, 338:628]),
}


def example_scan(name: str, frame: int = 0) -> Scan:
    """A real scan, with no download.

    Parameters
    ----------
    name : "heart", a cine loop; "lymph-node", with power Doppler (both come with pydicom); or
        "pelvis", the bladder and uterus in cross-section (comes with pydicom-data).
    frame : which of the heart's 30 frames.

    Examples
    --------
    >>> heart = example_scan("heart")
    >>> heart.image.shape, heart.frames
    ((182, 180), 30)
    """
    scan, box = load_scan(example_path(name), frame), EXAMPLES[name][2]
    rgb = None if scan.rgb is None else scan.rgb[box].copy()
    return replace(scan, image=scan.image[box].copy(), rgb=rgb)


def example_path(name: str) -> Path:
    """The DICOM file behind an example. It is not cropped, so its pixels may hold text."""
    if name not in EXAMPLES:
        raise ValueError(f"There is no example {name!r}: choose from {', '.join(EXAMPLES)}")
    module, file, _ = EXAMPLES[name]
    spec = find_spec(module)  # pydicom's own look-up would download a file that it cannot find
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"The {name} scan needs a package: pip install pydicom-data")
    return Path(spec.origin).parent / file
