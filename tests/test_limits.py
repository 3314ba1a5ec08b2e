"""Refusals name the limit and a way out. `benchmarks.limits` tries every limit, and also times it."""

import sys

import pytest

from benchmarks.limit_cases import CASES, Trial
from tests.support.model_server import call

CHEAP = ("agent: jobs", "file: path", "web:", "clone: one file", "sql:")


@pytest.mark.parametrize("case", [case for case in CASES if case.name.startswith(CHEAP)], ids=lambda case: case.name)
def test_a_refusal_names_the_limit_and_a_way_out(case, tmp_path, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [])
    said = case.provoke(Trial(tmp_path, server))
    assert said.startswith("Error:") and case.limit in said and case.way_out in said


def test_a_query_that_is_cut_says_so(tmp_path, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [])
    trial, query, cut = Trial(tmp_path, server), "x" * 2001, "first 2,000 characters"
    assert cut in trial.agent(call("recall", query=query), memory=True)
    assert cut in trial.cli("memory", "search", query)
    assert cut not in trial.cli("memory", "search", query[1:])
