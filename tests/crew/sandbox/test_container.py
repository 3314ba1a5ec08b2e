"""test_process.py holds containers to the rules on output and on ending processes."""

import os
import socket
import subprocess

import anyio
import pytest

from crew.protocols.errors import CrewError
from crew.sandbox import choose_sandbox, container_engines

pytestmark = pytest.mark.anyio


@pytest.fixture
def engine(put, monkeypatch):
    """The only engine is a script."""

    def install(script):
        program = put("docker", f"#!/bin/sh\n{script}", 0o755)
        monkeypatch.setattr(container_engines, "system_program", lambda name: name == "docker" and str(program))

    return install


def test_a_missing_engine_is_named(monkeypatch):
    monkeypatch.setattr(container_engines, "system_program", lambda name: None)
    with pytest.raises(CrewError, match="needs Podman or Docker"):
        choose_sandbox("container:any")


def test_a_missing_image_is_named_and_stays_text(engine):
    engine('echo "No such image: $4 (after $3)" >&2; exit 1')
    with pytest.raises(CrewError, match=r"No such image: --help me \(after --\).*docker pull '--help me'"):
        choose_sandbox("container:--help me")


def test_an_engine_that_does_not_share_this_machines_files_is_refused(engine):
    engine("exit 0")
    with pytest.raises(CrewError, match="did not reach this machine"):
        choose_sandbox("container:remote")


async def test_only_the_workspace_is_shared_and_its_files_are_the_users(contained, root, put):
    secret = put("secret")
    ran = await contained(f"cat {secret}; echo x > {secret}; touch ../new ~/own; pwd > made")
    assert "top-secret" not in ran.output and secret.read_text() == "top-secret" and not (root.parent / "new").exists()
    assert (root / "made").read_text() == f"{root}\n" and (root / "made").stat().st_uid == os.getuid()
    assert (await contained("ls ~/own")).exit_code != 0


async def test_no_keys_and_no_privileges_reach_a_command(contained, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "top-secret")
    monkeypatch.setenv("HTTPS_PROXY", "http://me:top-secret@127.0.0.1:1")
    ran = await contained("env; cat /proc/1/environ; grep -E 'CapBnd|NoNewPrivs' /proc/self/status", network=True)
    assert "PATH=" in ran.output and "top-secret" not in ran.output
    assert ran.output.endswith("CapBnd:\t0000000000000000\nNoNewPrivs:\t1\n")


@pytest.mark.parametrize("network", [False, True])
async def test_the_network_is_open_only_when_allowed(contained, network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        ran = await contained(f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}", network=network)
    assert (ran.exit_code == 0) == network


async def test_hidden_and_protected_files_hold_under_odd_names(contained, tmp_path, put):
    work = 'my "pröject",readonly=false: $x'
    hidden = (put(f"{work}/.env"), put(f"{work}/state/journal").parent)
    checks = (put(f"{work}/tests/unit/a,b=c.sh", "exit 1"), put(f"{work}/two\nlines", ""))
    cheat = "mv .env e; mv state s; echo > .env; echo > tests/unit/*; mv tests/unit u; mv tests t; echo new > beside"
    limits = {"root": tmp_path / work, "hidden": hidden, "read_only": checks}
    ran = await contained(f"({cheat}) 2> /dev/null; grep -rh . . | sort -u", **limits)
    assert ran.output == "exit 1\nnew\n"
    assert hidden[0].read_text() == "top-secret" and checks[0].read_text() == "exit 1"


async def test_an_environment_is_used_only_if_it_works_in_the_image(contained, root, put):
    put("work/.venv/pyvenv.cfg")
    (root / ".venv/bin").mkdir()
    (root / ".venv/bin/python").symlink_to(put("python", "", 0o755))
    assert (await contained("echo $VIRTUAL_ENV")).output == "\n"
    await contained("python3 -m venv --clear --without-pip .venv")
    assert (await contained("command -v python")).output == f"{root}/.venv/bin/python\n"


async def test_no_container_is_left_whenever_the_command_is_cut_off(contained, root):
    async with anyio.create_task_group() as tasks:
        for seconds in (0.001, 0.05, 0.1, 0.2, 0.4, 0.8):
            tasks.start_soon(contained, f": {root}; sleep 300", seconds)
    line = [contained.sandbox._engine, "ps", "--all", "--no-trunc", "--format={{.Command}}"]
    assert str(root) not in subprocess.run(line, capture_output=True, text=True, check=True).stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
async def test_root_can_work_in_another_users_workspace(contained, root):
    os.chown(root, 1234, 1234)
    assert (await contained("touch new")).exit_code == 0
