import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from lxml import html

from flows.delivery.recording.record import ErrorRecord, Notes
from flows.models import Flow
from tenants.models import Tenant
from tests.flows.journal.rows import add_row
from tests.flows.publishing.flow_texts import SCHEMA, flow, library

pytestmark = pytest.mark.database

PUBLISH = "/admin/flows/flow/add/"
JOURNAL = "/admin/flows/delivery/"


@pytest.fixture(autouse=True)
def acme(db):
    return Tenant.objects.create(slug="acme")


def uploads(files):
    return [SimpleUploadedFile(name, text.encode()) for name, text in files.items()]


def page_of(response):
    assert response.status_code == 200
    return html.fromstring(response.text)


def test_an_error_is_shown_on_its_line_and_the_text_is_kept(admin_client):
    text = "\n" + flow("a", 'compose\nuper("<b>")')
    page = page_of(admin_client.post(PUBLISH, {"text": text}))
    [line] = page.xpath("//tr[.//p]")
    assert line.get("data-line") == "6"
    assert 'uper("<b>")' in line.text_content()
    assert "`upper`" in line.text_content()
    assert page.xpath("string(//textarea)") == "\n" + text
    assert not Flow.objects.exists()


def test_uploaded_flows_and_their_files_are_published_together(admin_client):
    files = {
        "a.flow.md": flow("a", "include\nlib", "schema: schemas/s.json"),
        "l.flow.md": library("lib"),
        "s.json": SCHEMA,
    }
    answer = admin_client.post(PUBLISH, {"uploads": uploads(files)}, follow=True)
    assert "Published acme/a v1" in answer.text
    version = Flow.objects.get(name="a").live
    assert (version.author, version.pins) == ("admin", {"lib": 1})
    stored = admin_client.get(f"/admin/flows/flowversion/{version.pk}/change/?download=schemas/s.json")
    assert stored.content == SCHEMA.encode()


def test_a_flow_is_found_by_part_of_its_name_in_any_case(admin_client, acme):
    Flow.objects.bulk_create(Flow(tenant=acme, name=name) for name in ("invoices", "refunds"))
    listed = page_of(admin_client.get("/admin/flows/flow/?q=VOICE")).xpath("string(//table[@id='result_list'])")
    assert "invoices" in listed and "refunds" not in listed


def test_one_upload_cannot_stand_for_two_files(admin_client):
    text = flow("a", front="schema: in/s.json\nresponse_schema: out/s.json")
    assert "could be" in admin_client.post(PUBLISH, {"text": text, "uploads": uploads({"s.json": SCHEMA})}).text


def test_editing_a_version_keeps_its_files(admin_client):
    admin_client.post(PUBLISH, {"text": flow("a", front="schema: s.json"), "uploads": uploads({"s.json": SCHEMA})})
    edit = f"{PUBLISH}?from={Flow.objects.get().live_id}"
    admin_client.post(edit, {"text": flow("a", "compose\n2", "schema: s.json")})
    version = Flow.objects.get().live
    assert (version.number, version.files.get().name) == (2, "s.json")


def test_an_empty_form_says_what_it_needs(admin_client):
    assert "Paste a flow" in admin_client.post(PUBLISH, {"uploads": uploads({"s.json": SCHEMA})}).text


def test_staff_who_belong_to_no_tenant_get_no_page(admin_client, client, django_user_model):
    admin_client.post(PUBLISH, {"text": flow("a")})
    published, row = Flow.objects.get(), add_row()
    client.force_login(django_user_model.objects.create_user("sam", is_staff=True))
    addresses = [PUBLISH, JOURNAL, "/admin/flows/flow/", f"/admin/flows/flow/{published.pk}/change/"]
    addresses += [
        f"/admin/flows/flowversion/{published.live_id}/change/",
        f"{JOURNAL}{row.id}/change/?download=received",
    ]
    assert {admin_client.get(address).status_code for address in addresses} == {200}
    assert {client.get(address).status_code for address in addresses} == {403}
    assert client.post(PUBLISH, {"text": flow("b")}).status_code == 403


def test_markup_in_a_body_or_a_key_stays_text(admin_client):
    markup = "</pre><marquee>x</marquee>"
    row = add_row(body=markup.encode(), content_type="text/html", dedup_key=markup)
    for address in (JOURNAL, f"{JOURNAL}{row.id}/change/"):
        page = page_of(admin_client.get(address))
        assert markup in page.text_content()
        assert not page.xpath("//marquee")
    saved = admin_client.get(f"{JOURNAL}{row.id}/change/?download=received")
    assert (saved.content, saved["Content-Type"]) == (markup.encode(), "application/octet-stream")


@pytest.mark.parametrize(("step", "linked"), [("work", True), ("of-a-library", False)])
def test_an_error_links_to_its_line_only_if_that_is_in_this_flow(admin_client, step, linked):
    admin_client.post(PUBLISH, {"text": flow("a")})
    row = add_row(notes=Notes(ErrorRecord("expression", "it broke", step, 3, [])))
    text = admin_client.get(f"{JOURNAL}{row.id}/change/").text
    assert "it broke" in text
    assert ("#L3" in text) == linked


def test_the_journal_pages_through_a_filter_without_counting(admin_client):
    for second in range(120):
        add_row(second, outcome="failed" if second % 2 else "delivered")
    with CaptureQueriesContext(connection) as queries:
        first = page_of(admin_client.get(f"{JOURNAL}?outcome=failed"))
    assert len(queries) < 10
    assert not any("COUNT(" in query["sql"] for query in queries)
    second = page_of(admin_client.get(JOURNAL + first.xpath("string(//a[.='Older']/@href)")))
    assert [len(page.xpath("//tbody/tr")) for page in (first, second)] == [50, 10]
