// Draws an exported HTML page from the JSON in #view, and plays its animation if it has one.

const FRAME_INTERVAL_MS = 400;
const PLOTLY_CONFIG = { showSendToCloud: false, displaylogo: false, responsive: true };
const { frame: initialFrame, patches, step, template } = JSON.parse(document.getElementById("view").textContent);

/** Return `value` with `patch` applied in place. A patch is [replacement], or an object of patches by key. */
function applyPatch(value, patch) {
  if (Array.isArray(patch)) return structuredClone(patch[0]);
  for (const key in patch) value[key] = applyPatch(value[key], patch[key]);
  return value;
}

function createChart({ layout }) {
  const [title, subtitle, graph] = ["h2", "p", "div"].map((tag) => createElement(tag));
  const root = createElement("figure", { className: layout.yaxis?.scaleanchor ? "square" : "" }, title, subtitle, graph);
  document.querySelector("main").append(root);
  return { title, subtitle, graph };
}

function showFrame({ figures, summary }) {
  document.getElementById("summary").textContent = summary;
  figures.forEach(({ data, layout: { title, ...layout } }, index) => {
    const chart = charts[index];
    setRichText(chart.title, title?.text ?? "");
    setRichText(chart.subtitle, title?.subtitle?.text ?? "");
    const legend = { orientation: "h", x: 0, y: 1, yref: "container", yanchor: "top", ...layout.legend };
    // A constant uirevision keeps the reader's zoom and hidden traces during playback.
    const fullLayout = { margin: { l: 46, r: 10, t: 8, b: 38 }, ...layout, legend, template, uirevision: 1 };
    Plotly.react(chart.graph, data, fullLayout, PLOTLY_CONFIG);
  });
}

/** Return a Play button and a slider. Patch k turns the previous frame into iteration k, counted from 1. */
function createPlayer() {
  let timer = null;
  const slider = createElement("input", { type: "range", min: 1, max: patches.length, value: step, ariaLabel: "Iteration" });
  const readout = createElement("output", {}, `t = ${slider.value}`);
  const seek = (t) => {
    slider.value = t;
    readout.value = `t = ${t}`;
    showFrame(patches.slice(0, t).reduce(applyPatch, structuredClone(initialFrame)));
  };
  const pause = () => {
    timer = clearInterval(timer);
    playButton.textContent = "Play";
  };
  const advance = () => {
    seek((slider.valueAsNumber % patches.length) + 1);
    if (slider.valueAsNumber === patches.length) pause();
  };
  const playButton = createButton("Play", () => {
    if (timer) return pause();
    playButton.textContent = "Pause";
    timer = setInterval(advance, FRAME_INTERVAL_MS);
    advance();
  });
  slider.oninput = () => (pause(), seek(slider.valueAsNumber));
  return createElement("nav", {}, playButton, slider, readout);
}

const charts = initialFrame.figures.map(createChart);
if (patches.length) {
  document.body.classList.add("animated");
  document.querySelector("main").before(createPlayer());
}
showFrame(structuredClone(initialFrame));
