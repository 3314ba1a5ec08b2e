"""Makes a network with nothing but loopback, and hands it over: network_exec.py PORT...

It sends descriptors down the socket on standard input: one that listens on each port, then the namespaces to enter.
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def unshare() -> list[str]:
    """Returns the kinds of namespace that it made."""
    libc = ctypes.CDLL(None, use_errno=True)
    user, group = os.geteuid(), os.getegid()
    if libc.unshare(CLONE_NEWNET) == 0:
        return ["net"]
    if libc.unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0:
        raise OSError(os.strerror(ctypes.get_errno()))
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        Path("/proc/self", name).write_text(text)
    return ["user", "net"]


def main(*ports: str) -> None:
    namespaces = [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in unshare()]
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    listeners = [socket.create_server(("127.0.0.1", int(port))).detach() for port in ports]
    socket.send_fds(socket.socket(fileno=0), [b"."], [*listeners, *namespaces])


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(str(error))
