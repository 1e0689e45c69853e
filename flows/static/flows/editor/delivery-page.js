// The diagram on a delivery's page, with the way that it took.
import { Diagram, Tabs } from "./diagram.js";
import { html, render, useLayoutEffect, useState } from "./vendor/libraries.js";

const element = document.getElementById("path-diagram");
const { sequences, first } = JSON.parse(document.getElementById("path-taken").textContent);
const isBroken = (node) => node.state === "failed";

function Path() {
  const [shown, setShown] = useState(first);
  useLayoutEffect(() => {
    const canvas = element.querySelector(".fe-canvas");
    const failed = canvas.querySelector(".fe-broken");
    canvas.scrollTop = failed ? failed.offsetTop - canvas.clientHeight / 2 : 0;
  }, [shown]);
  const shared = { sequences, shown, onOpen: setShown, isBroken };
  return html`
    <div class="fe-visual fe-path">
      <div class="fe-stage">
        <div class="fe-toolbar"><${Tabs} ...${shared} /></div>
        <${Diagram} ...${shared} />
      </div>
    </div>
  `;
}

render(html`<${Path} />`, element);
