"""Servers on loopback, and the faults of a network."""

import contextlib
import http.server
import socket
import threading
import time


@contextlib.contextmanager
def serving(handler, tls=None):
    """Gives the host and port of an HTTP server."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


class Proxy:
    """Passes TCP on to a real server. `fault` is one of these, or None:

    down: closes each connection. silent: never answers. slow: answers a byte at a time.
    cut: closes a connection in the middle of a large answer. stuck: stalls a large upload.
    """

    LARGE = 150_000

    def __init__(self, target):
        host, port = target.split(":")
        self._target, self.fault = (host, int(port)), None
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.host = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.is_stuck, self._closed = threading.Event(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(self._target)
                for ends in (client, server, True), (server, client, False):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink, is_upload):
        passed = 0
        with contextlib.suppress(OSError):
            while data := source.recv(1 if self.fault == "slow" and not is_upload else 4096):
                passed += len(data)
                fault = (
                    self.fault
                    if passed > self.LARGE or self.fault not in ("cut", "stuck")
                    else None
                )
                if fault == "down" or (fault == "cut" and not is_upload):
                    break
                if fault == "silent" or (fault == "stuck" and is_upload):
                    self.is_stuck.set()
                    self._closed.wait()
                    break
                time.sleep(0.1 if fault == "slow" else 0)
                sink.sendall(data)
        for end in source, sink:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()
