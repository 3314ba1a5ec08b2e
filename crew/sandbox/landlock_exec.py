"""Confines its own process and then execs a program: landlock_exec.py ABI [STEP VALUE]... -- PROGRAM ARGUMENT...

Any step that fails stops the program from running. This starts once for every command, so it calls the kernel directly.
"""

# ruff: noqa: PTH103, PTH112, PTH123 - pathlib is slow to import

import _signal as signal  # type: ignore[import-not-found]  # `signal` would take longer than all other imports
import ctypes
import errno
import os
import struct
import sys

MACHINES = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}  # audit code, socket, socketpair
IO_URING_SETUP, CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 425, 444, 445, 446
OPEN_TREE, MOVE_MOUNT, MOUNT_SETATTR = 428, 429, 442
IOCTL_ABI, SCOPES_ABI, UNIX_SOCKETS_ABI = 5, 6, 9

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE, IOCTL, RESOLVE_UNIX = (1 << n for n in (0, 1, 2, 3, 14, 15, 16))
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL
RIGHTS = {"list": READ_DIR, "read": EXECUTE | READ_FILE | READ_DIR, "write": -1}
SCOPE_SOCKETS_AND_SIGNALS = 3

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_REC, MS_PRIVATE, AT_FDCWD, AT_RECURSIVE = 0x4000, 0x40000, -100, 0x8000
OPEN_TREE_CLONE, MOVE_MOUNT_F_EMPTY_PATH, MOUNT_ATTR_RDONLY = 1, 4, 1
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 22, 38
CAPABILITY_VERSION, CAP_DAC_OVERRIDE = 0x20080522, 1 << 1
AF_UNIX, AF_INET, AF_INET6, AF_NETLINK, SOCK_DGRAM = 1, 2, 10, 16, 2

libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: object) -> int:
    result: int = getattr(libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def kernel_abi() -> int:
    try:
        return call("syscall", CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def unshare_mounts() -> None:
    user, group = os.geteuid(), os.getegid()
    if libc.unshare(CLONE_NEWNS) != 0:
        call("unshare", CLONE_NEWUSER | CLONE_NEWNS)
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    call("mount", None, b"/", None, MS_REC | MS_PRIVATE, None)


def copy_tree(path: str) -> int:
    return call("syscall", OPEN_TREE, AT_FDCWD, os.fsencode(path), OPEN_TREE_CLONE | AT_RECURSIVE | os.O_CLOEXEC)


def attach_tree(tree: int, path: str) -> None:
    call("syscall", MOVE_MOUNT, tree, b"", AT_FDCWD, os.fsencode(path), MOVE_MOUNT_F_EMPTY_PATH)
    os.close(tree)


def freeze_tree(path: str) -> None:
    attributes = struct.pack("4Q", MOUNT_ATTR_RDONLY, 0, 0, 0)
    call("syscall", MOUNT_SETATTR, AT_FDCWD, os.fsencode(path), AT_RECURSIVE, attributes, len(attributes))


def grant(ruleset: int, path: str, rights: int) -> None:
    try:
        opened = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except (FileNotFoundError, PermissionError):
        return
    rule = struct.pack("=Qi", rights & (-1 if os.path.isdir(path) else FILE_RIGHTS), opened)
    call("syscall", ADD_RULE, ruleset, 1, rule, 0)
    os.close(opened)


def drop_capabilities() -> None:
    """Drop all but CAP_DAC_OVERRIDE, which root needs in a workspace that belongs to another user."""
    header = ctypes.create_string_buffer(struct.pack("Ii", CAPABILITY_VERSION, 0))
    held = ctypes.create_string_buffer(24)
    call("capget", header, held)
    kept = struct.unpack_from("I", held)[0] & CAP_DAC_OVERRIDE
    call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def limit_sockets(online: bool, unix: bool) -> None:
    """A seccomp filter, because Landlock's own rules miss UDP on most kernels, and other protocols on all."""
    audit, socket, socketpair = MACHINES[os.uname().machine]
    families = [AF_NETLINK, *([AF_UNIX] if unix else []), *([AF_INET, AF_INET6] if online else [])]
    load, equal, at_least, has_bits, answer = 0x20, 0x15, 0x35, 0x45, 0x06
    allow, deny = (answer, 0, 0, 0x7FFF0000), (answer, 0, 0, 0x50000 | errno.EACCES)
    Instruction = tuple[int, int, int, int]

    def when(test: int, value: int, *then: Instruction) -> list[Instruction]:
        return [(test, 0, len(then), value), *then]

    program = [(load, 0, 0, 4), (equal, 1, 0, audit), deny, (load, 0, 0, 0)]
    program += when(at_least, 0x40000000, deny)  # the x32 numbers of the same calls
    program += when(equal, IO_URING_SETUP, deny)  # it can make sockets too
    allowed = [instruction for family in families for instruction in when(equal, family, allow)]
    program += when(equal, socket, (load, 0, 0, 16), *allowed, deny)
    if not unix:  # one of a datagram pair can send to any address
        program += when(equal, socketpair, (load, 0, 0, 24), *when(has_bits, SOCK_DGRAM, deny))
    program.append(allow)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    call("prctl", PR_SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)


def confine(abi: int, steps: list[str]) -> None:
    handled = (IOCTL - 1) | (IOCTL if abi >= IOCTL_ABI else 0) | (RESOLVE_UNIX if abi >= UNIX_SOCKETS_ABI else 0)
    attributes = struct.pack("QQQ", handled, 0, SCOPE_SOCKETS_AND_SIGNALS if abi >= SCOPES_ABI else 0)
    ruleset = call("syscall", CREATE_RULESET, attributes, len(attributes), 0)
    trees = []
    for step, value in zip(steps[::2], steps[1::2], strict=True):
        match step:
            case "unshare":
                unshare_mounts()
            case "copy":
                trees.append(copy_tree(value))
            case "attach":
                attach_tree(trees.pop(0), value)
            case "freeze":
                freeze_tree(value)
            case "tmpfs":
                call("mount", b"tmpfs", os.fsencode(value), b"tmpfs", 0, None)
            case "folder":
                os.makedirs(value, exist_ok=True)
            case "file":
                os.close(os.open(value, os.O_CREAT))
            case "enter":
                os.chdir(value)
            case "restrict":
                call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
                drop_capabilities()
                limit_sockets(online=value == "online", unix=abi >= UNIX_SOCKETS_ABI)
                call("syscall", RESTRICT_SELF, ruleset, 0)
            case _:
                grant(ruleset, value, RIGHTS[step] & handled)


def main(abi: str, *words: str) -> None:
    end = words.index("--")
    try:
        confine(int(abi), list(words[:end]))
    except OSError as error:
        sys.exit(f"The Landlock sandbox could not be set up: {error}")
    if program := words[end + 1 :]:
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execv(program[0], program)


if __name__ == "__main__":
    main(*sys.argv[1:])
