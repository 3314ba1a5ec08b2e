"""A script that runs a program and leaves none of its descendants alive.

    supervisor.py SCRATCH MEMORY_MB PROCESSES NAMESPACES PROGRAM ARGUMENT...

It enters the namespaces, a list of descriptors. If it stops the program at a limit, it leaves a file in SCRATCH that
is named after that limit.
Crew holds standard input open, so it closes when Crew gives up on the command or dies, whichever thread started it.
This starts once for every command, so it imports little, and only from the standard library.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` would take longer than all other imports
import _thread
import ctypes
import os
import resource
import sys
import time

PR_SET_CHILD_SUBREAPER = 36
MOST_FILE_BYTES = 32 << 30
SECONDS_BETWEEN_COUNTS = 0.2


def main(scratch: str, memory_mb: str, processes: str, namespaces: str, *program: str) -> int:
    for descriptor in map(int, filter(None, namespaces.split(","))):
        if ctypes.CDLL(None).setns(descriptor, 0) != 0:
            sys.exit("The sandbox could not enter its private network.")
        os.close(descriptor)
    if not 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] <= MOST_FILE_BYTES:
        resource.setrlimit(resource.RLIMIT_FSIZE, (MOST_FILE_BYTES, MOST_FILE_BYTES))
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

    def watch_limits() -> None:
        while not (limit := exceeded(int(memory_mb) << 20, int(processes))):
            pass
        try:
            os.close(os.open(f"{scratch}/{limit}", os.O_CREAT))
        finally:
            kill_group(leader)

    _thread.start_new_thread(watch_stdin, ())
    if sys.platform == "linux":
        _thread.start_new_thread(watch_limits, ())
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
    return {group for _, group, _ in processes_by_parent().get(os.getpid(), ())}


def exceeded(memory: int, processes: int) -> str:
    """Wait a moment, then name the limit that the descendants are over together, if any."""
    time.sleep(SECONDS_BETWEEN_COUNTS)
    children = processes_by_parent()
    family = children.pop(os.getpid(), [])
    for pid, _, _ in family:  # grows as it is read
        family.extend(children.pop(pid, ()))
    if len(family) > processes:
        return "processes"
    # Resident sizes are cheap to read, but count shared pages many times.
    over = sum(size for _, _, size in family) > memory and sum(share_of(pid, size) for pid, _, size in family) > memory
    return "memory" if over else ""


def share_of(pid: int, resident: int) -> int:
    sizes = read(f"/proc/{pid}/smaps_rollup").partition(b"\nPss:")[2].split()
    return int(sizes[0]) << 10 if sizes else resident


def processes_by_parent() -> dict[int, list[tuple[int, int, int]]]:
    """Each one's id, group and resident bytes."""
    found: dict[int, list[tuple[int, int, int]]] = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        if fields := read(f"/proc/{pid}/stat").rpartition(b")")[2].split():
            resident = int(fields[21]) * resource.getpagesize()
            found.setdefault(int(fields[1]), []).append((int(pid), int(fields[2]), resident))
    return found


def read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            return file.read()
    except OSError:  # the process has just ended
        return b""


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
