// Each control factory takes a field description and a `set` callback. It returns the control's
// elements (`body`, and optionally `readout`), a function `show` that displays a value and, for a
// slider, its `stops`.

const PLAY_DURATION_S = 8;
const LOG_STEP_COUNT = 100; // As in controls.py.
const SEND_DEBOUNCE_MS = 250; // Longest that a drag is withheld from the kernel after the last cached frame.
const TOUCH_SLOP_PX = 16; // Browsers decide within this distance whether a swipe scrolls.

/** Create a range input that calls `onMove(position)`, except when a touch scrolls the page. */
function createRangeInput(field, min, max, step, onMove) {
  const input = createElement("input", { type: "range", min, max, step, ariaLabel: field.label });
  // A touch on the track may start a scroll, so input is deferred until it moves horizontally or ends.
  let touch = null;
  const commitPosition = () => {
    touch = null;
    onMove(input.valueAsNumber);
  };
  const listeners = {
    pointerdown: ({ pointerType, x }) => (touch = pointerType === "touch" ? { x, value: input.value } : null),
    pointermove: ({ x }) => touch && !touch.isScroll && Math.abs(x - touch.x) > TOUCH_SLOP_PX && commitPosition(),
    pointerup: () => touch && commitPosition(),
    pointercancel: () => touch && ([touch.isScroll, input.value] = [true, touch.value]),
    keydown: () => (touch = null),
    input: () => (touch ? touch.isScroll && (input.value = touch.value) : commitPosition()),
  };
  for (const [type, listener] of Object.entries(listeners)) input.addEventListener(type, listener);
  return input;
}

/** Set the position of a range input, its filled fraction and its accessible value `text`. */
function updateRangeInput(input, position, text) {
  input.value = position;
  input.ariaValueText = text;
  input.style.setProperty("--filled", (position - input.min) / (input.max - input.min || 1));
}

function createSlider(field, set) {
  const { low, high, log, stops } = field;
  const step = field.step ?? (high - low) / 200;
  const clamp = (value) => Math.min(Math.max(field.isInteger ? Math.round(value) : value, low), high);
  const snapToStop = (value) => stops[findNearestIndex(stops, value)];
  const positionToValue = (position) => {
    if (log) return snapToStop(low * (high / low) ** (position / LOG_STEP_COUNT));
    return pageState.isDragging ? snapToStop(position) : position; // The arrow keys reach every step.
  };
  const valueToPosition = (value) =>
    log ? (LOG_STEP_COUNT * Math.log(value / low)) / Math.log(high / low) : value;
  let currentValue;
  const bounds = log ? [0, LOG_STEP_COUNT, 1] : [low, high, step];
  const range = createRangeInput(field, ...bounds, (position) => set(clamp(positionToValue(position))));
  if (log && field.isInteger) {
    // Adjacent positions can round to the same integer, so arrow keys change the value by 1 instead.
    range.onkeydown = (event) => {
      const increment = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1 }[event.key];
      if (increment) event.preventDefault(), set(clamp(currentValue + increment));
    };
  }
  const numberInput = createElement("input", { type: "number", min: low, max: high, step: field.step ?? "any" });
  numberInput.ariaLabel = `${field.label}, as a number`;
  numberInput.onchange = () => {
    const typedValue = numberInput.valueAsNumber;
    numberInput.value = Number.isNaN(typedValue) ? currentValue : clamp(typedValue);
    set(numberInput.valueAsNumber);
  };
  // JupyterLab prevents the default action of Enter inside a cell.
  numberInput.addEventListener("keydown", ({ key }) => key === "Enter" && numberInput.onchange());
  const player = field.play && createPlayButtons(field, () => currentValue, (value) => set(clamp(value)));
  return {
    stops,
    readout: [numberInput, field.unit],
    body: createElement("div", { className: "ssm-track" }, player, range),
    show(value) {
      numberInput.value = currentValue = value;
      updateRangeInput(range, valueToPosition(value), `${value} ${field.unit}`);
    },
  };
}

