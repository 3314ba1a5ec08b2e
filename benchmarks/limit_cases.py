"""The cases of `benchmarks.limits`. Their figures are the docs' own, so a case fails if the code's differs."""

import gzip
import io
import json
import os
import sqlite3
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, NamedTuple

from crew import cli
from tests.support.documents import docx
from tests.support.model_server import ModelServer, Raw, Say, call
from tests.support.serving import ServeProcess, solo
from tests.support.site import Site
from tests.support.teams import DONE, Project, plan, task

MB = 1_000_000


class Trial(Project):
    """The ways into Crew. Each returns what Crew said, and keeps in `seconds` the CPU that it took to say it."""

    def __init__(self, folder: Path, server: ModelServer) -> None:
        super().__init__(folder, server)
        self.seconds = 0.0
        self.solo([DONE])

    @contextmanager
    def timed(self) -> Iterator[None]:
        start = sum(os.times()[:4])
        yield
        self.seconds = sum(os.times()[:4]) - start

    def cli(self, *words: str) -> str:
        sys.argv, output = ["crew", *words], io.TextIOWrapper(io.BytesIO())
        with self.timed(), redirect_stdout(output), redirect_stderr(output), suppress(SystemExit):
            cli.main()
        output.seek(0)
        return output.read()

    def go(self, *words: str) -> str:
        return self.cli("run", "-w", "work", *words)

    def validate(self, text: str = "", **team: Any) -> str:
        self.team("coder", **team)
        if text:
            self.file.write_text(text)
        return self.cli("validate")

    def agent(self, *steps: Say, **team: Any) -> str:
        """The result of the last of an agent's steps, in a whole run."""
        commands = list({step.calls[0][0] for step in steps})
        self.solo([*steps, DONE], agent={"commands": commands}, web={"allow_hosts": ["127.0.0.1"]}, **team)
        said = self.go("Work.")
        return str(self.server.requests[len(steps)].news) if len(self.server.requests) > len(steps) else said

    def post_to(self, path: str, body: Any) -> str:
        with ServeProcess(self.folder, self.server.model, {"t": solo()}) as service:

            def used() -> float:
                ticks = Path(f"/proc/{service.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
                return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

            if "RUN" in path:
                service.result(run := service.submit("Work."))
                path = path.replace("RUN", run)
            start = used()
            reply = service.request("POST", path, body)
            self.seconds = used() - start
            return str(reply.json["detail"])

    def put(self, name: str, content: bytes | int) -> str:
        """Write a file in the workspace. A number is its size, of which all but the start is a hole."""
        (self.work / name).write_bytes(content if isinstance(content, bytes) else b"%PDF-1.4\n")
        if isinstance(content, int):
            os.truncate(self.work / name, content)
        return name


class Case(NamedTuple):
    name: str
    limit: str  # as the refusal must name it
    way_out: str
    provoke: Callable[[Trial], str]
    seconds: float = 2  # of CPU, with those of the processes that Crew starts


def aliases(trial: Trial) -> str:
    return trial.validate(f"a: &a [{'1,' * 999}]\nb: [{'*a,' * 400}]")


def after_a_run(trial: Trial, *words: str) -> str:
    trial.go("Work.", "--id", "r")
    return trial.cli(*words)


def eval_goal(trial: Trial) -> str:
    cases = trial.put("cases.yaml", json.dumps([{"goal": "x" * 200_001, "check": "true"}]).encode())
    return trial.cli("eval", f"work/{cases}")


def splits(trial: Trial) -> str:
    def split(seen: Any) -> Say:
        return DONE if seen.turn else plan(task(f"{seen.task}x"))

    trial.solo(split, agent={"commands": ["plan"], "count": 5})
    trial.go("Work.")
    return str(next(seen.news for seen in trial.server.requests if seen.turn))


def long_answer(trial: Trial) -> str:
    answer = Raw(b" " * (128 * 2**20 + 1))
    trial.team("coder", model={"retry_seconds": 0}, plan=[task("a")])
    trial.server.scripts["coder"] = [answer]
    return trial.go("Work.")


def nested_arguments(trial: Trial) -> str:
    return trial.agent(Say(calls=[("read_file", '{"path":' + "[" * 50 + "]" * 50 + "}")]))


def audio(trial: Trial) -> str:
    model = {"name": "ears", "base_url": trial.server.model["base_url"], "price": {"per_minute": 0.01}}
    step = call("transcribe_audio", path=trial.put("a.mp3", 25 * 2**20 + 1))
    return trial.agent(step, models={"transcription": model})


def edit_large(trial: Trial) -> str:
    return trial.agent(call("write_file", path=trial.put("a.txt", 25 * MB + 1), text="a"))


def read(trial: Trial, name: str, content: bytes | int) -> str:
    return trial.agent(call("read_file", path=trial.put(name, content)))


def unpacking_to(size: int) -> bytes:
    data = io.BytesIO()
    with (
        zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("word/document.xml", "w") as member,
    ):
        for start in range(0, size, MB):
            member.write(b" " * min(MB, size - start))
    return data.getvalue()


def page(trial: Trial, body: bytes, **headers: str) -> str:
    with Site(trial.folder) as site:
        return trial.agent(call("browse", url=site.serve("/page", body, **headers)))


def packed_page(trial: Trial) -> str:
    return page(trial, gzip.compress(b"a" * (20 * MB + 1), 1), Content_Encoding="gzip")


def long_address(trial: Trial) -> str:
    with Site(trial.folder) as site:
        return trial.agent(call("browse", url=f"{site.url}/".ljust(8001, "a")))


def redirects(trial: Trial) -> str:
    with Site(trial.folder) as site:
        site.serve("/11", "The end.")
        hops = [site.serve(f"/{n}", status=302, Location=f"/{n + 1}") for n in range(11)]
        return trial.agent(call("browse", url=hops[0]))


def clone(trial: Trial, files: int, size: int) -> str:
    """Of a repository whose files all hold the same bytes, which makes it quick to build."""

    def git(*words: str, text: bytes = b"") -> str:
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@a.example", "--git-dir=lib.git", *words]
        return subprocess.check_output(command, input=text).decode().strip()

    git("init", "--quiet", "--bare")
    blob = git("hash-object", "-w", "--stdin", text=b"a" * size)
    tree = git("mktree", text="".join(f"100644 blob {blob}\t{n}.dat\n" for n in range(files)).encode())
    git("update-ref", "HEAD", git("commit-tree", "-m", "a", tree))
    git("update-server-info")
    with Site(trial.folder) as site:
        return trial.agent(call("clone_repository", url=f"{site.url}/lib.git"))


def sql(trial: Trial, statement: str) -> str:
    return trial.agent(call("sql", database="a.db", statement=statement))


def large_database(trial: Trial) -> str:
    with closing(sqlite3.connect(trial.work / "a.db")) as database:
        database.executescript(f"CREATE TABLE t AS SELECT zeroblob({25 * MB})")
    return sql(trial, "DELETE FROM t")


def helpers(trial: Trial) -> str:
    return trial.agent(*(call("start_agent", name=f"h{n}", prompt=f"Help with part {n}.") for n in range(51)))


def jobs(trial: Trial) -> str:
    return trial.agent(*(call("shell", command=f"sleep {30 + n}", background=True) for n in range(9)))


def huge_file(trial: Trial) -> str:
    return trial.agent(call("shell", command=f"truncate -s {32 * 2**30 + 1} hole"))


def too_much_memory(trial: Trial) -> str:
    command = "python3 -c 'import sys; sys.tracebacklimit = 0; bytearray(65 * 2**20)'"
    return trial.agent(call("shell", command=command), sandbox={"memory_mb": 64})


def decision(trial: Trial) -> str:
    trial.team({"coder": {"count": 2}}, plan=[task("a"), task("b")])
    trial.server.scripts |= {"coder/a": [call("note_decision", text="x" * 501), DONE], "coder/b": [DONE]}
    trial.go("Work.")
    return str(next(seen.news for seen in trial.server.requests if seen.turn))


def long_note(trial: Trial) -> str:
    from crew import Memory
    from crew.protocols.errors import CrewError

    with trial.timed(), Memory(trial.folder / "notes") as notes:
        try:
            return str(notes.add(["x" * 100_001]))
        except CrewError as error:
            return str(error)


def tasks(count: int) -> list[dict[str, Any]]:
    return [task(f"t{n}") for n in range(count)]


GOAL, MESSAGE = "x" * 200_001, "x" * 100_001
CASES = [
    Case("team file: size", "10 MB", "Make it smaller", lambda t: t.validate("#" * (10 * MB + 1))),
    Case("team file: nesting", "50", "Flatten", lambda t: t.validate("a: " + "[" * 51 + "]" * 51)),
    Case("team file: values", "400,000", "Make it smaller", aliases),
    Case("team file: tasks", "20,000", "A plan takes 1 to", lambda t: t.validate(plan=tasks(20_001))),
    Case("team file: task id", "80", "another id", lambda t: t.validate(plan=[task("x" * 81)])),
    Case("team file: attempts", "100", "attempts", lambda t: t.validate(attempts=101)),
    Case("team file: task attempts", "100", "attempts", lambda t: t.validate(plan=[task("a", attempts=101)])),
    Case("cli: attempts", "100", "a number from 1", lambda t: t.go("Work.", "--attempts", "101")),
    Case("cli: run id", "64", "letters", lambda t: t.go("Work.", "--id", "r" * 65)),
    Case("cli: goal", "200,000", "in a file", lambda t: t.go(GOAL)),
    Case("cli: goal file", "200,000", "in a file", lambda t: t.go("--goal-file", "work/" + t.put("g", GOAL.encode()))),
    Case("cli: goal of a case", "200,000", "takes 1 to", eval_goal),
    Case("cli: message", "100,000", "workspace file", lambda t: after_a_run(t, "say", "r", "coder", MESSAGE)),
    Case("cli: lesson", "2,000", "Shorten", lambda t: t.cli("lessons", "add", "coder", "x" * 2001)),
    Case("memory: note", "100,000", "Split", long_note),
    Case(
        "memory: file",
        "25,000,000",
        "Split",
        lambda t: t.cli("memory", "add", "--store", "s", "work/" + t.put("a.pdf", 25 * MB + 1)),
    ),
    Case("model: answer", "128 MiB", "Check", long_answer),
    Case("model: arguments", "50", "Flatten", nested_arguments),
    Case("agent: plan", "20,000", "A plan takes 1 to", lambda t: t.agent(plan(*tasks(20_001)))),
    Case("agent: splits", "3 deep", "yourself", splits),
    Case("agent: decision", "500", "in a file", decision),
    Case("agent: helpers", "50", "Stop one", helpers),
    Case("agent: jobs", "8 jobs", "Stop one", jobs),
    Case("agent: command", "100,000", "to a file", lambda t: t.agent(call("shell", command=":" * 100_001))),
    Case("agent: audio", "25 MB", "Split", audio),
    Case("sandbox: file size", "32 GiB", "split", huge_file),
    Case("sandbox: memory", "64", "memory_mb", too_much_memory),
    Case("file: path", "1,024", "shorter", lambda t: t.agent(call("read_file", path="a/" * 512 + "a"))),
    Case("file: read", "200,000,000", "shell", lambda t: read(t, "a.txt", 200 * MB + 1)),
    Case(
        "file: write",
        "25,000,000",
        "Split",
        lambda t: t.agent(call("write_file", path="a", text="a" * 25 * MB + "\n")),
    ),
    Case("file: overwrite", "25,000,000", "shell", edit_large),
    Case("document: size", "100,000,000", "Split", lambda t: read(t, "a.pdf", 100 * MB + 1)),
    Case("document: unpacked", "300,000,000", "Split", lambda t: read(t, "a.docx", unpacking_to(300 * MB + 1))),
    # A document's characters can be counted only once it is converted.
    Case("document: text", "20,000,000", "Split", lambda t: read(t, "a.docx", docx(*["words " * 1667] * 2000)), 4),
    Case("web: address", "8,000", "shorter", long_address),
    Case("web: page", "20,000,000", "smaller page", lambda t: page(t, b"a" * (20 * MB + 1))),
    Case("web: packed page", "20,000,000", "smaller page", packed_page),
    Case("web: redirects", "10 times", "another", redirects),
    Case("clone: files", "10,000", "Browse", lambda t: clone(t, 10_001, 1)),
    Case("clone: size", "200,000,000", "Browse", lambda t: clone(t, 200, MB + 1)),
    Case("clone: one file", "25,000,000", "Browse", lambda t: clone(t, 1, 25 * MB + 1)),
    Case("sql: memory", "500 MB", "fewer rows", lambda t: sql(t, f"SELECT randomblob({500 * MB + 1})")),
    Case("sql: large database", "25,000,000", "shell", large_database),
    Case("sql: growth", "25,000,000", "shell", lambda t: sql(t, f"CREATE TABLE t AS SELECT zeroblob({25 * MB})")),
    Case("service: message", "100000", "Shorten", lambda t: t.post_to("/runs/RUN/messages", {"text": MESSAGE})),
    Case("service: body", "2,000,000", "Send less", lambda t: t.post_to("/runs", b" " * (2 * MB + 1))),
    Case("service: chunked body", "2,000,000", "Send less", lambda t: t.post_to("/runs", iter([b" " * (2 * MB + 1)]))),
    Case("service: goal", "200000", "Shorten", lambda t: t.post_to("/runs", {"goal": GOAL})),
    Case("service: input", "100000", "Shorten", lambda t: t.post_to("/runs", {"inputs": {"a": MESSAGE}})),
]
