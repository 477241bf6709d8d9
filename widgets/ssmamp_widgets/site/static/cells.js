// Runs the page's code cells in order, and shows their outputs.

/** A code cell of the page's configuration, with its output element. */
class Cell {
  /** Output of run 0, held back until the run has finished, so that the prerendered output stays visible. */
  bufferedOutputs = null;
  /** Whether the kernel has yet to repeat run 0. */
  isPrerendered = true;

  constructor(description, position) {
    // `runId` is the run whose output is displayed. Run 0 takes over the prerendered widgets.
    Object.assign(this, description, { position, runId: `${description.index}.0` });
    this.output = document.querySelector(`[data-cell="${this.index}"]`);
  }

  /** Show the HTML strings `outputs`. Unchanged ones keep their elements, so a slider drag continues. */
  showOutputs(outputs) {
    const items = [...this.output.children];
    for (const item of items.splice(outputs.length)) item.remove();
    for (const [index, html] of outputs.entries()) {
      if (items[index]?.sourceHtml === html) continue;
      const item = createElement("div", { innerHTML: html, sourceHtml: html });
      if (items[index]) items[index].replaceWith(item);
      else this.output.append(item);
      const placeholder = item.querySelector("[data-widget]");
      placeholder?.append(createView(models.get(placeholder.dataset.widget)));
    }
  }
}

/**
 * Runs one cell at a time, from the top, and emits "change" whenever its state changes.
 *
 * The first `currentCount` cells have run with their current source, after all the cells above them.
 * Those up to `targetCount` are queued, and the rest are stale.
 */
class CellRunner extends EventTarget {
  currentCount = 0;
  isKernelReady = false;
  runningCell = null;
  #isRunSuperseded = false;
  #runCount = 0;

  constructor(descriptions, requestRun, restartKernel) {
    super();
    Object.assign(this, { requestRun, restartKernel, targetCount: descriptions.length });
    this.cells = descriptions.map((description, position) => new Cell(description, position));
  }

  /** Render the prerendered widgets. `controlIds` lists the controls of each cell's panels, by cell index. */
  showPrerenderedOutputs(controlIds) {
    for (const cell of this.cells) {
      cell.controlIds = controlIds[cell.index];
      cell.showOutputs([...cell.output.children].map((item) => item.innerHTML));
    }
  }

  /** Dim the prerendered outputs that a change of the widget `widgetId` has outdated. */
  dimDependentCells(widgetId) {
    for (const { isPrerendered, index, controlIds, output } of this.cells) {
      if (isPrerendered && (index === parseInt(widgetId) || controlIds.includes(widgetId))) output.classList.add("ssm-outdated");
    }
  }

  /** Mark `cell` and all later cells as stale, and remove them from the queue. */
  invalidate({ position }) {
    this.currentCount = Math.min(this.currentCount, position);
    this.targetCount = Math.min(this.targetCount, position);
    this.#isRunSuperseded ||= this.runningCell?.position >= position;
    for (const cell of this.cells.slice(position)) cell.isPrerendered = false;
    this.#advance();
  }

  /** Run the stale cells above `cell`, then `cell`, and then the cells up to the next exercise. */
  run(cell) {
    this.invalidate(cell);
    this.targetCount = this.cells.find(({ exerciseId, position }) => exerciseId && position > cell.position)?.position ?? this.cells.length;
    this.#advance();
  }

  /** End the running cell by restarting the kernel, and queue the cells that had finished. */
  stop() {
    const finishedCount = this.currentCount;
    [this.isKernelReady, this.runningCell] = [false, null];
    this.restartKernel();
    this.invalidate(this.cells[0]);
    this.targetCount = finishedCount;
    this.#advance();
  }

  receiveOutputs(runId, outputs) {
    const cell = this.cells.find((cell) => cell.runId === runId);
    if (cell?.isPrerendered) cell.bufferedOutputs = outputs;
    else cell?.showOutputs(outputs);
  }

  handleKernelReady() {
    this.isKernelReady = true;
    this.#advance();
  }

  handleRunFinished() {
    const cell = this.runningCell;
    for (const [id, model] of models) if (id.startsWith(`${cell.runId}.`)) model.flushBufferedState();
    if (cell.isPrerendered) cell.showOutputs(cell.bufferedOutputs);
    cell.isPrerendered = false;
    cell.output.classList.remove("ssm-outdated");
    if (!this.#isRunSuperseded) this.currentCount++;
    this.runningCell = null;
    this.#advance();
  }

  /** Start the next queued cell if the kernel is idle. */
  #advance() {
    if (this.isKernelReady && !this.runningCell && this.currentCount < this.targetCount) {
      const cell = (this.runningCell = this.cells[this.currentCount]);
      this.#isRunSuperseded = false;
      if (!cell.isPrerendered) {
        cell.runId = `${cell.index}.${++this.#runCount}`;
        // The old height is kept during the run, so that the text below does not jump twice.
        cell.output.style.setProperty("--previous-height", `${cell.output.offsetHeight}px`);
        cell.showOutputs([]);
      }
      const { runId, name, source, mayFail } = cell;
      this.requestRun({ runId, name, source, mayFail });
    }
    this.dispatchEvent(new Event("change"));
  }
}
