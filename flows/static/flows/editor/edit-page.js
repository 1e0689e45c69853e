// The admin as the editor's host: it keeps the text in a pane, and posts it to the page's own address.
import { mount } from "./editor.js";
import { Prose } from "./form.js";
import { textPane } from "./text-pane.js";
import { html, render } from "./vendor/libraries.js";

const TYPING_PAUSE = 250;

const part = (name) => document.getElementById(`editor-${name}`);
const opened = JSON.parse(part("opened").textContent);
let saved = opened.text;
let timer;

const pane = textPane(part("text"), opened.text, () => {
  clearTimeout(timer);
  timer = setTimeout(() => editor.refresh(), TYPING_PAUSE);
});
const editor = mount(part("diagram"), { ask, reveal: pane.reveal });

async function post(body) {
  const headers = { "Content-Type": "application/json", "X-CSRFToken": csrfToken() };
  const response = await fetch(location.pathname, { method: "POST", headers, body: JSON.stringify(body) });
  if (response.redirected)
    throw new Error("You are logged out. Log in on another tab, and your text will still be here.");
  if (!response.ok) throw new Error(`The server answered ${response.status} ${response.statusText}.`);
  return response.json();
}

// Read each time, because logging in again changes it.
const csrfToken = () => document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1];

async function ask(request) {
  const text = pane.text();
  const answer = await post({ text, request });
  // An answer for a text that has since been typed in would edit, and mark, the wrong places.
  if (text !== pane.text()) return ask(request);
  pane.apply(answer.edits);
  showFindings(answer.findings);
  return answer;
}

function showFindings(findings) {
  pane.mark(findings);
  const item = ({ range: { start }, severity, message }) => html`
    <button type="button" class="fe-note fe-is-${severity}" onClick=${() => pane.goTo(start)}>
      Line ${start.line + 1}: <${Prose} text=${message} />
    </button>
  `;
  render(findings.map(item), part("findings"));
}

const notify = (content) => render(content && html`<p class="fe-note fe-is-error">${content}</p>`, part("notice"));

/** `known` are the versions, live or canary, that the person knows they replace. */
async function publish(known) {
  part("publish").disabled = true;
  try {
    // After any edit that is under way, and so that no later answer replaces the findings of publication.
    clearTimeout(timer);
    await editor.refresh();
    const text = pane.text();
    const { location: next, moved, findings } = await post({ text, publish: true, known });
    if (next) {
      saved = text;
      location.assign(next);
    } else if (moved) {
      const loss = ({ message, url }) =>
        html`${message} ${url && html`<a href=${url} target="_blank">See that version.</a> `}`;
      notify(html`
        ${moved.losses.map(loss)}
        <button type="button" class="fe-button" onClick=${() => publish(moved.known)}>Publish anyway</button>
      `);
    } else {
      showFindings(findings);
      notify("Nothing was published. The errors are listed under the text.");
    }
  } catch (error) {
    notify(error.message);
  } finally {
    part("publish").disabled = false;
  }
}

part("undo").addEventListener("click", pane.undo);
part("publish").addEventListener("click", () => publish(opened.live ? [opened.live] : []));
window.addEventListener("beforeunload", (event) => pane.text() !== saved && event.preventDefault());
