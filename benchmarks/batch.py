"""What a batch of one-call rows costs: CPU a row, peak memory, and the rows that a kill makes it pay for again.

    python benchmarks/batch.py [--rows 5000] [--concurrency 50] [--no-kill] [--profile FILE]

This process is the model server, on loopback, and `crew batch` is its child. It runs a tenth of the rows, then all
of them, then all of them with a kill -9 at 96% and a resume. CPU includes the start and any processes that it starts.
"""

import argparse
import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from aiohttp import web

_FIRM = re.compile(rb"Score firm (\d+)\.")
_CALL = {"index": 0, "id": "c", "function": {"name": "task_complete", "arguments": '{"summary": "It is sound."}'}}
_CHUNKS = [
    {"choices": [{"index": 0, "delta": {"role": "assistant", "tool_calls": [_CALL]}, "finish_reason": "tool_calls"}]},
    {"choices": [], "usage": {"prompt_tokens": 500, "completion_tokens": 20}},
]
_REPLY = "".join(f"data: {line}\n\n" for line in [*map(json.dumps, _CHUNKS), "[DONE]"])


class Bench:
    def __init__(self, folder: Path, concurrency: int) -> None:
        self.folder, self.concurrency = folder, concurrency
        self.asked: Counter[bytes] = Counter()
        self._kill_at, self._pid = 0, 0

    async def answer(self, request: web.Request) -> web.Response:
        self.asked.update(_FIRM.findall(await request.read())[:1])
        if len(self.asked) == self._kill_at:
            self._kill_at = 0
            os.kill(self._pid, signal.SIGKILL)
        return web.Response(text=_REPLY, content_type="text/event-stream")

    async def batch(self, id: str, rows: int, kill_at: int = 0, profile: Path | None = None) -> tuple[float, float]:
        """Seconds of CPU, and peak memory in MB."""
        (self.folder / "rows.csv").write_text("firm\n" + "".join(f"{n}\n" for n in range(rows)))
        python = [sys.executable, *(["-m", "cProfile", "-o", str(profile.resolve())] if profile else [])]
        command = ["-m", "crew", "batch", "rows.csv", "Score firm {firm}.", "--out", "out.jsonl", "--id", id]
        flags = ["--usd", "1000", "--concurrency", str(self.concurrency)]
        env = os.environ | {"CREW_HOME": str(self.folder / "home")}
        process = subprocess.Popen([*python, *command, *flags], cwd=self.folder, env=env)
        self._kill_at, self._pid = kill_at, process.pid
        _, status, usage = await asyncio.to_thread(os.wait4, process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != (-signal.SIGKILL if kill_at else 0):
            sys.exit(f"The batch ended with status {process.returncode}.")
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


async def measure(bench: Bench, rows: int, kill: bool) -> None:
    seconds = []
    for count in (few := rows // 10, rows):
        bench.asked.clear()
        cpu, memory = await bench.batch(f"rows-{count}", count)
        assert bench.asked.total() == len(bench.asked) == count
        seconds.append(cpu)
        print(f"{count:,} rows: {cpu / count * 1000:.1f} ms of CPU a row, {memory:.0f} MB at the peak")
    print(f"Each further row: {(seconds[1] - seconds[0]) / (rows - few) * 1000:.1f} ms of CPU")
    if kill:
        bench.asked.clear()
        await bench.batch("killed", rows, kill_at := rows * 96 // 100)
        await bench.batch("killed", rows)
        assert len(bench.asked) == rows
        again = bench.asked.total() - rows
        print(f"Killed at row {kill_at:,}: {again} rows were paid for again, with {bench.concurrency} in flight")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--concurrency", type=int, default=50)
    parser.add_argument("--no-kill", action="store_true")
    parser.add_argument("--profile", type=Path, help="Only run the rows once, and write cProfile's data here.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench, app = Bench(Path(scratch), options.concurrency), web.Application()
        app.router.add_post("/v1/chat/completions", bench.answer)
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        model = {"name": "scripted", "base_url": url, "price": {"input": 1, "output": 2}}
        team = {"agents": {"scorer": {"prompt": "You score firms.", "commands": []}}}
        (bench.folder / "teams.yaml").write_text(json.dumps({"models": {"default": model}, "teams": {"t": team}}))
        try:
            if options.profile:
                await bench.batch("profiled", options.rows, profile=options.profile)
            else:
                await measure(bench, options.rows, not options.no_kill)
        finally:
            await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(main())
