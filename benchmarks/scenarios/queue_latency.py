"""How long a message waits on an idle queue, from its 202 to its arrival at the receiver."""

import queue
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.messages import reading
from benchmarks.processes import InvalidRun
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample

PAUSE = 0.23  # Long enough for the queue to go idle, and out of step with any round polling interval.
ALLOWED = Sample(50, " ms")


def run(rig: Rig) -> Iterator[Row]:
    arrivals: queue.SimpleQueue[float] = queue.SimpleQueue()

    class Stopwatch(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            arrivals.put(time.perf_counter())
            self.send_response_only(204)
            self.end_headers()

    server = rig.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Stopwatch))
    threading.Thread(target=server.serve_forever).start()
    rig.callback(server.shutdown)
    farend = rig.farend("meter-queued", receiver_url=f"http://127.0.0.1:{server.server_port}")
    door, per_round = farend.door("meter-queued"), int(rig.seconds / PAUSE)

    def wait_ms() -> float:
        time.sleep(PAUSE)
        door.send(reading())
        accepted = time.perf_counter()
        try:
            return max(0, arrivals.get(timeout=30) - accepted) * 1000
        except queue.Empty:
            raise InvalidRun("An accepted message did not reach the receiver.") from None

    rounds = rig.alternate(lambda: Sample(max(wait_ms() for _ in range(per_round)), " ms"), lambda: ALLOWED)
    farend.wait_for_journal(per_round * (len(rounds) + 1))
    yield Row("Idle queue, longest wait after the 202", "Allowed", "at most 1x", rounds)
