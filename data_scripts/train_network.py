"""Train a reconstruction network on frames from simulate_dataset.py. Run it again to resume.

For several GPUs or hosts, start it with torchrun in place of python, and a --batch-size that the
processes can share equally. The result is OUT/NAME.safetensors, which reconstruct accepts.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from usutils.data.datasets import FrameSet
from usutils.data.runs import claim, is_first_process
from usutils.pipelines.train_network import PLANS, save_network, train_network
from usutils.reconstruction.networks import NETWORKS
from usutils.training import TrainingDiverged

SETTINGS = {"steps": int, "batch_size": int, "at_once": int, "rate": float}
SETTINGS |= {"validate_every": int, "seed": int}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NETWORKS)
    parser.add_argument("frames", help="the folder of training and validation frames")
    parser.add_argument("out", type=Path, help="the folder for the checkpoint and the weights")
    parser.add_argument("--plan", choices=PLANS, default="quick")
    for setting, kind in SETTINGS.items():
        parser.add_argument("--" + setting.replace("_", "-"), type=kind, help="overrides the plan")
    parser.add_argument("--mixed-precision", action="store_true", help="bfloat16, on a recent GPU")
    parser.add_argument("--device", help="by default a CUDA GPU if there is one")
    args = parser.parse_args()
    changes = {key: getattr(args, key) for key in SETTINGS if getattr(args, key) is not None}
    flags = "".join(f" --{key.replace('_', '-')} {value}" for key, value in changes.items())
    flags += " --mixed-precision" * args.mixed_precision
    # Folder names are the user's own business, and weight files get shared.
    command = (
        f"python data_scripts/train_network.py {args.name} FRAMES OUT --plan {args.plan}{flags}"
    )
    weights = args.out / f"{args.name}.safetensors"
    try:
        recipe = replace(PLANS[args.plan].recipe, mixed_precision=args.mixed_precision, **changes)
        plan = replace(PLANS[args.plan], recipe=recipe)
        with claim(weights) as checkpoint:
            rf = args.name == "id-net"
            sets = [FrameSet(args.frames, split, rf=rf) for split in ("train", "validation")]
            options = {"checkpoint": checkpoint, "device": args.device, "progress": True}
            network, history = train_network(args.name, sets[0], sets[1], plan, **options)
            if is_first_process():
                counts = [len(frames) for frames in sets]
                save_network(weights, network, plan, history, command=command, frames=counts)
                print(f"{weights}: best validation loss {min(history.validation_losses):.4f}")
    except (ValueError, OSError, TrainingDiverged) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
