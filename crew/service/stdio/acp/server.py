"""Answers an editor's requests on the wire, until the editor goes away."""

import asyncio
import os
import stat
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, cast

import anyio
from acp import PROTOCOL_VERSION, Agent, Client, RequestError, schema
from acp.core import AgentSideConnection

from crew.launch.readiness import Say
from crew.protocols.errors import CrewError, first_cause
from crew.protocols.text import one_line
from crew.service.stdio.acp.prompts import text_of
from crew.service.stdio.acp.session import Session
from crew.service.stdio.wire import Wire
from crew.teamfile.setup import Setup

# JSON-RPC's codes. The SDK's own constructors take no message, which is what an editor shows.
_INVALID_PARAMS, _FAILED = -32602, -32603


class TeamAgent:
    """The protocol's required methods. The SDK refuses the others."""

    def __init__(self, load_team: Callable[[], Setup], log: Say) -> None:
        self._load_team, self._log = load_team, log
        self._sessions: dict[str, Session] = {}

    def on_connect(self, editor: Client) -> None:
        self._editor = editor

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        prompts = schema.PromptCapabilities(embedded_context=True)
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_capabilities=schema.AgentCapabilities(prompt_capabilities=prompts),
            agent_info=schema.Implementation(name="crew", title="Crew", version=metadata.version("crew-teams")),
        )

    async def new_session(self, cwd: str, mcp_servers: object = None, **_: Any) -> schema.NewSessionResponse:
        if not (Path(cwd).is_absolute() and Path(cwd).is_dir()):
            raise RequestError(_INVALID_PARAMS, f"`cwd` must be a folder's absolute path, not '{one_line(cwd)}'.")
        if mcp_servers:
            self._log("The editor's MCP servers are not started. To give one to the team, name it in the team file.")
        session = Session(self._editor, Path(cwd).resolve(), self._load_team, self._log)
        self._sessions[session.folder.id] = session
        return schema.NewSessionResponse(session_id=session.folder.id)

    async def prompt(self, session_id: str, prompt: Sequence[object], **_: Any) -> schema.PromptResponse:
        if not (session := self._sessions.get(session_id)):
            raise RequestError(_INVALID_PARAMS, f"There is no session '{one_line(session_id)}'. Start a new one.")
        try:
            return schema.PromptResponse(stop_reason=await session.turn(text_of(prompt, session.workspace)))
        except Exception as error:
            if not isinstance(cause := first_cause(error), CrewError | ConnectionError):
                raise
            raise RequestError(_FAILED, str(cause)) from None

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            session.cancel()


async def serve(wire: Wire, agent: TeamAgent) -> None:
    writer = await _writer(wire.outgoing)
    connection = AgentSideConnection(cast(Agent, agent), writer, wire.reader(), listening=False)
    try:
        await connection.listen()
    finally:
        with anyio.CancelScope(shield=True):
            await connection.close()  # cancels the turns, and waits until their runs have stopped


async def _writer(descriptor: int) -> asyncio.StreamWriter:
    if stat.S_IFMT(os.fstat(descriptor).st_mode) not in (stat.S_IFIFO, stat.S_IFSOCK):
        raise CrewError("`crew acp` talks to an editor through pipes. Name it in your editor's settings as an agent.")
    loop = asyncio.get_running_loop()
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), os.fdopen(descriptor, "wb", 0)
    )
    return asyncio.StreamWriter(transport, protocol, None, loop)
