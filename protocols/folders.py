"""The names of folders that tools make in a project, which hold none of its own files."""

CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"})
TOOL_FOLDERS = CACHES | {".git", ".venv", ".tox", ".nox", "node_modules", "crew-work"}
