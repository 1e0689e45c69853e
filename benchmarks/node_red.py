"""The peer: Node-RED with the same flows, installed outside the checkout."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.load import Target
from benchmarks.processes import FILES, find_program, free_port, output_of, serving

VERSION = "5.0.7"
NODE_MAJOR = "24"


class Peer(NamedTuple):
    url: str
    pid: int

    def door(self, flow: str) -> Target:
        return Target(f"{self.url}/{flow}", key="bench")


def peers_folder() -> Path:
    """Holds `node/bin/node` (unless the one on PATH will do) and `red/node_modules`."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("FAREND_BENCH_PEERS") or cache / "farend-benchmarks")


def find_node(peers: Path) -> Path:
    own = peers / "node" / "bin" / "node"
    if own.exists():
        return own
    on_path = shutil.which("node")
    if on_path and output_of([on_path, "--version"]).startswith(f"v{NODE_MAJOR}."):
        return Path(on_path)
    micromamba = find_program("micromamba", f"Put it, or Node.js {NODE_MAJOR}, on PATH.")
    print(f"Installing Node.js {NODE_MAJOR} into {peers}", file=sys.stderr)
    output_of([micromamba, "create", "-y", "-p", peers / "node", "-c", "conda-forge", f"nodejs={NODE_MAJOR}"])
    return own


def path_with(node: Path) -> dict[str, str]:
    return {"PATH": f"{node.parent}{os.pathsep}{os.environ['PATH']}"}


def find_node_red(peers: Path, node: Path) -> Path:
    script = peers / "red" / "node_modules" / "node-red" / "red.js"
    if not script.exists():
        print(f"Installing Node-RED {VERSION} into {peers}", file=sys.stderr)
        output_of(
            ["npm", "install", "--ignore-scripts", "--prefix", peers / "red", f"node-red@{VERSION}"],
            env=path_with(node),
        )
    return script


@contextmanager
def start_node_red(scratch: Path, receiver_url: str) -> Iterator[Peer]:
    peers = peers_folder()
    node = find_node(peers)
    script = find_node_red(peers, node)
    home = scratch / "node-red"
    home.mkdir()
    shutil.copy(FILES / "node-red-flows.json", home)
    settings = shutil.copy(FILES / "node-red-settings.js", home)
    port = free_port()
    target = Target(f"http://127.0.0.1:{port}/meter", key="bench")
    env = {"NODE_ENV": "production", "PORT": str(port), "INGEST_URL": f"{receiver_url}/ingest"}
    command: list[str | Path] = [node, script, "--no-telemetry", "-u", home, "-s", settings]
    with serving(command, target.url, scratch / "red.log", env) as pid:
        target.wait_until_served()
        yield Peer(f"http://127.0.0.1:{port}", pid)
