"""A script that runs a program and leaves none of its descendants alive: supervisor.py SCRATCH PROGRAM ARGUMENT...

Crew holds standard input open, so it closes when Crew gives up on the command or dies, whichever thread started it.
This starts once for every command, so it imports little, and only from the standard library.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` would take longer than all other imports
import _thread
import ctypes
import os
import sys

PR_SET_CHILD_SUBREAPER = 36


def main(scratch: str, *program: str) -> int:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # detached descendants become our children
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    leader = os.posix_spawn(
        program[0],
        program,
        os.environ,
        file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
        setsid=True,
        setsigmask=(),
        setsigdef=(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE, signal.SIGTERM, signal.SIGXFSZ),
    )
    abandoned = False

    def watch_stdin() -> None:
        nonlocal abandoned
        os.read(0, 1)
        abandoned = True
        kill_group(leader)

    _thread.start_new_thread(watch_stdin, ())
    signal.signal(signal.SIGTERM, lambda *_: kill_group(leader))
    while (ended := os.wait())[0] != leader:
        pass
    kill_group(leader)
    kill_orphans()
    if abandoned:
        import shutil

        shutil.rmtree(scratch, ignore_errors=True)  # Crew may not be there to do it
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def kill_group(group: int) -> None:
    try:
        os.killpg(group, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        return


def kill_orphans() -> None:
    """Kill all children. The children of each become ours, so repeat until there are none."""
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0 and (groups := groups_of_children()):
                for group in groups:
                    kill_group(group)
                os.wait()
    except ChildProcessError:
        return


def groups_of_children() -> set[int]:
    groups = set()
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
                _, parent, group, *_ = stat.read().rpartition(b")")[2].split()
        except (OSError, ValueError):  # it has just ended
            continue
        if int(parent) == os.getpid():
            groups.add(int(group))
    return groups


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
