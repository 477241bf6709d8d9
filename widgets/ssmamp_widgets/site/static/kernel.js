// The web worker: starts Pyodide, runs the cells that the page requests, and passes messages to and from kernel.py.

const SITE_PACKAGES = "/lib/python3.14/site-packages";

const ackCounts = {}; // By widget ID, the number of the page's messages that Python has handled.
let messageQueue = [];
const finishedRunIds = new Set();
let kernel, scheduler, sentinelUrl;

const getRunId = (widgetId) => widgetId.slice(0, widgetId.lastIndexOf("."));

/** Return a rejection handler that reports `failure` to the page and never resolves, which suppresses follow-up errors. */
const createFailureHandler = (failure) => () => new Promise(() => postMessage({ failure }));

/** Wrap fetch to report progress and failures: Pyodide only logs a warning when one of its downloads fails. */
function trackDownloads(totalBytes) {
  const { fetch } = globalThis;
  const { instantiateStreaming } = WebAssembly;
  let receivedBytes = 0;
  const countBytes = (chunk, stream) => {
    postMessage({ downloadProgress: Math.min((receivedBytes += chunk.length) / totalBytes, 1) });
    stream.enqueue(chunk);
  };
  globalThis.fetch = async (url) => {
    const { ok, body } = await fetch(url).catch(createFailureHandler("download"));
    if (!ok) await createFailureHandler("download")();
    const countingStream = new TransformStream({ transform: countBytes });
    body.pipeTo(countingStream.writable, { preventAbort: true }).catch(createFailureHandler("download"));
    // instantiateStreaming requires this MIME type, which some hosts do not send.
    return new Response(countingStream.readable, { headers: { "Content-Type": "application/wasm" } });
  };
  WebAssembly.instantiateStreaming = (...values) => instantiateStreaming(...values).catch(createFailureHandler("unsupported"));
}

async function startPyodide(config) {
  const resolveUrl = (path) => new URL(path, config.baseUrl).href;
  const fetchBytes = async (path) => new Uint8Array(await (await fetch(resolveUrl(path))).arrayBuffer());
  const indexURL = resolveUrl(`${config.pyodide}/`);
  const [archives, plotly] = [config.archives.map(fetchBytes), fetchBytes(config.plotly)];
  const scripts = Promise.all(["pyodide.js", "pyodide.asm.js"].map((name) => import(indexURL + name)));
  const [{ loadPyodide }, { default: createPyodideModule }] = await scripts.catch(createFailureHandler("download"));
  const pyodide = await loadPyodide({
    indexURL,
    createPyodideModule,
    stdLibURL: resolveUrl(config.stdlib),
    // An empty lock file and a local base URL prevent requests to other hosts.
    lockFileContents: { info: { abi_version: "2026_0" }, packages: {} },
    packageBaseUrl: indexURL,
  });
  for (const archive of archives) pyodide.unpackArchive(await archive, "zip", { extractDir: SITE_PACKAGES });
  // The HTML export reads plotly.js from the plotly package's data directory.
  pyodide.FS.mkdirTree(`${SITE_PACKAGES}/plotly/package_data`);
  pyodide.FS.writeFile(`${SITE_PACKAGES}/plotly/package_data/plotly.min.js`, await plotly);
  return pyodide;
}

async function startKernel(config) {
  trackDownloads(config.downloadBytes);
  const pyodide = await startPyodide(config);
  scheduler = pyodide.pyimport("ssmamp_widgets.site.scheduling").EventLoopScheduler(hasPendingMessages);
  kernel = pyodide.pyimport("ssmamp_widgets.site.kernel").Kernel(postToPage, scheduler);
  postMessage({ isReady: true });
}

async function runCell({ runId, name, source, mayFail }) {
  const error = kernel.run_cell(runId, name, source, /* show_stderr */ mayFail);
  if (error && !mayFail) throw new Error(`${name}: ${error.type}: ${error}`);
  // Keep the prerendered figures until the first live frames exist, unless the user has changed a control.
  const isUserInput = ({ widgetId, data }) => getRunId(widgetId) === runId && data.content?.call !== "prefetch";
  if (!messageQueue.some(isUserInput)) await scheduler.wait_for_first_frames();
  postMessage({ finishedRunId: runId });
  finishedRunIds.add(runId);
  dispatchMessages();
}

function postToPage(text, pythonBuffers) {
  const buffers = pythonBuffers.toJs().map(({ buffer }) => buffer);
  postMessage({ text, buffers, ackCounts }, buffers);
}

/** Detect queued messages without yielding: the page revokes `sentinelUrl` whenever it posts one. */
function hasPendingMessages() {
  const request = new XMLHttpRequest();
  try {
    request.open("GET", sentinelUrl, false);
    request.send();
    return messageQueue.some(isDeliverable);
  } catch {
    return true;
  }
}

/** Whether the cell that creates the message's widget has run. */
const isDeliverable = ({ widgetId }) => finishedRunIds.has(getRunId(widgetId));

function dispatchMessages() {
  const deliverable = messageQueue.filter(isDeliverable);
  messageQueue = messageQueue.filter((message) => !isDeliverable(message));
  for (const { widgetId, count, data } of deliverable) {
    ackCounts[widgetId] = count;
    kernel.receive_message(widgetId, JSON.stringify(data));
  }
}

// Dispatch in a later task, so that the queued state updates of a drag are coalesced first.
const dispatchChannel = new MessageChannel();
dispatchChannel.port1.onmessage = dispatchMessages;

onmessage = ({ data: message }) => {
  sentinelUrl = message.sentinelUrl;
  const reportError = (error) => postMessage({ error: error.message });
  if (message.config) return startKernel(message.config).catch(reportError);
  if (message.run) return runCell(message.run).catch(reportError);
  const previous = messageQueue.at(-1);
  if (previous?.widgetId === message.widgetId && previous.data.state && message.data.state) {
    message.data.state = { ...messageQueue.pop().data.state, ...message.data.state };
  }
  messageQueue.push(message);
  dispatchChannel.port2.postMessage(null);
};
