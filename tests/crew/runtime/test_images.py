import base64
import io
import json
import random
import shutil

import anyio
import pytest
from PIL import Image

import crew
from crew.launch import launcher
from crew.launch.attachments import attach, read_attachments
from crew.memory.journal.runs import find_run
from crew.protocols import events as ev
from crew.protocols import records
from crew.protocols.conversation import images_in
from crew.protocols.errors import CrewError
from crew.protocols.transcript import fold_transcripts
from crew.roles.files import images
from crew.runtime.compaction import tokens_in
from crew.teamfile.load import load_setup
from tests.crew.tools.test_odd_mcp import odd_server
from tests.support.images import picture, sizes_in
from tests.support.model_server import call, error, together
from tests.support.teams import DONE, plan, task


@pytest.fixture(autouse=True)
def no_subprocess(monkeypatch):
    """A process for each of so many images would be slow. The command line's test below starts real ones."""

    async def here(function, *args, returns, seconds):
        return function(*args)

    monkeypatch.setattr(images, "isolated", here)


def read(project, width):
    (project.work / f"{width}.png").write_bytes(picture(width, 10))
    return call("read_file", path=f"{width}.png")


def run_with(project, files):
    for name, data in files.items():
        (project.folder / name).write_bytes(data)
    loaded = read_attachments([project.folder / name for name in files])
    launch = launcher.start(load_setup(project.file, None), "Match it.", project.work, "r", print)
    attach(launch, loaded)
    return anyio.run(launch.go)


def of(project, kind):
    return [event for event in project.events() if isinstance(event, kind)]


def test_attachments_reach_each_agent_and_outlive_their_files(project, server):
    project.team("manager coder critic")
    server.scripts["manager"] = [error(401), plan(task("a")), call("finish", summary="Done.", achieved=True)]
    server.scripts |= {
        "coder": [call("write_file", path="a.txt", text="plum"), DONE],
        "critic": call("review", approved=True),
    }
    shot, brief = project.folder / "shot.png", project.folder / "brief.md"
    shot.write_bytes(picture(48, 32))
    brief.write_text("The button is plum.")
    assert project.crew("run", "Go.", "--attach", shot, "--attach", brief, "-w", "work", "--id", "r").returncode
    shot.unlink()
    brief.unlink()
    assert project.resume().status == "done"
    assert {seen.agent for seen in server.requests} == {"manager", "coder", "critic"}
    assert all(sizes_in(seen) == [(48, 32)] and "is plum." in str(seen.body) for seen in server.requests)
    assert [path.name for path in project.work.iterdir()] == ["a.txt"]
    assert "iVBOR" not in str(project.events())


def test_pythons_attachment_outlives_the_run_in_a_fork(project, server):
    project.solo([read(project, 10), DONE])
    (shot := project.folder / "shot.png").write_bytes(picture(48, 32))
    assert project.run(attach=shot).status == "done"
    server.scripts["coder"] = error(401)
    anyio.run(lambda: crew.load(project.file).fork("r", call=2, id="f", workspace=project.folder / "fork"))
    shutil.rmtree(find_run("r").path)
    server.scripts["coder"] = DONE
    assert anyio.run(crew.load(project.file).resume, "f").status == "done"
    assert sizes_in(server.requests[-1]) == [(48, 32), (10, 10)]


def test_a_hook_that_replaces_a_result_withholds_its_image(project, server):
    @crew.hook("after_command")
    def hide(call):
        return "Hidden." if call.name == "read_file" else None

    project.solo([read(project, 10), DONE])
    assert crew.load(project.file, hooks=[hide]).run_sync("Go.", workspace=project.work).status == "done"
    assert server.requests[1].results == ["Hidden."] and not sizes_in(server.requests[1])


def test_a_long_document_is_cut_and_can_be_read_whole_without_its_secrets(project, server):
    text = "Filler.\n" * 9000 + "The middle: db://kim:h7Gq29xLp@host\n" + "Filler.\n" * 9000
    project.solo([call("reread", what="document 1", start=71_000), DONE])
    assert run_with(project, {"long.txt": text.encode(), "short.txt": b"Be brief."}).status == "done"
    first, second = server.requests
    assert 'reread(what="document 1")' in first.text and "Be brief." in first.text and "The middle" not in first.text
    assert "The middle: db://kim:[secret]@host" in second.results[0]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"cut.png": picture(99, 99)[:60]}, "cut.png. The image is damaged"),
        ({"page.jpg": b"<html>Not found</html>"}, "damaged"),
        ({"empty.md": b""}, "no text"),
        ({"app.bin": bytes(range(256))}, "binary"),
        ({"huge.txt": b"x" * 25_000_001}, "more than 25,000,000 bytes"),
        ({f"{n}.png": picture(9, 9) for n in range(9)}, "up to 8 images"),
        ({f"{n}.png": picture(1000, 1000) for n in range(3)}, "over half"),
    ],
)
def test_a_bad_attachment_is_refused_and_leaves_the_id_free(project, server, files, words):
    project.solo([DONE], model={"context_tokens": 8000})
    with pytest.raises(CrewError, match=words):
        run_with(project, files)
    assert not server.requests and project.run().status == "done"


def test_a_missing_attachment_is_refused(tmp_path):
    with pytest.raises(CrewError, match=r"gone\.png: No such file"):
        read_attachments([tmp_path / "gone.png"])


