const PLOTLY_RETRY_MS = 10_000;

/** Return a promise of plotly.js, loaded once per page. The request is retried, as its kernel may have stopped. */
function loadPlotly(model, signal) {
  if (globalThis.ssmampPlotly) return globalThis.ssmampPlotly; // The dashboard and the site serve it as a file.
  pageState.plotly ??= new Promise((resolve) => (pageState.receivePlotly = resolve)).then(async (source) => {
    await import(URL.createObjectURL(new Blob(source, { type: "text/javascript" })));
    return globalThis.Plotly;
  });
  const requestPlotly = () => {
    if (signal.aborted || pageState.requestTime === Infinity) return;
    if (Date.now() - (pageState.requestTime ?? 0) > PLOTLY_RETRY_MS) {
      pageState.requestTime = Date.now();
      model.send({ call: "plotly_request" });
    }
    setTimeout(requestPlotly, 1000);
  };
  requestPlotly();
  return pageState.plotly;
}

/** Listen for plotly.js on the model, because the view may be removed before it arrives. */
function initialize({ model }) {
  model.on("msg:custom", ({ plotly }, source) => {
    if (!plotly) return;
    pageState.requestTime = Infinity;
    pageState.receivePlotly(source);
  });
}
