"""`make chaos`: the long run, on each database."""

import argparse
import random
import signal
import sys
import tempfile
from contextlib import nullcontext

from tests.far_end.chaos.run import run
from tests.far_end.cluster import NO_PROGRAMS, Cluster, programs
from tests.far_end.installation import Workshop

DATABASES = ["sqlite", "postgres"]
SHOWN = 20


def main():
    parser = argparse.ArgumentParser("python -m tests.far_end.chaos", description=__doc__)
    parser.add_argument("--database", choices=DATABASES, help="only this one")
    parser.add_argument("--messages", type=int, default=20_000)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    if options.database != "sqlite" and not programs():
        parser.error(f"{NO_PROGRAMS}; `--database sqlite` needs none")
    # As with Ctrl-C, the nodes and the database are then stopped on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    held = [_run_on(database, options) for database in ([options.database] if options.database else DATABASES)]
    return 0 if all(held) else 1


def _run_on(database, options):
    print(f"{database}, seed {options.seed}", flush=True)
    with (
        Cluster() if database == "postgres" else nullcontext() as cluster,
        tempfile.TemporaryDirectory(prefix="farend-chaos-") as folder,
        Workshop(folder, cluster and cluster.url) as workshop,
    ):
        report = run(workshop, options.messages, options.kills, options.seed, cluster)
    for name, figure in report.figures.items():
        print(f"  {name:<30}{figure:>9,}")
    for breach in report.breaches[:SHOWN]:
        print(f"  {breach}")
    print(f"  FAILED: {len(report.breaches):,} breaches" if report.breaches else "  Every promise held.", flush=True)
    return not report.breaches


if __name__ == "__main__":
    sys.exit(main())
