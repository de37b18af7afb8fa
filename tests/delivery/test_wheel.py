"""The package as users get it: built, installed elsewhere, and run without the checkout."""

import os
import subprocess
import sys
import sysconfig
import tomllib

from packaging.requirements import Requirement

from tools.notebooks import ROOT

BOTH_PATHS = """
import pathlib
import numpy as np
import usutils
from usutils.data.examples import example_scan

assert pathlib.Path(usutils.__file__).is_relative_to(pathlib.Path.cwd())
rng = np.random.default_rng(0)

setup = usutils.paper_setup().select([5, 15, 25])
scene = usutils.Scene(rng.uniform(-0.03, 0.03, 300), rng.uniform(0.03, 0.1, 300), np.ones(300))
iq = usutils.beamform(usutils.simulate(scene, setup), setup.grid)
for options in [{}, {"model": "cid-net"}]:
    image = usutils.reconstruct(iq, **options)
    assert image.shape == setup.grid.shape and np.isfinite(image).all() and image.any()
    assert not np.allclose(image, iq.mean(0))

scan = example_scan("heart").image
for options in [{}, {"method": "dbn"}]:
    smooth = usutils.enhance(scan, **options)
    assert smooth.shape == scan.shape and 0 < np.abs(smooth - scan).mean() < 0.1
"""


def test_an_installed_wheel_reconstructs_and_enhances(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    target = tmp_path / "installed"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, wheel]
    subprocess.run(pip, check=True)

    def weights(root):
        return {path.relative_to(root) for path in root.glob("usutils/**/*.safetensors")}

    assert weights(target) == weights(ROOT) != set()
    # -S skips the editable install's hook, which would fill the wheel's gaps from the checkout.
    environment = os.environ | {
        "PYTHONPATH": f"{target}{os.pathsep}{sysconfig.get_path('purelib')}"
    }
    subprocess.run(
        [sys.executable, "-S", "-c", BOTH_PATHS], cwd=target, env=environment, check=True
    )


def test_users_get_lower_bounds_only_and_jupyter_book_1():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for requirement in map(Requirement, project["dependencies"]):
        assert {bound.operator for bound in requirement.specifier} == {">="}, requirement
    book = {r.name: r.specifier for r in map(Requirement, project["optional-dependencies"]["book"])}
    assert "1.0.4" in book["jupyter-book"] and "2.0" not in book["jupyter-book"]
