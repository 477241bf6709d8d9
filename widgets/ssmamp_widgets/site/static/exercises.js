// Editable cells: their toolbars, the storage of edits, and the notebook download. editor.js wraps CodeMirror.

const KEYBOARD_HINT = "Shift+Enter runs the code. Esc, then Tab, leaves the editor.";
const RESET_QUESTION = "Replace your code in this exercise with the original?";
const STORAGE_WARNING = "Your edits cannot be saved in this browser. Download the notebook to keep them.";

class Exercise {
  editor = null;
  wasStopped = false;
  isSaved = true;

  constructor(cell, runner, { notebookName, onDownload, onStop }) {
    Object.assign(this, { cell, runner, stub: cell.source });
    // Several sites may share an origin, and a host may serve a page with or without ".html".
    this.storageKey = `ssmamp-exercise:${new URL(".", location).pathname}${notebookName}#${cell.exerciseId}`;
    this.element = document.querySelector(`[data-exercise="${cell.index}"]`);
    this.runButton = createButton("Run", () => runner.run(cell), { className: "ssm-button ssm-run" });
    this.stopButton = createButton("Stop", () => (this.runButton.focus(), onStop()));
    this.resetButton = createButton("Reset", () => confirm(RESET_QUESTION) && this.reset());
    this.status = createElement("span", { role: "status" });
    this.hint = createElement("small", { id: `ssm-hint-${cell.index}` }, KEYBOARD_HINT);
    const buttons = [this.runButton, this.stopButton, this.resetButton, createButton("Download notebook", onDownload)];
    this.element.append(createElement("div", { className: "ssm-toolbar" }, ...buttons, this.status, this.hint));
    Object.assign(this.element, { role: "group", ariaLabel: cell.name });
    // A saved edit is not run on load, because it may be an endless loop.
    this.loadEdit();
    if (cell.source !== this.stub) cell.showOutputs([]);
    addEventListener("storage", ({ key }) => key === this.storageKey && this.loadEdit()); // From another tab.
  }

  attachEditor(createEditor) {
    this.editor = createEditor({
      source: this.cell.source,
      attributes: { "aria-label": `Code of ${this.cell.name}`, "aria-describedby": this.hint.id },
      onChange: (source) => this.setSource(source) && this.saveEdit(),
      onRun: () => this.runner.run(this.cell),
    });
    this.element.firstElementChild.replaceWith(this.editor.element);
  }

  /** Change the cell's source, and return whether it differed. */
  setSource(source) {
    if (source === this.cell.source) return false;
    this.cell.source = source;
    this.editor?.setSource(source);
    this.runner.invalidate(this.cell);
    return true;
  }

  loadEdit() {
    this.setSource(localStorage.getItem(this.storageKey) ?? this.stub);
  }

  saveEdit() {
    try {
      if (this.cell.source === this.stub) localStorage.removeItem(this.storageKey);
      else localStorage.setItem(this.storageKey, this.cell.source);
      this.isSaved = true;
    } catch {
      this.isSaved = false; // The origin's quota is exceeded.
    }
    this.update();
  }

  reset() {
    this.runButton.focus();
    this.setSource(this.stub);
    this.saveEdit();
    this.cell.showOutputs([]);
  }

  getStatusText() {
    const { cell, runner } = this;
    if (!this.isSaved) return STORAGE_WARNING;
    if (runner.runningCell === cell) return "Running…";
    if (cell.position < runner.currentCount) return "";
    if (cell.position < runner.targetCount) return runner.isKernelReady ? "Queued…" : "Waiting for Python…";
    if (this.wasStopped) return "Stopped.";
    return cell.output.children.length ? "The output is out of date." : "Not run yet.";
  }

  update() {
    const { cell, runner } = this;
    this.wasStopped &&= cell.position >= runner.targetCount;
    const text = this.getStatusText();
    if (this.status.textContent !== text) this.status.textContent = text;
    this.stopButton.disabled = !runner.runningCell;
    this.resetButton.disabled = cell.source === this.stub;
    this.editor?.markErrorLine(findErrorLine(cell, runner));
  }
}

/** Return the number of the line in `cell` that a current traceback points at, or null. */
function findErrorLine(cell, runner) {
  const outputs = runner.cells.slice(cell.position, runner.currentCount).map(({ output }) => output);
  const locations = outputs.flatMap((output) => output.querySelector(".ssm-traceback")?.dataset.lines.split(" ") ?? []);
  const location = locations.find((text) => parseInt(text) === cell.index);
  return location ? Number(location.split(":")[1]) : null;
}

/** Dim the outputs that are not current, and disable their widgets. Give other cells than exercises a button that reruns them. */
function markStaleOutputs(runner) {
  for (const cell of runner.cells) {
    const { output, position, exerciseId } = cell;
    const isRunning = cell === runner.runningCell;
    const isStale = position >= runner.currentCount && !cell.isPrerendered && !isRunning;
    output.toggleAttribute("data-stale", isStale);
    output.ariaBusy = isRunning;
    for (const widget of output.querySelectorAll("[data-widget]")) widget.inert = isStale;
    if (exerciseId) continue;
    cell.rerunButton ??= output.previousElementSibling.appendChild(createButton("Update the output", () => runner.run(cell)));
    cell.rerunButton.hidden = position < runner.targetCount || isRunning;
  }
}

function downloadNotebook({ notebook, notebookName }, cells) {
  const getSource = ({ id, source }) => cells.find(({ exerciseId }) => exerciseId && exerciseId === id)?.source ?? source;
  const content = { ...notebook, cells: notebook.cells.map((cell) => ({ ...cell, source: getSource(cell) })) };
  saveFile(notebookName, new Blob([JSON.stringify(content, null, 1)], { type: "application/x-ipynb+json" }));
}

/** Turn the page's exercises into editors. Saved edits are applied synchronously, before any cell runs. */
async function createExercises(runner, config) {
  const onDownload = () => downloadNotebook(config, runner.cells);
  const onStop = () => {
    for (const exercise of exercises) exercise.wasStopped = exercise.cell === runner.runningCell;
    runner.stop();
  };
  const options = { notebookName: config.notebookName, onDownload, onStop };
  const exercises = runner.cells.filter(({ exerciseId }) => exerciseId).map((cell) => new Exercise(cell, runner, options));
  const update = () => {
    markStaleOutputs(runner);
    for (const exercise of exercises) exercise.update();
  };
  runner.addEventListener("change", update);
  update();
  try {
    const { createEditor } = await import(new URL(config.editor, location));
    for (const exercise of exercises) exercise.attachEditor(createEditor);
  } catch (error) {
    showFatalError(DOWNLOAD_FAILED_MESSAGE);
    throw error;
  }
}
