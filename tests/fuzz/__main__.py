"""Fuzz one reader of users' files: python -m tests.fuzz flow|template|manifest [libFuzzer options]

Any input may be refused, but none may raise or hang. One that does is saved under dist/fuzz/.
"""

import contextlib
import re
import sys
from pathlib import Path
from typing import get_args

import atheris

with atheris.instrument_imports(include=["flows", "connectors"]):
    from connectors.catalog.artifacts import Refused, read_artifact
    from connectors.catalog.sources import FileCatalog
    from flows.language.compiler import compile_flow
    from flows.language.expressions.compiled import Context, Landing
    from flows.language.templates.compiler import compile_template

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = [path for path in sorted((ROOT / "examples").rglob("*")) if path.is_file()]
LANDINGS = get_args(Landing)


class ExampleFiles:
    """A workspace that has the files, flows and connectors of all the examples."""

    catalog = FileCatalog([ROOT / "examples"])
    hard_limit = 2**30
    files = {path.name: path.read_bytes() for path in EXAMPLES}

    def read_file(self, name):
        return self.files.get(name.rpartition("/")[2])

    def find_flow(self, name):
        source = self.read_file(f"{name}.flow.md")
        return (source, self) if source else None


def flow(data):
    compile_flow(data, ExampleFiles())


def template(data):
    """The first byte says where the text lands."""
    if data:
        compile_template(data[1:].decode(errors="replace"), Context(), LANDINGS[data[0] % len(LANDINGS)])


def manifest(data):
    with contextlib.suppress(Refused):
        read_artifact("manifest.yaml", data)


def seeds(target):
    if target is manifest:
        return [path.read_bytes() for path in [*ROOT.glob("examples/*/*.yaml"), *ROOT.glob("connectors/**/*.yaml")]]
    flows = [path.read_bytes() for path in EXAMPLES if path.name.endswith(".flow.md")]
    if target is flow:
        return flows
    pieces = re.findall(rb'(?s:```\w+\n(.*?)```)|"(.*\{\{.*)"', b"\n".join(flows))
    texts = [text for piece in pieces for text in piece if b"{{" in text]
    return [bytes([landing]) + text for text in texts for landing in range(len(LANDINGS))]


def main(name, *options):
    target = {"flow": flow, "template": template, "manifest": manifest}[name]
    corpus = ROOT / "dist/fuzz" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds(target)):
        (corpus / f"seed-{number}").write_bytes(seed)
    defaults = ["-max_total_time=600", "-timeout=60", "-print_final_stats=1", f"-artifact_prefix={corpus}-"]
    atheris.Setup([name, str(corpus), *defaults, *options], target)
    atheris.Fuzz()


main(*sys.argv[1:])
