"""The page header: title, status text, menus and theme switch. It also updates the page's URL."""

from collections.abc import Callable, Mapping
from pathlib import Path

import traitlets

from ssmamp_widgets.explorer.presets import PRESETS
from ssmamp_widgets.page import PageWidget, bundle_scripts

_LESSONS = {
    "01_why_amp_fails.ipynb": "1. Why AMP fails, and OAMP does not",
    "02_l_banded_matrices.ipynb": "2. L-banded matrices, hands on",
    "03_memory.ipynb": "3. From OAMP to memory AMP",
    "04_sufficient_statistics.ipynb": "4. Sufficient statistics by damping",
    "05_finite_size.ipynb": "5. Finite size, and Krylov MAMP",
    "06_the_papers_figures.ipynb": "6. The paper's figures, checked",
    "07_photograph.ipynb": "7. Recovering a photograph",
    "08_detection.ipynb": "8. Detecting symbols on a wireless channel",
    "09_one_bit.ipynb": "9. How much one bit keeps",
    "10_write_amp.ipynb": "10. Write AMP",
    "11_write_oamp.ipynb": "11. Write OAMP, and measure its L bands",
    "12_write_memory_amp.ipynb": "12. Write a memory AMP",
}
_GLOSSARY = {
    "y = Ax + n": "M measurements y of N unknowns x, through a known matrix A, with noise n.",
    "MSE": "The mean squared error of each entry of the estimate. 0 dB is the error of guessing 0.",
    "AMP": "Approximate message passing: a linear step and a denoiser, in turn. It is cheap, "
    "but needs A to have independent, identically distributed (IID) entries.",
    "OAMP/VAMP": "Orthogonal or vector AMP. Its linear step is the best one (LMMSE), and needs "
    "a singular value decomposition (SVD) of A.",
    "MAMP": "Memory AMP. Its linear step uses earlier iterations in place of the SVD.",
    "MLE, NLE": "The memory linear estimator and the non-linear estimator, or denoiser.",
    "Damping": "Replacing a step's output by the best mix of its last L outputs. "
    "Ṽ is the covariance before it.",
    "BO-MAMP": "Bayes-optimal MAMP: NLE damping with L = 3.",
    "SS-BO-MAMP": "Sufficient-statistic BO-MAMP: MLE damping of all outputs so far.",
    "Krylov MAMP": "Our extension, which picks each message from seven candidates, not two.",
    "MLE ↔ NLE": "The chosen algorithm, with its damping moved to the other step.",
    "State evolution": "The recursion that predicts the errors as N → ∞, without simulating.",
    "V<sup>γ</sup>, V<sup>φ</sup>": "Entry (i, j) is the covariance of the errors in iterations "
    "i and j, after the linear step (γ) and after the denoiser (φ). The second starts from "
    "the first guess, so the denoiser of iteration t makes its row t + 1.",
    "Output step": "Our extension to clipped or quantised y. From y and an estimate of z = Ax it "
    "makes a noisy linear measurement of z. With it, OAMP is GVAMP, generalised VAMP.",
    "V<sup>p</sup>, V<sup>n</sup>": "The covariances of the errors in z, before the output step "
    "(p) and after it (n).",
    "L-banded": "Entry (i, j) depends only on max(i, j). Then the newest estimate is a "
    "sufficient statistic: no older one can improve it.",
    "Deviation": "The largest gap to the L-banded matrix, relative to the diagonal. Sampling "
    "noise alone gives a measured matrix a few times 1/√N.",
}


class Header(PageWidget):
    """The header. `actions` maps "preset", "export", "link" and "first link" to callbacks."""

    _esm = bundle_scripts("header.js")
    status_text = traitlets.Unicode().tag(sync=True)
    warning = traitlets.Bool().tag(sync=True)
    query = traitlets.Unicode().tag(sync=True)
    history_entry_count = traitlets.Int(help="Incremented to push a history entry.").tag(sync=True)
    presets = traitlets.List(traitlets.Unicode(), list(PRESETS)).tag(sync=True)
    lessons = traitlets.Dict().tag(sync=True)
    glossary = traitlets.Dict(_GLOSSARY).tag(sync=True)

    def __init__(self, actions: Mapping[str, Callable[[str], object]]) -> None:
        # The links are relative, so list only the lessons in the working directory.
        super().__init__(
            lessons={path: title for path, title in _LESSONS.items() if Path(path).exists()}
        )
        self._actions = actions

    def _on_action(self, action: str, value: str) -> None:
        self._actions[action](value)
