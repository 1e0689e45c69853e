"""A workspace in memory, with a few files and flows for others to name."""

from dataclasses import dataclass, field

from connectors.catalog.sources import FileCatalog
from flows.language.compiler import compile_flow
from tests.support import ROOT

HEAD = "flow: main\ntenant: acme\neffects: [http_egress, connector, kv_read, kv_write, file_write]\nconfig: [API]\n"
STYLESHEET = '<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">\n{}\n</xsl:stylesheet>'


def library(name, text):
    return f"flow: {name}\ntenant: acme\nlibrary: true\n{text}"


FILES = {
    "stock.proto": 'syntax = "proto3"; package shop.v1; message M {} service Stock { rpc Reserve(M) returns (M); }',
    "order.xml": '<order id="7"/>',
    "invoice.xsl": STYLESHEET.format('<xsl:param name="currency"/>'),
    "torn.xsl": STYLESHEET.format("<xsl:template>"),
    "schemas/order.json": '{"type": "object", "properties": {"id": {}}, "additionalProperties": false}',
    "shared-checks.flow.md": library("shared-checks", "## Step: check\n```condition\n$ != null\n```"),
    "stamp.flow.md": library("stamp", "effects: [clock]\n## Step: stamp\n```assign\nat = date_format(clock())\n```"),
    "greet.flow.md": library("greet", "## Step: greet\n```compose\nassigns.name\n```"),
    "faulty.flow.md": library("faulty", "## Step: a\nnext: nowhere"),
    "ping.flow.md": "flow: ping\ntenant: acme\n## Step: a\n```fork\npong\n```",
    "pong.flow.md": "flow: pong\ntenant: acme\n## Step: a\n```call_flow\nping\n```",
    "plain.flow.md": "flow: plain\ntenant: acme\n## Step: a\nlog: hello",
}


@dataclass
class Folder:
    files: dict = field(default_factory=lambda: FILES)
    hard_limit: int = 2**30
    catalog = FileCatalog([ROOT / "examples" / "book-parcel"])

    def read_file(self, name):
        return self.files[name].encode() if name in self.files else None

    def find_flow(self, name):
        text = self.files.get(f"{name}.flow.md")
        return None if text is None else (text, self)


def compiled(text, **flows):
    return compile_flow(text, Folder(FILES | {f"{name}.flow.md": flow for name, flow in flows.items()}))


def program_of(text, **flows):
    compilation = compiled(text, **flows)
    assert [finding.render("main") for finding in compilation.findings if finding.severity == "error"] == []
    return compilation.program
