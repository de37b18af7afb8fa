"""Score the reconstruction methods on the fixed test scenes, and print the paper's tables.

--folder keeps the simulated frames for the next run, and gets the paper's Figure 3. After a change
to one network, name it in --methods: the other rows of --csv stay. Table III needs an idle machine.
"""

import argparse
import timeit
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import torch
from matplotlib import pyplot as plt
from tqdm import trange

from usutils import imaging, metrics
from usutils.data import datasets
from usutils.data.downloads import data_folder
from usutils.pipelines.reconstruct import MODELS, load_network
from usutils.reconstruction.networks import NETWORKS
from usutils.studies import reconstruction_study as study
from usutils.studies.tables import interval, load_table, save_table
from usutils.teaching import bmode_row

METHODS = [*MODELS, "id-net"]
MEANS = "means"  # of 1 to 29 waves


def score(methods: list[str], scenes: int, frames: Path) -> pd.DataFrame:
    """Score some methods, and with them always the mean of three and the reference."""
    if any(frames.glob("test-*.h5")):
        kept, fresh = datasets.FrameSet(frames, "test")[0].iq, datasets.make_frame("test", 0).iq
        # A frame with RF is beamformed on more rows, which moves it by about 0.05 %.
        if kept.shape != fresh.shape or np.linalg.norm(kept - fresh) > 0.005 * np.linalg.norm(kept):
            raise ValueError(f"the simulator no longer makes the frames in {frames}: delete them")
    models = {method: method for method in methods if method not in ("compound", MEANS)}
    tables = [study.score_models(models, scenes, folder=frames, progress=True)]
    if MEANS in methods:
        tables += [score_means(index) for index in trange(scenes, unit="scene")]
    return pd.concat(tables)


def score_means(index: int) -> pd.DataFrame:
    """The PSNR of the plain mean of evenly spread waves, for each count of them."""
    kind, waves = datasets.identify("test", index)[0], datasets.make_waves("test", index)
    target, rows = imaging.compound(waves), {}
    for count in study.WAVE_COUNTS:
        mean = imaging.compound(waves[datasets.evenly(count)])
        pictures = (imaging.bmode(iq, peak=np.abs(target).max()) for iq in (mean, target))
        rows[index, kind, f"mean of {count}"] = {"PSNR log": metrics.psnr(*pictures)}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(study.INDEX)


def with_other_rows(scores: pd.DataFrame, csv: Path) -> pd.DataFrame:
    """`scores`, and the rows of the file that they do not replace."""
    stored = load_table(csv.stem, csv.parent).set_index(study.INDEX)
    if set(stored.index.unique("scene")) != set(scores.index.unique("scene")):
        raise ValueError(f"{csv} has other scenes: leave out --methods to replace all of it")
    merged = pd.concat([stored.drop(scores.index, errors="ignore"), scores])
    return merged.reindex(stored.index.union(scores.index, sort=False))


def table(title: str, values: pd.DataFrame) -> None:
    print(f"\n{title}\n{values.to_string()}", flush=True)


def table_2(scores: pd.DataFrame) -> None:
    groups = {
        "Likeness to 31 waves": "^(PSNR|SSIM|MI)",
        "Cysts": "^(CR|CNR|gCNR)",
        "Lateral resolution (mm)": "^LR",
    }
    for title, pattern in groups.items():
        columns = list(scores.filter(regex=pattern))
        table(f"Table II. {title}", study.summary(scores, [*METHODS, study.REFERENCE], columns))
    table("Table II in the paper", study.PAPER)
    gains = study.gain_over(scores, "compound")["PSNR log"].unstack("method")[METHODS]
    by_kind = gains.groupby("kind").agg(interval).T.assign(all=gains.agg(interval))
    by_kind["waves worth"] = [round(study.waves_worth(scores, method), 1) for method in METHODS]
    table("Log-image PSNR gain over the mean of three (dB)", by_kind)
    for rival in "2bid-net", "id-net", study.REFERENCE:
        lead = study.summary(study.gain_over(scores, rival), ["cid-net"], list(scores))
        table(f"CID-Net minus {rival}, scene by scene", lead.T)


def other_simulator() -> None:
    path = data_folder() / "pymust_frame.h5"
    if not path.exists():
        print("\nNo pymust_frame.h5 in USUTILS_DATA: the check on another simulator is skipped.")
        return
    with h5py.File(path) as file:
        frame = datasets.Frame("PyMUST", file["data"][()], file["target"][()])
    images = study.reconstruct_all(frame)
    scores = pd.DataFrame({m: study.fidelity(images[m], frame.target) for m in MODELS}).T
    scores["gain"] = scores["PSNR log"] - scores.loc["compound", "PSNR log"]
    table("One frame simulated and beamformed by PyMUST", scores.round(3))


def figure_3(methods: list[str], folder: Path, scenes: int) -> None:
    frames = datasets.FrameSet(folder / "frames", "test", rf="id-net" in methods)
    for frame in frames[1 : min(4, scenes)]:  # a cyst, a wire and a pelvic phantom
        images = study.reconstruct_all(frame, ["compound", *(m for m in methods if m in MODELS)])
        bmode_row(images, imaging.paper_grid(), peak=np.abs(frame.target).max(), columns=2)
        plt.suptitle(f"Simulated {frame.kind} phantom")
        plt.savefig(folder / f"figure_3_{frame.kind}.png", bbox_inches="tight")
        plt.close()


def table_3(networks: list[str]) -> None:
    rows, papers = {}, {"2bid-net": 1280, "cid-net": 1250, "id-net": 1330}
    for name in networks:
        network: Any = load_network(name)[0]
        dtype = torch.float32 if name == "id-net" else torch.complex64
        x = torch.randn(1, 3, *network.trained_for.setup.grid.shape, dtype=dtype)
        with torch.no_grad():
            times = 1e3 * pd.Series(timeit.repeat(partial(network, x), number=1, repeat=11)[1:])
        rows[name] = {
            "real parameters": sum(weight.numel() for weight in network.parameters()),
            "ms per frame": interval(times, 0),
            "frames/s": round(1e3 / times.mean(), 1),
            "paper's frames/s (V100)": papers[name],
        }
    table(f"Table III, on {torch.get_num_threads()} CPU threads", pd.DataFrame(rows).T)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("runs/reconstruction"))
    parser.add_argument("--csv", type=Path, help="also write every scene's scores to this file")
    parser.add_argument("--scenes", type=int, default=datasets.TEST_SCENES, help="from the first")
    parser.add_argument("--methods", nargs="+", choices=[*METHODS, MEANS], help="by default all")
    args = parser.parse_args()
    if args.csv and args.csv.suffix != ".csv":
        parser.error("--csv must name a .csv file")
    if args.methods and not (args.csv and args.csv.exists()):
        parser.error("--methods needs a --csv file that holds the other methods' scores")
    methods = args.methods or [*METHODS, MEANS]
    try:
        scores = score(methods, args.scenes, args.folder / "frames")
        scores = with_other_rows(scores, args.csv) if args.methods else scores
    except ValueError as error:
        parser.exit(1, f"error: {error}\n")
    if args.csv:
        save_table(scores.reset_index(), args.csv.stem, args.csv.parent)
    table_2(scores)
    other_simulator()
    networks = [method for method in methods if method in NETWORKS]
    table_3(networks)
    figure_3(networks, args.folder, args.scenes)


if __name__ == "__main__":
    main()
