"""The "Your data" view and the photograph lesson, driven without a browser."""

import io
from dataclasses import replace

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import scipy.stats
from PIL import Image
from sklearn.linear_model import Lasso
from ssmamp_widgets import Explorer
from ssmamp_widgets.data import Upload, YourData, figures
from ssmamp_widgets.data.camera import ImagingProblem, load_sample_photograph, open_photograph
from ssmamp_widgets.data.photograph import Photograph

import ssmamp_core as ssm

rng = np.random.default_rng(0)
A = rng.normal(size=(60, 100))
X = rng.normal(size=(100, 3)) * (rng.random((100, 3)) < 0.1)
Y = A @ X + 0.01 * rng.normal(size=(60, 3))


def upload_file(upload, name, content):
    upload._on_offer("transfer", name, len(content))
    upload._on_chunk("transfer", content)


def encode_mat(**variables):
    file = io.BytesIO()
    scipy.io.savemat(file, variables)
    return file.getvalue()


def encode_image(image, image_format="PNG", **options):
    file = io.BytesIO()
    image.save(file, image_format, **options)
    file.seek(0)
    return file


def test_upload_drops_chunks_of_superseded_transfer():
    received = []
    upload = Upload("A", [], lambda name, file: received.append((name, file.read())))
    upload._on_offer("old", "old.csv", 4)
    upload._on_offer("new", "new.csv", 4)
    for transfer_id, chunk in ("old", b"99"), ("new", b"12"), ("old", b"99"), ("new", b"34"):
        upload._on_chunk(transfer_id, chunk)
    assert received == [("new.csv", b"1234")]


def test_matrix_without_y_shows_and_exports_its_spectrum():
    calls = []
    view = YourData(lambda *arguments: calls.append(arguments))
    upload_file(view.matrix.upload, "phi.mat", encode_mat(phi=scipy.sparse.csc_array(A)))
    view.wait()
    values = np.linalg.svd(A, compute_uv=False)
    np.testing.assert_allclose(view.plots[0].spec["data"][0]["y"], values / values[0])
    view.explore_button.click()
    [(spectrum, delta, name)] = calls
    np.testing.assert_allclose(np.divide(spectrum.values, spectrum.values[0]), values / values[0])
    assert (delta, name) == (0.6, "phi.mat")


def test_controls_select_variable_and_measurement_set():
    view = YourData()
    upload_file(view.matrix.upload, "run.mat", encode_mat(A=A, blocks=Y.T))
    upload_file(view.measurements.upload, "run.mat", encode_mat(A=A, blocks=Y.T))
    view.wait()
    assert "choose an array" in view.measurements.upload.status
    view.measurements.menu.set(y="blocks")
    view.wait()
    view.column_controls.set(set=3)
    np.testing.assert_allclose(view.plots[1].spec["data"][0]["y"], X[:, 2], atol=0.02)
    np.testing.assert_array_equal(view.plots[2].spec["data"][1]["x"], Y[:, 2])
    np.testing.assert_allclose(np.load(io.BytesIO(view._encode_download()[1])), X.T, atol=0.02)


@pytest.fixture
def solved_view():
    view = YourData()
    upload_file(view.matrix.upload, "A.mat", encode_mat(A=A))
    upload_file(view.measurements.upload, "good.mat", encode_mat(y=Y[:, 0]))
    view.wait()
    assert "Converged" in view.note.text
    return view


def download_x(view):
    assert view.download in view._actions.children
    return np.load(io.BytesIO(view._encode_download()[1]))


def test_invalid_upload_keeps_previous_file(solved_view):
    for name, content, cause in [
        ("bad.csv", b"1.5\noops\n2\n", "'oops' is not a number"),
        ("bad.mat", encode_mat(v=np.where(A > 2, np.nan, A)), "NaN or infinity"),
        ("bad.mat", encode_mat(v=scipy.sparse.csc_array([[np.inf, 0]] * 2)), "NaN or infinity"),
        ("bad.mat", encode_mat(v=np.ones((60, 2, 3))), "it is 60 × 2 × 3"),
    ]:
        for source in solved_view.matrix, solved_view.measurements:
            upload_file(source.upload, name, content)
            solved_view.wait()
            assert cause in source.upload.status
        assert "Still in use: y in good.mat" in solved_view.measurements.upload.status
    assert "Converged" in solved_view.note.text
    assert not solved_view.plots[1].stale
    np.testing.assert_allclose(download_x(solved_view), X[:, 0], atol=0.02)


