"""Makes a new run from another, as that one was just before one of its model calls."""
