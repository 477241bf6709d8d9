"""One quick check of each feature that depends on another package's version.

`make test-lowest` runs this file on the lowest versions that pyproject.toml allows, where only
pytest is installed besides ssmamp's dependencies.
"""

import ast
import io
import os
import re
import subprocess
import sys
import tomllib
from importlib import import_module
from importlib.metadata import packages_distributions
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import openpyxl
import pylops
import pytest
import scipy.io
import scipy.sparse
from nbconvert.filters import markdown2html
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from ssmamp_widgets import Explorer, figures, files

import ssmamp_core as ssm

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
SCENARIO = ssm.Scenario(ssm.Geometric(10), 0.5, 30, ssm.BernoulliGaussian(0.1))

rng = np.random.default_rng(0)
A = rng.normal(size=(100, 160))
X = rng.normal(size=160) * (rng.random(160) < 0.1)
Y = A @ X + 0.01 * rng.normal(size=100)


def build_cli_command(*arguments):
    """Return the command line that runs the `ssmamp` entry point in this interpreter."""
    module_name, function_name = PROJECT["scripts"]["ssmamp"].split(":")
    code = f"import sys, {module_name} as cli; sys.exit(cli.{function_name}())"
    return [sys.executable, "-u", "-c", code, *arguments]


def iter_imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    declared = {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"]}
    sources = [*ROOT.glob("ssmamp_core/**/*.py"), *ROOT.glob("widgets/ssmamp_widgets/**/*.py")]
    imported = {package for path in sources for package in iter_imported_packages(path)}
    # `pyodide` is the runtime of the static site.
    imported -= {*sys.stdlib_module_names, "ssmamp_core", "ssmamp_widgets", "pyodide"}
    distributions = packages_distributions()
    assert "numpy" in imported
    assert {canonicalize_name(distributions[name][0]) for name in imported} <= declared


@pytest.mark.parametrize(("python_version", "is_required"), [("3.14", True), ("3.15", False)])
def test_h5py_is_required_only_where_it_has_wheels(python_version, is_required):
    (h5py,) = (Requirement(line) for line in PROJECT["dependencies"] if line.startswith("h5py"))
    assert h5py.marker.evaluate({"python_version": python_version}) is is_required


def test_simulation_follows_state_evolution():
    predicted = ssm.predict(SCENARIO, ssm.MAMP(), 25)
    measured = ssm.simulate(SCENARIO, ssm.MAMP(), n=16384, iterations=25, seed=0)
    assert predicted.mse_db[-1] == pytest.approx(-37.3, abs=0.2)
    assert measured.mse_db[-1] == pytest.approx(predicted.mse_db[-1], abs=1)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array, pylops.MatrixMult])
def test_solve_recovers_sparse_signal(convert):
    np.testing.assert_allclose(ssm.solve(convert(A), Y).x, X, atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("is_compressed", [False, True], ids=["v5 and v6", "v7"])
def test_cli_reads_mat_and_writes_npz(is_compressed, tmp_path):
    scipy.io.savemat(tmp_path / "problem.mat", {"A": A, "y": Y}, do_compression=is_compressed)
    command = build_cli_command("solve", "problem.mat", "problem.mat", "-o", "x.npz")
    subprocess.run(command, cwd=tmp_path, check=True, timeout=120)
    with np.load(tmp_path / "x.npz") as saved:
        np.testing.assert_allclose(saved["x"].ravel(), X, atol=0.02)


@pytest.mark.parametrize("name", ["table.csv", "table.xlsx"])
def test_named_table_is_read(name, tmp_path):
    rows = [["A title"], ["sample", "dose", "treated"], ["a", 0.5, True], ["b", -2, False]]
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(tmp_path / "table.xlsx")
    (tmp_path / "table.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    table = files.read_file(tmp_path / name).select_array("A", None)
    assert (table.column_names, table.values.tolist()) == (("dose", "treated"), [[0.5, 1], [-2, 0]])


@pytest.mark.slow
def test_explorer_exports_only_its_own_arrays():
    explorer = Explorer(n=1024, iterations=10)
    with np.load(io.BytesIO(explorer.export("npz"))) as exported:
        assert {name for name in exported if "/" not in name} == {"link", "format_version"}
        assert exported["mse/OAMP/y"].shape == (10,)
    assert b"plotly" in explorer.export("html")


def test_figure_passes_plotly_validation():
    figure = figures.mse([figures.Curve(ssm.OAMP(), ssm.predict(SCENARIO, ssm.OAMP(), 10))])
    assert "OAMP" in [trace.name for trace in figure.data]


def test_nbconvert_renders_lesson_markdown():
    assert "<h1" in markdown2html("# Title\n\nA formula: $x^2$")


@pytest.mark.slow
def test_servers_and_site_builder_import():
    package = ROOT / "widgets/ssmamp_widgets"
    for path in [*package.glob("server/[a-z]*.py"), package / "site/build.py"]:
        assert import_module(f"ssmamp_widgets.{path.parent.name}.{path.stem}")


@pytest.mark.slow
def test_dashboard_serves_explorer_to_first_time_user(tmp_path):
    environment = os.environ | {"JUPYTER_DATA_DIR": str(tmp_path / "not yet created")}
    command = build_cli_command("dashboard", "--no-browser")
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as server:
        try:
            matches = (re.search(r"http://127\.0\.0\.1:\d+/", line) for line in server.stdout)
            url = next(filter(None, matches))[0]
            with build_opener(ProxyHandler({})).open(url, timeout=120) as response:
                html = response.read().decode()
        finally:
            server.terminate()
    assert "application/vnd.jupyter.widget-view+json" in html
