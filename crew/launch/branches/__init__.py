"""Runs with `--branch`: a private copy of a repository to work in, and a new branch for the result."""
