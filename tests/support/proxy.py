"""A loopback TCP proxy that breaks a test's own connections at a chosen moment."""

import contextlib
import socket
import threading
from urllib.parse import urlsplit

from tests.support.servers import HOST


class Fault:
    """Springs once, on the first request that contains `marker`."""

    def __init__(self, kind, marker):
        self.kind, self.marker = kind, marker
        self.sprung = threading.Event()
        #: Set this to end a fault that lasts.
        self.resume = threading.Event()


class Proxy:
    """Forwards to the server in `url`. Connect to `self.url` instead."""

    def __init__(self, url):
        self._port = urlsplit(url).port
        self._listener = socket.create_server((HOST, 0))
        self.url = url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/")
        self._lock = threading.Lock()
        self._armed, self._faults, self._sockets = [], [], set()
        self._silent = set()

    def fault(self, kind, marker):
        """Arm a fault.

        - "lose request": cut the connection; the server never sees the request.
        - "lose reply": cut the connection when the server answers.
        - "hold": cut the client off, and give the server the request only on `resume`.
        - "stall": keep back the last byte until `resume`, like a client frozen as it sends.
        - "deaf": read no more of the reply until `resume`, like a client frozen as it waits.
        """
        fault = Fault(kind, marker)
        with self._lock:
            self._armed.append(fault)
            self._faults.append(fault)
        return fault

    def cut(self):
        """Drop every open connection."""
        with self._lock:
            _shut(*self._sockets)

    def silence(self):
        """Pass nothing more on the open connections, and close none, like a firewall."""
        with self._lock:
            self._silent |= self._sockets

    def __enter__(self):
        _thread(self._accept)
        return self

    def __exit__(self, *exc_info):
        _shut(self._listener)
        self._listener.close()
        self.cut()
        for fault in self._faults:
            fault.resume.set()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                _thread(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        with (
            contextlib.suppress(OSError),
            client,
            socket.create_connection((HOST, self._port)) as server,
        ):
            for sock in client, server:
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._lock:
                self._sockets |= {client, server}
            doomed = []
            replies = _thread(self._replies, server, client, doomed)
            try:
                self._requests(client, server, doomed)
            finally:
                if not doomed:
                    _shut(server)
                replies.join()
                with self._lock:
                    self._sockets -= {client, server}

    def _requests(self, client, server, doomed):
        while data := client.recv(1 << 20):
            if client in self._silent:
                continue
            with self._lock:
                fault = next((f for f in self._armed if f.marker in data), None)
                if fault:
                    self._armed.remove(fault)
            match fault and fault.kind:
                case "lose request":
                    fault.sprung.set()
                    return
                case "lose reply" | "deaf":
                    doomed.append(fault)
                case "hold":
                    doomed.append(fault)
                    _shut(client)
                    fault.resume.wait()
                case "stall":
                    server.sendall(data[:-1])
                    data = data[-1:]
                    fault.sprung.set()
                    fault.resume.wait()
            server.sendall(data)

    def _replies(self, server, client, doomed):
        with contextlib.suppress(OSError):
            while data := server.recv(1 << 20):
                if server in self._silent:
                    continue
                if doomed and doomed[0].kind != "deaf":
                    break
                if doomed:
                    doomed[0].sprung.set()
                    doomed.pop().resume.wait()
                client.sendall(data)
        for fault in doomed:
            fault.sprung.set()
        _shut(client, server)


def _thread(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


def _shut(*sockets):
    for sock in sockets:
        with contextlib.suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)
