import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from flows.message import soap, xml
from flows.message.errors import MessageError
from flows.message.soap import SOAP_11, SOAP_12, Fault
from flows.message.wsdl.forms import Form

VERSIONS = st.sampled_from([SOAP_11, SOAP_12])


@given(VERSIONS, VERSIONS, st.text(st.characters(categories=["L", "N", "P", "S"])))
def test_a_fault_keeps_its_side_reason_and_detail_from_one_version_to_another(first, second, reason):
    written = soap.write_fault(first, Fault("Client", reason, "<why>1</why>", "Stock"))
    moved = soap.rewrite(soap.read_envelope(written, first.content_type), second)
    fault = soap.read_fault(moved, "text/html")
    assert (fault.code, fault.subcode, fault.reason) == (second.client, "Stock", reason)
    assert xml.parse(fault.detail).child("why").scalar() == "1"


def test_a_code_that_soap_does_not_define_becomes_a_subcode_of_the_servers():
    assert soap.read_fault(soap.write_fault(SOAP_12, Fault("Busy", "a\0b")), "") == Fault("Receiver", "a b", "", "Busy")


@pytest.mark.parametrize("reply", [b"", b"{}", b"<Fault/>", soap.write_envelope(SOAP_11, "<Fault/>"), b"\xff"])
def test_other_replies_are_no_fault(reply):
    assert soap.read_fault(reply, "text/xml") is None


def test_an_envelope_is_told_without_parsing_only_if_it_is_of_the_version_and_has_no_fault():
    plain = soap.write_envelope(SOAP_11, "<ok/>")
    disguised = plain.replace(b"xmlns:soap", f'xmlns:new="{SOAP_12.namespace}" xmlns:soap'.encode())
    assert soap.is_plain_envelope(plain, SOAP_11) and soap.is_plain_envelope(disguised, SOAP_11)
    assert not soap.is_plain_envelope(disguised, SOAP_12)
    assert not soap.is_plain_envelope(soap.write_fault(SOAP_11, Fault("Server", "no")), SOAP_11)


def test_paths_reach_into_the_body_and_by_its_name_into_the_envelope():
    document = xml.parse(soap.write_envelope(SOAP_12, "<order><id>7</id></order>", "<trace>t</trace>"))
    assert document.child("order").child("id").scalar() == "7"
    assert document.child("Envelope").child("Header").child("trace").scalar() == "t"
    assert not document.child("trace") and not document.child("id")


@given(st.dictionaries(st.text(st.characters(codec="ascii")).filter(lambda key: key[:1] not in "@#"), st.integers()))
def test_any_key_is_written_as_an_element_and_stays_apart_from_the_markup(value):
    written = etree.fromstring(Form("urn:a", "the-answer").write(value))
    assert [child.text for child in written] == [str(number) for number in value.values()]


def test_text_that_xml_cannot_hold_is_a_named_error():
    with pytest.raises(MessageError, match="character"):
        Form("urn:a", "answer").write({"a": "\0"})
