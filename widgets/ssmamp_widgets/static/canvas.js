// Paints new arrays over the axes that plotly last drew, using the trace styles that plotly resolved.
// Plotly.react takes tens of milliseconds per plot, which is too slow for a slider drag.

const DASH_PATTERNS = { solid: [], dot: [1, 1], dash: [3, 3] };
const CUSTOMDATA_FIELD = /%\{customdata:\.(\d)f\}/;

/** Return the resolved x and y axes of a trace. `style` is its entry in `graph._fullData`. */
function getAxes(graph, style) {
  return [style.xaxis, style.yaxis].map((id) => graph._fullLayout[`${id[0]}axis${id.slice(1)}`]);
}

const toPixel = (axis, value) => axis._offset + axis.c2p(value);

/** Return whether the private fields of `axis`, which any plotly release may change, yield pixel coordinates. */
const hasPixelMapping = (axis) => Number.isFinite(toPixel(axis, 1) + axis._length);

/** Return the result of `paint()`, or false if it throws. The caller then falls back to plotly. */
function tryPaint(paint) {
  try {
    return paint();
  } catch {
    return false;
  }
}

/** Return whether each label is at a marker's corner, with a template that has no field but `customdata`. */
function hasPaintableLabels({ texttemplate, textposition, marker }) {
  const isAtCorner = [textposition].flat().every((position) => /^(top|bottom) (left|right)$/.test(position));
  return Boolean(marker && texttemplate) && isAtCorner && !texttemplate.replace(CUSTOMDATA_FIELD, "").includes("%{");
}

/** Return whether every trace has fixed axes, and a style that the canvas renderer supports. */
function canPaint(graph, traces) {
  return traces.every((trace, index) => {
    const style = graph._fullData[index];
    if (!style?.visible || !style.xaxis || !style.yaxis) return false;
    const isFixed = (axis) => !axis.autorange && ["linear", "log"].includes(axis.type) && hasPixelMapping(axis);
    if (!getAxes(graph, style).every(isFixed)) return false;
    if (style.type === "heatmap") return !style.zauto && !trace.x && !trace.y && !style.texttemplate;
    const { marker, line } = style;
    const isScalar = (value) => typeof value !== "object";
    return (
      style.type === "scatter" &&
      Boolean(trace.x && trace.y) &&
      (!style.mode.includes("text") || hasPaintableLabels(style)) &&
      ["none", "toself", "tozeroy"].includes(style.fill) &&
      (!line || (line.shape === "linear" && line.dash in DASH_PATTERNS)) &&
      (!marker || (/^circle(-open)?$/.test(marker.symbol) && [marker.color, marker.size].every(isScalar)))
    );
  });
}

/** Resize and clear `canvas`, and return its context in CSS pixels. */
function resetCanvas(canvas, { width, height }) {
  const [pixelWidth, pixelHeight] = [width, height].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width !== pixelWidth || canvas.height !== pixelHeight) {
    Object.assign(canvas, { width: pixelWidth, height: pixelHeight });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  }
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  return context;
}

/** Call `paint` with `context` clipped to the plot area of the axes `x` and `y`. */
function paintClipped(context, [x, y], paint) {
  context.save();
  context.beginPath();
  context.rect(x._offset, y._offset, x._length, y._length);
  context.clip();
  paint();
  context.restore();
}

/** Paint `traces` on `canvas`, and return whether they are all supported. */
function paintTraces(canvas, graph, traces) {
  if (!canPaint(graph, traces)) return false;
  const context = resetCanvas(canvas, graph._fullLayout);
  traces.forEach((trace, index) => {
    const style = graph._fullData[index];
    if (style.visible !== true) return;
    const axes = getAxes(graph, style);
    paintClipped(context, axes, () => {
      context.globalAlpha = style.opacity;
      (style.type === "heatmap" ? paintHeatmap : paintScatter)(context, axes, trace, style);
      if (style.mode?.includes("text")) paintLabels(context, axes, trace, style);
    });
  });
  return true;
}

