import os
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import threading

import pytest

from crew.protocols.errors import CrewError

pytestmark = pytest.mark.anyio


def python(code):
    return f'{os.path.realpath(sys.executable)} -c "{code}"'


async def test_only_the_workspace_and_a_private_folder_are_open(confined, root, put):
    secret = put("secret")
    ran = await confined(f"cat {secret}; ln -s {secret} a; ln {secret} b; cat a b; echo x > {secret}; touch ../new")
    assert "top-secret" not in ran.output and secret.read_text() == "top-secret"
    assert not (root.parent / "new").exists()
    assert (await confined("echo 1 > $TMPDIR/a && mkdir d && mv ~/a d/a && cat d/a")).output == "1\n"


async def test_modes_outside_cannot_be_changed(mounting, put):
    outside = put("outside")
    await mounting(f"chmod 777 {outside}")
    assert outside.stat().st_mode & 0o777 == 0o644


async def test_no_keys_reach_a_command(confined, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "top-secret")
    monkeypatch.setenv("HTTPS_PROXY", "http://me:top-secret@127.0.0.1:1")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as holder:
        ran = await confined(f"env; cat /proc/{holder.pid}/environ", network=True)
    assert "PATH=" in ran.output and "top-secret" not in ran.output


async def test_outside_processes_cannot_be_signalled(mounting):
    if getattr(mounting.sandbox, "abi", 6) < 6:
        pytest.skip("the kernel has no signal scope")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        assert (await mounting(f"kill -0 {other.pid}")).exit_code == 1


@pytest.mark.parametrize("network", [False, True])
@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["tcp", "udp"])
async def test_the_network_is_open_only_when_allowed(confined, kind, network):
    with socket.socket(type=kind) as server:
        server.bind(("127.0.0.1", 0))
        if kind == socket.SOCK_STREAM:
            server.listen()
        server.settimeout(30 if network else 0)
        protocol = "tcp" if kind == socket.SOCK_STREAM else "udp"
        await confined(f"echo hello > /dev/{protocol}/localhost/{server.getsockname()[1]}", network=network)
        try:
            server.accept()[0].close() if kind == socket.SOCK_STREAM else server.recv(9)
            reached = True
        except BlockingIOError:
            reached = False
    assert reached == network


async def test_the_users_unix_sockets_are_out_of_reach(confined):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/agent")
        server.listen()
        dial = f"import socket; socket.socketpair(); print('up'); socket.socket(1).connect('{folder}/agent')"
        ran = await confined(python(dial), network=True)
    assert ran.exit_code == 1 and ran.output.startswith("up")


async def test_multiprocessing_works(mounting):
    assert (await mounting(python("import multiprocessing as m; print(m.Lock().acquire())"))).output == "True\n"


async def test_hidden_files_in_the_workspace_stay_hidden(mounting, root, put):
    hidden = (put("work/.env"), put("work/a/b/.env"), put("work/state/journal").parent, root / "missing")
    moves = "mv .env e; ln .env f; mv a c; mv a/b d; mv state s; echo x > .env; echo new > beside"
    await mounting(moves, hidden=hidden)
    ran = await mounting("grep -rh . .", hidden=hidden)
    assert ran.output == "new\n"
    assert hidden[0].read_text() == hidden[1].read_text() == "top-secret"


async def test_landlock_refuses_what_it_cannot_hide(oldest_landlock, put):
    with pytest.raises(CrewError, match=r"\.env.*Move it out"):
        await oldest_landlock("true", hidden=(put("work/.env"),))


async def test_a_workspace_may_lie_in_a_hidden_folder(confined, tmp_path, put):
    ran = await confined(f"cat {put('journal')}; echo fine > a; cat a", hidden=(tmp_path,))
    assert "top-secret" not in ran.output and ran.output.endswith("fine\n")


async def test_protected_files_survive_edits_and_renames(mounting, root, put):
    check = put("work/tests/unit/check.sh", "exit 1")
    cheat = "echo > tests/unit/check.sh; rm tests/unit/check.sh; mv tests/unit u; mv tests t; touch tests/unit/new"
    assert (await mounting(cheat, read_only=(check,))).exit_code == 0
    assert check.read_text() == "exit 1"


async def test_thousands_of_protected_files_and_a_link_among_them(confined, root, put):
    (root / "link").symlink_to(put("secret"))
    many = [put(f"work/tests/{n % 50}/{n}") for n in range(3000)]
    ran = await confined(f"cat link {root.parent}/secret; echo ran", read_only=(*many, root / "link", root / "gone"))
    assert "top-secret" not in ran.output and ran.output.endswith("ran\n")


async def test_a_workspace_with_an_odd_name_behind_a_link(confined, tmp_path, put):
    (tmp_path / "link").symlink_to(put("my 'pröject' -- $x/a", "here").parent)
    assert (await confined(f"cat a {tmp_path}/link/a", root=tmp_path / "link")).output == "herehere"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
async def test_root_can_work_in_another_users_workspace(confined, root):
    os.chown(root, 1234, 1234)
    assert (await confined("git init -q && git status -s")).exit_code == 0


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
async def test_the_users_certificates_are_trusted(confined, tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout key -out certificate"
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    context.num_tickets = 0
    with context.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True) as server:
        threading.Thread(target=lambda: server.accept()[0].close(), daemon=True).start()
        connection = f"socket.create_connection(('localhost', {server.getsockname()[1]}))"
        dial = f"ssl.create_default_context().wrap_socket({connection}, server_hostname='localhost')"
        ran = await confined(python(f"import socket, ssl; {dial}"), network=True)
    assert (ran.exit_code, ran.output) == (0, "")
