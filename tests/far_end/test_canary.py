"""Canaries, and moving the live version while messages arrive."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.far_end.flow_text import call, flow
from tests.far_end.receiver import Answer
from tests.support import eventually

CANARY = ("--canary", "20")


def orders(mark, **frontmatter):
    steps = call("send", f"compose {{ id: $.id, mark: {mark} }}", idempotency="keyed")
    return flow("orders", steps, **{"dedup_key": "{{ $.id }}"} | frontmatter)


def post_all(tenant, ids):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda number: tenant.post("orders", {"id": number}).status_code, ids))


def marks(receiver):
    return [(seen.json()["id"], seen.json()["mark"]) for seen in receiver.requests]


def versions(tenant):
    rows = tenant.installation.run("versions", f"{tenant.slug}/orders", "--json").rows()
    return {row["version"]: "live" if row["live"] else row["canary"] for row in rows}


def move(tenant, command):
    tenant.installation.run(command, f"{tenant.slug}/orders")
    tenant.installation.settle()


@pytest.mark.database
@pytest.mark.parametrize("mode", ["sync", "queue"])
def test_a_canary_gets_its_share_and_a_key_always_meets_one_version(tenant, receiver, mode):
    # The window is over before a key comes again, so each sending runs.
    shared = {"mode": mode, "dedup_window": "1ms"}
    tenant.publish(orders(1, **shared))
    assert "v2 is a canary for 20%" in tenant.publish(orders(2, **shared), arguments=CANARY).stdout
    post_all(tenant, range(400))
    eventually(lambda: len(tenant.journal("--outcome", "delivered", "--limit", 500)) == 400)
    first = dict(marks(receiver))
    assert 40 <= list(first.values()).count(2) <= 120  # 80, give or take five standard deviations
    assert (
        f"2        20       {list(first.values()).count(2)}"
        in tenant.installation.run("versions", f"{tenant.slug}/orders").stdout
    )

    receiver.forget()
    post_all(tenant, range(100))
    receiver.wait_for(100)
    assert dict(marks(receiver)) == {number: first[number] for number in range(100)}

    move(tenant, "promote")
    receiver.forget()
    post_all(tenant, range(1000, 1020))
    assert {seen.json()["mark"] for seen in receiver.wait_for(20)} == {2}
    assert versions(tenant) == {2: "live", 1: None}


@pytest.mark.database
def test_a_failing_canary_is_withdrawn_once_it_has_had_fifty_deliveries(tenant, receiver):
    site, name = tenant.installation, f"{tenant.slug}/orders"
    tenant.publish(orders(1))
    tenant.publish(orders(2), arguments=("--canary", "50"))
    receiver.answer(lambda request: Answer(400 if request.json()["mark"] == 2 else 200))
    assert post_all(tenant, range(200)).count(502) >= 50
    eventually(lambda: versions(tenant) == {2: None, 1: "live"}, what="the withdrawal")
    site.settle()
    assert set(post_all(tenant, range(200, 230))) == {200}
    assert "v2 was withdrawn" in site.run("versions", name).stdout
    assert "has no canary: v2 was withdrawn" in site.refused("promote", name)


@pytest.mark.database
def test_what_a_canary_may_change_and_what_ends_it(tenant):
    def refusal(text):
        return tenant.installation.refused("publish", tenant.write(text), *CANARY)

    assert "no live version" in refusal(orders(1))
    tenant.publish(orders(1))
    changes = {"auth": "public", "dedup_key": "{{ $.no }}", "correlation_key": "{{ $.id }}", "methods": ["PUT"]}
    problems = refusal(orders(2, **changes))
    assert all(f"a canary may not change `{name}`" in problems for name in changes)
    assert "from 1 to 99" in tenant.installation.refused("publish", tenant.write(orders(2)), "--canary", "100")

    tenant.publish(orders(2), arguments=CANARY)
    tenant.publish(orders(2), arguments=("--canary", "60%"))
    assert versions(tenant) == {2: 60, 1: "live"}
    move(tenant, "rollback")
    assert versions(tenant) == {2: None, 1: "live"}
    tenant.publish(orders(3), arguments=CANARY)
    tenant.publish(orders(4))
    assert versions(tenant) == {4: "live", 3: None, 2: None, 1: None}
    tenant.publish(orders(5), arguments=CANARY)
    move(tenant, "unpublish")
    assert set(versions(tenant).values()) == {None}


def test_publishing_and_rolling_back_under_load_fails_no_request(tenant, receiver):
    tenant.publish(orders(1))
    done = threading.Event()

    def send(first):
        answers = {}
        while not done.is_set():
            number = first + len(answers)
            answers[number] = tenant.post("orders", {"id": number}).status_code
        return answers

    def seen_again(mark):
        before = len(receiver.requests)
        eventually(lambda: mark in dict(marks(receiver)[before:]).values(), what=f"traffic on {mark}")

    with ThreadPoolExecutor(4) as pool:
        senders = [pool.submit(send, number * 10**6) for number in range(4)]
        try:
            tenant.publish(orders(2))
            seen_again(2)
            move(tenant, "rollback")
            seen_again(1)
            tenant.publish(orders(3), arguments=CANARY)
            seen_again(3)
            move(tenant, "promote")
            move(tenant, "rollback")
            seen_again(1)
        finally:
            done.set()
    answers = {number: status for sender in senders for number, status in sender.result().items()}
    assert set(answers.values()) == {200}
    assert sorted(number for number, _ in marks(receiver)) == sorted(answers)
