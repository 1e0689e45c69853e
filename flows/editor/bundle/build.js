// Writes libraries.js and the licences of what is in it to the folder that is named.
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const [folder] = process.argv.slice(2);
const { metafile } = await build({
  entryPoints: ["libraries.js"],
  outdir: folder,
  bundle: true,
  minify: true,
  format: "esm",
  legalComments: "none",
  banner: { js: "// Built by `make editor-libraries`. The licences are in LICENSES.txt." },
  metafile: true,
});

const homes = Object.keys(metafile.inputs).flatMap((path) => path.match(/^node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []);
const notices = [...new Set(homes)].sort().map((home) => {
  const { name, version } = JSON.parse(readFileSync(`${home}/package.json`));
  const licence = readdirSync(home).find((file) => /^licen[cs]e/i.test(file));
  return `=== ${name} ${version} ===\n\n${readFileSync(`${home}/${licence}`, "utf8").trim()}\n`;
});
writeFileSync(`${folder}/LICENSES.txt`, notices.join("\n"));
