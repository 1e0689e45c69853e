"""Makes the fixtures with the released code, on a clock that is set back."""

import argparse
import os
import subprocess
import time
from pathlib import Path

from tests.released.outside import MADE_AT
from tests.support import ROOT

RELEASE = "0691c69"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("checkout", type=Path, help=f"a checkout of {RELEASE}")
parser.add_argument("python", help="a Python with that checkout's dev and postgres extras")
parser.add_argument("postgresql", help="the address of a server on which databases may be created")
parser.add_argument("libfaketime", type=Path, help="libfaketime.so.1")
arguments = parser.parse_args()
checkout = arguments.checkout.resolve()
if not subprocess.check_output(["git", "-C", checkout, "rev-parse", "HEAD"], text=True).startswith(RELEASE):
    parser.error(f"{checkout} is not at {RELEASE}")

# The checkout comes first, so that the product and the test harness are both the released ones.
path = os.pathsep.join(map(str, [checkout, checkout / "platform", ROOT]))
env = {
    "PYTHONPATH": path,
    "PYTHONDONTWRITEBYTECODE": "1",
    "LOGNAME": "operator",
    "LD_PRELOAD": str(arguments.libfaketime.resolve(strict=True)),
    "FAKETIME": f"{MADE_AT.timestamp() - time.time():+.0f}",
    "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    "FAKETIME_FORCE_MONOTONIC_FIX": "0",  # With it, Python's threads stall for seconds.
}
command = [arguments.python, "-P", "-m", "tests.released.make.saving", arguments.postgresql]
os.execvpe(arguments.python, command, os.environ | env)
