// The flow as text, on the admin's page.
import {
  Decoration,
  EditorView,
  MatchDecorator,
  ViewPlugin,
  defaultKeymap,
  history,
  historyKeymap,
  isolateHistory,
  keymap,
  lineNumbers,
  lintGutter,
  setDiagnostics,
  undo,
} from "./vendor/libraries.js";

const MARKS = ["fe-heading", "fe-aside", "fe-fence", "fe-key", "fe-template"];

const marker = new MatchDecorator({
  regexp: /(^#{2,3} .*)|(^[>#].*|^---$)|(^```.*)|(^\w+(?=:))|(\{\{.*?\}\}|\{%.*?%\})/g,
  decoration: (match) => Decoration.mark({ class: MARKS[match.slice(1).findIndex(Boolean)] }),
});

const colours = ViewPlugin.define(
  (view) => ({
    marks: marker.createDeco(view),
    update(change) {
      this.marks = marker.updateDeco(change, this.marks);
    },
  }),
  { decorations: (plugin) => plugin.marks },
);

/** `onTyped` is called for each change that is not made by `apply`. */
export function textPane(parent, text, onTyped) {
  const isTyped = (transaction) => transaction.docChanged && !transaction.isUserEvent("diagram");
  const view = new EditorView({
    parent,
    doc: text,
    extensions: [
      lineNumbers(),
      lintGutter(),
      history(),
      colours,
      keymap.of([...defaultKeymap, ...historyKeymap]),
      EditorView.lineWrapping,
      EditorView.contentAttributes.of({ "aria-label": "Text of the flow" }),
      EditorView.updateListener.of(({ transactions }) => transactions.some(isTyped) && onTyped()),
    ],
  });

  function offset({ line, character }) {
    const { from, to } = view.state.doc.line(Math.min(line + 1, view.state.doc.lines));
    return Math.min(from + character, to);
  }
  const extent = ({ start, end }) => ({ from: offset(start), to: offset(end) });

  return {
    text: () => view.state.doc.toString(),
    undo: () => undo(view),
    apply(edits) {
      const changes = edits.map(({ range, newText }) => ({ ...extent(range), insert: newText }));
      view.dispatch({ changes, userEvent: "diagram", annotations: isolateHistory.of("full") });
    },
    mark(findings) {
      const diagnostics = findings.map(({ range, message, severity }) => ({ ...extent(range), message, severity }));
      view.dispatch(setDiagnostics(view.state, diagnostics));
    },
    reveal(line) {
      view.dispatch({
        effects: EditorView.scrollIntoView(offset({ line, character: 0 }), { y: "start", yMargin: 40 }),
      });
    },
    goTo(position) {
      view.dispatch({ selection: { anchor: offset(position) }, scrollIntoView: true });
      view.focus();
    },
  };
}
