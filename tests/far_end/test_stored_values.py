"""No update of a stored value is lost, and a value that is mostly read holds nobody up."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.far_end.flow_text import call, fault, flow, step, subflow
from tests.far_end.receiver import BUSY, Answer
from tests.support import eventually

pytestmark = pytest.mark.database
STORES = {"effects": ["http_egress", "kv_read", "kv_write"]}
QUEUE = {"mode": "queue", "queue_backoff": "10ms"}
LOOK = flow("look", step("get", kv_get="{{ $.key }}"), **STORES)
NOTE = step("note", "assign id = $.id")
COUNT = step("count", "assign n = (assigns.n ?? 0) + 1", kv_put="n", kv_value="{{ assigns.n }}")


def get(key="ids", name="ids"):
    return step(f"get-{name}", kv_get=key, into=name)


def extend(key="ids", name="ids", **keys):
    grown = f"assign {name} += assigns.id"
    return step(f"extend-{name}", grown, kv_put=key, kv_value=f"{{{{ assigns.{name} }}}}", **keys)


def sometimes(section):
    """A guard that always holds, so that Farend cannot know in advance that the value will be stored."""
    return section.replace("\n", "\nwhen: assigns.id != null\n", 1)


def stored(tenant, key="ids"):
    return tenant.post("look", {"key": key}).json()


def send_all(tenant, name, count, servers=(None,)):
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(lambda n: tenant.post(name, {"id": n}, server=servers[n % len(servers)]), range(count)))
    assert {answer.status_code for answer in answers} <= {200, 202}, [answer.text for answer in answers]
    left = f"SELECT 1 FROM flows_message WHERE tenant = '{tenant.slug}' AND due IS NOT NULL"
    eventually(lambda: not tenant.installation.sql(left), 60, "the queue to drain")
    assert tenant.dead_letters() == []


SEND = call("send", "compose {id: assigns.id}", into="sent")
UPDATES = {
    "plain": (NOTE, get(), extend()),
    "guarded": (NOTE, get(), sometimes(extend())),
    "write-between": (NOTE, get(), SEND, extend()),
    "guarded-write-between": (NOTE, get(), SEND, sometimes(extend())),
    "write-after": (NOTE, get(), extend(), SEND),
}


@pytest.mark.parametrize("mode", [QUEUE, {}], ids=["queued", "sync"])
def test_every_update_survives_on_several_nodes(new_installation, receiver, mode):
    site = new_installation()
    tenant = site.tenant(receiver)
    texts = {name: flow(name, *steps, **STORES, **mode) for name, steps in UPDATES.items()}
    tenant.publish(LOOK, *(text.replace('t: "ids"', f"t: {name}") for name, text in texts.items()))
    servers = [site.start(), site.start()]
    for name, steps in UPDATES.items():
        receiver.forget()
        count = 200 if name == "plain" else 40
        send_all(tenant, name, count, servers)
        assert sorted(stored(tenant, name)) == list(range(count)), name
        assert sorted(body["id"] for body in receiver.bodies()) == list(range(count)) * (SEND in steps), name


def test_no_two_messages_send_the_same_number_from_a_counter(tenant, receiver):
    tenant.publish(flow("number", get("n", "n"), call("send", "compose {n: assigns.n ?? 0}"), COUNT, **STORES, **QUEUE))
    receiver.answer(BUSY, 200, BUSY, 200)
    send_all(tenant, "number", 30)
    assert [body["n"] for body in receiver.bodies()] == [0, 0, 1, *range(1, 30)]


def test_the_wait_for_a_value_uses_up_neither_a_queued_messages_time_nor_its_attempts(tenant, receiver):
    keys = {"timeout": "2s", "queue_max_attempts": 1}
    tenant.publish(LOOK, flow("add", NOTE, get(), SEND, extend(), **STORES, **QUEUE, **keys))
    receiver.answer(Answer(delay=0.3))
    send_all(tenant, "add", 9)
    assert sorted(stored(tenant)) == sorted(body["id"] for body in receiver.bodies()) == list(range(9))


def test_a_retry_adds_to_the_value_as_it_is_by_then(tenant, receiver):
    steps = (NOTE, get(), SEND, call("then", "compose {id: assigns.id}"), sometimes(extend()))
    tenant.publish(LOOK, flow("add", *steps, **STORES, dedup_key="{{ $.id }}"))
    receiver.answer(400, 200, path="/then")
    assert [tenant.post("add", {"id": number}).status_code for number in (1, 2, 1)] == [502, 200, 200]
    assert (stored(tenant), receiver.bodies("/send")) == ([2, 1], [{"id": 1}, {"id": 2}])


def test_a_write_that_rests_on_a_value_which_has_changed_since_parks(tenant, receiver):
    send = call("send", "compose {after: assigns.ids}", into="sent")
    steps = (NOTE, get(), send, call("then"), sometimes(extend()))
    tenant.publish(LOOK, flow("add", *steps, **STORES, dedup_key="{{ $.id }}"))
    receiver.answer(400, 200, path="/then")
    assert [tenant.post("add", {"id": number}).status_code for number in (1, 2, 1)] == [502, 200, 409]
    assert (stored(tenant), len(receiver.seen("/send"))) == ([2], 2)


SHIP, TAKE = call("ship", into="sent"), step("take", kv_put="stock", kv_value="{{ assigns.stock - 1 }}")
IN_STOCK = {
    "guard": [each.replace("\n", "\nwhen: assigns.stock > 0\n", 1) for each in (SHIP, TAKE)],
    "route": [step("any", "route assigns.stock > 0 -> ship\nelse -> tell"), SHIP, TAKE + "next: tell\n"],
}


@pytest.mark.parametrize("steps", IN_STOCK.values(), ids=IN_STOCK)
def test_the_last_item_in_stock_is_shipped_once(tenant, receiver, steps):
    buy = flow("buy", get("stock", "stock"), *steps, step("tell", "compose {shipped: assigns.stock > 0}"), **STORES)
    tenant.publish(LOOK, buy, flow("fill", step("put", kv_put="stock", kv_value=1), **STORES))
    tenant.post("fill", {})
    receiver.answer(Answer(delay=0.3))
    with ThreadPoolExecutor(3) as pool:
        shipped = sorted(pool.map(lambda _: tenant.post("buy", {}).json()["shipped"], range(3)))
    assert (shipped, len(receiver.seen()), stored(tenant, "stock")) == ([False, False, True], 1, 0)


def test_flows_that_update_two_values_in_opposite_orders_both_finish(tenant):
    def both(name, first, second):
        steps = (NOTE, get(first, first), get(second, second), extend(first, first), extend(second, second))
        return flow(name, *steps, **STORES)

    tenant.publish(LOOK, both("one", "a", "b"), both("other", "b", "a"))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: send_all(tenant, name, 10), ["one", "other"]))
    assert sorted(stored(tenant, "a")) == sorted(stored(tenant, "b")) == sorted([*range(10)] * 2)


def test_branches_that_run_side_by_side_lose_no_update(tenant, receiver):
    each = step("each", "foreach over: $\ndo: one\nconcurrency: 4")
    tenant.publish(LOOK, flow("lines", each, subflow("one", NOTE, get(), SEND, extend()), **STORES))
    assert tenant.post("lines", [{"id": number} for number in range(8)]).status_code == 200
    assert stored(tenant) == sorted(body["id"] for body in receiver.bodies()) == list(range(8))


def numbered_lines(count):
    send = call("send", "compose {n: assigns.n ?? 0}", into="sent")
    each = step("each", "foreach over: $\ndo: one\nconcurrency: 3")
    return flow("lines", each, subflow("one", NOTE, get("n", "n"), send, count), **STORES, **QUEUE)


def test_no_two_branches_send_the_same_number_from_a_counter(tenant, receiver):
    tenant.publish(LOOK, numbered_lines(COUNT))
    assert tenant.ended(tenant.post("lines", [{"id": number} for number in range(4)]))["outcome"] == "delivered"
    assert ([body["n"] for body in receiver.bodies()], stored(tenant, "n")) == ([0, 1, 2, 3], 4)


def test_branches_that_have_sent_a_number_which_was_not_theirs_park(tenant, receiver):
    tenant.publish(LOOK, numbered_lines(sometimes(COUNT)))
    receiver.answer(Answer(hold=True))
    accepted = tenant.post("lines", [{"id": number} for number in range(3)])
    receiver.wait_for(3)
    receiver.release()
    assert (tenant.ended(accepted)["state"], stored(tenant, "n"), len(receiver.seen())) == ("parked", None, 3)


def test_branches_that_store_one_key_do_not_cut_the_fault_sequence_short(tenant, receiver):
    handler = fault(step("each", "foreach over: $\ndo: one\nconcurrency: 3")), fault(call("alert"))
    one = subflow("one", NOTE, get(), SEND, extend())
    tenant.publish(flow("lines", step("stop", fail="no"), *handler, one, **STORES))
    assert tenant.post("lines", [{"id": number} for number in range(6)]).status_code == 500
    assert (sorted(body["id"] for body in receiver.bodies("/send")), len(receiver.seen("/alert"))) == ([*range(6)], 1)


def test_a_plain_put_during_an_update_is_not_undone(tenant, receiver):
    reset = flow("reset", step("put", kv_put="ids", kv_value=["reset"]), **STORES)
    tenant.publish(LOOK, reset, flow("add", NOTE, get(), SEND, extend(), **STORES, **QUEUE))
    receiver.answer(Answer(hold=True))
    accepted = tenant.post("add", {"id": 1})
    receiver.wait_for(1)
    assert tenant.post("reset", {}).status_code == 200
    receiver.release()
    assert (tenant.ended(accepted)["outcome"], stored(tenant)) == ("delivered", ["reset"])


@pytest.mark.parametrize("stores_last", [False, True])
def test_readers_of_a_cached_value_run_side_by_side(tenant, receiver, stores_last):
    log_in = call("login", into="fresh").replace("\n", "\nwhen: assigns.cached == null\n", 1)
    keep = step("keep", kv_put="token", kv_value="{{ assigns.fresh }}").replace(
        "\n", "\nwhen: assigns.fresh != null\n", 1
    )
    use = call("use", "compose {id: $.id, token: assigns.cached ?? assigns.fresh}", into="used")
    steps = (log_in, use, keep) if stores_last else (log_in, keep, use)
    tenant.publish(flow("cached", get("token", "cached"), *steps, **STORES, **QUEUE))
    receiver.answer(lambda request: Answer(body={"at": request.time}, delay=0.1), path="/login")
    send_all(tenant, "cached", 10)
    assert sorted(body["id"] for body in receiver.bodies("/use")) == list(range(10))

    receiver.forget()
    receiver.answer(Answer(hold=True))
    accepted = [tenant.post("cached", {"id": number}) for number in range(10)]
    assert {request.path for request in receiver.wait_for(10)} == {"/use"}
    receiver.release()
    assert {tenant.ended(each)["outcome"] for each in accepted} == {"delivered"}


def test_the_value_that_a_killed_node_held_is_free_after_its_lease(new_installation, receiver):
    site = new_installation(FAREND_LEASE=1)
    tenant = site.tenant(receiver)
    tenant.publish(LOOK, flow("add", NOTE, get(), call("send", method="PUT"), extend(), **STORES, **QUEUE))
    receiver.answer(Answer(hold=True), 200)
    node = site.start()
    accepted = [tenant.post("add", {"id": number}) for number in range(3)]
    receiver.wait_for(1)
    node.kill()
    site.start()
    assert {tenant.ended(each)["outcome"] for each in accepted} == {"delivered"}
    assert sorted(stored(tenant)) == [0, 1, 2]


@pytest.mark.parametrize(("refusal", "state", "watermark"), [(400, "dead", None), (BUSY, "done", 3)])
def test_a_swallowed_error_that_keeps_a_value_from_being_stored_fails_the_delivery(
    tenant, receiver, refusal, state, watermark
):
    steps = step("each", "foreach over: $\ndo: one"), step("mark", kv_put="last-sync", kv_value=3)
    tenant.publish(LOOK, flow("sync", *steps, subflow("one", call("send", on_error="continue")), **STORES, **QUEUE))
    receiver.answer(200, refusal, 200)
    accepted = tenant.post("sync", [1, 2, 3])
    assert (tenant.ended(accepted)["state"], stored(tenant, "last-sync")) == (state, watermark)
    assert receiver.bodies() == [1, 2, 3] + [2] * (state == "done")
    [failed] = tenant.journal("--outcome", "failed")
    assert "`last-sync` cannot be stored, since `each[1]/send` failed" in tenant.show(failed["id"])["error"]["message"]
