"""Starts the HTTP server, the run pool and Slack, and shuts them down on a signal."""

import ipaddress
import socket
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack
from pathlib import Path
from types import FrameType

import anyio
import uvicorn

from crew.launch.readiness import Say, allow_open_files
from crew.protocols.errors import CrewError
from crew.protocols.secrets import Secrets
from crew.service.app import create_app
from crew.service.service import Service, Settings
from crew.service.store import Store
from crew.teamfile.environment import Environment
from crew.teamfile.setup import Setup

_THREADS_PER_RUN = 4  # the default limits on threads and open files suit only one run
_OPEN_FILES = 65_536


class _Http(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Uvicorn's handler would raise the signal again, perhaps before the runs have recorded their stop."""
        self.should_exit = True


async def serve(
    setups: list[Setup], address: tuple[str, int], settings: Settings, slack_allowed: Collection[str], log: Say
) -> None:
    variables = Environment(setups[0]).variables
    if not (token := variables.get("CREW_TOKEN", "").strip()):
        raise CrewError(
            "`crew serve` needs a token for its clients. Set one: export CREW_TOKEN=$(openssl rand -hex 24)"
        )
    secrets = Secrets(variables.get(name, "") for setup in setups for name in setup.secret_names(variables))
    anyio.to_thread.current_default_thread_limiter().total_tokens += _THREADS_PER_RUN * settings.max_runs
    allow_open_files(_OPEN_FILES)
    with ExitStack() as resources:
        store = Store(setups[0].file or Path.cwd(), resources)
        listener = resources.enter_context(_listen(*address))
        service = Service({setup.name: setup for setup in setups}, store, secrets, settings, log)
        parts: list[AbstractAsyncContextManager[None]] = [service.open()]
        if slack_allowed:
            from crew.service.slack.connection import sign_in

            parts.append(await sign_in(service, slack_allowed, variables))
        app = create_app(service, token)
        http = _Http(uvicorn.Config(app, lifespan="off", ws="none", log_level="warning", timeout_graceful_shutdown=5))
        # The runs are interrupted first, which ends their event streams, and that lets the HTTP server go.
        async with anyio.create_task_group() as group, AsyncExitStack() as stack:
            for part in parts:
                await stack.enter_async_context(part)
            group.start_soon(http.serve, [listener])
            log(_greeting(listener, service))
            while not http.should_exit:
                await anyio.sleep(0.1)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise CrewError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port.") from None


def _greeting(listener: socket.socket, service: Service) -> str:
    host, port = listener.getsockname()[:2]
    greeting = f"Serving {', '.join(service.teams)} at http://{f'[{host}]' if ':' in host else host}:{port}"
    if ipaddress.ip_address(host).is_loopback:
        return greeting
    return f"{greeting}\nThis is plain HTTP, and other machines can reach it. Put a proxy with TLS in front."
