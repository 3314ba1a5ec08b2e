"""What the agents write, as chunks of an editor's conversation: while it streams, and the rest when it is whole."""

from collections.abc import Iterator, Mapping

from acp import schema

from crew.memory.journal.store import Draft
from crew.protocols.threads import Thread

Chunk = schema.AgentMessageChunk | schema.AgentThoughtChunk

_NOTHING: Draft = ("", "")
_OVERLAP = 500  # characters by which the tail of a long reply is joined to what has been sent


def name_of(thread: Thread) -> str:
    return f"{thread.agent}/{thread.task_id}".rstrip("/")


class Speech:
    """A chunk cannot be taken back, and an editor shows them in one column. So one agent streams at a time."""

    def __init__(self) -> None:
        self.last_reply = ""  # the text of the latest, if it was shown as a message
        self._sent: dict[str, Draft] = {}  # by thread, of the reply that is streaming
        self._finished: dict[str, Draft] = {}  # by thread: its draft lingers for a moment
        self._speaker = ("", False)  # the last chunk's thread, and whether it was a thought
        self._gap = ""

    def begin_turn(self) -> None:
        self._sent.clear()
        self._speaker, self._gap, self.last_reply = ("", False), "", ""

    def notice(self, text: str) -> Chunk:
        """A paragraph from Crew itself."""
        chunk, self._speaker, self._gap = _chunk(self._gap + text, is_thought=False), ("", False), "\n\n"
        return chunk

    def drafts(self, drafts: Mapping[str, Draft], threads: Mapping[str, Thread]) -> Iterator[Chunk]:
        new = [id for id, draft in drafts.items() if id in threads and not self._is_old(id, draft)]
        if new:
            id = self._speaker[0] if self._speaker[0] in new else new[0]
            sent = self._sent.get(id, _NOTHING)
            reasoning, text = map(_continuation, sent, drafts[id])
            self._sent[id] = sent[0] + reasoning, sent[1] + text
            yield from self._chunks(threads[id], reasoning, text)

    def reply(self, thread: Thread, whole: Draft) -> Iterator[Chunk]:
        """If it is not what was streamed, as after a retry, it is sent in full."""
        pairs = zip(self._sent.pop(thread.id, _NOTHING), whole, strict=True)
        reasoning, text = (
            text.removeprefix(sent) if text.startswith(sent) else "" if text in sent else f"\n\n{text}"
            for sent, text in pairs
        )
        yield from self._chunks(thread, reasoning, text)
        self._finished[thread.id] = whole
        self.last_reply = "" if _is_aside(thread) else whole[1].strip()
        if self._speaker[0] == thread.id:
            self._speaker = ("", False)

    def _is_old(self, id: str, draft: Draft) -> bool:
        return all(part.strip() in old for part, old in zip(draft, self._finished.get(id, _NOTHING), strict=True))

    def _chunks(self, thread: Thread, reasoning: str, text: str) -> Iterator[Chunk]:
        for piece, is_thought in ((reasoning, True), (text, _is_aside(thread))):
            if not piece:
                continue
            if self._speaker != (thread.id, is_thought):
                piece = f"{self._gap}**{name_of(thread)}**\n\n{piece}"
            self._speaker, self._gap = (thread.id, is_thought), "\n\n"
            yield _chunk(piece, is_thought)


def _chunk(text: str, is_thought: bool) -> Chunk:
    kind = schema.AgentThoughtChunk if is_thought else schema.AgentMessageChunk
    return kind(content=schema.TextContentBlock(text=text))


def _is_aside(thread: Thread) -> bool:
    return thread.kind not in ("lead", "task")


def _continuation(sent: str, draft: str) -> str:
    """What a draft adds. It holds only the tail of a long reply."""
    if draft.startswith(sent):
        return draft[len(sent) :]
    _, found, rest = draft.rpartition(sent[-_OVERLAP:])
    return rest if found and len(sent) >= _OVERLAP else ""
