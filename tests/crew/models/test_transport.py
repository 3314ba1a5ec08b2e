import json
import os
import socket
import ssl

import anyio
import pytest

from crew.models.provider import Fatal, Transient
from crew.protocols.records import Cost
from tests.support.conversations import ask
from tests.support.model_server import HANG_UP, Gate, ModelServer, Raw, Say, chunk, error, events

pytestmark = pytest.mark.anyio

HALF = events(chunk(content="Half"), done=False).body
LONGER = {"Content-Length": 9999}


@pytest.mark.parametrize(
    "answer",
    [HANG_UP, Raw(HALF), Raw(HALF[:-9]), Raw(HALF, headers=LONGER), Raw("<html>"), Raw(), Say("Late", delay=30)],
)
async def test_a_broken_answer_has_an_unknown_cost(server, remote, answer):
    server.scripts["*"] = answer
    with pytest.raises(Transient) as raised:
        await ask(remote(timeout_seconds=0.5 if answer.delay else 30))
    assert raised.value.usage is None


async def test_a_stalled_stream_times_out(remote):
    async def stall(stream):
        async with stream:
            await stream.send(f"HTTP/1.1 200 OK\r\n\r\n{HALF}".encode())
            await anyio.sleep_forever()

    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener, anyio.create_task_group() as group:
        group.start_soon(listener.serve, stall)
        port = listener.extra(anyio.abc.SocketAttribute.local_port)
        with pytest.raises(Transient, match="timeout_seconds"):
            await ask(remote(base_url=f"127.0.0.1:{port}", timeout_seconds=0.5))
        group.cancel_scope.cancel()


async def test_a_reply_that_finished_survives_a_hang_up(server, remote):
    server.scripts["*"] = Raw(events(chunk("stop", content="Whole"), done=False).body + 'data: {"usa')
    assert (await ask(remote())).text == "Whole"


async def test_a_refused_connection_is_free(remote):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(Transient, match="is running") as raised:
            await ask(remote(base_url=f"http://me:hunter22@127.0.0.1:{unheard.getsockname()[1]}", timeout_seconds=5))
    assert raised.value.usage == Cost() and "hunter22" not in str(raised.value)


async def test_long_lines_comments_and_windows_line_ends(server, remote):
    text = "é\u2028" * 500_000
    line = json.dumps(chunk("stop", content=text), ensure_ascii=False)
    server.scripts["*"] = Raw(f": waiting\r\n\r\nevent: chunk\r\ndata:{line}\r\n\r\ndata: [DONE]")
    assert (await ask(remote())).text == text


async def test_a_redirect_is_not_followed(server, remote):
    with ModelServer() as elsewhere:
        server.scripts["*"] = Raw(status=307, headers={"Location": elsewhere.url})
        with pytest.raises(Fatal, match="base_url"):
            await ask(remote())
    assert not elsewhere.requests


async def test_a_login_and_a_query_in_the_address_are_sent_but_never_shown(server, remote):
    server.scripts["*"] = error(500, "hunter22 and token-1 are wrong")
    with pytest.raises(Transient, match=r"\*\*\* and \*\*\*"):
        await ask(remote(base_url=server.url.replace("//", "//me:hunter22@") + "?code=token-1"))
    [seen] = server.requests
    assert (seen.path, seen.headers["authorization"]) == ("/v1/chat/completions?code=token-1", "Basic bWU6aHVudGVyMjI=")


async def test_a_proxy_is_used_but_not_for_loopback(server, remote, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    server.scripts["*"] = "Direct."
    with ModelServer({"*": "Proxied."}) as proxy:
        monkeypatch.setenv("http_proxy", f"me:hunter22@127.0.0.1:{proxy.server_port}")
        assert (await ask(remote(base_url="http://model.invalid/v1"))).text == "Proxied."
        assert (await ask(remote())).text == "Direct."
    assert proxy.requests[0].headers["proxy-authorization"] == "Basic bWU6aHVudGVyMjI="


async def test_no_pool_limits_the_calls_in_flight_and_cancelling_aborts_them(server, remote):
    server.scripts["*"] = Say("Late", gate=Gate())
    provider = remote()
    with anyio.fail_after(30):
        async with anyio.create_task_group() as group:
            for _ in range(110):
                group.start_soon(ask, provider)
            while server.in_flight < 110:
                await anyio.sleep(0.01)
            group.cancel_scope.cancel()
    server.scripts["*"] = "Yes."
    assert (await ask(provider)).text == "Yes."


async def test_a_stream_that_keeps_arriving_outlives_the_timeout(remote):
    async def drip(stream):
        async with stream:
            await stream.receive()
            await stream.send(b"HTTP/1.1 200 OK\r\n\r\n")
            for _ in range(25):
                await stream.send(HALF.encode())
                await anyio.sleep(0.05)
            await stream.send(events(chunk("stop")).body.encode())
            await anyio.sleep_forever()

    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener, anyio.create_task_group() as group:
        group.start_soon(listener.serve, drip)
        port = listener.extra(anyio.abc.SocketAttribute.local_port)
        assert (await ask(remote(base_url=f"127.0.0.1:{port}", timeout_seconds=1))).text == "Half" * 25
        group.cancel_scope.cancel()


async def test_an_unknown_authority_is_refused_until_ssl_cert_file_names_it(server, remote, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -addext"
    await anyio.run_process([*make.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate])
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    secure = ModelServer({"*": "Yes."})
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    with secure:
        with pytest.raises(Fatal, match="SSL_CERT_FILE"):
            await ask(remote(base_url=secure.url.replace("http", "https")))
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert (await ask(remote(base_url=secure.url.replace("http", "https")))).text == "Yes."
