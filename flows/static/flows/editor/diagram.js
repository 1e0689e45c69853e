// Draws the graph. With `editing` its steps can be chosen and moved; without, it shows the way that a delivery took.
import { useDrag } from "./drag.js";
import { START, arrange, isTooLarge, shapeOf, shortened } from "./layout.js";
import { html, useMemo } from "./vendor/libraries.js";

export const MAIN = "main";
export const FAULT = "fault";
export const SUBFLOW = "subflow:";

const TERMINALS = { [MAIN]: "message in", [FAULT]: "error" };
const KEY_MOVES = { ArrowUp: -1, ArrowDown: 1 };

export const classes = (...names) => names.filter(Boolean).join(" ");

/** One tab for the flow itself, and one for each subflow. */
export function Tabs({ sequences, shown, onOpen, isBroken }) {
  const tab = (id, label, members) => html`
    <button
      type="button"
      key=${id}
      class=${classes("fe-tab", members.some((member) => sequences[member].nodes.some(isBroken)) && "fe-broken")}
      aria-pressed=${id === shown}
      onClick=${() => onOpen(id)}
    >
      ${label}
    </button>
  `;
  const subflows = Object.keys(sequences).filter((id) => id.startsWith(SUBFLOW));
  return [tab(MAIN, "Flow", [MAIN, FAULT]), ...subflows.map((id) => tab(id, sequences[id].title, [id]))];
}

export function Diagram({ sequences, shown, ...rest }) {
  const ids = shown === MAIN ? [MAIN, FAULT].filter((id) => id === MAIN || sequences[id].nodes.length) : [shown];
  return html`
    <div class="fe-canvas">
      ${ids.map(
        (id) => html`
          <section key=${id} class=${classes("fe-lane", id === FAULT && "fe-fault")} aria-label=${sequences[id].title}>
            <h3>${sequences[id].title}</h3>
            ${
              isTooLarge(sequences[id])
                ? html`<p>This sequence has too many steps or long jumps to be drawn.</p>`
                : html`<${Sheet} id=${id} sequence=${sequences[id]} ...${rest} />`
            }
          </section>
        `,
      )}
    </div>
  `;
}

function Sheet({ id, sequence, onOpen, isBroken, editing }) {
  const { nodes, edges } = sequence;
  const shape = shapeOf(sequence);
  const { size, box, lines } = useMemo(() => arrange(shape), [JSON.stringify(shape)]);
  const placeOf = (index) => ({ sequence: id, index, name: nodes[index].name });
  const [drag, beginDrag] = useDrag((index, to) => editing.move(placeOf(index), to));

  function onKeyDown(event, index) {
    const to = index + KEY_MOVES[event.key];
    if (!nodes[to]) return;
    event.preventDefault();
    if (event.altKey) editing.move(placeOf(index), to);
    else event.currentTarget.closest(".fe-sheet").querySelectorAll(".fe-face")[to].focus();
  }

  function step(node, index) {
    const isChosen = editing?.chosen?.sequence === id && editing.chosen.index === index;
    const isLifted = drag?.index === index;
    const look = classes(
      "fe-node",
      isBroken(node) && "fe-broken",
      isChosen && "fe-chosen",
      isLifted && "fe-lifted",
      drag?.over === index && `fe-drop-${drag.side}`,
    );
    const transform = isLifted ? `translate(${drag.dx}px, ${drag.dy}px)` : "";
    const face = html`<${Face} node=${node} number=${index + 1} />`;
    return html`
      <div
        key=${index}
        class=${look}
        data-name=${node.name}
        data-state=${node.state}
        style=${{ ...box(index), transform }}
      >
        ${
          editing
            ? html`<button
                type="button"
                class="fe-face"
                aria-pressed=${isChosen}
                aria-keyshortcuts="Alt+ArrowUp Alt+ArrowDown"
                onClick=${() => editing.choose(placeOf(index))}
                onPointerDown=${(event) => beginDrag(event, index)}
                onKeyDown=${(event) => onKeyDown(event, index)}
              >
                ${face}
              </button>`
            : html`<div class="fe-face">${face}</div>`
        }
        ${node.calls.map(({ name, sequence }) =>
          sequence
            ? html`<button type="button" class="fe-call" onClick=${() => onOpen(sequence)}>Open ${name} →</button>`
            : html`<span class="fe-call">flow ${name}</span>`,
        )}
      </div>
    `;
  }

  return html`
    <div class="fe-sheet" style=${size}>
      <svg aria-hidden="true">
        ${lines.map(
          ({ path, arrow }, index) => html`
            <g class=${classes(edges[index].taken && "fe-taken")}>
              <path d=${path} /><polygon points="0,0 -7,-4 -7,4" transform=${arrow} />
            </g>
          `,
        )}
      </svg>
      <span class="fe-terminal" style=${box(START)}>${TERMINALS[id] ?? "start"}</span>
      ${nodes.map(step)}
      <span class="fe-terminal" style=${box(nodes.length)}>end</span>
      ${edges.map(
        ({ label, taken }, index) =>
          label &&
          html`<span class=${classes("fe-guard", taken && "fe-taken")} style=${lines[index].label} title=${label}>
            ${shortened(label)}
          </span>`,
      )}
    </div>
  `;
}

function Face({ node, number }) {
  const row = (word, text) => text && html`<span class="fe-row" title=${text}><i>${word}</i> ${text}</span>`;
  return html`
    <span class="fe-title"><i>${number}</i><b title=${node.name}>${node.name}</b><em>${node.state}</em></span>
    ${row(node.kind, node.summary || " ")} ${row("when", node.when)} ${row("writes", node.writes.join(", "))}
  `;
}
