"""The HTTP application: authentication, request size limits and error responses."""

import hmac
import json
import os
from dataclasses import dataclass
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from crew.protocols.errors import CrewError
from crew.protocols.text import one_line
from crew.service.errors import Busy, Forbidden, NotFound
from crew.service.routes import router
from crew.service.service import Service

MAX_BODY = 2_000_000  # bytes
_TOO_LARGE = f"A request takes up to {MAX_BODY:,} bytes. Send less."
_STATUS = {NotFound: 404, Forbidden: 403, Busy: 429}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "10"}}


@dataclass
class AuthMiddleware:
    """Checks the token and the declared size. It wraps the whole app, so no unauthenticated body is read."""

    app: ASGIApp
    token: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope["path"], dict(scope["headers"])) or self.app)(scope, receive, send)

    def _refusal(self, path: str, headers: dict[bytes, bytes]) -> Response | None:
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        known = hmac.compare_digest(given.strip(), os.fsencode(self.token)) and scheme.lower() == b"bearer"
        if not known and path != "/health":
            return _problem(401, "Send the server's CREW_TOKEN, as `Authorization: Bearer TOKEN`.")
        if int(headers.get(b"content-length", 0)) > MAX_BODY:  # FastAPI counts a body that comes in chunks
            return _problem(413, _TOO_LARGE)
        return None


def create_app(service: Service, token: str) -> ASGIApp:
    app = FastAPI(
        title="Crew",
        version=version("crew-teams"),
        docs_url=None,  # these pages load their scripts from elsewhere
        redoc_url=None,
        max_body_size=MAX_BODY,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    app.include_router(router)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.exception_handler(CrewError)
    async def refuse(_: Request, error: CrewError) -> Response:
        return _problem(_STATUS.get(type(error), 409), service.secrets.scrub(str(error)))

    @app.exception_handler(RequestValidationError)
    async def explain(_: Request, error: RequestValidationError) -> Response:
        faults = [
            f"{one_line('.'.join(map(str, fault['loc'])))}: {fault['msg']}."
            + " Shorten it." * (fault["type"] == "string_too_long")
            for fault in error.errors()[:5]
        ]
        if isinstance(error.body, bytes):
            faults = ["Send the body as JSON, with `Content-Type: application/json`."]
        return _problem(422, " ".join(faults))

    @app.exception_handler(413)
    async def name_limit(_: Request, __: Exception) -> Response:
        return _problem(413, _TOO_LARGE)

    @app.exception_handler(405)
    async def name_methods(request: Request, _: Exception) -> Response:
        """Starlette's `Allow` header lists only the methods of the first route with this path."""
        routes = [route for route in router.routes if isinstance(route, APIRoute)]
        matching = [route for route in routes if route.path_regex.match(request.scope["path"])]
        refusal = _problem(405, "This path takes another method. See the `Allow` header.")
        refusal.headers["Allow"] = ", ".join(method for route in matching for method in route.methods or ()) or "GET"
        return refusal

    return AuthMiddleware(app, token)


def _problem(status: int, detail: str) -> Response:
    return Response(json.dumps({"detail": detail}), status, _HEADERS.get(status), "application/json")
