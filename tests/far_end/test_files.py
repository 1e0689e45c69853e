"""Files, from the directory to the far end."""

import json
import time
from decimal import Decimal

import pytest

from flows.message.formats.xlsx import XLSX
from tests.far_end.flow_text import call, flow, step
from tests.far_end.folders import Directory, workbook
from tests.support import ROOT, eventually

PRICES = {"type": "object", "properties": {"sku": {"type": "string"}, "price": {"type": "number"}}}
LABELLED = "compose {file: delivery.file, row: delivery.row, data: $}"


def watching(name, *steps, files=None, **frontmatter):
    files = {"dir": name, "settle": "10ms"} | (files or {})
    steps = steps or [call("in", method="PUT")]
    return flow(name, *steps, files={key: value for key, value in files.items() if value}, **frontmatter)


FLOWS = [
    watching("whole", queue_backoff="20ms", max_size="1KiB"),
    watching("picky", files={"pattern": ["*.csv", "*.tmp", "*.part"]}),
    watching("slow", files={"settle": "1500ms"}),
    watching("marked", files={"settle": None, "marker": ".ok"}),
    watching("rows", call("in", LABELLED, method="PUT"), files={"each": "row"}, queue_order_key="all"),
    watching("typed", files={"each": "row"}, schema=PRICES, coerce=True),
    watching("western", call("in", "compose $.name", method="PUT"), charset="windows-1252"),
    watching("western-rows", call("in", "compose $.name", method="PUT"), files={"each": "row"}, charset="windows-1252"),
    watching("limited", files={"each": "row"}, rate_limit="3/s", queue_order_key="all"),
    watching("book", call("in", "compose {who: $[0].name, contact: $[0].email}", method="PUT"), mask=["email"]),
    flow("write", step("save", file="out/{{ $.name }}"), effects=["file_write"]),
    flow(
        "replace",
        step("save", "compose $.rows", file="stock.csv", content_type="text/csv", overwrite=True),
        effects=["file_write"],
    ),
    flow(
        "write-then-call",
        step("save", file="once/{{ $.id }}.json"),
        call("in", method="PUT"),
        effects=["file_write", "http_egress"],
        dedup_key="{{ $.id }}",
    ),
]


def rows_of(tenant, name, outcome):
    return tenant.journal("--flow", name, "--outcome", outcome)


def test_a_file_outlasts_an_outage_and_tomorrows_identical_one_is_new(shop, far_end):
    inbox, content = Directory.of(shop, "whole"), b'{ "amount": 12.50 }'
    far_end.answer(503, 503, 200)
    inbox.drop("order.json", content)
    assert inbox.wait_done() == ["order.json"]
    eventually(lambda: rows_of(shop, "whole", "delivered"))
    assert [(seen.body, seen.header("content-type")) for seen in far_end.seen()] == [(content, "application/json")] * 3

    inbox.drop("order.json", content)
    assert [(inbox.path / "done" / name).read_bytes() for name in inbox.wait_done(2)] == [content] * 2
    eventually(lambda: len(rows_of(shop, "whole", "delivered")) == 2)
    assert len(far_end.seen()) == 4


@pytest.mark.parametrize("charset", ["utf-8", "cp1252"])
def test_a_flows_charset_holds_only_for_json_that_is_not_utf_8(shop, far_end, charset):
    order = '{"name": "Müller"}'.encode(charset)
    shop.post("western", order)
    Directory.of(shop, "western").drop("order.json", order)
    Directory.of(shop, "western-rows").drop("orders.jsonl", b'{"name": "first", "x": "%s"}\n' % (b"x" * 2**20) + order)
    assert sorted(request.json() for request in far_end.wait_for(4)) == ["Müller"] * 3 + ["first"]


def test_a_file_that_is_written_with_pauses_arrives_whole(shop, far_end):
    with (Directory.of(shop, "slow").path / "late.txt").open("w") as file:
        for part in ("one ", "two ", "three ", "four ", "five"):
            time.sleep(0.4)
            file.write(part)
            file.flush()
    far_end.wait_for(1)
    assert far_end.only().body == b"one two three four five"


def test_a_file_waits_for_its_marker_which_vouches_for_it_only_once(shop, far_end):
    inbox = Directory.of(shop, "marked")
    for name in ("b.txt", "a.txt", "a.txt.ok"):
        inbox.drop(name, name)
    assert inbox.wait_done(2) == ["a.txt", "a.txt.ok"]
    inbox.drop("a.txt", "half of tomorrow's")
    inbox.drop("b.ok", "")
    inbox.wait_done(4)
    assert sorted(seen.body for seen in far_end.wait_for(2)) == [b"a.txt", b"b.txt"]
    assert inbox.names() == ["a.txt"]


def test_hidden_temporary_and_other_files_are_left(shop, far_end):
    inbox, left = Directory.of(shop, "picky"), [".a.csv", "a.csv.part", "a.tmp", "a.txt", "~$a.csv"]
    for name in left:
        inbox.drop(name, "a\n1\n")
    inbox.drop("A.CSV", "a\n2\n")
    assert inbox.wait_done() == ["A.CSV"]
    assert [seen.body for seen in far_end.wait_for(1)] == [b"a\n2\n"]
    assert inbox.names() == left


