"""Today's code finds in the release's data all that the release itself found there."""

import json
from importlib import import_module

import pytest
from django.apps import apps
from msgspec import Struct

from tests.released import today
from tests.released.outside import Admin, listings
from tests.support import ROOT

PRINT_TABLES = "from tests.released.today import READER; READER.print_tables()"
# These name code, which a migration may rename. The stored jobs are run in test_finishes_its_queue.py.
FREE_TO_CHANGE = ("auth_permission", "django_content_type", "django_q_schedule", "django_q_ormq")


def losses(then, now, path=""):
    """Each thing that is gone or different. Later versions may add tables, columns and fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then:
            yield from losses(then[key], now[key], f"{path}/{key}") if key in now else [f"{path}/{key} is gone"]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from losses(*pair, f"{path}/{index}")
    elif (type(then), then) != (type(now), now):
        yield f"{path} was {then!r:.200}, and is {now!r:.200}"


def delivering(key):
    """Every released key could deliver, which is now a right with a name."""
    return key | {"can": ["deliver", *key["can"]]}


def losses_in_tables(site, released):
    now = json.loads(site.run("shell", "--no-imports", "--command", PRINT_TABLES).stdout)
    then = {name: rows for name, rows in released["tables"].items() if name not in FREE_TO_CHANGE}
    # A restore holds some messages, and notes when it did.
    held = [seq for seq, row in then["flows_message"].items() if "restored from a backup" in (row["reason"] or "")]
    for seq in held:
        now["flows_message"][seq]["given_up"] = then["flows_message"][seq]["given_up"]
    keys = {pk: delivering(row) for pk, row in then["tenants_key"].items()}
    return list(losses(then | {"tenants_key": keys}, now))


@pytest.mark.database
def test_every_row_and_file_reads_as_it_did_also_under_a_new_key(site, expected, way):
    assert losses_in_tables(site, expected[way]) == []
    assert {name: (site.home / name).read_text() for name in expected[way]["files"]} == expected[way]["files"]

    # The release was stopped in the middle of a rotation. The first run finishes that one, and the second is whole.
    old_keys = json.loads((site.home / "keys.json").read_text())["sealing"]
    for _ in range(2):
        assert "neither key" not in site.run("rotate_key").stdout
    [key] = json.loads((site.home / "keys.json").read_text())["sealing"]
    assert len(old_keys) == 2 and key not in old_keys
    [changed] = losses_in_tables(site, expected[way])
    assert changed.startswith("/tenants_installation/1/fingerprint was")


@pytest.mark.database
def test_commands_and_the_api_show_what_they_did_and_let_in_whom_they_did(site, expected, way):
    keys, then = expected["notes"]["keys"], expected[way]["listings"]
    site.start("run_web")
    now = listings(site, keys["reader"])
    for letter in then["dead letters"].values():
        if "restored from a backup" in letter["reason"]:
            now["dead letters"][letter["id"]]["since"] = letter["since"]
    assert list(losses(then | {"key list": list(map(delivering, then["key list"]))}, now)) == []

    def statuses(key):
        routes = ("POST /in/acme/recall", "POST /in/acme/troubles", "GET /api/v1/tenants/acme/flows")
        options = {"headers": {"Authorization": f"Bearer {key}"}, "json": {"id": "none"}}
        requests = (route.split() for route in routes)
        return [site.client.request(method, site.url + path, **options).status_code for method, path in requests]

    assert {name: statuses(key) for name, key in keys.items()} == {
        "acme": [200, 200, 403],
        "reader": [200, 200, 200],
        "narrow": [200, 403, 403],
        "revoked": [401, 401, 401],
        "expired": [401, 401, 401],
    }
    with Admin(site) as admin:
        assert admin.log_in("owner", expected["notes"]["password"])


def test_every_table_is_in_the_fixtures_or_listed_as_newer(expected):
    tables = {model._meta.db_table for model in apps.get_models(include_auto_created=True)}
    assert tables - set(expected["migrate"]["tables"]) == today.NEWER_TABLES


def test_every_positional_struct_is_in_the_fixtures_or_listed_as_newer():
    packages = ("connectors", "flows", "tenants", "platform/farend")
    for path in (path for package in packages for path in (ROOT / package).rglob("*.py")):
        if "array_like" in path.read_text():
            parts = path.relative_to(ROOT).with_suffix("").parts
            import_module(".".join(parts).removeprefix("platform.").removesuffix(".__init__"))
    ours = {kind for kind in descendants(Struct) if kind.__module__.startswith((*packages, "farend"))}
    positional = {kind for kind in ours if kind.__struct_config__.array_like}
    assert positional - set(today.STRUCTS.values()) == today.NEVER_STORED | today.NEWER_STRUCTS


def descendants(kind):
    return {each for child in kind.__subclasses__() for each in (child, *descendants(child))}
