// Runs inside the diagram's page, and passes its requests to diagram.js.
import { mount } from "../editor/editor.js";

const vscode = acquireVsCodeApi();
const waiting = new Map();
let lastId = 0;

const editor = mount(document.getElementById("diagram"), {
  ask: (request) =>
    new Promise((resolve, reject) => {
      waiting.set(++lastId, { resolve, reject });
      vscode.postMessage({ id: lastId, request });
    }),
  reveal: (line) => vscode.postMessage({ line }),
});

window.addEventListener("message", ({ data: { id, answer, error, changed } }) => {
  if (changed) return editor.refresh();
  const { resolve, reject } = waiting.get(id);
  waiting.delete(id);
  if (answer) resolve(answer);
  else reject(new Error(error));
});
