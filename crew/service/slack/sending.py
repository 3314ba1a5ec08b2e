"""Slack threads, and sending to them with retries through outages. Slack's errors never reach a run."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import aiohttp
import anyio
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from crew.launch.readiness import Say
from crew.service.slack.messages import Post, plain

PREFIX = "slack-"
_LONGEST_WAIT = 60  # seconds
_TRANSIENT_ERRORS = ("ratelimited", "internal_error", "service_unavailable", "request_timeout")


class Thread(NamedTuple):
    channel: str
    ts: str

    @property
    def run(self) -> str:
        """Named after the thread, so that no retry and no restart can give a thread a second run."""
        return f"{PREFIX}{self.channel}-{self.ts}"

    @classmethod
    def of(cls, run: str) -> Self:
        return cls(*run.removeprefix(PREFIX).split("-"))


@dataclass
class Sender:
    client: AsyncWebClient
    log: Say

    async def post(self, thread: Thread, post: Post) -> str:
        """The new message's `ts`, or "" if Slack refused it."""
        quiet = {"unfurl_links": False, "unfurl_media": False}
        return await self._call("chat.postMessage", channel=thread.channel, thread_ts=thread.ts, **quiet, **post)

    async def update(self, thread: Thread, ts: str, post: Post) -> None:
        await self._call("chat.update", channel=thread.channel, ts=ts, **post)

    async def post_ephemeral(self, thread: Thread, user: str, text: str) -> None:
        """Post a message that only this user sees."""
        where = {"channel": thread.channel} | ({"thread_ts": thread.ts} if thread.ts else {})
        await self._call("chat.postEphemeral", user=user, **where, **plain("A note from Crew.", text))

    async def _call(self, method: str, **arguments: object) -> str:
        wait = 1.0
        while True:
            try:
                return str((await self.client.api_call(method, json=arguments)).get("ts", ""))
            except SlackApiError as error:
                status, code = error_of(error)
                if status < 429 and code not in _TRANSIENT_ERRORS:
                    self.log(f"Slack refused {method} in {arguments['channel']}: {code}")
                    return ""
                wait = float(error.response.headers.get("Retry-After", wait))
            except (aiohttp.ClientError, TimeoutError) as error:
                self.log(f"Slack cannot be reached ({type(error).__name__}). Trying again in {wait:g} s.")
            await anyio.sleep(wait)
            wait = min(2 * wait + 1, _LONGEST_WAIT)


def error_of(error: SlackApiError) -> tuple[int, str]:
    """The HTTP status and Slack's name for the error. An answer that was not Slack's JSON has no name."""
    response = error.response
    if isinstance(response, aiohttp.ClientResponse):
        return response.status, "unreadable_answer"
    return response.status_code, str(response.data.get("error") if isinstance(response.data, dict) else "")
