"""Runs the scenarios and prints one table."""

import argparse
import importlib
import os
import pkgutil
import platform
import sys
import traceback

from benchmarks import scenarios
from benchmarks.processes import InvalidRun, NotSetUp
from benchmarks.rig import Rig
from benchmarks.table import Row, render

ON_REQUEST = ("n8n",)


def main() -> int:
    names = [module.name for module in pkgutil.iter_modules(scenarios.__path__)]
    usual = [name for name in names if name not in ON_REQUEST]
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("--only", nargs="+", choices=names, default=usual, metavar="NAME", help=", ".join(names))
    parser.add_argument("--rounds", type=int, default=3, help="rounds after the warm-up (default 3)")
    parser.add_argument("--seconds", type=int, default=4, help="length of a round (default 4)")
    parser.add_argument("--warm-up", type=int, default=10, help="seconds of warm-up beside a peer (default 10)")
    parser.add_argument("--soak", type=int, default=20, help="seconds of load for `memory` to be flat in (default 20)")
    parser.add_argument("--small", action="store_true", help="a hundredth of the large inputs, to try a scenario out")
    parser.add_argument("--full", action="store_true", help="every scenario, n8n too, and 15 minutes for `memory`")
    options = parser.parse_args()
    if options.full:
        options.only, options.soak = names, 900
    if min(options.rounds, options.seconds, options.warm_up, options.soak) < 1:
        parser.error("--rounds, --seconds, --warm-up and --soak are at least 1")

    rows: list[Row] = []
    invalid, left_out = [], []
    for name in options.only:
        print(f"{name} ...", file=sys.stderr)
        try:
            with Rig(options) as rig:
                for row in importlib.import_module(f"{scenarios.__name__}.{name}").run(rig):
                    print("  " + " | ".join(row.cells()), file=sys.stderr)
                    rows.append(row)
        except NotSetUp as error:
            left_out.append(f"{name} was left out. {error}")
        except InvalidRun as error:
            invalid.append(f"{name} does not count: {error}")
        except Exception:
            invalid.append(f"{name} failed: {traceback.format_exc()}")
        except KeyboardInterrupt:
            invalid.append(f"Stopped during {name}.")
            break

    print(render(rows))
    print(
        f"\nMedians of {options.rounds} rounds of {options.seconds} s. {os.cpu_count()} cores ({platform.machine()}), "
        f"shared with the load and the receiver. Python {platform.python_version()}."
    )
    for reason in left_out + invalid:
        print(reason, file=sys.stderr)
    return 1 if invalid else 0


sys.exit(main())
