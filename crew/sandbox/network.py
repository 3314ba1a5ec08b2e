"""A loopback network that several commands can share. Its only way out is a proxy to the allowed hosts."""

import os
import socket
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from threading import BoundedSemaphore, Thread

from crew.protocols.errors import CrewError
from crew.protocols.text import one_line
from crew.sandbox.hosts import Host
from crew.sandbox.process import script
from crew.sandbox.proxy import Proxy

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_MOST_CONNECTIONS = 128


class PrivateNetwork:
    """Making one blocks briefly, and raises `CrewError` where the machine allows no network namespace."""

    def __init__(self, hosts: Sequence[str]) -> None:
        allowed = [Host.parse(host) for host in hosts]
        self.proxy = Proxy(allowed)
        # Clients skip a proxy for loopback, so a listed port of this machine is forwarded to under its own number.
        services: dict[int, Callable[[socket.socket], None]] = {
            host.port: partial(self.proxy.forward, host) for host in allowed if host.port and host.name in _LOOPBACK
        }
        services |= {0: self.proxy.serve} if allowed else {}
        descriptors = _create(list(services))
        self.namespaces = descriptors[len(services) :]
        self._listeners = [socket.socket(fileno=each) for each in descriptors[: len(services)]]
        self.variables = _proxy_variables(self._listeners[-1].getsockname()[1], allowed) if allowed else {}
        for listener, serve in zip(self._listeners, services.values(), strict=True):
            Thread(target=_accept, args=(listener, serve), daemon=True).start()

    def close(self) -> None:
        for listener in self._listeners:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # wakes its thread, which closes it
        for descriptor in self.namespaces:
            os.close(descriptor)


def _create(ports: list[int]) -> list[int]:
    near, far = socket.socketpair()
    with near, far:
        line = [*script("network_exec.py"), *map(str, ports)]
        ran = subprocess.run(line, stdin=far.fileno(), env={}, capture_output=True, text=True, check=False)
        if ran.returncode != 0:
            raise CrewError(f"this machine allows no network namespace ({one_line(ran.stderr, 200)})")
        descriptors = socket.recv_fds(near, 1, len(ports) + 2)[1]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return descriptors


def _proxy_variables(port: int, allowed: list[Host]) -> dict[str, str]:
    address = f"http://127.0.0.1:{port}"
    direct = ",".join(name for name in _LOOPBACK if Host(name, None) not in allowed)
    lower = {"http_proxy": address, "https_proxy": address, "all_proxy": "", "no_proxy": direct}
    return {**lower, **{name.upper(): value for name, value in lower.items()}, "NODE_USE_ENV_PROXY": "1"}


def _accept(listener: socket.socket, serve: Callable[[socket.socket], None]) -> None:
    free = BoundedSemaphore(_MOST_CONNECTIONS)

    def serve_one(client: socket.socket) -> None:
        try:
            with client, suppress(OSError):
                serve(client)
        finally:
            free.release()

    with listener, suppress(OSError):
        while free.acquire():
            Thread(target=serve_one, args=(listener.accept()[0],), daemon=True).start()
