"""The lines of one conversation, laid out on demand. Only recently viewed entries are cached."""

import asyncio
import time
from functools import lru_cache, partial

from rich.text import Text
from textual.strip import Strip

from crew.protocols.threads import Thread
from crew.tui.activity import live_block
from crew.tui.blocks import Block, block_of
from crew.tui.feed import TEAM, Feed, Scope
from crew.tui.layout import body, brief_lines, heading
from crew.tui.painter import Painter

_CACHED = 128  # entries
_SLICE_SECONDS = 0.01
_RECEIPTS = {"": None, "queued": Text("◌ queued", "muted"), "read": Text("✓ read", "good")}


class Pages:
    """Lines by position, which is an index into the scope's entries. Position `end` holds the live activity."""

    def __init__(self, feed: Feed, scope: Scope) -> None:
        self.feed, self.scope = feed, scope
        self.opened: set[int] = set()
        self._block = lru_cache(_CACHED)(partial(block_of, feed))
        self._laid_out = lru_cache(_CACHED)(self._lay_out)

    @property
    def end(self) -> int:
        return len(self.feed.entries(self.scope))

    def block(self, position: int) -> Block:
        return self._block(self.feed.entries(self.scope)[position])

    def live_lines(self, painter: Painter, width: int, height: int) -> list[Strip]:
        """The live activity, in no more than about half of the height."""
        threads = self.feed.active(self.scope)
        if self.scope == TEAM:
            threads = [thread for thread in threads if thread.activity != "waiting" and thread.kind != "reflection"]
        if len(threads) > max(height // 10, 1):
            return self._live_in_brief(threads, painter, width, max(height // 3, 1))
        lines, before = [], self.block(self.end - 1) if self.end else None
        for thread in threads:
            block = live_block(self.feed, thread, max(height // (2 * len(threads)) - 3, 2))
            lines += _heading_if_new(painter, block, before, width) + body(painter, block, width, False)
            before = block
        return lines

    def _live_in_brief(self, threads: list[Thread], painter: Painter, width: int, most: int) -> list[Strip]:
        if more := max(len(threads) - most, 0):
            threads = sorted(threads, key=lambda thread: thread.id not in self.feed.drafts)[:most]
        lines = brief_lines(painter, [live_block(self.feed, thread, 1) for thread in threads], width)
        rest = [painter.line(Text(f"  and {more} more at work", "muted"), width)] if more else []
        return [Strip.blank(0), *lines, *rest]

    def lines(self, position: int, painter: Painter, width: int) -> list[Strip]:
        message = self.block(position).message
        receipt = message and ("read" if message in self.feed.state.mail.read else "queued")
        return self._laid_out(position, painter, width, position in self.opened, receipt)

    async def find(self, query: str, start: int, step: int) -> int | None:
        """The next position that holds the text, folded or not, wrapping around at the ends."""
        entries, query = self.feed.entries(self.scope), query.casefold()
        count, pause = len(entries), time.monotonic() + _SLICE_SECONDS
        for distance in range(count):
            position = (start + distance * step) % count
            if query in block_of(self.feed, entries[position]).plain.casefold():
                return position
            if time.monotonic() > pause:
                await asyncio.sleep(0.002)  # long enough for a key press to be handled
                pause = time.monotonic() + _SLICE_SECONDS
        return None

    def _lay_out(self, position: int, painter: Painter, width: int, opened: bool, receipt: str) -> list[Strip]:
        block, before = self.block(position), self.block(position - 1) if position else None
        return _heading_if_new(painter, block, before, width) + body(painter, block, width, opened, _RECEIPTS[receipt])


def _heading_if_new(painter: Painter, block: Block, before: Block | None, width: int) -> list[Strip]:
    if before and (before.speaker, before.task) == (block.speaker, block.task):
        return []
    return [Strip.blank(0)] * bool(before) + [heading(painter, block, width)]
