"""What agents who plan or change files are told of the project, so that they need not find it out."""

from crew.protocols.events import BaselineEnded, GitSeen
from crew.protocols.text import some_of
from crew.roles.verification.checks import excerpt
from crew.teamfile.schema import TeamSpec


def workspace_facts(team: TeamSpec, git: GitSeen | None) -> str:
    if isinstance(network := team.sandbox.network, list):
        facts = [f"The network is off for shell commands, but for HTTP and HTTPS to: {some_of(network)}"]
    else:
        facts = [f"The network is {'on' if network else 'off'} for shell commands."]
    if team.protect:
        facts.append(f"Nobody can change these files: {some_of(team.protect)}")
    if git:
        facts.append(f"Git is on {'the commit' if git.detached else 'the branch'} {git.branch}.")
    if git and git.uncommitted:
        more = f", and {more} more" if (more := git.uncommitted_count - len(git.uncommitted)) else ""
        facts.append(f"The user has uncommitted work in: {', '.join(git.uncommitted)}{more}")
    return "\n".join(facts)


def baseline_result(baseline: BaselineEnded | None, room: int, named: str = "") -> str:
    """A pass is said in a line. A failure comes with its output, which is usually where to start.

    `named` is a command that the sentence before has given, which is not repeated.
    """
    if baseline is None:
        return ""
    check = "it" if baseline.command == named else f"`{baseline.command}`"
    if baseline.passed:
        return f"Before any work, {check} passed."
    return f"Before any work, {check} failed:\n{excerpt(baseline.output, room)}"
