import pytest

from flows.language.expressions.compiled import Context
from flows.language.expressions.errors import ExpressionError
from tests.flows.language.scene import as_json, evaluate

INVOICE = """<i:Invoice xmlns:i="urn:invoice" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
  <i:ID>00420</i:ID><Lot>1e3</Lot><Note/><Due xsi:nil="true"/>
  <Line unit="kg"><Kind>a</Kind><Sum>0.10</Sum></Line>
  <Line unit="m"><Kind>b</Kind><Sum>0.20</Sum></Line>
  <Line><Kind>a</Kind><Sum>9</Sum></Line>
</i:Invoice>"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[$.Invoice.ID, $.Invoice.Lot, $.Invoice.Note, $.Invoice.No.Such]", '["00420","1e3","",null]'),
        ('$.Invoice.Line[*]["@unit"]', '["kg","m"]'),
        ("[$.Invoice.Line[1].Sum, $.Invoice.Line[7].Sum, $.Invoice.Line.Kind[*]]", '["0.20",null,["a","b","a"]]'),
        ("[$.Invoice != null, $.Invoice.Line == null, $.Invoice.Due == null]", "[true,false,true]"),
        ("[$.Invoice.No ?? 'a', $.Invoice.Due ?? 'b', $.Invoice.Note ?? 'c']", '["a","b",""]'),
        ("[$.Invoice.ID == '00420', 'b' in $.Invoice.Line.Kind, contains($.Invoice.ID, '42')]", "[true,true,true]"),
        ("sum($.Invoice.Line.Sum, x => number(x))", "9.30"),
        ("map(filter($.Invoice.Line, l => l.Kind == 'a'), l => {sum: l.Sum})", '[{"sum":"0.10"},{"sum":"9"}]'),
        ("map(values(group_by($.Invoice.Line, l => l.Kind)), g => g[*].Sum)", '[["0.10","9"],["0.20"]]'),
        ("[unique($.Invoice.Line.Kind), join($.Invoice.Line.Kind, '-')]", '[["a","b"],"a-b-a"]'),
        ("first(sort_by($.Invoice.Line, l => number(l.Sum), 'desc')).Sum", '"9"'),
    ],
)
def test_gives(text, expected):
    assert as_json(text, xml=INVOICE) == expected


@pytest.mark.parametrize("count", [0, 1, 2])
def test_children_are_a_list_however_many_there_are(count):
    xml = f"<box>{'<p>x</p>' * count}</box>"
    assert evaluate("{all: $.box.p[*], n: len($.box.p)}", xml=xml) == {"all": ["x"] * count, "n": count}
    assert len(evaluate("$.box.p", expect="list", xml=xml)) == count


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{kind: $.Invoice.Line.Kind}", "`$.Invoice.Line.Kind`: expected one <Kind>, found 3"),
        ("{line: $.Invoice.Line[0]}", "holds elements"),
        ("$.Invoice.ID == 420", "number()"),
        ("sum($.Invoice.Line.Sum)", "x => number(x)"),
    ],
)
def test_refuses_to_guess(text, words):
    with pytest.raises(ExpressionError) as raised:
        evaluate(text, xml=INVOICE)
    assert words in str(raised.value)


def test_an_assign_keeps_nodes_for_a_later_step():
    lines = evaluate("filter($.Invoice.Line, l => l.Kind == 'b')", expect="held", xml=INVOICE)
    assert evaluate("assigns.lines[*].Sum", assigns={"lines": lines}) == ["0.20"]


def test_xpath_uses_the_namespaces_of_the_flow():
    context = Context(namespaces={"inv": "urn:invoice"})
    assert evaluate("[xpath($, '//inv:ID'), xpath($, 'count(//Line)')]", xml=INVOICE, context=context) == ["00420", 3]
