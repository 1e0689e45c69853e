// Starts `farend lsp`, and offers the diagram as a second editor for a flow.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");
const { DiagramProvider, VIEW_TYPE } = require("./diagram");

let starting; // a promise of the running client

async function start(watcher) {
  const command = vscode.workspace.getConfiguration("farend").get("path");
  const client = new LanguageClient(
    "farend",
    "Farend",
    { command, args: ["lsp"] },
    { documentSelector: [{ scheme: "file", language: "farend" }], synchronize: { fileEvents: watcher } },
  );
  try {
    await client.start();
  } catch {
    throw new Error(`Cannot run "${command} lsp". Install Farend, or set farend.path to its program.`);
  }
  return client;
}

async function stop() {
  const client = await starting?.catch(() => undefined);
  await client?.dispose();
}

async function explain(error) {
  if (await vscode.window.showErrorMessage(error.message, "Open Settings")) {
    vscode.commands.executeCommand("workbench.action.openSettings", "farend.path");
  }
}

function activate(context) {
  // Flows, and the manifests, schemas, stylesheets and contracts that they name.
  const watcher = vscode.workspace.createFileSystemWatcher("**/*.{flow.md,yaml,yml,json,xml,xsd,xsl,xslt,wsdl,proto}");
  const restart = () => {
    starting = stop().catch(() => {}).then(() => start(watcher));
    starting.catch(explain);
  };
  const ask = async (params) => (await starting).sendRequest("farend/diagram", params);
  const openDiagram = (uri = vscode.window.activeTextEditor.document.uri) =>
    vscode.commands.executeCommand("vscode.openWith", uri, VIEW_TYPE, vscode.ViewColumn.Beside);

  restart();
  context.subscriptions.push(
    watcher,
    vscode.window.registerCustomEditorProvider(VIEW_TYPE, new DiagramProvider(context.extensionUri, ask), {
      webviewOptions: { retainContextWhenHidden: true },
    }),
    vscode.commands.registerCommand("farend.openDiagram", openDiagram),
    vscode.commands.registerCommand("farend.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("farend.path") && restart()),
  );
}

module.exports = { activate, deactivate: stop };
