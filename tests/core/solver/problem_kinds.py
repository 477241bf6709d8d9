"""Kinds of problem that users bring, each a function from a random generator to a `Case`.

In an identifiable kind the data determine the support. In an ambiguous kind they do not.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

import ssmamp_core as ssm


class Case(NamedTuple):
    A: Any
    x: Any
    y: Any
    noise: float
    options: dict
    form: Any = np.asarray


def sample_normal(rng, *shape, field=float):
    values = rng.standard_normal(shape)
    return values if field is float else (values + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def sample_spikes(rng, n, k, min_gap=1, field=float):
    """k entries of size 1 to 3, at least `min_gap` indices apart."""
    indices = np.sort(rng.choice(n - k * (min_gap - 1), k, replace=False)) + (
        min_gap - 1
    ) * np.arange(k)
    x = np.zeros(n, dtype=field)
    x[indices] = rng.uniform(1, 3, k) * np.sign(sample_normal(rng, k, field=field))
    return x


def sample_bernoulli_gaussian(rng, n, density, field=float):
    x = sample_normal(rng, n, field=field)
    x[rng.permutation(n)[round(density * n) :]] = 0
    return x


def build_case(rng, A, x, snr_db=np.inf, noise=None, form=np.asarray, **options):
    noiseless = A @ x
    if noise is None:
        noise = np.mean(np.abs(noiseless) ** 2) * 10 ** (-snr_db / 10)
    field = complex if np.iscomplexobj(noiseless) else float
    y = noiseless + np.sqrt(noise) * sample_normal(rng, len(noiseless), field=field)
    return Case(A, x, y, noise, options, form)


def with_known_model(case, prior=None):
    return case._replace(options={"noise_variance": case.noise, "prior": prior})


def build_convolution(n, response):
    return response(np.arange(n)[:, None] - np.arange(n))


def build_blur(n, width):
    return build_convolution(n, lambda t: np.exp(-0.5 * (t / width) ** 2))


def build_ricker(n, width):
    return build_convolution(n, lambda t: (1 - (t / width) ** 2) * np.exp(-0.5 * (t / width) ** 2))


def build_decay(n, time):
    return build_convolution(n, lambda t: (t >= 0) * np.exp(-np.abs(t) / time))


def sample_ar1_matrix(rng, m, n, correlation):
    covariance = scipy.linalg.toeplitz(correlation ** np.arange(n))
    return sample_normal(rng, m, n) @ scipy.linalg.cholesky(covariance)


def build_steering_matrix(count, angles):
    return np.exp(1j * np.pi * np.outer(np.arange(count), np.linspace(-1, 1, angles, False)))


def build_cosine_dictionary(m, n):
    return np.cos(np.pi * np.outer(np.arange(m) + 0.5, np.arange(n)) / n)


def build_gabor_dictionary(m):
    t = np.arange(m)
    atoms = [
        np.exp(-0.5 * ((t - centre) / 6) ** 2 + 2j * np.pi * t * tone / 16)
        for centre in range(0, m, 4)
        for tone in range(16)
    ]
    return np.transpose(atoms)


def sample_monomials(rng, m):
    u, v = rng.uniform(1, 30, m), rng.normal(2, 5, m)
    return np.transpose([u**i * v**j for i in range(6) for j in range(6 - i)])


def build_projections(side):
    """The sums of a square image along its rows, its columns and both diagonals."""
    i, j = np.divmod(np.arange(side**2), side)
    return 1.0 * np.vstack([np.unique(line)[:, None] == line for line in (i, j, i + j, i - j)])


def _build_exact_square(rng):
    n = rng.integers(1, 30)
    return build_case(rng, sample_normal(rng, n, n), sample_normal(rng, n))


def _build_tiny_overdetermined(rng):
    n = rng.integers(1, 6)
    return build_case(rng, sample_normal(rng, n + rng.integers(1, 4), n), sample_normal(rng, n))


def _build_one_huge_entry(rng):
    x = sample_spikes(rng, 300, 9)
    x[rng.integers(300)] = 10 ** rng.uniform(1.5, 8)
    return build_case(rng, sample_normal(rng, 100, 300), x, noise=0.05)


def _build_two_scales(rng):
    x = sample_spikes(rng, 400, 35)
    x[rng.choice(np.flatnonzero(x), 20, replace=False)] *= 10 ** rng.uniform(1, 4)
    return build_case(rng, sample_normal(rng, 160, 400), x, noise=0.1)


def _build_one_duplicate_column(rng):
    A, x = sample_normal(rng, 150, 300), sample_spikes(rng, 300, 25)
    A[:, np.flatnonzero(x == 0)[0]] = A[:, np.flatnonzero(x)[0]] + rng.choice(
        [0, 0.01]
    ) * sample_normal(rng, 150)
    return build_case(rng, A, x, 30)


def _build_partial_fourier(rng):
    A = scipy.linalg.dft(256)[rng.permutation(256)[:90]]
    return build_case(rng, A, sample_spikes(rng, 256, 20, field=complex), 30, form=aslinearoperator)


def _build_five_decades(rng):
    x = sample_spikes(rng, 300, 20) * 10 ** rng.uniform(0, 5, 300)
    return build_case(rng, sample_normal(rng, 120, 300), x, noise=0.1)


def _build_mixed_units(rng, m=80, n=200, k=8):
    units = 10 ** rng.uniform(-6, 6, n)
    return build_case(rng, sample_normal(rng, m, n) * units, sample_spikes(rng, n, k) / units, 30)


def _build_polynomial_library(rng):
    A = sample_monomials(rng, 200)
    return build_case(rng, A, sample_spikes(rng, 21, 3) / np.linalg.norm(A, axis=0), 60)


def _build_intercept(rng):
    case = build_case(
        rng, 5 + sample_ar1_matrix(rng, 100, 200, 0.7), sample_spikes(rng, 200, 6), noise=0.1
    )
    return case._replace(y=case.y + 300, options={"intercept": True})


def _build_constant_column(rng):
    A = np.c_[np.ones(60), rng.random((60, 149))]
    return build_case(rng, A, np.r_[40, sample_spikes(rng, 149, 4)], noise=1e-3)


def _build_low_rank(rng):
    return build_case(
        rng,
        sample_normal(rng, 150, 50) @ sample_normal(rng, 50, 200),
        sample_spikes(rng, 200, 6),
        35,
    )


def _build_spikes_and_cosines(rng):
    A = np.c_[np.eye(96), scipy.fft.idct(np.eye(96), norm="ortho", axis=0)]
    return build_case(rng, A, sample_spikes(rng, 192, 12), 30)


def _build_group_testing(rng):
    A = 1.0 * (rng.random((70, 250)) < 0.15)
    return build_case(rng, A, np.abs(sample_spikes(rng, 250, 6)), 35, form=scipy.sparse.csr_array)


def _build_duplicate_columns(rng):
    A = sample_normal(rng, 60, 80)
    return build_case(
        rng, np.c_[A, A[:, :40]], sample_spikes(rng, 120, 6), rng.choice([30, np.inf])
    )


def _build_undersampled_block(rng):
    A = scipy.linalg.block_diag(sample_normal(rng, 80, 100), 2 * sample_normal(rng, 16, 100))
    return build_case(rng, A, sample_bernoulli_gaussian(rng, 200, 0.12), 30)


def _build_power_law(rng):
    x = rng.permutation(np.arange(1, 257) ** -rng.uniform(0.8, 1.6)) * rng.choice([-1, 1], 256)
    return build_case(rng, sample_normal(rng, 100, 256), x, 40)


def _build_dense_plus_sparse(rng):
    return build_case(
        rng,
        sample_normal(rng, 120, 180),
        sample_normal(rng, 180) + 30 * sample_spikes(rng, 180, 3),
        60,
    )


def _build_latent_factors(rng):
    A = sample_normal(rng, 80, 4) @ sample_normal(rng, 4, 200) + 0.3 * sample_normal(rng, 80, 200)
    return build_case(rng, A, sample_spikes(rng, 200, 6), 25)


def _build_dummy_variables(rng):
    A = np.c_[np.ones(120), *(np.eye(5)[rng.integers(5, size=120)] for _ in range(3))]
    return build_case(rng, A, sample_normal(rng, 16), 15)


def _build_exponential_sum(rng):
    A = np.exp(-np.outer(np.linspace(0, 5, 80), np.geomspace(0.1, 10, 60)))
    return build_case(rng, A, np.abs(sample_spikes(rng, 60, 3, 10)), 50)


def _build_small_any_density(rng):
    m, n = rng.integers(4, 30), rng.integers(31, 60)
    return build_case(
        rng,
        sample_normal(rng, m, n),
        sample_spikes(rng, n, rng.integers(1, m)),
        rng.uniform(10, 60),
    )


def _build_smooth_signal(rng):
    return build_case(rng, build_blur(100, 2), np.cumsum(sample_normal(rng, 100)), 40)


def _build_echoes(rng):
    response = sample_normal(rng, 25) * np.exp(-np.arange(25) / 6)
    return build_case(
        rng, scipy.linalg.convolution_matrix(response, 300), sample_spikes(rng, 300, 25), 30
    )


def _build_peaks_on_baseline(rng):
    t = np.arange(150)[:, None]
    A = np.c_[1 / (1 + ((t - np.arange(0, 150, 1.5)) / 2) ** 2), (t / 150) ** np.arange(3)]
    return build_case(rng, A, np.r_[np.abs(sample_spikes(rng, 100, 5, 8)), 3, -2, 2], 35)


def _build_column_clusters(rng):
    A = np.repeat(sample_normal(rng, 120, 60), 5, axis=1) + 0.2 * sample_normal(rng, 120, 300)
    return build_case(rng, A, sample_spikes(rng, 300, 20), 25)


def _build_close_pairs(rng):
    x = np.abs(sample_spikes(rng, 200, 4, 25))
    return build_case(rng, build_blur(200, 3), x + rng.uniform(0.2, 1) * np.roll(x, 1), 30)


def _build_blocks(rng):
    return build_case(
        rng, build_blur(150, 2), np.convolve(sample_spikes(rng, 150, 3, 20), np.ones(4), "same"), 30
    )


def _build_duplicates_binary_signal(rng):
    A, x = sample_normal(rng, 150, 300), 1.0 * (sample_spikes(rng, 300, 30) != 0)
    A[:, np.flatnonzero(x == 0)[:3]] = A[:, np.flatnonzero(x)[:3]]
    return build_case(rng, A, x, 30)


def _build_weak_columns(rng):
    norms = np.where(rng.random(160) < 0.1, 1e-3, 1)
    return build_case(rng, sample_normal(rng, 80, 160) * norms, sample_spikes(rng, 160, 8), 30)


def _build_tiny_rank(rng):
    rank = rng.integers(1, 5)
    A = sample_normal(rng, 30, rank) @ sample_normal(rng, rank, 50)
    return build_case(rng, A, sample_normal(rng, 50), rng.choice([30, np.inf]))


def _build_few_spare_rows(rng):
    n = rng.integers(2, 12)
    return build_case(rng, sample_normal(rng, n + rng.integers(1, 3), n), sample_normal(rng, n), 30)


IDENTIFIABLE_CASES = {
    "square, exact": _build_exact_square,
    "tiny and overdetermined, exact": _build_tiny_overdetermined,
    "12 × 30, exact": lambda r: build_case(r, sample_normal(r, 12, 30), sample_spikes(r, 30, 3)),
    "Vandermonde, exact": lambda r: build_case(
        r, np.vander(np.linspace(0, 1, 12), 8), sample_normal(r, 8)
    ),
    "small and noisy": lambda r: build_case(
        r, sample_normal(r, 30, 60), sample_spikes(r, 60, 4), 30
    ),
    "IID": lambda r: build_case(r, sample_normal(r, 128, 256), sample_spikes(r, 256, 25), 30),
    "complex IID": lambda r: build_case(
        r, sample_normal(r, 40, 120, field=complex), sample_spikes(r, 120, 8, field=complex), 25
    ),
    "overdetermined, sparse x": lambda r: build_case(
        r, sample_ar1_matrix(r, 300, 40, 0.9), sample_spikes(r, 40, 6), 25
    ),
    "overdetermined, dense x": lambda r: build_case(
        r, sample_normal(r, 100, 30), sample_normal(r, 30), 30
    ),
    "overdetermined, mixed units": lambda r: _build_mixed_units(r, 100, 20, 20),
    "one huge entry": _build_one_huge_entry,
    "x over five decades": _build_five_decades,
    "x on two levels": _build_two_scales,
    "partial Fourier operator": _build_partial_fourier,
    "equal entries": lambda r: build_case(
        r, sample_normal(r, 100, 250), 1.0 * (sample_spikes(r, 250, 18) != 0), 20
    ),
    "overdetermined, half of x zero": lambda r: build_case(
        r, sample_normal(r, 120, 60), sample_spikes(r, 60, 30), 30
    ),
    "columns in mixed units": _build_mixed_units,
    "polynomial library": _build_polynomial_library,
    "intercept": _build_intercept,
    "a column of ones": _build_constant_column,
    "rank 50": _build_low_rank,
    "spikes and cosines": _build_spikes_and_cosines,
    "overcomplete cosines": lambda r: build_case(
        r, build_cosine_dictionary(64, 192), sample_spikes(r, 192, 5, 9), 35
    ),
    "Gabor atoms": lambda r: build_case(
        r, build_gabor_dictionary(64), sample_spikes(r, 256, 4, 20, complex), 35
    ),
    "directions": lambda r: build_case(
        r, build_steering_matrix(24, 144), sample_spikes(r, 144, 3, 14, complex), 30
    ),
    "directions on a fine grid": lambda r: build_case(
        r, build_steering_matrix(32, 256), sample_spikes(r, 256, 4, 16, complex), 28
    ),
    "blur": lambda r: build_case(r, build_blur(250, 2.5), sample_spikes(r, 250, 7, 12), 35),
    "blur, as an operator": lambda r: build_case(
        r, build_blur(200, 1.5), sample_spikes(r, 200, 8, 7), 30, form=aslinearoperator
    ),
    "blur, exact": lambda r: build_case(r, build_blur(150, 3), sample_spikes(r, 150, 5, 8)),
    "blur, model given": lambda r: with_known_model(
        build_case(r, build_blur(200, 2), sample_spikes(r, 200, 6, 10), 35),
        ssm.BernoulliGaussian(0.03, active_variance=4),
    ),
    "Ricker wavelet": lambda r: build_case(
        r, build_ricker(250, 3), sample_spikes(r, 250, 8, 10), 30
    ),
    "exponential decay": lambda r: build_case(
        r, build_decay(250, 15), np.abs(sample_spikes(r, 250, 10, 3)), 35
    ),
    "steps": lambda r: build_case(r, np.tri(150), sample_spikes(r, 150, 5, 8), noise=0.01),
    "group testing, sparse A": _build_group_testing,
    "columns correlated, 0.97": lambda r: build_case(
        r, sample_ar1_matrix(r, 100, 200, 0.97), sample_spikes(r, 200, 6), 35
    ),
    "columns correlated, 0.9, many entries": lambda r: build_case(
        r, sample_ar1_matrix(r, 300, 600, 0.9), sample_spikes(r, 600, 65), 35
    ),
    "echoes": _build_echoes,
    "peaks on a baseline": _build_peaks_on_baseline,
    "stars, blurred in two directions": lambda r: build_case(
        r, np.kron(build_blur(20, 1), build_blur(20, 1)), np.abs(sample_spikes(r, 400, 8, 3)), 35
    ),
}
AMBIGUOUS_CASES = {
    "blur, 10 % non-zero": lambda r: build_case(
        r, build_blur(200, 1.5), sample_bernoulli_gaussian(r, 200, 0.1), 30
    ),
    "Ricker, 12 % non-zero": lambda r: build_case(
        r, build_ricker(200, 2.5), sample_bernoulli_gaussian(r, 200, 0.12), 25
    ),
    "close directions": lambda r: build_case(
        r, build_steering_matrix(12, 120), sample_spikes(r, 120, 4, 1, complex), 20
    ),
    "close pairs, blurred": _build_close_pairs,
    "blocks, blurred": _build_blocks,
    "tomography from four angles": lambda r: build_case(
        r, build_projections(14), sample_spikes(r, 196, 20), 40
    ),
    "sums of exponentials": _build_exponential_sum,
    "duplicate columns": _build_duplicate_columns,
    "one duplicate column": _build_one_duplicate_column,
    "duplicate columns, equal entries": _build_duplicates_binary_signal,
    "clusters of columns": _build_column_clusters,
    "a few weak columns": _build_weak_columns,
    "diagonal over two decades": lambda r: build_case(
        r, np.diag(10 ** r.uniform(-2, 0, 100)), sample_spikes(r, 100, r.integers(5, 50)), 30
    ),
    "random triangle": lambda r: build_case(
        r,
        np.triu(sample_normal(r, 30, 30)),
        sample_spikes(r, 30, r.integers(2, 30)),
        r.choice([40, np.inf]),
    ),
    "rank 1 to 4": _build_tiny_rank,
    "one or two spare rows": _build_few_spare_rows,
    "one block undersampled": _build_undersampled_block,
    "too few rows": lambda r: build_case(
        r, sample_normal(r, 40, 250), sample_bernoulli_gaussian(r, 250, 0.15), 30
    ),
    "at the phase transition": lambda r: build_case(
        r, sample_normal(r, 50, 150), sample_bernoulli_gaussian(r, 150, 0.15), 40
    ),
    "small, of any density": _build_small_any_density,
    "dense x, underdetermined": lambda r: build_case(
        r, sample_normal(r, 60, 100), sample_normal(r, 100), 30
    ),
    "dense x about a mean": lambda r: build_case(
        r, sample_normal(r, 60, 100), 5 + sample_normal(r, 100), 40
    ),
    "dense x with large entries": _build_dense_plus_sparse,
    "smooth x, blurred": _build_smooth_signal,
    "power law": _build_power_law,
    "regression, R² = 0.45": lambda r: build_case(
        r, sample_ar1_matrix(r, 300, 10, 0.5), sample_normal(r, 10), -1
    ),
    "regression, R² = 0.1": lambda r: build_case(
        r, sample_normal(r, 400, 30), sample_bernoulli_gaussian(r, 30, 0.2), -10
    ),
    "underdetermined regression, R² = 0.6": lambda r: build_case(
        r, sample_normal(r, 100, 300), sample_spikes(r, 300, 8), 2
    ),
    "latent factors": _build_latent_factors,
    "dummy variables": _build_dummy_variables,
    "norms over four decades, IID x": lambda r: build_case(
        r,
        sample_normal(r, 80, 160) * 10 ** r.uniform(-2, 2, 160),
        sample_bernoulli_gaussian(r, 160, 0.1),
        40,
    ),
    "blur, 10 % non-zero, noise given": lambda r: with_known_model(
        build_case(r, build_blur(150, 2), sample_bernoulli_gaussian(r, 150, 0.1), 30)
    ),
    "too few rows, model given": lambda r: with_known_model(
        build_case(r, sample_normal(r, 30, 150), sample_bernoulli_gaussian(r, 150, 0.15), 30),
        ssm.BernoulliGaussian(0.15, active_variance=1),
    ),
    "signs, prior given": lambda r: build_case(
        r, sample_ar1_matrix(r, 40, 40, 0.6), r.choice([-1.0, 1], 40), 12, prior=ssm.BPSK()
    ),
}


def _remove_means(case):
    if case.options.get("intercept"):
        return case.A - case.A.mean(axis=0), case.y - case.y.mean()
    return case.A, case.y


def solve_oracle_least_squares(case):
    A, y = _remove_means(case)
    support, estimate = case.x != 0, np.zeros_like(case.x)
    norms = np.linalg.norm(A[:, support], axis=0)
    estimate[support] = scipy.linalg.lstsq(A[:, support] / norms, y)[0] / norms
    return estimate


def _compute_oracle_mse(case):
    """Return the MSE of least squares on the true support, averaged over the noise."""
    columns = _remove_means(case)[0][:, case.x != 0]
    norms = np.linalg.norm(columns, axis=0)
    inverse = np.linalg.pinv(columns / norms) / norms[:, None]
    return case.noise * np.linalg.norm(inverse) ** 2 / case.x.size


def solve_oracle_lasso(case):
    """Use the penalty that comes closest to the true x. A complex entry counts as two."""
    from sklearn.linear_model import lasso_path  # Slow to import, and large.

    A, y = _remove_means(case)
    if is_complex := np.iscomplexobj(y):
        A, y = np.block([[A.real, -A.imag], [A.imag, A.real]]), np.r_[y.real, y.imag]
    norms = np.linalg.norm(A, axis=0)
    with warnings.catch_warnings(action="ignore"):
        path = lasso_path(A / norms, y, alphas=16, eps=1e-4)[1].T / norms
    if is_complex:
        path = path[:, : case.x.size] + 1j * path[:, case.x.size :]
    return min(path, key=lambda estimate: np.linalg.norm(estimate - case.x))


class Score(NamedTuple):
    """Errors in dB relative to x, clipped below at −60 dB."""

    error: float
    estimated_error: float
    reference_error: float
    oracle_mse: float  # The reference's expected error, for an identifiable kind
    reported_error: float  # The largest error among `mse` and the diagnostics
    is_converged: bool
    covered_count: int  # The non-zero entries inside their 95 % intervals
    nonzero_count: int


def compute_score(kind, seed):
    is_identifiable = kind in IDENTIFIABLE_CASES
    case = (IDENTIFIABLE_CASES | AMBIGUOUS_CASES)[kind](np.random.default_rng(seed))
    result = ssm.solve(case.form(case.A), case.y, progress=False, **case.options)
    reference = (solve_oracle_least_squares if is_identifiable else solve_oracle_lasso)(case)
    errors, power = np.abs(result.x - case.x) ** 2, np.mean(np.abs(case.x) ** 2)
    reported = max([result.mse, *(diagnostic.mse for diagnostic in result.diagnostics)])
    powers = [
        errors.mean(),
        result.mse,
        np.mean(np.abs(reference - case.x) ** 2),
        _compute_oracle_mse(case) if is_identifiable else np.nan,
        reported if result.is_recovery else np.inf,
    ]
    # 95 % of a complex Gaussian lies within √(3.0 variance), and of a real one within √(3.84 …).
    is_covered = (errors <= (3.0 if np.iscomplexobj(case.x) else 3.84) * result.variance)[
        case.x != 0
    ]
    decibels = 10 * np.log10(np.maximum(powers / power, 1e-6))
    return Score(*decibels, result.status == "converged", is_covered.sum(), is_covered.size)
