"""The entries of a list of allowed hosts."""

import ipaddress
import re
from dataclasses import dataclass
from typing import Self

_ENTRY = re.compile(r"((?:\*\.)?[\w-]+(?:\.[\w-]+)*|\[[0-9a-f:.]+\])\.?(?::(\d{1,5}))?", re.ASCII)


@dataclass(frozen=True)
class Host:
    name: str  # "*.example.org" stands for every name below example.org
    port: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `ValueError` unless the text is HOST or HOST:PORT."""
        match = _ENTRY.fullmatch(text.strip().lower())
        if not match or not 0 < int(match[2] or 1) < 65536:
            raise ValueError(text)
        return cls(match[1].strip("[]"), int(match[2]) if match[2] else None)

    def __str__(self) -> str:
        return (f"[{self.name}]" if ":" in self.name else self.name) + (f":{self.port}" if self.port else "")

    def allows(self, other: "Host") -> bool:
        named = other.name.endswith(self.name[1:]) if self.name.startswith("*") else other.name == self.name
        return named and self.port in (None, other.port)


def is_local(name: str) -> bool:
    """Whether a name or address means this machine, or its own link."""
    try:
        address = ipaddress.ip_address(name.removeprefix("::ffff:"))
    except ValueError:
        return name == "localhost"
    return address.is_loopback or address.is_link_local or address.is_unspecified
