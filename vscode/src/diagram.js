// The diagram as a custom editor. VS Code owns the text, so undo, save and the text editor beside it just work.
const vscode = require("vscode");

const VIEW_TYPE = "farend.diagram";
const REFRESH_DELAY_MS = 200;

class DiagramProvider {
  constructor(root, ask) {
    this.root = root;
    this.ask = ask;
  }

  resolveCustomTextEditor(document, panel) {
    const { webview } = panel;
    let timer;
    let applying = false;
    let turn = Promise.resolve(); // each request sees the edits of the one before

    const relay = async (request) => {
      const { version } = document;
      const answer = await this.ask({ uri: document.uri.toString(), text: document.getText(), request });
      if (answer.edits.length) {
        applying = true;
        const applied = document.version === version && (await apply(document, answer.edits));
        applying = false;
        if (!applied) {
          return { ...(await relay({})), refusal: "The text changed meanwhile, or cannot be written; nothing was done." };
        }
      }
      return answer;
    };

    const messages = webview.onDidReceiveMessage(({ id, request, line }) => {
      if (request === undefined) return reveal(document, line);
      turn = turn
        .then(() => relay(request))
        .then((answer) => ({ answer }), (error) => ({ error: error.message }))
        .then((reply) => webview.postMessage({ id, ...reply }));
    });
    const changes = vscode.workspace.onDidChangeTextDocument((change) => {
      if (change.document !== document || !change.contentChanges.length || applying) return;
      clearTimeout(timer);
      timer = setTimeout(() => webview.postMessage({ changed: true }), REFRESH_DELAY_MS);
    });
    panel.onDidDispose(() => {
      clearTimeout(timer);
      messages.dispose();
      changes.dispose();
    });

    webview.options = { enableScripts: true, localResourceRoots: [this.root] };
    webview.html = page(webview, this.root);
  }
}

function apply(document, edits) {
  const change = new vscode.WorkspaceEdit();
  for (const { range: { start, end }, newText } of edits) {
    change.replace(document.uri, new vscode.Range(start.line, start.character, end.line, end.character), newText);
  }
  return vscode.workspace.applyEdit(change);
}

function reveal(document, line) {
  const shown = vscode.window.visibleTextEditors.find((editor) => editor.document === document);
  return vscode.window.showTextDocument(document, {
    viewColumn: shown?.viewColumn ?? vscode.ViewColumn.Beside,
    selection: new vscode.Range(line, 0, line, 0),
    preserveFocus: true,
  });
}

function page(webview, root) {
  const address = (path) => webview.asWebviewUri(vscode.Uri.joinPath(root, path));
  const source = webview.cspSource;
  return `<!doctype html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src ${source}; style-src ${source}">
  <link rel="stylesheet" href="${address("editor/editor.css")}">
  <link rel="stylesheet" href="${address("src/webview.css")}">
  <script type="module" src="${address("src/webview.js")}"></script>
</head>
<body><div id="diagram"></div></body>
</html>`;
}

module.exports = { DiagramProvider, VIEW_TYPE };
