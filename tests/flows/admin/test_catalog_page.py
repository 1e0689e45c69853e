import pytest

from connectors.catalog.adding import add
from connectors.catalog.artifacts import read_artifact
from tests.support import ROOT

pytestmark = pytest.mark.database

CATALOG = "/admin/connectors/artifact/"
PACKAGE = (
    "package: 1\nnamespace: tax\nversion: 1.0.0\ndescription: <b>VAT\nfilters: { vat: '(net, rate) => net * rate' }"
)


def test_the_catalog_shows_each_entry_and_only_to_those_who_may_see_it(admin_client, client, settings):
    settings.FAREND_CATALOGS = [ROOT / "examples/book-parcel"]
    add(read_artifact("tax.yaml", PACKAGE), None, "test")
    listing = admin_client.get(CATALOG).text
    assert "?name=parcels&amp;version=1.2.0" in listing and "?name=tax&amp;version=1.0.0" in listing
    connector = admin_client.get(CATALOG, {"name": "parcels", "version": "1.2.0"}).text
    assert "action: parcels.book" in connector and "door_code" in connector
    package = admin_client.get(CATALOG, {"name": "tax", "version": "1.0.0"}).text
    assert "tax.vat(net, rate)" in package and "&lt;b&gt;VAT" in package
    assert admin_client.get(CATALOG, {"name": "tax", "version": "9.0.0"}).status_code == 404
    assert client.get(CATALOG).status_code == 302
