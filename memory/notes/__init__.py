"""The shared memory: notes that outlive a run, searched by meaning and by keyword."""
