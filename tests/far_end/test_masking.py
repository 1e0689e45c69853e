"""Secrets reach the far end, and nowhere else."""

import re
from base64 import b64encode
from hashlib import sha256
from urllib.parse import quote

import pytest

from tests.far_end.flow_text import call, fault, flow, step, subflow
from tests.far_end.receiver import Answer
from tests.support import eventually

SECRET, PASSWORD, EMAIL, SESSION = "s3cr3t/+Zq9 value", "hunter2-Vb7", "ioana@mail.example", "sid-81f3e0aa"
MESSAGE = {"id": EMAIL, "email": EMAIL, "password": PASSWORD, "note": f"mine is {PASSWORD}", "n": 9007199254740993}
KEYS = {"config": ["RECEIVER", "PASS"], "mask": ["email"], "log_level": "debug"}
LEAKY = {"query": {"p": "{{ ctx.PASS }}"}, "headers": {"X-Pass": "{{ ctx.PASS }}"}, "idempotency": "keyed"}
TELL = step("tell", "compose {said: error.body}", response_headers={"X-Said": "{{ error.body.header }}"})
NOTE = step("note", "assign kept = $.password", log="from {{ $.email }} with {{ ctx.PASS }}")


def echo(status):
    def answer(request):
        said = {"url": request.target, "header": request.header("x-pass")}
        return Answer(status, said, {"X-Echo": request.header("x-pass"), "Set-Cookie": f"sid={SESSION}"})

    return answer


def spellings(*values):
    return [form for value in values for form in (value, quote(value, safe=""), b64encode(value.encode()).decode())]


def stored(site):
    """The database as someone without the installation's key finds it."""
    if not site.database:
        return "".join(file.read_bytes().decode("latin-1") for file in site.home.glob("farend.sqlite3*"))
    tables = site.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return "".join(str(site.sql(f"SELECT * FROM {table}")) for (table,) in tables)


def admin_pages(site, *paths):
    script = "from django.contrib.auth.models import User; User.objects.create_superuser('reader', password='pw')"
    site.run("shell", "--command", script)
    login = f"{site.url}/admin/login/"
    form = {"username": "reader", "password": "pw", "csrfmiddlewaretoken": site.client.get(login).cookies["csrftoken"]}
    site.client.post(login, data=form)
    return "".join(site.client.get(f"{site.url}/admin/{path}").raise_for_status().text for path in paths)


@pytest.mark.database
def test_secrets_are_absent_from_replies_logs_pages_and_the_database(new_installation, receiver):
    site = new_installation(FAREND_LOG_LEVEL="DEBUG")
    server = site.start("run_all")
    tenant = site.tenant(receiver)
    tenant.config("PASS", SECRET, secret=True)
    waits = {"correlation_open": "{{ $.email }}", "correlation_deadline": "1h"}
    tenant.publish(
        flow("plain", NOTE, call("fails", **LEAKY), persist=["kept"], **KEYS),
        flow("handled", call("fails", **LEAKY), fault(TELL), **KEYS),
        flow("swallowed", call("fails", on_error="continue", **LEAKY), TELL, **KEYS),
        flow("quoting", step("stop", fail="no {{ $.password }} for {{ ctx.PASS }}"), mode="queue", **KEYS),
        flow(
            "resumable",
            call("works", into="a", **LEAKY, **waits),
            call("fails", **LEAKY),
            dedup_key="{{ $.id }}",
            **KEYS,
        ),
        flow("replayed", call("works", into="a", **LEAKY), step("done", "compose {}"), dedup_key="{{ $.id }}", **KEYS),
    )
    receiver.answer(echo(500), path="/fails")
    receiver.answer(echo(200), path="/works")

    names = ("plain", "handled", "swallowed", "resumable", "resumable", "replayed", "replayed", "quoting")
    answers = [tenant.post(f"{name}?api_key={tenant.key}", MESSAGE) for name in names]
    assert [answer.status_code for answer in answers] == [502, 502, 200, 502, 502, 200, 200, 202]
    for request in receiver.seen():
        assert (request.header("x-pass"), request.json()) == (SECRET, MESSAGE)
        assert request.target.endswith(quote(SECRET, safe=""))

    outcome = tenant.ended(answers[-1])
    ids = [row["id"] for row in tenant.journal()]
    places = {
        "replies": "".join(f"{answer.headers.raw}{answer.text}" for answer in answers) + str(outcome),
        "journal": "".join(site.run("journal", "show", each, "--json").stdout for each in ids),
        "dead letters": str(tenant.dead_letters("quoting")),
        "pages": admin_pages(site, "flows/delivery/", *(f"flows/delivery/{each}/change/" for each in ids)),
        "database": stored(site),
    }
    assert all("***" in text for text in places.values())
    assert "9007199254740993" in places["pages"]
    for place, text in (places | {"log": server.log}).items():
        found = [form for form in spellings(SECRET, PASSWORD, EMAIL, SESSION, tenant.key) if form in text]
        assert not found, (place, re.findall(f".{{0,80}}{re.escape(found[0])}", text)[:3])


