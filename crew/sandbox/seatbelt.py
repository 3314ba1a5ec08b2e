"""sandbox-exec on macOS: a profile that denies all that it does not allow. The last rule that matches wins."""

from pathlib import Path

from crew.protocols.errors import CrewError
from crew.sandbox.base import Confinement
from crew.sandbox.local import LocalSandbox
from crew.sandbox.paths import system_program
from crew.sandbox.view import View, view_of

_BASE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (subpath "/private/var/db/timezone")
  (subpath "/private/var/db/dyld") (subpath "/System/Volumes/Preboot/Cryptexes") (subpath "/Library/Apple"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))"""
_NETWORK = """(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.networkd")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))"""


class Seatbelt(LocalSandbox):
    name = "sandbox-exec"

    def __init__(self) -> None:
        super().__init__()
        if not (program := system_program("sandbox-exec")):
            raise CrewError("it exists only on macOS")
        self._program = program

    def wrap(self, line: list[str], confinement: Confinement, scratch: Path) -> list[str]:
        return [self._program, *profile_options(view_of(confinement, scratch)), *line]


def profile_options(view: View) -> list[str]:
    """Paths go in as parameters, so that no file name is ever read as a rule."""
    rules = (
        ("allow file-read*", "subpath", view.readable),
        ("deny file-read*", "subpath", view.hidden_outside),
        ("allow file-read* file-write*", "subpath", view.writable),
        ("deny file-write*", "subpath", view.read_only),
        ("deny file-write-unlink", "literal", view.pinned),
        ("deny file-read-data file-write*", "subpath", view.hidden_inside),
    )
    profile, parameters = [_BASE, _NETWORK if view.network else ""], []
    for verdict, match, paths in rules:
        for path in paths:
            name = f"P{len(profile)}"
            profile.append(f'({verdict} ({match} (param "{name}")))')
            parameters += ["-D", f"{name}={path}"]
    return [*parameters, "-p", "\n".join(profile)]
