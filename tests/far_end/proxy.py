"""A TCP proxy on loopback whose connections a test can cut."""

import socket
import threading
from contextlib import suppress


class Proxy:
    """While it is `refusing`, it hangs up on each caller. `accepted` counts the others."""

    def __init__(self, target_port, port=0):
        self.target_port = target_port
        self.refusing = False
        self.accepted = 0
        self.cuts = 0
        self._markers = ()
        self._held_after = None
        self._sockets, self._stalled = set(), set()
        self._listener = socket.create_server(("127.0.0.1", port))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._serve, daemon=True).start()

    @property
    def open(self):
        return bool(self._sockets)

    def cut(self):
        _hang_up(*self._sockets.copy())

    def stall(self):
        """The connections that are open stay so, but pass nothing more on. New ones work."""
        self._stalled = self._sockets.copy()

    def cut_after(self, *markers):
        """Pass on requests until one connection has had these bytes in turn, and hang up in place of the answer."""
        self._markers = markers

    def hold_after(self, marker):
        """Once a connection has had these bytes, it gets no more answers, and stays open."""
        self._held_after = marker

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self._listener.close()
        self.cut()

    def _serve(self):
        with suppress(OSError):
            while True:
                caller, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=[caller], daemon=True).start()

    def _relay(self, caller):
        with caller, suppress(OSError):
            if self.refusing:
                return
            self.accepted += 1
            with socket.create_connection(("127.0.0.1", self.target_port)) as target:
                self._sockets |= {caller, target}
                doomed, held, ended = threading.Event(), threading.Event(), threading.Event()

                def answered(_):
                    if held.is_set():
                        ended.wait()
                    return not doomed.is_set()

                answers = threading.Thread(target=_pump, args=[target, caller, answered])
                met = []

                def watch(data):
                    if self._held_after and self._held_after in data:
                        held.set()
                    while caller in self._stalled and caller.recv(65536):
                        pass
                    if caller in self._stalled:
                        return False
                    markers = self._markers
                    if len(met) < len(markers) and markers[len(met)] in data:
                        met.append(data)
                        if len(met) == len(markers):
                            self._markers = ()
                            self.cuts += 1
                            doomed.set()
                    return True

                answers.start()
                _pump(caller, target, watch)
                ended.set()
                answers.join()
                self._sockets -= {caller, target}


def _pump(source, sink, passes):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while (data := source.recv(65536)) and passes(data):
            sink.sendall(data)
    _hang_up(source, sink)


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