def test_previous_result_is_marked_stale_until_replaced(solved_view):
    def assert_previous_x_is_stale(expected_message):
        assert expected_message in solved_view.note.text
        assert "earlier one, from A in A.mat and y in good.mat" in solved_view.estimates_note.text
        assert [plot.stale for plot in solved_view._grid.children] == [False, True, True, True]
        np.testing.assert_allclose(download_x(solved_view), X[:, 0], atol=0.02)

    solved_view.measurements.upload._on_offer("transfer", "slow.csv", 100)
    assert_previous_x_is_stale("Waiting for the new file")
    upload_file(solved_view.measurements.upload, "short.csv", b"1.5\n2.5\n")
    solved_view.wait()
    assert_previous_x_is_stale("y needs 60 rows")
    upload_file(solved_view.measurements.upload, "<b>.mat", encode_mat(y=Y[:, 1]))
    solved_view.wait()
    assert not solved_view.plots[1].stale
    assert solved_view.plots[1].caption == "A in A.mat and y in &lt;b&gt;.mat"
    np.testing.assert_allclose(download_x(solved_view), X[:, 1], atol=0.02)


def test_new_matrix_is_solved_with_the_old_y_only_on_request(solved_view):
    upload_file(solved_view.matrix.upload, "double.mat", encode_mat(A=2 * A))
    solved_view.wait()
    assert "A has changed, but y has not" in solved_view.note.text
    np.testing.assert_allclose(download_x(solved_view), X[:, 0], atol=0.02)
    assert solved_view.confirm_button in solved_view._actions.children
    solved_view.confirm_button.click()
    solved_view.wait()
    np.testing.assert_allclose(download_x(solved_view), X[:, 0] / 2, atol=0.02)


def test_response_column_is_chosen_from_the_matrix_table_and_follows_a_new_table():
    def upload_table(slope, header="a,price,b"):
        rows = [f"{a},{slope * a + 0.01 * noise},{b}" for a, b, noise in A[:, :3]]
        upload_file(view.matrix.upload, "t.csv", "\n".join([header, *rows]).encode())
        view.wait()

    view = YourData()
    upload_table(2)
    assert "choose its column" in view.note.text
    view.measurements.menu.set(y="A/price")
    view.wait()
    assert [row[0] for row in view.entry_table.listing["rows"]] == ["a", "b"]
    np.testing.assert_allclose(download_x(view), [2, 0], atol=0.02)
    assert view.plots[0].spec["data"][0]["y"].size == 2
    upload_table(3)
    np.testing.assert_allclose(download_x(view), [3, 0], atol=0.02)
    upload_table(4, "a,cost,b")
    assert "choose its column" in view.note.text
    assert view.entry_table.stale


def test_explorer_exports_the_figures_of_the_current_files():
    explorer = Explorer(view="data")
    with pytest.raises(ValueError, match="until a file for A"):
        explorer.export("csv")
    upload_file(explorer.view.matrix.upload, "<i>.mat", encode_mat(A=A))
    upload_file(explorer.view.measurements.upload, "y.mat", encode_mat(y=Y[:, 0]))
    exported = np.load(io.BytesIO(explorer.export("npz")))
    np.testing.assert_allclose(exported["x/real part/y"], X[:, 0], atol=0.02)
    assert explorer.export("csv").count(b"\nspectrum,") == len(A)
    assert explorer.export("tex").count(b"begin{tikzpicture}") == 3
    assert b"<h1>A in &lt;i&gt;.mat and y in y.mat</h1>" in explorer.export("html")
    with pytest.raises(ValueError, match="ssmamp solve"):
        explorer.export("py")

    upload_file(explorer.view.matrix.upload, "new.mat", encode_mat(A=2 * A))
    assert b"\nx," not in explorer.export("csv")


def test_stop_keeps_the_finished_sets(monkeypatch):
    view, solve = YourData(), ssm.solve

    def solve_and_stop_at_third_set(*problem, on_iteration, **options):
        def click_stop(column, *arguments):
            if column == 2:
                view.stop_button.click()
            on_iteration(column, *arguments)

        return solve(*problem, on_iteration=click_stop, **options)

    with monkeypatch.context() as patch:
        patch.setattr(ssm, "solve", solve_and_stop_at_third_set)
        upload_file(view.matrix.upload, "A.mat", encode_mat(A=A))
        upload_file(view.measurements.upload, "y.mat", encode_mat(y=Y))
        view.wait()
    assert "Stopped after 2 of 3 sets" in view.note.text
    np.testing.assert_allclose(download_x(view), X[:, :2], atol=0.02)
    assert view._encode_download()[0] == "x.incomplete.npy"
    view.restart_button.click()
    view.wait()
    np.testing.assert_allclose(download_x(view), X, atol=0.02)


