import pytest

from flows.checking.checks import Publisher
from flows.delivery.runtime.versions import BrokenVersion, load_program
from flows.models import Flow, FlowVersion
from flows.publishing import publish as publishing
from flows.publishing.notices import stale_pins
from tenants import revision
from tenants.models import ConfigValue, Tenant
from tests.flows.publishing.flow_texts import SCHEMA, flow, library, writer

pytestmark = pytest.mark.database


def live():
    return dict(Flow.objects.values_list("name", "live__number"))


def warnings_of(outcomes):
    findings = [(outcome.candidate.key[1], finding) for outcome in outcomes for finding in outcome.candidate.findings]
    return [(name, finding.line, finding.message) for name, finding in findings if "idempotency" in finding.message]


def test_a_version_records_its_source_files_and_author(publish):
    text = flow("a", front="schema: s.json")
    before = revision.current()
    publish(text, files={"s.json": SCHEMA, "unused.txt": "x"})
    version = Flow.objects.get().live
    assert (version.number, version.source, version.author) == (1, text, "ana")
    assert {file.name: bytes(file.content) for file in version.files.all()} == {"s.json": SCHEMA.encode()}
    assert load_program(version.pk).schema is not None
    assert revision.current() > before


def test_a_version_cannot_be_changed(publish):
    [outcome] = publish(flow("a"))
    with pytest.raises(TypeError):
        outcome.version.save()


def test_the_same_content_changes_nothing_however_it_was_saved(publish):
    publish(flow("a"))
    before = revision.current()
    [again] = publish("\ufeff" + flow("a").replace("\n", "\r\n"))
    assert (again.new, live(), revision.current()) == (False, {"a": 1}, before)


def test_a_changed_file_makes_a_new_version(publish):
    publish(flow("a", front="schema: s.json"), files={"s.json": SCHEMA})
    publish(flow("a", front="schema: s.json"), files={"s.json": '{"type": "array"}'})
    assert live() == {"a": 2}


def test_one_bad_flow_holds_back_the_whole_batch(publish, refusal):
    publish(flow("a"))
    assert "b.flow.md:5:1:" in refusal(flow("a", "compose\n2"), flow("b", "compose\nnonsense(1)"))
    assert live() == {"a": 1}


def test_two_files_cannot_hold_one_flow(refusal):
    assert "is also in" in refusal(flow("a"), files={"copy.flow.md": flow("a")})


def test_flows_of_one_batch_include_and_call_each_other(publish):
    publish(flow("a", "call_flow\nb"), flow("b", "include\nc"), library("c", "include\nd"), library("d"))
    a, b = (Flow.objects.get(name=name).live for name in "ab")
    assert (a.calls, a.pins, b.pins) == (["b"], {}, {"c": 1, "d": 1})
    assert [load_program(version.pk).name for version in (a, b)] == ["a", "b"]


def test_a_library_stays_pinned_until_its_user_is_published_again(publish):
    def included_step():
        return load_program(Flow.objects.get(name="a").live_id).main[0].block.steps[0].name

    publish(flow("lib", front="library: true", keys="schema: s.json"), files={"s.json": SCHEMA})
    publish(flow("a", "include\nlib"))
    outcomes = publish(library("lib").replace("work", "other"))
    assert list(stale_pins(outcomes)) == ["acme/a keeps lib v1 until it is published again."]
    assert included_step().endswith("work")
    publish(flow("a", "include\nlib"))
    assert included_step().endswith("other")


def test_a_cycle_through_live_flows_is_refused(publish, refusal):
    publish(flow("a", "call_flow\nb"), flow("b", "call_flow\nc"), flow("c"))
    assert "cycle" in refusal(flow("c", "call_flow\na"))


def test_a_cycle_through_an_older_pinned_library_is_refused(publish, refusal):
    publish(flow("a", "include\nlib"), library("lib", "call_flow\nb"), flow("b"))
    publish(library("lib"))
    assert "cycle: b -> a -> b" in refusal(flow("b", "call_flow\na"))


def test_another_tenants_flow_is_out_of_reach(publish, refusal):
    Tenant.objects.create(slug="other")
    publish(flow("b", tenant="other"))
    assert "`b`" in refusal(flow("a", "call_flow\nb"), flow("b", tenant="other"))


def test_missing_config_is_refused_at_its_name_with_the_command_that_sets_it(acme, publish, refusal):
    text = flow("a", "compose\nctx.URL", front="config: [URL]")
    assert "a.flow.md:3:10: the config value `URL` is not set; `farend config set acme URL" in refusal(text)
    ConfigValue.objects.create(tenant=acme, name="URL")
    assert publish(text)[0].new


@pytest.mark.parametrize("slug", ["acme", "nobody"])
def test_an_outsider_learns_only_that_they_may_not_publish(refusal, slug):
    findings = refusal(flow("a", "include\nsecret", tenant=slug), publisher=Publisher("eve", {"other"}))
    assert findings.endswith(f"a.flow.md:2:9: eve may not publish for the tenant `{slug}`")
    assert "\n" not in findings


def test_a_publisher_who_is_overtaken_checks_again(publish, refusal, monkeypatch):
    publish(flow("a"), flow("b"))
    store = publishing.store

    def overtake(*arguments):
        monkeypatch.setattr(publishing, "store", store)
        publish(flow("b", "call_flow\na"))
        return store(*arguments)

    monkeypatch.setattr(publishing, "store", overtake)
    assert "cycle" in refusal(flow("a", "call_flow\nb"))
    assert live() == {"a": 1, "b": 2}


def test_a_version_that_no_longer_compiles_says_why(publish, settings):
    publish(flow("a", front="max_size: 100MiB"))
    settings.FAREND_HARD_LIMIT = 2**20
    with pytest.raises(BrokenVersion, match=r"acme/a v1 no longer compiles: a\.flow\.md:3:"):
        load_program(FlowVersion.objects.get().pk)


@pytest.mark.parametrize("front", ["mode: queue", "schedule: every 1h", 'dedup_key: "{{ $.id }}"'])
def test_an_unsafe_write_is_pointed_out_where_a_message_can_come_again(publish, front):
    [(name, line, message)] = warnings_of(publish(writer("a", front)))
    assert (name, line) == ("a", 5)
    assert "`work`" in message
    assert not warnings_of(publish(writer("a", front, "idempotency: keyed")))


def test_a_plain_proxy_gets_no_warning(publish):
    assert not warnings_of(publish(writer("a"), flow("b", "call_flow\na", "effects: [http_egress]")))


def test_a_forked_flows_write_is_pointed_out_whichever_is_published_last(publish):
    publish(writer("b"))
    [(name, _, message)] = warnings_of(publish(flow("a", "fork\nb", "effects: [http_egress]")))
    assert name == "a"
    assert "`work` of `b`" in message
    [(name, _, message)] = warnings_of(publish(writer("b", "description: changed")))
    assert name == "b"
    assert "`a` forks it" in message
