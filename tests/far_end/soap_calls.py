"""SOAP by hand, with none of the product's code."""

from xml.etree import ElementTree

NAMESPACES = {"1.1": "http://schemas.xmlsoap.org/soap/envelope/", "1.2": "http://www.w3.org/2003/05/soap-envelope"}
TYPES = {"1.1": "text/xml; charset=utf-8", "1.2": "application/soap+xml; charset=utf-8"}


def envelope(body, version="1.1", header=""):
    header = header and f"<e:Header>{header}</e:Header>"
    return f'<e:Envelope xmlns:e="{NAMESPACES[version]}">{header}<e:Body>{body}</e:Body></e:Envelope>'


def address(tenant, flow, server=None):
    return tenant.url(flow, server).replace("/in/", "/soap/")


def call(tenant, flow, content, version="1.1", headers=None, server=None, **rest):
    headers = {"Content-Type": TYPES[version]} | (headers or {})
    if key := rest.pop("key", tenant.key):
        headers["Authorization"] = f"Bearer {key}"
    return tenant.installation.client.post(address(tenant, flow, server), content=content, headers=headers)


def payload_of(response, version="1.1"):
    assert response.headers["Content-Type"].partition(";")[0] == TYPES[version].partition(";")[0]
    return ElementTree.fromstring(response.content).find(f"{{{NAMESPACES[version]}}}Body/*")


def fault_of(response, version="1.1"):
    """The code without its prefix, and the reason."""
    fault = payload_of(response, version)
    assert fault.tag == f"{{{NAMESPACES[version]}}}Fault"
    code, reason = ("faultcode", "faultstring") if version == "1.1" else ("{*}Code/{*}Value", "{*}Reason/{*}Text")
    return fault.findtext(code).partition(":")[2], fault.findtext(reason)
