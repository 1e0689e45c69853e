"""XML, XSLT, CSV and schemas, from the door to the far end."""

import csv
import io
import json
import os
from xml.etree import ElementTree

XML = "application/xml"


def forwarding(name, block="", keys="", head=""):
    return (
        f"flow: {name}\neffects: [http_egress]\nconfig: [RECEIVER]\n{head}\n"
        f'## Step: send\nendpoint: "{{{{ ctx.RECEIVER }}}}/{name}"\n{keys}\n{block}\n'
    )


def compose(expression):
    return f"```compose\n{expression}\n```"


def arrival(tenant, receiver, flow, body, content_type):
    answer = tenant.post(flow, body, content_type=content_type)
    assert answer.status_code == 200, answer.text
    return receiver.requests[-1]


def test_stylesheets_give_their_published_results(tenant, receiver, shared_data):
    sheets = sorted((shared_data / "xslt").glob("*.xsl"))
    assert len(sheets) == 23
    flows = [forwarding(f"case-{n}", f"```xslt\n{sheet.name}\n```") for n, sheet in enumerate(sheets)]
    tenant.publish(*flows, files={sheet.name: sheet.read_bytes() for sheet in sheets})
    for n, sheet in enumerate(sheets):
        seen = arrival(tenant, receiver, f"case-{n}", sheet.with_suffix(".xml").read_bytes(), XML)
        assert seen.body == sheet.with_suffix(".out").read_bytes(), sheet.name


def test_a_body_that_is_not_xml_is_blamed_on_whoever_gave_it_to_the_stylesheet(tenant, receiver):
    sheet = '```xslt\n<out xsl:version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"/>\n```'
    made_here = forwarding("made", head=f"## Step: make\n{compose('{ a: 1 }')}", block=sheet)
    tenant.publish(forwarding("given", sheet), made_here)
    for body, content_type, cause in [
        (b"", XML, "this one is empty"),
        (None, None, "this one is empty"),
        (b'{"a":1}', "application/json", "this one is json"),
        (b'{"a":1}', XML, "not valid XML"),
        (b"hello", "text/plain", "not valid XML"),
    ]:
        refusal = tenant.post("given", body, content_type=content_type)
        assert refusal.status_code == 400 and cause in refusal.text, refusal.text
    assert tenant.post("made", b"<a/>", content_type=XML).status_code == 500
    assert not receiver.requests


def test_a_stylesheet_that_needs_a_missing_processor_is_refused_by_its_construct(tenant, shared_data, tmp_path):
    (tmp_path / "sitecustomize.py").write_text('import sys; sys.modules["saxonche"] = None')
    without_saxon = {"PYTHONPATH": os.pathsep.join([str(tmp_path), tenant.installation.env["PYTHONPATH"]])}
    files = {"ubl2ir.xslt": (shared_data / "einvoice" / "ubl2ir.xslt").read_bytes()}
    folder = tenant.write(forwarding("invoices", "```xslt\nubl2ir.xslt\n```"), files=files)
    refusal = tenant.installation.refused("publish", folder, env=without_saxon)
    assert "ubl2ir.xslt:17" in refusal and "exists()" in refusal and "`saxon` extra" in refusal


def test_tables_are_read_as_rows_of_text(tenant, receiver, shared_data):
    tables = sorted((shared_data / "csv-spectrum" / "csvs").glob("*.csv"))
    assert len(tables) == 11
    tenant.publish(forwarding("rows", compose("$")))
    for table in tables:
        expected = json.loads((table.parent.parent / "json" / f"{table.stem}.json").read_bytes())
        assert arrival(tenant, receiver, "rows", table.read_bytes(), "text/csv").json() == expected, table.name
    marked = arrival(tenant, receiver, "rows", b"\xef\xbb\xbfsku,qty\r\nA,1\r\n", "text/csv")
    assert marked.json() == [{"sku": "A", "qty": "1"}]


def test_a_written_table_reads_back_as_its_input(tenant, receiver):
    rows = [{'size "in"': "1;5", "note": "x\ny"}]
    writer = forwarding("write", compose('csv($, { separator: ";" })'), "content_type: text/csv")
    tenant.publish(writer, forwarding("read", compose("$")))
    written = arrival(tenant, receiver, "write", rows, "application/json")
    assert written.header("content-type") == "text/csv"
    assert list(csv.DictReader(io.StringIO(written.body.decode(), newline=""), delimiter=";")) == rows
    assert arrival(tenant, receiver, "read", written.body, "text/csv").json() == rows


