function render({ model, el }) {
  const button = createButton("", () => model.send({ call: "click" }));
  el.append(button);
  observeTraits(model, ["label", "disabled"], () => {
    button.textContent = model.get("label");
    button.disabled = model.get("disabled");
  });
}

export default { initialize: ({ model }) => listenForDownloads(model), render };
