"""The example of each declaration, made into a whole flow."""

import re

from flows.language.declarations.blocks import BLOCKS
from flows.language.declarations.flow_tests import TEST_KEYS
from flows.language.declarations.frontmatter import FRONTMATTER_KEYS
from flows.language.declarations.steps import STEP_KEYS
from tests.flows.language.folder import HEAD


def from_frontmatter(text):
    head = "".join(line for line in HEAD.splitlines(True) if not re.search(f"(?m)^{line.split()[0]}", text))
    return head + text + ("" if "## Step" in text else "\n## Step: note\nlog: hello")


def from_step(text):
    return (
        HEAD
        + "mode: queue\n" * ("on_unknown" in text)
        + ("" if text.startswith("## ") else "## Step: example\n")
        + text
    )


def from_test(text):
    expectation = "" if text.startswith("expect") else "\nexpect_status: 200"
    return f'{HEAD}path: /{{id}}\n## Step: send\nendpoint: "{{{{ ctx.API }}}}/orders"\n## Test: it\n{text}{expectation}'


EXAMPLES = [
    (f"{group} {name}", complete(declared.example.text), declared.example)
    for group, declarations, complete in [
        ("frontmatter", FRONTMATTER_KEYS, from_frontmatter),
        ("step", STEP_KEYS, from_step),
        ("block", BLOCKS, from_step),
        ("test", TEST_KEYS, from_test),
    ]
    for name, declared in declarations.items()
]
