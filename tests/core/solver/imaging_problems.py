"""Imaging problems from MRI, inpainting and deblurring. x is an image's wavelet coefficients."""

import numpy as np
import pywt
import pywt.data
import scipy.fft
from scipy.sparse.linalg import LinearOperator

from tests.core.solver.problem_kinds import sample_normal

# Toft's higher-contrast Shepp–Logan head: level, half-axes, centre and tilt in degrees.
_ELLIPSES = [
    (1, 0.69, 0.92, 0, 0, 0),
    (-0.8, 0.6624, 0.874, 0, -0.0184, 0),
    (-0.2, 0.11, 0.31, 0.22, 0, -18),
    (-0.2, 0.16, 0.41, -0.22, 0, 18),
    (0.1, 0.21, 0.25, 0, 0.35, 0),
    (0.1, 0.046, 0.046, 0, 0.1, 0),
    (0.1, 0.046, 0.046, 0, -0.1, 0),
    (0.1, 0.046, 0.023, -0.08, -0.605, 0),
    (0.1, 0.023, 0.023, 0, -0.606, 0),
    (0.1, 0.023, 0.046, 0.06, -0.605, 0),
]


def build_phantom(side):
    axis = np.linspace(-1, 1, side)
    plane, image = axis - 1j * axis[:, None], np.zeros((side, side))
    for level, a, b, right, up, tilt in _ELLIPSES:
        rotated = (plane - right - 1j * up) * np.exp(-1j * np.radians(tilt))
        image += level * (np.hypot(rotated.real / a, rotated.imag / b) <= 1)
    return image


def load_photograph(side):
    step = 512 // side
    return pywt.data.camera().reshape(side, step, side, step).mean(axis=(1, 3)) / 255


def _sample_mask(rng, density, fraction):
    """Select `fraction` of the positions, with probabilities in proportion to `density`."""
    keys = rng.exponential(size=density.shape) / density
    return keys <= np.quantile(keys, fraction)


def _compute_radii(side):
    return np.hypot(*np.meshgrid(*2 * [np.fft.fftfreq(side)]))


def _build_fourier(mask):
    def adjoint(u):
        spectrum = np.zeros(mask.shape, dtype=complex)
        spectrum[mask] = u
        return scipy.fft.ifft2(spectrum, norm="ortho")

    return lambda image: scipy.fft.fft2(image, norm="ortho")[mask], adjoint


def sample_variable_density(rng, side):
    return _build_fourier(
        _sample_mask(rng, (1 - _compute_radii(side) * np.sqrt(2)) ** 4 + 0.014, 0.24)
    )


def sample_uniform_frequencies(rng, side):
    return _build_fourier(
        _sample_mask(rng, np.ones((side, side)), 0.4) | (_compute_radii(side) == 0)
    )


def sample_cartesian_lines(rng, side):
    frequency = np.abs(np.fft.fftfreq(side))
    lines = (frequency < 0.04) | _sample_mask(rng, np.ones(side), 0.27)
    return _build_fourier(np.tile(lines[:, None], side))


def sample_pixels(rng, side):
    mask = rng.random((side, side)) < 0.5

    def adjoint(u):
        image = np.zeros((side, side))
        image[mask] = u
        return image

    return lambda image: image[mask], adjoint


def build_defocus(rng, side):
    response = np.exp(-2 * (1.2 * np.pi * _compute_radii(side)) ** 2)

    def build_blur(image):
        return scipy.fft.ifft2(response * scipy.fft.fft2(image.reshape(side, side))).real

    return lambda image: build_blur(image).ravel(), build_blur


SCANS = {
    "phantom, variable-density Fourier samples": (build_phantom, sample_variable_density, "haar"),
    "photograph, variable-density Fourier samples": (
        load_photograph,
        sample_variable_density,
        "db4",
    ),
    "phantom, uniform Fourier samples": (build_phantom, sample_uniform_frequencies, "haar"),
    "phantom, Cartesian lines": (build_phantom, sample_cartesian_lines, "haar"),
    "photograph, Cartesian lines": (load_photograph, sample_cartesian_lines, "haar"),
    "photograph, half of the pixels": (load_photograph, sample_pixels, "db4"),
    "photograph, out of focus": (load_photograph, build_defocus, "haar"),
}


def build_scan(name, side=64, seed=0, snr_db=40):
    """Return A as a `LinearOperator`, x and y, with three levels of orthogonal wavelets."""
    rng = np.random.default_rng(seed)
    build_image, build_measurement, wavelet = SCANS[name]
    image, (measure, back_project) = build_image(side), build_measurement(rng, side)

    # Each level acts on the rows and columns of the coarse corner. PyWavelets is slower at that.
    sides = side, side // 2, side // 4
    levels = [np.vstack(pywt.dwt(np.eye(n), wavelet, "periodization", axis=0)) for n in sides]

    def transform(values, matrices):
        values = values.reshape(side, side).copy()
        for matrix in matrices:
            corner = values[: len(matrix), : len(matrix)]
            corner[:] = matrix @ corner @ matrix.T
        return values

    x, noiseless = transform(image, levels), measure(image)
    A = LinearOperator(
        (noiseless.size, x.size),
        lambda x: measure(transform(x, [level.T for level in levels[::-1]])),
        lambda u: transform(back_project(u), levels),
        dtype=noiseless.dtype,
    )
    noise = sample_normal(
        rng, noiseless.size, field=complex if np.iscomplexobj(noiseless) else float
    )
    return (
        A,
        x.ravel(),
        noiseless + np.sqrt(np.mean(np.abs(noiseless) ** 2) / 10 ** (snr_db / 10)) * noise,
    )


def compute_psnr(estimate, x):
    return -10 * np.log10(np.mean(np.abs(estimate - x) ** 2))


def compute_oracle_fista_psnr(A, x, y, iterations=300):
    """Return the PSNR of PyLops' FISTA at the best of five penalties. Every A here has norm 1."""
    import pylops

    run, operator = pylops.optimization.sparsity.fista, pylops.aslinearoperator(A)
    return max(
        compute_psnr(run(operator, y, niter=iterations, eps=penalty, alpha=1, tol=0)[0], x)
        for penalty in np.geomspace(1e-3, 0.1, 5)
    )
