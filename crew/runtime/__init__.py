"""One run from start to end: scheduling tasks, calling the model for them, and deciding when the run is over."""
