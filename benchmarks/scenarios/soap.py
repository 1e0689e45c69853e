"""An envelope passed to a far end, and its envelope passed back: by the SOAP door, and by the HTTP door."""

from collections.abc import Iterator

from benchmarks.load import Target
from benchmarks.messages import Message, order
from benchmarks.rig import Measure, Rig
from benchmarks.table import Row

ENVELOPE = '<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>{}</s:Body></s:Envelope>'


def run(rig: Rig) -> Iterator[Row]:
    farend = rig.farend("relay")
    http = farend.door("relay")
    soap = Target(http.url.replace("/in/", "/soap/"), http.key)
    message = Message(ENVELOPE.format(order(lines=3).body), "text/xml; charset=utf-8")

    def rate_of(door: Target) -> Measure:
        return lambda: rig.journalled(farend, lambda: rig.forwarding_rate(door, message))

    yield Row("SOAP pass-through", "The HTTP door", "0.7x", rig.alternate(rate_of(soap), rate_of(http)))
