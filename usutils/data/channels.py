"""Read channel data from MUST's .mat, PICMUS's HDF5 and USTB's UFF files."""

import os
from pathlib import Path

import h5py
import numpy as np
from scipy import fft

from ..imaging import Channels, Probe, Setup, demodulate
from .arrays import PICMUS_GROUP, read_variables
from .reading import check_frame, reading


def load_channels(path: str | os.PathLike[str], frame: int = 0) -> Channels:
    """Read one frame of channel data, with its probe, transmits and timing, ready for `beamform`.

    The probe must be a straight array, and the waves plane, or diverging with one opening.

    Parameters
    ----------
    path : path
        A .mat file with MUST's ``RF`` (or ``IQ``) and ``param``, a PICMUS data set, or a UFF file
        (which needs the pyuff-ustb package). The contents decide which.
    frame : int
        Which frame, counted from 0.

    Returns
    -------
    Channels
        Its ``data`` is (transmits, elements, samples): float32 RF or complex64 I/Q. RF whose
        transmits were recorded from different start times comes back as I/Q on one clock.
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
    stored = {name.lower(): array for name, array in read_variables(path).items()}
    # A saved workspace may have its own fs or c beside those of param, which alone count.
    fields = {n.removeprefix("param/"): a for n, a in stored.items() if n.startswith("param/")}
    param = {name: a.flat[0].item() for name, a in fields.items() if (a == a.flat[0]).all()}
    if uneven := (fields.keys() - param.keys()) & {"t0", "c", "fs", "fc", "pitch"}:
        raise ValueError(f"param.{uneven.pop()} must be one number")
    if np.isfinite(param.get("radius", np.inf)):
        raise ValueError("param.radius is finite, but only straight arrays are supported")
    recording = stored["iq" if "iq" in stored and "rf" not in stored else "rf"]
    data = _pick(np.atleast_3d(recording).T, frame)[None]  # from (samples, elements, frames)
    delays = stored["param/txdelay"].reshape(1, -1).astype(float)
    if data.shape[1] != delays.size:
        raise ValueError(
            f"RF is {recording.shape}, but must be (samples, elements, frames) with one element "
            f"for each of the {delays.size} values of param.TXdelay"
        )
    probe = Probe(
        elements=delays.size,
        pitch=param["pitch"],
        width=param.get("width", param["pitch"] - param.get("kerf", 0)),
        frequency=param["fc"],
        bandwidth=min(param.get("bandwidth", 75) / 100, 1),
    )
    setup, centre_times = _fit_waves(probe, delays, param.get("c", 1540))
    return _on_our_clock(data, setup, param["fs"], param.get("t0", 0), centre_times)


def _read_picmus(path: Path, frame: int) -> Channels:
    stored = read_variables(path, PICMUS_GROUP)
    tilts, rate = stored["angles"].ravel(), stored["sampling_frequency"].item()
    mixed_by = stored["modulation_frequency"].item()
    data = stored["data/real"] + 1j * stored["data/imag"] if mixed_by else stored["data/real"]
    data = _pick(data.reshape(-1, len(tilts), *data.shape[-2:]), frame)
    probe = _fit_probe(stored["probe_geometry"], mixed_by or _mean_frequency(data, rate))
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
    frequency = stored.modulation_frequency or pulse_frequency or _mean_frequency(data, rate)
    probe = _fit_probe(stored.probe.geometry, float(frequency))
    delays = []
    for wave in waves:  # when each element fires, on the recording's clock
        source = wave.source
        if wave.wavefront == pyuff_ustb.Wavefront.plane or np.isinf(source.distance):
            lead = probe.x * np.sin(source.azimuth)
        elif source.z < -probe.pitch:
            lead = np.hypot(probe.x - source.x, source.z) - source.distance
        else:
            raise ValueError("focused and single-element transmits are not supported")
        delays.append(lead / speed - wave.delay)
    setup, centre_times = _fit_waves(probe, np.array(delays), speed)
    return _on_our_clock(data, setup, rate, float(stored.initial_time), centre_times)


def _pick(frames: np.ndarray, frame: int) -> np.ndarray:
    check_frame(frame, len(frames))
    return np.array(
        frames[frame], np.complex64 if np.iscomplexobj(frames) else np.float32, order="C"
    )


def _mean_frequency(rf: np.ndarray, rate: float) -> float:
    """The centre of the RF's power spectrum, for a file that does not state its carrier."""
    if not np.isfinite(rf).all() or not rf.any():
        raise ValueError("its RF contains NaN or infinity, or is all zero")
    power = (np.abs(fft.rfft(rf[len(rf) // 2].astype(float))) ** 2).sum(axis=0)
    return float(np.average(fft.rfftfreq(rf.shape[-1], 1 / rate)[1:], weights=power[1:]))


def _fit_probe(geometry: np.ndarray, frequency: float) -> Probe:
    """The straight array whose elements lie at `geometry`: rows x, y and z, in metres."""
    x = geometry[0]
    pitch = float(np.ptp(x)) / (len(x) - 1)
    probe = Probe(elements=len(x), pitch=pitch, width=pitch, frequency=frequency)
    if max(np.abs(x - probe.x).max(), np.abs(geometry[1:3]).max()) > pitch / 10:
        raise ValueError("only straight, evenly spaced arrays centred on the origin are supported")
    return probe


def _fit_waves(probe: Probe, delays: np.ndarray, speed: float) -> tuple[Setup, np.ndarray]:
    """The setup that fires at `delays` (waves, elements), and when each wave passes the centre."""
    if not np.isfinite(delays).all():
        raise ValueError("a transmit delay is NaN: only waves from the whole array are supported")
    x, paths = probe.x, speed * delays
    slopes = np.polyfit(x, paths.T, 1)[0]
    tolerance = 0.1 / probe.frequency  # a tenth of a cycle: scanners round their delays
    if np.ptp(paths - np.outer(slopes, x), axis=1).max() < speed * tolerance:
        setup = Setup(probe, np.arcsin(slopes), speed_of_sound=speed)
    else:
        edges = []
        for path in paths:  # (path + d)^2 = (x - sx)^2 + sz^2 is linear in d, sx and a constant
            terms = np.column_stack([2 * path, 2 * x, np.ones_like(x)])
            d, sx, rest = np.linalg.lstsq(terms, x**2 - path**2)[0]
            edges.append(np.arctan2(x[[0, -1]] - sx, np.sqrt(abs(d**2 - sx**2 - rest))))
        opening = float(np.diff(edges).mean())
        setup = Setup(probe, np.mean(edges, axis=1), opening=opening, speed_of_sound=speed)
    offsets = delays - setup.delays()
    if np.ptp(offsets, axis=1).max() > tolerance:
        raise ValueError("only plane waves, and diverging waves of one opening, are supported")
    return setup, offsets.mean(axis=1)


def _on_our_clock(
    data: np.ndarray, setup: Setup, rate: float, first_sample: float, centre_times: np.ndarray
) -> Channels:
    """Move time zero from the start of each recording to its wave's passing the array's centre."""
    if np.iscomplexobj(data):  # the mixer's phase was zero at the old time zero
        turn = np.exp(2j * np.pi * setup.probe.frequency * centre_times)
        data = data * turn[:, None, None].astype(np.complex64)
    starts = first_sample - centre_times
    late = (starts - starts.min()) * rate  # in samples
    if late.max() < 1e-3:
        return Channels(data, setup, rate, float(starts.min()))
    # I/Q varies slowly, so it can be delayed by a fraction of a sample through its spectrum.
    waves = [Channels(data[[n]], setup.select([n]), rate, start) for n, start in enumerate(starts)]
    iq = np.concatenate([demodulate(wave).data for wave in waves])
    size = iq.shape[-1] + int(np.ceil(late.max()))
    ramps = np.exp(-2j * np.pi * late[:, None, None] * fft.fftfreq(size)).astype(np.complex64)
    return Channels(fft.ifft(fft.fft(iq, size) * ramps), setup, rate, float(starts.min()))
