"""Read channel data from MUST's .mat, PICMUS's HDF5 and USTB's UFF files."""

from pathlib import Path

import h5py
import numpy as np

from ..imaging import Channels, Probe, Setup, centre_frequency
from ..imaging.acquisition import OTHER_WAVES, RECIPE
from .arrays import PICMUS_GROUP, read_variables
from .reading import check_frame, reading


def load_channels(path: str | Path, frame: int = 0) -> Channels:
    """Read one frame of channel data, with its probe, transmits and timing, ready for `beamform`.

    The probe must be a straight array, and the waves all plane or all diverging.

    Parameters
    ----------
    path : a .mat file with MUST's ``RF`` (or ``IQ``) and ``param``, a PICMUS data set, or a UFF
        file (which needs the pyuff-ustb package). The contents decide which.
    frame : which one, counted from 0.

    Returns
    -------
    Channels of float32 RF or complex64 I/Q, (transmits, elements, samples).
    """
    with reading(path, "channel data (MUST, PICMUS or UFF)") as file:
        if h5py.is_hdf5(file):
            with h5py.File(file) as hdf5:
                picmus = PICMUS_GROUP in hdf5
                uff = [n for n in hdf5 if "uff.channel_data" in str(hdf5[n].attrs.get("class"))]
            if picmus:
                return _read_picmus(file, frame)
            if uff:
                return _read_uff(file, uff[0], frame)
        return _read_must(file, frame)


def _read_must(path: Path, frame: int) -> Channels:
    try:
        stored = {name.lower(): array for name, array in read_variables(path).items()}
    except ValueError as error:
        raise ValueError(f"{error}. For an array of your own, {RECIPE}") from error
    # A saved workspace may have its own fs or c beside those of param, which alone count.
    fields = {n.removeprefix("param/"): a for n, a in stored.items() if n.startswith("param/")}
    param = {name: a.flat[0].item() for name, a in fields.items() if (a == a.flat[0]).all()}
    if missing := sorted({"fs", "fc", "pitch", "txdelay"} - fields.keys()):
        raise ValueError(f"it lacks {missing[0]!r} in MUST's param. For a bare array, {RECIPE}")
    if uneven := (fields.keys() - param.keys()) & {"t0", "c", "fs", "fc", "pitch"}:
        raise ValueError(f"param.{uneven.pop()} must be one number")
    if np.isfinite(param.get("radius", np.inf)):
        raise ValueError("param.radius is finite, but only straight arrays are supported")
    recording = stored["iq" if "iq" in stored and "rf" not in stored else "rf"]
    delays = np.atleast_2d(stored["param/txdelay"].squeeze()).astype(float)
    data = np.atleast_3d(recording).T  # from (samples, elements, [transmits,] frames)
    if data.shape[-2] != delays.shape[1] or len(delays) not in (1, data.shape[-3]):
        raise ValueError(
            f"RF is {recording.shape}, but param.TXdelay is {delays.shape}. For one row of delays "
            "RF must be (samples, elements, frames); for more, (samples, elements, rows, frames)"
        )
    data = _pick(data.reshape(-1, *delays.shape, data.shape[-1]), frame)
    probe = Probe(
        elements=delays.shape[1],
        pitch=param["pitch"],
        width=param.get("width", param["pitch"] - param.get("kerf", 0)),
        frequency=param["fc"],
        bandwidth=min(param.get("bandwidth", 75) / 100, 1),
    )
    return _on_our_clock(data, probe, delays, param.get("c", 1540), param["fs"], param.get("t0", 0))


def _read_picmus(path: Path, frame: int) -> Channels:
    stored = read_variables(path, PICMUS_GROUP)
    tilts, rate = stored["angles"].ravel(), stored["sampling_frequency"].item()
    mixed_by = stored["modulation_frequency"].item()
    data = stored["data/real"] + 1j * stored["data/imag"] if mixed_by else stored["data/real"]
    data = _pick(data.reshape(-1, len(tilts), *data.shape[-2:]), frame)
    probe = _fit_probe(stored["probe_geometry"], mixed_by, data, rate)
    setup = Setup(probe, tilts, speed_of_sound=stored["sound_speed"].item())
    return Channels(data, setup, rate, stored["initial_time"].item())


def _read_uff(path: Path, name: str, frame: int) -> Channels:
    try:
        import pyuff_ustb
    except ImportError as error:
        raise ImportError("Reading UFF files needs a package: pip install pyuff-ustb") from error
    stored = pyuff_ustb.Uff(str(path)).read(name)
    waves = stored.sequence if isinstance(stored.sequence, list) else [stored.sequence]
    rate, speed = float(stored.sampling_frequency), float(stored.sound_speed)
    data = stored.data.T  # (frames, waves, elements, samples), less the axes of length 1
    data = _pick(data.reshape(-1, len(waves), stored.N_elements, data.shape[-1]), frame)
    pulse_frequency = stored.pulse and stored.pulse.center_frequency
    frequency = stored.modulation_frequency or pulse_frequency
    probe = _fit_probe(stored.probe.geometry, frequency, data, rate)
    delays = []
    for wave in waves:  # when each element fires, on the recording's clock
        source = wave.source
        if wave.wavefront == pyuff_ustb.Wavefront.plane or np.isinf(source.distance):
            lead = probe.x * np.sin(source.azimuth)
        elif source.z < -probe.pitch:
            lead = np.hypot(probe.x - source.x, source.z) - source.distance
        else:
            raise ValueError(f"a source is focused or on the array{OTHER_WAVES}")
        delays.append(lead / speed - wave.delay)
    return _on_our_clock(data, probe, np.array(delays), speed, rate, float(stored.initial_time))


def _pick(frames: np.ndarray, frame: int) -> np.ndarray:
    check_frame(frame, len(frames))
    dtype = np.complex64 if np.iscomplexobj(frames) else np.float32
    return np.array(frames[frame], dtype, order="C")


def _fit_probe(geometry: np.ndarray, stated: float | None, data: np.ndarray, rate: float) -> Probe:
    """The straight array whose elements lie at `geometry`: rows x, y and z, in metres.

    Its centre frequency is the `stated` one, or else that of the data.
    """
    x = geometry[0]
    pitch = float(np.ptp(x)) / (len(x) - 1)
    frequency = float(stated or centre_frequency(data, rate, pitch))
    probe = Probe(elements=len(x), pitch=pitch, width=pitch, frequency=frequency)
    if max(np.abs(x - probe.x).max(), np.abs(geometry[1:3]).max()) > pitch / 10:
        raise ValueError("only straight, evenly spaced arrays centred on the origin are supported")
    return probe


def _on_our_clock(
    data: np.ndarray, probe: Probe, delays: np.ndarray, speed: float, rate: float, start: float
) -> Channels:
    """Move time zero from that of `delays` and `start` to each wave's passing the centre."""
    setup = Setup.from_delays(probe, delays, speed_of_sound=speed)
    passes = (delays - setup.delays()).mean(axis=1)
    if np.iscomplexobj(data):  # the mixer's phase was zero at the old time zero
        turn = np.exp(2j * np.pi * probe.frequency * passes)
        data = data * turn[:, None, None].astype(np.complex64)
    return Channels(data, setup, rate, start - passes)
