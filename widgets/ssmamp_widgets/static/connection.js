// Monitors the kernel connection: dims disconnected widgets, shows a notice, and restores settings after a restart.

const POLL_INTERVAL_MS = 2000;
const RESPONSE_TIMEOUT_MS = 10_000;
const SETTINGS_STORAGE_KEY = "ssmamp-saved-settings";
const NOTICE_MESSAGES = {
  disconnected: "The server is not responding, so the figures cannot update. Retrying… If it was stopped, start it again.",
  dead: "The Python kernel for these figures has stopped.",
};

/**
 * Monitor the kernel of a widget. Does nothing on a host without a Jupyter server.
 * @param {object} model - The widget's anywidget model.
 * @param {HTMLElement} el - The widget's root element.
 * @param {{key: string, get: Function, set: Function}} [settings] - After a kernel restart, the result
 *   of `get()` is passed to `set` of the new widget with the same `key`.
 */
function watchConnection(model, el, settings) {
  const manager = model.widget_manager;
  if (!manager?.kernel || !document.getElementById("jupyter-config-data")) return;
  const connections = (globalThis.ssmampConnections ??= new WeakMap());
  const existing = connections.get(manager.kernel);
  // A restarted kernel is the same object, but has none of the earlier widgets.
  const connection = existing && existing.state !== "dead" ? existing : new Connection(manager, model.get("layout").model_id);
  connections.set(manager.kernel, connection);
  el.classList.add("ssm-watched");
  el.connectionInfo = { connection, settings };

  const saved = JSON.parse(sessionStorage.getItem(SETTINGS_STORAGE_KEY)) ?? [];
  const index = saved.findIndex(({ key }) => key === settings?.key);
  if (index < 0) return;
  settings.set(saved.splice(index, 1)[0].value);
  sessionStorage.setItem(SETTINGS_STORAGE_KEY, JSON.stringify(saved));
}

class Connection {
  /** "connected", "disconnected" (reconnection is possible) or "dead" (the kernel has stopped or restarted). */
  state = "connected";
  isVoila = "voila" in document.body.dataset;

  /** `widgetId` is the ID of any widget in the kernel. Its absence later indicates a restart. */
  constructor(manager, widgetId) {
    Object.assign(this, { manager, widgetId, kernel: manager.kernel });
    this.kernel.statusChanged.connect((_, status) => /restarting|dead/.test(status) && this.setState("dead"));
    // voila shuts the kernel down on unload. Suppress the notice while the next page loads.
    addEventListener("beforeunload", () => (this.unloadTime = Date.now()));
    this.pollState();
  }

  async pollState() {
    while (this.state !== "dead") {
      await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
      const timeout = new Promise((resolve) => setTimeout(resolve, RESPONSE_TIMEOUT_MS, "disconnected"));
      const state = await Promise.race([this.checkConnection().catch(() => "disconnected"), timeout]);
      if (!(Date.now() - this.unloadTime < RESPONSE_TIMEOUT_MS)) this.setState(state);
    }
  }

  /** Return the state, reconnecting if necessary. Queries the REST API, because a websocket can fail silently. */
  async checkConnection() {
    const { kernel } = this;
    if (kernel.isDisposed) return "dead";
    const { baseUrl, token } = kernel.serverSettings;
    const headers = token ? { Authorization: `token ${token}` } : {};
    const signal = AbortSignal.timeout(RESPONSE_TIMEOUT_MS);
    const response = await fetch(`${baseUrl}api/kernels/${kernel.id}`, { headers, signal, cache: "no-store" });
    if (response.status === 404) return "dead";
    const isConnected = (await response.json()).connections > 0 && kernel.connectionStatus === "connected";
    if (this.state === "connected") return isConnected ? "connected" : "disconnected";
    // JupyterLab connects to a restarted kernel by itself. A concurrent reconnect can stop it receiving messages.
    if (this.state === "dead") return "dead";

    await kernel.reconnect();
    const { content } = await kernel.requestCommInfo({ target_name: "jupyter.widget" });
    if (!(this.widgetId in content.comms)) return "dead";
    // Messages may have been lost in either direction, so reload the state of every widget.
    // ipywidgets has no public API to reset its message throttle, and its public restoreWidgets()
    // swallows errors.
    for (const id of Object.keys(content.comms).filter((id) => this.manager.has_model(id))) {
      Object.assign(await this.manager.get_model(id), { _pending_msgs: 0, _msg_buffer: null });
    }
    await this.manager._loadFromKernel();
    for (const el of this.getElements()) el.dispatchEvent(new Event("reconnected"));
    return "connected";
  }

  getElements() {
    return [...document.querySelectorAll(".ssm-watched")].filter((el) => el.connectionInfo.connection === this);
  }

  /** Apply `state`, with one notice per cell output in JupyterLab, or one per page in voila. */
  setState(state) {
    if (this.state === "dead" || this.state === state) return;
    this.state = state;
    const outputs = new Set(this.getElements().map((el) => el.closest(".jp-OutputArea-output") ?? el));
    for (const container of [document.body, ...outputs]) container.querySelector(":scope > .ssm-notice")?.remove();
    for (const output of outputs) {
      output.classList.toggle("ssm-disconnected", state !== "connected");
      for (const child of output.children) child.inert = state !== "connected";
    }
    if (state === "connected") return;
    for (const container of this.isVoila ? [document.body] : outputs) container.prepend(this.createNotice());
  }

  createNotice() {
    const restoreButton = createButton(`${this.isVoila ? "Reload" : "Run all cells"} with the same settings`, () => {
      const accessors = this.getElements().flatMap((el) => el.connectionInfo.settings ?? []);
      sessionStorage.setItem(SETTINGS_STORAGE_KEY, JSON.stringify(accessors.map(({ key, get }) => ({ key, value: get() }))));
      if (this.isVoila) location.reload();
    });
    // JupyterLab's command linker runs this command on click, and may ask for confirmation.
    if (!this.isVoila) restoreButton.dataset.commandlinkerCommand = "notebook:run-all-cells";
    const parts = [NOTICE_MESSAGES[this.state], this.state === "dead" && restoreButton];
    return createElement("div", { className: "ssm-notice", role: "alert" }, ...parts);
  }
}

/** Return the `settings` of a Controls for watchConnection. Options from an uploaded file are not restored. */
function createSettingsAccessor(model, el) {
  const getFields = () => model.get("descriptions");
  const isAvailable = ({ options }, value) =>
    !options || [value].flat().every((item) => options.some(([option]) => option === item));
  return {
    key: JSON.stringify(getFields().map(({ name, options, low, high, value }) => (options ? name : [name, low, high, value]))),
    get: () => (el.closest(".ssm-explorer") ? {} : model.get("state")), // The explorer restores these from its query.
    set(state) {
      const restorable = getFields().filter((field) => field.name in state && isAvailable(field, state[field.name]));
      model.set("state", { ...model.get("state"), ...Object.fromEntries(restorable.map(({ name }) => [name, state[name]])) });
      model.save_changes();
    },
  };
}
