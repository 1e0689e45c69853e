// Chooses what a new step is: a key, a block, or an action of a connector.
import { SUBFLOW } from "./diagram.js";
import { Prose } from "./form.js";
import { html, useLayoutEffect, useRef, useState } from "./vendor/libraries.js";

/** Without `place.sequence`, the step is the first of a new subflow. */
export function Picker({ place, sequences, palette, add, cancel }) {
  const [search, setSearch] = useState("");
  const [name, subflow] = [useRef(), useRef()];
  useLayoutEffect(() => (subflow.current ?? name.current).focus(), []);
  const nodes = sequences[place.sequence]?.nodes ?? [];
  const above = nodes[place.index - 1];

  function pick(choice) {
    const sequence = place.sequence ?? SUBFLOW + subflow.current.value.trim();
    const step = { sequence, index: place.index, name: name.current.value.trim() || unusedName(choice.name, nodes) };
    add(step, choice.lines);
  }

  const matches = (title) => (choice) => `${title} ${choice.name} ${choice.doc}`.toLowerCase().includes(search);
  const groups = [{ title: "Built in", actions: palette.kinds }, ...palette.connectors]
    .map(({ title, actions }) => ({ title, choices: actions.filter(matches(title)) }))
    .filter(({ choices }) => choices.length);
  const heading = place.sequence ? `New step${above ? ` after ${above.name}` : ""}` : "New subflow";
  return html`
    <h3>${heading}</h3>
    ${!place.sequence && html`<label class="fe-field"><span>Name of the subflow</span><input ref=${subflow} /></label>`}
    <label class="fe-field"><span>Name of the step</span><input ref=${name} placeholder="optional" /></label>
    <input
      type="search"
      aria-label="Search"
      placeholder="Search"
      onInput=${(event) => setSearch(event.target.value.trim().toLowerCase())}
    />
    <div class="fe-buttons"><button type="button" onClick=${cancel}>Cancel</button></div>
    ${groups.map(
      ({ title, choices }, index) => html`
        <details key=${title} open=${Boolean(search) || index === 0}>
          <summary>${title} <i>${choices.length}</i></summary>
          ${choices.map(
            (choice) => html`
              <button type="button" class="fe-choice" aria-label=${choice.name} onClick=${() => pick(choice)}>
                <code>${choice.name}</code><small><${Prose} text=${choice.doc} /></small>
              </button>
            `,
          )}
        </details>
      `,
    )}
    ${!groups.length && html`<p>Nothing matches.</p>`}
  `;
}

function unusedName(kind, nodes) {
  const base = kind.split(".").pop();
  let name = base;
  for (let number = 2; nodes.some((node) => node.name === name); number++) name = `${base}-${number}`;
  return name;
}
