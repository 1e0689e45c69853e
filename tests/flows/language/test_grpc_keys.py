import pytest

from flows.language.compiler import compile_flow
from tests.flows.language.folder import FILES, Folder
from tests.support import ROOT

FLOW = """flow: main
tenant: acme
grpc_proto: stock.proto
grpc_package: shop.v1
grpc_service: Stock
grpc_method: Reserve

## Step: note
log: hello
"""
PROTOS = {
    "bare.proto": FILES["stock.proto"].replace("package shop.v1;", ""),
    "outer.proto": 'syntax = "proto3"; import "stock.proto";',
    "torn.proto": 'syntax = "proto3";\nmessage M {\n  int32 a = 1\n}',
}


def compiled(text):
    return compile_flow(text, Folder(FILES | PROTOS))


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("grpc_method: Reserve\n", "", 3, "the four grpc keys go together; add `grpc_method`"),
        ("stock.proto", "gone.proto", 3, "there is no file gone.proto"),
        ("stock.proto", "../stock.proto", 3, "not the name of a file inside the flow's folder"),
        ("stock.proto", "torn.proto", 3, 'torn.proto:4:1: Expected ";"'),
        ("shop.v1", "shop.v2", 4, "no service in the package `shop.v2`; did you mean `shop.v1`?"),
        ("stock.proto", "bare.proto", 4, 'expected `""`'),
        ("Stock", "shop.v1.Stock", 5, "without its package"),
        ("Stock", "Orders", 5, "no service `Orders`; expected `Stock`"),
        ("Reserve", "reserve", 6, "did you mean `Reserve`?"),
        ("Reserve", "Reserve\nauth: { signature: github, secret: HOOK }", 7, "it would pass unchecked"),
    ],
)
def test_a_mistake_is_named_on_its_line(old, new, line, message):
    [finding] = compiled(FLOW.replace(old, new)).findings
    assert (finding.line, message in finding.message) == (line, True), finding


def test_the_guide_shows_a_sound_flow():
    guide = (ROOT / "docs/doors/grpc.md").read_text(encoding="utf-8")
    assert compiled(guide.split("````")[1].removeprefix("markdown\n")).findings == []


def test_a_proto_may_have_no_package():
    program = compiled(FLOW.replace("stock.proto", "bare.proto").replace("shop.v1", '""')).program
    assert program.grpc.path == "/Stock/Reserve"


def test_a_version_keeps_the_files_that_its_proto_imports():
    assert sorted(compiled(FLOW.replace("stock.proto", "outer.proto")).files) == ["outer.proto", "stock.proto"]
