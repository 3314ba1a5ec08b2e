import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest

from crew.launch import launcher
from crew.memory.journal.store import row
from crew.protocols import events as ev
from crew.teamfile.load import load_setup
from tests.support.model_server import Gate, Say, call, error, together
from tests.support.teams import APPROVE, DONE, FINISH, Project, eventually, plan, task, write

otlp = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")


def plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.raw += body
        for group in otlp.ExportTraceServiceRequest.FromString(body).resource_spans:
            self.server.service = plain(group.resource.attributes)["service.name"]
            self.server.spans += [span for scope in group.scope_spans for span in scope.spans]
        self.send_response(200 if self.path == "/v1/traces" else 404)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.raw, self.spans = b"", []

    def named(self, start):
        spans = sorted(self.spans, key=lambda span: span.start_time_unix_nano)
        return [plain(span.attributes) for span in spans if span.name.startswith(start)]

    def paths(self):
        by_id = {span.span_id: span for span in self.spans}

        def path(span):
            return f"{path(by_id[span.parent_span_id])} > {span.name}" if span.parent_span_id else span.name

        return {path(span).removeprefix("invoke_workflow t > ") for span in self.spans}


@pytest.fixture
def collector(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.server_port}")
        threading.Thread(target=collector.serve_forever, args=(0.01,), daemon=True).start()
        yield collector
        collector.shutdown()


def test_a_run_is_one_tree_with_its_usage_and_none_of_its_text(project, server, collector):
    from opentelemetry import trace

    project.team("manager coder critic", model={"name": "m"})
    server.scripts["manager"] = [plan(task("a", outputs=["a"], description="private job")), FINISH]
    reading = together(call("read_file", path="private"), write("a", "private text"), text="private thought")
    ending = together(call("task_complete", summary="private summary"), call("list_files"))
    server.scripts["coder"] = [error(500, "private echo"), reading, ending]
    server.scripts["critic"] = APPROVE
    assert project.run("private goal").status == "done"

    coder, review = "invoke_agent coder", "invoke_agent coder > execute_tool task_complete > invoke_agent critic"
    assert {path for path in collector.paths() if path.startswith(coder)} == {
        *(coder, f"{coder} > chat m", review, f"{review} > chat m", f"{review} > execute_tool review"),
        *(f"{coder} > execute_tool {name}" for name in ("read_file", "write_file", "task_complete")),
    }
    assert len({span.trace_id for span in collector.spans}) == 1 and collector.service == "crew"
    assert all(span.start_time_unix_nano <= span.end_time_unix_nano for span in collector.spans)
    calls, spent = collector.named("chat"), project.state().accounts.total
    assert len(calls) == len(server.requests)
    assert sum(call.get("gen_ai.usage.input_tokens", 0) for call in calls) == spent.input_tokens
    errors = {span.name: plain(span.attributes)["error.type"] for span in collector.spans if span.status.code}
    assert errors == {"chat m": "model_error", "execute_tool read_file": "command_error"}
    assert b"private" not in collector.raw
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def test_text_is_sent_when_asked_for_but_keys_never(project, collector, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789abcdef")
    project.solo([write("a", "sk-0123456789abcdef"), DONE])
    project.run("The goal.")
    assert "The goal." in collector.named("invoke_workflow")[0]["gen_ai.input.messages"]
    assert "Job a." in collector.named("invoke_agent")[0]["gen_ai.input.messages"]
    assert json.loads(collector.named("chat")[0]["gen_ai.output.messages"])[0]["parts"][0]["name"] == "write_file"
    (written,) = collector.named("execute_tool write_file")
    assert json.loads(written["gen_ai.tool.call.arguments"]) == {"path": "a", "text": "[secret]"}
    assert written["gen_ai.tool.call.result"] and b"sk-0123" not in collector.raw


def test_a_resumed_run_is_a_second_trace_that_takes_up_its_command(project, collector):
    project.solo([write("a"), DONE], approve=["write_file"])
    running = project.start()
    project.question()
    project.post(ev.StopAsked())
    assert running.result().status == "stopped"
    project.answer("yes")
    assert project.resume().status == "done"
    runs = [(run["crew.run"], run["crew.resumed"], run["crew.status"]) for run in collector.named("invoke_workflow")]
    assert runs == [("r", False, "stopped"), ("r", True, "done")]
    assert [each.get("error.type") for each in collector.named("execute_tool write_file")] == ["interrupted", None]
    assert len({span.trace_id for span in collector.spans}) == 2 and len(collector.paths()) == 5


def test_a_run_whose_start_is_in_its_journal_already_has_its_span(project, collector):
    project.solo(DONE)
    ready = launcher.start(load_setup(project.file, None), "The goal.", project.work, "r", print)
    with closing(ready.folder.journal()) as journal:
        journal.append([row(event) for event in ready.opening])
    ready.opening = []
    assert anyio.run(ready.go).status == "done"
    assert len(collector.paths()) == 4 and "invoke_workflow t" in collector.paths()


def test_runs_in_one_process_keep_their_own_traces(project, server, collector):
    gate = Gate()
    project.solo(Say(calls=DONE.calls, gate=gate))
    (project.folder / "other").mkdir()
    other = Project(project.folder / "other", server)
    other.file = project.file
    runs = [project.start(), other.start(id="s")]
    eventually(lambda: len(server.requests) == 2)
    gate.open()
    assert [run.result().status for run in runs] == ["done", "done"]
    traces = [span.trace_id for span in collector.spans]
    assert [traces.count(id) for id in set(traces)] == [4, 4]


def test_a_collector_that_never_answers_costs_one_warning(project, collector, monkeypatch, caplog):
    monkeypatch.setattr("crew.tracing.export.FLUSH_SECONDS", 0.1)
    project.solo(DONE)
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1")
        assert project.run().status == "done"
    assert caplog.text.count("The collector has not taken") == 1


@pytest.mark.parametrize(
    ("name", "value", "notice"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "http/protobuf"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "variables is wrong"),
        ("OTEL_SDK_DISABLED", "true", None),
        ("OTEL_TRACES_EXPORTER", "none", None),
    ],
)
def test_a_run_goes_on_untraced(project, collector, monkeypatch, name, value, notice):
    monkeypatch.setenv(name, value)
    project.solo(DONE)
    assert project.run().status == "done" and not collector.spans
    assert [notice in alert.text for alert in project.state().alerts] == ([True] if notice else [])


@pytest.mark.parametrize(
    "broken",
    [
        "export.Export.__init__",
        "spans.Spans.__init__",
        "spans.Spans.observe",
        "spans.Spans.close",
        "export.Export.finish",
    ],
)
def test_a_fault_in_tracing_is_reported_and_does_not_stop_the_run(project, collector, monkeypatch, caplog, broken):
    monkeypatch.setattr(f"crew.tracing.{broken}", lambda *args, **options: 1 / 0)
    project.solo(DONE)
    assert project.run().status == project.state().status == "done"
    assert "ZeroDivisionError" in caplog.text


def test_without_an_endpoint_nothing_is_imported(collector, monkeypatch):
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    program = """import anyio, sys, crew.tracing
async def main():
    async with crew.tracing.traced({}, print) as observers:
        print(observers, "opentelemetry" in sys.modules)
anyio.run(main)"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[] False\n"
