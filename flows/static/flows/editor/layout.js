// Where the nodes and edges of one sequence go.
import { Graph, layout } from "./vendor/libraries.js";

export const START = -1;

const STEP_WIDTH = 216;
const STEP_HEIGHT = 52;
const ROW_HEIGHT = 19;
const TERMINAL = { width: 104, height: 26 };
const MAX_LABEL = 28;
const CHARACTER_WIDTH = 6.8;
const MAX_STEPS = 1000;
const MAX_STEPS_JUMPED = 10_000;

/** The layout's work grows with every step that a jump passes, and it holds up the page. */
export const isTooLarge = ({ nodes, edges }) =>
  nodes.length > MAX_STEPS || edges.reduce((sum, edge) => sum + edge.to - edge.from - 1, 0) > MAX_STEPS_JUMPED;

export const shortened = (label) => (label.length > MAX_LABEL ? `${label.slice(0, MAX_LABEL - 1)}…` : label);

/** All that the layout depends on. Most edits leave it as it is. */
export function shapeOf({ nodes, edges }) {
  return {
    rows: nodes.map((node) => Boolean(node.when) + Boolean(node.writes.length) + node.calls.length),
    edges: edges.map((edge) => [edge.from, edge.to, shortened(edge.label).length]),
  };
}

/** `box(index)` is the style that places a node, and `lines` has a path and a label's centre for each edge. */
export function arrange({ rows, edges }) {
  const graph = new Graph().setGraph({ ranksep: 26, nodesep: 24, marginx: 14, marginy: 6 });
  graph.setNode(START, { ...TERMINAL });
  rows.forEach((count, index) => graph.setNode(index, { width: STEP_WIDTH, height: STEP_HEIGHT + count * ROW_HEIGHT }));
  graph.setNode(rows.length, { ...TERMINAL });
  for (const [from, to, length] of edges) {
    graph.setEdge(from, to, length ? { width: length * CHARACTER_WIDTH + 12, height: 20, labelpos: "c" } : {});
  }
  layout(graph);
  return {
    size: { width: `${graph.graph().width}px`, height: `${graph.graph().height}px` },
    box(index) {
      const { x, y, width, height } = graph.node(index);
      return { ...at(x - width / 2, y - height / 2), width: `${width}px`, height: `${height}px` };
    },
    lines: edges.map(([from, to]) => {
      const { points, x, y } = graph.edge(from, to);
      return { ...curveThrough(points), label: at(x, y) };
    }),
  };
}

const at = (x, y) => ({ left: `${x}px`, top: `${y}px` });

function curveThrough(points) {
  const [before, last] = points.slice(-2);
  const bends = points.slice(1, -1).map(({ x, y }, index) => {
    const next = points[index + 2];
    return `Q${x} ${y} ${(x + next.x) / 2} ${(y + next.y) / 2}`;
  });
  const angle = (Math.atan2(last.y - before.y, last.x - before.x) * 180) / Math.PI;
  return {
    path: `M${points[0].x} ${points[0].y} ${bends.join(" ")} L${last.x} ${last.y}`,
    arrow: `translate(${last.x} ${last.y}) rotate(${angle})`,
  };
}
