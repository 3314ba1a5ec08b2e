"""A script that runs an MCP server, and ends its process group when it or Crew dies.

Its arguments are CREW_PID PROGRAM... It leads that group, and imports only from the standard library.
"""

import os
import signal
import subprocess
import sys
import threading
import time


def main(crew: str, *program: str) -> None:
    def watch_crew() -> None:
        while os.getppid() == int(crew):
            time.sleep(0.2)
        time.sleep(1)  # its input has ended, so a well-behaved server exits by itself
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch_crew, daemon=True).start()
    try:
        print(f"[exit code {subprocess.call(program)}]", file=sys.stderr, flush=True)
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
