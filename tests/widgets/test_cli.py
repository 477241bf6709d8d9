"""The `solve` and `lab` subcommands."""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import scipy.io
from ssmamp_widgets import files
from ssmamp_widgets.cli import main
from ssmamp_widgets.server import NOTEBOOK_DIRECTORY
from ssmamp_widgets.server.lab import copy_notebooks

import ssmamp_core as ssm

rng = np.random.default_rng(0)
A = rng.normal(size=(100, 160))
X = rng.normal(size=(160, 3)) * (rng.random((160, 3)) < 0.1)
Y = A @ X + 0.01 * rng.normal(size=(100, 3))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("A.npy", A)
    np.savetxt("y.csv", Y[:, 0], header="volts", comments="")
    return tmp_path


def run_solve(arguments):
    return main(["solve", *arguments.split()])


@pytest.mark.parametrize("phase", [1, 0.6 + 0.8j], ids=["real", "complex"])
@pytest.mark.parametrize("suffix", files.WRITERS)
def test_saved_estimate_matches_solve_in_every_format(suffix, phase, capsys):
    np.save("y.npy", phase * Y[:, 0])
    assert run_solve(f"A.npy y.npy -o x{suffix}") == 0
    x = files.read_file(Path(f"x{suffix}")).select_array("x", None).values.ravel()
    np.testing.assert_array_equal(x, ssm.solve(A, phase * Y[:, 0]).x)
    np.testing.assert_allclose(x, phase * X[:, 0], atol=0.02)
    stdout = capsys.readouterr().out
    assert "Status: converged" in stdout
    assert "noise variance" in stdout


def test_row_oriented_measurements_are_saved_in_rows(capsys):
    scipy.io.savemat("both.mat", {"phi": A, "blocks": Y.T})
    assert run_solve("both.mat both.mat -o x.npz") == 2
    assert "phi (100 × 160), blocks (3 × 100)" in capsys.readouterr().err
    assert run_solve("both.mat both.mat -o x.npz --a-variable phi --y-variable blocks") == 0
    assert "3 of 3 converged" in capsys.readouterr().out
    saved = np.load("x.npz")
    np.testing.assert_allclose(saved["x"], X.T, atol=0.02)
    assert saved["converged"].tolist() == [True] * 3
    assert saved["format_version"] == 1


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_intercept_and_posterior_are_saved_with_version_1_fields(suffix, capsys):
    np.save("y.npy", (Y + np.array([5, 6, 7])).T)
    assert run_solve(f"A.npy y.npy -o x{suffix} --intercept") == 0
    assert re.search(r"intercept (5\.99|6\.00)", capsys.readouterr().out)
    variables = files.read_file(Path(f"x{suffix}")).variables
    saved = {name: array.values for name, array in variables.items()}
    assert {"x", "converged", "mse", "noise_variance", "format_version"} <= saved.keys()
    np.testing.assert_allclose(saved["intercept"], [5, 6, 7], atol=0.01)
    np.testing.assert_allclose(saved["variance"].mean(axis=1), saved["mse"])
    assert (saved["nonzero_probability"][np.abs(X.T) > 0.1] > 0.99).all()
    assert saved["nonzero_probability"][X.T == 0].mean() < 0.05


def test_non_recovery_is_counted_even_if_its_mse_is_lowest(capsys):
    dense = 1e-6 * A @ np.random.default_rng(1).normal(size=160)
    np.save("y.npy", np.column_stack([Y, dense]))
    run_solve("A.npy y.npy -o x.npz")
    assert "That is no recovery for 1 of the 4" in capsys.readouterr().out
    assert np.load("x.npz")["is_recovery"].tolist() == [True, True, True, False]


def test_non_convergence_exits_with_1_and_saves_the_status():
    assert run_solve("A.npy y.csv -o x.mat --max-iterations 2 --noise-variance 1e-4") == 1
    saved = scipy.io.loadmat("x.mat", simplify_cells=True)
    assert saved["status"] == "max_iterations"
    assert saved["noise_variance"] == pytest.approx(1e-4)


