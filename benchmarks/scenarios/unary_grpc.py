"""A unary call through a flow and onto disk, beside a grpc.aio server that only echoes."""

import re
import struct
import subprocess
import sys
from collections.abc import Iterator

import grpc

from benchmarks.grpc_echo import METHOD, SERVICE, Reading
from benchmarks.processes import FILES, InvalidRun, find_program, free_port, output_of
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample

PATH = f"/{SERVICE}/{METHOD}"


def run(rig: Rig) -> Iterator[Row]:
    # A Python client is slower than either server, and would make them look alike.
    h2load = find_program("h2load", "Debian has it in nghttp2-client.")
    farend, echo_port = rig.farend("meter-grpc"), free_port()
    echo = rig.enter_context(
        subprocess.Popen([sys.executable, "-m", "benchmarks.grpc_echo", str(echo_port)], cwd=FILES.parent.parent)
    )
    rig.callback(echo.terminate)
    wire = Reading(id="M7", watt_hours=12500, owner="Ioana").SerializeToString()
    frame = rig.scratch / "reading.grpc"
    frame.write_bytes(struct.pack(">BI", 0, len(wire)) + wire)
    metadata = [("authorization", f"Bearer {farend.key}")]

    for port, owner in ((farend.grpc_port, "IOANA"), (echo_port, "Ioana")):
        with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
            answer = channel.unary_unary(PATH)(wire, metadata=metadata, timeout=60, wait_for_ready=True)
        if Reading.FromString(answer).owner != owner:
            raise InvalidRun(f"The server on port {port} gave a wrong answer.")

    def answered(port: int) -> int:
        headers = [*metadata, ("content-type", "application/grpc"), ("te", "trailers")]
        options = [
            "-c4",
            "-m16",
            f"-D{rig.seconds}",
            "-d",
            str(frame),
            *(f"-H{name}: {value}" for name, value in headers),
        ]
        report = output_of([h2load, *options, f"http://127.0.0.1:{port}{PATH}"])
        done, received = map(int, re.findall(r"(?s)(\d+) succeeded.*\((\d+)\) data", report)[0])
        # A refusal is HTTP 200 too, but it has no message.
        if not done or received < done * frame.stat().st_size:
            raise InvalidRun(f"Not every call to port {port} was answered with a message.")
        return done

    def flow_rate() -> Sample:
        before = farend.delivered()
        count = answered(farend.grpc_port)
        farend.wait_for_journal(before + count)
        return Sample(count / rig.seconds)

    rounds = rig.alternate(flow_rate, lambda: Sample(answered(echo_port) / rig.seconds))
    yield Row("Unary gRPC", "A bare grpc.aio echo", "0.5x", rounds)
