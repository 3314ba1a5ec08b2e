"""`crew try` and `crew demo`: two first looks at Crew."""

from crew.cli.console import tell
from crew.cli.options import Json, ModelName, NoTui

_UNWATCHED_SPEED = 40


def try_(model: ModelName = None, no_tui: NoTui = False, json: Json = False) -> None:
    """Have a manager, a coder and a critic fix a bug in a small example project.

    They work on a copy under ./crew-work. With no key set, the embedded model is downloaded and used.
    """
    from crew.cli.demo.example import start
    from crew.cli.foreground import attend

    attend(start(model, tell), json, no_tui)


def demo(no_tui: NoTui = False, json: Json = False) -> None:
    """Watch a replay of a team at work. It needs no key and no download.

    The replies are recorded: a model wrote them, and staged the slips.
    The commands and checks are real, and run in a new folder under ./crew-work.
    No money is spent.
    """
    from crew.cli.demo import start
    from crew.cli.foreground import attend

    attend(start(tell, _UNWATCHED_SPEED if json else 1), json, no_tui)
