// The form of a step, or of the frontmatter. Each change is sent as an edit, and comes back as text.
import { html, useEffect, useLayoutEffect, useRef, useState } from "./vendor/libraries.js";

/** Documentation and findings put code between backticks. */
export const Prose = ({ text }) =>
  text.split("`").map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));

export const Findings = ({ findings }) =>
  findings.map(({ severity, message }) => html`<p class="fe-note fe-is-${severity}"><${Prose} text=${message} /></p>`);

export function FrontmatterForm({ form, findings, palette, edit }) {
  return html`
    <h3>Settings of the flow</h3>
    <${Findings} findings=${findings} />
    <${Keys}
      form=${form}
      declared=${palette.frontmatter}
      set=${(key, value) => edit({ op: "key", step: null, key, value })}
    />
  `;
}

export function StepForm({ step, node, count, findings, palette, edit, move }) {
  const { form } = node;
  const actionName = new Map(form.values).get("action");
  const actions = palette.connectors.flatMap((connector) => connector.actions);
  const action = form.arguments && actions.find(({ name }) => name === actionName);
  const setArgument = (key, value) => edit({ op: "argument", step, key, value });
  const names = (list) => (list.length ? list.map((name) => html`<code>${name}</code> `) : "no assign");
  return html`
    <h3>${node.name}</h3>
    ${form.prose && html`<p>${form.prose}</p>`}
    <div class="fe-buttons">
      <button type="button" disabled=${step.index === 0} onClick=${() => move(step, step.index - 1)}>Move up</button>
      <button type="button" disabled=${step.index === count - 1} onClick=${() => move(step, step.index + 1)}>
        Move down
      </button>
      <button type="button" onClick=${() => edit({ op: "delete", step })}>Delete</button>
    </div>
    <${Findings} findings=${findings} />
    <dl class="fe-assigns">
      <dt>Can read</dt>
      <dd>${names(form.readable)}</dd>
      <dt>Writes</dt>
      <dd>${names(node.writes)}</dd>
    </dl>
    <${Keys}
      form=${form}
      declared=${{ ...palette.step, action: { ...palette.step.action, choices: actions.map(({ name }) => name) } }}
      hidden=${action && "with"}
      set=${(key, value) => edit({ op: "key", step, key, value })}
    />
    ${action && html`<${Arguments} action=${action} given=${new Map(form.arguments)} set=${setArgument} />`}
    ${
      (form.block || actionName === undefined) &&
      html`<${Block}
        block=${form.block}
        docs=${palette.blocks}
        set=${(block) => edit({ op: "block", step, ...block })}
      />`
    }
  `;
}

/** A key that has been picked is written to the text only once it has a value. */
function Keys({ form, declared, hidden, set }) {
  const [picked, setPicked] = useState(null);
  const values = new Map(form.values);
  const isWritten = values.has(picked);
  useEffect(() => isWritten && setPicked(null), [isWritten]);
  const names = [...values.keys(), ...(picked && !isWritten ? [picked] : [])].filter((name) => name !== hidden);
  const remove = (name) => (values.has(name) ? set(name, "") : setPicked(null));
  return html`
    ${names.map(
      (name) => html`
        <${Field}
          key=${name}
          name=${name}
          value=${values.get(name) ?? ""}
          declaration=${declared[name]}
          isNew=${!values.has(name)}
          set=${(value) => set(name, value)}
          remove=${() => remove(name)}
        />
      `,
    )}
    <select key="+" aria-label="Add a key" value="" onChange=${(event) => setPicked(event.target.value)}>
      <option value="">Add a key…</option>
      ${form.offered.filter((name) => name !== hidden).map((name) => html`<option key=${name}>${name}</option>`)}
    </select>
  `;
}

function Arguments({ action, given, set }) {
  const declared = new Map(action.arguments.map((argument) => [argument.name, argument]));
  return html`
    <h4>Arguments</h4>
    ${[...new Set([...declared.keys(), ...given.keys()])].map(
      (name) => html`
        <${Field}
          key=${name}
          name=${name}
          value=${given.get(name) ?? ""}
          declaration=${declared.get(name)}
          set=${(value) => set(name, value)}
        />
      `,
    )}
  `;
}

function Block({ block, docs, set }) {
  const { tag = "", body = "" } = block ?? {};
  return html`
    <${Field}
      name="block"
      value=${tag}
      declaration=${{ choices: Object.keys(docs), default: "none", doc: docs[tag] }}
      set=${(tag) => set({ tag, body })}
    />
    ${block && html`<${Field} name="body" value=${body} isLong set=${(body) => set({ tag, body })} />`}
  `;
}

/** What is typed is kept until the field is left and the edit has been answered, whatever arrives meanwhile. */
function Field({ name, value, declaration = {}, isNew, isLong, set, remove }) {
  const { doc, choices = [], required, default: fallback } = declaration;
  const [typed, setTyped] = useState(null);
  const control = useRef();
  useLayoutEffect(() => isNew && control.current.focus(), []);
  const current = typed ?? value;

  async function commit(text) {
    setTyped(text);
    const accepted = text === value || (await set(text));
    if (accepted) setTyped((latest) => (latest === text ? null : latest));
  }

  function onKeyDown(event) {
    if (event.key === "Escape") setTyped(null);
    const isOneLine = !isLong && !current.includes("\n") && !event.shiftKey;
    if (event.key === "Enter" && !event.isComposing && (isOneLine || event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      commit(event.target.value);
    }
  }

  const shared = { ref: control, value: current, "aria-label": name };
  return html`
    <div class="fe-field">
      <span><code>${name}</code>${required && " required"}</span>
      ${remove && html`<button type="button" aria-label="Remove ${name}" title="Remove" onClick=${remove}>×</button>`}
      ${
        choices.length
          ? html`<select ...${shared} onChange=${(event) => commit(event.target.value)}>
              <option value="">${fallback ? `(${fallback})` : ""}</option>
              ${[...new Set([...choices, current])].filter(Boolean).map((choice) => html`<option>${choice}</option>`)}
            </select>`
          : html`<textarea
              ...${shared}
              rows=${Math.max(isLong ? 4 : 1, current.split("\n").length)}
              spellcheck=${false}
              placeholder=${fallback}
              onInput=${(event) => setTyped(event.target.value)}
              onBlur=${(event) => typed !== null && commit(event.target.value)}
              onKeyDown=${onKeyDown}
            />`
      }
      ${doc && html`<small><${Prose} text=${doc} /></small>`}
    </div>
  `;
}
