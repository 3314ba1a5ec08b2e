"""Colours and marks. Text names a style, such as `good`, and the current theme says what that looks like."""

import zlib
from typing import Any

from rich.style import Style
from textual.app import App
from textual.color import Color
from textual.constants import DEFAULT_THEME
from textual.theme import Theme

from crew.protocols.records import HUMAN

DARK = Theme(
    "crew-dark", primary="#7aa2f7", secondary="#56c2c0", accent="#c49bf5", success="#7fcf8a", warning="#e8b866",
    error="#f2788a", foreground="#d9deea", background="#12151d", surface="#191d28", panel="#252b3a",
    variables={"footer-key-foreground": "#7aa2f7", "footer-background": "#12151d"},
)  # fmt: skip
LIGHT = Theme(
    "crew-light", primary="#2d5bd0", secondary="#0d7a7a", accent="#8040c0", success="#1c7a38", warning="#a05e00",
    error="#c22a42", foreground="#222838", background="#fcfcfa", surface="#f1f2f4", panel="#e1e4eb", dark=False,
    variables={"footer-key-foreground": "#2d5bd0", "footer-background": "#fcfcfa"},
)  # fmt: skip

TASK_MARKS = {
    "pending": ("○", "muted"),
    "running": ("●", "primary"),
    "stopped": ("■", "warn"),
    "done": ("✓", "good"),
    "failed": ("✗", "bad"),
    "cancelled": ("⊘", "muted"),
}
_HUES = {"manager": 0.75, "researcher": 0.49, "coder": 0.6, "tester": 0.25, "critic": 0.07, "reflector": 0.89}


def apply_themes(app: App[Any]) -> None:
    app.register_theme(DARK)
    app.register_theme(LIGHT)
    app.theme = LIGHT.name if "light" in DEFAULT_THEME else DARK.name


def hue_of(speaker: str) -> str:
    """The style of a speaker's name, the same in every run."""
    if speaker in (HUMAN, ""):
        return "warn" if speaker else "muted"
    return f"hue.{speaker if speaker in _HUES else list(_HUES)[zlib.crc32(speaker.encode()) % len(_HUES)]}"


def styles_of(theme: Theme) -> dict[str, Style]:
    variables = theme.to_color_system().generate()
    ground, ink = Color.parse(variables["background"]), Color.parse(variables["foreground"])
    named = {"primary": "primary", "accent": "accent", "good": "success", "warn": "warning", "bad": "error"}
    colours = {name: Color.parse(variables[variable]) for name, variable in named.items()}
    colours |= {"muted": ground.blend(ink, 0.62), "faint": ground.blend(ink, 0.25)}
    colours |= {f"hue.{role}": Color.from_hsl(hue, 0.65, 0.7 if theme.dark else 0.35) for role, hue in _HUES.items()}
    styles = {name: Style(color=colour.rich_color) for name, colour in colours.items()}

    def tint(colour: Color, strength: float) -> Style:
        return Style(bgcolor=ground.blend(colour, strength).rich_color)

    strong = styles["primary"] + Style(bold=True)
    return styles | {
        "thought": styles["muted"] + Style(italic=True),
        "added": tint(colours["good"], 0.15),
        "removed": tint(colours["bad"], 0.15),
        "chosen": tint(ink, 0.08),
        "cursor": tint(colours["primary"], 0.22),
        "found": Style(color=ground.rich_color, bgcolor=colours["warn"].rich_color),
        "json.key": styles["primary"],
        "markdown.code": styles["accent"],
        "markdown.block_quote": styles["muted"],
        "markdown.hr": styles["faint"],
        "markdown.table.border": styles["faint"],
        "markdown.table.header": strong,
        "markdown.link": styles["primary"],
        "markdown.link_url": styles["muted"],
        "markdown.item.bullet": styles["primary"],
        "markdown.item.number": styles["primary"],
        **{f"markdown.h{level}": strong for level in range(1, 7)},
    }
