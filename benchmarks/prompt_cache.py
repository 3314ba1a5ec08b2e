"""What a long coding task costs under each provider's cache rules: python -m benchmarks.prompt_cache [STEPS...]

A scripted coder fixes bugs in a generated project through the `crew` command, or the one in $CREW. A mock server bills
it at list prices. With --no-messages, Claude is asked by Chat Completions, on which Anthropic caches nothing: use that
for a version of Crew that lacks the Messages API.
"""

import argparse
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from genai_prices import Usage, calc_price

from tests.support.messages_server import MessagesServer
from tests.support.model_server import ModelServer, Say, Seen, call
from tests.support.responses_server import ResponsesServer

CLAUDE, GPT = "claude-sonnet-4-6", "gpt-6.1-terra"
MODULES = 40
REMARK = "That narrows it down. I will look at the next place where this total is worked out."
FUNCTION = '''

def {name}(orders, rate={rate}):
    """The total of the open orders of {module}, after the discount of tier {tier}."""
    total = 0
    for order in orders:
        if order["status"] != "open":
            continue
        total += order["quantity"] * order["price"]
    return round(total * (1 - rate), 2) {fault}  # {name}
'''
TEST = """
    def test_{name}(self):
        orders = [{{"status": "open", "quantity": 2, "price": 50}}]
        self.assertEqual({module}.{name}(orders, rate=0.1), 90)
"""


def function_name(module: int, number: int) -> str:
    return f"total_{module}_{number:02}"


def write_project(work: Path) -> None:
    """Modules of 150 to 400 lines, whose first two functions are wrong, each with its tests."""
    sizes = random.Random(0)
    for folder in ("shop", "tests"):
        (work / folder).mkdir(parents=True)
        (work / folder / "__init__.py").touch()
    for index in range(MODULES):
        module, names = f"region_{index}", [function_name(index, n) for n in range(sizes.randint(15, 40))]
        functions = (
            FUNCTION.format(name=name, module=module, tier=n, rate=n / 100, fault="+ 1" if n < 2 else "+ 0")
            for n, name in enumerate(names)
        )
        (work / "shop" / f"{module}.py").write_text(f'"""Totals for {module}."""\n{"".join(functions)}')
        head = f"import unittest\n\nfrom shop import {module}\n\n\nclass Totals(unittest.TestCase):"
        tests = "".join(TEST.format(name=name, module=module) for name in names)
        (work / "tests" / f"test_{module}.py").write_text(head + tests)


def fix(index: int) -> Iterator[Say]:
    """Ten steps that mend one module: a search, three reads, two edits, a new file and three test runs."""
    module = f"region_{index}"
    path, test = f"shop/{module}.py", f"python3 -B -m unittest -v tests.test_{module}"

    def edit(number: int) -> Say:
        name = function_name(index, number)
        return call("edit_file", path=path, old=f"2) + 1  # {name}", new=f"2)  # {name}")

    yield call("shell", command=test)
    yield call("search_files", pattern=f"def total_{index}_", path="shop")
    yield call("read_file", path=path)
    yield call("read_file", path=f"tests/test_{module}.py")
    yield edit(0)
    yield call("shell", command=test)
    yield call("shell", command=f"head -n 80 shop/region_{MODULES - 1 - index}.py")
    yield edit(1)
    cases = "".join(TEST.format(name=function_name(index, n), module=module) for n in range(8))
    head = f"import unittest\n\nfrom shop import {module}\n\n\nclass Regression(unittest.TestCase):"
    yield call("write_file", path=f"tests/test_regression_{index}.py", text=head + cases)
    yield call("shell", command=f"{test} tests.test_regression_{index}")


def run(server: ModelServer, model: str, steps: int, folder: Path) -> None:
    left = [step for index in range(steps // 10 + 1) for step in fix(index)][:steps]
    left.append(call("task_complete", summary="The totals are right."))

    def coder(seen: Seen) -> Say:
        server.requests.clear()  # together they would fill the memory
        if seen.results and seen.results[-1].startswith("Error") and "Ran " not in seen.results[-1]:
            raise AssertionError(f"a step failed: {seen.results[-1]}")
        calls = left.pop(0).calls
        return Say(REMARK, calls, tokens=len(REMARK + json.dumps(calls)) // 4)

    server.scripts["coder"], server.housekeeping = coder, Say(REMARK * 40, tokens=len(REMARK) * 10)
    write_project(folder / "work")
    team = {
        "agents": ["coder"],
        "plan": [{"id": "a", "agent": "coder", "description": "Mend the wrong totals, and add regression tests."}],
        "budget": {"usd": 10_000, "tokens": 10**10, "steps_per_task": 10_000},
        "memory": False,
    }
    entry = {"name": model, "base_url": server.url, "api": server.model.get("api", "chat")}
    (folder / "teams.yaml").write_text(json.dumps({"models": {"default": entry}, "teams": {"t": team}}))
    crew = shlex.split(os.environ.get("CREW", "")) or [sys.executable, "-m", "crew"]
    command = [*crew, "run", "Make the tests pass.", "--workspace", "work"]
    environment = os.environ | {"CREW_HOME": str(folder / "home")}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode or left:
        sys.exit(f"The run ended with {len(left)} steps left:\n{server.problems}\n{done.stderr[-2000:]}")


def cost(server: ModelServer, model: str) -> float:
    usages = (
        Usage(
            input_tokens=bill["input"],
            cache_read_tokens=bill["read"],
            cache_write_tokens=bill["written"],
            output_tokens=bill["output"],
        )
        for bill in server.bills
    )
    return float(sum(calc_price(usage, model).total_price for usage in usages))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", type=int, default=[30, 200], help="under 400")
    parser.add_argument("--no-messages", action="store_true")
    options = parser.parse_args()
    print("| model | steps | input tokens | read from the cache | longest prompt | summaries | cost |")
    print("| --- " * 7 + "|")
    for model, serve in ((CLAUDE, ModelServer if options.no_messages else MessagesServer), (GPT, ResponsesServer)):
        for steps in options.steps:
            with tempfile.TemporaryDirectory() as folder, serve() as server:
                run(server, model, steps, Path(folder))
            total, longest = server.billed["input"], max(bill["input"] for bill in server.bills)
            figures = f"{total:,} | {server.billed['read'] / total:.1%} | {longest:,} | {len(server.chores)}"
            print(f"| {model} | {steps} | {figures} | ${cost(server, model):.2f} |", flush=True)


if __name__ == "__main__":
    main()
