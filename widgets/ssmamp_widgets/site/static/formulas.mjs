// At build time: reads JSON [[tex, displayMode], …] from stdin and prints a JSON array of HTML strings.
import { readFileSync } from "node:fs";
import katex from "katex";

const macros = {};
const renderFormula = ([tex, displayMode]) => katex.renderToString(tex, { displayMode, macros, globalGroup: true, strict: false });
try {
  console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf-8")).map(renderFormula)));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
