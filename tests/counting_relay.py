"""Passes connections on to a server on loopback, and counts what that sends."""

import contextlib
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit


@contextlib.contextmanager
def serve(url, lets_pass=lambda data: True):
    """A connection is cut where `lets_pass` refuses what the client sends."""
    lengths = []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as server, contextlib.suppress(OSError):
                other = {server: self.request, self.request: server}
                while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 20):
                    if source is not server and not lets_pass(data):
                        break
                    lengths.append(len(data) * (source is server))
                    other[source].sendall(data)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 256

    with Server(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{relay.server_address[1]}", lengths
        finally:
            relay.shutdown()