def test_existing_output_is_overwritten_only_with_force(capsys):
    Path("x.csv").write_text("original")
    assert run_solve("A.npy y.csv -o x.csv") == 2
    assert "--force" in capsys.readouterr().err
    assert Path("x.csv").read_text() == "original"
    assert run_solve("A.npy y.csv -o x.csv --force") == 0
    assert np.loadtxt("x.csv").shape == (160,)


@pytest.mark.parametrize("force", ["", "--force"])
@pytest.mark.parametrize(
    "outputs",
    ["-o A.npy", "-o sub/../y.csv", "-o soft.csv", "-o hard.csv", "-o x.npy --entries soft.csv"],
)
def test_input_is_never_overwritten(outputs, force, capsys):
    Path("sub").mkdir()
    Path("soft.csv").symlink_to("y.csv")
    Path("hard.csv").hardlink_to("y.csv")
    original = Path("A.npy").read_bytes(), Path("y.csv").read_bytes()
    assert run_solve(f"A.npy y.csv {outputs} {force}") == 2
    stderr = capsys.readouterr().err
    assert "is the input file" in stderr
    assert "--force" not in stderr
    assert (Path("A.npy").read_bytes(), Path("y.csv").read_bytes()) == original


def test_force_replaces_the_target_of_a_symlink_and_keeps_its_mode():
    (target := Path("private.csv")).write_text("original")
    target.chmod(0o600)
    Path("x.csv").symlink_to(target)
    assert run_solve("A.npy -o x.csv y.csv --force --method ridge") == 0
    assert Path("x.csv").is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    y = np.loadtxt("y.csv", skiprows=1)
    np.testing.assert_array_equal(np.loadtxt(target), ssm.solve(A, y, method="ridge").x)


def test_interrupt_writes_finished_sets_beside_the_output(monkeypatch, capsys):
    def interrupt_third_set(column, *_):
        if column == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(ssm, "solve", partial(ssm.solve, on_iteration=interrupt_third_set))
    np.save("y.npy", Y)
    for name in "x.npz", "x.incomplete.npz":
        Path(name).write_text("original")
    assert run_solve("A.npy y.npy -o x.npz --force") == 130
    captured = capsys.readouterr()
    assert "Status: incomplete. Stopped after 2 of 3 sets" in captured.out
    assert "x.incomplete-2.npz" in captured.err
    assert Path("x.npz").read_text() == Path("x.incomplete.npz").read_text() == "original"
    saved = np.load("x.incomplete-2.npz")
    np.testing.assert_allclose(saved["x"], X[:, :2], atol=0.02)
    assert not saved["is_complete"]


@pytest.mark.slow
def test_closed_pipe_changes_neither_the_output_nor_the_exit_status():
    read_end, write_end = os.pipe()
    os.close(read_end)
    script = "import sys; from ssmamp_widgets.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", script, "solve", "A.npy", "y.csv", "-o", "x.npy"]
    result = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    assert (result.returncode, result.stderr) == (0, b"")
    np.testing.assert_allclose(np.load("x.npy"), X[:, 0], atol=0.02)


def test_named_table_is_reported_and_saved_by_name(capsys):
    names = ["dose", "\x1b[2Jage", "größe"]
    table = np.column_stack([A[:, :3], A[:, 0] + 9 + 0.01 * A[:, 3]])
    header = ",".join([*names, "price"])
    np.savetxt("t.csv", table, delimiter=",", header=header, comments="", encoding="utf-8")
    run_solve("t.csv --y-variable price -o x.mat")
    assert "add --intercept" in capsys.readouterr().out
    saved = scipy.io.loadmat("x.mat", simplify_cells=True)
    assert saved["names"].tolist() == names
    assert "missing_intercept" in saved["diagnostic_code"]

    assert run_solve("t.csv --y-variable price -o x.npy --intercept --entries entries.csv") == 0
    stdout = capsys.readouterr().out
    assert "add --intercept" not in stdout
    assert "\x1b" not in stdout
    rows = {line.split()[0]: line.split()[1:] for line in stdout.splitlines() if line}
    assert float(rows[r"\x1b[2Jage"][3]) < 0.5
    np.testing.assert_allclose(np.array(rows["dose"], float), 1, atol=0.01)
    np.testing.assert_allclose(np.array(rows["(intercept)"], float), [9] * 3, atol=0.01)
    assert "größe,3," in Path("entries.csv").read_text("utf-8-sig")


