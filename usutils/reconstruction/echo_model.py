"""The echoes that a lattice of scatterers gives after a plane wave, and the way back.

The plain model adds up a delayed pulse for every scatterer and element (chapter 16 builds it).
This one gives the same through spectra, hundreds of times sooner. Split the echo into plane waves.
At frequency f, a wave sent at angle t and heard from angle r measures one point of the scatterers'
two-dimensional spectrum:

    kx = f (sin t + sin r),    kz = f (cos t + cos r).

So the model is a Fourier transform, a look-up at those points, and a sum over r for each element.
In this file lengths are in wavelengths, and frequencies in multiples of the probe's own.
"""

import numpy as np
from scipy import fft, sparse

from ..imaging import CartesianGrid, Setup

STEP_X, STEP_Z = 0.42, 0.48  # of the lattice: just fine enough for the band that is heard
STEEPEST = 0.9  # the sine of the widest angle from which echoes are modelled
SPREAD = 0.2  # of a pulse's frequencies about its centre, which blurs a beam's fringes

# kz falls between the rows of an FFT. A Kaiser window over 4 rows of a 1.5 times longer FFT reads
# it to about 1 % (Beatty and others, doi:10.1109/TMI.2005.848376).
TAPS, PADDING, BETA = 4, 1.5, 7.89
_KAISER = np.kaiser(2049, BETA)[1024:].astype(np.float32)  # from its middle to its edge


def turn(cycles: np.ndarray) -> np.ndarray:
    """exp(2 pi j cycles) in single precision: several times quicker than a complex `exp`."""
    angle = (2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)
    return np.stack([np.cos(angle), np.sin(angle)], -1).view(np.complex64)[..., 0]


class Lattice:
    """Where the unknown scatterers are, and what all waves of one probe share.

    Parameters
    ----------
    setup : the probe, its taper and the speed of sound. Its tilts are not used.
    half_width, depth : how far the lattice reaches, in wavelengths.
    frequencies : (frequencies,) at which echoes are wanted, in multiples of the probe's.

    Attributes
    ----------
    grid : the scatterers' places, in metres. Their amplitudes are arrays of its shape.
    """

    def __init__(
        self, setup: Setup, half_width: float, depth: float, frequencies: np.ndarray
    ) -> None:
        self.frequencies = frequencies.astype(np.float32)
        self.element_x = setup.probe.x / setup.wavelength
        self.element_width = setup.probe.width / setup.wavelength
        x = STEP_X * np.arange(-(half_width // STEP_X), half_width // STEP_X + 1)
        self.z = STEP_Z * np.arange(depth // STEP_Z)
        self.grid = CartesianGrid(x * setup.wavelength, self.z * setup.wavelength)

        # An FFT repeats the scene sideways, so leave room until the copies are out of earshot.
        width = half_width + max(self.element_x[-1] + depth, half_width + 1)
        self.kx = fft.fftfreq(fft.next_fast_len(int(width / STEP_X)), STEP_X).astype(np.float32)
        self.rows = fft.next_fast_len(int(PADDING * len(self.z)))
        self.to_elements = turn(np.outer(self.element_x - x[0], self.kx))

        # The lateral spectrum of the beam at each depth: the array's own, spread by diffraction.
        pitch = setup.probe.pitch / setup.wavelength
        array = setup.weights() @ self.to_elements.conj() * (abs(self.kx) < 0.5 / pitch)
        lag = np.outer(self.kx**2, self.z) / 2
        beam = array[:, None] * turn(lag) * np.exp(-((2 * np.pi * SPREAD * lag) ** 2) / 2)
        # Reading through a Kaiser window dims the first and last depths: brighten them first.
        self.middle = len(self.z) // 2
        offset = (np.arange(len(self.z)) - self.middle) / self.rows
        root = np.sqrt(BETA**2 - (np.pi * TAPS * offset) ** 2)
        undo = root / np.sinh(root) * np.sinh(BETA) / BETA
        self.beam = (beam * undo * pitch / STEP_X / len(self.kx)).astype(np.complex64)


class PlaneWave:
    """The linear map H from a lattice's amplitudes to the echoes of one wave, and its adjoint.

    The pulse is flat, and the scale arbitrary but the same for all tilts (radians) of a lattice.
    """

    def __init__(self, lattice: Lattice, tilt: float) -> None:
        self.lattice, f = lattice, lattice.frequencies
        sin_t, cos_t = np.float32(np.sin(tilt)), np.float32(np.cos(tilt))
        slanted = lattice.beam * turn(-np.outer(lattice.kx, lattice.z * np.tan(tilt)))
        self.lit = fft.ifft(slanted, axis=0)[: lattice.grid.shape[1]]
        self.steering = turn(-np.outer(lattice.element_x * sin_t, f))

        sin_r = lattice.kx[:, None] / f - sin_t  # (kx, frequencies)
        heard = abs(sin_r) < STEEPEST
        (column, frequency), sin_r = np.nonzero(heard), sin_r[heard]
        kz = f[frequency] * (cos_t + np.sqrt(1 - sin_r**2))
        fade = np.minimum((STEEPEST - abs(sin_r)) / 0.15, 1)  # a sharp edge would ring
        directivity = np.sinc(np.float32(lattice.element_width) * sin_r) * fade
        gain = directivity * turn(-kz * np.float32(lattice.z[lattice.middle]))

        # A sparse matrix reads the spectrum at each kz, from the nearest rows of its column.
        place = kz[:, None] * np.float32(lattice.rows * STEP_Z)
        rows = place.astype(np.int32) + np.arange(1 - TAPS // 2, 1 + TAPS // 2, dtype=np.int32)
        distance = abs(place - rows.astype(np.float32)) / (TAPS / 2)
        weights = _KAISER[(distance * (len(_KAISER) - 1) + 0.5).astype(np.int32)] * gain[:, None]
        entries = rows % lattice.rows + (column * lattice.rows).astype(np.int32)[:, None]
        starts = np.r_[0, TAPS * heard.cumsum()].astype(np.int32)
        shape = heard.size, len(lattice.kx) * lattice.rows
        self.look_up = sparse.csr_array((weights.ravel(), entries.ravel(), starts), shape)

    def forward(self, amplitudes: np.ndarray) -> np.ndarray:
        """H: complex64 amplitudes (z, x) -> the echoes' spectra (elements, frequencies)."""
        lattice, lit = self.lattice, amplitudes.T * self.lit
        gap = np.zeros((len(lit), lattice.rows - len(lattice.z)), np.complex64)
        centred = np.hstack([lit[:, lattice.middle :], gap, lit[:, : lattice.middle]])
        spectrum = fft.fft(fft.fft(centred, overwrite_x=True), len(lattice.kx), axis=0)
        heard = (self.look_up @ spectrum.ravel()).reshape(len(lattice.kx), -1)
        return lattice.to_elements @ heard * self.steering

    def adjoint(self, spectra: np.ndarray) -> np.ndarray:
        """H*: each step of `forward` transposed, in reverse order, between two conjugations."""
        lattice = self.lattice
        heard = lattice.to_elements.T @ (spectra.conj() * self.steering)
        spectrum = (self.look_up.T @ heard.ravel()).reshape(len(lattice.kx), -1)
        centred = fft.fft(fft.fft(spectrum, axis=0, overwrite_x=True)[: len(self.lit)])
        below = len(lattice.z) - lattice.middle
        return (np.hstack([centred[:, -lattice.middle :], centred[:, :below]]) * self.lit).conj().T
