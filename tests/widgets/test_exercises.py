"""In the coding lessons, stubs and mistakes get useful feedback, and correct solutions pass."""

from functools import cache

import numpy as np
import pytest
from ssmamp_widgets import LivePanel, exercises, figures

import ssmamp_core as ssm
from tests.widgets.coding_lessons import (
    CODING_LESSONS,
    read_cells,
    read_solutions,
    run_cell,
    run_lesson,
)

# Each entry is an exercise's cell id, a part of its solution, a replacement, and expected feedback.
MISTAKES = [
    ("denoiser", "s = 1 / sparsity", "s = 1", "s = 1/μ"),
    ("denoiser", "np.sqrt((s + v) / v) * ", "", "1/√variance"),
    ("denoiser", " + p * (1 - p) * m**2", "", "The mean is right"),
    ("denoiser", "return p * m, ", "return ", "must return 2 values"),
    ("denoiser", "np.exp(-shrinkage * r**2 / (2 * v))", "np.exp(1e3 * r**2) * 0", "NaN"),
    ("divergence", "np.mean", "np.sum", "average over the entries"),
    ("divergence", "return ", "", "return statement"),
    ("matched-filter", "np.mean(z**2)", "z @ z / x.size", "M entries, not N"),
    ("matched-filter", "x + A.T @ z", "A.T @ z", "Add it to the estimate"),
    ("matched-filter", "A.T @ z", "A @ z", "apply_matched_filter, line 2"),
    ("amp", "N / M * alpha", "alpha", "(9a) in iteration 2"),
    ("amp", "N / M * alpha", "2 * alpha", "Onsager"),
    ("amp", "vs.append(v)", "vs.append(v**0.5)", "standard deviation"),
    ("amp", "x, variance = denoise(r, v)", "variance = 0 * r", "previous one's estimate"),
    ("state-evolution", "error / delta", "error * delta", "iteration 1"),
    ("lmmse-step", "/ shifted) / N", "/ shifted) / M", "divided by N"),
    ("lmmse-step", "noise_variance / v_x", "noise_variance", "shift"),
    ("lmmse-step", "(1 / gain - 1)", "(1 - gain)", "r is right"),
    ("extrinsic-step", "(mean - alpha * r) / (1 - alpha)", "mean", "(9c)"),
    ("extrinsic-step", "(mean - alpha * r) / (1 - alpha)", "mean - alpha * r", "rescale"),
    ("extrinsic-step", "v_r * alpha / (1 - alpha)", "v_r * alpha", "x is right"),
    ("oamp", "xs.append(x)", "xs.append(r)", "initial estimate"),
    ("oamp", "apply_extrinsic_step(r, v_r)", "prior.posterior(r, v_r)[0], v_r", "The denoiser"),
    ("covariance", "errors @ errors.T / x.size", "np.cov(errors)", "np.cov"),
    ("covariance", "errors @ errors.T", "errors.T @ errors", "shape (50, 50)"),
    ("band-deviation", "np.maximum", "np.minimum", "later estimate"),
    ("band-deviation", "np.max(", "np.mean(", "largest"),
    ("weights", " / weights.sum()", "", "sum of the weights"),
    ("weights", "np.linalg.solve(V, np.ones(len(V)))", "1 / np.diag(V)", "all of V"),
    ("damping", "return Z", "return Z.T", "lower triangular"),
    ("conjugate-gradients", "b - multiply(u)", "b", "From any other u"),
    ("conjugate-gradients", "d = e + (e @ e) / old_power * d", "d = e", "One step is right"),
    ("conjugate-gradients", "e - a * Bd", "e - a * multiply(d)", "called multiply"),
    ("memory", "space.best(*candidates)", "residual", "after 60 iterations"),
    ("memory", "previous_residual, space.gram(u), u, previous_u", "space.gram(u), u", "To win"),
]
OTHER_SOLUTIONS = [
    (
        "divergence",
        "np.mean(function(r + step) - function(r - step)) / (2 * step)",
        "(z := np.random.default_rng(1).normal(size=r.size))"
        " @ (function(r + step * z) - function(r)) / (step * r.size)",
    ),
    ("amp", "variance.mean() / v", "estimate_divergence(lambda r: denoise(r, v)[0], r)"),
    ("amp", "return rs, vs", "y *= 0\n    return np.array(rs), tuple(vs)"),
    ("extrinsic-step", "variance.mean()", "float(prior.mmse(v_r))"),
    ("conjugate-gradients", "u, e = u + a * d, e - a * Bd", "u += a * d; e = e - a * Bd"),
    ("memory", "residual, previous_residual, space", "residual, space"),
]


@pytest.fixture(autouse=True)
def _seed_unseeded_generators(monkeypatch):
    create_generator = np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda seed=None: create_generator(seed or 0))


