export { Graph, layout } from "@dagrejs/dagre";
export { defaultKeymap, history, historyKeymap, isolateHistory, undo } from "@codemirror/commands";
export { lintGutter, setDiagnostics } from "@codemirror/lint";
export { Decoration, EditorView, MatchDecorator, ViewPlugin, keymap, lineNumbers } from "@codemirror/view";
export { html, render } from "htm/preact";
export { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
