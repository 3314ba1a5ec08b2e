"""What follows a task's passed check: is the pass weakened, are its outputs its own, do hooks and the critic agree?"""

from typing import TYPE_CHECKING

from crew.protocols import events as ev
from crew.protocols.records import Outcome
from crew.roles.commands.ending import MAX_SETBACKS
from crew.runtime.leftovers import untouched_outputs
from crew.runtime.unopened_links import link_warnings
from crew.workspace.watch import listed

if TYPE_CHECKING:
    from crew.runtime.context import LocalContext

_UNTOUCHED = (
    "You have not touched {}, which was there before your task and may be left from other work. "
    "Bring it up to date. If it needs no change, hand in again and say why."
)
_REFUSED = "These tests are protected, so the check counts as failed. Take that back, and make the code pass them."


class Review:
    """Reviews what one conversation hands in."""

    def __init__(self, ctx: "LocalContext") -> None:
        self._ctx = ctx
        self._told_untouched = False

    async def judge(self, summary: str) -> Outcome | None:
        ctx = self._ctx
        task = ctx.state.tasks[ctx.own.task_id]
        if (checks := ctx.own.did(ev.Checked)) and (found := await ctx.examine(checks[-1])).refused:
            return Outcome(False, f"{found.weakened}\n{_REFUSED}")
        # Once the critic has been asked, the hooks have passed it.
        if ctx.hooks and not ctx.child() and (refusal := await ctx.hooks.before_done(summary)):
            return Outcome(False, refusal)
        untouched = untouched_outputs(task, ctx.workspace)
        if untouched and not (self._told_untouched or ctx.child()) and ctx.own.setbacks < MAX_SETBACKS - 1:
            self._told_untouched = True
            return Outcome(False, _UNTOUCHED.format(listed(untouched)))
        if (judgement := await self._ask_critic(summary)) and not judgement.ok:
            return judgement
        if untouched:
            text = f"Task {task.task.id} did not touch its output {listed(untouched)}, which is from before it."
            ctx.note(ev.Warned(text))
        for event in await link_warnings(ctx.state, task, ctx.workspace, ctx.run.workspace.versions):
            ctx.note(event)
        return judgement

    async def _ask_critic(self, summary: str) -> Outcome | None:
        ctx, run = self._ctx, self._ctx.run
        # With a message unread the task cannot end now, so a review would be wasted.
        if not (critic := run.judge("critic")) or (not ctx.child() and ctx.person_has_written()):
            return None
        async with run.waits.review_slot(ctx.own):
            if not (child := ctx.child()):
                child = ctx.open_child(critic, "review", await run.briefer.review(ctx.own, critic, summary))
            judgement = await ctx.outcome_of(child)
        lead_in = "The critic could not review it." if judgement.imposed else "The critic sent it back:"
        return Outcome(judgement.ok, f"{lead_in} {judgement.text}")
