import pytest

from tests.support.model_server import call
from tests.support.teams import DONE, write

NOISY = '''
import subprocess

import crew

print("noise at import")


@crew.command
def noisy() -> str:
    """Print in every way, and read stdin."""
    print("noise from print")
    subprocess.run("echo noise from a child; cat", shell=True)
    return "Quiet now."
'''


@pytest.fixture
def checked_job(project):
    """A check that fails until the coder, with an approval, writes a.txt. A tool of the user's prints on the way."""
    (project.folder / "noise.py").write_text(NOISY)
    project.solo(
        [call("noisy"), write("a.txt"), DONE],
        agent={"commands": ["noisy", "write_file"]},
        tools=["noise.py"],
        approve=["write_file"],
        check="test -f a.txt",
    )
    return project
