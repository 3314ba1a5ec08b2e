"""Searches for a better prompt. GEPA chooses what to try, and Crew makes every run and model call."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crew.launch.readiness import Say
from crew.learning.asking import ask, writer
from crew.learning.cases import Case
from crew.learning.rated import rated_work
from crew.learning.run_group import RunGroup, fingerprint
from crew.learning.scores import Score, score
from crew.learning.trials import Trial, run_trials
from crew.protocols.errors import CrewError, Halt
from crew.protocols.text import clip, one_line
from crew.protocols.transcript import Transcript, fold_transcripts
from crew.roles.catalog import ROLES
from crew.roles.extras import require_at_start
from crew.runtime.compaction import describe
from crew.runtime.stores import lessons_of
from crew.sandbox import choose_sandbox
from crew.teamfile.setup import Setup

_BATCH = 3  # cases that one rewrite learns from
_INSTRUCTION = (
    "Above are an agent's prompt and evidence of how the agent did with it. Write a better prompt for that agent. "
    "Mend the causes of the failures with rules that hold for other goals of this kind: it will be tested on goals "
    "that you have not seen. Keep what works, and any name in braces. Be brief. Give only the new prompt."
)
Candidate = dict[str, str]  # GEPA's form: the agent's name, and its prompt


@dataclass(frozen=True)
class SearchResult:
    old: str
    new: str  # the same, if no rewrite did better on the cases that the rewriter saw
    before: Score  # on the cases held back
    after: Score | None
    rewrites: int

    @property
    def wins(self) -> bool:
        return self.after is not None and self.after.passed > self.before.passed


def prompt_of(setup: Setup, agent: str) -> str:
    spec = setup.team.agents[agent]
    return spec.prompt.strip() or ROLES[spec.role].prompt


@dataclass
class Search:
    """One search, and GEPA's adapter. It is seeded and its runs are kept, so repeating it costs nothing."""

    group: RunGroup
    agent: str
    cases: Sequence[Case]
    repeat: int
    parallel: int | None
    say: Say
    _rewrites: int = 0
    _halt: Halt | None = None

    def find(self, rounds: int, ended: Callable[[Trial], None]) -> SearchResult:
        """Every second case is held back. Raises `Halt` if a run stops short."""
        self._ended = ended
        old, seen, held_back = prompt_of(self.group.setup, self.agent), list(self.cases[::2]), self.cases[1::2]
        self.say(f"Scoring the present prompt on the {len(held_back)} case(s) held back.")
        before = score(self._try(old, held_back))
        new = self._search(old, seen, rounds) if before.passed < before.total else old
        if new == old:
            return SearchResult(old, old, before, None, self._rewrites)
        self.say("Scoring the best rewrite on the cases held back.")
        return SearchResult(old, new, before, score(self._try(new, held_back)), self._rewrites)

    def _search(self, prompt: str, cases: list[Case], rounds: int) -> str:
        from gepa.api import optimize

        def enough(gepa_state: Any) -> bool:
            perfect = max(gepa_state.program_full_scores_val_set) >= 1
            return perfect or bool(self._halt) or self._rewrites >= rounds or gepa_state.i >= rounds * len(cases)

        self.say(f"Searching on the other {len(cases)} case(s).")
        result: Any = optimize(
            {self.agent: prompt},
            cases,
            adapter=self,  # type: ignore[arg-type]
            reflection_minibatch_size=min(_BATCH, len(cases)),
            stop_callbacks=enough,
            logger=self,
        )
        if self._halt:
            raise self._halt
        return str(result.best_candidate[self.agent])

    def _try(self, prompt: str, cases: Sequence[Case]) -> list[Trial]:
        setup, tag = self.group.setup, fingerprint(prompt)
        if prompt != prompt_of(setup, self.agent):
            setup = setup.model_copy(deep=True)
            setup.team.agents[self.agent].prompt = prompt
        named = {f"{case.name}.{n + 1}.{tag}": case for case in cases for n in range(self.repeat)}
        trials = [Trial(self.group, name, setup, case) for name, case in named.items()]
        run_trials(trials, self.parallel, self._ended)
        if reasons := [trial.stopped for trial in trials if trial.stopped]:
            self._halt = Halt(reasons[0])
            raise self._halt
        return trials

    def evaluate(self, batch: list[Case], candidate: Candidate, capture_traces: bool = False) -> Any:
        from gepa.core.adapter import EvaluationBatch

        trials = self._try(candidate[self.agent], batch)
        tries = [[trial for trial in trials if trial.case.name == case.name] for case in batch]
        worst = [min(each, key=lambda trial: trial.passed) for each in tries]
        return EvaluationBatch([None] * len(batch), [sum(t.passed for t in each) / len(each) for each in tries], worst)

    def make_reflective_dataset(self, candidate: Candidate, batch: Any, _: list[str]) -> dict[str, list[Any]]:
        return {self.agent: [{"summary": "\n".join(self._run_summary(trial))} for trial in batch.trajectories]}

    def propose_new_texts(self, candidate: Candidate, evidence: Mapping[str, list[Any]], _: list[str]) -> Candidate:
        self._rewrites += 1
        self.say(f"Rewrite {self._rewrites}.")
        setup, prompt = self.group.setup, candidate[self.agent]
        model = setup.team.agents[self.agent].model
        summaries = [*(item["summary"] for item in evidence[self.agent]), *self._user_feedback()]
        room = self.group.endpoints[model].context_tokens // len(summaries)  # in characters: a quarter of the window
        material = "\n\n".join([f"The prompt of '{self.agent}':\n{prompt}", *(clip(text, room) for text in summaries)])
        name = f"rewrite.{self._rewrites}.{fingerprint(prompt)}"
        rewriter = writer(setup, "rewriter", model, _INSTRUCTION)
        try:
            return {self.agent: ask(self.group, name, rewriter, material) or prompt}
        except Halt as halt:  # GEPA would swallow it as one bad proposal
            self._halt = halt
            return candidate

    def log(self, message: str) -> None:
        """GEPA's own commentary is not shown."""

    def _run_summary(self, trial: Trial) -> Iterator[str]:
        assert trial.verdict is not None
        yield f"A run that {'passed' if trial.passed else 'FAILED'}. Its goal: {clip(trial.case.goal, 2000)}"
        if trial.passed:
            return
        with closing(trial.folder.journal()) as journal:
            state, transcripts = fold_transcripts(event for _, event in journal.read())
        for thread in state.threads.values():
            if thread.agent == self.agent:
                yield _steps(transcripts[thread.id])
            if thread.kind == "review" and thread.outcome and thread.outcome.text:
                yield f"The critic said: {one_line(thread.outcome.text, 600)}"
        yield f"The run ended as {state.status}. {one_line(state.reason, 400)}"
        yield f"The final check, `{one_line(trial.case.check, 400)}`, printed:\n{clip(trial.verdict.output, 1500)}"

    def _user_feedback(self) -> Iterator[str]:
        if taught := self.group.lessons.brief("", self.agent):
            yield f"What the user has asked of this agent:\n{taught}"
        ours = [
            work
            for work in rated_work()
            if work.thread.agent == self.agent and lessons_of(work.setup) == self.group.lessons
        ]
        for work in ours[-_BATCH:]:
            goal, _, task = (one_line(text, 400) for text in work.job)
            rated = "good" if work.rating.good else "BAD"
            yield f"Work that the user rated {rated}: {goal} {task}\n{_steps(work.transcript)}"


@contextmanager
def searching(
    setup: Setup,
    agent: str,
    file: Path,
    cases: Sequence[Case],
    repeat: int,
    parallel: int | None,
    fresh: bool,
    say: Say,
) -> Iterator[Search]:
    require_at_start("improve", "gepa")
    if len(cases) < 2:
        raise CrewError("Improving takes at least two cases, since half are held back. Ten or more tell far more.")
    choose_sandbox(setup.team.sandbox.choice)
    group = RunGroup(setup, setup.budget(), say, file)
    if group.endpoints[setup.team.agents[agent].model].tiny:
        say("A model this small is never shown an agent's prompt, so any change in its score is chance.")
    name = f"improve-{fingerprint(group.identity(), agent, [case.model_dump() for case in cases])}"
    with group.open(name, Path("crew-work", name), fresh):
        yield Search(group, agent, cases, repeat, parallel, say)


def _steps(transcript: Transcript) -> str:
    steps = (step for exchange in transcript.exchanges for step in exchange.steps())
    return clip("\n".join(describe(step, 600) for step in steps), 6000)
