// The user's zoom and hidden traces, which the kernel needs for its exports.

const MAX_UNIT_TICK_SPAN = 10; // As in figures/specs.py.

/** Return `axis` zoomed to `range`. An axis of integers (tickformat "d") gets no fractional ticks. */
function zoomAxis(axis, range) {
  const needsUnitTicks = axis?.tickformat === "d" && Math.abs(range[1] - range[0]) <= MAX_UNIT_TICK_SPAN;
  return { ...axis, range: [...range], autorange: false, ...(needsUnitTicks && { dtick: 1 }) };
}

/** Send the zoomed ranges and the hidden legend groups of the PlotView `view` to the kernel, whenever they change. */
function reportViewState(view) {
  let previous = JSON.stringify({ ranges: {}, hidden: [] });
  const report = () => {
    const ranges = Object.fromEntries(Object.entries(view.zoom).map(([name, { range }]) => [name, range]));
    const hidden = view.graph.data.filter(({ visible }) => visible === "legendonly").map((trace) => trace.legendgroup || trace.name);
    const state = JSON.stringify({ ranges, hidden });
    if (state !== previous) view.model.send({ call: "view_state", ranges, hidden });
    previous = state;
  };
  view.graph.on("plotly_afterplot", report);
  // Redraw after a zoom, so that `zoomAxis` applies.
  view.graph.on("plotly_relayout", () => setTimeout(() => view.draw()));
}
