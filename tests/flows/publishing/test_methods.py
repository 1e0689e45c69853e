import pytest

from flows.checking.batch import rendered_findings
from flows.checking.lint import lint
from flows.publishing import publish as publishing
from tests.flows.publishing.flow_texts import flow, save

pytestmark = pytest.mark.database

KEYS = "grpc_proto: s.proto\ngrpc_package: p\ngrpc_service: S\ngrpc_method: Go"
FILES = {"s.proto": 'syntax = "proto3"; package p; message M {} service S { rpc Go(M) returns (M); }'}


def test_of_two_publishers_who_claim_one_method_at_once_the_later_is_refused(publish, refusal, monkeypatch):
    store = publishing.store

    def overtake(*arguments, **options):
        monkeypatch.setattr(publishing, "store", store)
        publish(flow("b", front=KEYS), files=FILES)
        return store(*arguments, **options)

    monkeypatch.setattr(publishing, "store", overtake)
    assert "the flow `b` already answers /p.S/Go" in refusal(flow("a", front=KEYS), files=FILES)


def test_lint_finds_two_claims_among_its_files(tmp_path):
    folder = save(tmp_path / "flows", flow("a", front=KEYS), flow("b", front=KEYS), flow("c", front=KEYS, tenant="z"))
    (folder / "s.proto").write_text(FILES["s.proto"])
    [finding] = rendered_findings(lint([folder]))
    assert ":6:14: the flow `a` already answers /p.S/Go" in finding