def test_a_minimal_journal_keeps_sizes_but_no_body(tenant, receiver):
    tenant.publish(flow("quiet", call("quiet"), log_level="minimal"))
    row = tenant.show(tenant.post("quiet", {"plain": "visible"}))
    assert receiver.only().json() == {"plain": "visible"}
    assert (row["received"]["size"], row["calls"][0]["status"]) == (19, 200)
    assert "visible" not in str(row)


def test_a_password_in_an_address_is_sent_as_basic_and_masked(tenant, receiver):
    tenant.config("RECEIVER", receiver.url.replace("//", f"//ioana:{PASSWORD}@"))
    tenant.publish(flow("login", call("login")))
    row = tenant.show(tenant.post("login", {}))
    assert receiver.only().header("authorization") == "Basic " + b64encode(f"ioana:{PASSWORD}".encode()).decode()
    assert PASSWORD not in str(row)


def test_a_large_row_hides_a_value_that_only_its_cut_off_end_names(tenant, receiver):
    tenant.publish(flow("large", call("large")))
    filler = "a b " * 50_000
    plain = tenant.show(tenant.post("large", {"note": PASSWORD, "filler": filler}))
    named = tenant.show(tenant.post("large", {"note": PASSWORD, "filler": filler, "password": PASSWORD}))
    keyed = tenant.show(tenant.post("large", {"note": tenant.key, "filler": filler}))
    assert [body["note"] for body in receiver.bodies()] == [PASSWORD, PASSWORD, tenant.key]
    assert plain["calls"][0]["sent"]["sha256"] == sha256(receiver.seen()[0].body).hexdigest()
    assert plain["calls"][0]["sent"]["body"].encode() == receiver.seen()[0].body[:65536]
    assert PASSWORD not in str(named) and tenant.key not in str(keyed)


def test_a_callers_key_is_masked_where_a_proxy_has_copied_it_in_base64(tenant, receiver):
    tenant.publish(flow("copied", call("copied")))
    basic = b64encode(f"user:{tenant.key}".encode()).decode()
    for filler in ("", "a b " * 50_000):
        row = tenant.show(tenant.post("copied", {"filler": filler}, headers={"X-Original-Auth": f"Basic {basic}"}))
        assert "x-original-auth" in str(row) and basic[12:-4] not in str(row)


def test_a_masked_value_that_reaches_a_call_by_way_of_an_assign_is_masked(tenant, receiver):
    effects = ["http_egress", "kv_read", "kv_write"]
    stored_one = step("load", kv_get="login", into="saved"), call("in", "compose {p: assigns.saved.password}")
    forked = (
        step("note", "assign who = $.email"),
        step("forget", "compose {}"),
        step("later", "fork tell"),
        subflow("tell", call("told", "compose {to: assigns.who}")),
    )
    tenant.publish(
        flow("save", step("save", kv_put="login"), effects=effects),
        flow("use", *stored_one, effects=effects),
        flow("pass", *forked, mask=["email"]),
    )
    tenant.post("save", {"password": PASSWORD})
    [sent] = tenant.show(tenant.post("use", {}))["calls"]
    assert (sent["sent"]["body"], receiver.only().json()) == ('{"p":"***"}', {"p": PASSWORD})

    tenant.post("pass", {"email": EMAIL})
    assert receiver.wait_for(1, "/told")[0].json() == {"to": EMAIL}

    def forked_calls():
        return [each for row in tenant.journal("--flow", "pass") for each in tenant.show(row["id"])["calls"]]

    assert [each["sent"]["body"] for each in eventually(forked_calls)] == ['{"to":"***"}']
