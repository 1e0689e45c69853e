"""`run_files` as a process: killed, stopped, doubled, and away from its server."""

import msgspec
import pytest

from tests.far_end.flow_text import call, flow
from tests.far_end.folders import Directory
from tests.support import eventually

ROWS = 150
TABLE = "n\n" + "".join(f"{number}\n" for number in range(ROWS))


def rows_flow(**frontmatter):
    files = {"dir": "inbox", "each": "row", "settle": "10ms"}
    return flow("rows", call("in", method="PUT"), files=files, **frontmatter)


def queued(installation):
    return installation.sql("SELECT count(*) FROM flows_message")[0][0]


@pytest.mark.database
def test_connectors_that_die_and_take_over_from_each_other_queue_each_row_once_and_in_order(new_installation, receiver):
    installation = new_installation(FAREND_LEASE=2)
    tenant = installation.tenant(receiver)
    # The limit keeps the file under way for long enough to interrupt.
    tenant.publish(rows_flow(queue_order_key="all", rate_limit="25/s"))
    inbox = Directory.of(tenant, "inbox")
    inbox.drop("table.csv", TABLE)

    def wait_for_more():
        before = queued(installation)
        eventually(lambda: queued(installation) > before)

    first = installation.start("run_files")
    wait_for_more()
    first.kill()
    assert inbox.names("done") == []
    second = installation.start("run_files")
    wait_for_more()
    # With so little patience it takes the second for dead, and both work on the file.
    hasty = installation.start("run_files", env={"FAREND_LEASE": 0.1})
    assert inbox.wait_done() == ["table.csv"]
    assert second.stop() == 0
    assert queued(installation) == ROWS
    assert "Traceback" not in second.log + hasty.log
    hasty.kill()

    installation.start("run_worker")
    assert [int(seen.json()["n"]) for seen in receiver.wait_for(ROWS, timeout=60)] == list(range(ROWS))


@pytest.mark.database
@pytest.mark.parametrize("frontmatter", [{}, {"dedup_key": "{{ $.n }}"}], ids=["by identity", "by dedup key"])
def test_an_offer_that_is_repeated_does_not_revive_its_dead_letter(tenant, receiver, frontmatter):
    tenant.publish(rows_flow(**frontmatter))
    receiver.answer(400, 200)

    def offer(file_id, body):
        items = msgspec.msgpack.encode([[file_id, "a.csv", 2, "application/json", body]])
        url = f"{tenant.installation.url}/files/{tenant.slug}/rows"
        return tenant.installation.client.post(url, content=items, headers={"Authorization": f"Bearer {tenant.key}"})

    offer("monday", b'{"n":1}')
    eventually(lambda: tenant.journal("--outcome", "failed"))
    assert offer("monday", b'{"n":1}').json()["again"] == []
    offer("tuesday", b'{"n":1,"mended":true}')
    eventually(lambda: tenant.journal("--outcome", "delivered"))
    assert [seen.body for seen in receiver.seen()] == [b'{"n":1}', b'{"n":1,"mended":true}']
    assert offer("wednesday", "text in place of bytes").status_code == 400


def test_a_remote_connector_needs_no_database_and_waits_out_its_server(new_installation, receiver, tmp_path):
    installation = new_installation()
    server = installation.start("run_all")
    tenant = installation.tenant(receiver)
    tenant.publish(rows_flow(queue_order_key="all", csv={"columns": ["n"]}))
    inbox, away = Directory(tmp_path / "partner/inbox"), {"FAREND_HOME": tmp_path / "none", "DATABASE_URL": ""}
    arguments = ("run_files", "--server", server.url, "--folder", tmp_path / "partner")

    assert "does not accept the key" in installation.refused(*arguments, env=away | {"FAREND_KEY": "wrong"})
    connector = installation.start(*arguments, env=away | {"FAREND_KEY": tenant.key})
    inbox.drop("first.csv", "A title\nN\n1\n2\n")
    inbox.drop("other.csv", "m\n1\n")
    assert "lacks 'n'" in inbox.note("other.csv")
    receiver.wait_for(2)

    assert server.stop() == 0
    inbox.drop("second.csv", "n\n3\n")
    connector.wait_for("cannot be reached")
    assert inbox.names("done") == ["first.csv"]
    installation.start("run_all", port=server.port)
    assert inbox.wait_done(2) == ["first.csv", "second.csv"]
    assert [seen.json()["n"] for seen in receiver.wait_for(3)] == ["1", "2", "3"]
    assert connector.stop() == 0
    assert not (tmp_path / "none").exists()
