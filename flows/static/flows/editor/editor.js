// The diagram and its forms. The host owns the text: `ask(request)` has Python answer for it, and applies the edits.
import { Diagram, FAULT, MAIN, Tabs } from "./diagram.js";
import { FrontmatterForm, Prose, StepForm } from "./form.js";
import { Picker } from "./picker.js";
import { html, render, useLayoutEffect, useRef, useState } from "./vendor/libraries.js";

/** `host` has `ask(request)`, and may have `reveal(line)`. Call `refresh` when the text has changed elsewhere. */
export function mount(element, host) {
  let state = {};
  let queue = Promise.resolve();

  function show(changes) {
    state = { ...state, ...changes };
    const problem =
      state.refusal && html`<p class="fe-note fe-is-error" role="alert"><${Prose} text=${state.refusal} /></p>`;
    const editor =
      state.graph && html`<${Editor} ...${state} problem=${problem} ask=${ask} reveal=${host.reveal?.bind(host)} />`;
    render(html`<div class="fe-visual">${editor ?? problem}</div>`, element);
  }

  // One at a time, since each edit is made for the text that the last one left. Gives the graph, unless refused.
  function ask(edit) {
    queue = queue.then(async () => {
      try {
        const answer = await host.ask({ edit, palette: !state.palette });
        show(answer);
        return answer.refusal ? null : answer.graph;
      } catch (error) {
        show({ refusal: error.message });
        return null;
      }
    });
    return queue;
  }

  ask();
  return { refresh: () => ask() };
}

function Editor({ graph, findings, palette, problem, ask, reveal }) {
  const { sequences } = graph;
  const [opened, setOpened] = useState(MAIN);
  const [wanted, setWanted] = useState(null);
  const [adding, setAdding] = useState(null);
  const [moves, setMoves] = useState(0);
  const stage = useRef();
  const shown = opened in sequences ? opened : MAIN;
  const chosen = wanted && find(sequences, wanted);
  const findingsOf = (form) => form.findings.map((index) => findings[index]);
  const isBroken = ({ form }) => findingsOf(form).some(({ severity }) => severity === "error");

  // The keyboard stays on a step that it has moved.
  useLayoutEffect(() => moves && stage.current.querySelector(".fe-chosen .fe-face")?.focus(), [moves]);

  function open(id) {
    setOpened(id);
    choose(null);
    if (id !== MAIN && sequences[id].nodes.length) reveal?.(sequences[id].nodes[0].line);
  }

  function choose(place, within = sequences) {
    setWanted(place);
    setAdding(null);
    if (place) reveal?.(within[place.sequence].nodes[place.index].line);
  }

  async function move(step, to) {
    const after = await ask({ op: "move", step, to });
    if (!after) return;
    choose({ ...step, index: to }, after.sequences);
    if (document.activeElement.matches(".fe-face")) setMoves((count) => count + 1);
  }

  async function add(step, lines) {
    const after = await ask({ op: "add", step, lines });
    if (!after) return;
    setOpened(step.sequence === FAULT ? MAIN : step.sequence);
    choose(find(after.sequences, step), after.sequences);
  }

  const atEnd = (sequence) => ({ sequence, index: sequences[sequence].nodes.length });
  const addButton = (label, place) => html`<button type="button" onClick=${() => setAdding(place)}>${label}</button>`;

  function panel() {
    const shared = { palette, edit: ask };
    if (adding) {
      const cancel = () => setAdding(null);
      return html`<${Picker}
        key=${adding}
        place=${adding}
        sequences=${sequences}
        add=${add}
        cancel=${cancel}
        ...${shared}
      />`;
    }
    if (!chosen) {
      return html`<${FrontmatterForm}
        form=${graph.frontmatter}
        findings=${findingsOf(graph.frontmatter)}
        ...${shared}
      />`;
    }
    const { nodes } = sequences[chosen.sequence];
    const node = nodes[chosen.index];
    return html`<${StepForm}
      key="${chosen.sequence}/${chosen.name}"
      step=${chosen}
      node=${node}
      count=${nodes.length}
      findings=${findingsOf(node.form)}
      move=${move}
      ...${shared}
    />`;
  }

  return html`
    <div class="fe-stage" ref=${stage}>
      <div class="fe-toolbar">
        <${Tabs} sequences=${sequences} shown=${shown} onOpen=${open} isBroken=${isBroken} />
        <div class="fe-buttons">
          ${addButton("Add step", chosen ? { ...chosen, index: chosen.index + 1 } : atEnd(shown))}
          ${shown === MAIN && addButton("Add fault step", atEnd(FAULT))} ${addButton("Add subflow", { index: 0 })}
          <button type="button" onClick=${() => choose(null)}>Settings</button>
        </div>
      </div>
      <${Diagram}
        sequences=${sequences}
        shown=${shown}
        onOpen=${open}
        isBroken=${isBroken}
        editing=${{ chosen, choose, move }}
      />
      ${problem}
    </div>
    <aside class="fe-panel" aria-label="Form">${panel()}</aside>
  `;
}

/** Where a step is now. Names can be repeated while the text is being typed, so its old index comes first. */
function find(sequences, { sequence, index, name }) {
  const nodes = sequences[sequence]?.nodes ?? [];
  const now = nodes[index]?.name === name ? index : nodes.findIndex((node) => node.name === name);
  return now < 0 ? null : { sequence, index: now, name };
}