/** Create the step and play buttons. Playback pauses at `high`, or when the control is hidden. */
function createPlayButtons({ low, high }, get, set) {
  let timer;
  const pause = () => {
    timer = clearInterval(timer);
    playButton.textContent = "Play";
  };
  const advance = () => (get() < high && isVisible(playButton) ? set(get() + 1) : pause());
  const playButton = createButton("Play", () => {
    if (timer) return pause();
    if (get() === high) set(low);
    playButton.textContent = "Pause";
    timer = setInterval(advance, Math.min(Math.max((1000 * PLAY_DURATION_S) / (high - low), 50), 400));
  });
  const createStepButton = (label, ariaLabel, increment) =>
    createButton(label, () => (pause(), set(get() + increment)), { ariaLabel, title: ariaLabel });
  const parts = [createStepButton("‹", "Step back", -1), playButton, createStepButton("›", "Step forward", 1)];
  return createElement("span", { className: "ssm-player" }, ...parts);
}

function createDiscreteSlider(field, set) {
  const { options } = field;
  const range = createRangeInput(field, 0, options.length - 1, 1, (index) => set(options[index][0]));
  const output = createElement("span", { className: "ssm-value" });
  const tickButtons = options.map(([value, text]) => createButton(text, () => set(value), { className: "", tabIndex: -1 }));
  const tickRow = options.length <= 5 && createElement("div", { className: "ssm-ticks", ariaHidden: true }, ...tickButtons);
  return {
    stops: options.map(([value]) => value),
    readout: [output, field.unit],
    body: createElement("div", {}, createElement("div", { className: "ssm-track" }, range), tickRow),
    show(value) {
      const index = options.findIndex(([option]) => option === value);
      output.textContent = options[index]?.[1];
      updateRangeInput(range, index, output.textContent);
    },
  };
}

function createMenu({ options, label }, set) {
  const items = options.map(([value, text]) => createElement("option", { value }, text));
  const body = createElement("select", { ariaLabel: label }, ...items);
  body.onchange = () => set(options[body.selectedIndex][0]);
  return { body, show: (value) => (body.value = value) };
}

function createButtonGroup({ kind, options, label }, set) {
  const isMultiple = kind === "Toggles";
  const name = `ssm-${Math.random()}`;
  const onchange = () => {
    const selected = options.filter((_, index) => inputs[index].checked).map(([value]) => value);
    set(isMultiple ? selected : selected[0]);
  };
  const type = isMultiple ? "checkbox" : "radio";
  const inputs = options.map(([value]) => createElement("input", { type, name, value, onchange }));
  const labels = inputs.map((input, index) => createElement("label", {}, input, options[index][1]));
  return {
    body: createElement("div", { className: "ssm-options", role: "group", ariaLabel: label }, ...labels),
    show(value) {
      options.forEach(([option], index) => (inputs[index].checked = [value].flat().includes(option)));
    },
  };
}

/** Create the fieldset for `field`, with its label, readout, control and hint. */
function createField(field, set) {
  const createControl = field.kind === "Slider" ? createSlider : { slider: createDiscreteSlider, menu: createMenu }[field.style];
  const { readout, body, show, stops } = (createControl ?? createButtonGroup)(field, set);
  const [symbol, hint] = ["ssm-symbol", "ssm-hint"].map((className) => createElement("span", { className }));
  setRichText(symbol, field.symbol);
  setRichText(hint, field.hint);
  const node = createElement(
    "fieldset",
    { className: `ssm-field ssm-${field.style ?? field.kind.toLowerCase()}`, title: hint.textContent },
    createElement("span", { className: "ssm-label" }, field.label, " ", symbol),
    readout && createElement("span", { className: "ssm-readout" }, ...readout),
    body,
    field.hint && hint,
  );
  node.dataset.field = field.name;
  let displayedValue;
  const showIfChanged = (value) => String(value) !== displayedValue && ((displayedValue = String(value)), show(value));
  return { node, show: showIfChanged, name: field.name, stops };
}

