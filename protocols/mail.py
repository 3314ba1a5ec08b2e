"""The fold of messages: an inbox per address.

A message waits at its address until a conversation reads it, and is then also due in every other conversation that
listens there. Delivery follows the `MessagesRead` events and not the order of arrival, so it does not matter where
in the journal another process's message lands.
"""

from collections import defaultdict

from crew.protocols.events import Message
from crew.protocols.records import ALL, HUMAN
from crew.protocols.threads import Thread


class Mail:
    def __init__(self) -> None:
        self.messages: dict[str, Message] = {}
        self.read: set[str] = set()
        self._answered: set[str] = set()
        self._waiting: defaultdict[str, list[Message]] = defaultdict(list)
        self._kept_at: dict[str, str] = {}
        self._listeners: defaultdict[str, dict[str, Thread]] = defaultdict(dict)
        self._addresses: dict[str, tuple[str, ...]] = {}

    def listen(self, thread: Thread, addresses: tuple[str, ...]) -> None:
        self._addresses[thread.id] = addresses
        for address in addresses:
            self._listeners[address][thread.id] = thread

    def stop_listening(self, thread: Thread) -> None:
        for address in self._addresses.pop(thread.id, ()):
            self._listeners[address].pop(thread.id, None)

    def listeners(self, address: str) -> list[Thread]:
        return list(self._listeners[address].values())

    def post(self, message: Message) -> None:
        self.messages[message.id] = message
        if message.to != HUMAN:
            self._keep(message, message.to)

    def forward(self, address: str, to: str, except_from: str = "") -> None:
        for message in self._waiting.pop(address, []):
            if message.sender != except_from:
                self._keep(message, to)

    def reclaim(self, address: str, forwarded_to: str) -> None:
        """Undo `forward` for what is still unread, because the address is in use again."""
        for message in [message for message in self._waiting[forwarded_to] if message.to == address]:
            self._waiting[forwarded_to].remove(message)
            self._keep(message, address)

    def take_back(self, messages: list[Message]) -> None:
        """Mark as unread what a cancelled conversation's model never saw, unless another conversation has it."""
        for message in messages:
            address = self._kept_at[message.id]
            others_have_it = any(message in (*t.inbox, *t.unanswered) for t in self.listeners(address))
            if message.id in self.read and message.id not in self._answered and not others_have_it:
                self.read.remove(message.id)
                self._keep(message, address)

    def mark_answered(self, reader: Thread) -> None:
        self._answered.update(message.id for message in reader.unanswered)
        reader.unanswered = []

    def _keep(self, message: Message, address: str) -> None:
        self._waiting[address].append(message)
        self._kept_at[message.id] = address

    def due(self, thread: Thread) -> list[Message]:
        """What belongs in the thread's next request."""
        waiting = [m for address in self._addresses.get(thread.id, ()) for m in self._waiting.get(address, ())]
        if not (waiting or thread.inbox):
            return []
        return sorted([*thread.inbox, *(m for m in waiting if m.thread != thread.id)], key=lambda m: m.time)

    def due_from_person(self, thread: Thread) -> bool:
        return any(message.sender == HUMAN for message in self.due(thread))

    def mark_read(self, ids: tuple[str, ...], reader: Thread | None = None) -> None:
        if reader:
            reader.inbox = [message for message in reader.inbox if message.id not in ids]
            reader.unanswered += [self.messages[id] for id in ids if self.messages[id].sender == HUMAN]
        for message in (self.messages[id] for id in ids if id not in self.read):
            self.read.add(message.id)
            address = self._kept_at[message.id]
            self._waiting[address].remove(message)
            for other in self.listeners(address):
                if other is not reader and other.id != message.thread:
                    other.inbox.append(message)

    def unread_from_person(self) -> list[Message]:
        return [m for waiting in self._waiting.values() for m in waiting if m.sender == HUMAN]

    def said_by_person(self, *addresses: str) -> list[Message]:
        """What a person told these addresses or everyone, and has been read. With no address: told anyone."""
        read = (m for m in self.messages.values() if m.sender == HUMAN and m.id in self.read)
        return [m for m in read if not addresses or self._kept_at[m.id] in (*addresses, ALL)]
