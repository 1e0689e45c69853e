import pytest

from flows.checking.lint import lint
from tests.flows.language.folder import HEAD, compiled, library, program_of
from tests.support import ROOT

BOOK = '## Step: book\naction: parcels.book\nidempotency_key: "{{ $.id }}"\nwith: { address: "{{ $.to }}" }\n'
TRACK = "## Step: track\naction: parcels.track\nwith: { id: P1 }\n"


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (BOOK.replace("parcels.", "parcles."), "did you mean `parcels`?"),
        (BOOK.replace(".book", ".bok"), "did you mean `book`?"),
        (BOOK.replace("address", "adress"), "no argument `adress`; did you mean `address`?"),
        (BOOK.replace("address", "door_code"), "needs `address` in `with`"),
        (BOOK.replace("{ address", "{ service: quick, address"), "this argument does not fit: service"),
        (BOOK.replace("{ address", "{ reference: a, address"), "give it as the step's `idempotency_key`"),
        (BOOK.replace('idempotency_key: "{{ $.id }}"\n', ""), "needs an `idempotency_key`"),
        (BOOK.replace('"{{ $.id }}"', "fixed"), "the same for every message"),
        (BOOK + "cache: run", "`cache` is for reads"),
        (BOOK + "method: PUT", "needs `endpoint`"),
        (BOOK + "effects: [http_egress]", "needs the effect `connector`"),
        (BOOK + "into: booking\nlog: '{{ assigns.booking.idd }}'", "did you mean `id`?"),
        (BOOK + "## Step: next\nlog: '{{ $.colour }}'", "no `colour` in $, only id"),
        (TRACK + "## Step: next\nlog: '{{ $.staet }}'", "did you mean `state`?"),
        (TRACK + 'idempotency_key: "{{ $.id }}"', "takes no key"),
        (TRACK + "```compose\n{}\n```", "takes its input from `with`"),
        ("requires: { parcels: 2 }\n" + TRACK, "unsupported: this needs parcels version 2.0.0"),
    ],
)
def test_a_mistake_in_an_action_step_is_refused(steps, message):
    (finding,) = compiled(HEAD + steps).findings
    assert message in finding.message


def test_a_path_is_free_where_the_manifest_does_not_settle_it():
    assert compiled(HEAD + TRACK + "log: '{{ $.custom.anything }}'").findings == []
    other = "## Step: other\n```assign\nbooking = {colour: 1}\n```\n## Step: show\nlog: '{{ assigns.booking.colour }}'"
    assert compiled(f"{HEAD}{BOOK}into: booking\n{other}").findings == []


def test_what_a_sensitive_argument_is_read_from_is_masked_also_through_a_library():
    booking = library("booking", "effects: [connector]\n" + BOOK.replace("{ a", '{ door_code: "{{ $.a.gate }}", a'))
    program = program_of(HEAD + "## Step: use\n```include\nbooking\n```", booking=booking)
    assert program.mask == ("door_code", "gate")


def test_lint_finds_a_manifest_in_a_connectors_folder_above_the_flow(tmp_path):
    for folder in ("flows/orders", "connectors/parcels"):
        (tmp_path / folder).mkdir(parents=True)
    flow = tmp_path / "flows/orders/main.flow.md"
    flow.write_text(HEAD + BOOK)
    assert "the catalog has no `parcels`" in lint([flow])[0].findings[0].message
    (tmp_path / "connectors/parcels/m.yaml").write_text((ROOT / "examples/book-parcel/manifest.yaml").read_text())
    assert lint([flow])[0].findings == []


@pytest.mark.parametrize(
    "setting", ["```assign\ncode = $.a.gate\nother = $.id\n```", "into: code\n```compose\n$.a.gate\n```"]
)
def test_and_by_way_of_assigns(setting):
    steps = f"## Step: first\n{setting}\n## Step: second\n```assign\nentry = assigns.code\n```\n"
    program = program_of(HEAD + steps + BOOK.replace("{ a", '{ door_code: "{{ assigns.entry }}", a'))
    assert program.mask == ("code", "door_code", "entry", "gate")
