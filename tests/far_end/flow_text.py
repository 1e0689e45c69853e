"""Writes small flows whose steps call the receiver: `flow("orders", call("charge", retry=3), mode="queue")`."""

import json
import re


def flow(name, *sections, **frontmatter):
    keys = {"effects": ["http_egress"], "config": ["RECEIVER"]} | frontmatter
    return f"flow: {name}\n{_keys(keys)}\n" + "\n".join(sections)


def step(name, block=None, **keys):
    """`block` is a tag, a space, and the block's text."""
    fenced = re.sub(r"(?s)(ntd \w+|\w+) (.*)", r"```\1\n\2\n```\n", block or "")
    return f"## Step: {name}\n{_keys(keys)}{fenced}"


def call(name, block=None, **keys):
    """A step that calls the path of its own name."""
    return step(name, block, **{"endpoint": "{{ ctx.RECEIVER }}/" + name} | keys)


def fault(section):
    return section.replace("## Step", "## Fault", 1)


def subflow(name, *sections):
    return f"## Subflow: {name}\n\n" + "\n".join(f"#{section}" for section in sections)


def _keys(keys):
    return "".join(f"{name}: {json.dumps(value)}\n" for name, value in keys.items())
