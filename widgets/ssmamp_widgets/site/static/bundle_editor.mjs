// At build time: prints editor.js, bundled with CodeMirror.
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const entryPoint = fileURLToPath(new URL("editor.js", import.meta.url));
const { outputFiles } = await build({ entryPoints: [entryPoint], bundle: true, minify: true, format: "esm", write: false });
process.stdout.write(outputFiles[0].text);
