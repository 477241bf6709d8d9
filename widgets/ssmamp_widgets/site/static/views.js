// Renders anywidget widgets and a subset of ipywidgets. Keep in sync with _SUPPORTED_MODELS in pages.py.

const modules = new Map();
const styles = new Set();

function renderBox(model, el, ...classes) {
  el.classList.add("widget-box", ...classes);
  const views = new Map(); // Views of removed children stay cached for reuse.
  observeTraits(model, ["children"], () => {
    const children = model.get("children");
    for (const child of children) if (!views.has(child)) views.set(child, createView(getModel(child)));
    el.replaceChildren(...children.map((child) => views.get(child)));
  });
}

const RENDERERS = {
  BoxModel: renderBox,
  HBoxModel: renderBox,
  VBoxModel: (model, el) => renderBox(model, el, "widget-vbox"),
  HTMLModel: (model, el) => observeTraits(model, ["value"], () => (el.innerHTML = model.get("value"))),
  ButtonModel(model, el) {
    el.onclick = () => model.send({ event: "click" });
    observeTraits(model, ["description", "disabled"], () => {
      el.textContent = model.get("description");
      el.disabled = model.get("disabled");
    });
  },
  FloatProgressModel(model, el) {
    const bar = createElement("div", { className: "progress-bar" });
    el.classList.add("widget-hprogress");
    el.append(createElement("div", { className: "progress" }, bar));
    observeTraits(model, ["value", "min", "max"], () => {
      const { value, min, max } = model.state;
      bar.style.width = `${(100 * (value - min)) / (max - min)}%`;
    });
  },
  async AnyModel(model, el) {
    const [script, style] = [sources[model.get("_esm")], sources[model.get("_css")]];
    if (!styles.has(style)) document.head.append(createElement("style", {}, style));
    styles.add(style);
    if (!modules.has(script)) modules.set(script, import(URL.createObjectURL(new Blob([script], { type: "text/javascript" }))));
    const { initialize, render } = (await modules.get(script)).default;
    if (!model.isInitialized) initialize?.({ model });
    model.isInitialized = true;
    render({ model, el });
  },
};

function createView(model) {
  const modelName = model.get("_model_name");
  const el = createElement(modelName === "ButtonModel" ? "button" : "div", { className: "widget-view" });
  let classes = [];
  observeTraits(model, ["_dom_classes"], () => {
    el.classList.remove(...classes);
    el.classList.add(...(classes = model.get("_dom_classes")));
  });
  const layout = getModel(model.get("layout"));
  for (const trait of Object.keys(layout.state).filter((trait) => !trait.startsWith("_"))) {
    const copyStyle = () => el.style.setProperty(trait.replaceAll("_", "-"), layout.get(trait));
    layout.on(`change:${trait}`, copyStyle);
    if (layout.get(trait) !== null) copyStyle();
  }
  if (modelName in RENDERERS) RENDERERS[modelName](model, el);
  else el.textContent = `This page cannot display a widget of type ${modelName.replace(/Model$/, "")}.`;
  return el;
}
