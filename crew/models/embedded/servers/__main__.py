"""Run as `python servers ENGINE WEIGHTS SOCKET WINDOW THREADS`. It imports nothing of Crew, so that it starts quickly.

It prints a line when the model is loaded. When its stdin closes, as it does if Crew is killed, it removes the socket's
folder and exits.
"""

import contextlib
import importlib
import os
import shutil
import sys
from pathlib import Path


def main(engine: str, weights: str, socket: str, window: str, threads: str) -> None:
    ready = os.dup(1)
    os.dup2(2, 1)  # what an engine prints goes to the log
    _server = importlib.import_module(engine).serve(weights, Path(socket), int(window), int(threads))
    with contextlib.suppress(BrokenPipeError):
        os.write(ready, b"ready\n")
    sys.stdin.read()
    shutil.rmtree(Path(socket).parent, ignore_errors=True)
    os._exit(0)  # a tidy exit would wait for the prompt that is being read


if __name__ == "__main__":
    main(*sys.argv[1:])
