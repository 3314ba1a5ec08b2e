"""These tests need no server and no key."""

import datetime

import pytest
from invoices import extract

from crew.testing import Script, call

PAPER, TONER = {"item": "paper", "cents": 1250}, {"item": "toner", "cents": 8000}


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """Keeps these runs out of `crew runs`."""
    monkeypatch.setenv("CREW_HOME", str(tmp_path))


def answer(*lines):
    invoice = {"seller": "Alder", "due": "2031-05-06", "lines": lines, "total_cents": 9250}
    return call("task_complete", summary="Read.", output=invoice)


def test_an_invoice_that_does_not_add_up_is_read_again():
    model = Script({"clerk": [answer(PAPER), answer(PAPER, TONER)]})
    invoice = extract("Paper and toner, 92.50 in all.", model)
    assert (invoice.due, len(invoice.lines)) == (datetime.date(2031, 5, 6), 2)
    assert "add up to 1250" in model.requests[1].messages[-1]["content"]


def test_an_email_with_no_invoice_is_an_error():
    model = Script({"clerk": [call("task_failed", reason="It is a birthday card.")]})
    with pytest.raises(ValueError, match="birthday card"):
        extract("Many happy returns!", model)
