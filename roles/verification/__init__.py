"""Verifies a task that is handed in: its outputs, templates, citations and check."""
