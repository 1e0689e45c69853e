from datetime import UTC

from hypothesis import given
from hypothesis import strategies as st

from flows.message import json, xml
from flows.message.storage import pack, unpack
from tests.flows.message.message_values import json_scalars, trees_of

instants = st.datetimes().map(lambda moment: moment.replace(tzinfo=UTC, fold=0))


@given(trees_of(json_scalars | st.binary() | st.dates() | instants))
def test_a_value_keeps_its_types(value):
    assert repr(unpack(pack(value))) == repr(value)


def test_a_number_keeps_its_spelling():
    numbers = b"[1e3,-0,12.50,0.0000001,9223372036854775808]"
    assert json.encode(unpack(pack(json.decode(numbers)))) == numbers


def test_nodes_can_still_be_walked():
    document = xml.parse('<a xmlns="urn:a" n="1"><b>x</b><b>y</b></a>')
    root = document.child("a")
    stored, elements, attribute, nothing = unpack(pack([document, root.child("b"), root.child("@n"), root.child("c")]))
    assert len(stored.child("a").child("b")) == 2
    assert [(item.element.tag, item.scalar()) for item in elements.items()] == [("{urn:a}b", "x"), ("{urn:a}b", "y")]
    assert (attribute.scalar(), len(nothing)) == ("1", 0)
