// At build time: minifies the scripts and stylesheets in stdin, a JSON list of [source, loader].
import { json } from "node:stream/consumers";
import { transform } from "esbuild";

const minify = async ([source, loader]) => (await transform(source, { loader, minify: true, charset: "utf8", format: "esm" })).code;
process.stdout.write(JSON.stringify(await Promise.all((await json(process.stdin)).map(minify))));
