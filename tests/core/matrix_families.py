"""Families of matrices outside the theory, for tests and benchmarks of `solve`."""

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator

import ssmamp_core as ssm

SPARSE_PRIOR = ssm.BernoulliGaussian(0.1)


def _build_ar1_factor(size, correlation):
    return scipy.linalg.cholesky(scipy.linalg.toeplitz(correlation ** np.arange(size)))


def _sample_geometric(rng, m, n):
    rows = scipy.linalg.qr(rng.standard_normal((n, m)), mode="economic")[0].T
    return 100.0 ** (-np.arange(m) / m)[:, None] * rows


def _sample_repeated_rows(rng, m, n):
    rows = rng.standard_normal((3 * m // 4, n))
    return np.vstack([rows, rows[: m // 8], np.zeros((m // 8, n))])


FAMILIES = {
    "IID Gaussian": lambda rng, m, n: rng.standard_normal((m, n)),
    "entries 0 or 1": lambda rng, m, n: 1.0 * (rng.random((m, n)) < 0.5),
    "rows correlated": lambda rng, m, n: _build_ar1_factor(m, 0.95).T @ rng.standard_normal((m, n)),
    "columns correlated": lambda rng, m, n: rng.standard_normal((m, n)) @ _build_ar1_factor(n, 0.8),
    "log-normal column norms": lambda rng, m, n: rng.normal(size=(m, n)) * rng.lognormal(size=n),
    "sparse": lambda rng, m, n: rng.standard_normal((m, n)) * (rng.random((m, n)) < 10.24 / m),
    "κ = 100": _sample_geometric,
    "rank-deficient": lambda rng, m, n: (
        rng.standard_normal((m, 3 * m // 4)) @ rng.standard_normal((3 * m // 4, n))
    ),
    "repeated and zero rows": _sample_repeated_rows,
    "heavy-tailed entries": lambda rng, m, n: rng.standard_t(2.5, (m, n)),
    "subsampled convolution": lambda rng, m, n: scipy.linalg.circulant(rng.normal(size=n))[::2],
    "overdetermined": lambda rng, m, n: rng.standard_normal((5 * n // 4, n)),
}


def build_problem(family="IID Gaussian", seed=0, prior=SPARSE_PRIOR, shape=(256, 512), snr_db=30):
    """Return A, x, y and the noise variance, with tr(AᴴA) = N."""
    rng = np.random.default_rng(seed)
    matrix = FAMILIES[family](rng, *shape)
    matrix /= np.sqrt((matrix**2).sum() / shape[1])
    x = prior.sample(shape[1], rng)
    noise = prior.power * 10 ** (-snr_db / 10)
    return matrix, x, matrix @ x + np.sqrt(noise) * rng.standard_normal(len(matrix)), noise


def build_operator_problem(kappa, n, prior=SPARSE_PRIOR):
    """Return A as a `LinearOperator`, x and y, at δ = 0.5 and 30 dB."""
    drawn = ssm.draw(ssm.Scenario(ssm.Geometric(kappa), 0.5, 30, prior), n, seed=3)
    fast = drawn.operator
    operator = LinearOperator(fast.shape, fast.forward, fast.adjoint, dtype=drawn.x.dtype)
    return operator, drawn.x, drawn.y


def compute_oracle_lasso_db(matrix, x, y, noise):
    from sklearn.linear_model import lasso_path  # Slow to import, and large.

    alphas = np.sqrt(noise) / len(y) * np.geomspace(20, 0.05, 14)
    return min(compute_error_db(fit, x) for fit in lasso_path(matrix, y, alphas=alphas)[1].T)


def compute_error_db(estimate, x):
    return 10 * np.log10(np.mean(np.abs(estimate - x) ** 2))
