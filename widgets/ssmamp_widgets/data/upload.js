// Files being uploaded, by transfer ID. Module-level, so that a transfer outlives its view.
const pendingFiles = new Map();

function initialize({ model }) {
  model.on("msg:custom", async ({ transfer_id: transferId, start, end, isFinished }) => {
    if (isFinished) pendingFiles.delete(transferId);
    if (!pendingFiles.has(transferId)) return;
    // An empty chunk tells the kernel that the file was modified or deleted.
    const chunk = await pendingFiles.get(transferId).slice(start, end).arrayBuffer().catch(() => new ArrayBuffer(0));
    model.send({ call: "chunk", transfer_id: transferId }, undefined, [chunk]);
  });
}

function render({ model, el }) {
  const input = createElement("input", { type: "file", accept: model.get("accept") });
  const status = createElement("span", { role: "status" });
  input.ariaLabel = model.get("label");
  el.classList.add("ssm-upload-holder");
  el.append(createElement("label", { className: "ssm-upload" }, createElement("b", {}, model.get("label")), status, input));

  let transferId;
  const startUpload = (file) => {
    if (!file) return;
    pendingFiles.delete(transferId);
    pendingFiles.set((transferId = String(Math.random())), file);
    model.send({ call: "offer", transfer_id: transferId, name: file.name, size: file.size });
  };
  input.onchange = () => {
    startUpload(input.files[0]);
    input.value = ""; // Selecting the same file again must fire another change event.
  };
  for (const type of ["dragenter", "dragover", "drop"]) {
    el.addEventListener(type, (event) => {
      event.preventDefault();
      event.stopPropagation(); // JupyterLab would otherwise cancel the drop.
      if (type === "drop") startUpload(event.dataTransfer.files[0]);
    });
  }
  el.addEventListener("reconnected", () => startUpload(pendingFiles.get(transferId)));

  observeTraits(model, ["status", "warning"], () => {
    status.textContent = model.get("status") || "Drop a file here, or click to choose one";
    status.classList.toggle("ssm-warning", model.get("warning"));
  });
  model.send({ call: "rendered" });
  watchConnection(model, el);
}

export default { initialize, render };
