"""A Dask cluster on this machine, in a process of its own that ends when its standard input does.

Whoever can connect to Dask can run code outside the sandbox, so it requires a certificate that only the run holds.
"""

import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import dask.config
import msgspec
from anyio.streams.buffered import BufferedByteReceiveStream
from distributed import LocalCluster, Security

from crew.protocols.errors import CrewError
from crew.protocols.text import one_line

_MAX_WORKERS = 4
_STARTING_SECONDS = 120
_ENDING_SECONDS = 10
_MAX_GREETING_BYTES = 100_000


@asynccontextmanager
async def local_cluster(secret_names: Collection[str]) -> AsyncIterator[tuple[str, Security]]:
    variables = {name: value for name, value in os.environ.items() if name not in secret_names}
    variables["PYTHONPATH"] = str(Path(__file__).parents[2])
    with tempfile.TemporaryFile() as log:
        # -P keeps a module that an agent wrote from being imported.
        command = [sys.executable, "-P", "-m", __name__]
        process = await anyio.open_process(command, stderr=log, env=variables, start_new_session=True)
        assert process.stdin and process.stdout
        try:
            try:
                with anyio.fail_after(_STARTING_SECONDS):
                    greeting = await BufferedByteReceiveStream(process.stdout).receive_until(b"\n", _MAX_GREETING_BYTES)
            except (TimeoutError, anyio.IncompleteRead):
                log.seek(0)
                cause = one_line(log.read().decode(errors="replace").strip().rpartition("\n")[2], 300)
                raise CrewError(
                    f"The local Dask cluster did not start ({cause or 'it took too long'}). "
                    "Check Dask's configuration, or resume with --engine local."
                ) from None
            address, certificate, key = msgspec.json.decode(greeting, type=tuple[str, str, str])
            yield address, Security(tls_ca_file=certificate, tls_client_cert=certificate, tls_client_key=key)
        finally:
            with anyio.move_on_after(_ENDING_SECONDS, shield=True):
                await process.aclose()


def _serve() -> None:
    greeting = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    folder = tempfile.mkdtemp(prefix="crew-cluster-")

    def end() -> None:
        """Exit at once: the workers hold nothing that the run's process lacks, and their commands end with them."""
        for worker in multiprocessing.active_children():
            worker.kill()
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(0, signal.SIGTERM)  # the process that frees Dask's semaphores ignores this signal
        os._exit(0)

    def end_with_parent() -> None:
        os.read(0, 1)
        end()

    (watcher := threading.Thread(target=end_with_parent, daemon=True)).start()
    dask.config.set(
        {"temporary-directory": folder, "distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
    )
    security = Security.temporary()
    try:
        cluster = LocalCluster(
            n_workers=min(os.cpu_count() or 1, _MAX_WORKERS),
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            security=security,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        )
    except Exception as error:  # noqa: BLE001 - the run's process shows the last line of the log
        print(repr(error), file=sys.stderr, flush=True)
        end()
    facts = cluster.scheduler_address, security.tls_ca_file, security.tls_client_key
    greeting.write(msgspec.json.encode(facts) + b"\n")
    greeting.flush()
    watcher.join()


if __name__ == "__main__":
    _serve()
