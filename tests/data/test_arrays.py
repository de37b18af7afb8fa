import zipfile

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from usutils.data.arrays import load_iq, load_picmus_envelopes

IQ = np.random.default_rng(0).normal(size=(3, 9, 14)).view(complex).astype(np.complex64)


def save(path, **arrays):
    with open(path, "w+b") as file:
        if path.suffix.lower() == ".npy":
            np.save(file, *arrays.values())
        elif path.suffix == ".npz":
            np.savez(file, **arrays)
        elif path.name == "v5.mat":
            savemat(file, arrays)
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    elif path.name == "v73.mat":  # HDF5 with the axes reversed and complex numbers as pairs
        with h5py.File(path, "w", userblock_size=512) as file:
            for name, array in arrays.items():
                pairs = [("real", array.real.dtype), ("imag", array.real.dtype)]
                file[name] = array.T.copy().view(pairs) if np.iscomplexobj(array) else array.T
                file[name].attrs["MATLAB_class"] = np.bytes_("single")
    return path


@pytest.fixture(params=["a.npy", "A.NPY", "a.npz", "a.h5", "v5.mat", "v73.mat"])
def path(request, tmp_path):
    return tmp_path / request.param


@pytest.mark.parametrize("stored", [IQ, IQ[None], IQ.astype(np.complex128)])
def test_every_format_gives_the_same_stack(path, stored):
    iq = load_iq(save(path, data=stored))
    assert iq.dtype == np.complex64 and iq.flags.writeable
    np.testing.assert_array_equal(iq, IQ)


def test_swapped_axes_are_refused_until_named(path):
    save(path, data=IQ.transpose(1, 2, 0))
    with pytest.raises(ValueError, match=r"axes=\(2, 0, 1\)"):
        load_iq(path)
    np.testing.assert_array_equal(load_iq(path, axes=(2, 0, 1)), IQ)


@pytest.mark.parametrize(
    "stored, cause", [(IQ.real, "must be a complex"), (IQ[0], "3-D"), (IQ * np.nan, "NaN")]
)
def test_wrong_contents(path, stored, cause):
    with pytest.raises(ValueError, match=cause):
        load_iq(save(path, data=stored))


def test_cut_off_file(path):
    path.write_bytes(save(path, data=IQ).read_bytes()[:-300])
    with pytest.raises(ValueError, match="Cannot read"):
        load_iq(path)


def test_choosing_among_variables(tmp_path):
    path = save(tmp_path / "v5.mat", a=IQ, b=2 * IQ, note="text", rate=1.0)
    with pytest.raises(ValueError, match="choose one of"):
        load_iq(path)
    with pytest.raises(ValueError, match="holds: a complex64"):
        load_iq(path, "c")
    np.testing.assert_array_equal(load_iq(path, "b"), 2 * IQ)


def test_pickles_and_huge_arrays_are_refused(tmp_path):
    with pytest.raises(ValueError, match="Python objects"):
        load_iq(save(tmp_path / "a.npy", data=np.array([{}])))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (3, 10**5, 10**5), np.complex64, chunks=True)
    with pytest.raises(ValueError, match="over the limit"):
        load_iq(tmp_path / "a.h5")


def test_an_archives_sizes_are_checked_before_it_is_unpacked(tmp_path):
    path = save(tmp_path / "a.npz", iq=IQ)
    with zipfile.ZipFile(path, "a") as archive, archive.open("raw.npy", "w") as file:
        header = dict(descr="<c8", fortran_order=False, shape=(3, 10**6, 10**6))
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(ValueError, match="over the limit"):
        load_iq(path)
    np.testing.assert_array_equal(load_iq(path, "iq"), IQ)


def test_a_named_stack_is_read_without_its_neighbours(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("raw", (10**6, 10**6), np.float32, chunks=True)
        file["scan/iq"] = IQ
    np.testing.assert_array_equal(load_iq(tmp_path / "a.h5", "/scan/iq"), IQ)


def test_a_foreign_file_is_told_the_formats(tmp_path):
    (tmp_path / "a.pt").write_text("not an array " * 20)
    with pytest.raises(ValueError, match="neither a .mat nor an HDF5"):
        load_iq(tmp_path / "a.pt")


def test_real_picmus_cysts_lie_one_above_the_other(real_data):
    envelopes, grid = load_picmus_envelopes(real_data("picmus/contrast.hdf5"))
    assert list(envelopes) == [1, 3, 11, 75]
    x, z = grid.points()
    for depth in 15e-3, 43e-3:
        distance = np.hypot(x, z - depth)
        ring = (distance > 2.5e-3) & (distance < 3e-3)
        assert envelopes[75][distance < 1e-3].mean() < 0.2 * envelopes[75][ring].mean()


def test_settings_saved_beside_a_stack_are_left_unread(tmp_path):
    iq = np.arange(60).reshape(3, 4, 5) * 1j
    np.savez(tmp_path / "a.npz", iq=iq, settings={"fs": 2e7})
    np.testing.assert_array_equal(load_iq(tmp_path / "a.npz"), iq)


def test_no_array_of_an_archive_is_read_before_all_sizes_are_checked(tmp_path, monkeypatch):
    np.savez(tmp_path / "a.npz", small=np.ones(5), large=np.ones(50))
    monkeypatch.setattr("usutils.data.arrays.MAX_VALUES", 10)
    monkeypatch.setattr(np.lib.npyio.NpzFile, "__getitem__", lambda *_: pytest.fail("it was read"))
    with pytest.raises(ValueError, match="over the limit"):
        load_iq(tmp_path / "a.npz")
