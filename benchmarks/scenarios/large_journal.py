"""Whether the admin's pages are as quick over large tables as over small ones.

It runs on SQLite, and also on PostgreSQL if FAREND_BENCH_POSTGRES names a server, on which it makes two databases.
"""

import os
from collections.abc import Iterator
from functools import partial
from statistics import median

import httpx

from benchmarks.old_journal import CAUSE, fill_journal
from benchmarks.processes import InvalidRun
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample

LARGE, SMALL = 1_000_000, 10_000
REQUESTS = 5
JOURNAL = "/admin/flows/delivery/"
PAGES = {
    "dashboard": "/admin/",
    "journal": JOURNAL,
    "by tenant": f"{JOURNAL}?tenant=bench",
    "by flow": f"{JOURNAL}?flow=relay",
    "by outcome": f"{JOURNAL}?outcome=failed",
    "by an outcome that never came": f"{JOURNAL}?outcome=unknown",
    "by flow and outcome": f"{JOURNAL}?flow=meter&outcome=failed",
    "swallowed errors": f"{JOURNAL}?swallowed=on",
    "by time": f"{JOURNAL}?since=20d&until=10d",
    "by key": f"{JOURNAL}?key=key-77",
    "dead letters": "/admin/flows/deadletter/",
    "dead letters of one cause": f"/admin/flows/deadletter/cause/?tenant=bench&flow=meter&state=dead&text={CAUSE}",
    "settled correlations": "/admin/flows/correlation/?tenant=bench&state=settled",
    "correlations": "/admin/flows/correlation/",
    "flows": "/admin/flows/flow/",
    "a flow": "/admin/flows/flow/1/change/",
}
LOG_IN = """
from django.contrib.auth.models import User
from django.test import Client
client = Client()
client.force_login(User.objects.create_superuser("bench"), "django.contrib.auth.backends.ModelBackend")
print(client.cookies["sessionid"].value)
"""


def run(rig: Rig) -> Iterator[Row]:
    for server in dict.fromkeys([None, os.environ.get("FAREND_BENCH_POSTGRES")]):
        large, small = (_admin_over(rig, rows, server) for rows in (LARGE, SMALL))
        for name, address in PAGES.items():
            rounds = rig.alternate(partial(_time, large, address), partial(_time, small, address))
            work = f"Admin, {rig.sized(LARGE):,} rows on {'PostgreSQL' if server else 'SQLite'}: {name}"
            yield Row(work, f"{rig.sized(SMALL):,} rows", "at most 2x", rounds)


def _admin_over(rig: Rig, rows: int, server: str | None) -> httpx.Client:
    farend = rig.install("meter", "relay", receiver_url="http://127.0.0.1", postgres=server is not None)
    fill_journal(farend, rig.sized(rows))
    session = farend.command("shell", "--no-imports", "-c", LOG_IN)
    rig.enter_context(farend.running("run_web"))
    address = f"http://127.0.0.1:{farend.port}"
    return rig.enter_context(
        httpx.Client(base_url=address, cookies={"sessionid": session}, timeout=60, trust_env=False)
    )


def _time(admin: httpx.Client, address: str) -> Sample:
    answers = [admin.get(address) for _ in range(REQUESTS)]
    for answer in answers:
        is_empty = address != PAGES["dashboard"] and "fe-empty" in answer.text
        if answer.status_code != 200 or is_empty != ("outcome=unknown" in address):
            raise InvalidRun(f"{address} answered {answer.status_code}, without the rows that it should find.")
    return Sample(median(answer.elapsed.total_seconds() for answer in answers) * 1000, " ms")
