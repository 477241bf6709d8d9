"""The zoom and the hidden traces of a plot in the browser, applied to a figure for export."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ssmamp_widgets.figures.specs import Spec, set_axis_range


@dataclass(frozen=True)
class ViewState:
    """Zoomed `ranges` by axis, such as "xaxis", and the `hidden` legend groups or trace names."""

    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    hidden: Sequence[str] = ()

    def apply(self, spec: Spec) -> Spec:
        """Return a copy of `spec` as the browser displays it."""
        layout = spec["layout"]
        axes = {
            name: set_axis_range(layout.get(name, {}), limits)
            for name, limits in self.ranges.items()
        }
        traces = [
            trace | {"visible": "legendonly"}
            if (trace.get("legendgroup") or trace.get("name")) in self.hidden
            else trace
            for trace in spec["data"]
        ]
        return {"data": traces, "layout": layout | axes}
