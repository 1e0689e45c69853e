import pytest

from flows.checking.batch import rendered_findings
from flows.checking.lint import lint
from flows.checking.sources import SourceError
from tests.flows.publishing.flow_texts import SCHEMA, flow, library, save


def findings(*paths):
    return "\n".join(rendered_findings(lint(paths)))


def test_a_library_is_found_beside_the_file_whatever_its_file_is_called(tmp_path):
    save(tmp_path, flow("a", "include\nlib"))
    assert "`lib`" in findings(tmp_path / "a.flow.md")
    (tmp_path / "Common things.flow.md").write_text(library("lib"))
    assert findings(tmp_path / "a.flow.md") == ""


def test_a_library_is_found_among_the_other_paths(tmp_path):
    assert findings(save(tmp_path / "x", flow("a", "include\nlib")), save(tmp_path / "y", library("lib"))) == ""


def test_a_directory_gives_each_flow_below_it_once_and_no_hidden_ones(tmp_path):
    save(tmp_path / "deep" / "er", flow("a"))
    save(tmp_path / ".backup", flow("a"))
    (tmp_path / "._a.flow.md").write_bytes(b"\0\5\x16\7")
    (tmp_path / "README.md").write_text("# Flows")
    assert [candidate.key for candidate in lint([tmp_path, tmp_path / "deep"])] == [("acme", "a")]


def test_a_directory_without_flows_is_an_error(tmp_path):
    with pytest.raises(SourceError, match=r"\.flow\.md"):
        lint([tmp_path])


@pytest.mark.parametrize("name", ["../outside.json", "link.json", "linked-folder/outside.json"])
def test_a_named_file_cannot_be_outside_the_flows_folder(tmp_path, name):
    (tmp_path / "outside.json").write_text(SCHEMA)
    folder = save(tmp_path / "flows", flow("a", front=f"schema: {name}"))
    (folder / "link.json").symlink_to(tmp_path / "outside.json")
    (folder / "linked-folder").symlink_to(tmp_path)
    found = findings(folder)
    assert "a.flow.md:3:9:" in found
    assert "the flow's folder" in found


def test_a_link_within_the_folder_is_followed(tmp_path):
    (tmp_path / "real.json").write_text(SCHEMA)
    (tmp_path / "link.json").symlink_to("real.json")
    assert findings(save(tmp_path, flow("a", front="schema: link.json"))) == ""
