"""Changes a file that a model saw with its secrets masked: each value stays where it is, or the change is refused."""

import re
from collections import defaultdict
from collections.abc import Callable

from crew.protocols.errors import CommandError
from crew.protocols.secrets import MASK, Secrets
from crew.roles.files.text import shared_start

_HOLE = "\U0010fffd"  # a mask as one character, so that no edit can match a part of it
_AS_VALUE = re.compile(rf"""(?:[=:"']|Bearer|^)[ \t]*{re.escape(MASK)}""", re.MULTILINE)
_REFUSED = (
    f"Nothing was written: {MASK} stands for a value that is hidden from you, and it cannot be copied or moved. "
    "Keep the start of its line as it is, or use edit_file on the text beside it. "
    "Elsewhere, read the value from its variable or write a placeholder."
)


class MaskedText:
    """A file's text, and the values that masks stand for in it."""

    def __init__(self, text: str, secrets: Secrets) -> None:
        self._text, self._secrets = text, secrets
        spans = secrets.spans(text)
        self._hidden = [text[start:end] for start, end in spans]
        self._view, self._values = text, list[str]()
        if spans:  # the file's own `[secret]` looks the same to a model, so it is kept in the same way
            own = (match.span() for match in re.finditer(f"{re.escape(MASK)}|{_HOLE}", text))
            pieces, position = [], 0
            for start, end in sorted([*spans, *own]):
                if start >= position:
                    pieces.append(text[position:start])
                    self._values.append(text[start:end])
                    position = end
            self._view = _HOLE.join([*pieces, text[position:]])

    def rewritten(self, text: str) -> str:
        """A whole new text, with the values back in their places."""
        if not self._hidden or MASK not in text:
            return self.added(text)
        old, new = self._view.split("\n"), text.replace(MASK, _HOLE).split("\n")
        values = iter(self._values)
        held = [[next(values) for _ in range(line.count(_HOLE))] for line in old]
        head = shared_start(old, new)
        tail = shared_start(old[head:][::-1], new[head:][::-1])
        places = defaultdict(list)
        for index in range(head, len(old) - tail):
            if held[index]:
                places[_label(old[index])].append(index)
        kept = held[:head]
        for index in range(head, len(new) - tail):
            if _HOLE in new[index]:
                free = places[_label(new[index])]
                free.remove(place := _place_of(index, free, old, new, held))
                kept.append(held[place])
        kept += held[len(old) - tail :]
        return self._filled("\n".join(new), [value for line in kept for value in line])

    def added(self, text: str) -> str:
        """New text, in which a mask has no value to stand for."""
        if MASK in text and self._secrets.masks_shown:
            lines = (line for line in text.split("\n") if _AS_VALUE.search(line))
            if any(line.strip() not in self._text for line in lines):
                raise CommandError(_REFUSED)
        return text

    def changed(self, change: Callable[[str], str]) -> str:
        """The text after a change to its masked form."""
        return self.rewritten(change(self._view.replace(_HOLE, MASK) if self._hidden else self._text))

    def edited(self, old: str, new: str, replace: Callable[[str, str, str], str]) -> str:
        """The text after `replace(text, old, new)`."""
        if not self._hidden or any(value in old for value in self._hidden):  # the model knows what it wrote itself
            edited = replace(self._text, old, new)
            if new.count(MASK) > old.count(MASK):
                self.added(new)
            return edited
        try:
            view = replace(self._view, old.replace(MASK, _HOLE), new.replace(MASK, _HOLE))
        except CommandError as error:
            raise CommandError(str(error).replace(_HOLE, MASK)) from None
        if MASK in old or MASK in new or view.count(_HOLE) != len(self._values):
            return self.rewritten(view.replace(_HOLE, MASK))
        return self._filled(view, self._values)

    def _filled(self, view: str, values: list[str]) -> str:
        text = "".join(piece + value for piece, value in zip(view.split(_HOLE), [*values, ""], strict=True))
        shown = self._secrets.scrub(text)
        if any(shown.count(value) > view.count(value) for value in self._hidden):  # such as a URL that is none now
            raise CommandError(_REFUSED)
        return text


def _label(line: str) -> str:
    """What comes before a line's last mask, whatever its spacing and quotes."""
    return re.sub(r"""[\s"']""", "", line.rpartition(_HOLE)[0])


def _place_of(index: int, free: list[int], old: list[str], new: list[str], held: list[list[str]]) -> int:
    """The old line that a new one is. Among lines that start alike, the line itself and those above it decide."""
    for above in range(min(index, 20) + 2):
        if len({tuple(held[place]) for place in free}) == 1:
            return free[0]
        free = [place for place in free if above <= min(place, index) and old[place - above] == new[index - above]]
    raise CommandError(_REFUSED)
