import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from crew.memory.locks import is_locked, try_lock


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run" / "owner.lock"


@contextmanager
def other_process(script, path):
    start = "import os, sys, pathlib\nfrom crew.memory.locks import *\npath = pathlib.Path(sys.argv[1])\n"
    command = [sys.executable, "-uc", start + script, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_lock_has_one_holder_and_any_thread_can_close_it(path):
    assert not is_locked(path) and not path.parent.exists()
    lock = try_lock(path)
    assert is_locked(path) and try_lock(path) is None
    with other_process("print(is_locked(path))", path) as other:
        assert other.stdout.readline() == "True\n"
    with ThreadPoolExecutor() as threads:
        threads.submit(lock.close).result()
    lock.close()
    assert not is_locked(path) and list(path.parent.iterdir()) == [path]


def test_shared_holders_exclude_only_a_sole_holder(path):
    with closing(try_lock(path, shared=True)):
        try_lock(path, shared=True).close()  # which must not free the first
        script = "print(try_lock(path), bool(try_lock(path, shared=True)), is_locked(path))"
        with other_process(script, path) as other:
            assert other.stdout.readline() == "None True False\n"
    try_lock(path).close()


def test_probes_disturb_neither_each_other_nor_a_new_holder(path):
    try_lock(path).close()
    with other_process("print(is_locked(path))\nwhile True: is_locked(path)", path) as prober:
        prober.stdout.readline()
        assert not any(is_locked(path) for _ in range(300))
        for _ in range(30):
            try_lock(path).close()


def test_the_lock_of_the_first_release_is_respected_and_then_reused(path):
    path.parent.mkdir()
    script = """
import sqlite3
db = sqlite3.connect(path, isolation_level=None)
db.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
print("held")
input()
"""
    with other_process(script, path) as released:
        assert released.stdout.readline() == "held\n"
        assert is_locked(path) and try_lock(path) is None
    with closing(try_lock(path)):
        assert is_locked(path)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    "child", ["os.fork() or (os.read(0, 1), os._exit(0))", "subprocess.Popen('cat', close_fds=False)"]
)
def test_a_child_does_not_keep_the_lock_of_a_killed_holder(path, child):
    script = f"import subprocess, time\nlock = try_lock(path)\n{child}\nprint('held')\ntime.sleep(60)"
    with other_process(script, path) as holder:  # the child lives until its input is closed, after this block
        assert holder.stdout.readline() == "held\n" and is_locked(path)
        holder.send_signal(signal.SIGKILL)
        holder.wait()
        assert not is_locked(path)
