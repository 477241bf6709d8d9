// Requests a panel's frames ahead of a slider drag, caches them, and displays the one for the controls' values.
// Every frame comes from prefetch.py. None is interpolated.

const MAX_PENDING_REQUESTS = 2; // One is computed while the other is in transit.
const VELOCITY_WINDOW_MS = 150;
const MAX_LEAD_MS = 300;

/** Return a cache key that does not depend on the order of `values`. */
const toKey = (values) => values && JSON.stringify(Object.keys(values).sort().map((name) => [name, values[name]]));

/** Decode the result of `Prefetcher.pack_frames`. */
async function unpackFrames(packedFrames) {
  const stream = new Blob([packedFrames]).stream().pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(stream).arrayBuffer();
  const frames = [];
  let offset = 0;
  const readBytes = (length) => new DataView(buffer.slice(offset, (offset += length)));
  while (offset < buffer.byteLength) {
    const start = offset;
    const frame = JSON.parse(new TextDecoder().decode(readBytes(readBytes(4).getUint32(0, true))));
    for (const plot of frame.plots) plot.arrays = plot.arrays.map(readBytes);
    frames.push({ ...frame, byteCount: offset - start });
  }
  return frames;
}

/** A map from keys to frames that evicts the oldest ones beyond `maxBytes`. */
class FrameCache extends Map {
  byteCount = 0;

  add(frame, maxBytes) {
    const key = toKey(frame.values);
    if (this.has(key)) return;
    this.set(key, frame);
    this.byteCount += frame.byteCount;
    for (const [oldestKey, { byteCount }] of this) {
      if (this.byteCount <= maxBytes) break;
      this.delete(oldestKey);
      this.byteCount -= byteCount;
    }
  }
}

class Prefetcher {
  cache = new FrameCache();
  /** The time of each unanswered request, by key. */
  pending = new Map();
  /** The keys requested for the active slider. A frame that failed or was evicted is not requested again. */
  requested = new Set();
  /** The slider that is hovered over, focused or pressed, as `{ name, stops }`. */
  slider = null;
  /** The recent `{ time, index }` of the slider in a drag. */
  moves = [];
  latencyMs = 60;
  /** The cached frame on screen, or null if the plots show their own traits. */
  displayedFrame = null;

  constructor(model, el) {
    Object.assign(this, { model, el });
  }

  get panel() {
    return this.el.closest(".ssm-panel");
  }

  isLinked(controlsId) {
    return this.model.get("controls_ids").includes(controlsId) && Boolean(this.panel) && isVisible(this.panel);
  }

  /** Return the values that the controls show, or those with the active slider at the stop `index`. */
  getValues(index) {
    const values = Object.assign({}, ...this.model.get("controls_ids").map((id) => pageState.controlValues[id]));
    return index === undefined ? values : { ...values, [this.slider.name]: this.slider.stops[index] };
  }

  getStopIndex(values) {
    return findNearestIndex(this.slider.stops, values[this.slider.name]);
  }

  /** Return the keys that may be displayed, the best first: in a drag, also those of the stops just passed. */
  *iterCandidateKeys() {
    const values = this.getValues();
    yield toKey(values);
    if (!this.slider || !pageState.isDragging || !this.model.get("displayed_values")) return;
    const displayedIndex = this.getStopIndex(this.displayedFrame?.values ?? this.model.get("displayed_values"));
    for (let index = this.getStopIndex(values); index !== displayedIndex; ) {
      index += Math.sign(displayedIndex - index);
      yield toKey(this.getValues(index));
    }
  }

  /** Display the best frame. With none, keep the one on screen, unless the kernel has sent a newer one or is late. */
  updateDisplay(hasKernelUpdate = false) {
    if (!this.panel) return;
    const kernelKey = toKey(this.model.get("displayed_values"));
    let frame = hasKernelUpdate || !kernelKey ? null : this.displayedFrame;
    for (const key of this.iterCandidateKeys()) {
      if (key !== kernelKey && !this.cache.has(key)) continue;
      frame = key === kernelKey ? null : this.cache.get(key); // The kernel's may include a simulation.
      break;
    }
    this.panel.classList.toggle("ssm-current", (frame ? toKey(frame.values) : kernelKey) === toKey(this.getValues()));
    if (frame === this.displayedFrame) return;
    this.displayedFrame = frame;
    this.panel.querySelectorAll(".ssm-plot").forEach((plot, index) => plot.showCached(frame?.plots[index]));
    this.panel.querySelector(":scope > .ssm-note-holder")?.showCached(frame?.note);
    if (frame) pageState.dispatchEvent(new Event("cachehit"));
  }

