"""The meter flow in an installation that has many tenants, many flows and a long journal."""

from collections.abc import Iterator
from functools import partial

from benchmarks.messages import reading
from benchmarks.old_journal import fill_journal
from benchmarks.processes import FILES
from benchmarks.rig import Rig
from benchmarks.table import Row

TENANTS, FLOWS_EACH, JOURNAL_ROWS = 100, 10, 2_000_000
ADD_TENANTS = """
from django.core.management import call_command
for slug in {slugs}:
    call_command("tenant", "add", slug, "--allow", "127.0.0.1")
    call_command("config", "set", slug, "RECEIVER", "{receiver}")
    call_command("key", "add", slug)
"""


def run(rig: Rig) -> Iterator[Row]:
    crowded, empty = rig.install("meter"), rig.install("meter")
    slugs, rows = [f"tenant-{number}" for number in range(TENANTS)], rig.sized(JOURNAL_ROWS)
    crowded.command("shell", "--no-imports", "-c", ADD_TENANTS.format(slugs=slugs, receiver=rig.receiver.url))
    folder, meter = rig.scratch / "flows", (FILES / "meter.flow.md").read_text()
    folder.mkdir()
    for number, slug in enumerate(slugs * FLOWS_EACH):
        # Each has expressions of its own, so that no cache of compiled ones helps.
        text = meter.replace("bench", slug).replace("flow: meter", f"flow: m{number}").replace("$.id", f"$.id{number}")
        (folder / f"m{number}.flow.md").write_text(text)
    crowded.command("publish", str(folder))
    fill_journal(crowded, rows)

    work = f"{TENANTS * FLOWS_EACH:,} flows in {TENANTS} tenants, {rows:,} journal rows"
    starts = rig.alternate(crowded.time_to_first_answer, empty.time_to_first_answer)
    yield Row(f"`up` to the first answer, with {work}", "Empty", "3 s", starts)
    for farend in (crowded, empty):
        rig.enter_context(farend.running())
    ours, theirs = (partial(rig.delivery_rate, farend, "meter", reading()) for farend in (crowded, empty))
    yield Row(f"Meter flow, with {work}", "Empty", "0.85x", rig.alternate(ours, theirs))
