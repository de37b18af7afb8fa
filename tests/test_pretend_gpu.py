"""Every call that takes `device`, on a pretend GPU. This is no measurement, and no real GPU.

Its tensors hold CPU numbers, but bear the label of another device and obey a GPU's rules: no
mixing with CPU tensors, no CPU generator, no `.numpy()`, and, as on Apple's, no double precision.
"""

import ast
import json
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import usutils as us
from usutils import imaging, teaching
from usutils.data import datasets
from usutils.pipelines import adaptation, calibration
from usutils.pipelines.reconstruct import load_network
from usutils.pipelines.train_network import plan_for
from usutils.reconstruction import fourier, position
from usutils.studies.reconstruction_study import score_models
from usutils.training import best_device, devices

GPU = torch.device("meta")  # the one other label that autograd accepts without a driver
TRANSFERS, INDEXING = (
    {"copy_", "_to_copy"},
    {"index", "index_put", "index_put_", "_index_put_impl_"},
)
from_list = torch.tensor


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, numbers):
        layout = {"strides": numbers.stride(), "storage_offset": numbers.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, numbers.shape, dtype=numbers.dtype, device=GPU, **layout
        )
        self.numbers = numbers
        return self

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return compute(function, args, kwargs or {})

    # PyTorch turns lists and arrays into tensors where no dispatcher sees it.
    def new_tensor(self, data):
        return from_list(data, dtype=self.dtype).to(GPU)

    def __getitem__(self, index):
        return super().__getitem__(as_tensors(index))

    def __setitem__(self, index, value):
        super().__setitem__(as_tensors(index), value)


def as_tensors(index):
    if isinstance(index, tuple):
        return tuple(map(as_tensors, index))
    return from_list(index) if isinstance(index, list | np.ndarray) else index


def compute(function, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    from_gpu, wanted = any(isinstance(t, OnGpu) for t in tensors), kwargs.get("device")
    if not from_gpu and wanted != GPU:
        return function(*args, **kwargs)
    name = function.overloadpacket.__name__
    strays = [t for t in tensors if not isinstance(t, OnGpu) and t.ndim]
    if name in INDEXING and isinstance(args[0], OnGpu):  # indices may stay on the CPU
        strays = [t for t in strays if t.is_floating_point() or t.is_complex()]
    if from_gpu and strays and name not in TRANSFERS:
        raise RuntimeError(f"mixed devices in {name}")
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"a CPU generator in {name}")
    inner = tree_map(lambda t: t.numbers if isinstance(t, OnGpu) else t, (args, kwargs))
    result = function(*inner[0], **inner[1] | ({"device": "cpu"} if wanted == GPU else {}))
    if function._schema.is_mutable and ("out" in kwargs or name.endswith("_")):
        return kwargs.get("out", args[0])

    def label(each):
        if not isinstance(each, torch.Tensor) or wanted not in (None, GPU):
            return each
        if each.dtype in (torch.float64, torch.complex128):
            raise TypeError(f"double precision from {name}")
        return OnGpu(each.resolve_conj() if name == "_conj" else each)

    return tree_map(label, result)


