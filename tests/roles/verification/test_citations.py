import pytest

from crew.protocols.events import Message, RunStarted
from crew.protocols.records import HUMAN
from crew.roles.verification.citations import citations, given_links, unknown
from tests.support.documents import pdf
from tests.support.model_server import ModelServer, call
from tests.support.site import Site
from tests.support.teams import DONE, Project, write
from tests.support.workspace import Bench

LINK = "https://a.example/wiki/Ferry_(boat)"


@pytest.mark.parametrize(
    "form",
    [
        *("[x]({})", "<{}>", "See {}.", "(see {}).", "**{}**", "[1]: {}", "[^1]: {} (2026)", '<a href="{}">x</a>'),
        *("见{}。然后", "| {}|b |", "[{0}]({0} 'title')", "![x]({})", "“{}”"),
    ],
)
def test_a_link_is_found_however_it_is_written(form):
    assert citations(form.format(LINK)) == [LINK]


def test_links_in_code_and_to_files_are_no_citations():
    assert citations(f"`{LINK}`\n\n```\n{LINK}\n```\n\n    {LINK}\n\n[a](notes/a.md) [b](#top), or https://.") == []


def test_spellings_of_one_address_are_alike():
    known = ["https://www.a.example/Brücke/?b=2&a=1"]
    alike = ["http://A.example/Br%C3%BCcke?a=1&b=2#top", "https://a.example:443/Brücke?a=1&b=2&utm_source=x"]
    others = ["https://a.example/Brücke?a=1", "https://a.example/", "https://a.example:x/"]
    assert unknown(alike + others, known) == others


@pytest.mark.anyio
async def test_the_user_vouches_for_links_and_an_agent_does_not(tmp_path):
    files = {"old.md": "https://old.example", "a.pdf": pdf("https://pdf.example"), "unread.md": "https://no.example"}
    bench = Bench(tmp_path, files)
    bench.state.apply(RunStarted("r", "See https://goal.example.", "", "t", bench.state.budget))
    bench.state.apply(Message(HUMAN, "coder", "https://said.example"))
    bench.state.apply(Message("manager", "coder", "https://no.example"))
    for path in ("old.md", "own.txt"):
        await bench.call("append_file", path=path, text=" https://no.example")
    for path in ("old.md", "own.txt", "a.pdf"):
        await bench.call("read_file", path=path)
    given = await given_links(bench.state, bench.view(), bench.versions)
    assert given == {f"https://{name}.example" for name in ("old", "pdf", "goal", "said")}


def test_an_invented_link_is_sent_back(tmp_path):
    with ModelServer() as server, Site(tmp_path) as site:
        real, missing = site.serve("/real", "Facts.", "text/plain"), f"{site.url}/missing"
        project = Project(tmp_path, server)
        script = [call("browse", url=real), call("browse", url=missing), write("r.md", f"{real}/#a and {missing}")]
        script += [call("read_file", path="r.md"), DONE, write("r.md", f"[Source]({real})"), DONE]
        project.solo(script, {"outputs": ["r.md"]}, {"role": "researcher"}, web={"allow_hosts": ["127.0.0.1"]})
        assert project.run().status == "done"
        sent_back = server.requests[5].news
        assert "Not done yet" in sent_back and missing in sent_back and real not in sent_back


def test_a_new_link_from_an_agent_without_the_web_is_only_warned_of(tmp_path):
    with ModelServer() as server:
        project = Project(tmp_path, server)
        (project.work / "README.md").write_text("https://old.test")
        project.solo([write("README.md", f"https://old.test {LINK} https://given.test http://localhost:80"), DONE])
        result = project.run("See https://given.test")
        assert result.status == "done" and len(server.requests) == 2
        assert result.warnings == [f"README.md has links that no agent opened, so they are unverified: {LINK}"]
