"""The LaTeX export. It is compiled where pdflatex and pgfplots are installed."""

import io
import re
import shutil
import subprocess

import numpy as np
import pytest
from plotly.colors import sample_colorscale
from ssmamp_widgets import Explorer, figures
from ssmamp_widgets.figures.cells import GRID_SIZE
from ssmamp_widgets.figures.view_state import ViewState

import ssmamp_core as ssm

SPECIAL_CHARACTERS = r"50% of $x_1$ & \input{a}, #^~ </b><sup>é 雪 κ² Aᴴ ]"


def export_view(**values):
    explorer = Explorer(n=256, iterations=8, **values)
    if values.get("view") == "seeds":
        explorer.view.run()
    return explorer, explorer.export("tex").decode()


def export_special_characters():
    trace = figures.build_line_trace(
        [1, 2, 3, 4, 5], [1e-300, 0.1, 0, np.nan, 1e200], SPECIAL_CHARACTERS, "#0b7bc1"
    )
    y = figures.build_axis(SPECIAL_CHARACTERS, (-3, 0), type="log")
    spec = {
        "data": [trace],
        "layout": figures.build_layout(SPECIAL_CHARACTERS, SPECIAL_CHARACTERS, y=y),
    }
    heatmap = figures.matrix.spec(np.eye(2) - 0.1, SPECIAL_CHARACTERS, index=SPECIAL_CHARACTERS)
    heatmap["data"][0]["colorbar"]["ticksuffix"] = SPECIAL_CHARACTERS
    return figures.to_pgfplots(spec, heatmap, caption=SPECIAL_CHARACTERS)


def test_export_contains_plotted_values():
    explorer, text = export_view()
    assert text.count(r"\begin{tikzpicture}") == 3 and text.isascii()
    assert r"$\kappa$ = 20" in text
    table = re.search(r"% SS-BO-MAMP\n.*?\nx y\n(.*?)}", text, re.DOTALL)[1]
    expected = ssm.predict(explorer.settings.scenario, ssm.MAMP(), 8).mse_db
    np.testing.assert_allclose(np.loadtxt(io.StringIO(table)).T, [range(1, 9), expected], rtol=1e-5)


def rasterise_cells(text, size):
    """Return the RGB colours of the first heatmap in `text` at size × size points, or NaN."""
    image, centres = np.full((size, size, 3), np.nan), (np.arange(size) + 0.5) * GRID_SIZE / size
    for line in text.split(r"\end{pgfscope}")[0].splitlines():
        if colour := re.search(r"\\cells\{(.*) rg", line):
            rgb = 255 * np.array(colour[1].split(), dtype=float)
        elif line.endswith(" re"):
            left, bottom, width, height = map(int, line.split()[:4])
            rows = (bottom < centres) & (centres < bottom + height)
            image[np.ix_(rows, (left < centres) & (centres < left + width))] = rgb
    return image[::-1]


@pytest.mark.parametrize(("first", "last"), [(1, 7), (3, 6)])
def test_heatmap_cells_have_plotly_colours_within_zoom(first, last):
    values = np.random.default_rng(5).integers(0, 4, (7, 7)) / 3
    values[3, 4] = np.nan
    spec = figures.matrix.spec(values, "V", scale="linear", limits=(0, 1))
    limits = [first - 0.5, last + 0.5]
    text = figures.to_pgfplots(ViewState({"xaxis": limits, "yaxis": limits[::-1]}).apply(spec))
    viridis = np.array(sample_colorscale("Viridis", [0, 1 / 3, 2 / 3, 1], colortype="tuple"))
    expected = 255 * viridis[np.nan_to_num(3 * values).round().astype(int)]
    expected[3, 4] = np.nan
    visible = np.s_[first - 1 : last]
    actual = rasterise_cells(text, last - first + 1)
    np.testing.assert_allclose(actual, expected[visible, visible], atol=6)


def test_band_key_states_tolerance():
    assert r"{on band: $\pm$0.001}" in export_view(view="damping")[1]


@pytest.mark.parametrize("kind", ["bar", "heatmap"])
def test_export_without_supported_figures_raises(kind):
    with pytest.raises(ValueError, match="lines and points"):
        figures.to_pgfplots({"data": [{"type": kind, "x": ["label"], "y": [1], "z": [[1]]}]})


def test_special_characters_are_escaped():
    assert r"50\% of $\$$x\_1$\$$ \& $\backslash$input\{a\}" in export_special_characters()
    assert (
        r"\textsuperscript{e ? $\kappa$\textsuperscript{2} A\textsuperscript{H} ]}"
        in export_special_characters()
    )


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and pgfplots")
@pytest.mark.parametrize(
    "case", ["curves", "damping", "transfer", "seeds", "sweep", "rates", "special"]
)
def test_export_compiles_with_pdflatex(case, tmp_path):
    if case == "rates":
        rates = ssm.error_rates(
            ssm.Kronecker(64, 64), ssm.QPSK(), "lmmse", [0, 9, 60], max_frames=9
        )
        text = figures.to_pgfplots(figures.error_rates(rates))
    else:
        values = {"prior": "qpsk", "delta": 1, "sweep_quantity": "ber"} if case == "sweep" else {}
        text = (
            export_special_characters()
            if case == "special"
            else export_view(view=case, seeds=5, **values)[1]
        )
    (tmp_path / "figure.tex").write_text(text)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "figure.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0 and "Output written" in process.stdout, process.stdout
