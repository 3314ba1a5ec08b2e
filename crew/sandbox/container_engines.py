"""Finds a container engine that has the image and can run it."""

import os
import shlex
import subprocess
from functools import cache

from crew.protocols.errors import CrewError
from crew.protocols.text import one_line
from crew.sandbox.container import Container
from crew.sandbox.paths import system_program
from crew.sandbox.trial import TRIAL_SECONDS, verify_sandbox

_ENGINES = ("podman", "docker")


@cache  # a failure is not cached, so a service sees an image that is pulled later
def container_of(image: str) -> Container:
    engines = {name: program for name in _ENGINES if (program := system_program(name))}
    if not engines:
        raise CrewError("The sandbox kind 'container' needs Podman or Docker. Install one, or try `kind: auto`.")
    faults = []
    for name, program in engines.items():
        try:
            _find_image(name, program, image)
            return _as_the_user(program, image)
        except (CrewError, OSError) as fault:
            faults.append(f"\n  {name}: {fault}")
    raise CrewError(f"Commands cannot run in the image '{image}'.{''.join(faults)}")


def _find_image(name: str, program: str, image: str) -> None:
    line = [program, "image", "inspect", "--", image]
    try:
        asked = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, timeout=TRIAL_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise CrewError("It does not answer. Restart it.") from None
    if asked.returncode != 0:
        cause = one_line(asked.stderr.decode(errors="replace"), 300)
        raise CrewError(f"{cause} (if only the image is missing: {name} pull {shlex.quote(image)})")


def _as_the_user(program: str, image: str) -> Container:
    """A container whose files belong to the user. Under a rootless engine that takes its root user, so try both."""
    faults = []
    for user in dict.fromkeys([f"{os.getuid()}:{os.getgid()}", "0:0"]):
        try:
            verify_sandbox(container := Container(program, image, user))
        except CrewError as fault:
            faults.append(str(fault))
        else:
            return container
    raise CrewError("; ".join(dict.fromkeys(faults)))
