import gzip
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import anyio
import ddgs
import pytest
from ddgs.exceptions import DDGSException

from crew.protocols.errors import CommandError, CrewError
from crew.protocols.records import WebAccess
from crew.roles.catalog import BUILTINS, make_agent
from crew.roles.commands.web_client import cloning, fetching
from crew.tools import require_extras
from tests.support.site import Site
from tests.support.workspace import Bench

pytestmark = pytest.mark.anyio


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as site:
        yield site


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, protect=("locked/**",))


@pytest.fixture
def use(bench):
    async def use(name, allow=("127.0.0.1",), server="", writable=None, **args):
        view, web = bench.view(writable=writable), WebAccess(allow, server)
        ctx = SimpleNamespace(workspace=view, web=web, own=bench.state.threads["a"], note=bench.state.apply)
        return (await BUILTINS[name].run(ctx, BUILTINS[name].check(args))).text

    return use


@pytest.fixture
def repository(tmp_path, site):
    source = tmp_path / "source"
    source.mkdir()
    (source / "README.md").write_text("See https://docs.example/start.")
    (source / "run.sh").touch(0o755)
    (source / "link").symlink_to("../outside")
    script = "git init -q && git add . && git -c user.name=a -c user.email=a@a.example commit -qm a"
    script += " && git clone -q --bare . ../lib.git && git -C ../lib.git update-server-info"
    subprocess.run(script, shell=True, cwd=source, check=True, env={"PATH": os.environ["PATH"]})
    return f"{site.url}/lib.git"


@pytest.fixture
def made_up_name(monkeypatch):
    """A host name whose look-up gives the site's address."""

    async def look_up(host, port, **_):
        return [(0, 0, 0, "", ("127.0.0.1", port))]

    monkeypatch.setattr(anyio, "getaddrinfo", look_up)
    return "pinned.localhost"


async def test_browse_follows_a_redirect_and_keeps_no_cookie(use, site, bench):
    final = site.serve("/new", gzip.compress(b"Built in 1887."), "text/plain", Content_Encoding="gzip")
    first = site.serve("/old", status=301, Location="new", Set_Cookie="id=1")
    text = await use("browse", url=first)
    assert text.startswith(f"Address: {final}\n") and "<fetched>\nBuilt in 1887.\n</fetched>" in text
    assert bench.state.links == {first, final} and "Cookie" not in site.requests[1][1]


async def test_an_unlisted_host_is_refused_also_after_a_redirect(use, site):
    unlisted = site.serve("/admin", "Secret.").replace("127.0.0.1", "localhost")
    for name, url in (("browse", site.serve("/hop", status=302, Location=unlisted)), ("clone_repository", unlisted)):
        with pytest.raises(CommandError, match="allow_hosts"):
            await use(name, url=url)
    assert site.paths == ["/hop"]


async def test_the_connection_goes_to_the_address_that_was_checked(use, site, made_up_name):
    url = site.serve("/a", "Pinned.", "text/plain").replace("127.0.0.1", made_up_name)
    with pytest.raises(CommandError, match="private"):
        await use("browse", url=url)
    assert "Pinned." in await use("browse", allow=(made_up_name,), url=url)


async def test_bad_answers_are_short_errors(use, site, bench, monkeypatch):
    bomb = gzip.compress(bytes(fetching.MAX_BYTES + 1), 1)
    cases = {
        "HTTP 404": f"{site.url}/missing",
        "too large": site.serve("/bomb", bomb, Content_Encoding="gzip"),
        "redirects more": site.serve("/loop", status=302, Location="/loop"),
        "not a valid": site.serve("/file", status=302, Location="file:///notes.txt"),
        "Could not fetch": site.serve("/cut", "Half", Content_Length="99"),
        "damaged": site.serve("/a.pdf", "%PDF-1.4 and no more", "application/pdf"),
    }
    for message, url in cases.items():
        with pytest.raises(CommandError, match=message):
            await use("browse", url=url)
    monkeypatch.setattr(fetching, "SECONDS", 0.1)
    with pytest.raises(CommandError, match="within"):
        await use("browse", url=site.serve("/slow", None))
    assert not bench.state.links