def test_a_refused_file_goes_to_failed_beside_its_reason(shop, far_end, tmp_path):
    inbox = Directory.of(shop, "whole")
    (tmp_path / "private.txt").write_text("not the tenant's")
    (inbox.path / "link.txt").symlink_to(tmp_path / "private.txt")
    inbox.drop("large.txt", "x" * 2000)
    inbox.drop("broken.xml", "<a><b></a>")
    assert "max_size of 1024" in inbox.note("large.txt")
    assert "line 1" in inbox.note("broken.xml")
    assert "link" in inbox.note("link.txt")

    inbox.drop("broken.xml", "<c>")
    eventually(lambda: len(inbox.names("failed")) == 8)
    assert (inbox.path / "failed/broken.xml").read_text() == "<a><b></a>"
    assert far_end.seen() == []


def test_rows_of_every_kind_of_table_arrive_in_order_with_their_place(shop, far_end):
    inbox = Directory.of(shop, "rows")
    inbox.drop("1.csv", '\ufeffsku;qty\r\n\r\n007;1\r\n"B\nC";2.5\r\n')
    inbox.drop("2.xlsx", workbook(["sku", "qty"], [], ["007", 1], ["B\nC", 2.5]))
    inbox.drop("3.jsonl", '\n\n{"sku":"007","qty":"1"}\n{"sku":"B\\nC","qty":"2.5"}')
    assert [seen.json() for seen in far_end.wait_for(6)] == [
        {"file": name, "row": number, "data": data}
        for name in ("1.csv", "2.xlsx", "3.jsonl")
        for number, data in [(3, {"sku": "007", "qty": "1"}), (4, {"sku": "B\nC", "qty": "2.5"})]
    ]


def test_a_table_that_cannot_be_read_to_its_end_sends_no_row(shop, far_end):
    inbox, sound = Directory.of(shop, "rows"), b"sku,qty\n" + b"A,1\n" * 5000
    cases = {
        "ragged.csv": (sound + b"B,1,2\n", "row 5002 has 3 cells"),
        "latin.csv": (sound + b"caf\xe9,1\n", "0xE9 on line 5002"),
        "summed.csv": (sound + b"Total,5000\n", "totals: skip"),
        "cut.jsonl": (b'{"a":1}\n' * 5000 + b'{"a":', "line 5001"),
        "list.json": (b'[{"a":1}]', "each: file"),
        "empty.csv": (b"", "it is empty"),
        "old.xls": (b"\xd0\xcf\x11\xe0", "save it as .xlsx"),
    }
    for name, (content, _) in cases.items():
        inbox.drop(name, content)
    for name, (_, cause) in cases.items():
        assert cause in inbox.note(name)
    assert far_end.seen() == []


def test_a_rejected_row_is_a_dead_letter_that_names_its_place_and_the_others_go(shop, far_end):
    Directory.of(shop, "typed").drop("p.csv", 'Prices\nSKU,Price\nA,1.50\nB,"1,234"\nC,3\n')
    [letter] = eventually(lambda: shop.installation.run("dead_letters", "list", "--tenant", shop.slug, "--json").rows())
    assert letter["reason"].startswith("p.csv, row 4: ")
    assert "price" in letter["reason"] and "csv.decimal" in letter["reason"]
    assert sorted(seen.body for seen in far_end.wait_for(2)) == [b'{"sku":"A","price":1.50}', b'{"sku":"C","price":3}']


@pytest.mark.database
@pytest.mark.parametrize("each", ["file", "row"])
def test_a_file_that_outlasts_its_messages_in_processing_is_not_taken_again(tenant, receiver, each):
    tenant.publish(watching("late", call("in"), files={"each": each, "pattern": "*.csv"}))
    inbox, server = Directory.of(tenant, "late"), tenant.installation.processes[0]
    # The messages are stored, but the file cannot be put away.
    (inbox.path / "done").touch()
    inbox.drop("a.csv", "n\n1\n\n2\n3\n")
    server.wait_for(f"{tenant.slug}/late cannot take files")
    sent = len(receiver.wait_for(3 if each == "row" else 1))
    eventually(lambda: len(rows_of(tenant, "late", "delivered")) == sent)
    # As the sweep does, after a week.
    tenant.installation.sql(f"DELETE FROM flows_message WHERE tenant = '{tenant.slug}'")
    (inbox.path / "done").unlink()
    inbox.wait_done()

    inbox.drop("b.csv", "n\n4\n")
    inbox.wait_done(2)
    assert len(rows_of(tenant, "late", "queued")) == len(receiver.wait_for(sent + 1)) == sent + 1
    assert len(tenant.installation.sql(f"SELECT 1 FROM flows_storedvalue WHERE tenant = '{tenant.slug}'")) == 1


