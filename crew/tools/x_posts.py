"""Posting to X."""

import hashlib
from pathlib import Path
from typing import Annotated

import aiohttp
from oauthlib import oauth1
from pydantic import Field

from crew.protocols.errors import CommandError
from crew.protocols.ports import TeamContext
from crew.protocols.text import one_line
from crew.roles.certificates import tls_context
from crew.roles.command import Command, builtin
from crew.teamfile.environment import Environment
from crew.teamfile.setup import X_KEYS

URL = "https://api.x.com/2/tweets"
_UNSURE = "It may have been posted, so it will not be sent again. Ask the user to look."


def post_command(environment: Environment, run_folder: Path) -> Command:
    @builtin("never")
    async def post_tweet(ctx: TeamContext, text: Annotated[str, Field(pattern=r"\S")]) -> str:
        """Publish a post on X, once the user approves it. Most accounts can post 280 characters."""
        _, headers, _ = oauth1.Client(*(environment.variables[name].strip() for name in X_KEYS)).sign(URL, "POST")
        # The marker file is written first, so a crash cannot cause a second post. Only a clear refusal removes it.
        mark = run_folder / f"post-{hashlib.sha256(' '.join(text.split()).encode()).hexdigest()[:32]}"
        try:
            mark.touch(exist_ok=False)
        except FileExistsError:
            raise CommandError("This run has sent that text already, and never sends one twice.") from None
        try:
            connector = aiohttp.TCPConnector(ssl=tls_context())
            async with (
                aiohttp.ClientSession(
                    connector=connector, timeout=aiohttp.ClientTimeout(60), trust_env=True
                ) as session,
                session.post(URL, json={"text": text}, headers=headers, allow_redirects=False) as response,
            ):
                if 400 <= response.status < 500:
                    mark.unlink()
                    reason = one_line(environment.secrets.scrub(await response.text(errors="replace")), 300)
                    raise CommandError(f"X refused the post with HTTP {response.status}: {reason}")
                response.raise_for_status()
                return f"Posted: https://x.com/i/status/{(await response.json())['data']['id']}"
        except aiohttp.ClientConnectorError as error:
            mark.unlink()
            raise CommandError(f"X could not be reached, so nothing was posted: {error}") from error
        except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
            raise CommandError(f"X gave no clear answer. {_UNSURE}") from error

    return post_tweet
