"""What waits for approval is shown whole, or with the way to see it whole."""

from crew.cli.progress import question_lines
from crew.cli.summary import summarise
from crew.protocols import events as ev
from crew.protocols.records import Budget
from crew.protocols.state import State


def waiting(text):
    asked = ev.Asked("w1", "approval", "coder", text)
    return asked, State([ev.RunStarted("r", "goal", "/work", "t", Budget(1, 1, 1, 1)), asked])


def test_progress_says_where_to_read_what_it_cut():
    asked, state = waiting("echo a\n" * 500 + "rm -rf precious\n" + "echo b\n" * 500)
    progress = "\n".join(question_lines(asked, state))
    assert "precious" not in progress and "whole: crew show r" in progress
    assert asked.text in summarise(state)


def test_characters_that_are_left_out_are_pointed_to():
    assert "crew show r --json" in summarise(waiting("ls \u202e x")[1])
