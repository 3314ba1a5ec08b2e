"""The connection to Slack, through Bolt in Socket Mode."""

import logging
import re
from collections.abc import AsyncIterator, Awaitable, Collection, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

import aiohttp
import anyio
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from crew.protocols.errors import CrewError
from crew.protocols.text import one_line
from crew.service.service import Service
from crew.service.slack.listening import Listener
from crew.service.slack.messages import ANSWERS
from crew.service.slack.reporting import Reporter
from crew.service.slack.sending import Sender, error_of

_ID = re.compile(r"[UWCG][A-Z0-9]{2,}")
_TOKENS = {
    "SLACK_BOT_TOKEN": ("xoxb-", "the bot token, under OAuth & Permissions"),
    "SLACK_APP_TOKEN": ("xapp-", "an app-level token with connections:write, under Basic Information"),
}
_logger = logging.getLogger("crew.slack")
_logger.setLevel(logging.ERROR)


async def sign_in(
    service: Service, allowed: Collection[str], variables: Mapping[str, str]
) -> AbstractAsyncContextManager[None]:
    """Check both tokens before any run resumes. Returns the connection, to be entered once the service is open."""
    ids = {id for given in allowed for id in re.split(r"[\s,]+", given.strip(" ,"))}
    if wrong := sorted(id for id in ids if not _ID.fullmatch(id)):
        raise CrewError(
            f"--slack takes the ID of a user or a channel, such as U012AB3CD, and not '{one_line(wrong[0])}'. "
            "It is under 'Copy member ID' in a profile, and at the foot of a channel's details."
        )
    bot_token, app_token = (_token(name, variables) for name in _TOKENS)
    client = AsyncWebClient(bot_token, variables.get("SLACK_API_URL") or AsyncWebClient.BASE_URL, logger=_logger)
    identity = await _try_token("SLACK_BOT_TOKEN", client.auth_test())
    await _try_token("SLACK_APP_TOKEN", client.apps_connections_open(app_token=app_token))
    bot = AuthorizeResult.from_auth_test_response(bot_token=bot_token, auth_test_response=identity)
    return _connect(service, ids, client, bot, app_token)


def _token(name: str, variables: Mapping[str, str]) -> str:
    start, what = _TOKENS[name]
    if not re.fullmatch(rf"{start}[!-~]+", token := variables.get(name, "").strip()):
        raise CrewError(f"--slack needs {name}. It is {what} in the app's settings, and begins with {start}")
    return token


async def _try_token(name: str, call: Awaitable[AsyncSlackResponse]) -> AsyncSlackResponse:
    try:
        return await call
    except SlackApiError as error:
        raise CrewError(f"Slack refused {name}: {error_of(error)[1]}. Set it to {_TOKENS[name][1]}.") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise CrewError(f"Cannot reach Slack: {str(error) or 'it timed out'}. Check the network.") from None


@asynccontextmanager
async def _connect(
    service: Service, allowed: Collection[str], client: AsyncWebClient, bot: AuthorizeResult, app_token: str
) -> AsyncIterator[None]:
    async def authorize() -> AuthorizeResult:
        return bot

    # An event is acknowledged only once it is on disk, so Slack sends again what a crash would have lost.
    app = AsyncApp(name="Crew", client=client, authorize=authorize, logger=_logger, process_before_response=True)
    async with anyio.create_task_group() as group:
        sender = Sender(client, service.log)
        listener = Listener(group, service, sender, allowed, str(bot.bot_user_id))
        service.pool.on_added.append(begin := Reporter(group, service, sender).begin)

        @app.event("app_mention")
        @app.event("message")
        async def on_message(event: dict[str, Any]) -> None:
            await listener.on_message(event)

        @app.action(re.compile(f"^({'|'.join(ANSWERS)})$"))
        async def on_click(ack: AsyncAck, body: dict[str, Any]) -> None:
            await ack()
            await listener.on_click(body)

        socket = AsyncSocketModeHandler(app, app_token).client
        group.start_soon(socket.connect)  # it retries forever, and must not delay the HTTP server
        yield
        await socket.close()  # type: ignore[no-untyped-call]
        service.pool.on_added.remove(begin)
        group.cancel_scope.cancel()
