// At build time: runs prerender.py under Pyodide, with this script's directory mounted at /build.
import { fileURLToPath } from "node:url";
import { loadPyodide } from "pyodide";

const pyodide = await loadPyodide();
pyodide.mountNodeFS("/build", fileURLToPath(new URL(".", import.meta.url)));
pyodide.runPython("import sys; sys.dont_write_bytecode = True; sys.path.append('/build/python')");
pyodide.pyimport("ssmamp_widgets.site.scheduling"); // Imported only so that it is precompiled.
pyodide.pyimport("ssmamp_widgets.site.prerender").prerender_pages("/build");
