import fcntl
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crew.protocols.errors import CommandError
from crew.sandbox.output import OUTPUT_BYTES, Output

pytestmark = pytest.mark.anyio
linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux finds detached children")

# Every descendant inherits the lock, so it is free only when all have ended.
DETACH = """exec 9> lock; flock 9; echo "$TMPDIR" > scratch
(setsid nohup sh -c 'setsid sleep 300 & touch ready; sleep 300' &)
until [ -e ready ]; do sleep 0.01; done; echo started; touch started
"""


def all_ended(root):
    with (root / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    private = Path((root / "scratch").read_text().strip())
    return private == Path("/tmp") or not private.parent.exists()  # a container's own goes with it


async def until(condition):
    with anyio.fail_after(60):
        while not condition():
            await anyio.sleep(0.01)


async def test_streams_are_merged_and_input_is_empty(run):
    ran = await run("cat; echo out; echo err > /dev/stderr; yes | head -1; printf '\\377'; exit 3")
    assert (ran.exit_code, ran.output) == (3, "out\nerr\ny\n\ufffd")


async def test_death_by_a_signal_is_not_a_timeout(run):
    assert (await run("kill -TERM $$")).exit_code == 143


async def test_a_flood_keeps_its_head_and_tail(run):
    ran = await run("echo start; head -c 20000000 /dev/zero; echo end")
    assert ran.output.startswith("start\n") and ran.output.endswith("end\n")
    assert "19,984,010 bytes cut" in ran.output and len(ran.output) < OUTPUT_BYTES + 50


@given(st.lists(st.integers(0, 20_000), max_size=5))
def test_output_does_not_depend_on_how_it_arrives(sizes):
    chunks = [bytes([65 + n]) * size for n, size in enumerate(sizes)]
    pieces, whole = Output(), Output()
    for chunk in chunks:
        pieces.add(chunk)
    whole.add(b"".join(chunks))
    assert pieces.text() == whole.text()


@linux
async def test_no_child_outlives_its_command_or_holds_up_the_call(run, root):
    assert (await run(DETACH)).exit_code == 0
    assert all_ended(root)


@linux
async def test_a_timeout_ends_the_tree_and_keeps_the_output(run, root):
    for seconds in (0.5, 3, 20):  # a loaded machine may need longer to get as far as the sleep
        ran = await run(DETACH + "sleep 300", seconds)
        if (root / "started").exists():
            break
    assert (ran.exit_code, ran.output) == (None, "started\n")
    assert all_ended(root)


@linux
async def test_a_cancellation_ends_the_tree(run, root):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run, DETACH + "sleep 300")
        await until((root / "started").exists)
        assert not all_ended(root)
        tasks.cancel_scope.cancel()
    assert all_ended(root)


@linux
async def test_the_tree_ends_when_crew_is_killed(run, root):
    program = """import anyio, pathlib, sys
from crew.sandbox import Confinement, choose_sandbox
anyio.run(choose_sandbox(sys.argv[1]).run, sys.argv[2], Confinement(pathlib.Path(sys.argv[3])), 300)"""
    line = [sys.executable, "-c", program, run.choice, DETACH + "sleep 300", root]
    with subprocess.Popen(line, cwd=Path(__file__).parents[3]) as crew:
        try:
            await until((root / "started").exists)
            assert not all_ended(root)
        finally:
            crew.kill()
    await until(lambda: all_ended(root))


@pytest.mark.parametrize(
    ("command", "cause"), [("a\0b", "NUL"), ("#" * 3_000_000, "too long"), ("\ud800", "valid text")], ids=range(3)
)
async def test_a_command_that_cannot_start_is_explained(run, command, cause):
    with pytest.raises(CommandError, match=cause):
        await run(command)
