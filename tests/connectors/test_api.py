"""The API for connectors: what it declares, that the manual has it, and that the standard ones use nothing else."""

import ast
import re
from importlib import import_module

import pytest

from tests.support import ROOT

# Connectors outside this repository import these. Add names freely; to take one away is to break them.
API = {
    "connectors.bindings.base": "Accept Binding ConnectionView Consumed Context Event Input Polled Session",
    "connectors.wire": "ActionFailed AnswerLost AnswerUnusable NeverSent NotAllowed OutboundRequest Reply WireError",
    "connectors.values": "UNPRINTABLE Body Slots Value from_json payload_of read_decimal slot_mistakes suggestion "
    "text_of to_json type_of",
    "connectors.clients": "Acknowledgements preparing shared_client tls_failure",
    "connectors.folders": "Entry Folder consumed_files folder_mistakes poll_folder",
}
PUBLIC = {f"{module}.{name}" for module, names in API.items() for name in names.split()}
MANUAL = (ROOT / "docs/writing-connectors.md").read_text()
STANDARD = sorted(path.parent for path in ROOT.glob("connectors/standard/*/__init__.py"))


def nodes_of(folder):
    return [node for path in folder.rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]


def imported(node):
    if isinstance(node, ast.ImportFrom):
        return [f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


@pytest.mark.parametrize("name", API)
def test_a_module_declares_its_names_and_the_manual_lists_them(name):
    module, names = import_module(name), set(API[name].split())
    assert set(module.__all__) == names <= vars(module).keys()
    section = MANUAL.partition(f"### `{name}`\n")[2].partition("\n#")[0]
    first_cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", section))
    assert set(re.findall(r"`(\w+)[^`]*`", first_cells)) == names


@pytest.mark.parametrize("folder", STANDARD, ids=lambda folder: folder.name)
def test_a_standard_connector_imports_only_the_api_and_its_own_package(folder):
    names = {name for node in nodes_of(folder) for name in imported(node)}
    ours = {name for name in names if name.split(".")[0] in ("", "connectors", "farend", "flows", "tenants")}
    assert "connectors.bindings.base.Binding" in ours
    assert {name for name in ours - PUBLIC if not name.startswith(f"connectors.standard.{folder.name}.")} == set()


@pytest.mark.parametrize("folder", STANDARD, ids=lambda folder: folder.name)
def test_a_standard_connector_asks_its_context_only_what_the_manual_offers(folder):
    table = MANUAL.partition("## The context\n")[2].partition("\n#")[0]
    offered = set(re.findall(r"`(?:await |async with )?([\w.]+)", table)) | {"connection"}
    paths = (ast.unparse(node) for node in nodes_of(folder) if isinstance(node, ast.Attribute))
    used = {found[1] for path in paths if (found := re.search(r"context\.(connection\.\w+|\w+)$", path))}
    assert used and used - offered == set()
