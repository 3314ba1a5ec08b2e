"""Regular expressions that are compiled at their first use, since most runs use few of them."""

import re
from typing import cast


class _Later:
    def __init__(self, source: str, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> object:
        found = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, found)
        return found


def compile_later(source: str, flags: int = 0) -> re.Pattern[str]:
    """Has the methods of a compiled pattern. The functions of `re` do not take it."""
    return cast(re.Pattern[str], _Later(source, flags))