def test_intercept_is_fitted_and_error_bars_are_95_percent_intervals(solved_view):
    upload_file(solved_view.measurements.upload, "y.mat", encode_mat(y=Y[:, 0] + 5))
    solved_view.model_controls.set(intercept="fitted")
    solved_view.wait()
    expected = ssm.solve(A, Y[:, 0] + 5, intercept=True)
    low, high, _ = solved_view.plots[1].spec["data"][1]["y"].reshape(-1, 3).T
    interval = scipy.stats.norm.interval(0.95)
    bars = expected.x + np.outer(interval, np.sqrt(expected.variance))
    np.testing.assert_allclose([low, high], bars, atol=1e-6)
    np.testing.assert_allclose(solved_view.plots[2].spec["data"][1]["y"], Y[:, 0] + 5, atol=0.05)


def test_decimation_preserves_peaks_and_small_nonzero_entries():
    x = np.zeros(100_001)
    x[[17, 18, 50_000, 100_000]] = 3, 1e-9, -2, 5
    solution = replace(ssm.solve(A, Y[:, 0]), x=x, variance=0 * x, nonzero_probability=x == 1e-9)
    trace, _, rings = figures.plot_solution(solution).data
    assert len(trace.x) <= figures.MAX_POINTS + 1
    assert (rings.x.tolist(), rings.y.tolist()) == ([19], [1e-9])
    assert {(18, 3), (50_001, -2), (100_001, 5)} <= set(zip(trace.x, trace.y, strict=True))


@pytest.mark.filterwarnings("ignore:Level value")
@pytest.mark.slow
def test_baselines_match_reference_least_squares_and_lasso():
    problem = ImagingProblem(load_sample_photograph(), 16, delta=0.5, kappa=3, snr_db=30)
    matrix = problem.A.todense()
    least_norm = np.linalg.lstsq(matrix, problem.y)[0]
    alpha = 0.01 * np.abs(matrix.T @ problem.y).max() / len(matrix)
    lasso = (
        Lasso(alpha, fit_intercept=False, tol=1e-10, max_iter=10**5).fit(matrix, problem.y).coef_
    )
    for reconstruction, x in (
        (problem.solve_least_squares(400), least_norm),
        (problem.solve_lasso(0.01, 2000), lasso),
    ):
        np.testing.assert_allclose(reconstruction.image, problem._synthesize_image(x), atol=1e-3)


@pytest.mark.slow
def test_photograph_panel_ranks_methods_and_accepts_upload():
    panel = Photograph()
    panel.wait()
    least_squares_psnr, amp_psnr, lasso_psnr = (
        trace["y"][-1] for trace in panel.plots[4].spec["data"]
    )
    original, recovered = (panel.plots[k].spec["data"][0]["z"] for k in (0, 3))
    clipped = np.clip(recovered, 0, 1)
    assert amp_psnr == pytest.approx(-10 * np.log10(np.mean((clipped - original) ** 2)))
    assert "iterations" not in panel.note.text  # The curve's count includes restarts.
    assert amp_psnr > lasso_psnr + 1 > least_squares_psnr + 10

    upload_file(panel.upload, "notes.png", b"not a picture")
    assert "Cannot read notes.png" in panel.upload.status
    panel.controls.set(kappa=1)
    upload_file(panel.upload, "red.png", encode_image(Image.new("RGB", (40, 30), "red")).read())
    panel.wait()
    np.testing.assert_allclose(panel.plots[3].spec["data"][0]["z"], 0.299, atol=0.01)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("foreground", [0, 255])
def test_transparent_background_contrasts_with_foreground(mode, foreground):
    drawing = Image.new("RGBA", (256, 256), (foreground, foreground, foreground, 0))
    drawing.paste((foreground, foreground, foreground, 255), (0, 0, 100, 256))
    levels = open_photograph(encode_image(drawing.convert(mode)))
    assert (levels[0, 0], levels[0, -1]) == (foreground / 255, 1 - foreground / 255)


def test_psnr_uses_clipped_image():
    stripes = np.tile(np.arange(256) // 64 % 2, (256, 1)).astype(float)
    problem = ImagingProblem(stripes, 128, delta=0.5, kappa=1, snr_db=30)
    reconstruction = problem.solve_least_squares(4)
    error = np.mean((np.clip(reconstruction.image, 0, 1) - problem.photograph) ** 2)
    assert reconstruction.psnr[-1] == pytest.approx(-10 * np.log10(error))


def test_image_loading_preserves_bit_depth_and_applies_exif_orientation():
    ramp = np.tile(np.linspace(0, 1, 256), (256, 1))
    image_16_bit = Image.fromarray((60_000 * ramp).astype(np.uint16))
    np.testing.assert_allclose(open_photograph(encode_image(image_16_bit)), ramp, atol=0.01)
    exif = Image.Exif()
    exif[0x0112] = 6  # EXIF orientation: rotate 90° clockwise to display.
    photo = encode_image(Image.fromarray((255 * ramp).astype(np.uint8)), "JPEG", exif=exif)
    np.testing.assert_allclose(open_photograph(photo), ramp.T, atol=0.02)
