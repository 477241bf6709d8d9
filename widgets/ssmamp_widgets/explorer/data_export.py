"""Export of the Your data view, whose figures depend on uploaded files and not on the settings."""

import html
from typing import TYPE_CHECKING

from ssmamp_widgets.explorer import exports, standalone
from ssmamp_widgets.explorer.settings import Settings
from ssmamp_widgets.figures import to_pgfplots
from ssmamp_widgets.panel import Frame

if TYPE_CHECKING:
    from ssmamp_widgets.data import YourData


def export_data_view(view: "YourData", kind: str, settings: Settings) -> bytes:
    """Return the figures of the current files as `kind`. See `Explorer.export`."""
    plots, file_names = view.get_finished_plots()
    if not plots:
        raise ValueError("Your data has no figures until a file for A has been read")
    specs = {name: plot.spec for name, plot in plots.items()}
    displayed_specs = [plot.view_state.apply(plot.spec) for plot in plots.values()]
    match kind:
        case "csv":
            return exports.to_csv(specs)
        case "npz":
            return exports.to_npz(specs, settings)
        case "html":
            return standalone.format_page(Frame(displayed_specs, view.note.text), file_names)
        case "tex":
            caption = html.escape(file_names, quote=False)
            return to_pgfplots(*displayed_specs, caption=caption).encode()
    raise ValueError(
        f"Your data is exported as 'csv', 'npz', 'html' or 'tex', not {kind!r}. "
        "To repeat the solve, run “ssmamp solve” on the same files"
    )
