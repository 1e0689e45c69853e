"""The example of docs/writing-connectors.md, built from that page and run against a printer."""

import os
import re
import socketserver
import subprocess
import sys
import threading
import zipfile

from tests.far_end.installation import clean_environment
from tests.support import ROOT

ANSWERS = {b'"no paper"\n': b"ERR PAPER\n", b'"wide"\n': b"ERR TOO_WIDE\n"}


class Printer(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.server.lines.append(line)
            if line == b'"hang up"\n':
                return
            self.wfile.write(ANSWERS.get(line, b"OK %d\n" % len(self.server.lines)))


def test_the_example_works_as_the_page_says(new_installation, tmp_path):
    page = (ROOT / "docs" / "writing-connectors.md").read_text()
    for name, text in re.findall(r"(?ms)^`([\w./]+)`\n\n```\w+\n(.*?)^```$", page):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    site = new_installation(PYTHONPATH=os.pathsep.join([clean_environment()["PYTHONPATH"], str(tmp_path / "site")]))
    tenant = site.tenant()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Printer) as printer:
        printer.lines, printer.daemon_threads = [], True
        threading.Thread(target=printer.serve_forever, args=[0.02], daemon=True).start()
        where = ["--set", "host=127.0.0.1", "--set", f"port={printer.server_address[1]}"]
        site.run("connection", "add", tenant.slug, "labels", "dock", *where)
        site.run("publish", tenant.write((tmp_path / "label.flow.md").read_text()))
        site.start("run_all")
        answers = [tenant.post("label", {"address": text}) for text in ("a\nb", "no paper", "wide", "hang up", "c")]
        printer.shutdown()

    assert printer.lines[0] == b'"a\\nb"\n' and [answers[0].json(), answers[4].json()] == [{"job": 1}, {"job": 5}]
    assert [tenant.show(each)["calls"][0]["failure"] for each in answers[1:4]] == ["retryable", "fatal", "unknown"]
