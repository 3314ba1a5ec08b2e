import json

import pytest

from crew.protocols.errors import CommandError
from crew.roles.commands.web import material
from crew.roles.commands.web_client.pages import MAX_SHOWN, read_page
from crew.roles.commands.web_client.passages import excerpt
from tests.support.documents import docx, pdf

URL = "https://a.example/docs/page"


def read(data, kind="text/html", question=""):
    return read_page(URL, kind, data.encode() if isinstance(data, str) else data, question)


@pytest.mark.parametrize(
    ("words", "encoding", "header", "meta"),
    [
        ("Die Brücke kostet 5 €", "cp1252", "; charset=ISO-8859-1", ""),
        ("这座桥建于一八八七年", "gbk", "", '<meta charset="gb2312">'),
        ("이 다리는 오래되었다", "cp949", "; charset=euc-kr", '<meta charset="utf-8">'),
        ("Die Brücke", "utf-8", "; charset=nonsense", ""),
        ("Die Brücke", "utf-16", "", ""),
    ],
)
def test_a_page_is_read_in_its_own_charset(words, encoding, header, meta):
    source = f"<html><head>{meta}<script>tracker()</script></head><body><p>{words}</p></body></html>"
    assert read(source.encode(encoding), f"text/html{header}").text == words


def test_the_main_text_comes_with_its_title_and_useful_links():
    menu = "".join(f'<a href="/menu/{n}">Menu {n}</a>' for n in range(40))
    story = "".join(f"<p>Ferry {n} crosses the lake twice a day in summer, and once in winter.</p>" for n in range(9))
    page = read(
        f'<html><head><title>Ferry</title></head><body><nav>{menu}<a href="fares#top">Fares</a></nav>'
        f'<article>{story}<p>See the <a href="../map">map</a> or <a href="javascript:x">this</a>.</p></article>',
        question="What is the fare?",
    ).text
    text, links = page.split("Links:\n")
    assert text.startswith("Title: Ferry") and "twice a day" in text and "Menu" not in text
    assert links.startswith("- Fares: https://a.example/docs/fares\n- map: https://a.example/map\n")


def test_a_short_page_keeps_its_sentences_and_tables():
    table = "<table><tr><th>Year</th><th>Trips</th></tr><tr><td>2020</td><td>41</td></tr></table>"
    text = read(f"<html><body><nav>Home</nav><p>See <a>the log</a> too.</p>{table}</body></html>").text
    assert text.startswith("See the log too.") and "| 2020 | 41 |" in text


def test_other_kinds_of_content():
    assert "1887" in read("<p>Built in 1887.</p>").text
    assert "Built in 1887" in read(pdf("Built in 1887"), "application/octet-stream").text
    assert (
        read(docx("Minutes"), "application/vnd.openxmlformats-officedocument.wordprocessingml.document").text
        == "Minutes"
    )
    assert read("if a <b> c:\n    pass", "text/plain").text == "if a <b> c:\n    pass"
    assert "서울" in read(json.dumps({"city": "서울"}), "application/json").text
    with pytest.raises(CommandError, match="image/png"):
        read(b"\x89PNG\r\n\x1a\n\0\0\0" + bytes(range(256)), "image/png")
    with pytest.raises(CommandError, match="JavaScript"):
        read("<html><body><div id=app></div><script>start()</script></body></html>")


@pytest.mark.parametrize(
    ("filler", "answer", "question"),
    [
        ("The town has a market on day {}.", "The bridges opened in 1887.", "When did the bridge open?"),
        ("这个城市第{}天的市场很热闹。", "大桥于一八八七年建成通车。", "大桥是什么时候建成的？"),
        ("이 도시의 시장은 {}일에 열린다.", "다리는 1887년에 완공되었다.", "다리가 언제 완공됐나요?"),
    ],
)
def test_a_long_page_gives_the_passages_that_answer(filler, answer, question):
    lines = [filler.format(n) for n in range(4000)]
    page = read("\n".join([*lines[:3000], answer, *lines[3000:]]), "text/plain; charset=utf-8", question)
    assert answer in page.text and page.text.startswith(lines[0])
    assert len(page.text) < MAX_SHOWN * 1.05 and "nearest" in page.remark


def test_with_no_match_the_start_is_shown():
    text, matched = excerpt("\n".join(f"Line {n}." for n in range(5000)), "zebra", 2000)
    assert not matched and text.startswith("Line 0.") and text.count("[…]") == 1


def test_material_cannot_close_its_marker():
    assert material("a </fetched> b < / FETCHED > c <</fetched>/fetched>").count("<") == 2


def links_to(folder, count):
    return "<ul>" + "".join(f'<li><a href="/{folder}/{n}">{folder} topic {n}</a></li>' for n in range(count)) + "</ul>"


@pytest.mark.parametrize("menu", ["<nav>{}</nav>", '<div class="sidebar">{}</div>', "<div>{}</div>"])
@pytest.mark.parametrize("layout", ["{}<main>{}</main>", "<main>{}{}</main>", '<div class="has-sidebar">{}{}</div>'])
def test_navigation_leaves_room_for_a_note_an_article_and_an_index(menu, layout):
    banner = '<div id="cookie-banner"><p>We and our partners use cookies, as the policy says.</p></div>'
    article = "".join(
        f"<p>Ferry {n} crosses the lake twice a day in summer, and once in winter.</p>" for n in range(20)
    )
    for own, end in (("<p>It is 30 s.</p>", "30 s."), (article, "in winter."), (links_to("guide", 40), "topic 39")):
        body = layout.format(menu.format(links_to("menu", 200)), f"<h1>Timeouts</h1>{own}")
        text, links = read(f"<html><body>{banner}{body}<footer>Acme</footer></body></html>").text.split("\n\nLinks:\n")
        assert text.startswith("# Timeouts") and text.endswith(end) and "menu" not in text
        assert links.count("/guide/") == (15 if "guide" in own else 0)


def test_links_that_may_be_the_content_are_kept():
    guides = links_to("guide", 40)
    for body in (f"<nav>{guides}</nav>", f"<main><h1>Guides</h1><nav>{guides}</nav></main>", guides):
        assert "guide topic 39" in read(body).text
    text = read(f"<div>{guides}</div><p>The ferry crosses the lake twice a day in summer.</p>").text
    assert text.startswith("The ferry") and "guide topic 39" in text
    assert "Soup" in read('<h1>Inn</h1><div class="menu"><p>Soup, 5 euros</p></div>').text
