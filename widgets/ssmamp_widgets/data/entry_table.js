function createRow([name, ...cells], isNonzero) {
  return createElement(
    "tr",
    { className: isNonzero ? "ssm-nonzero" : "" },
    createElement("th", { scope: "row" }, name),
    ...cells.map((cell) => createElement("td", {}, cell)),
  );
}

function render({ model, el }) {
  const subtitle = createElement("div", { className: "ssm-subtitle" });
  const table = createElement("table", { ariaLabel: "Entries of x" });
  el.classList.add("ssm-entries");
  el.append(
    createElement("div", { className: "ssm-title" }, "Entries of x"),
    subtitle,
    createElement("div", { className: "ssm-entries-scroller", tabIndex: 0 }, table),
  );
  observeTraits(model, ["listing"], () => {
    const { header = [], rows = [], is_nonzero: isNonzero, caption } = model.get("listing");
    const titles = header.map((title) => createElement("th", { scope: "col" }, title));
    subtitle.textContent = caption;
    table.replaceChildren(
      createElement("thead", {}, createElement("tr", {}, ...titles)),
      createElement("tbody", {}, ...rows.map((row, index) => createRow(row, isNonzero[index]))),
    );
  });
  observeTraits(model, ["stale"], () => el.classList.toggle("ssm-stale", model.get("stale")));
  model.send({ call: "rendered" });
}

export default { render };
