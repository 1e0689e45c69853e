import pytest
from lxml import html

from flows.checking.checks import Publisher
from flows.checking.sources import FlowFile
from flows.models import Flow
from flows.publishing import publish as publishing
from flows.publishing.publish import publish
from tenants.models import Member, Tenant
from tests.flows.publishing.flow_texts import flow, library

pytestmark = pytest.mark.database

FORM = "/admin/flows/flow/add/"


def published(text, canary=None):
    return publish([FlowFile("a.flow.md", text, lambda name: None)], Publisher("ana"), canary)[0].version


@pytest.fixture
def version(db):
    Tenant.objects.create(slug="acme")
    Tenant.objects.create(slug="other")
    return published(flow("a"))


@pytest.fixture
def member(version, client, django_user_model):
    user = django_user_model.objects.create_user("bo", is_staff=True)
    client.force_login(user)
    return Member.objects.create(tenant=version.flow.tenant, user=user, role="publisher")


def address(version):
    return f"/admin/flows/flowversion/{version.pk}/edit/"


def post(client, version, **body):
    return client.post(address(version), body, content_type="application/json")


def live_source(name="a"):
    return Flow.objects.get(tenant__slug="acme", name=name).live.source


def test_only_a_publisher_of_the_tenant_may_edit(client, version, member):
    foreign = published(flow("a", tenant="other"))
    assert client.get(address(version)).status_code == 200
    assert post(client, version, text=1).status_code == 400
    assert post(client, foreign, text="", request={}).status_code == 404
    member.role = "operator"
    member.save()
    client.force_login(member.user)
    assert client.get(address(version)).status_code == 403
    assert post(client, version, text=flow("a", "compose\n2"), publish=True, known=[version.pk]).status_code == 403


def test_naming_another_tenant_shows_and_changes_nothing_of_it(client, version, member):
    published(flow("lib", front="library: true", tenant="other"))
    [finding] = post(client, version, text=flow("a", "include\nlib", tenant="other"), request={}).json()["findings"]
    assert "there is no library `lib`" in finding["message"]
    [finding] = post(client, version, text=flow("lib", tenant="other"), publish=True).json()["findings"]
    assert finding["message"] == "bo may not publish for the tenant `other`"


def test_a_library_that_went_live_after_the_version_is_found(client, version, member):
    published(library("lib"))
    assert post(client, version, text=flow("a", "include\nlib"), request={}).json()["findings"] == []


@pytest.mark.parametrize(("name", "news"), [("a", "has gone live since you opened"), ("b", "is another flow")])
def test_someone_elses_version_is_replaced_only_knowingly(client, version, member, name, news):
    theirs, mine = published(flow(name, "compose\n2")), flow(name, "compose\n3")
    moved = post(client, version, text=mine, publish=True, known=[version.pk]).json()["moved"]
    assert news in moved["losses"][0]["message"] and "by ana" in moved["losses"][0]["message"]
    assert live_source(name) == theirs.source
    assert "location" in post(client, version, text=mine, publish=True, known=moved["known"]).json()
    assert live_source(name) == mine


def test_a_version_that_goes_live_while_the_gate_checks_is_not_replaced(client, version, member, monkeypatch):
    theirs = flow("a", "compose\n2")

    def overtake(*_):
        monkeypatch.undo()
        published(theirs)

    monkeypatch.setattr(publishing, "add_notices", overtake)
    answer = post(client, version, text=flow("a", "compose\n3"), publish=True, known=[version.pk]).json()
    assert "has gone live since you opened" in answer["moved"]["losses"][0]["message"]
    assert live_source() == theirs


def test_an_unpublished_flow_goes_live_again_only_knowingly(client, version, member):
    Flow.objects.update(live=None)
    moved = post(client, version, text=flow("a"), publish=True, known=[version.pk]).json()["moved"]
    assert "has been unpublished" in moved["losses"][0]["message"]
    assert "location" in post(client, version, text=flow("a"), publish=True, known=moved["known"]).json()


@pytest.mark.parametrize("while_checking", [False, True])
def test_a_canary_is_ended_only_knowingly(client, version, member, monkeypatch, while_checking):
    def start(*_):
        monkeypatch.undo()
        published(flow("a", "compose\n2"), canary=20)

    if while_checking:
        monkeypatch.setattr(publishing, "add_notices", start)
    else:
        start()
    mine = flow("a", "compose\n3")
    moved = post(client, version, text=mine, publish=True, known=[version.pk]).json()["moved"]
    assert ["canary for 20%" in loss["message"] for loss in moved["losses"]] == [True]
    assert (live_source(), Flow.objects.get().canary.number) == (version.source, 2)
    assert "location" in post(client, version, text=mine, publish=True, known=moved["known"]).json()
    assert (live_source(), Flow.objects.get().canary) == (mine, None)


def submit(client, page, text):
    form = html.fromstring(page.text).get_element_by_id("publication")
    return client.post(f"{FORM}?{page.request.get('QUERY_STRING', '')}", dict(form.form_values()) | {"text": text})


@pytest.mark.parametrize("query", ["", "?from={}"])
@pytest.mark.parametrize(
    ("change", "news"),
    [
        (lambda: published(flow("a", "compose\n2")), "by ana, has gone live since you opened"),
        (lambda: published(flow("a", "compose\n2"), canary=20), "canary for 20%"),
        (lambda: Flow.objects.update(live=None), "has been unpublished"),
    ],
)
def test_the_form_undoes_a_change_only_knowingly(client, version, member, query, change, news):
    page, mine = client.get(FORM + query.format(version.pk)), flow("a", "compose\n3")
    change()
    before = list(Flow.objects.values("live", "canary"))
    warning = submit(client, page, mine)
    assert news in warning.text and "Publish anyway" in warning.text
    assert list(Flow.objects.values("live", "canary")) == before
    assert (submit(client, warning, mine).status_code, live_source()) == (302, mine)


def test_the_form_asks_nothing_about_other_flows_and_tells_nothing_of_other_tenants(client, version, member):
    foreign = published(flow("a", tenant="other"))
    page = client.get(FORM)
    assert html.fromstring(page.text).get_element_by_id("id_known").value == str(version.pk) != str(foreign.pk)
    published(flow("b"))
    published(flow("a", "compose\n2", tenant="other"))
    assert "gone live" not in submit(client, page, flow("a", tenant="other")).text
    assert submit(client, page, flow("a", "compose\n3")).status_code == 302
