"""The program that `Engine` runs: it serves one model as Chat Completions on a Unix socket."""
