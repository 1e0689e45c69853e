"""Imports a document, adds the connector, and calls its actions from flows. Every address is a local one."""

import tempfile
from pathlib import Path

FLOW = """
flow: {flow}
effects: [connector]

## Step: call
action: {action}
with: {arguments}
"""


class Imported:
    def __init__(self, tenant, spec, *options, edit=()):
        """`edit` holds a reviewer's changes: a file's name, the old text and the new."""
        self.tenant, self.site = tenant, tenant.installation
        self.folder = Path(tempfile.mkdtemp(prefix="c", dir=self.site.folder))
        self.name = self.folder.name
        self.report = self.site.run(
            "connector", "import", spec, "--name", self.name, "--out", self.folder, *options
        ).stdout
        for file, old, new in edit:
            text = (self.folder / file).read_text()
            assert old in text
            (self.folder / file).write_text(text.replace(old, new))
        self.site.run("connector", "add", self.folder / "manifest.yaml", "--binding", self.folder / "binding.yaml")

    def connect(self, address, *options, name="mock"):
        assert address.split("/")[2].partition(":")[0] in ("127.0.0.1", "localhost")
        self.site.run("connection", "add", self.tenant.slug, self.name, name, "--base-url", address, *options)
        return self

    def flow(self, action, *fields, flow="call", then=""):
        """It passes these fields of its message to the action, and answers with the result."""
        arguments = "{ " + ", ".join(f'"{field}": "{{{{ $[\'{field}\'] }}}}"' for field in fields) + " }"
        text = FLOW.format(flow=flow, action=f"{self.name}.{action}", arguments=arguments)
        return text + then

    def call(self, action, message):
        self.tenant.publish(self.flow(action, *message))
        return self.tenant.post("call", message)
