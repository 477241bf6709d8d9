// Front-end widget models: the subset of anywidget's model API that our scripts use.

const models = new Map();
const sources = {}; // Scripts and stylesheets, which a widget's state references by key.

class Model {
  state = {};
  listeners = [];
  unsavedChanges = {};
  /** The number of messages sent and, by trait, the sequence number of the last message that changed it. */
  sentCount = 0;
  lastChangeSequence = {};
  /** The traits that hold buffers, which JSON cannot compare. */
  binaryTraits = new Set();
  /** State received while Python recreates the widget. It is buffered so that the prerendered figure stays visible. */
  bufferedState = null;

  constructor(id, sendToKernel) {
    Object.assign(this, { id, sendToKernel });
  }

  get(trait) {
    return this.state[trait];
  }

  set(trait, value) {
    this.unsavedChanges[trait] = value;
    this.applyChanges({ [trait]: value });
  }

  save_changes() {
    for (const trait in this.unsavedChanges) this.lastChangeSequence[trait] = this.sentCount + 1;
    this.sendToKernel({ widgetId: this.id, count: ++this.sentCount, data: { method: "update", state: this.unsavedChanges } });
    this.unsavedChanges = {};
  }

  send(content) {
    this.sendToKernel({ widgetId: this.id, count: ++this.sentCount, data: { method: "custom", content } });
  }

  on(event, listener) {
    this.listeners.push({ event, listener });
  }

  off(event, listener) {
    this.listeners = this.listeners.filter((entry) => entry.event !== event || (listener && entry.listener !== listener));
  }

  emit(event, ...values) {
    for (const entry of this.listeners) if (entry.event === event) entry.listener(...values);
  }

  applyChanges(changes) {
    const hasChanged = (trait) => this.binaryTraits.has(trait) || JSON.stringify(this.state[trait]) !== JSON.stringify(changes[trait]);
    const traits = Object.keys(changes).filter(hasChanged);
    for (const trait of traits) this.state[trait] = changes[trait];
    for (const trait of traits) this.emit(`change:${trait}`);
  }

  /** Handle a kernel message, sent when Python had handled `ackCount` of this model's messages. */
  receiveMessage({ content, state, buffer_paths: paths }, buffers, ackCount) {
    if (content) return this.emit("msg:custom", content, buffers);
    for (const [index, path] of paths.entries()) {
      this.binaryTraits.add(path[0]);
      path.slice(0, -1).reduce((parent, key) => parent[key], state)[path.at(-1)] = buffers[index];
    }
    if (this.bufferedState) Object.assign(this.bufferedState, state);
    else this.applyKernelState(state, ackCount);
  }

  /** Apply `state`, except for traits with local changes that Python has not yet acknowledged. */
  applyKernelState(state, ackCount) {
    for (const trait in state) if (this.lastChangeSequence[trait] > ackCount) delete state[trait];
    this.applyChanges(state);
  }

  /** Apply the buffered state, and stop buffering. */
  flushBufferedState() {
    this.applyKernelState(this.bufferedState ?? {}, 0);
    this.bufferedState = null;
  }
}

const getModel = (reference) => models.get(reference.replace("IPY_MODEL_", ""));
