"""A simulated compressed-sensing camera, and three reconstruction methods."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import BinaryIO

import numpy as np
import pylops
import pywt.data
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError
from pylops.optimization.basic import cgls
from pylops.optimization.sparsity import fista

import ssmamp_core as ssm
from ssmamp_core.arrays import Array, mean_square
from ssmamp_widgets.worker import checkpoint

IMAGE_SIDE_PX = 256
"""Width and height, in pixels, to which every photograph is resized."""
MID_GREY = 0.5
"""Grey level that is subtracted from each pixel before it is measured."""

_FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "BMP"]


def load_sample_photograph() -> Array:
    """Load the cameraman image that PyWavelets ships, by Lav Varshney (CC0)."""
    return _to_grey_square(Image.fromarray(pywt.data.camera()))


def open_photograph(file: BinaryIO) -> Array:
    """Decode an image file, apply its EXIF orientation and crop it to the central square.

    Parameters
    ----------
    file : binary file object
        A JPEG, PNG, WebP, TIFF or BMP image.

    Returns
    -------
    ndarray of shape (256, 256)
        Grey levels from 0 to 1.

    Raises
    ------
    ValueError
        If the file cannot be decoded.
    """
    try:
        with Image.open(file, formats=_FORMATS) as image:
            return _to_grey_square(ImageOps.exif_transpose(image))
    except UnidentifiedImageError:
        raise ValueError(f"it is not in one of the formats {', '.join(_FORMATS)}") from None
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(str(error)) from error


def _to_grey_square(image: Image.Image) -> Array:
    """Crop and resize `image` to a square array of grey levels from 0 to 1."""
    is_high_bit_depth = image.mode.startswith(("I", "F"))  # These modes have no fixed white level.
    grey = (image if is_high_bit_depth else _flatten_alpha(image)).convert("F")
    levels = np.asarray(ImageOps.fit(grey, (IMAGE_SIDE_PX, IMAGE_SIDE_PX)), dtype=float)
    white_level = (levels.max() or 1) if is_high_bit_depth else 255
    return np.asarray(np.clip(levels / white_level, 0, 1))


def _flatten_alpha(image: Image.Image) -> Image.Image:
    """Convert `image` to greyscale, over white if it is dark and over black if it is light."""
    grey, opacity = image.convert("RGBA").convert("LA").split()
    is_dark = ImageStat.Stat(grey, opacity).median[0] < 128 or not opacity.getbbox()
    return Image.composite(
        grey, Image.new("L", grey.size, "white" if is_dark else "black"), opacity
    )


@dataclass
class Reconstruction:
    """The result of one reconstruction method.

    Parameters
    ----------
    image : ndarray
        The reconstruction after the last iteration.
    psnr : list of float
        The PSNR after each iteration, in dB.
    matvec_counts : list of int
        The cumulative number of matvecs with A or Aᵀ after each iteration.
    """

    image: Array
    psnr: list[float] = field(default_factory=list)
    matvec_counts: list[int] = field(default_factory=list)


class ImagingProblem:
    """The compressed-sensing problem y = Ax + n, where x is a photograph's wavelet coefficients.

    Parameters
    ----------
    photograph : ndarray
        A square array of grey levels from 0 to 1.
    side : int
        Width and height in pixels after downsampling. It must divide that of `photograph`.
    delta : float
        The measurement ratio M / N.
    kappa : float
        The condition-number parameter of the geometric spectrum of A.
    snr_db : float
        The signal-to-noise ratio of the measurements, in dB.
    """

    def __init__(
        self, photograph: Array, side: int, delta: float, kappa: float, snr_db: float
    ) -> None:
        block_size, n = len(photograph) // side, side * side
        self.photograph = photograph.reshape(side, block_size, side, block_size).mean(axis=(1, 3))
        spectrum = ssm.Geometric(kappa)
        scenario = ssm.Scenario(spectrum, delta, snr_db, ssm.Gaussian())
        self._sensing_operator = ssm.draw(scenario, n).operator
        self._largest_singular_value = float(
            spectrum.singular_values(*self._sensing_operator.shape).max()
        )
        self._wavelets = pylops.signalprocessing.DWT2D((side, side), wavelet="sym4", level=4)
        self._matvec_count = 0
        self.A = pylops.FunctionOperator(self._matvec, self._rmatvec, *self._sensing_operator.shape)
        noiseless = self._sensing_operator.forward(self.photograph.ravel() - MID_GREY)
        noise_std = np.sqrt(mean_square(noiseless) / 10 ** (snr_db / 10))
        self.y = noiseless + np.random.default_rng(1).normal(0, noise_std, noiseless.size)

    def solve(self) -> tuple[Reconstruction, ssm.Solution]:
        """Reconstruct with ``ssm.solve``. Return the reconstruction and the solver's result."""
        reconstruction, record_iterate = self._start_recording()
        solution = ssm.solve(
            self.A, self.y, progress=False, on_iteration=lambda _column, _t, x: record_iterate(x)
        )
        record_iterate(solution.x)  # The returned x may differ from the last iterate.
        return reconstruction, solution

    def solve_least_squares(self, max_matvecs: int) -> Reconstruction:
        """Run CGLS, which converges to the minimum-norm solution, for at most `max_matvecs`."""
        reconstruction, record_iterate = self._start_recording()
        initial_x = np.zeros(self.A.shape[1])
        cgls(self.A, self.y, initial_x, niter=max_matvecs // 2, tol=1e-16, callback=record_iterate)
        return reconstruction

    def solve_lasso(self, relative_alpha: float, max_matvecs: int) -> Reconstruction:
        """Run FISTA on ½‖y − Ax‖² + α‖x‖₁, with α = `relative_alpha` · ‖Aᵀy‖∞."""
        alpha = relative_alpha * np.abs(self._rmatvec(self.y)).max()
        reconstruction, record_iterate = self._start_recording()
        step_size = self._largest_singular_value**-2
        fista(
            self.A,
            self.y,
            niter=max_matvecs // 2,
            eps=2 * alpha,
            alpha=step_size,
            tol=0,
            callback=record_iterate,
        )
        # Exclude the third matvec per iteration, which PyLops uses only to log the cost.
        reconstruction.matvec_counts = list(range(2, 2 * len(reconstruction.psnr) + 1, 2))
        return reconstruction

    def tune_lasso(self, max_matvecs: int) -> Reconstruction:
        """Return the Lasso at the α of highest PSNR, found by hill climbing in half-decades.

        This is oracle tuning: it uses the ground truth, which a real user does not have.
        """
        run_cached = cache(lambda exponent: self.solve_lasso(10 ** (exponent / 2), max_matvecs))
        best, previous = -7, None
        while best != previous:
            previous = best
            neighbours = [k for k in (best, best - 1, best + 1) if -12 <= k < 0]
            best = max(neighbours, key=lambda k: self.compute_psnr(run_cached(k).image))
        return run_cached(best)

    def compute_psnr(self, image: Array) -> float:
        """Return the peak signal-to-noise ratio of `image` against the photograph, in dB."""
        return -float(ssm.to_db(mean_square(image - self.photograph)))

    def _start_recording(self) -> tuple[Reconstruction, Callable[[Array], None]]:
        """Reset the matvec count. Return an empty result and the callback that fills it."""
        self._matvec_count = 0
        reconstruction = Reconstruction(np.full_like(self.photograph, MID_GREY))

        def record_iterate(x: Array) -> None:
            checkpoint()
            reconstruction.image = self._synthesize_image(x)
            reconstruction.psnr.append(self.compute_psnr(reconstruction.image))
            reconstruction.matvec_counts.append(self._matvec_count)

        return reconstruction, record_iterate

    def _synthesize_image(self, x: Array) -> Array:
        """Invert the wavelet transform and clip to [0, 1], for both display and PSNR."""
        levels = self._wavelets.rmatvec(x).reshape(self.photograph.shape) + MID_GREY
        return np.asarray(np.clip(levels, 0, 1))

    def _matvec(self, x: Array) -> Array:
        self._matvec_count += 1
        return self._sensing_operator.forward(self._wavelets.rmatvec(x.ravel()))

    def _rmatvec(self, u: Array) -> Array:
        self._matvec_count += 1
        return np.asarray(self._wavelets.matvec(self._sensing_operator.adjoint(u.ravel())))
