// Utilities that are prepended to every widget's script.

const THEME_STORAGE_KEY = "ssmamp-theme";

// True under voila and on the static site. JupyterLab manages the URL and the theme itself.
const isStandalonePage = "voila" in document.body.dataset || "site" in document.body.dataset;

/** Apply the theme saved in localStorage, or else the system's colour scheme. */
function applyTheme() {
  const { dataset } = document.body;
  const prefersDark = dataset.jpThemeLight === "false" || matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.jpThemeLight = (localStorage.getItem(THEME_STORAGE_KEY) ?? (prefersDark ? "dark" : "light")) !== "dark";
}

if (isStandalonePage) applyTheme();

/** Create an element with `properties` and the truthy `children`. Strings become text nodes, never markup. */
function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

/** Create a styled button with the text `label`. */
function createButton(label, onclick, properties = {}) {
  return createElement("button", { type: "button", className: "ssm-button", onclick, ...properties }, label);
}

/** Return whether `node` is rendered. Safari before 17.4 has no `checkVisibility()`. */
const isVisible = (node) => node.getClientRects().length > 0 && !node.closest("details:not([open])");

/** Call `update` immediately, and whenever one of the `traits` of `model` changes. */
function observeTraits(model, traits, update) {
  for (const trait of traits) model.on(`change:${trait}`, update);
  update();
}

/** Set the content of `node` to `text`. Entities and sub, sup, b, i and br tags render; other tags are escaped. */
function setRichText(node, text) {
  if (node.richText === text) return;
  node.richText = text;
  node.innerHTML = text.replace(/<(?!\/?(sub|sup|b|i|br)>)/g, "&lt;");
}

/** Download `blob` as a file called `name`. */
function saveFile(name, blob) {
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Download each file that the kernel sends through `model`. */
function listenForDownloads(model) {
  model.on("msg:custom", ({ save }, buffers) => save && saveFile(save, new Blob(buffers)));
}

/** Suppress JupyterLab's shortcuts while the focus is inside `node`, except those with Ctrl or Cmd, such as Save. */
function suppressHostShortcuts(node) {
  node.dataset.ssmHandlesKeys = "";
}

/** Return the index of `value` in `items`, or else of the nearest number. */
function findNearestIndex(items, value) {
  const distances = items.map((item) => (item === value ? 0 : Math.abs(item - value) || Infinity));
  return distances.indexOf(Math.min(...distances));
}

/**
 * Create the state that all widgets of a page share. It emits "release" when a slider drag ends.
 * controls.js emits "activeslider" and "valueschange" on it, and prefetch.js emits "cachehit".
 */
function createPageState() {
  const state = Object.assign(new EventTarget(), { isDragging: false, hasUnsentValues: false, plotly: null, controlValues: {} });
  const onPointerDown = ({ target }) => (state.isDragging = Boolean(target.matches?.("input[type=range]")));
  const onPointerUp = () => {
    if (!state.isDragging) return;
    state.isDragging = false;
    state.dispatchEvent(new Event("release"));
  };
  // JupyterLab reads this attribute from the focused element, when the event reaches the document.
  const onKeyDown = ({ target, ctrlKey, metaKey }) =>
    target.closest?.("[data-ssm-handles-keys]") && target.toggleAttribute("data-lm-suppress-shortcuts", !ctrlKey && !metaKey);
  addEventListener("keydown", onKeyDown, true);
  addEventListener("pointerdown", onPointerDown, true);
  for (const type of ["pointerup", "pointercancel"]) addEventListener(type, onPointerUp, true);
  return state;
}

const pageState = (globalThis.ssmampPageState ??= createPageState());
