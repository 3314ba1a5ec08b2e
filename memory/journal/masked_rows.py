"""Journal rows whose commands, checks or paths held a secret, and how a resumed run gets the values back.

Such a row has one more key, `masked`, which other readers ignore. It holds fingerprints, never values.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from crew.memory.journal.store import SCHEMA, Journal, Row
from crew.protocols.events import AnyEvent, Event, Replied
from crew.protocols.secrets import MASK, Secrets

_FORGOTTEN = "it held a secret that is not set any more. Give it again without that value."


class _Marks(msgspec.Struct):
    masked: list[str] = []


def masked_row(fields: dict[str, Any], marks: list[str]) -> Row:
    return fields["type"], msgspec.json.encode(fields | {"masked": marks})


class RestoringJournal(Journal):
    def restored(self, secrets: Secrets) -> Iterator[tuple[int, Event, bool]]:
        """Each event with its sequence number, and whether it lacks a value that is no longer known."""
        with SCHEMA.errors(self.path):
            bodies = dict(self._db.execute("SELECT seq, body FROM events WHERE instr(body, ?)", [b',"masked":["']))
        for seq, event in self.read():
            yield (seq, *_restore(bodies[seq], secrets)) if seq in bodies else (seq, event, False)


def _restore(body: bytes, secrets: Secrets) -> tuple[Event, bool]:
    marks = msgspec.json.decode(body, type=_Marks).masked
    values = [secrets.with_fingerprint(mark) if mark else MASK for mark in marks]
    first, *pieces = body.split(MASK.encode())
    if fits := len(pieces) == len(values):
        encoded = (msgspec.json.encode(value or MASK)[1:-1] for value in values)
        body = first + b"".join(value + piece for value, piece in zip(encoded, pieces, strict=True))
    event: Event = msgspec.json.decode(body, type=AnyEvent)
    lacking = bool(marks) and not (fits and all(values))
    if lacking and isinstance(event, Replied):
        calls = (replace(call, problem=_FORGOTTEN) if MASK in str(call.args) else call for call in event.calls)
        event = replace(event, calls=tuple(calls))
    return event, lacking