def test_a_damaged_image_is_an_error_for_the_agent(project, server):
    (project.work / "cut.png").write_bytes(picture(99, 99)[:60])
    project.solo([call("read_file", path="cut.png"), DONE])
    assert project.run().status == "done"
    assert server.requests[1].results[0].startswith("Error:") and "damaged" in server.requests[1].results[0]


def test_an_mcp_result_shows_its_images(project, server):
    data = [base64.b64encode(picture(width, 10)).decode() for width in (11, 12)]
    content = [
        {"type": "image", "data": data[0]},
        {"type": "image", "data": "no base64", "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "file:///b.png", "blob": data[1]}},
    ]
    spec = odd_server(project.folder, [{"name": "shot"}], content)
    project.solo([call("s__shot"), DONE], agent={"commands": ["s"]}, mcp={"s": spec})
    assert project.run().status == "done"
    assert sizes_in(server.requests[1]) == [(11, 10), (12, 10)] and "cannot be shown" in server.requests[1].results[0]


def test_a_request_holds_few_images_and_always_the_latest(project, server):
    many = together(*(read(project, width) for width in range(30, 40)))
    project.solo([*(read(project, width) for width in range(10, 21)), many, DONE])
    assert run_with(project, {"goal.png": picture(5, 5)}).status == "done"
    widths = [[width for width, _ in sizes_in(seen)] for seen in server.requests]
    assert [len(each) - 1 for each in widths] == [0, 1, 2, 3, 4, 5, 6, 7, 8, 4, 5, 6, 8]
    assert widths[9] == [5, 15, 16, 17, 18] and widths[-1] == [5, *range(30, 38)]
    results = server.requests[-1].results
    assert "dropped the image" in results[0] and "no room" in results[-1]


def test_an_image_is_reserved_by_its_pixels_and_stored_once(project, server):
    Image.frombytes("RGB", (400, 400), random.Random(1).randbytes(480_000)).save(file := io.BytesIO(), "PNG")
    (project.work / "noise.png").write_bytes(file.getvalue())
    project.solo([call("read_file", path="noise.png"), error(401)], model={"name": "gpt-4o"})
    project.run()
    first, second = (event.reserved.input_tokens for event in of(project, ev.CallStarted))
    assert server.requests[1].size > 600_000 and 1445 < second - first // 4 < 3000
    assert find_run("r").journal_path.stat().st_size < 200_000


def test_a_model_known_not_to_see_is_told_so(project, server):
    project.solo([read(project, 10), DONE], model={"name": "openai/gpt-oss-120b"})
    assert run_with(project, {"goal.png": picture(5, 5)}).status == "done"
    assert not sizes_in(server.requests[1]) and server.requests[1].text.count("cannot see images") == 2
    assert any("cannot see images" in alert.text for alert in of(project, ev.Alert))


@pytest.mark.parametrize(
    ("most", "refusal"),
    [
        (0, error(404, "No endpoints found that support image input")),
        (0, error(500, "image input is not supported - hint: you may need to provide the mmproj")),
        (0, error(400, "messages[2].content must be a string")),
        (1, error(400, "At most 1 image(s) may be provided in one request.")),
        (1, error(413, "Request Entity Too Large")),
    ],
)
def test_a_server_that_refuses_images_gets_fewer_and_the_run_goes_on(project, server, most, refusal):
    both = together(read(project, 10), read(project, 11))
    project.solo([both, lambda seen: refusal if len(sizes_in(seen)) > most else DONE])
    assert project.run().status == "done"
    last = server.requests[-1]
    assert sizes_in(last) == [(11, 10)] * most and "Crew left" in json.dumps(last.body)
    assert any("refused images" in alert.text for alert in of(project, ev.Alert))


def test_another_error_leaves_the_images_in(project, server):
    project.solo([read(project, 10), error(500, "llama-vision is busy"), DONE], model={"name": "llama-vision"})
    assert project.run().status == "done" and sizes_in(server.requests[-1]) == [(10, 10)]


def test_a_model_without_tool_calls_whose_roles_must_alternate_sees_them(project, server):
    read(project, 10)
    asks = json.dumps({"command": {"name": "read_file", "args": {"path": "10.png"}}})
    project.solo([error(400, "Roles must alternate."), asks, "Done."], model={"tool_calls": "json"})
    assert run_with(project, {"goal.png": picture(5, 5)}).status == "done"
    assert [message["role"][0] for message in server.requests[2].messages] == list("suau")
    assert sizes_in(server.requests[2]) == [(5, 5), (10, 10)]


@pytest.mark.parametrize("event", [ev.Dropped(2, thread="c"), ev.Compacted("So far.", 2, thread="c")])
def test_stale_and_summarised_steps_lose_their_images_and_the_goal_keeps_its_own(event):
    goals, old, new = (records.Image(name, "image/png", 750, 100) for name in ("goal", "old", "new"))
    budget, attachments = records.Budget(1, 1, 1, 1), (records.Attachment("goal.png", image=goals),)
    events = [ev.RunStarted("r", "Go.", "", "t", budget, attachments=attachments)]
    events.append(ev.ThreadOpened("coder", "lead", "Go.", thread="c"))
    for image in (old, new):
        events.append(ev.Replied(calls=(records.Call(image.version, "read_file"),), thread="c"))
        events.append(ev.CommandFinished(image.version, "An image.", images=(image,), thread="c"))
    turns = fold_transcripts([*events, event])[1]["c"].turns("")
    assert images_in(turns) == [goals, new] and tokens_in(turns) > 2 * new.tokens
