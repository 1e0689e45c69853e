"""A caller of the REST API, and a tenant that has something behind every route."""

import textwrap
from dataclasses import dataclass

from tests.far_end.accounts import add_connection
from tests.far_end.installation import Tenant
from tests.far_end.receiver import BUSY, Answer
from tests.support import eventually

EVERYTHING = "read,publish,operate,configure"


@dataclass
class Api:
    tenant: Tenant
    key: str

    @classmethod
    def of(cls, tenant, can=EVERYTHING, *options):
        key = tenant.installation.run("key", "add", tenant.slug, "--can", can, "--name", "ci", *options).stdout
        return cls(tenant, key.strip())

    def ask(self, method, path, json=None, headers=(), **options):
        """A path without a leading slash lies within the tenant."""
        site = self.tenant.installation
        path = path if path.startswith("/") else f"/api/v1/tenants/{self.tenant.slug}/{path}"
        headers = ({"Authorization": f"Bearer {self.key}"} if self.key else {}) | dict(headers)
        return site.client.request(method, site.url + path, json=json, headers=headers, **options)

    def get(self, path):
        answer = self.ask("GET", path)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def all(self, path):
        rows = []
        while path:
            page = self.get(path)
            rows, path = rows + page["results"], page["next"]
        return rows

    def post(self, path, json=None, status=200):
        answer = self.ask("POST", path, json)
        assert answer.status_code == status, answer.text
        self.tenant.installation.settle()
        return answer.json() if answer.content else None

    def upload(self, *flows, **rest):
        texts = [f"tenant: {self.tenant.slug}\n{textwrap.dedent(flow).lstrip()}" for flow in flows]
        return {"flows": [{"name": f"{place}.flow.md", "text": text} for place, text in enumerate(texts)], **rest}


def sending(name, keys="", field="id"):
    return (
        f"flow: {name}\neffects: [http_egress]\nconfig: [RECEIVER]\n{keys}\n"
        f'## Step: shape\n```ntd json\n{{"{field}": {{{{ $.id }}}}}}\n```\n'
        f'## Step: send\nendpoint: "{{{{ ctx.RECEIVER }}}}/{name}"\nidempotency: keyed\n'
    )


def furnish(tenant, receiver):
    """Gives a value for each parameter of the routes. `id` is both a delivery's and a dead letter's."""
    add_connection(tenant, "http", "main", "--base-url", receiver.url, secrets={"token": "token-of-the-tenant"})
    tenant.publish(
        sending("orders", "mode: queue"), sending("other"), ASKING, sending("later", "mode: queue\nqueue_backoff: 1h")
    )
    receiver.answer(Answer(422), path="/orders")
    letter = tenant.ended(tenant.post("orders", {"id": 1}))["id"]
    assert tenant.post("asking", {"id": "A-1"}).is_success
    receiver.answer(BUSY, path="/later")
    tenant.post("later", {"id": 1})
    receiver.wait_for(1, "/later")
    [far_end] = eventually(
        lambda: tenant.installation.run("far_ends", "list", "--tenant", tenant.slug, "--json").rows()
    )
    names = {"tenant": tenant.slug, "flow": "orders", "number": 1, "id": letter, "far_end": far_end["id"]}
    return names | {"connector": "http", "name": "main"}


ASKING = """
    flow: asking
    effects: [http_egress]
    config: [RECEIVER]
    ## Step: ask
    endpoint: "{{ ctx.RECEIVER }}/ask"
    correlation_open: "{{ $.id }}"
    correlation_deadline: 1h
    """