/** Emit "activeslider" with `slider` while its `node` is hovered over or has the focus, and then with null. */
function reportActivity(node, slider) {
  const activate = (detail) => {
    pageState.activeSlider = detail;
    pageState.dispatchEvent(new CustomEvent("activeslider", { detail }));
  };
  const deactivate = () => pageState.activeSlider === slider && !pageState.isDragging && activate(null);
  node.addEventListener("pointerenter", () => node.disabled || pageState.isDragging || activate(slider));
  for (const type of ["pointerdown", "focusin", "input"]) node.addEventListener(type, () => activate(slider), true);
  node.addEventListener("pointerleave", () => node.querySelector(":focus-visible") || deactivate());
  node.addEventListener("focusout", () => node.matches(":hover") || deactivate());
}

function render({ model, el }) {
  const grid = createElement("div", { className: "ssm-controls" });
  const summary = model.get("summary");
  el.classList.add("ssm-controls-holder");
  const ontoggle = () => grid.scrollIntoView({ block: "nearest", behavior: "smooth" });
  el.append(summary ? createElement("details", { ontoggle }, createElement("summary", {}, summary), grid) : grid);
  suppressHostShortcuts(el);
  let [controls, unsentValues, sendTimer] = [[], null, null];
  const getValues = () => ({ ...model.get("state"), ...unsentValues });
  /** Announce a change of the values, and return whether a panel has prefetched frames for these controls. */
  const publishValues = () => {
    const controlsId = model.get("controls_id");
    pageState.controlValues[controlsId] = getValues();
    return !pageState.dispatchEvent(new CustomEvent("valueschange", { detail: { controlsId }, cancelable: true }));
  };
  const sendValues = () => {
    if (!unsentValues) return;
    const values = getValues();
    [unsentValues, sendTimer, pageState.hasUnsentValues] = [null, clearTimeout(sendTimer), false];
    model.set("state", values);
    model.save_changes();
  };
  const restartSendTimer = () => {
    clearTimeout(sendTimer);
    sendTimer = setTimeout(sendValues, SEND_DEBOUNCE_MS);
  };
  const setValue = (name, value) => {
    if (value === getValues()[name]) return;
    unsentValues = { ...unsentValues, [name]: value };
    showState();
    if (!publishValues() || !pageState.isDragging || model.get("needs_every_change")) return sendValues();
    pageState.hasUnsentValues = true;
    if (!sendTimer) restartSendTimer();
  };
  const showState = () => {
    for (const { node, show, name } of controls) {
      show(getValues()[name]);
      const disabled = model.get("disabled");
      node.toggleAttribute("disabled", disabled.includes(name));
      for (const option of node.querySelectorAll("option, .ssm-options input")) {
        option.toggleAttribute("disabled", disabled.includes(`${name}=${option.value}`));
      }
    }
  };
  observeTraits(model, ["descriptions"], () => {
    controls = model.get("descriptions").map((field) => createField(field, (value) => setValue(field.name, value)));
    for (const { node, name, stops } of controls) {
      if (stops) reportActivity(node, { controlsId: model.get("controls_id"), name, stops });
    }
    const getInputs = () => [...grid.querySelectorAll("input, select")];
    const getInputKey = (input) => [input.closest("[data-field]").dataset.field, input.type, input.matches(".ssm-options *") && input.value].join();
    const focusedKey = getInputs().filter((input) => input.matches(":focus")).map(getInputKey)[0];
    grid.replaceChildren(...controls.map(({ node }) => node));
    showState();
    getInputs().find((input) => getInputKey(input) === focusedKey)?.focus({ preventScroll: true });
  });
  observeTraits(model, ["state", "disabled"], showState);
  observeTraits(model, ["state"], publishValues);
  const abortController = new AbortController();
  const { signal } = abortController;
  pageState.addEventListener("release", sendValues, { signal });
  pageState.addEventListener("cachehit", () => sendTimer && restartSendTimer(), { signal });
  watchConnection(model, el, createSettingsAccessor(model, el));
  return () => abortController.abort();
}

export default { render };
