"""Recognises in a command's output what the sandbox refused, and names the setting that would allow it."""

import os
import re
import signal
from collections.abc import Iterator
from pathlib import Path

from crew.protocols.ports import Execution, Refusal
from crew.sandbox.base import Confinement
from crew.sandbox.paths import agent_made, real, within
from crew.sandbox.view import view_of

_OFFLINE = re.compile(
    r"network is unreachable|failure in name resolution|could not resolve (host|proxy)|name or service not known"
    r"|EAI_AGAIN|ENETUNREACH|UnknownHostException|dial (tcp|udp)|failed to lookup address"
    r"|(socket|urlopen error|connect|new connection).{0,30}(permission denied|EACCES)",
    re.IGNORECASE,
)
_NO_MEMORY = re.compile(r"MemoryError|cannot allocate|out of memory|allocation .{0,30}failed|bad_alloc", re.IGNORECASE)
_DENIED = re.compile(r"permission denied|no such file|read-only file system|EACCES|ENOENT|EROFS", re.IGNORECASE)
_PATH = re.compile(r"(?<![\w.:/~-])/[\w.@+-][\w.@+/-]{0,500}")
_NEVER_OFFERED = (Path("/proc"), Path("/dev"), Path("/sys"))
_MOST_PATHS = 20


def refusals_in(ran: Execution, confinement: Confinement) -> Iterator[Refusal]:
    """Programs report a refusal only in words, so this can miss one."""
    if not confinement.online and ran.exit_code != 0 and _OFFLINE.search(ran.output):
        if confinement.hosts:
            cause = "A command tried the network without the proxy, the only way to the hosts in `sandbox.network`."
            yield Refusal("network", f"{cause} `sandbox.network: true` would allow that.")
        else:
            advice = "`sandbox.network` would allow it: a list of hosts, or true."
            yield Refusal("network", f"A command tried the network, which is off. {advice}")
    if confinement.memory_mb and ran.exit_code != 0 and _NO_MEMORY.search(ran.output):
        cause = f"A command ran out of its {confinement.memory_mb:,} MB of memory."
        yield Refusal("memory", f"{cause} A higher `sandbox.memory_mb` would allow more.")
    if ran.exit_code == 128 + signal.SIGXFSZ:
        yield Refusal("file size", "A command wrote a file past the limit of 32 GiB. Have it split the file.")
    if path := _unreadable(ran.output, confinement):
        yield Refusal("read", f"The sandbox does not show {path} to commands. `sandbox.read` would let them read it.")


def _unreadable(output: str, confinement: Confinement) -> Path | None:
    """The first path in an error message that exists, and that only the sandbox keeps from a command."""
    named = [path for line in output.splitlines() if _DENIED.search(line) for path in _PATH.findall(line)]
    root, never = real(confinement.root), [*_NEVER_OFFERED, *map(real, confinement.hidden)]
    paths = [real(path) for path in named[:_MOST_PATHS] if os.access(path, os.R_OK)]
    if not (paths := [path for path in paths if not within(path, never) and not agent_made(path, root)]):
        return None
    readable = view_of(confinement, root).readable
    return next((path for path in paths if not within(path, readable) and not within(root, [path])), None)
