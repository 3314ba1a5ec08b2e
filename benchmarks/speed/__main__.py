"""Crew beside other frameworks, on one loopback server: python benchmarks/speed [WORKLOAD...] [--chart FILE]"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import psutil
from aiohttp import web
from chart import draw
from server import Model

from crew.launch.readiness import allow_open_files

PEERS = {
    "bare_loop": ["openai[aiohttp]"],
    "agno": ["agno", "openai"],
    "agent_framework": ["agent-framework-core", "agent-framework-openai"],
    "autogen": ["autogen-agentchat", "autogen-ext[openai]"],
    "langgraph": ["langgraph", "langchain", "langchain-openai"],
}
NO_TELEMETRY = {"AGNO_TELEMETRY": "false", "OTEL_SDK_DISABLED": "true", "LANGSMITH_TRACING": "false"}


@dataclass(frozen=True)
class Workload:
    agents: int
    files: int
    latency: float
    runners: tuple[str, ...]
    rounds: int = 1


WORKLOADS = {
    "long": Workload(1, 100, 0, ("crew", "crew-wordy", "crew-unstreamed", *PEERS), rounds=5),
    "wide": Workload(580, 5, 1, ("crew", "crew-wordy", "crew-unstreamed", "crew-memory", *PEERS)),
    "slow": Workload(580, 5, 10, ("crew",)),
    "huge": Workload(5800, 5, 10, ("crew",)),
}


def peer_command(name: str, url: str, load: Workload) -> list[object]:
    python = platformdirs.user_cache_path("crew-benchmarks") / name / "bin/python"
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "-p", sys.executable, python.parents[1]], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "--compile-bytecode", "-p", python, *PEERS[name]], check=True)
    return [python, "-P", Path(__file__).resolve().with_name("peers.py"), name, url, load.agents, load.files]


def crew_command(name: str, url: str, load: Workload, folder: Path) -> list[object]:
    model = {"name": "gpt-4o", "base_url": url, "price": {"input": 1, "output": 4}, "context_tokens": 128_000}
    jobs = [f"agent {n} reads {load.files} files" for n in range(load.agents)]
    team = {
        "agents": {"reader": {"prompt": "You read files.", "commands": ["read_file"], "count": load.agents}},
        "plan": [{"id": f"t{n}", "agent": "reader", "description": job} for n, job in enumerate(jobs)],
        "budget": {"usd": 10_000, "tokens": 10**10, "steps_per_task": 200},
        "memory": name == "crew-memory",
    }
    models = {"default": model | {"stream": name != "crew-unstreamed"}}
    (file := folder / "teams.yaml").write_text(json.dumps({"models": models, "teams": {"t": team}}))
    return [sys.executable, "-m", "crew", "run", "-f", file, "-w", ".", "--json"]


async def measure(name: str, load: Workload, folder: Path) -> dict[str, float]:
    work, cpu = folder / "work", []
    work.mkdir()
    for file in (f"{agent}-{step}" for agent in range(load.agents) for step in range(load.files)):
        (work / f"{file}.txt").write_text("".join(f"file {file}, line {n}: some words\n" for n in range(50))[:1024])

    def on_request() -> None:
        if len(model.times) in (1, load.agents * (load.files + 1)):
            cpu.append(sum(psutil.Process(child.pid).cpu_times()[:2]))

    model, app = Model(load.latency, name == "crew-wordy", on_request), web.Application()
    app.router.add_post("/v1/chat/completions", model.answer)
    await (server := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(server, "127.0.0.1", 0, backlog=4096).start()
    url = f"http://127.0.0.1:{server.addresses[0][1]}/v1"
    command = peer_command(name, url, load) if name in PEERS else crew_command(name, url, load, folder)
    environment = os.environ | NO_TELEMETRY | {"OPENAI_API_KEY": "none", "CREW_HOME": str(folder / "home")}
    with (folder / "log").open("w") as log:
        child = subprocess.Popen(list(map(str, command)), cwd=work, env=environment, stdout=log, stderr=log)
    _, child.returncode, usage = await asyncio.to_thread(os.wait4, child.pid, 0)
    await server.cleanup()
    if (model.done, model.reads) != (load.agents, load.agents * load.files):
        sys.exit(f"{name} did not do the work:\n{(folder / 'log').read_text()[-2000:]}")
    return {
        "start s": cpu[0],
        "ms a step": (cpu[1] - cpu[0]) * 1000 / (len(model.times) - 1),
        "CPU s": usage.ru_utime + usage.ru_stime,
        "span s": model.times[-1] - model.times[0],
        "MB": usage.ru_maxrss / 1024,
        "journal / text": sum(path.stat().st_size for path in folder.rglob("journal.db*")) / (model.reads * 1024),
    }


def compare(load: Workload) -> dict[str, dict[str, float]]:
    """Rounds are interleaved, so that a slow spell of the machine falls on all alike."""
    samples: dict[str, list[dict[str, float]]] = {name: [] for name in load.runners}
    for name in load.runners * load.rounds:
        with tempfile.TemporaryDirectory() as folder:
            samples[name].append(asyncio.run(measure(name, load, Path(folder))))
    return {
        name: {figure: statistics.median(row[figure] for row in rows) for figure in rows[0]}
        for name, rows in samples.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--chart", type=Path, help="draw `long` and `wide` into this SVG file")
    options = parser.parse_args()
    allow_open_files(20_000)
    results = {}
    for workload in options.workloads:
        results[workload] = compare(WORKLOADS[workload])
        for name, row in results[workload].items():
            print(f"{workload:5} {name:16}", *(f"{figure}: {value:<7.2f}" for figure, value in row.items()), flush=True)
    if options.chart:
        shown = ["crew", *PEERS]
        steps = {name: results["long"][name]["ms a step"] for name in shown}
        totals = {name: results["wide"][name]["CPU s"] for name in shown}
        options.chart.write_text(draw({"One agent: CPU ms a step": steps, "580 agents, 6 calls each: CPU s": totals}))


main()
