"""The catalog's commands, and what publication refuses and pins."""

import pytest

from tests.far_end.catalog import add_connector, connect

MANIFEST = """
manifest: 1
connector: stock
version: 1.0.0
auth: { type: bearer }
connection:
  site: { type: string, required: true }
actions:
  reserve:
    scopes: [stock.write]
    input:
      sku: { type: string, required: true }
      extra: { type: object, connection_defined: true }
    output: { id: { type: string } }
    idempotency: keyed
"""
BINDING = "binding: 1\nconnector: stock\nkind: http\nactions:\n  reserve: { method: POST, path: /v1 }"
FLOW = """
flow: reserve
effects: [connector]
## Step: reserve
action: stock.reserve
with: { sku: "{{ $.sku }}" }
into: held
## Step: answer
```compose
assigns.held.id
```
"""
PACKAGE = 'package: 1\nnamespace: tax\nversion: 1.0.0\nfilters: { vat: "(net, rate) => round(net * rate, 2)" }'
SITE, SCOPE = ("--set", "site=north"), ("--scope", "stock.write")


def account(tenant, receiver, name, *options):
    connect(tenant, "stock", name, "--secret", f"token=token-of-{name}", "--base-url", receiver.url, *options)


def refusal(tenant, flow=FLOW):
    return tenant.installation.refused("publish", tenant.write(flow))


def through(name):
    return FLOW.replace("into:", f"connection: {name}\ninto:")


@pytest.fixture
def stock(tenant):
    add_connector(tenant, MANIFEST, BINDING)
    return tenant


@pytest.mark.database
def test_what_the_installation_lacks_makes_a_flow_unsupported(stock, receiver):
    assert "unsupported: the tenant has no connection to `stock`" in refusal(stock)
    account(stock, receiver, "siteless", *SCOPE)
    assert ":5:9: unsupported: the connection `siteless` is missing the field `site`" in refusal(stock)
    account(stock, receiver, "reader", *SITE)
    assert "unsupported: the connection `reader` is missing the scope `stock.write`" in refusal(
        stock, through("reader")
    )
    assert "unsupported: the default connection to `stock` is ambiguous" in refusal(stock)
    assert "did you mean `reader`" in refusal(stock, through("raeder"))
    wanting = FLOW.replace("## Step: reserve", 'requires: { stock: "1.1" }\n## Step: reserve')
    assert "unsupported: this needs stock version 1.1.0 or a later 1.x" in refusal(stock, wanting)

    account(stock, receiver, "main", *SITE, *SCOPE, "--default")
    add_connector(stock, MANIFEST.replace("1.0.0", "2.0.0"), BINDING)
    assert "unsupported: the connection `main` was made for version 1 of `stock`" in refusal(stock)
    assert stock.journal() == []
    stock.publish(wanting.replace('"1.1"', "1"))
    assert stock.post("reserve", {"sku": "a"}).status_code == 200
    assert receiver.only().header("authorization") == "Bearer token-of-main"


def test_misspelt_names_are_refused_with_a_suggestion_also_in_an_overlay(stock, receiver):
    overlay = stock.write(files={"overlay.yaml": "extra: { properties: { aisle: { type: integer } } }"})
    account(stock, receiver, "main", *SITE, *SCOPE, "--overlay", overlay / "overlay.yaml")
    errors = refusal(stock, FLOW.replace("{ sku:", "{ extra: { aisel: '{{ $.a }}' }, skuu:").replace(".id", ".idd"))
    assert "`reserve` has no argument `skuu`; did you mean `sku`?" in errors
    assert "has no `idd` in assigns.held; did you mean `id`?" in errors
    assert "did you mean `aisle`?" in errors


@pytest.mark.database
def test_a_published_flow_keeps_its_pins_until_it_is_published_again(stock, receiver):
    def sent():
        stock.installation.settle()
        assert stock.post("reserve", {"sku": "a", "net": 10}).status_code == 200
        return receiver.requests[-1].path, receiver.requests[-1].json()["sku"]

    account(stock, receiver, "main", *SITE, *SCOPE)
    add_connector(stock, PACKAGE)
    flow = FLOW.replace("{{ $.sku }}", "vat {{ tax.vat($.net, 0.1925) }}")
    stock.publish(flow)
    minor = MANIFEST.replace("1.0.0", "1.1.0")
    weaker = add_connector(stock, minor.replace("keyed", "none"), BINDING, refused=True)
    assert "the action `reserve`: `idempotency` changes from keyed to none" in weaker
    add_connector(stock, minor, BINDING.replace("/v1", "/v2"))
    add_connector(stock, PACKAGE.replace("1.0.0", "1.0.1").replace(", 2)", ", 1)"))
    assert sent() == ("/v1", "vat 1.93")
    stock.publish(flow)
    assert sent() == ("/v2", "vat 1.9")
    stock.installation.run("rollback", f"{stock.slug}/reserve")
    assert sent() == ("/v1", "vat 1.93")


@pytest.mark.database
def test_an_entry_never_changes_and_is_its_owners_alone(stock, installation):
    assert add_connector(stock, f"# The same, with a comment.{MANIFEST}", BINDING).stdout.startswith("Unchanged")
    assert "never changes" in add_connector(stock, MANIFEST.replace("keyed", "none"), BINDING, refused=True)
    assert "never changes" in add_connector(stock, MANIFEST, BINDING.replace("/v1", "/v2"), refused=True)
    assert "belongs to Farend itself" in add_connector(stock, MANIFEST.replace(": stock", ": sql"), refused=True)
    file = stock.write(files={"manifest.yaml": MANIFEST}) / "manifest.yaml"
    assert "belongs to the tenant" in installation.refused("connector", "add", file)
    assert "not the one that you gave" in installation.refused("connector", "add", file, "--digest", "0" * 64)

    def names(tenant):
        return [row["name"] for row in installation.run("connector", "list", "--tenant", tenant.slug, "--json").rows()]

    other = installation.tenant()
    assert "stock" in names(stock) and "stock" not in names(other)
    assert "unsupported: the catalog has no `stock`" in refusal(other)


@pytest.mark.database
def test_a_directory_is_a_catalog_that_a_published_flow_no_longer_needs(new_installation, receiver, tmp_path):
    manifest = "manifest: 1\nconnector: stock\nversion: 1.0.0\nactions:\n  reserve: { input: { sku: {} } }"
    (tmp_path / "stock.yaml").write_text(manifest)
    (tmp_path / "stock-http.yaml").write_text(f"{BINDING}\nbase_url: {receiver.url}")
    tenant = new_installation(FAREND_CATALOGS=tmp_path).tenant()
    tenant.publish(FLOW)
    assert "belongs to the directory" in add_connector(tenant, manifest, refused=True)
    (tmp_path / "stock.yaml").write_text(manifest.replace("{ input", "{ effects: read, input"))
    assert "stock 1.0.0 has changed since a flow pinned it" in refusal(tenant)
    for file in tmp_path.iterdir():
        file.unlink()
    tenant.installation.start("run_all")
    assert tenant.post("reserve", {"sku": "a"}).status_code == 200
    assert receiver.only("/v1").body == b'{"sku":"a"}'
