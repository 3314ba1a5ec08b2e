"""Which addresses agents may reach: public ones, and the hosts that the team file lists."""

import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TYPE_CHECKING

import anyio

from crew.protocols.errors import CommandError
from crew.protocols.text import one_line

if TYPE_CHECKING:
    from yarl import URL

_MAX_LENGTH = 8000
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")  # how an IPv6-only network reaches IPv4
# Not public, though some versions of Python say so: protocol assignments, 6to4, and Azure's host agent.
_SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "2002::/16", "168.63.129.16/32")))


def is_public(text: str) -> bool:
    address = ip_address(text)
    if address in _NAT64:
        address = IPv4Address(address.packed[-4:])
    if isinstance(address, IPv6Address) and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in block for block in _SPECIAL)


def parse(text: str, base: "URL | None" = None) -> "URL":
    """An http(s) address with no credentials. A bare host means https."""
    from yarl import URL

    text = text.strip().removeprefix("<").removesuffix(">")
    if base is None and re.match(r"[\w-]+(\.[\w-]+)+(:\d+)?(/|$)", text):
        text = f"https://{text}"
    if len(text) > _MAX_LENGTH:
        raise CommandError(f"An address takes up to {_MAX_LENGTH:,} characters. Use a shorter one.")
    try:
        url = base.join(URL(text)) if base else URL(text)
        host = url.raw_host or ""
        if url.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:-]+", host):
            raise ValueError
        host.encode("idna")
        if re.fullmatch(r"(.*\.)?(\d+|0x[\da-f]*)\.?", host):  # programs differ on what 0177.1 means
            ip_address(host)
    except ValueError:
        raise CommandError(f"{one_line(ascii(text))} is not a valid http:// or https:// address.") from None
    if url.raw_user or url.raw_password:
        raise CommandError("An address may not hold a user name or a password.")
    return url.with_fragment(None)


def is_listed(url: "URL", allow_hosts: Sequence[str]) -> bool:
    """An entry is a host, with a port if only that one is meant. Listing one name for a host does not list another."""
    from yarl import URL

    for entry in map(str.strip, allow_hosts):
        with suppress(ValueError):
            bare_ipv6 = entry.count(":") > 1 and not {"[", "/"} & set(entry)
            listed = URL(entry if "://" in entry else f"//[{entry}]" if bare_ipv6 else f"//{entry}")
            if listed.raw_host == url.raw_host and listed.explicit_port in (None, url.port):
                return True
    return False


async def resolve(url: "URL", allow_hosts: Sequence[str]) -> list[str]:
    """The host's checked IP addresses. Connect only to these: a second look-up could give others."""
    try:
        found = await anyio.getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
    except socket.gaierror:
        raise CommandError(f"The host {url.host} was not found. Check the address; the network may be down.") from None
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    if not (all(map(is_public, addresses)) or is_listed(url, allow_hosts)):
        raise CommandError(
            f"Refused: {url.host} is a private address. Only the user can allow it, in the team's web.allow_hosts."
        )
    return addresses
