import io
import json

import pytest
from django.core.management import CommandError, call_command

from tests.flows.publishing.flow_texts import flow, save

pytestmark = pytest.mark.database

FRONT = "files: { dir: in, each: row }\ncharset: windows-1252"


@pytest.fixture
def answer(acme, tmp_path):
    def answer(table, *options):
        save(tmp_path, flow("claims", "compose\n[$.name, delivery.file, delivery.row]", FRONT))
        (tmp_path / "May.csv").write_bytes(table.encode("cp1252"))
        out = io.StringIO()
        call_command(
            "dry_run", tmp_path / "claims.flow.md", "--body", tmp_path / "May.csv", "--json", *options, stdout=out
        )
        return json.loads(json.loads(out.getvalue())["answer"]["body"])

    return answer


def test_a_flow_that_takes_rows_is_run_on_one_row_of_a_table(answer):
    table = "id;name\r\n1;Müller\r\n2;Lee\r\n"
    assert answer(table) == ["Müller", "May.csv", 2]
    assert answer(table, "--row", "3") == ["Lee", "May.csv", 3]


def test_a_table_that_cannot_be_read_is_refused_with_its_row(answer, capsys):
    with pytest.raises(CommandError, match="nothing was run"):
        answer("id;name\r\n1;Müller\r\n2;Lee;3\r\n")
    assert "row 3" in capsys.readouterr().err