@cache
def solve_lesson(lesson):
    return run_lesson(lesson, read_solutions(lesson))


def check_edited_solution(exercise, old, new):
    (lesson,) = (lesson for lesson in CODING_LESSONS if exercise in read_cells(lesson))
    source = read_solutions(lesson)[exercise]
    assert source.count(old) == 1
    return run_cell(source.replace(old, new), dict(solve_lesson(lesson)[1]))


def set_controls(panel, **values):
    """Set the controls of `panel`, and return its summary for them."""
    panel.controls.set(**values)
    panel.wait()
    assert panel.error is None
    return panel.note.text


@pytest.mark.parametrize("lesson", CODING_LESSONS)
def test_stubs_are_pending_and_solutions_pass(lesson):
    stub_values, solved_values = run_lesson(lesson, {})[0], solve_lesson(lesson)[0]
    solutions = read_solutions(lesson)
    assert len(solutions) >= 4
    for name, value in stub_values.items():
        if name in solutions:
            assert "is not written yet" in value.message and not value.passed
            assert solved_values[name].passed, solved_values[name]
            assert "<summary>Hint</summary>" in read_cells(lesson)[f"{name}-help"].source
        else:
            assert isinstance(value, LivePanel) or "Pass the check of" in value.message
            assert isinstance(solved_values[name], LivePanel)


@pytest.mark.parametrize(("exercise", "old", "new", "expected"), MISTAKES)
def test_mistake_is_explained(exercise, old, new, expected):
    feedback = check_edited_solution(exercise, old, new)
    assert feedback.status == "failed"
    assert expected in repr(feedback)


@pytest.mark.parametrize(("exercise", "old", "new"), OTHER_SOLUTIONS)
def test_other_correct_solution_passes(exercise, old, new):
    feedback = check_edited_solution(exercise, old, new)
    assert feedback.passed, feedback


def test_exception_is_escaped_and_quotes_only_the_students_line():
    def denoise(r, v, sparsity):
        return np.linalg.inv(r) + float("<b>")

    feedback = exercises.check_denoiser(denoise)
    assert "LinAlgError" in feedback.message
    assert feedback.location.startswith("denoise, line") and "\n" not in feedback.location
    assert "float(&quot;&lt;b&gt;&quot;)" in feedback._repr_html_()


def test_interrupt_stops_a_check():
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        exercises.check_weights(interrupt)


def test_lesson_10_claims():
    values = solve_lesson("10_write_amp")[0]
    for factor, delta in (2, 0.5), (2.5, 0.4), (1, 1):
        summary = set_controls(values["onsager-panel"], factor=factor, delta=delta)
        assert float(summary.split()[2]) == pytest.approx(1, abs=0.03)
    for kappa, expected_variance in (None, 2), (3.6, 2), (10, 3.7):
        eigenvalues = exercises.draw_problem(kappa).A.eigenvalues
        assert np.mean(eigenvalues**2) / 2 - 1 == pytest.approx(expected_variance, abs=0.05)
    for kappa in 1, 2, 3.5, 6, 10:
        assert ("No findings" in set_controls(values["amp-panel"], kappa=kappa)) == (kappa == 3.5)
    assert "claimed variance of r_1" in values["amp-panel"].note.text


def test_lesson_11_band_deviation_falls_as_root_of_n():
    functions = solve_lesson("11_write_oamp")[1]

    def measure_deviation(n, seed):
        problem = exercises.draw_problem(10, n=n, seed=seed)
        rs = functions["run_oamp"](problem.A, problem.y, 0.001, 10)[0]
        return ssm.lbanded.deviation(ssm.diagnose_iterates(problem.x, rs).cov_gamma)

    small, large = (np.median([measure_deviation(n, i) for i in range(9)]) for n in (1024, 16384))
    assert 2.5 < small / large < 6.5


@pytest.mark.parametrize("start", ["cold", "warm"])
def test_lesson_12_needs_about_eight_steps(start):
    panel = solve_lesson("12_write_memory_amp")[0]["conjugate-gradients-panel"]
    assert "r_1 is biased" in set_controls(panel, steps=6, start=start)
    assert "No findings" in set_controls(panel, steps=9)


def test_diagnosis_figure_draws_the_measured_values():
    problem = exercises.draw_problem(10, n=4096)
    iterates = solve_lesson("11_write_oamp")[1]["run_oamp"](problem.A, problem.y, 0.001, 5)
    report = ssm.diagnose_iterates(problem.x, *iterates)
    traces = figures.diagnosis(report).data
    np.testing.assert_allclose(traces[0].y, ssm.to_db(report.cov_gamma.diagonal()))
    heatmaps = [trace for trace in traces if trace.name == "entries"]
    assert [trace.xaxis for trace in heatmaps] == ["x2", "x3"]
    np.testing.assert_allclose(heatmaps[1].customdata, report.cov_phi)
