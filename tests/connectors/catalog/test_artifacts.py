import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors.catalog.artifacts import Refused, load_bundle, read_artifact
from connectors.catalog.compatibility import breaks
from connectors.catalog.sources import FileCatalog
from connectors.connection import ConnectionView
from connectors.wire import NotAllowed
from flows.language.catalog.lookup import Unsupported
from flows.language.steps import ErrorTable
from tests.support import ROOT

MANIFEST, BINDING = ((ROOT / f"examples/book-parcel/{name}.yaml").read_text() for name in ("manifest", "binding"))
PACKAGE = """package: 1
namespace: tax
version: 1.0.0
filters:
  vat: "(net, rate) => round(net * rate, 2)"
fixtures: [{ filter: vat, arguments: [10, 0.19], gives: 1.90 }]
"""


def read(manifest=MANIFEST, binding=None):
    return read_artifact("m.yaml", manifest, [("b.yaml", binding, {}.get)] if binding else [])


def changed(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


def assert_blamed(text, old, new, message, read):
    """`^` in `new` marks where the error must point."""
    marked = changed(text, old, new)
    before = marked[: marked.index(new) + new.index("^")]
    with pytest.raises(Refused) as refused:
        read(changed(text, old, new.replace("^", "", 1)))
    place = (str(before.count("\n") + 1), str(len(before) - before.rfind("\n")))
    assert {tuple(line.split(":")[1:3]) for line in refused.value.lines} == {place}, refused.value
    assert message in str(refused.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version: 1.2.0", "version: ^1.2", "three numbers"),
        ("idempotency: keyed", "idempotency: ^keyd", "did you mean `keyed`"),
        ("effects: write", "^efects: write", "did you mean `effects`"),
        ("sensitive: true", "^sensitve: true", "did you mean `sensitive`"),
        ("maxLength: 200", "^maxLenght: 200", "did you mean `maxLength`"),
        ("door_code: { type: string", "door_code: { type: ^text", "not one of string"),
        ('$ref: "#/schemas/parcel"', '$ref: ^"#/schemas/parcl"', "did you mean `parcel`"),
        ('$ref: "#/schemas/parcel"', '$ref: ^"parcel.json"', "#/schemas/NAME"),
        ("input: reference", "input: ^referense", "did you mean `reference`"),
        ("{ type: string, enum: [slow, fast]", "^{ type: string, enum: [fast]", "the default does not fit"),
        ("class: fatal", "class: ^bad", "expected `retryable`"),
        ("type: bearer", "type: bearer, ^token: abc", "not a key"),
        ("sensitive: true", "sensitive: true, ^default: x", "carries no secret"),
        ("region: {", "api_token: ^{", "looks like a credential"),
        ("effects: write", "^deterministic: true", "effects: read"),
        ("delivery_id: event", "delivery_id: ^serial", "the output has no `serial`"),
        ("output: { id: P1 }", "output: ^{ id: 1 }", "does not fit"),
    ],
)
def test_a_mistake_in_a_manifest_is_named_at_its_place(old, new, message):
    assert_blamed(MANIFEST, old, new, message, read)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("connector: parcels", "connector: ^post", "that of `parcels`"),
        ("book: {", "^bok: {", "did you mean `book`"),
        ("input.id", "^input.idd", "did you mean `id`"),
        ("input.id", "^ctx.ID", "does not exist here"),
        ("input.id", "^uuid()", "the same each time"),
        ("connection.region", "^connection.token", "not a field"),
        ("connection.region", "^input.id", "could choose the host"),
        ('base_url: "https://', 'base_url: ^"https://me:pw@', "no user, password"),
        ("method: POST", "headers: { ^Authorization: Bearer abc }, method: POST", "carries no credential"),
        ("method: GET", "method: ^DELETE", "only reads"),
        ('url: "https://eu', 'url: ^"https://us', "the request's url is"),
        ("output: { id: P/1, state: moving", "output: ^{ id: P/1, state: booked", "the result is"),
    ],
)
def test_a_mistake_in_a_binding_is_named_at_its_place(old, new, message):
    assert_blamed(BINDING, old, new, message, lambda text: read(MANIFEST, text))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("gives: 1.90", "gives: ^1.91", "gives 1.90"), ("net * rate", "net * ^ctx.RATE", "sees only its arguments")],
)
def test_a_mistake_in_a_package_is_named_at_its_place(old, new, message):
    assert_blamed(PACKAGE, old, new, message, read)


def test_an_omitted_promise_is_the_weakest():
    action = read("manifest: 1\nconnector: a\nversion: 1.0.0\nactions: { go: {} }").manifest.actions["go"]
    assert (action.effects, action.idempotency, action.dry_run) == ("write", "none", "suppress")
    assert (action.deterministic, action.validated_output, action.retry.attempts) == (False, False, 1)
    assert action.errors.classify("400") is None


def test_the_narrowest_code_decides():
    table = ErrorTable({"5xx": "retryable", "50x": "unknown", "501": "fatal"})
    assert [table.classify(code) for code in ("501", "502", "599", "404")] == ["fatal", "unknown", "retryable", None]


def test_the_digest_follows_the_content_and_not_its_spelling():
    respelled = "\ufeff# Ours.\r\n" + changed(MANIFEST, "manifest: 1\n", "").replace("\n", "\r\n") + "manifest: 1"
    assert read(respelled).digest == read().digest != read(changed(MANIFEST, "200", "201")).digest


