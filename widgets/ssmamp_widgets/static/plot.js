const REDRAW_DEBOUNCE_MS = 250;
const PLOTLY_CONFIG = { displayModeBar: false, showSendToCloud: false, doubleClick: false, showTips: false };
const DEFAULT_MARGIN = { l: 46, r: 10, t: 8, b: 38 };
const DEFAULT_LEGEND = { orientation: "h", x: 0, y: 1, yref: "container", yanchor: "top", maxheight: 0.3 };
const NARROW_WIDTH_PX = 420; // Below this plot width, a two-column legend needs a smaller font.
const NO_KERNEL_MESSAGE =
  "Waiting for Python. This figure needs a running kernel: run the notebook, or open it with “ssmamp dashboard”.";

/** Parse the JSON string `structure`, replacing each array reference with a typed array from `buffers`. */
function decodeFigure(structure, buffers) {
  return JSON.parse(structure, (_, value) => {
    if (value?.$array === undefined) return value;
    const { buffer, byteOffset, byteLength } = buffers[value.$array];
    const aligned = buffer.slice(byteOffset, byteOffset + byteLength);
    const { columns } = value;
    if (!columns) return new Float64Array(aligned);
    const cells = new Float32Array(aligned);
    const getRow = (_, index) => cells.subarray(index * columns, (index + 1) * columns);
    return Array.from({ length: cells.length / columns }, getRow);
  });
}

/** Return `figure` with the y axis and colour limits of `previous`, if both have `layout.meta` "fixed-scales". */
function reuseScales(previous, figure) {
  if (figure.layout.meta !== "fixed-scales" || previous?.layout.meta !== "fixed-scales") return figure;
  const yaxis = previous.data[0]?.type === "heatmap" ? figure.layout.yaxis : previous.layout.yaxis;
  const data = figure.data.map((trace, index) => {
    const { zmin, zmax } = previous.data[index] ?? {};
    return zmin === undefined ? trace : { ...trace, zmin, zmax };
  });
  return { data, layout: { ...figure.layout, yaxis } };
}

/** Return whether two axis ranges overlap. An undefined `other` is unbounded. */
function hasOverlap(range, other) {
  return !other || (Math.max(...range) > Math.min(...other) && Math.min(...range) < Math.max(...other));
}

/** Return whether any trace of `figure` passes through the zoomed ranges. Only line and marker traces can miss them. */
function hasDataInZoom({ data, layout }, zoom) {
  const overlapsZoom = (trace, axis, index) => {
    const name = `${axis}axis${trace[`${axis}axis`]?.slice(1) ?? ""}`;
    const segment = [trace[axis][index], trace[axis][trace.mode === "markers" ? index : Math.max(index - 1, 0)]];
    return hasOverlap(layout[name]?.type === "log" ? segment.map(Math.log10) : segment, zoom[name]?.range);
  };
  const isNumericScatter = ({ type = "scatter", x, y }) => type === "scatter" && [x, y].every((values) => typeof values?.[0] === "number");
  return data.some((trace) => !isNumericScatter(trace) || trace.x.some((_, index) => ["x", "y"].every((axis) => overlapsZoom(trace, axis, index))));
}

/** View of a Plot. Its `data-state` is "loading", "drawn" (by plotly) or "painted" (on the canvas). */
class PlotView {
  zoom = {};
  band = null;
  /** The traits of a prefetched figure, which is displayed instead of the model's. */
  cachedTraits = null;

  constructor(model, el) {
    this.model = model;
    this.root = el;
    this.title = createElement("div", { className: "ssm-title" });
    this.subtitle = createElement("div", { className: "ssm-subtitle" });
    this.graph = createElement("div", { className: "ssm-graph" });
    this.canvas = createElement("canvas");
    this.viewport = createElement("div", { className: "ssm-stage", role: "img" }, this.graph, this.canvas);
    this.placeholder = createElement("p", { className: "ssm-placeholder" }, NO_KERNEL_MESSAGE);
    const resetButton = createButton("Reset zoom", () => this.resetZoom());
    this.enlargeButton = createButton("Enlarge", () => this.setEnlarged(!el.matches(".ssm-enlarged")));
    this.saveButtons = ["svg", "png"].map((format) =>
      createButton(format.toUpperCase(), () => this.saveImage(format), { title: "Save this figure" }),
    );
    const toolbar = createElement("div", { className: "ssm-tools" }, resetButton, ...this.saveButtons, this.enlargeButton);
    el.classList.add("ssm-plot");
    el.dataset.state = "loading";
    el.saveImage = (format) => this.saveImage(format);
    el.highlightBand = (band) => this.highlightBand(band);
    el.showCached = (traits) => ((this.cachedTraits = traits), this.scheduleUpdate());
    el.append(this.title, this.subtitle, this.viewport, toolbar, this.placeholder);
    if (model.get("height")) this.viewport.style.setProperty("--height", `${model.get("height")}px`);
    suppressHostShortcuts(el);
    el.addEventListener("keydown", (event) => this.handleKeyDown(event));
    this.viewport.onblur = () => this.selectBand(null);
    // Plotly would interpret a swipe as a zoom. Taps still reach it as emulated mouse events.
    this.viewport.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
  }