def test_a_rate_limit_delays_rows_and_loses_none(shop, far_end):
    Directory.of(shop, "limited").drop("n.csv", "n\n1\n2\n3\n4\n5\n")
    assert [seen.json()["n"] for seen in far_end.wait_for(5)] == list("12345")
    eventually(lambda: shop.installation.sql("SELECT 1 FROM flows_refusalcount WHERE flow = 'limited'"))


def test_a_whole_workbook_is_a_list_of_rows_and_the_journal_cannot_give_it_away(shop, far_end):
    book = workbook(["name", "email"], ["Ana", "ana@example.com"])
    Directory.of(shop, "book").drop("staff.xlsx", book)
    assert shop.post("book", book, content_type=XLSX).status_code == 200
    assert [seen.json() for seen in far_end.wait_for(2)] == [{"who": "Ana", "contact": "ana@example.com"}] * 2
    rows = eventually(lambda: len(rows := shop.journal("--flow", "book")) == 3 and rows)
    for shown in (shop.show(row["id"]) for row in rows):
        assert shown["received"]["body"] == "***"
        assert "ana@example.com" not in json.dumps(shown)


def test_a_directory_that_is_a_link_is_not_followed(tenant, receiver, tmp_path):
    (tmp_path / "private.txt").write_text("not the tenant's")
    (Directory.of(tenant, "").path / "away").symlink_to(tmp_path)
    tenant.publish(watching("away"), watching("near"))
    tenant.installation.processes[0].wait_for(f"{tenant.slug}/away cannot take files .*a link")
    Directory.of(tenant, "near").drop("a.txt", "ours")
    assert [seen.body for seen in receiver.wait_for(1)] == [b"ours"]
    assert Directory(tmp_path).names() == ["private.txt"]


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"dir": "../other"}, "inside the tenant's folder"),
        ({"dir": "/etc"}, "inside the tenant's folder"),
        ({"dir": "./picky/", "pattern": "a*"}, "the flow `picky` takes such files"),
    ],
)
def test_publication_refuses_a_directory_that_is_outside_or_taken(shop, files, complaint):
    assert complaint in shop.installation.refused("publish", shop.write(watching("new", files=files)))


def test_a_step_writes_a_file_once_and_never_over_another(shop):
    out = Directory.of(shop, "out")
    first = shop.post("write", b'{"name": "a.json"}')
    assert (first.status_code, first.content) == (200, b'{"name": "a.json"}')
    assert shop.post("write", first.content).status_code == 200
    other = shop.post("write", {"name": "a.json", "more": 1})
    assert other.status_code == 502 and "overwrite: true" in other.json()["detail"]
    assert (out.names(), (out.path / "a.json").read_bytes()) == (["a.json"], first.content)
    [written] = shop.show(first)["calls"]
    assert (written["url"], written["sent"]["body"]) == ("file:out/a.json", first.text)


def test_overwrite_replaces_a_file_but_not_what_a_link_points_to(shop, tmp_path):
    path = Directory.of(shop, "").path / "stock.csv"
    (tmp_path / "private").write_text("kept")
    path.symlink_to(tmp_path / "private")
    for count in (1, 2):
        assert shop.post("replace", {"rows": [{"sku": "=A", "qty": count}]}).status_code == 200
    assert (path.read_bytes(), (tmp_path / "private").read_text()) == (b"sku,qty\r\n'=A,2\r\n", "kept")


@pytest.mark.parametrize(("name", "cause"), [("../a", "slash"), ("..", "inside"), ("a" * 300, "too long")])
def test_a_message_cannot_steer_a_file_out_of_its_folder(shop, name, cause):
    assert cause in shop.post("write", {"name": name}).json()["detail"]


def test_a_later_attempt_does_not_write_again_what_the_partner_has_collected(shop, far_end):
    far_end.answer(503, 200)
    assert shop.post("write-then-call", {"id": 7}).status_code == 502
    (Directory.of(shop, "once").path / "7.json").unlink()
    assert shop.post("write-then-call", {"id": 7}).status_code == 200
    assert Directory.of(shop, "once").names() == []


def test_the_price_list_example_updates_the_erp_and_reports_a_bad_row(tenant, receiver):
    example = ROOT / "examples/price-list"
    tenant.config("ERP_URL", receiver.url)
    tenant.publish((example / "price-list.flow.md").read_text().replace("each: row", "each: row, settle: 10ms"))
    inbox = Directory.of(tenant, "prices")
    inbox.drop("prices.csv", (example / "prices.csv").read_bytes() + b"D,Oil,2,03/04/2027\nTotal,,1250.24,\n")
    receiver.wait_for(3)
    assert receiver.only("/prices/00420").json() == {
        "price": Decimal("12.50"),
        "from": "2027-03-04",
        "list": "prices.csv",
    }
    assert eventually(lambda: [name for name in inbox.names("rejected") if name[0] != "."]) == ["prices.csv-5.txt"]
    assert "csv.date" in (inbox.path / "rejected/prices.csv-5.txt").read_text()