def test_a_bundle_gives_the_same_connector_back():
    entry = read(MANIFEST, BINDING)
    loaded = load_bundle(entry.bundle)
    assert loaded.digest == entry.digest
    assert breaks(entry.content, loaded.content) == breaks(loaded.content, entry.content) == []
    request = loaded.binding().request("track", {"id": "7"}, ConnectionView("parcels", fields={"region": "ro"}))
    assert request.url == "https://ro.parcels.example/v1/parcels/7"


def test_a_field_in_the_host_is_only_one_label():
    connection = ConnectionView("parcels", fields={"region": "other.example/"})
    with pytest.raises(NotAllowed, match="one label"):
        read(MANIFEST, BINDING).binding().request("track", {"id": "7"}, connection)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("    idempotency: inherent\n", "", "`idempotency` changes from inherent to none"),
        ("    idempotency_input: reference\n", "", "`idempotency_input` changes"),
        ("effects: read", "effects: write", "`effects` weakens"),
        ("    validated_output: true\n", "", "`validated_output` is no longer promised"),
        ("429: { class: retryable }, ", "", "changes 429 from retryable to fatal"),
        ("4xx: {", "409: unknown, 4xx: {", "changes 409 from fatal to unknown"),
        ("attempts: 3", "attempts: 2", "`retry` falls"),
        ("type: bearer", "type: basic", "`auth` changes"),
        ("title: Book a parcel", "scopes: [write]", "new scope `write`"),
        ("default: eu", "required: true", "`region` is newly required"),
        ("  track:", "  trace:", "the action `track` is removed"),
        ("maxLength: 200", "maxLength: 100", "`input.address` narrows its `maxLength`"),
        ("[slow, fast]", "[slow]", "`input.service` narrows its `enum`"),
        ("default: slow", "default: fast", "changes its `default`"),
        (", sensitive: true", "", "no longer `sensitive`"),
        ("      door_code:", "      gate_code:", "`input.door_code` is removed"),
        ("id: { type: string, required: true }\n    output", "id: { type: integer }\n    output", "narrows its `type`"),
        ("      service: {", "      kg: { required: true }\n      service: {", "`input.kg` is newly required"),
        ("required: [id, state]", "required: [id]", "`output.state` is no longer required"),
        ("moving, arrived", "moving, arrived, lost", "`output.state` weakens its `enum`"),
        ("delivery_id: event", "", "`delivery_id` changes"),
        ("binds: move", "binds: step", "`binds` changes"),
    ],
)
def test_a_change_that_could_break_a_flow_is_named(old, new, reason):
    plain = re.sub(r"(?s)fixtures:.*", "", MANIFEST)
    assert any(reason in each for each in breaks(read(plain).content, read(changed(plain, old, new)).content))


@pytest.mark.parametrize("promise", ["dry_run: simulate", "deterministic: true"])
def test_a_promise_may_be_added_but_not_taken_back(promise):
    stronger = read(changed(MANIFEST, "title: Track a parcel", promise)).content
    assert breaks(read().content, stronger) == []
    assert promise.partition(":")[0] in breaks(stronger, read().content)[0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("maxLength: 200", "maxLength: 300"),
        ("[slow, fast]", "[slow, fast, drone]"),
        ("      service: {", "      kg: { type: number }\n      service: {"),
        ("      custom: {", "      eta: { type: string }\n      custom: {"),
        ("errors: { 404:", "errors: { 410: fatal, 404:"),
        ("  track:", "  cancel: {}\n  track:"),
    ],
)
def test_optional_things_may_be_added(old, new):
    assert breaks(read().content, read(changed(MANIFEST, old, new)).content) == []


@settings(max_examples=60)
@given(st.data(), st.sampled_from(["", "[]", "{}", "7", "null", "true", "[a, {}]", "{a: b}", "{type: 1}", "'{{'"]))
def test_any_wrong_value_is_refused_in_words(data, junk):
    texts = [MANIFEST, BINDING]
    which = data.draw(st.integers(0, 1))
    value = data.draw(st.sampled_from(list(re.finditer(r"(?<=: )(?:\{[^{}]*\}|\[[^\]]*\]|[\w.]+)", texts[which]))))
    texts[which] = texts[which][: value.start()] + junk + texts[which][value.end() :]
    try:
        entry = read(*texts)
    except Refused as refused:
        assert all(re.match(r"[mb]\.yaml:\d+:\d+: \S", line) for line in refused.lines)
    else:
        assert load_bundle(entry.bundle).digest == entry.digest


def in_folder(folder, manifest, binding):
    (folder / "m.yaml").write_bytes(manifest.encode())
    (folder / "b.yaml").write_bytes(binding.encode())
    return FileCatalog([folder]).newest("parcels")


def test_a_directory_finds_files_whose_lines_end_in_carriage_returns(tmp_path):
    assert list(in_folder(tmp_path, MANIFEST.replace("\n", "\r"), BINDING.replace("\n", "\r")).bindings) == ["http"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("binding: 1", "binding:\u00a01", "b.yaml:1:9: found the invisible character U\\+00A0"),
        ("connector: parcels", "connector: Parcels", "b.yaml:2:12: .*found `Parcels`"),
    ],
)
def test_a_slip_in_the_first_lines_is_reported_and_does_not_hide_the_file(tmp_path, old, new, message):
    with pytest.raises(Unsupported, match=message):
        in_folder(tmp_path, MANIFEST, changed(BINDING, old, new))
