"""The terminal UI, on Textual: it follows a run's journal and posts the user's input to it."""