  get(trait) {
    return this.cachedTraits?.[trait] ?? this.model.get(trait);
  }

  setEnlarged(isEnlarged) {
    if (isEnlarged === this.root.matches(".ssm-enlarged")) return;
    this.root.classList.toggle("ssm-enlarged", isEnlarged);
    this.root.parentElement.classList.toggle("ssm-one-plot", isEnlarged);
    this.enlargeButton.textContent = isEnlarged ? "Shrink" : "Enlarge";
    this.root.scrollIntoView({ block: "nearest" });
  }

  handleKeyDown(event) {
    const band = getBandAfterKey(this.graph, this.band, event.key);
    if (!band) return;
    event.preventDefault();
    this.selectBand(band);
  }

  /** Highlight `band` in every plot of the panel, and notify the kernel. null clears the highlight. */
  selectBand(band) {
    if (band === this.band || !getOutlineBuilder(this.graph)) return;
    const plots = this.root.closest(".ssm-panel")?.querySelectorAll(".ssm-plot") ?? [this.root];
    for (const plot of plots) plot.highlightBand(band);
    this.model.send({ call: "band_hover", band });
  }

  highlightBand(band) {
    this.band = band;
    if (this.root.dataset.state !== "drawn") return;
    const context = resetCanvas(this.canvas, this.size);
    if (band && getOutlineBuilder(this.graph)) tryPaint(() => paintBand(context, this.graph, band));
  }

  /** Coalesce all model changes before the next animation frame into one update. */
  scheduleUpdate() {
    this.animationFrameId ??= requestAnimationFrame(() => {
      this.animationFrameId = null;
      this.update();
    });
  }

  /** Paint on the canvas if only the arrays have changed, and otherwise redraw with plotly. */
  update() {
    const [title, subtitle] = this.get("heading");
    setRichText(this.title, title);
    setRichText(this.subtitle, subtitle);
    this.root.classList.toggle("ssm-stale", this.get("stale"));
    this.root.classList.toggle("ssm-square", Boolean(this.get("structure").layout?.yaxis?.scaleanchor));
    for (const saveButton of this.saveButtons) saveButton.toggleAttribute("disabled", !this.canSave());
    if (!this.get("structure").data) [this.root.dataset.state, this.drawnStructure] = ["loading", null];
    if (!this.plotly || !this.size?.width || !this.get("structure").data) return;
    const structure = this.serializeStructure();
    if (structure !== this.drawnStructure || this.size !== this.drawnSize) return this.draw();
    if (this.get("arrays") === this.arrays) return;
    const { data } = decodeFigure(structure, (this.arrays = this.get("arrays")));
    if (!tryPaint(() => paintTraces(this.canvas, this.graph, data))) return this.draw();
    if (this.root.dataset.state !== "painted") this.root.dataset.state = "painted";
    this.scheduleRedraw();
  }

  /** Return the structure as JSON. During a drag, it keeps the scales that were last drawn. */
  serializeStructure() {
    const figure = this.get("structure");
    return JSON.stringify(pageState.isDragging ? reuseScales(this.drawnFigure, figure) : figure);
  }

  /** Debounce the plotly redraw that replaces the canvas. It is skipped during a drag. */
  scheduleRedraw() {
    clearTimeout(this.redrawTimer);
    const needsRedraw = () => this.root.dataset.state === "painted" || this.serializeStructure() !== this.drawnStructure;
    const redraw = () => this.drawnStructure && !pageState.isDragging && needsRedraw() && this.draw();
    this.redrawTimer = setTimeout(redraw, REDRAW_DEBOUNCE_MS);
  }

  /** Return the data and layout for plotly, with the user's zoom applied. */
  buildFigure() {
    const { data, layout } = decodeFigure(this.serializeStructure(), this.get("arrays"));
    if (this.get("arrays") !== this.drawnArrays && !hasDataInZoom({ data, layout }, this.zoom)) this.zoom = {};
    for (const [name, { title, range }] of Object.entries(this.zoom)) {
      if (layout[name]?.title?.text !== title || !hasOverlap(range, layout[name]?.range)) delete this.zoom[name];
      else layout[name] = zoomAxis(layout[name], range);
    }
    // Traces hidden through the legend stay hidden while the trace names are unchanged.
    layout.legend = { ...layout.legend, uirevision: data.map(({ name }) => name).join() };
    return { data, layout };
  }

