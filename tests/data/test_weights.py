import pytest
import safetensors.torch
import torch

from usutils.data import weights
from usutils.data.weights import SHIPPED, load_weights, save_weights


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "my wéights.safetensors"
    save_weights(path, {"w": torch.arange(6.0).reshape(2, 3).T}, model="toy", seed=3)
    return path


def test_tensors_and_description_come_back(path):
    tensors, about = load_weights(path, model="toy")
    assert tensors["w"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert about == {"model": "toy", "seed": 3, "format": 1}


def test_another_model_is_refused(path):
    with pytest.raises(ValueError, match="'toy', not of 'cid-net'"):
        load_weights(path, model="cid-net")


def test_a_newer_format_is_refused(path, monkeypatch):
    monkeypatch.setattr(weights, "FORMAT_VERSION", 0)
    with pytest.raises(ValueError, match="update usutils"):
        load_weights(path)


@pytest.mark.parametrize("keep", [0, 20, -4])
def test_a_cut_file_is_refused(path, keep):
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(ValueError, match="damaged" if keep else "empty"):
        load_weights(path)


def test_foreign_and_missing_files_are_refused(path):
    safetensors.torch.save_file({"w": torch.ones(1)}, path)
    with pytest.raises(ValueError, match="not a usutils weight file"):
        load_weights(path)
    with pytest.raises(FileNotFoundError):
        load_weights(path.with_name("absent"))


def test_all_shipped_weights_stay_under_20_mb():
    assert sum(file.stat().st_size for file in SHIPPED.glob("*")) < 20e6


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    save_weights("~/a.safetensors", {"w": torch.ones(1)}, model="toy")
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert load_weights("~/a.safetensors")[1]["model"] == "toy"
