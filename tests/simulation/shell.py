"""A sandbox that carries out a few shell commands itself, so that their effects are points and take virtual time."""

import os
import time
from pathlib import Path

import anyio

from crew.protocols.ports import Execution
from crew.sandbox import Sandbox, choice, trial
from tests.simulation.clock import CLOCK


class Shell(Sandbox):
    """Knows `echo`, `cat`, `rm`, `cmp`, `grep -q` and `printenv`, joined by `&&`."""

    name = "simulated"

    def reset(self):
        self.started, self.passed = [], {}  # the commands, other than those on copies; when each first passed

    async def _run(self, scratch, command, confinement, seconds, output):
        if not confinement.original:
            self.started.append(command)
        printed = ""
        for line in command.partition(" #")[0].split(" && "):
            await anyio.sleep(CLOCK.random.random() / 30)
            try:
                succeeded, text = _carry_out(line.split(), confinement.root)
            except OSError as error:
                succeeded, text = False, f"{error.strerror}\n"
            printed += text
            if not succeeded:
                return Execution(1, printed)
        await anyio.sleep(CLOCK.delay())
        if not confinement.original:
            self.passed.setdefault(command, time.time())
        return Execution(0, printed)


def _carry_out(words, root: Path):
    match words:
        case ["echo", text, ">" | ">>" as how, path]:
            (root / path).parent.mkdir(exist_ok=True)
            with (root / path).open("w" if how == ">" else "a") as file:
                file.write(f"{text}\n")
        case ["rm", path]:
            (root / path).unlink(missing_ok=True)
        case ["cat", path]:
            return True, (root / path).read_text()
        case ["printenv", name]:  # a real sandbox passes no key on, so this tries the masking behind it
            return True, os.environ[name]
        case ["cmp", one, other]:
            return (root / one).read_bytes() == (root / other).read_bytes(), ""
        case ["grep", "-q", text, path]:
            return text in (root / path).read_text(), ""
        case _:
            raise AssertionError(f"The simulated shell does not know {words}.")
    return True, ""


SHELL = Shell()


def install():
    """For good, so only in a process of its own."""
    choice.choose, trial.try_command = lambda kind: SHELL, lambda *_: None
