"""Run journals: the SQLite file, the writer, the list of runs, and posting to a run from another process."""
