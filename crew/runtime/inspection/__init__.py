"""Looks inside a recorded run: the request of each call, and the whole run as a trajectory."""
