"""What a team's settings open, what they limit, and what a refusal says."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from crew.memory.versions import Versions
from crew.protocols.errors import CommandError, CrewError
from crew.sandbox import choose_sandbox, process
from crew.sandbox.hosts import Host
from crew.workspace.rules import Rules
from crew.workspace.shared import SharedWorkspace

pytestmark = pytest.mark.anyio

FETCH = """python3 -S - <<'END'
import http.client, os, urllib.request
def tunnel(host):
    proxy = http.client.HTTPConnection(os.environ["https_proxy"].removeprefix("http://"))
    proxy.set_tunnel(host)
    proxy.request("GET", "/")
    return proxy.getresponse()
def direct(host):
    return urllib.request.urlopen("http://" + host)
def proxied(host):
    os.environ["no_proxy"] = ""
    return urllib.request.build_opener().open("http://" + host)
for fetch in (direct, tunnel, proxied):
    for host in %r:
        try:
            print(fetch(host).read().decode())
        except OSError:
            print("refused")
END"""


@pytest.fixture
def sites():
    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\npage")

    servers = [HTTPServer(("127.0.0.1", 0), Page) for _ in range(2)]
    for server in servers:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield [f"127.0.0.1:{server.server_port}" for server in servers]
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def workspace(mounting, root, tmp_path):
    async def unrecorded(events):
        pass

    (folder := tmp_path / "home/runs/r1").mkdir(parents=True)
    versions = Versions(folder)
    yield SharedWorkspace(root, versions, Rules(sandbox=mounting.choice, hidden=(tmp_path / "home",)), unrecorded)
    versions.close()


async def test_a_folder_to_read_keeps_what_is_hidden_in_it(confined, tmp_path, put):
    files = [put("cache/index", "crate"), put("cache/home/journal"), put("cache/credentials.toml"), put("other/x")]
    command = f"exec 2> /dev/null; cat {' '.join(map(str, files))}; touch {tmp_path}/cache/new"
    read = (tmp_path / "cache", tmp_path / "cache/home")
    ran = await confined(command, read=read, hidden=(tmp_path / "cache/home",))
    assert ran.output == "crate" and not (tmp_path / "cache/new").exists()


async def test_variables_arrive_as_written(run):
    ran = await run('printf %s "$MODE"', env={"MODE": "it's $HOME\n`x`"})
    assert ran.output == "it's $HOME\n`x`"


async def test_the_memory_limit_is_for_all_of_a_commands_processes(mounting):
    take = "python3 -S -c \"import time; held = b'x' * (30 << 20); time.sleep(50)\""
    ran = await mounting(f"{take} & {take} & {take} & wait", memory_mb=64)
    assert ran.exit_code and "sandbox.memory_mb" in ran.refusals[0].text


async def test_too_many_processes_stop_a_command(mounting, monkeypatch):
    monkeypatch.setattr(process, "MOST_PROCESSES", 5)
    ran = await mounting("for n in 1 2 3 4 5 6; do sleep 50 & done; wait")
    assert [refusal.key for refusal in ran.refusals] == ["processes"]


async def test_git_in_a_subfolder_shows_that_folder_alone(mounting, root, put):
    for name, text in {"lib/part/a": "old\n", "lib/b": "b", "c": "c", ".gitignore": "*.log"}.items():
        put(f"work/{name}", text)
    start = "git init -q; git add .; git -c user.name=n -c user.email=e commit -qm first; echo x > c; echo x > notes"
    subprocess.run(start, shell=True, cwd=root, check=True)
    look = "echo new | tee a d > e.log; git status -s; git log --format=%s; git diff; cat ../../c ../../notes 2>&-"
    ran = await mounting(look, root=root / "lib/part")
    assert ran.output.startswith(" M a\n?? d\nfirst\n") and ran.output.endswith("-old\n+new\n")


async def test_a_commit_carries_the_users_name(confined, put, monkeypatch):
    config = put("gitconfig", '[user]\nname = "Zoë \\"Z\\" Ng"\nemail = zoe@example.com\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    ran = await confined("git init -q 2>&-; git commit -qm x --allow-empty; git log --format='%an %ae'")
    assert ran.output == 'Zoë "Z" Ng zoe@example.com\n'


async def test_only_listed_hosts_are_reached(mounting, sites):
    ran = await mounting(FETCH % sites, network=sites[:1])
    assert ran.output.split() == ["page", "refused"] * 3
    assert [refusal.key for refusal in ran.refusals] == sites[1:]


async def test_the_users_own_proxy_carries_what_is_allowed(mounting, sites, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://user:word@{sites[0]}")
    monkeypatch.setenv("no_proxy", "localhost")
    fetch = "import urllib.request as r; print(r.urlopen('http://a.invalid/').read())"
    ran = await mounting(f'python3 -S -c "{fetch}"; env | grep -c :word@', network=["a.invalid"])
    assert ran.output == "b'page'\n0\n"


def test_a_sandbox_that_cannot_keep_to_a_list_says_so():
    with pytest.raises(CrewError, match="bubblewrap or Landlock"):
        choose_sandbox("none").private_network(["example.org"])


def test_a_wildcard_allows_only_the_names_below_it():
    names = ["a.b.example.org", "example.org", "badexample.org", "a.example.org.net"]
    assert [Host.parse("*.Example.org").allows(Host(name, 443)) for name in names] == [True, False, False, False]


async def test_a_job_serves_only_its_own_conversation_and_ends_with_it(workspace, root):
    mine, other = workspace.view("c1", None), workspace.view("c2", None)
    serve = "import socket; s = socket.create_server(('127.0.0.1', 8000)); print('up'); open('up', 'w')"
    visit = "until test -e up; do sleep 0.02; done; echo > /dev/tcp/127.0.0.1/8000"
    async with workspace.executor.jobs_of("c1"):
        job = await mine.start_job(f'flock held python3 -S -c "{serve}; s.accept(); s.accept()"')
        assert (await other.execute(visit, 30)).exit_code == 1
        assert (await mine.execute(visit, 30)).exit_code == 0
        assert (state := await mine.job(job.id)).running and state.execution.output == "up\n"
        with pytest.raises(CommandError, match="Yours are: 1"):
            await mine.job("7")
    assert subprocess.run(["flock", "-n", root / "held", "true"], check=False).returncode == 0


async def test_a_refusal_names_its_setting_to_the_agent_always_and_to_the_user_once(workspace, put, sites):
    command = f"cat {put('cache/index')} {put('home/key')}; echo > /dev/tcp/{sites[0].replace(':', '/')}"
    first, second = [await workspace.view("c1", None).execute(command, 30) for _ in range(2)]
    assert "sandbox.read" in second.output and "home/key" not in str(first.refusals)
    assert first.refusals and not second.refusals
