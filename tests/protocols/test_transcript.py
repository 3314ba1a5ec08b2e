import pytest

from crew.protocols import events as ev
from crew.protocols.records import Call
from crew.protocols.transcript import Exchange
from crew.roles.supervision.loop_steps import Fingerprint, ResultKind


@pytest.mark.parametrize(("exit_code", "shown"), [(1, "2 left"), (None, "Error: 2 left")])
def test_an_exit_code_is_no_error_to_the_model_but_a_failure_to_the_loop_guard(exit_code, shown):
    reply = ev.Replied(model="m", text="", calls=(Call("k", "shell", {"command": "make"}),))
    exchange = Exchange(reply, [ev.CommandFinished("k", "2 left", ok=False, exit_code=exit_code)])
    assert list(exchange.turns("m"))[1].text == shown
    assert Fingerprint.of(exchange.step(0), failed=exit_code is None).kind == ResultKind.FAILURE
