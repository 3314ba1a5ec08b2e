"""Running a team from Python. Its public names are those that `crew` exports."""
