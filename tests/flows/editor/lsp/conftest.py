import shutil

import pytest

from tests.flows.editor.lsp.client import editing
from tests.flows.language.folder import FILES
from tests.support import ROOT

PACKAGE = """package: 1
namespace: tax
version: 1.0.0
filters: { gross: "(net, rate) => net * rate" }
fixtures: [{ filter: gross, arguments: [10, 2], gives: 20 }]
"""


@pytest.fixture(scope="session")
def editor(tmp_path_factory):
    """One server, in a folder with the flows and files of the language's tests, a connector and a package."""
    folder = tmp_path_factory.mktemp("flows à la carte")
    for name, text in (FILES | {"tax.yaml": PACKAGE}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    for name in ("manifest.yaml", "binding.yaml"):
        shutil.copy(ROOT / "examples" / "book-parcel" / name, folder)
    with editing(folder) as editor:
        yield editor
    assert not (folder / "no-home").exists()