  draw() {
    if (!this.size.width || !isVisible(this.root)) return;
    const isFirstDraw = !this.graph.data;
    const { data, layout } = this.buildFigure();
    this.drawnStructure = this.serializeStructure();
    this.drawnFigure = JSON.parse(this.drawnStructure);
    this.drawnSize = this.size;
    this.arrays = this.drawnArrays = this.get("arrays");
    const transparent = "rgba(0,0,0,0)";
    const fullLayout = { margin: { ...DEFAULT_MARGIN }, ...layout, ...this.size, paper_bgcolor: transparent, plot_bgcolor: transparent };
    const font = this.size.width < NARROW_WIDTH_PX ? { size: 11 } : {};
    fullLayout.legend = { ...DEFAULT_LEGEND, font, ...layout.legend };
    this.plotly.react(this.graph, data, fullLayout, PLOTLY_CONFIG);
    if (isFirstDraw) this.addPlotlyListeners();
    this.root.classList.toggle("ssm-zoomed", Object.keys(this.zoom).length > 0);
    this.viewport.ariaLabel = `${this.title.textContent}. ${this.subtitle.textContent}`;
    this.viewport.tabIndex = getOutlineBuilder(this.graph) ? 0 : -1;
    this.root.dataset.state = "drawn";
    this.highlightBand(this.band);
  }

  addPlotlyListeners() {
    const { graph, model } = this;
    graph.on("plotly_relayout", (changes) => {
      for (const key of Object.keys(changes).filter((key) => key.includes(".range"))) {
        const [name] = key.split(".");
        this.zoom[name] = { title: graph.layout[name].title?.text, range: [...graph.layout[name].range] };
        this.root.classList.add("ssm-zoomed");
      }
    });
    graph.on("plotly_doubleclick", () => setTimeout(() => this.resetZoom()));
    graph.on("plotly_click", ({ points: [{ x, y }] }) => model.send({ call: "click", x, y }));
    graph.on("plotly_hover", ({ points: [point] }) => this.selectBand(getBandAtPoint(point)));
    graph.on("plotly_restyle", () => this.root.dataset.state === "drawn" || this.draw());
    this.viewport.onmouseleave = () => this.selectBand(null);
    reportViewState(this);
  }

  resetZoom() {
    this.zoom = {};
    if (this.drawnStructure) this.draw();
  }

  /** Return whether export is allowed. A stale figure's file would be mistaken for the current settings. */
  canSave() {
    return Boolean(this.plotly && this.get("structure").data && !this.get("stale"));
  }

  /** Download the figure as an image. `format` is "svg" or "png". */
  async saveImage(format) {
    if (!this.canSave()) return;
    const { data, layout } = this.buildFigure();
    data.forEach((trace, index) => (trace.visible = this.graph.data?.[index]?.visible));
    const [title, subtitle] = this.get("heading");
    const image = await renderImage(this.plotly, { data, layout }, title, [subtitle, this.get("caption")], format);
    const name = this.title.textContent.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("-") ?? "figure";
    saveFile(`${name}.${format}`, image);
  }
}

function render({ model, el }) {
  const view = new PlotView(model, el);
  const abortController = new AbortController();
  const { signal } = abortController;
  // A plot in a hidden tab has no size; it is drawn once it has one.
  const observer = new ResizeObserver(([{ contentRect }]) => {
    view.size = { width: Math.floor(contentRect.width), height: Math.floor(contentRect.height) };
    view.scheduleUpdate();
  });
  observer.observe(view.viewport);
  observeTraits(model, ["heading", "structure", "arrays", "stale"], () => view.scheduleUpdate());
  model.on("msg:custom", ({ resetZoom, shrink }) => {
    if (resetZoom && Object.keys(view.zoom).length) view.resetZoom();
    if (shrink) view.setEnlarged(false);
  });
  addEventListener("keydown", ({ key }) => key === "Escape" && view.setEnlarged(false), { signal, capture: true });
  pageState.addEventListener("release", () => view.scheduleRedraw(), { signal });
  model.send({ call: "rendered" });
  watchConnection(model, el);
  // Not awaited: anywidget stops updating a widget that takes two seconds to start.
  loadPlotly(model, signal).then((plotly) => {
    view.plotly = plotly;
    view.placeholder.remove();
    view.scheduleUpdate();
  });
  return () => {
    abortController.abort();
    observer.disconnect();
    view.size = { width: 0, height: 0 };
    view.plotly?.purge(view.graph);
  };
}

export default { initialize, render };