class Rules(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return compute(function, args, kwargs or {})


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    def tensor(data, *, device="cpu", **options):
        return from_list(data, **options).to(device)

    autocast = torch.autocast
    monkeypatch.setattr(torch, "tensor", tensor)
    monkeypatch.setattr(torch, "autocast", lambda _, *args, **kw: autocast("cpu", *args, **kw))
    monkeypatch.setattr(torch.__future__, "_overwrite_module_params_on_conversion", True)
    monkeypatch.setitem(fourier.BLOCK, GPU.type, fourier.BLOCK["cuda"])
    with Rules():
        yield GPU.type


PROBE = imaging.Probe(elements=16, pitch=0.2e-3, width=0.18e-3, frequency=4e6)
SECTOR = imaging.PolarGrid(np.linspace(4e-3, 10e-3, 32), np.linspace(-0.5, 0.5, 24))
SETUP = imaging.Setup(PROBE, np.radians([-20, -10, 0, 10, 20]), opening=1.2, grid=SECTOR)
SCENE = imaging.Phantom(0, setup=SETUP).scene()


def adapted(device, folder):
    waves = imaging.scan(SCENE, SETUP, f_number=1, device=device)
    return us.reconstruct(waves[::2], us.adapt(waves, steps=2, device=device), device=device)


def calibrated(device, folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("USUTILS_CACHE", str(folder))
        patch.setattr(calibration, "SCENES", 4)
        patch.setattr(adaptation, "MAX_WORK", 2 * 32 * 24)
        return us.reconstruct(us.simulate(SCENE, SETUP.select([2])), device=device)


def scored(device, folder):
    datasets.write_frames(folder, "test", 1, setup=SETUP, device=device, progress=False)
    table = score_models({"mine": "coherence"}, 1, folder=folder, device=device)
    return table["PSNR log"].to_numpy()


def planned(device, folder):
    frames = [datasets.make_frame("train", 0, setup=SETUP, device=device)]
    return np.array(plan_for(1e-9, "cid-net", frames, frames, device=device).recipe.steps)


@pytest.mark.parametrize("call", [adapted, calibrated, scored, planned])
def test_a_call_gives_on_the_pretend_gpu_what_it_gives_on_the_cpu(gpu, call, tmp_path):
    ours, expected = (call(device, tmp_path / device) for device in (gpu, "cpu"))
    assert np.linalg.norm(ours - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.filterwarnings("ignore:.*to a meta parameter")  # ours do hold numbers
def test_the_self_test_passes(gpu):
    errors = us.check_device(gpu, quiet=True)
    assert {"simulation", "beamforming", "position-net", "plane waves", "training id-net"} < set(
        errors
    )
    assert max(errors.values()) < 0.02


def test_the_self_test_names_planted_faults(gpu, monkeypatch):
    from usutils.pipelines import check_device

    place, spectrum = position._coordinates, fourier._kernel_spectrum
    monkeypatch.setattr(position, "_coordinates", lambda like, rows: place(like.cpu(), rows))
    monkeypatch.setattr(
        fourier, "_kernel_spectrum", lambda w, tile: spectrum(w.conj() if w.is_meta else w, tile)
    )
    monkeypatch.setattr(check_device, "NETWORKS", [])  # no training, to save time
    with pytest.raises(RuntimeError) as caught:
        us.check_device(gpu, quiet=True)
    assert "position-net: RuntimeError: mixed devices" in str(caught.value)
    assert "complex64 convolution (33, 9), output: relative error" in str(caught.value)
    assert "beamforming" not in str(caught.value)


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + torch.ones(3),
        lambda x: x.numpy(),
        lambda x: x.double(),
        lambda x: x.normal_(generator=torch.Generator()),
    ],
)
def test_the_pretend_gpu_enforces_its_rules(gpu, fault):
    x = torch.ones(3, device=gpu)
    assert (x + x).cpu().tolist() == [2, 2, 2]
    with pytest.raises((RuntimeError, TypeError)):
        fault(x)


def test_no_public_call_with_a_device_is_left_out():
    reached = {"simulate", "beamform", "scan", "make_waves", "make_frame", "write_frames", "train"}
    reached |= {"reconstruct", "reconstruct_rf", "reconstruct_plane_waves", "candidates", "adapt"}
    reached |= {"fit_model", "calibrate", "simulate_pairs", "score_models", "check_device"}
    reached |= {"has_bfloat16", "process_group", "own_random_numbers"}
    takers = {
        node.name
        for path in Path(us.__file__).parent.rglob("*.py")
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
        if "device" in [argument.arg for argument in node.args.args + node.args.kwonlyargs]
    }
    assert len(takers) > 10 and takers <= reached


def test_apple_s_gpu_is_taken_only_on_request_and_cuda_gets_this_process_s_index(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert (best_device().type, best_device("mps").type) == ("cpu", "mps")
    with pytest.raises(ValueError, match="no CUDA GPU"):
        best_device("cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert [best_device(wanted).index for wanted in (None, "cuda", "cuda:1")] == [2, 2, 1]


def test_under_torchrun_a_process_takes_its_own_gpu_before_it_joins(monkeypatch):
    calls = []
    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setenv("LOCAL_RANK", "3")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: calls.append(device.index))
    monkeypatch.setattr(devices.dist, "init_process_group", calls.append)
    monkeypatch.setattr(devices.dist, "destroy_process_group", lambda: calls.append("left"))
    with devices.process_group(best_device("cuda")):
        assert calls == [3, "nccl"]
    assert calls[-1] == "left"


def test_a_card_that_only_emulates_bfloat16_is_not_given_it(monkeypatch):
    def like_a_t4(including_emulation=True):
        return including_emulation

    monkeypatch.setattr(torch.cuda, "is_bf16_supported", like_a_t4)
    assert not devices.has_bfloat16(torch.device("cuda", 0))


@pytest.mark.filterwarnings("ignore:.*to a meta parameter")
def test_chapter_7_s_gpu_cell_checks_trains_saves_and_resumes(gpu, monkeypatch, tmp_path):
    chapter = Path(__file__).parents[1] / "notebooks" / "07_training_cid_net.ipynb"
    cells = ("".join(cell["source"]) for cell in json.loads(chapter.read_text("utf-8"))["cells"])
    (cell,) = (source for source in cells if source.startswith("RUN = False"))
    settings = {"RUN": True, "DEVICE": gpu, "MINUTES": 1e-9, "FOLDER": tmp_path}
    settings["COUNTS"] = {"train": 1, "validation": 1}
    seen = []
    monkeypatch.setattr(us, "check_device", lambda d: seen.append((d, any(tmp_path.iterdir()))))
    monkeypatch.setattr(datasets, "write_frames", partial(datasets.write_frames, setup=SETUP))
    monkeypatch.setattr(teaching, "show", lambda alt: plt.close())
    histories = []
    for _ in "trained", "resumed":
        exec(cell[cell.index("if RUN:") :], dict(settings))
        histories.append(load_network(tmp_path / "cid-net.safetensors")[1]["history"])
    assert seen == [(gpu, False), (gpu, True)]  # the check comes before any work
    assert histories[0] == histories[1] and len(histories[0]["losses"]) == 1  # the same seconds too
