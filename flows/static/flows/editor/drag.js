// Dragging a step above or below another of its sequence.
import { useState } from "./vendor/libraries.js";

const SLACK = 5;

/** `drag` is the step in the air, if any. `onDrop(index, to)` gets the index that the step is to have. */
export function useDrag(onDrop) {
  const [drag, setDrag] = useState(null);

  function begin(down, index) {
    // A finger scrolls the diagram instead.
    if (down.button !== 0 || down.pointerType === "touch") return;
    const sheet = down.currentTarget.closest(".fe-sheet");
    const origin = pointOn(sheet, down);
    const listening = new AbortController();
    const listen = (type, listener) => window.addEventListener(type, listener, { signal: listening.signal });
    let current = null;
    const stop = () => {
      listening.abort();
      setDrag(null);
    };

    listen("pointermove", (event) => {
      const { x, y } = pointOn(sheet, event);
      const [dx, dy] = [x - origin.x, y - origin.y];
      if (current || Math.hypot(dx, dy) > SLACK) setDrag((current = { index, dx, dy, ...target(sheet, index, x, y) }));
    });
    listen("pointerup", () => {
      stop();
      if (current?.over === undefined) return;
      const gap = current.over + (current.side === "below");
      const to = gap > index ? gap - 1 : gap;
      if (to !== index) onDrop(index, to);
    });
    listen("pointercancel", stop);
    listen("keydown", (event) => event.key === "Escape" && stop());
  }

  return [drag, begin];
}

function pointOn(sheet, event) {
  const { left, top } = sheet.getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

/** The nearest step and the side of it, unless that is the dragged step's own place or the pointer is off the sheet. */
function target(sheet, dragged, x, y) {
  const nodes = [...sheet.querySelectorAll(".fe-node")];
  const centres = nodes.map((node) => [node.offsetLeft + node.offsetWidth / 2, node.offsetTop + node.offsetHeight / 2]);
  const distances = centres.map(([centreX, centreY]) => Math.hypot(x - centreX, y - centreY));
  const over = distances.indexOf(Math.min(...distances));
  if (over === dragged || x < 0 || x > sheet.offsetWidth) return {};
  return { over, side: y < centres[over][1] ? "above" : "below" };
}
