// Renders the prerendered widgets, and then connects them to the Python kernel in a web worker.

const DOWNLOAD_FRACTION = 0.7; // Fraction of the progress bar for downloads. The rest is for running the cells.

const config = JSON.parse(document.getElementById("config").textContent);
const progressBar = document.querySelector(".ssm-status progress");
const runner = new CellRunner(config.cells, (run) => postToKernel({ run }), restartPython);
const unsentMessages = [];
let kernel, sentinelUrl;

function sendOrQueue(message) {
  if (message.data.state) {
    runner.dimDependentCells(message.widgetId);
    if (document.body.dataset.site !== "live") updateExplorerQuery(message.data.state.state ?? {});
  }
  // The "rendered" call requests missed updates, and this page never misses any.
  if (message.data.content?.call === "rendered") return;
  if (kernel) postToKernel(message);
  else unsentMessages.push(message);
}

/** Put the settings `values` into the explorer's link. Once Python runs, it maintains the link itself. */
function updateExplorerQuery(values) {
  const header = [...models.values()].find((model) => model.get("query"));
  if (!header) return;
  const query = new URLSearchParams(header.get("query"));
  for (const [name, value] of Object.entries(values)) if (query.has(name)) query.set(name, value);
  header.applyChanges({ query: `?${query}`.replaceAll("%2C", ",") });
}

function postToKernel(message) {
  // A busy web worker receives no messages, but it can detect that the previous blob URL was revoked.
  URL.revokeObjectURL(sentinelUrl);
  sentinelUrl = URL.createObjectURL(new Blob());
  kernel.postMessage({ ...message, sentinelUrl });
}

/** Handle a message from kernel.py. */
function handleKernelMessage(text, buffers, ackCounts = {}) {
  const { source, key, error, runId, outputs, widgetId, ...data } = JSON.parse(text);
  if (source !== undefined) return (sources[key] ??= source); // The prerendered copy may be minified.
  if (error) return showError(error);
  if (outputs) return runner.receiveOutputs(runId, outputs);
  if (!models.has(widgetId)) models.set(widgetId, new Model(widgetId, sendOrQueue));
  models.get(widgetId).receiveMessage(data, buffers.map((buffer) => new DataView(buffer)), ackCounts[widgetId] ?? 0);
}

function showError(text) {
  console.error(text);
  showFatalError(`Python failed, so the figures may be out of date. Reload the page. (${text.trim().split("\n").at(-1)})`);
}

function showLoadingStatus(text) {
  document.body.dataset.site = "loading";
  document.querySelector(".ssm-status span").textContent = text;
  progressBar.hidden = false;
}

function showCellProgress() {
  const { dataset } = document.body;
  if (!runner.isKernelReady || dataset.site !== "loading") return;
  if (runner.currentCount >= runner.targetCount) dataset.site = "live";
  else progressBar.value = DOWNLOAD_FRACTION + ((1 - DOWNLOAD_FRACTION) * (runner.currentCount + 0.5)) / runner.targetCount;
}

function startPython() {
  kernel = new Worker(new URL("kernel.js", import.meta.url), { type: "module" });
  kernel.onerror = ({ message }) => showFatalError(message ? UNSUPPORTED_BROWSER_MESSAGE : DOWNLOAD_FAILED_MESSAGE);
  kernel.onmessage = ({ data: { text, buffers, ackCounts, downloadProgress, isReady, finishedRunId, failure, error } }) => {
    if (text) handleKernelMessage(text, buffers, ackCounts);
    if (downloadProgress) progressBar.value = DOWNLOAD_FRACTION * downloadProgress;
    if (failure) showFatalError({ download: DOWNLOAD_FAILED_MESSAGE, unsupported: UNSUPPORTED_BROWSER_MESSAGE }[failure]);
    if (error) showError(error);
    if (isReady) runner.handleKernelReady();
    if (finishedRunId) runner.handleRunFinished();
  };
  postToKernel({ config: { ...config, messages: null, notebook: null, baseUrl: location.href } });
  for (const message of unsentMessages.splice(0)) postToKernel(message);
}

/** Replace the web worker. Interrupting Python instead needs SharedArrayBuffer, and thus special HTTP headers. */
function restartPython() {
  kernel.onmessage = null;
  kernel.terminate();
  showLoadingStatus("Restarting Python. Your code is kept.");
  startPython();
}

function loadPlotly() {
  return new Promise((resolve) => {
    const onload = () => resolve(globalThis.Plotly);
    const onerror = () => showFatalError(DOWNLOAD_FAILED_MESSAGE);
    document.head.append(createElement("script", { src: config.plotly, onload, onerror }));
  });
}

if (config.cells.length) {
  globalThis.ssmampPlotly = loadPlotly();
  const decodeBase64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0)).buffer;
  for (const [text, buffers] of config.messages) handleKernelMessage(text, buffers.map(decodeBase64));
  for (const model of models.values()) model.bufferedState = {};
  updateExplorerQuery(Object.fromEntries(new URLSearchParams(location.search)));
  showLoadingStatus("Loading Python. The controls act as soon as it is ready.");
  runner.addEventListener("change", showCellProgress);
  runner.showPrerenderedOutputs(config.controlIds);
  if (config.frames) loadFramesOnDemand(config.frames);
  if (config.notebook) createExercises(runner, config);
  // Download Python after plotly.js, or on a slow connection it would delay the first figure.
  if (globalThis.WebAssembly) ssmampPlotly.then(startPython);
  else showFatalError(UNSUPPORTED_BROWSER_MESSAGE);
} else {
  document.body.dataset.site = "live";
}
