from concurrent.futures import ThreadPoolExecutor

import pytest

READINGS = """
    ---
    flow: readings
    effects: [http_egress]
    config: [RECEIVER]
    dedup_key: "{{ $.messageId }}"
    queue_max_attempts: 5
    mask: [email]
    ---

    ## Step: check
    ```validate
    $.id != null          | "a meter id is required"    | syntactic
    $.reading.value >= 0  | "a reading is never negative" | semantic
    ```

    ## Step: bill
    > Billing wants the owner in capitals.
    endpoint: "{{ ctx.RECEIVER }}/meters/{{ $.id }}"
    idempotency: keyed
    ```compose
    { meter: $.id, kwh: $.reading.value, owner: upper($.customer.name) }
    ```

    ## Fault: explain
    ```ntd json
    { "problem": "{{ error.message }}", "step": {{ error.step }} }
    ```

    ## Test: a reading reaches billing
    config: { RECEIVER: "https://billing.example" }
    send: { messageId: a1, id: M7, reading: { value: 12.50 }, customer: { name: Ioana } }
    answers: { bill: { status: 201, body: { ok: true } } }
    expect_sent: { bill: { url: "https://billing.example/meters/M7", body: { meter: M7, kwh: 12.50, owner: IOANA } } }
    expect_status: 200
"""
READING = '{"messageId":"a1","id":"M7","reading":{"value":12.50},"customer":{"name":"Ioana"}}'


def sends(text):
    return f"""
        flow: sender
        effects: [http_egress]
        config: [RECEIVER]
        ## Step: send
        endpoint: "{{{{ ctx.RECEIVER }}}}/{text}"
    """


@pytest.mark.parametrize("text", [READINGS, READINGS.replace("    ---\n", "")], ids=["with rules", "without rules"])
def test_a_published_flow_delivers(tenant, receiver, text):
    tenant.publish(text)
    assert tenant.post("readings", READING).status_code == 200
    request = receiver.only()
    assert (request.path, request.body) == ("/meters/M7", b'{"meter":"M7","kwh":12.50,"owner":"IOANA"}')


@pytest.mark.database
def test_a_running_server_follows_publications_rollbacks_and_withdrawals(installation, tenant, receiver):
    def after(*command):
        installation.run(*command)
        installation.settle()
        return tenant.post("sender", {}).status_code

    address = f"{tenant.slug}/sender"
    statuses = [after("publish", tenant.write(sends(text))) for text in ("one", "two")]
    statuses += [after("rollback", address), after("unpublish", address), after("rollback", address, "--to", 2)]
    assert statuses == [200, 200, 200, 404, 200]
    assert [request.path for request in receiver.seen()] == ["/one", "/two", "/one", "/two"]
    assert [row["version"] for row in tenant.journal()] == [2, 1, 2, 1]
    versions = installation.run("versions", address, "--json").rows()
    assert [(row["version"], row["live"]) for row in versions] == [(2, True), (1, False)]


def test_each_kind_of_mistake_is_refused_by_name_and_the_live_version_stays(installation, tenant, receiver):
    mistakes = {
        "`js` block is refused": "## Step: s\n```js\nreturn 1\n```",
        "date_format": "## Step: s\n```ntd text\nat {{ now() }}\n```",
        "http_egress": "## Step: s\nendpoint: https://far.example/",
        f"farend config set {tenant.slug} ABSENT": "config: [ABSENT]\n## Step: s\n```compose\nctx.ABSENT\n```",
        "host": 'effects: [http_egress]\n## Step: s\nendpoint: "https://{{ $.where }}/x"',
    }
    tenant.publish(sends("live"))
    for name, text in mistakes.items():
        first_line = installation.refused("publish", tenant.write(f"flow: sender\n{text}\n")).splitlines()[0]
        assert "sender.flow.md:" in first_line
        assert name in first_line
    stranger = tenant.write(files={"x.flow.md": "flow: x\ntenant: nobody\n## Step: s\n```compose\n1\n```\n"})
    assert "x.flow.md:2:9: the tenant `nobody` is not registered" in installation.refused("publish", stranger)
    installation.settle()
    tenant.post("sender", {})
    assert receiver.only().path == "/live"


@pytest.mark.database
def test_publishers_at_once_each_get_a_version_and_equal_content_gets_one(installation, tenant):
    def publish_all(texts):
        folders = [tenant.write(sends(text)) for text in texts]
        with ThreadPoolExecutor(len(folders)) as threads:
            list(threads.map(lambda folder: installation.run("publish", folder, real=True), folders))
        return [row["version"] for row in installation.run("versions", f"{tenant.slug}/sender", "--json").rows()]

    assert publish_all("aaa") == [1]
    assert publish_all("bcd") == [4, 3, 2, 1]


def test_lint_needs_no_installation_and_makes_none(new_installation, tmp_path):
    fresh = new_installation(migrated=False)
    path = tmp_path / "a.flow.md"
    path.write_text("flow: a\ntenant: acme\n## Step: s\n```compose\nuper($.a)\n```\n")
    assert fresh.refused("lint", path).startswith(f"{path}:5:1: ")
    path.write_text(path.read_text().replace("uper", "upper"))
    assert fresh.run("lint", path).stdout == "No errors in 1 flow.\n"
    assert not fresh.home.exists()


@pytest.mark.database
def test_the_journal_commands_show_what_the_far_end_was_sent_and_answered(installation, tenant, receiver):
    tenant.publish(READINGS)
    tail = installation.start("journal", "tail", "--tenant", tenant.slug, "--json")
    try:
        ids = []
        for body in (READING, '{"messageId":"a2"}'):
            ids.append(tenant.post("readings", body).headers["Farend-Delivery-Id"])
            tail.wait_for(ids[-1])
    finally:
        tail.kill()
    assert [row["id"] for row in tenant.journal("--key", "a1")] == ids[:1]
    assert [row["id"] for row in tenant.journal("--outcome", "rejected", "--since", "1h")] == ids[1:]
    [call] = tenant.show(ids[0])["calls"]
    assert (call["sent"]["body"].encode(), call["answered"]["body"]) == (receiver.only().body, '{"ok":true}')
    assert receiver.only().body.decode() in installation.run("journal", "show", ids[0]).stdout
    assert "a meter id is required" in installation.run("journal", "show", ids[1]).stdout
