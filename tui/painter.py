"""Renders text as screen lines. Text from models and files passes through here, and never acts as escapes."""

import io
import itertools
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, ClassVar

from markdown_it import MarkdownIt
from rich.cells import cell_len, chop_cells
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown
from rich.segment import Segment
from rich.style import Style
from rich.syntax import Syntax
from rich.text import Text
from rich.theme import Theme as RichTheme
from textual.app import App
from textual.content import Content
from textual.strip import Strip
from textual.theme import Theme
from textual.widget import Widget

from crew.protocols.text import printable
from crew.tui.theme import styles_of

_MAX_MARKDOWN = 20_000  # characters; longer text would delay key handling, so it is shown unformatted
_MAX_PARAGRAPH = 5000  # characters
_MARKDOWN_SIGNS = re.compile(r"[*_`#|>~\[]|^\s*([-+]|\d+[.)]) ", re.MULTILINE)
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")


def literal(text: str, style: str = "") -> Text:
    return Text(printable(text).expandtabs(4), style)


def paragraphs(line: str) -> Iterator[str]:
    """A line, in pieces if it is so long that wrapping it at once would delay key handling."""
    return (line[start : start + _MAX_PARAGRAPH] for start in range(0, len(line) or 1, _MAX_PARAGRAPH))


def fold(line: Text, width: int) -> list[Text]:
    """Break a line at the edge, keeping every space."""
    if cell_len(line.plain) <= width:
        return [line]
    pieces = chop_cells(line.plain, max(width, 2))
    return list(line.divide(itertools.accumulate(map(len, pieces[:-1]))))


def label(pane: Widget, title: str, subtitle: str = "") -> None:
    """Set the titles as plain text, and only if they changed, since setting one redraws the whole pane."""
    for name, words in (("border_title", Content(title)), ("border_subtitle", Content(subtitle))):
        if (getattr(pane, name) or "") != words.markup:
            setattr(pane, name, words if words.plain else None)


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.justify = "left"
        yield self.text


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(self.text.plain.rstrip(), self.lexer_name, theme=self.theme, word_wrap=True, padding=(0, 2))


class _Markdown(Markdown):
    """Keeps line breaks and anything that looks like HTML. A link shows its address, and cannot be clicked."""

    elements: ClassVar = Markdown.elements | {"heading_open": _Heading, "fence": _Code, "code_block": _Code}

    def __init__(self, text: str, dark: bool) -> None:
        super().__init__("", code_theme="ansi_dark" if dark else "ansi_light", hyperlinks=False)
        self.parsed = _PARSER.parse(text)
        for token in (child for block in self.parsed for child in block.children or ()):
            token.content = printable(token.content)  # an entity can spell a control character
            if token.type == "softbreak":
                token.type = "hardbreak"


class Painter:
    """Renders Rich text and Markdown in one theme's colours."""

    def __init__(self, theme: Theme) -> None:
        self._dark = theme.dark
        self._console = Console(file=io.StringIO(), theme=RichTheme(styles_of(theme)), markup=False, emoji=False)

    def style(self, name: str) -> Style:
        return self._console.get_style(name)

    def line(self, text: Text, width: int, right: Text | None = None) -> Strip:
        """Exactly `width` cells: `text`, cut short if need be, and `right` at the far end."""
        end = self._strip(right or Text())
        room, start = max(width - end.cell_length, 0), self._strip(text)
        if start.cell_length > room:
            start = Strip.join([start.crop(0, max(room - 1, 0)), self._strip(Text("…", "muted"))])
        filled = start.adjust_cell_length(room, self.style(str(text.style) or "none"))
        return Strip.join([filled, end]).crop(0, width)

    def wrap(self, text: Text, width: int) -> list[Text]:
        """Break lines between words."""
        if "\n" not in text.plain and text.cell_len <= width:
            return [text]
        return list(text.wrap(self._console, max(width, 2), overflow="fold"))

    def wrapped(self, text: Text, width: int) -> list[Strip]:
        return [self._strip(line) for line in self.wrap(text, width)]

    def markdown(self, text: str, width: int) -> list[Strip]:
        if len(text) > _MAX_MARKDOWN or not _MARKDOWN_SIGNS.search(text):
            return self.wrapped(literal(text), width)
        options = self._console.options.update(width=width)
        lines = self._console.render_lines(_Markdown(printable(text), self._dark), options, pad=False)
        strips = list(itertools.dropwhile(lambda strip: not strip.text.strip(), map(Strip, lines)))
        return strips or self.wrapped(literal(text), width)

    def _strip(self, text: Text) -> Strip:
        if text.spans:
            return Strip(text.render(self._console))
        return Strip([Segment(text.plain, self.style(str(text.style) or "none"))])


def painter_of(app: App[Any]) -> Painter:
    return _painter(app, app.theme)


@lru_cache(4)
def _painter(app: App[Any], theme: str) -> Painter:
    return Painter(app.available_themes[theme])