def test_failed_write_keeps_old_file_and_leaves_no_temporary_file(
    working_directory, monkeypatch, capsys
):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    Path("x.csv").write_text("original")
    files_before = set(working_directory.iterdir())
    monkeypatch.setattr("os.fsync", raise_disk_full)
    assert run_solve("A.npy y.csv -o x.csv --force") == 2
    assert "cannot write x.csv: No space left" in capsys.readouterr().err
    assert Path("x.csv").read_text() == "original"
    assert set(working_directory.iterdir()) == files_before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("B.npy y.csv -o x.npy", "B.npy"),
        ("A.npy nan.npy -o x.npy", "finite"),
        ("A.npy -o x.npy", "Give a Y_FILE"),
        ("A.npy y.csv -o x.npy --y-variable amps", "with the columns 'volts'"),
        ("A.npy y.csv -o x.csv --entries ./x.csv", "the same file"),
        ("A.npy y.csv -o x.npy --method magic", "'support_search'"),
        ("A.npy y.csv -o x.xlsx", "ssmamp writes"),
        ("A.npy y.csv -o nowhere/x.npy", "nowhere is not a writable directory"),
        ("A.npy y.csv -o x.npy --noise-variance -1", "noise_variance"),
    ],
)
def test_bad_input_exits_with_2_and_reports_the_cause(arguments, cause, working_directory, capsys):
    np.save("nan.npy", np.full(100, np.nan))
    assert run_solve(arguments) == 2
    assert cause in capsys.readouterr().err
    assert not list(working_directory.glob("x*"))


@pytest.mark.slow
def test_solve_imports_no_ui_library():
    script = """
import sys
from ssmamp_widgets.cli import main
assert main(["solve", "A.npy", "y.csv", "-o", "x.npy"]) == 0
assert not {"IPython", "ipywidgets", "plotly", "tornado", "traitlets"} & sys.modules.keys()
assert "openpyxl" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_lab_copies_notebooks_without_overwriting(working_directory):
    (working_directory / "dashboard.ipynb").write_text("edited")
    copy_notebooks(working_directory)
    assert (working_directory / "dashboard.ipynb").read_text() == "edited"
    names = {path.name for path in working_directory.glob("*.ipynb")}
    assert names == {path.name for path in NOTEBOOK_DIRECTORY.glob("*.ipynb")} > {"dashboard.ipynb"}


def test_lab_uses_the_default_kernel_manager(monkeypatch):
    initialize_server = Mock()
    monkeypatch.setattr("jupyterlab.labapp.LabApp.initialize_server", initialize_server)
    assert main(["lab", "--no-browser"]) == 0
    config = initialize_server.call_args.kwargs["config"]
    assert "kernel_manager_class" not in config.ServerApp
    assert not config.MappingKernelManager


@pytest.mark.parametrize(
    ("option", "output"),
    [
        ("--clipping 4", ssm.Clipping(4)),
        ("--thresholds -3e0 -1 1 3", ssm.Quantiser([-3, -1, 1, 3])),
    ],
)
def test_output_channel_option_is_passed_to_solve(option, output):
    np.save("y.npy", y := output.measure(A @ X[:, 0], Y[:, 0] - A @ X[:, 0]))
    assert run_solve(f"A.npy y.npy {option} -o x.npy") == 0
    np.testing.assert_array_equal(np.load("x.npy"), ssm.solve(A, y, output=output).x)
