"""Markdown templates in the workspace, read afresh at each use."""

from crew.protocols.errors import CommandError
from crew.protocols.ports import AgentContext
from crew.roles.command import builtin
from crew.roles.files.access import exists, read_text
from crew.roles.verification.templates import folder_name, template_path


@builtin("read")
async def list_templates(ctx: AgentContext) -> str:
    """Name the templates that a task's Markdown outputs can be held to."""
    folder = ctx.workspace.root / ctx.workspace.locate("templates")
    return "\n".join(sorted(path.stem for path in folder.glob("*.md"))) or "There are no templates."


@builtin("read")
async def read_template(ctx: AgentContext, name: str) -> str:
    """Show a template. Keep its fixed headings, and fill in each {placeholder}."""
    return read_text(ctx.workspace, template_path(name))


@builtin("files")
async def create_template(ctx: AgentContext, name: str, text: str) -> str:
    """Add a template: Markdown with fixed headings and {placeholders}."""
    if exists(ctx.workspace, path := template_path(folder_name(name))):
        raise CommandError(f"The template '{name}' exists already. Read it, or choose another name.")
    await ctx.workspace.change({path: text.encode()})
    return f"Created {path}."
