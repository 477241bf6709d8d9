// Hovering over band k of one heatmap highlights that band in every heatmap of the same panel.

/** Functions that return the vertices of a highlight's outline, keyed by the heatmap trace's `meta`. */
const OUTLINE_BUILDERS = {
  // The entries with max(i, j) = k, which are equal in an L-banded matrix.
  bands: (inner, outer) => [[0.5, inner], [inner, inner], [inner, 0.5], [outer, 0.5], [outer, outer], [0.5, outer]],
  // Row k, up to the diagonal.
  rows: (inner, outer) => [[0.5, inner], [outer, inner], [outer, outer], [0.5, outer]],
};

const getOutlineBuilder = (graph) => OUTLINE_BUILDERS[graph.data?.[0]?.meta];

/** Return the 1-based band index of a plotly hover point, or null if its trace has no bands. */
function getBandAtPoint({ data, x, y }) {
  return { bands: Math.max(x, y), rows: y }[data.meta] ?? null;
}

/** Return the band that the arrow `key` selects after `band`, or undefined for any other key. */
function getBandAfterKey(graph, band, key) {
  const increment = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[key];
  if (increment && getOutlineBuilder(graph)) return Math.min(Math.max((band ?? 0) + increment, 1), graph.data[0].z.length);
}

/** Stroke the outline of `band` in white on black, which is visible on any cell colour. */
function paintBand(context, graph, band) {
  const [x, y] = getAxes(graph, graph._fullData[0]);
  const outline = new Path2D();
  for (const [column, row] of getOutlineBuilder(graph)(band - 0.5, band + 0.5)) {
    outline.lineTo(toPixel(x, column), toPixel(y, row));
  }
  outline.closePath();
  paintClipped(context, [x, y], () => {
    for (const [strokeStyle, lineWidth] of [["#000", 3.5], ["#fff", 1.5]]) {
      Object.assign(context, { strokeStyle, lineWidth }).stroke(outline);
    }
  });
}
