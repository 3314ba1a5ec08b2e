"""Finds out what a passed check proves, by running it again on a copy that has only part of the change."""
