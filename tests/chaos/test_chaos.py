import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crew.protocols.conversation import ToolResult
from crew.protocols.events import Replied, RunResumed
from crew.protocols.transcript import fold_transcripts
from tests.chaos.harness import try_seed


@pytest.mark.parametrize("seed", range(3))
def test_the_promises_hold_through_kills_and_every_prefix_of_the_journal_is_valid(seed, tmp_path):
    trial = try_seed(seed, tmp_path)
    journal = trial.project.events()
    assert trial.kills

    @settings(max_examples=60)
    @given(st.integers(1, len(journal)))
    def a_prefix_folds_to_a_state_that_can_be_resumed(length):
        state, transcripts = fold_transcripts([*journal[:length], RunResumed()])
        assert not state.accounts.in_flight and not state.busy
        assert state.accounts.total.usd <= state.budget.usd + 1e-9
        for task in state.tasks.values():
            assert (task.status == "running") == bool(task.thread and not state.threads[task.thread].outcome)
            assert not task.thread or all(state.tasks[id].status == "done" for id in task.task.needs)
        assert all(not state.threads[asked.thread].outcome for asked in state.questions.values())
        for transcript in transcripts.values():
            turns = transcript.turns("default")
            calls = [call.id for turn in turns if isinstance(turn, Replied) for call in turn.calls]
            assert calls == [turn.call for turn in turns if isinstance(turn, ToolResult)]

    a_prefix_folds_to_a_state_that_can_be_resumed()
