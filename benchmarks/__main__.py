"""Runs the scenarios and prints one table."""

import argparse
import importlib
import os
import pkgutil
import platform
import sys

from benchmarks import scenarios
from benchmarks.processes import InvalidRun
from benchmarks.rig import Rig
from benchmarks.table import Row, render


def main() -> int:
    names = [module.name for module in pkgutil.iter_modules(scenarios.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--rounds", type=int, default=3, help="rounds after the warm-up (default 3)")
    parser.add_argument("--seconds", type=int, default=10, help="length of a round and of the warm-up (default 10)")
    options = parser.parse_args()
    if options.rounds < 1 or options.seconds < 1:
        parser.error("--rounds and --seconds are at least 1")

    rows: list[Row] = []
    invalid = []
    for name in options.only:
        print(f"{name} ...", file=sys.stderr)
        try:
            with Rig(options.rounds, options.seconds) as rig:
                rows.extend(importlib.import_module(f"{scenarios.__name__}.{name}").run(rig))
        except InvalidRun as error:
            invalid.append(f"{name} does not count: {error}")

    print(render(rows))
    print(
        f"\nMedians of {options.rounds} rounds of {options.seconds} s. {os.cpu_count()} cores ({platform.machine()}), "
        f"shared with the load and the receiver. Python {platform.python_version()}."
    )
    for reason in invalid:
        print(reason, file=sys.stderr)
    return 1 if invalid else 0


sys.exit(main())
