const EXPORT_LABELS = {
  svg: "Figures as SVG",
  png: "Figures as PNG",
  tex: "Figures as pgfplots",
  csv: "Numbers as CSV",
  npz: "Numbers as NPZ",
  html: "Stand-alone HTML page",
  py: "Python that reproduces the view",
};
const CONFIRMATION_MS = 4000;
const URL_DEBOUNCE_MS = 300; // Browsers rate-limit history updates to a few per second.

function createDropdown(title, items) {
  const summary = createElement("summary", { className: "ssm-button" }, title);
  const list = createElement("div", { onclick: () => close() }, ...items);
  const menu = createElement("details", { className: "ssm-dropdown" }, summary, list);
  const close = () => ((menu.open = false), summary.focus());
  // Safari does not focus a clicked button, which would close the menu before the click.
  list.onmousedown = (event) => event.preventDefault();
  menu.addEventListener("focusout", ({ relatedTarget }) => (menu.open &&= menu.contains(relatedTarget)));
  menu.addEventListener("keydown", ({ key }) => key === "Escape" && close());
  return menu;
}

function createGlossary(terms) {
  const entries = Object.entries(terms).flatMap(([term, definition]) => {
    const name = createElement("dt");
    setRichText(name, term);
    return [name, createElement("dd", {}, definition)];
  });
  return createElement("dl", {}, ...entries);
}

function createThemeButton() {
  const getOtherTheme = () => (document.body.dataset.jpThemeLight === "false" ? "Light" : "Dark");
  const themeButton = createButton(getOtherTheme(), () => {
    localStorage.setItem(THEME_STORAGE_KEY, getOtherTheme().toLowerCase());
    applyTheme();
    themeButton.textContent = getOtherTheme();
  });
  return Object.assign(themeButton, { title: "Switch the colour theme" });
}

/** Sync the URL with `query`. A change of `history_entry_count` pushes a history entry; others replace it. */
function syncUrl(model, sendAction) {
  let [timer, pendingQuery, entryCount] = [null, null, model.get("history_entry_count")];
  const flushQuery = () => {
    if (pendingQuery) history.replaceState(null, "", pendingQuery);
    pendingQuery = null;
  };
  const update = () => {
    const query = model.get("query");
    clearTimeout(timer);
    if (entryCount === model.get("history_entry_count")) {
      pendingQuery = query;
      timer = setTimeout(flushQuery, URL_DEBOUNCE_MS);
    } else {
      entryCount = model.get("history_entry_count");
      flushQuery();
      history.pushState(null, "", query);
    }
  };
  for (const trait of ["query", "history_entry_count"]) model.on(`change:${trait}`, update);
  addEventListener("popstate", () => {
    pendingQuery = null;
    sendAction("link", location.search);
  });
}

function render({ model, el }) {
  const sendAction = (action, value) => model.send({ call: "action", action, value });
  const createItem = (label, onclick) => createButton(label, onclick, { className: "" });
  model.on("msg:custom", ({ images }) => {
    if (!images) return;
    const plots = el.closest(".ssm-explorer").querySelectorAll(".ssm-plot");
    for (const plot of plots) if (isVisible(plot.parentElement)) plot.saveImage(images);
  });
  const copyLink = async () => {
    const query = model.get("query");
    const text = isStandalonePage ? new URL(query, location).href : `Explorer("${query}")`;
    try {
      await navigator.clipboard.writeText(text);
    } catch {
      return prompt("Copy this:", text); // The Clipboard API requires a secure context and permission.
    }
    showStatus(`The ${isStandalonePage ? "link" : "call"} was copied to the clipboard.`, false);
    setTimeout(showModelStatus, CONFIRMATION_MS);
  };
  const lessons = Object.entries(model.get("lessons")).map(([href, title]) =>
    createElement("a", { href, target: "_blank" }, title),
  );
  const noLessonsMessage = createElement("span", {}, "Run “ssmamp lab” to get the lessons.");
  const statusLine = createElement("p", { className: "ssm-note", role: "status" });
  const showStatus = (text, isWarning) => {
    statusLine.textContent = text;
    statusLine.classList.toggle("ssm-warning", isWarning);
  };
  const showModelStatus = () => showStatus(model.get("status_text"), model.get("warning"));
  const menus = createElement(
    "nav",
    {},
    createDropdown("Presets", model.get("presets").map((name) => createItem(name, () => sendAction("preset", name)))),
    createDropdown("Lessons", lessons.length ? lessons : [noLessonsMessage]),
    createDropdown("Terms", [createGlossary(model.get("glossary"))]),
    createDropdown("Export", [
      createItem(isStandalonePage ? "Copy a link to this view" : "Copy the call that opens this view", copyLink),
      ...Object.entries(EXPORT_LABELS).map(([kind, label]) => createItem(label, () => sendAction("export", kind))),
    ]),
    isStandalonePage && createThemeButton(),
  );
  el.classList.add("ssm-header");
  suppressHostShortcuts(el);
  // `el` is attached to its cell after render. A CSS :has() selector would slow every repaint.
  new ResizeObserver(() => el.closest(".jp-Cell")?.classList.add("ssm-cell")).observe(el);
  el.append(createElement("h1", {}, createElement("small", {}, "Sufficient-Statistic"), " Memory AMP"), statusLine, menus);
  observeTraits(model, ["status_text", "warning"], showModelStatus);
  watchConnection(model, el, { key: "link", get: () => model.get("query"), set: (query) => sendAction("first link", query) });
  if (!isStandalonePage) return;
  document.body.classList.add("ssm-full-page");
  syncUrl(model, sendAction);
  // The kernel renders the default settings first. Hide them until it has applied the URL's query.
  const showBody = () => document.body.classList.add("ssm-opened");
  if (!location.search) return showBody();
  model.on("msg:custom", ({ opened }) => opened && requestAnimationFrame(showBody));
  sendAction("first link", location.search);
}

export default { initialize: ({ model }) => listenForDownloads(model), render };
