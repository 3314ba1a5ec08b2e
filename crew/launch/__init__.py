"""Starts and resumes runs: checks the machine, takes the locks, and puts the parts of a run together."""
