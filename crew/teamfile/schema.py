"""The keys of a team file."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError, WithJsonSchema, field_validator
from pydantic_core import PydanticCustomError

from crew.protocols.lenient import Many, Spec, Text
from crew.protocols.tasks import MAX_ATTEMPTS, FixedTaskSpec
from crew.teamfile.apis import LOCAL as LOCAL
from crew.teamfile.apis import http_apis
from crew.teamfile.providers import PROVIDERS


def _switch_or_hosts(given: Any) -> bool | list[str]:
    if isinstance(given, bool):
        return given
    with suppress(ValidationError):
        return TypeAdapter(bool).validate_python(given)
    hosts = [given] if isinstance(given, str) and set(given) & set(".:") else given  # a lone word is a misspelling
    if not isinstance(hosts, list) or not all(isinstance(host, str) for host in hosts):
        raise PydanticCustomError("network", "must be true, false or a list of hosts")
    return [host.strip() for host in hosts] or False


if TYPE_CHECKING:
    ApiName = str
    ProviderName = str
    Network = bool | list[str]
else:
    ApiName = Literal[*http_apis()]
    ProviderName = Literal[*PROVIDERS]
    # `Any`, since the reader takes a union for its first member.
    _FORMS = {"anyOf": [{"type": "boolean"}, {"type": "array", "items": {"type": "string"}}]}
    Network = Annotated[Any, AfterValidator(_switch_or_hosts), WithJsonSchema(_FORMS)]


class Price(Spec):
    input: float = Field(default=0, ge=0, description="USD per million tokens.")
    output: float = Field(default=0, ge=0, description="USD per million tokens.")
    cached_input: float | None = Field(default=None, ge=0, description="USD per million tokens read from the cache.")
    per_image: float | None = Field(default=None, ge=0, description="USD, for the `image` entry.")
    per_minute: float | None = Field(default=None, ge=0, description="USD, for the `transcription` entry.")


class ModelSpec(Spec):
    name: Text = Field(
        default="",
        description="The server's name for it, PROVIDER:NAME, or local:HUB_REPO_OR_PATH for an embedded one.",
    )
    provider: ProviderName | None = Field(default=None, description="Sets the address, key variable and API.")
    base_url: Text = ""
    api_key_env: Text = Field(default="", description="The environment variable that holds the key.")
    api: ApiName | None = None
    tool_calls: Literal["native", "json"] = "native"
    profile: Literal["full", "short"] | None = Field(
        default=None, description="`short` has brief prompts and few commands, and is an embedded model's default."
    )
    reasoning: Literal["off", "low", "medium", "high"] | None = Field(
        default=None, description="How much the model thinks. `off` is the least that it allows."
    )
    context_tokens: int | None = Field(default=None, gt=0)
    max_output_tokens: int | None = Field(default=None, gt=0)
    price: Price | None = Field(default=None, description="Looked up when left out.")
    rpm: float | None = Field(default=None, gt=0, description="Requests a minute, for the whole team.")
    tpm: float | None = Field(default=None, gt=0, description="Tokens a minute, for the whole team.")
    timeout_seconds: float = Field(default=120, gt=0, description="The longest that the server may stay silent.")
    retry_seconds: float = Field(default=300, ge=0, description="How long an outage is waited out.")
    fallback: Text = Field(default="", description="The entry that takes over after that.")
    stream: bool = True
    params: dict[str, Any] = Field(default={}, description="Passed through in every request.")

    @field_validator("reasoning", mode="before")
    @classmethod
    def _false_is_off(cls, given: Any) -> Any:
        return "off" if given is False else given  # as other YAML libraries read a bare `off`


class AgentSpec(Spec):
    role: Text = Field(default="", description="A built-in role. An agent that is named after one has it.")
    prompt: Text = Field(default="", description="Replaces the role's prompt.")
    instructions: Text = Field(default="", description="Adds to the prompt.")
    commands: Many[Text] | None = Field(default=None, description="Replaces the role's commands.")
    model: Text = "default"
    count: int = Field(default=4, gt=0, description="Tasks at once.")
    writable: Many[Text] | None = Field(default=None, description="Globs of the files that its commands may write.")
    every_steps: int = Field(default=25, gt=0, description="The reflector's schedule.")
    every_seconds: float = Field(default=120, gt=0, description="The reflector's schedule.")


class BudgetSpec(Spec):
    usd: float | None = Field(default=None, ge=0, description="2 when left out.")
    tokens: int = Field(default=2_000_000, gt=0)
    minutes: float = Field(default=30, gt=0)
    steps_per_task: int = Field(default=60, gt=0)


class SandboxSpec(Spec):
    kind: Literal["auto", "bubblewrap", "landlock", "sandbox-exec", "container", "none"] = "auto"
    image: Text = Field(default="", description="For the kind `container`: an image that Podman or Docker has.")
    network: Network = Field(default=False, description="true, false, or the hosts that commands may reach.")
    read: Many[Text] = Field(default=[], description="More folders that commands may read.")
    env: dict[Text, Text] = Field(default={}, description="Variables for commands. Write a secret as ${VAR}.")
    setup: Text = Field(default="", description="A command that runs once, before any work.")
    memory_mb: int | None = Field(default=None, ge=32, le=2**31, description="The most that one command may use.")

    @property
    def choice(self) -> str:
        """As `choose_sandbox` takes it."""
        return f"container:{self.image}" if self.kind == "container" else self.kind


class WebSpec(Spec):
    allow_hosts: Many[Text] = Field(default=[], description="Private hosts that agents may reach.")
    search_url: Text = Field(default="", description="A SearXNG server.")


class McpSpec(Spec):
    command: Text = ""
    args: Many[Text] = Field(default=[])
    env: dict[Text, Text] = Field(default={})
    cwd: Text = Field(default="", description="Where the `command` starts, if not in the team file's folder.")
    url: Text = ""
    transport: Literal["http", "sse"] | None = Field(default=None, description="`sse` is for an older server's `url`.")
    headers: dict[Text, Text] = Field(default={}, description="Sent to the `url`. Write a token as ${VAR}.")
    timeout_seconds: float = Field(default=120, gt=0, description="For one call.")


class TeamSpec(Spec):
    goal: Text = Field(default="", description="Used when `crew run` is given none.")
    inputs: dict[Text, Text | None] = Field(
        default={},
        description="Values for {names} in goals, prompts and fixed tasks. An empty one must come from --input.",
    )
    agents: dict[Text, AgentSpec]
    plan: Many[FixedTaskSpec] = Field(default=[], description="Fixed tasks.")
    budget: BudgetSpec = Field(default_factory=BudgetSpec)
    check: Text = Field(default="", description="Must pass before the run is done.")
    baseline: bool = Field(default=True, description="Run the check once before any work, for agents to see.")
    tests: Many[Text] = Field(default=[], description="Globs of the files that are tests, if not the usual names.")
    attempts: int = Field(default=1, ge=1, le=MAX_ATTEMPTS, description="How often a task that fails is tried.")
    escalate: Text = Field(default="", description="The entry of `models` for every attempt after the first.")
    protect: Many[Text] = Field(default=[], description="Globs of the files that no command can change.")
    approve: Many[Text] = Field(default=[], description="Commands that wait for a person.")
    sandbox: SandboxSpec = Field(default_factory=SandboxSpec)
    web: WebSpec = Field(default_factory=WebSpec)
    memory: bool | Text = Field(default=True, description="The name of the memory store, or false for none.")
    embedder: Text = Field(default="", description="A hub repo or folder with an ONNX model, or an entry of `models`.")
    knowledge: Many[Text] = Field(default=[], description="Files and folders that agents can recall as notes.")
    output: dict[str, Any] | None = Field(default=None, description="A JSON Schema for the run's answer.")
    tools: Many[Text] = Field(default=[], description="Python files with functions marked @crew.command.")
    skills: Many[Text] = Field(default=[], description="Folders of Agent Skills, besides the workspace's own.")
    mcp: dict[Text, McpSpec] = Field(default={}, description="MCP servers by name, or the path of a .mcp.json.")


class TeamFileSpec(Spec):
    version: Literal[1] = 1
    models: dict[Text, ModelSpec] = Field(default={})
    teams: dict[Text, TeamSpec]