async def test_the_search_server_is_trusted_for_searches_only(use, site, bench):
    site.serve("/x/search", json.dumps({"results": [{"url": "https://a.example/", "title": "A", "content": None}]}))
    assert "A\nhttps://a.example/" in await use("web_search", allow=(), server=f"{site.url}/x/", query="a&b=c")
    assert site.paths == ["/x/search?q=a%26b%3Dc&format=json"] and bench.state.links == {"https://a.example/"}
    with pytest.raises(CommandError, match="private"):
        await use("browse", allow=(), server=site.url, url=site.url)
    site.serve("/search", status=403)
    with pytest.raises(CommandError, match=r"403.*search\.formats"):
        await use("web_search", server=site.url, query="a")


async def test_search_through_ddgs(use, monkeypatch):
    def text(query, max_results):
        if query != "ferry":
            raise DDGSException(query)
        return [{"title": "Ferry", "href": "https://a.example/", "body": "Twice a day."}]

    monkeypatch.setattr(ddgs, "DDGS", lambda: SimpleNamespace(text=text))
    assert "Ferry\nhttps://a.example/\nTwice a day." in await use("web_search", query="ferry")
    assert "other words" in await use("web_search", query="No results found.")
    with pytest.raises(CommandError, match="rate limit"):
        await use("web_search", query="rate limit")


async def test_a_clone_is_plain_files_that_undo_removes(use, bench, repository, made_up_name, tmp_path, monkeypatch):
    (tmp_path / "gitconfig").write_text('[protocol "http"]\nallow = never\n[core]\nautocrlf = nonsense')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    await use("clone_repository", allow=(made_up_name,), url=repository.replace("127.0.0.1", made_up_name))
    assert set(bench.files()) == {"lib/README.md", "lib/run.sh", "lib/link"} == set(bench.state.files)
    assert os.access(bench.root / "lib/run.sh", os.X_OK) and not (bench.root / "lib/link").is_symlink()
    assert "https://docs.example/start" in bench.state.links
    bench.undo()
    assert bench.files() == {}


async def test_a_refused_clone_leaves_nothing(use, bench, site, repository, monkeypatch):
    bench.put("full/a", "mine")
    site.serve("/moved/info/refs", status=302, Location=f"{repository}/info/refs?service=git-upload-pack")
    cases = {
        "outside": {"path": "../lib"},
        "exists": {"path": "full"},
        "protected": {"path": "locked"},
        "may not change": {"writable": ["*.md"]},
        "302": {"url": f"{site.url}/moved"},
    }
    for message, args in cases.items():
        with pytest.raises(CommandError, match=message):
            await use("clone_repository", **{"url": repository} | args)
    monkeypatch.setattr(cloning, "MAX_BYTES", 100)
    with pytest.raises(CommandError, match="more than"):
        await use("clone_repository", url=repository)
    monkeypatch.setattr(cloning, "SECONDS", 0.15)
    monkeypatch.setattr(cloning, "MAX_BYTES", 10**6)
    site.serve("/slow/info/refs", None)
    with pytest.raises(CommandError, match="seconds"):
        await use("clone_repository", url=f"{site.url}/slow")
    assert bench.files() == {"full/a": "mine"}


async def test_a_missing_extra(use, site, monkeypatch):
    assert require_extras([make_agent("researcher")]) == []
    for name in ("ddgs", "trafilatura"):
        monkeypatch.setitem(sys.modules, name, None)
    (warning,) = require_extras([make_agent("researcher"), make_agent("coder")])
    assert "pip install" in warning and "trafilatura" in warning and "crew-teams" not in warning
    with pytest.raises(CrewError, match="pip install"):
        require_extras([make_agent("researcher", commands=["browse"])])
    assert require_extras([make_agent("scout", commands=["web_search"])], site.url) == []
    for name, args in {"browse": {"url": site.url}, "web_search": {"query": "a"}}.items():
        with pytest.raises(CommandError, match="pip install"):
            await use(name, **args)
