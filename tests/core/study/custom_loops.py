"""Textbook AMP and OAMP loops, written without the core's iteration, with optional mistakes."""

import numpy as np

import ssmamp_core as ssm

PRIORS = [
    ssm.BernoulliGaussian(0.1),
    ssm.BernoulliGaussian(0.03),
    ssm.BernoulliGaussian(0.25),
    ssm.BernoulliGaussian(0.1, complex=True),
    ssm.GaussianMixture([0.8, 0.2], [0, 2], [0, 0.3]),
    ssm.Gaussian(),
    ssm.BPSK(),
    ssm.QPSK(),
    ssm.QAM(16),
]

# The code and the step of the first finding that each mistake must cause.
OAMP_MISTAKES = {
    "gain omitted": ("biased", "linear step"),
    "gain averaged over M": ("biased", "linear step"),
    "posterior mean fed back": ("denoiser_not_orthogonal", "denoiser"),
    "no division by 1 − α": ("variance_mismatch", "denoiser"),
    "standard deviation as variance": ("variance_mismatch", "variance estimate"),
    "residual with the wrong sign": ("biased", "linear step"),
    "α with the wrong sign": ("denoiser_not_orthogonal", "denoiser"),
    "α not divided by the variance": ("denoiser_not_orthogonal", "denoiser"),
    "LMMSE posterior variance passed on": ("variance_mismatch", "variance estimate"),
    "variance halved": ("variance_mismatch", "variance estimate"),
    "momentum without correction": ("biased", "linear step"),
    "x_t not added back": ("biased", "linear step"),
}
AMP_MISTAKES = {
    "no Onsager term": ("biased", "linear step"),
    "Onsager term not divided by δ": ("biased", "linear step"),
    "residual power divided by N": ("variance_mismatch", "variance estimate"),
}


def run_oamp(scenario, n, seed, iterations=15, mistake=None, variance_source="recursion"):
    """Return the arguments of `diagnose_iterates` for a run of OAMP."""
    instance = ssm.draw(scenario, n, seed)
    operator, prior, noise_variance = instance.operator, scenario.prior, scenario.noise_variance
    m = instance.y.size
    eigenvalues = np.zeros(m)
    eigenvalues[: min(m, n)] = scenario.spectrum.singular_values(m, n) ** 2
    mean = prior.posterior(np.zeros(1, instance.x.dtype), 1e12)[0][0]
    x, v_x = np.full(n, mean), prior.power - abs(mean) ** 2
    rows, previous = [], 0
    for _ in range(iterations):
        residual = instance.y - operator.forward(x)
        if variance_source == "residual":
            v_x = max((np.vdot(residual, residual).real - m * noise_variance) / n, 1e-9)
        weights = 1 / (eigenvalues + noise_variance / v_x)
        gain = np.sum(eigenvalues * weights) / n
        v_r = v_x * (1 / gain - 1)
        gain = {"gain omitted": 1, "gain averaged over M": gain * n / m}.get(mistake, gain)
        correction = operator.adjoint(weights * residual) / gain
        r = {
            "residual with the wrong sign": x - correction,
            "momentum without correction": x + correction + 0.5 * previous,
            "x_t not added back": correction,
        }.get(mistake, x + correction)
        previous = correction
        v_r = {
            "standard deviation as variance": np.sqrt(v_r),
            "LMMSE posterior variance passed on": v_x * (1 - gain),
            "variance halved": v_r / 2,
        }.get(mistake, v_r)
        rows.append((r, x, v_r))
        estimate, variances = prior.posterior(r, v_r)
        mmse = prior.mmse(v_r) if variance_source == "state evolution" else variances.mean()
        alpha = min(max(float(mmse), 1e-12) / v_r, 0.999)
        v_x = v_r * alpha / (1 - alpha)
        x = {
            "posterior mean fed back": estimate,
            "no division by 1 − α": estimate - alpha * r,
            "α with the wrong sign": (estimate + alpha * r) / (1 + alpha),
            "α not divided by the variance": (estimate - mmse * r) / (1 - mmse),
        }.get(mistake, (estimate - alpha * r) / (1 - alpha))
    return instance.x, *map(np.array, zip(*rows, strict=True))


def run_amp(scenario, n, seed, iterations=15, mistake=None):
    """Return the arguments of `diagnose_iterates` for a run of AMP."""
    instance = ssm.draw(scenario, n, seed)
    x, z, alpha, rows = np.zeros_like(instance.x), 0, 0, []
    onsager_factor = {"no Onsager term": 0, "Onsager term not divided by δ": 1}.get(
        mistake, 1 / scenario.delta
    )
    for _ in range(iterations):
        z = instance.y - instance.operator.forward(x) + onsager_factor * alpha * z
        r = x + instance.operator.adjoint(z)
        v_r = np.vdot(z, z).real / (n if mistake == "residual power divided by N" else z.size)
        rows.append((r, x, v_r))
        x, variances = scenario.prior.posterior(r, v_r)
        alpha = variances.mean() / v_r
    return instance.x, *map(np.array, zip(*rows, strict=True))


def run_correct_loop(seed):
    """Return a description and the iterates of a correct loop, with settings drawn from `seed`."""
    rng = np.random.default_rng(seed)
    kinds = ["recursion", "residual", "state evolution", "AMP", "library"]
    kind, prior = kinds[seed % len(kinds)], PRIORS[rng.integers(len(PRIORS))]
    spectrum = ssm.MarchenkoPastur() if kind == "AMP" else ssm.Geometric(10 ** rng.uniform(0, 2))
    scenario = ssm.Scenario(spectrum, rng.uniform(0.3, 1.5), rng.uniform(5, 45), prior)
    n, iterations = int(rng.choice([4096, 4096, 8192, 16384])), int(rng.integers(8, 31))
    if kind == "library":
        algorithms = [ssm.MAMP(), ssm.MAMP("nle", 3), ssm.KrylovMAMP(), ssm.AMP("mle")]
        algorithm = algorithms[rng.integers(len(algorithms))]
        run = ssm.simulate(scenario, algorithm, n, iterations, seed, keep_vectors=True)
        kind, iterates = algorithm.name, (run.signal, run.observations)
    elif kind == "AMP":
        iterates = run_amp(scenario, n, seed, iterations)
    else:
        iterates = run_oamp(scenario, n, seed, iterations, variance_source=kind)
    return f"{kind}, N = {n}, {scenario}", iterates


def run_wrong_loop(mistake, seed):
    """Return the iterates of a loop with `mistake`. An odd `seed` gives a complex signal."""
    rng = np.random.default_rng(seed)
    is_amp = mistake in AMP_MISTAKES
    spectrum = ssm.MarchenkoPastur() if is_amp else ssm.Geometric(rng.uniform(3, 30))
    prior = ssm.BernoulliGaussian(rng.uniform(0.1, 0.15), complex=bool(seed % 2))
    scenario = ssm.Scenario(spectrum, rng.uniform(0.4, 0.55), rng.uniform(25, 40), prior)
    n = int(rng.choice([4096, 16384]))
    with np.errstate(all="ignore"):
        x, r, inputs, variances = (run_amp if is_amp else run_oamp)(scenario, n, seed, 10, mistake)
    return x, r, None if is_amp else inputs, variances
