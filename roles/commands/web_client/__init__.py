"""Reaching the web: the address rule, pages, search, repositories and citations."""
