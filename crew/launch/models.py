"""Keeps a run on the models that it began with, until a resume asks for others."""

from collections.abc import Mapping
from pathlib import Path

from crew.models.endpoint import Endpoint
from crew.protocols.events import ModelsChanged
from crew.teamfile.environment import Environment
from crew.teamfile.load import load_setup
from crew.teamfile.schema import ModelSpec
from crew.teamfile.setup import Setup


def pinned(setup: Setup, endpoints: Mapping[str, Endpoint]) -> Setup:
    """The setup with the models that were found, so that a resume does not depend on the environment by then."""
    models = {entry: endpoints[entry].pin(spec) if entry in endpoints else spec for entry, spec in setup.models.items()}
    return setup.model_copy(update={"models": models})


def with_models_of(setup: Setup, file: Path | None) -> Setup:
    """An entry that the file lacks stays, since an agent may name it. So does a `default` that it leaves open."""
    if file is None:
        return setup
    given = {entry: spec for entry, spec in load_setup(file, None).models.items() if spec != ModelSpec()}
    return setup.model_copy(update={"models": setup.models | given})


def change_of_models(before: Setup, after: Setup, environment: Environment) -> ModelsChanged:
    def identity(spec: ModelSpec) -> tuple[object, ...]:
        return spec.name, spec.provider, spec.base_url, spec.api, spec.api_key_env, spec.tool_calls

    replaced = tuple(entry for entry, spec in before.models.items() if identity(spec) != identity(after.models[entry]))
    return ModelsChanged(after.model_dump(mode="json", exclude_defaults=True), environment.secret_names, replaced)
