"""The meter flow against n8n with its defaults, which also keeps a record of each run."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.load import Target
from benchmarks.messages import reading
from benchmarks.node_red import find_node, path_with, peers_folder
from benchmarks.processes import FILES, free_port, output_of, serving
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample

VERSION = "2.41.1"
# With 64 callers an answer takes it seconds, so a short round would hardly count any.
LONGER = 8
# Everything that would call out, and the editor.
SWITCHED_OFF = (
    *("DIAGNOSTICS", "VERSION_NOTIFICATIONS", "VERSION_NOTIFICATIONS_WHATS_NEW", "TEMPLATES", "DYNAMIC_BANNERS"),
    *("HIRING_BANNER", "PERSONALIZATION", "LICENSE_AUTO_RENEW", "AI_GATEWAY", "PYTHON"),
    *("COMMUNITY_PACKAGES", "VERIFIED_PACKAGES"),
)
SETTINGS = {f"N8N_{name}_ENABLED": "false" for name in SWITCHED_OFF} | {
    "N8N_DISABLED_MODULES": (
        "community-packages,mcp-registry,instance-ai,agents,chat-hub,workflow-builder,quick-connect,otel"
    ),
    "N8N_PUBLIC_API_DISABLED": "true",
    "N8N_DISABLE_UI": "true",
    "N8N_ENCRYPTION_KEY": "bench-only",
    "N8N_HOST": "127.0.0.1",
    "N8N_LISTEN_ADDRESS": "127.0.0.1",
    "N8N_RUNNERS_BROKER_LISTEN_ADDRESS": "127.0.0.1",
    "NODE_ENV": "production",
}


def run(rig: Rig) -> Iterator[Row]:
    n8n, farend = _start(rig), rig.farend("meter")

    def its_rate() -> Sample:
        sample = rig.forwarding_rate(n8n, reading(), LONGER * rig.seconds)
        rig.receiver.count_when_quiet(pause=5)
        return sample

    rounds = rig.alternate(lambda: rig.delivery_rate(farend, "meter", reading()), its_rate)
    yield Row("Meter flow", "n8n", "100x", rounds)


def _start(rig: Rig) -> Target:
    node, port = find_node(peers_folder()), free_port()
    n8n = [node, _installed(node)]
    ports = {"N8N_PORT": str(port), "N8N_RUNNERS_BROKER_PORT": str(free_port())}
    env = SETTINGS | ports | path_with(node) | {"N8N_USER_FOLDER": str(rig.scratch / "n8n")}
    workflow = rig.scratch / "workflow.json"
    workflow.write_text((FILES / "n8n-workflow.json").read_text().replace("@RECEIVER@", rig.receiver.url))
    output_of([*n8n, "import:workflow", f"--input={workflow}"], env)
    output_of([*n8n, "publish:workflow", "--id=meterBench000001"], env)
    url = f"http://127.0.0.1:{port}"
    rig.enter_context(serving([*n8n, "start"], f"{url}/healthz/readiness", rig.scratch / "n8n.log", env))
    target = Target(f"{url}/webhook/meter", key="bench")
    target.wait_until_served()
    return target


def _installed(node: Path) -> Path:
    folder = peers_folder() / "n8n"
    sqlite, prefix = folder / "node_modules/sqlite3", node.resolve().parent.parent
    if not (sqlite / "build/Release/node_sqlite3.node").exists():
        print(f"Installing n8n {VERSION} into {folder}", file=sys.stderr)
        env = path_with(node) | {"CPLUS_INCLUDE_PATH": str(prefix / "include")}
        output_of(
            ["npm", "install", "--legacy-peer-deps", "--ignore-scripts", "--prefix", folder, f"n8n@{VERSION}"], env
        )
        gyp = prefix / "lib/node_modules/npm/node_modules/node-gyp/bin/node-gyp.js"
        output_of([node, gyp, "rebuild", f"--directory={sqlite}", f"--nodedir={prefix}"], env)
    return folder / "node_modules/n8n/bin/n8n"
