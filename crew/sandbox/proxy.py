"""An HTTP proxy that connects only to allowed hosts."""

import base64
import socket
from collections.abc import Sequence
from contextlib import suppress
from threading import Thread
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from crew.sandbox.hosts import Host, is_local

_SECONDS = 30
_BYTES = 1 << 16
_OWN_HEADERS = ("host:", "connection:", "keep-alive:", "proxy-")


class Proxy:
    """Each method serves one client, and blocks until that is done."""

    def __init__(self, allowed: Sequence[Host]) -> None:
        self._allowed = allowed
        self.refused: list[Host] = []

    def forward(self, host: Host, client: socket.socket) -> None:
        with self._connect(host) as server:
            _relay(client, server)

    def serve(self, client: socket.socket) -> None:
        try:
            (request, *headers), early = _read_head(client)
            method, target, version = request.split(" ")
            tunnel = method == "CONNECT"
            url = urlsplit(f"https://{target}" if tunnel else target)
            host = Host.parse(url.netloc.rpartition("@")[2])
            if not tunnel and url.scheme != "http":
                raise ValueError(target)
        except ValueError:
            return _answer(client, "400 Bad Request", "This proxy takes http:// addresses and CONNECT.")
        name, host = str(host), Host(host.name, host.port or (443 if tunnel else 80))
        if not any(entry.allows(host) for entry in self._allowed):
            self.refused.append(host)
            return _answer(client, "403 Forbidden", f"{host} is not listed under sandbox.network.")
        upstream = _upstream(url.scheme, host)
        try:
            server = _open(upstream.hostname, upstream.port or 80) if upstream else self._connect(host)
        except (OSError, ValueError) as error:
            return _answer(client, "502 Bad Gateway", f"Cannot reach {host}: {error}")
        with server:
            if tunnel and not upstream:
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                path = target if upstream else url._replace(scheme="", netloc="").geturl() or "/"
                lines = [f"{method} {path} {version}", f"Host: {name}", *_login(upstream)]
                lines += [line for line in headers if not line.lower().startswith(_OWN_HEADERS)]
                lines += [] if tunnel else ["Connection: close"]  # the next request may be for another host
                early = "\r\n".join([*lines, "", ""]).encode("latin-1") + early
            server.sendall(early)
            return _relay(client, server)

    def _connect(self, host: Host) -> socket.socket:
        """A name that only a wildcard allows may not lead to this machine."""
        server = _open(host.name, host.port or 80)
        if is_local(server.getpeername()[0]) and all(entry.name != host.name for entry in self._allowed):
            server.close()
            raise OSError("it leads to this machine, so it must be listed by its full name")
        return server


def _open(name: str | None, port: int) -> socket.socket:
    return socket.create_connection((name, port), _SECONDS)


def _upstream(scheme: str, host: Host) -> SplitResult | None:
    """The user's own proxy, if this machine reaches the host through one."""
    if is_local(host.name) or not (address := getproxies().get(scheme)) or proxy_bypass(str(host)):
        return None
    return urlsplit(address if "://" in address else f"http://{address}")


def _login(upstream: SplitResult | None) -> list[str]:
    if not upstream or not upstream.username:
        return []
    login = unquote(f"{upstream.username}:{upstream.password or ''}").encode()
    return [f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}"]


def _read_head(client: socket.socket) -> tuple[list[str], bytes]:
    """A request's first lines, and what has come after them."""
    client.settimeout(_SECONDS)
    data = b""
    while b"\r\n\r\n" not in data:
        if len(data) > _BYTES or not (chunk := client.recv(_BYTES)):
            raise ValueError("no request")
        data += chunk
    head, _, rest = data.partition(b"\r\n\r\n")
    return head.decode("latin-1").split("\r\n"), rest


def _answer(client: socket.socket, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    client.sendall(f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body)


def _relay(client: socket.socket, server: socket.socket) -> None:
    client.settimeout(None)
    server.settimeout(None)
    (answering := Thread(target=_copy, args=(server, client), daemon=True)).start()
    _copy(client, server)
    answering.join(_SECONDS)  # the client has no more to say, and may be gone
    with suppress(OSError):
        server.shutdown(socket.SHUT_RDWR)


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(_BYTES):
            target.sendall(chunk)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