def test_bank_messages_are_checked_against_their_xsd(tenant, receiver, shared_data):
    folder = shared_data / "iso20022"
    schemas = {"v2": "camt.053.001.02.xsd", "v8": "camt.053.001.08.xsd", "v4": "camt.054.001.04.xsd"}
    tenant.publish(
        *(forwarding(name, head=f"schema: {file}") for name, file in schemas.items()),
        files={file: (folder / file).read_bytes() for file in schemas.values()},
    )
    for sample in folder.glob("camt*.xml"):
        raw = sample.read_bytes()
        assert arrival(tenant, receiver, sample.name.split(".")[1], raw, XML).body == raw

    sound = (folder / "camt053.v2.minimal.xml").read_bytes()
    damaged = sound.replace(b"<CdtDbtInd>CRDT", b"<CdtDbtInd>MAYBE", 1)
    line = damaged[: damaged.index(b"MAYBE")].count(b"\n") + 1
    refusal = tenant.post("v2", damaged, content_type=XML)
    assert refusal.status_code == 400
    assert f"line {line}" in refusal.text and "MAYBE" in refusal.text
    assert len(receiver.requests) == 4


def test_invoices_become_json_with_their_amounts_as_written(tenant, receiver, shared_data):
    mapping = """{
      due: number(($.Invoice ?? $.CreditNote).LegalMonetaryTotal.PayableAmount),
      lines: map($.Invoice.InvoiceLine ?? $.CreditNote.CreditNoteLine, line => number(line.LineExtensionAmount))
    }"""
    tenant.publish(forwarding("invoices", compose(mapping)))
    samples = [path for path in (shared_data / "einvoice").iterdir() if path.suffix.lower() == ".xml"]
    assert len(samples) == 5
    for sample in samples:
        root = ElementTree.parse(sample).getroot()
        due = root.findtext("{*}LegalMonetaryTotal/{*}PayableAmount")
        lines = [line.findtext("{*}LineExtensionAmount") for line in root if line.tag.endswith("Line")]
        seen = arrival(tenant, receiver, "invoices", sample.read_bytes(), XML)
        assert seen.body.decode() == f'{{"due":{due},"lines":[{",".join(lines)}]}}'


def test_xml_text_stays_text(tenant, receiver):
    tenant.publish(forwarding("codes", compose("{ code: $.m.code, lot: $.m.lot }")))
    seen = arrival(tenant, receiver, "codes", "<m><code>00420</code><lot>1e3</lot></m>", XML)
    assert seen.body == b'{"code":"00420","lot":"1e3"}'


def test_a_loop_runs_once_for_each_child_be_there_none_one_or_two(tenant, receiver):
    tenant.publish("""
        flow: boxes
        effects: [http_egress]
        config: [RECEIVER]
        ## Step: each
        ```foreach
        over: $.box.p
        do: parcel
        ```
        ## Subflow: parcel
        ### Step: send
        endpoint: "{{ ctx.RECEIVER }}/{{ index }}"
        ```compose
        { p: $ }
        ```
    """)
    for children in ("", "<p>a</p>", "<p>b</p><p>c</p>"):
        assert tenant.post("boxes", f"<box>{children}</box>", content_type=XML).status_code == 200
    assert [(seen.path, seen.json()["p"]) for seen in receiver.requests] == [("/0", "a"), ("/0", "b"), ("/1", "c")]


def test_the_charset_is_obeyed_and_never_guessed(tenant, receiver):
    tenant.publish(forwarding("words", compose("{ word: $ }")))
    assert arrival(tenant, receiver, "words", b"\xba", "text/plain; charset=ISO-8859-2").json() == {"word": "ş"}
    assert arrival(tenant, receiver, "words", "ééé".encode(), "text/plain").json() == {"word": "ééé"}
    refusal = tenant.post("words", b"\xba", content_type="text/plain")
    assert (refusal.status_code, len(receiver.requests)) == (400, 2)
    assert "0xBA" in refusal.text


def test_a_file_and_its_fields_pass_from_one_form_to_another(tenant, receiver):
    tenant.publish(
        forwarding("upload", compose("{ title: upper($.title), scan: $.scan }"), "content_type: multipart/form-data"),
        forwarding("fields", compose("{ title: $.title, name: $.scan.filename, data: base64($.scan.content) }")),
        forwarding("form", compose("{ tag: $.tags, sum: $.sum }"), "content_type: application/x-www-form-urlencoded"),
    )
    scan = ("scan.bin", b"\x00\xff\r\n--", "application/octet-stream")
    assert tenant.post("upload", data={"title": "née"}, files={"scan": scan}).status_code == 200
    sent = receiver.only()
    fields = arrival(tenant, receiver, "fields", sent.body, sent.header("content-type"))
    assert fields.json() == {"title": "NÉE", "name": "scan.bin", "data": "AP8NCi0t"}
    form = arrival(tenant, receiver, "form", b'{"tags":["a&b","c"],"sum":1.50}', "application/json")
    assert form.body == b"tag=a%26b&tag=c&sum=1.50"
