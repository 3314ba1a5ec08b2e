"""Fits a command's result into its share of the context window, before it is recorded."""

from crew.protocols.events import CommandFinished
from crew.protocols.records import Image, Result
from crew.protocols.shortening import shorten
from crew.protocols.text import clip
from crew.protocols.threads import Thread
from crew.protocols.transcript import Transcript, result_name

_LEAST_SHARE = 300  # characters
_MOST_KEPT = 1_000_000


def finished(
    result: Result, text: str, thread: Thread, transcript: Transcript, room: int, images: tuple[Image, ...] = ()
) -> CommandFinished:
    """The event for the current call. `text` is the result's, masked, and `room` is the model's, in tokens.

    At one character to a token of room, a result takes about a quarter of the window. Those of one reply share
    one and a half times that, so they fit beside the brief and a summary.
    """
    earlier = transcript.exchanges[-1].results
    left = room * 3 // 2 - sum(len(each.text) for each in earlier)
    share = min(room, max(left // len(thread.pending), _LEAST_SHARE))
    part, whole = result.part, ""
    if len(text) > share:
        first = part[0] if part else 1
        lines = text[: text.rfind("\n", 0, share) + 1]
        if result.seen and first and lines and thread.pending[0].name == "read_file":
            part = first, first + lines.count("\n") - 1
            text = f"{lines}[Lines {first}-{part[1]}: no room for more at once. Go on with start_line={part[1] + 1}.]"
        else:
            part, whole = (0, 0) if result.seen else None, clip(text, _MOST_KEPT)
            text = shorten(text, share, result_name(len(transcript.exchanges) - 1, len(earlier)))
    marks = result.ok, result.setback, result.rest, result.seen, result.exit_code, result.no_change, part
    return CommandFinished(thread.pending[0].id, text, *marks, whole, images, thread=thread.id)
