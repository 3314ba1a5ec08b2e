"""The HTTP routes that need the token."""

from typing import Annotated, Any
from urllib.parse import quote

from anyio.to_thread import run_sync
from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer

from crew.memory.journal.runs import RunFolder
from crew.protocols.result import Result
from crew.service import bodies, files
from crew.service.catalog import client_inputs
from crew.service.service import Service
from crew.service.stream import event_stream

_PROBLEMS = {
    400: "The body cannot be read.",
    401: "The token is missing or wrong.",
    403: "That is more than a client may ask for.",
    404: "There is no such run, team or file.",
    409: "The run or the team cannot do that as it stands.",
    413: "The body is too large.",
    422: "The request does not fit this description.",
    429: "The server has no room for another run.",
}
_BYTES, _EVENTS = "application/octet-stream", "text/event-stream"
_UNBUFFERED = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
# An agent's HTML or SVG must never run in a browser as a page of this server.
_INERT = {"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox; default-src 'none'"}
_DOWNLOAD: dict[int | str, dict[str, Any]] = {200: {"content": {_BYTES: {}}}}
_STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {_EVENTS: {}}}}

router = APIRouter(
    dependencies=[Depends(HTTPBearer(auto_error=False))],  # only for OpenAPI: `AuthMiddleware` checks the token
    responses={status: {"description": text, "model": bodies.Problem} for status, text in _PROBLEMS.items()},
)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


ServiceDep = Annotated[Service, Depends(_service)]


async def _folder(run: str, service: ServiceDep) -> RunFolder:
    return service.find(run)


RunDep = Annotated[RunFolder, Depends(_folder)]


@router.get("/teams")
async def list_teams(service: ServiceDep) -> list[bodies.Team]:
    """The teams to choose from, the default first."""
    return [
        bodies.Team(
            name=name,
            goal=setup.team.goal,
            agents=list(setup.team.agents),
            inputs=client_inputs(setup),
            budget=bodies.Limits(usd=(budget := setup.budget()).usd, tokens=budget.tokens, minutes=budget.minutes),
        )
        for name, setup in service.teams.items()
    ]


@router.post("/runs", status_code=201)
async def submit(body: bodies.NewRun, service: ServiceDep) -> Result:
    """Start a run, or queue it. It is on disk by the time of the answer."""
    folder = await service.submit(body.goal, body.team, body.inputs, body.totals(), output=body.output)
    return await service.show(folder)


@router.get("/runs")
async def list_runs(
    service: ServiceDep, limit: Annotated[int, Query(ge=1, le=1000)] = 100, before: str | None = None
) -> list[Result]:
    """The newest first. For the next page, give the last one's id as `before`."""
    return await service.latest(limit, before)


@router.get("/runs/{run}")
async def show(folder: RunDep, service: ServiceDep) -> Result:
    return await service.show(folder)


@router.get("/runs/{run}/events", response_class=StreamingResponse, responses=_STREAM)
async def events(folder: RunDep, last_event_id: Annotated[int, Header(ge=0, lt=2**53)] = 0) -> StreamingResponse:
    """The events as `crew log --json` prints them, from the start or after `Last-Event-ID`, until the run ends."""
    return StreamingResponse(event_stream(folder, last_event_id), media_type=_EVENTS, headers=_UNBUFFERED)


@router.post("/runs/{run}/messages", status_code=202)
async def say(folder: RunDep, body: bodies.Message, service: ServiceDep) -> Result:
    """A run that is not running reads it when it is resumed."""
    await service.say(folder, body.to, body.text, body.interrupt)
    return await service.show(folder)


@router.post("/runs/{run}/answers", status_code=202)
async def answer(folder: RunDep, body: bodies.Answer, service: ServiceDep) -> Result:
    """Answer an agent's question, or approve or refuse its command."""
    await service.answer(folder, body.id, body.text)
    return await service.show(folder)


@router.post("/runs/{run}/stop")
async def stop(folder: RunDep, service: ServiceDep) -> Result:
    """Stop a run, so that it can be resumed."""
    service.stop(folder)
    await service.wait_until_released(folder)
    return await service.show(folder)


@router.post("/runs/{run}/resume")
async def resume(folder: RunDep, service: ServiceDep, body: bodies.Limits | None = None) -> Result:
    """Continue after a stop or a spent budget, or with a new message after the end."""
    await service.resume(folder, body.totals() if body else {})
    return await service.show(folder)


@router.get("/runs/{run}/files")
async def list_files(folder: RunDep) -> list[files.File]:
    return await run_sync(files.list_files, folder)


@router.get("/runs/{run}/files/{path:path}", response_class=StreamingResponse, responses=_DOWNLOAD)
async def download(folder: RunDep, path: str) -> StreamingResponse:
    file = await run_sync(files.open_file, folder, path)
    saved_as = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(path.rpartition('/')[2], safe='')}"}
    return StreamingResponse(files.chunks(file), media_type=_BYTES, headers=_INERT | saved_as)