function paintScatter(context, [x, y], trace, { mode, line, marker, fill, fillcolor }) {
  const [path, circles] = [new Path2D(), new Path2D()];
  let isPreviousFinite = false;
  trace.x.forEach((value, index) => {
    const [left, top] = [toPixel(x, value), toPixel(y, trace.y[index])];
    const isFinitePoint = Number.isFinite(left + top);
    if (isFinitePoint) path[isPreviousFinite ? "lineTo" : "moveTo"](left, top);
    if (isFinitePoint && marker) {
      circles.moveTo(left + marker.size / 2, top);
      circles.arc(left, top, marker.size / 2, 0, 2 * Math.PI);
    }
    isPreviousFinite = isFinitePoint;
  });
  if (fill !== "none") {
    const area = new Path2D(path);
    if (fill === "tozeroy") {
      for (const end of [-1, 0]) area.lineTo(toPixel(x, trace.x.at(end)), toPixel(y, 0));
    }
    context.fillStyle = fillcolor;
    context.fill(area);
  }
  if (mode.includes("lines") && line.width) {
    Object.assign(context, { strokeStyle: line.color, lineWidth: line.width, lineJoin: "round" });
    context.setLineDash(DASH_PATTERNS[line.dash].map((length) => length * Math.max(line.width, 3)));
    context.stroke(path);
    context.setLineDash([]);
  }
  if (marker) {
    context.fillStyle = context.strokeStyle = marker.color;
    context.lineWidth = marker.line.width || 1;
    context[marker.symbol === "circle" ? "fill" : "stroke"](circles);
  }
}

function paintLabels(context, [x, y], trace, { texttemplate, textposition, textfont, marker }) {
  Object.assign(context, { font: `${textfont.size}px ${textfont.family}`, fillStyle: textfont.color });
  const offset = marker.size / 1.6 + 1; // Plotly's distance from the marker's centre.
  trace.x.forEach((value, index) => {
    const position = Array.isArray(textposition) ? textposition[index] : textposition;
    const [isTop, isLeft] = [position.includes("top"), position.includes("left")];
    const text = texttemplate.replace(CUSTOMDATA_FIELD, (_, digits) => trace.customdata[index].toFixed(digits));
    Object.assign(context, { textAlign: isLeft ? "right" : "left", textBaseline: isTop ? "bottom" : "top" });
    context.fillText(text, toPixel(x, value) + (isLeft ? -offset : offset), toPixel(y, trace.y[index]) + (isTop ? -offset : offset));
  });
}

const paletteCache = new Map();

/** Return a cached lookup table of 256 packed RGBA colours for `colorscale`. */
function getPalette(colorscale) {
  const key = String(colorscale);
  if (!paletteCache.has(key)) {
    const context = createElement("canvas", { width: 256, height: 1 }).getContext("2d");
    context.fillStyle = context.createLinearGradient(0, 0, 256, 0);
    for (const [offset, colour] of colorscale) context.fillStyle.addColorStop(offset, colour);
    context.fillRect(0, 0, 256, 1);
    paletteCache.set(key, new Uint32Array(context.getImageData(0, 0, 256, 1).data.buffer));
  }
  return paletteCache.get(key);
}

const heatmapContext = createElement("canvas").getContext("2d", { willReadFrequently: true });

function paintHeatmap(context, [x, y], { z }, { zmin, zmax, colorscale, reversescale, x0, dx, y0, dy }) {
  const [rows, columns] = [z.length, z[0].length];
  const image = new ImageData(columns, rows);
  const pixels = new Uint32Array(image.data.buffer);
  const colours = reversescale ? getPalette(colorscale).slice().reverse() : getPalette(colorscale);
  const levelsPerUnit = 255 / (zmax - zmin);
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) {
      const level = Math.min(Math.max((z[row][column] - zmin) * levelsPerUnit, 0), 255);
      if (!Number.isNaN(level)) pixels[row * columns + column] = colours[Math.round(level)];
    }
  }
  Object.assign(heatmapContext.canvas, { width: columns, height: rows });
  heatmapContext.putImageData(image, 0, 0);
  const [left, top] = [toPixel(x, x0 - dx / 2), toPixel(y, y0 - dy / 2)];
  const [right, bottom] = [toPixel(x, x0 + dx * (columns - 0.5)), toPixel(y, y0 + dy * (rows - 0.5))];
  context.imageSmoothingEnabled = false;
  context.transform((right - left) / columns, 0, 0, (bottom - top) / rows, left, top);
  context.drawImage(heatmapContext.canvas, 0, 0);
}
