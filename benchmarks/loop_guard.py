"""The loop guard's time per step and memory per conversation: python benchmarks/loop_guard.py"""

import time
import tracemalloc
from collections.abc import Callable

from crew.protocols.records import Step
from crew.roles.supervision.loop_guard import LoopGuard

STEPS = 2000


def lines(n: int, size: int) -> str:
    return "".join(f"item {n}_{i} took {i % 9}.{n}s: some text to read\n" for i in range(size // 30))[:size]


KINDS: dict[str, Callable[[int], Step]] = {
    "short write": lambda n: Step("write_file", {"path": f"{n}.md", "text": f"# Page {n}"}, f"Wrote {n}.md."),
    "1 KB read": lambda n: Step("read_file", {"path": f"{n}.txt"}, lines(n, 1024)),
    "16 KB read": lambda n: Step("read_file", {"path": f"{n}.txt"}, lines(n, 16384)),
    "16 KB write": lambda n: Step("write_file", {"path": f"{n}.txt", "text": lines(n, 16384)}, f"Wrote {n}.txt."),
    "16 KB failure": lambda n: Step("shell", {"command": f"make {n}"}, f"Error: {lines(0, 16384)}"),
    "message": lambda n: Step("send_message", {"to": "tester", "text": lines(n, 300)}, "Sent."),
}


def main() -> None:
    for kind, make in KINDS.items():
        steps, guard = [make(n) for n in range(STEPS)], LoopGuard()
        start = time.process_time()
        for step in steps:
            guard.see(step)
        milliseconds = (time.process_time() - start) / STEPS * 1000
        tracemalloc.start()
        guard = LoopGuard()
        for step in steps[:100]:
            guard.see(step)
        kilobytes = tracemalloc.get_traced_memory()[0] / 1024
        tracemalloc.stop()
        print(f"{kind:14} {milliseconds:.3f} ms a step  {kilobytes:3.0f} KB a conversation")


if __name__ == "__main__":
    main()
