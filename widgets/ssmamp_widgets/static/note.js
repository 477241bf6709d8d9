function render({ model, el }) {
  const paragraph = createElement("p", { className: "ssm-note", role: "status" });
  el.classList.add("ssm-note-holder");
  el.append(paragraph);
  let cachedTraits = null; // Those of a prefetched frame, which is displayed instead of the model's.
  const update = () => {
    const { text, warning } = cachedTraits ?? { text: model.get("text"), warning: model.get("warning") };
    if (paragraph.textContent !== text) paragraph.textContent = text;
    paragraph.classList.toggle("ssm-warning", warning);
  };
  el.showCached = (traits) => ((cachedTraits = traits), update());
  observeTraits(model, ["text", "warning"], update);
  model.send({ call: "rendered" });
}

export default { render };
