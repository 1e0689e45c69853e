"""An installation as its users see it. The release and today's code are asked the same things."""

import re
from datetime import UTC, datetime
from pathlib import Path

import httpx

SOURCES = Path(__file__).with_name("sources")
FIXTURES = Path(__file__).with_name("format-1")
# The fixtures are born old: whatever was to last days has run out before any test opens them.
MADE_AT = datetime(2025, 1, 6, 9, tzinfo=UTC)
# A ledger knows a write by a digest that includes its address, so the far end can never move.
# The port is below those that the system hands out by itself.
PORT = 28461
ENVIRONMENT = {"SITE_NAME": "from-the-environment"}


def listings(site, key):
    """What commands and the API say. No worker may be running, or it would change meanwhile."""
    commands = [
        *(f"{name} list" for name in ("tenant", "key", "config", "member", "connection")),
        "audit list --limit 1000",
        "versions acme/greetings",
    ]
    found = {command: site.run(*command.split(), "--json").rows() for command in commands}

    def get(route):
        answer = site.client.get(f"{site.url}/api/v1/tenants/acme/{route}", headers={"Authorization": f"Bearer {key}"})
        return answer.raise_for_status().json()

    found["correlations"] = get("correlations")["results"]
    found["dead letters"] = {row["id"]: row for row in get("dead-letters")["results"]}
    found["journal"] = {row["id"]: get(f"journal/{row['id']}") for row in get("journal?limit=1000")["results"]}
    [newest] = site.run("journal", "list", "--key", "q-masked", "--outcome", "delivered", "--json").rows()
    found["journal show"] = site.run("journal", "show", newest["id"], "--json").rows()
    for flow in ("quotes", "orders", "arrivals", "troubles", "remember"):
        [result] = site.run("compare", SOURCES / "acme" / f"{flow}.flow.md", "--json", check=False).rows()
        found[f"compare {flow}"] = {name: result[name] for name in ("compared", "differing", "guessed")}
    return found


class Admin(httpx.Client):
    """The admin's forms, without a browser."""

    def __init__(self, site):
        super().__init__(base_url=f"{site.url}/admin", trust_env=False, timeout=30)

    def log_in(self, user, password):
        return self.submit("/login/", "/login/", username=user, password=password).is_redirect

    def submit(self, page, action, /, **fields):
        hidden = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', self.get(page).text)
        return self.post(action, data=dict(hidden) | fields)
