"""Runs a container and makes sure that it is removed: container_supervisor.py SCRATCH NAME ENGINE ARGUMENT...

A container outlives the client that started it, so this script outlives Crew and tells the engine to remove it.
Crew holds standard input open, so it closes when Crew gives up on the command or dies.
"""

import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress

SECONDS_TO_REMOVE = 20


def main(scratch: str, name: str, engine: str, *arguments: str) -> int:
    client = subprocess.Popen([engine, *arguments], stdin=subprocess.DEVNULL)
    over, abandoned = threading.Event(), threading.Event()

    def watch_stdin() -> None:
        os.read(0, 1)
        abandoned.set()
        over.set()

    def watch_client() -> None:
        client.wait()
        over.set()

    for watch in (watch_stdin, watch_client):
        threading.Thread(target=watch, daemon=True).start()
    over.wait()
    if client.returncode != 0:  # still running, or it may have failed and left the container behind
        remove(name, engine, client)
    if abandoned.is_set():
        shutil.rmtree(scratch, ignore_errors=True)  # Crew may not be there to do it
    code = client.wait()
    return code if code >= 0 else 128 - code


def remove(name: str, engine: str, client: subprocess.Popen[bytes]) -> None:
    """Remove the container. A live client may still create it, so repeat until the client has exited."""
    deadline = time.monotonic() + SECONDS_TO_REMOVE
    line = [engine, "rm", "--force", "--volumes", name]
    with suppress(subprocess.TimeoutExpired):
        while True:
            last = client.poll() is not None
            subprocess.run(line, capture_output=True, timeout=deadline - time.monotonic(), check=False)
            if last:
                return
    client.kill()


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