  /** Return the indices of the active slider's stops, in the order in which to request them. */
  rankStops() {
    const current = this.getStopIndex(this.getValues());
    const indices = [...this.slider.stops.keys()];
    // From coarse to fine, and finer near the pointer. `index & -index` is the largest power of 2 that divides `index`.
    const getCost = (index) => Math.abs(index - current) / (index & -index || indices.length);
    const byCost = [...indices].sort((a, b) => getCost(a) - getCost(b));
    this.moves = this.moves.filter(({ time }) => performance.now() - time < VELOCITY_WINDOW_MS);
    if (this.moves.length < 2) return byCost;
    // In a drag, start where the pointer will be when the reply arrives.
    const [first, last] = [this.moves[0], this.moves.at(-1)];
    const lead = ((last.index - first.index) / Math.max(last.time - first.time, 1)) * this.latencyMs;
    const ahead = indices.filter((index) => (index - current - lead) * lead > 0);
    return [...(lead < 0 ? ahead.reverse() : ahead), ...byCost];
  }

  requestFrames() {
    if (!this.slider || !this.isLinked(this.slider.controlsId) || this.pending.size >= MAX_PENDING_REQUESTS) return;
    for (const index of this.rankStops()) {
      const values = this.getValues(index);
      const key = toKey(values);
      if (this.cache.has(key) || this.pending.has(key) || this.requested.has(key)) continue;
      this.requested.add(key);
      this.pending.set(key, performance.now());
      this.model.send({ call: "prefetch", values, is_urgent: pageState.hasUnsentValues });
      if (this.pending.size >= MAX_PENDING_REQUESTS) return;
    }
  }

  async receiveFrames(request, packedFrames) {
    for (const frame of await unpackFrames(packedFrames)) {
      if (frame.generation === this.model.get("generation")) this.cache.add(frame, this.model.get("max_bytes"));
    }
    const key = toKey(request);
    if (this.pending.has(key)) this.latencyMs = Math.min(performance.now() - this.pending.get(key), MAX_LEAD_MS);
    this.pending.delete(key);
    this.updateDisplay();
    this.requestFrames();
  }

  /** Forget the unanswered requests, and repeat those that are still needed. */
  restartRequests() {
    for (const key of this.pending.keys()) this.requested.delete(key);
    this.pending.clear();
    this.requestFrames();
  }

  invalidate() {
    this.cache = new FrameCache();
    this.requested.clear();
    this.updateDisplay(true);
    this.requestFrames();
  }

  setSlider(slider) {
    if (slider === this.slider) return;
    Object.assign(this, { slider: slider && this.isLinked(slider.controlsId) ? slider : null, moves: [] });
    this.requested.clear();
    this.requestFrames();
  }

  handleValuesChange(event) {
    if (!this.isLinked(event.detail.controlsId)) return;
    event.preventDefault(); // Tells the controls that they may defer their message to the kernel.
    if (this.slider && pageState.isDragging) this.moves.push({ time: performance.now(), index: this.getStopIndex(this.getValues()) });
    this.updateDisplay();
    queueMicrotask(() => this.requestFrames()); // After the controls have sent or deferred the change.
  }
}

function render({ model, el }) {
  const prefetcher = (el.prefetcher = new Prefetcher(model, el));
  const abortController = new AbortController();
  const { signal } = abortController;
  el.classList.add("ssm-prefetcher");
  pageState.addEventListener("activeslider", ({ detail }) => prefetcher.setSlider(detail), { signal });
  pageState.addEventListener("valueschange", (event) => prefetcher.handleValuesChange(event), { signal });
  el.addEventListener("reconnected", () => prefetcher.restartRequests());
  model.on("change:generation", () => prefetcher.invalidate());
  model.on("change:displayed_values", () => prefetcher.updateDisplay(true));
  model.on("msg:custom", ({ request, cancelled }, [packedFrames] = []) => {
    if (cancelled) prefetcher.restartRequests();
    else prefetcher.receiveFrames(request, packedFrames);
  });
  model.send({ call: "rendered" });
  watchConnection(model, el);
  return () => abortController.abort();
}

export default { render };
