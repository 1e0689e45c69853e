import asyncio
from time import monotonic

from connectors.catalog.sources import FileCatalog
from connectors.connection import ConnectionView
from connectors.executor import Executor
from connectors.http.client import Client
from flows.engine.planner import plan
from flows.engine.run import Run
from flows.language.compiler import compile_flow
from flows.language.token import EMPTY_REQUEST, Token
from flows.message.body import Body
from tenants.egress import EgressRules
from tenants.gate import TenantView
from tests.far_end.receiver import Answer, Receiver
from tests.flows.language.folder import HEAD, Folder

MANIFEST = """manifest: 1
connector: shop
version: 1.0.0
actions:
  look: { effects: read }
  buy: { output: { id: { required: true } }, validated_output: true }
  quote: { dry_run: simulate }
  unmarked: { dry_run: simulate }
"""
BINDING = """binding: 1
connector: shop
kind: http
actions:
  look: { method: GET, path: /look }
  buy: { method: POST, path: /buy }
  quote: { method: POST, path: /quote, simulate: { query: { commit: false } } }
  unmarked: { method: POST, path: /unmarked }
base_url: """


class Port(Executor):
    def connection(self, connector, name):
        return ConnectionView(connector)


def test_a_dry_run_sends_reads_and_only_the_writes_that_the_far_end_is_told_not_to_commit(tmp_path):
    steps = "".join(f"## Step: {name}\naction: shop.{name}\n" for name in ("look", "buy", "quote", "unmarked"))
    tenant = TenantView(1, "acme", True, 30, EgressRules("acme", ["127.0.0.1"]), {}, (), {})

    async def dry_run(program, url):
        client = Client()
        port = Port(client, tenant, "seed", monotonic() + 30, 2**20, None)
        port.dry_run = True
        assert await Run(plan(program), Token(Body.of_value({}), EMPTY_REQUEST, {"API": url}, {}, "", 0), port).main()
        return [exchange.call.place for exchange in port.exchanges if exchange.suppressed]

    with Receiver() as receiver:
        receiver.answer(Answer(headers={"Connection": "close"}))
        (tmp_path / "manifest.yaml").write_text(MANIFEST)
        (tmp_path / "binding.yaml").write_text(BINDING + receiver.url)
        workspace = Folder()
        workspace.catalog = FileCatalog([tmp_path])
        program = compile_flow(HEAD + steps + '## Step: post\nendpoint: "{{ ctx.API }}"', workspace).program
        assert asyncio.run(dry_run(program, receiver.url)) == ["buy", "unmarked", "post"]
        assert [request.target for request in receiver.requests] == ["/look", "/quote?commit=false"]
