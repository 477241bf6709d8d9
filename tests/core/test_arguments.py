"""Validation errors name the argument, its value and the allowed values."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

import ssmamp_core as ssm
from tests.core.shared_cases import SPARSE_PRIOR, build_paper_scenario

VALID_ARGS = (build_paper_scenario(10), ssm.MAMP())
FLAT_SPECTRUM = ssm.Geometric(1)

VALUE_ERROR_CASES = {
    r"kappa must be from 1 to .*, not 0.5": lambda: ssm.Geometric(0.5),
    r"kappa .* not nan": lambda: ssm.Geometric(np.nan),
    r"values\[1\] is -1": lambda: ssm.SingularValues([1, -1]),
    r"all are zero": lambda: ssm.SingularValues([0, 0]),
    r"delta must be from .*, not 0": lambda: ssm.Scenario(FLAT_SPECTRUM, 0, 30, SPARSE_PRIOR),
    r"snr_db must be from .*, not inf": lambda: ssm.Scenario(
        FLAT_SPECTRUM, 1, np.inf, SPARSE_PRIOR
    ),
    r"sparsity must be from .* to 1, not 2": lambda: ssm.BernoulliGaussian(2),
    r"order must be one of 4, 16, .*not 8": lambda: ssm.QAM(8),
    r"equal lengths": lambda: ssm.GaussianMixture([1, 1], [0], [1, 1]),
    r"variances\[0\] is -1": lambda: ssm.GaussianMixture([1], [0], [-1]),
    r"zero variance": lambda: ssm.Alphabet([1, 1]),
    r"threshold must be from .*, not -1": lambda: ssm.SoftThreshold(-1),
    r"damping must be one of 'none', .*not 'full'": lambda: ssm.MAMP("full"),
    r"length must be from 1 .*, not 0": lambda: ssm.MAMP(length=0),
    r"covariance must be one of .*not 'exact'": lambda: ssm.MAMP(covariance="exact"),
    r"iterations must be from 1 .*, not 0": lambda: ssm.predict(*VALID_ARGS, 0),
    r"iterations .* not 1000000": lambda: ssm.predict(*VALID_ARGS, 10**6),
    r"n must be from .*, not 1$": lambda: ssm.simulate(*VALID_ARGS, n=1),
    r"seed must be from 0 .*, not -1": lambda: ssm.simulate(*VALID_ARGS, seed=-1),
    r"matrix must be one of .*not 'dct'": lambda: ssm.simulate(*VALID_ARGS, matrix="dct"),
    r"'iid' needs the spectrum MarchenkoPastur": lambda: ssm.simulate(*VALID_ARGS, matrix="iid"),
    r"seeds must be from 1 .*, not 0": lambda: ssm.monte_carlo(*VALID_ARGS, 0),
    r"seeds must be distinct": lambda: ssm.monte_carlo(*VALID_ARGS, [1, 1]),
    r"number of seeds": lambda: ssm.monte_carlo(*VALID_ARGS, itertools.count()),
    r"n = 16777216 with 500 iterations .* GiB": lambda: ssm.simulate(*VALID_ARGS, 2**24, 500),
    r"n = 67108864 .* GiB": lambda: ssm.monte_carlo(*VALID_ARGS, n=2**26),
    r"n = 67108864 with M = 6710886400 .* GiB": lambda: ssm.draw(
        ssm.Scenario(FLAT_SPECTRUM, 100, 30, SPARSE_PRIOR), 2**26
    ),
    r"1000 iterations of MAMP .* GiB.*lower the iterations": lambda: ssm.predict(
        ssm.Scenario(ssm.Geometric(1e4), 0.5, 60, SPARSE_PRIOR), ssm.MAMP(), 1000
    ),
    r"prior of 256 components .* GiB.*simulate": lambda: ssm.predict(
        ssm.Scenario(
            FLAT_SPECTRUM, 1, 30, ssm.GaussianMixture([1] * 256, 0.1j * np.arange(256), [1] * 256)
        ),
        ssm.MAMP("nle", 3),
    ),
    r"'printed' assumes .* BO-MAMP does not": lambda: ssm.MAMP("nle", 3, covariance="printed"),
    r"matrix must be one of .*not a ndarray": lambda: ssm.draw(VALID_ARGS[0], 9, matrix=np.eye(9)),
    r"dense .* GiB.*matrix='fast'": lambda: ssm.simulate(*VALID_ARGS, 2**17, matrix="haar"),
}
TYPE_ERROR_CASES = {
    r"kappa must be a number .*, not '10'": lambda: ssm.Geometric("10"),
    r"spectrum must be .*Geometric.*, not 10": lambda: ssm.Scenario(10, 0.5, 30, SPARSE_PRIOR),
    r"prior must be .*, not 0.1": lambda: ssm.Scenario(FLAT_SPECTRUM, 0.5, 30, 0.1),
    r"points must contain numbers": lambda: ssm.Alphabet(["a", "b"]),
    r"length must be an integer .*, not 2.5": lambda: ssm.MAMP(length=2.5),
    r"denoiser must be .*, not 'soft'": lambda: ssm.MAMP(denoiser="soft"),
    r"algorithm must be .*MAMP\(\), not <class": lambda: ssm.predict(
        build_paper_scenario(10), ssm.MAMP
    ),
    r"scenario must be .*, not None": lambda: ssm.simulate(None, ssm.MAMP()),
    r"scenario must be .*, not 10": lambda: ssm.fixed_points(10),
    r"executor must be .*get_executor.*, not 4": lambda: ssm.monte_carlo(*VALID_ARGS, executor=4),
}


@pytest.mark.parametrize("message", VALUE_ERROR_CASES | TYPE_ERROR_CASES)
def test_invalid_argument_error_names_parameter_and_value(message):
    with pytest.raises(ValueError if message in VALUE_ERROR_CASES else TypeError, match=message):
        (VALUE_ERROR_CASES | TYPE_ERROR_CASES)[message]()


def test_core_import_loads_no_ui_library():
    script = "import sys, ssmamp_core; print(*sys.modules)"
    loaded_modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "ssmamp_core" in loaded_modules
    assert not loaded_modules & {
        "IPython",
        "anywidget",
        "ipywidgets",
        "matplotlib",
        "plotly",
        "voila",
    }
