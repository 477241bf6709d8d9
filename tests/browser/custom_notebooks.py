"""A lecturer's notebooks, for the tests of the static site and the dashboard."""

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

NOTES_MARKDOWN = r"""```python
# A comment
```

# Custom &lt;/title> $\kappa^2$ and $\frac{1}{\sqrt{N}}$

At $a^2 < b$, see [lesson 1](./01_why_amp_fails.ipynb)."""
NOTES_TITLE = "Custom </title> κ² and 1/√N"

PANEL_CODE = """import plotly.graph_objects as go
import ssmamp_core as ssm
from ssmamp_widgets import Controls, Download, LivePanel, Slider, box

def draw(kappa):
    scenario = ssm.Scenario(ssm.Geometric(kappa), 0.5, 30, ssm.BernoulliGaussian(0.1))
    seeds = ssm.monte_carlo(scenario, ssm.OAMP(), 2, n=256, iterations=5, progress=False)
    return go.Figure(go.Scatterpolar(r=seeds.mse[0]))

print("</script> stays text")
box(LivePanel(draw, Slider("kappa", "κ", 10, 1, 100)), Download("Fail", lambda: 1 / 0))"""

RANDOM_FIGURE_CODE = """import numpy as np
heights = np.random.default_rng().integers(10**6, size=2)
go.Figure(go.Bar(y=heights)).show()
print(*heights)"""

SHARED_PANEL_CODE = """def draw_line(slope):
    print(f"The slope is {slope}.")
    return {"data": [{"y": np.array([0, slope])}]}

LivePanel(draw_line, controls)"""

SQUARE_STUB = "def square(x):\n    raise NotImplementedError\n\ncheck(square)"
CUBE_STUB = 'print("The cube is", square(2) * 2)'
CHECK_CODE = """from IPython.display import HTML
from ssmamp_widgets import LivePanel, Slider

def check(square):
    return HTML("<b>Correct</b>" if square(3) == 9 else "<b>Wrong</b>")"""
SQUARE_PANEL_CODE = """from ssmamp_widgets import Frame
LivePanel(
    lambda x: Frame([{"data": [{"y": [0, square(x)]}]}], f"Square: {square(x)}"),
    Slider("x", "x", 5, 0, 9, step=1),
)"""


def write_notebooks(directory):
    """Write "homework.ipynb" and "my notes.ipynb" to `directory`, and return their paths."""
    exercise = {"metadata": {"tags": ["exercise"]}}
    notebooks = {
        "homework.ipynb": [
            new_markdown_cell("# Homework"),
            new_code_cell(CHECK_CODE),
            new_code_cell(SQUARE_STUB, id="square", **exercise),
            new_code_cell(SQUARE_PANEL_CODE),
            new_code_cell(CUBE_STUB, id="cube", **exercise),
        ],
        "my notes.ipynb": [
            new_markdown_cell(NOTES_MARKDOWN),
            new_code_cell(PANEL_CODE),
            new_code_cell(RANDOM_FIGURE_CODE),
            new_code_cell('(controls := Controls(Slider("slope", "Slope", 1, 0, 9, step=1)))'),
            new_code_cell(SHARED_PANEL_CODE),
        ],
    }
    for name, cells in notebooks.items():
        nbformat.write(new_notebook(cells=cells), directory / name)
    return [directory / name for name in notebooks]
