"""Small problems with a non-linear output, most of them far outside the theory."""

from itertools import product

import numpy as np

import ssmamp_core as ssm
from ssmamp_core.arrays import abs_squared, mean_square, sample_gaussian


def _build_ar1_factor(size):
    return np.linalg.cholesky(0.9 ** abs(np.subtract.outer(*[np.arange(size)] * 2)))


# Each takes a function that draws an IID matrix of a shape, and a generator.
MATRICES = {
    "underdetermined": lambda iid, rng: iid(160, 240),
    "square": lambda iid, rng: iid(250, 200),
    "overdetermined": lambda iid, rng: iid(400, 40),
    "small": lambda iid, rng: iid(30, 40),
    "tiny": lambda iid, rng: iid(6, 3),
    "too few rows": lambda iid, rng: iid(40, 300),
    "rows correlated": lambda iid, rng: _build_ar1_factor(200) @ iid(200, 200),
    "columns correlated": lambda iid, rng: iid(200, 150) @ _build_ar1_factor(150).T,
    "column norms over three decades": lambda iid, rng: (
        iid(200, 150) * 10 ** rng.uniform(-1.5, 1.5, 150)
    ),
    "row norms over three decades": lambda iid, rng: (
        iid(200, 150) * 10 ** rng.uniform(-1.5, 1.5, (200, 1))
    ),
    "positive": lambda iid, rng: abs(iid(200, 150)),
    "identity": lambda iid, rng: np.eye(150),
    "blur": lambda iid, rng: np.exp(-(np.subtract.outer(*[np.arange(120)] * 2) ** 2) / 8),
}

# Each takes the deviation of z.
OUTPUTS = {
    "one bit": lambda size: ssm.Quantiser([0.0]),
    "one bit, off centre": lambda size: ssm.Quantiser([0.5 * size]),
    "2 bits": lambda size: ssm.Quantiser.uniform(2, power=size**2),
    "4 bits": lambda size: ssm.Quantiser.uniform(4, power=size**2),
    "3 bits, mostly saturated": lambda size: ssm.Quantiser.uniform(3, 0.1 * size),
    "3 bits, too coarse": lambda size: ssm.Quantiser.uniform(3, 3 * size),
    "clipped": lambda size: ssm.Clipping(size),
    "mostly clipped": lambda size: ssm.Clipping(0.2 * size),
    "all clipped": lambda size: ssm.Clipping(0.003 * size),
}

KINDS = list(product(MATRICES, OUTPUTS))


def build_case(matrix, output, seed):
    """Return A, y, the output and x. The seed picks the field, density, noise and units too."""
    rng = np.random.default_rng([seed, KINDS.index((matrix, output))])
    is_complex, density = bool(rng.random() < 0.25), rng.choice([0.03, 0.1, 0.1, 0.3])
    A = MATRICES[matrix](lambda *shape: sample_gaussian(shape, is_complex, rng), rng)
    A = A * 10 ** rng.uniform(-3, 3)
    x = ssm.BernoulliGaussian(density, complex=is_complex).sample(A.shape[1], rng)
    x[rng.integers(x.size)] = 3
    x *= 10 ** rng.uniform(-3, 3)
    z = A @ x
    channel = OUTPUTS[output](float(z.view(float).std()))
    deviation = rng.choice([0, 1e-3, 0.03, 0.1]) * getattr(channel, "level", z.std())
    return (
        A,
        channel.measure_real_and_imag(z, deviation * sample_gaussian(z.size, is_complex, rng)),
        channel,
        x,
    )


def compute_score(matrix, output, seed):
    """Return the result, and its true and estimated errors in dB relative to x."""
    A, y, channel, x = build_case(matrix, output, seed)
    result = ssm.solve(A, y, output=channel, progress=False)
    if output == "one bit":  # Only the direction of x is identifiable.
        x = x * np.sqrt((mean_square(result.x) + result.mse) / mean_square(x) or 1)
    errors = np.array([abs_squared(result.x - x).mean(), result.mse])
    return result, *ssm.to_db(errors / mean_square(x))
