"""`crew serve`: accepts goals over HTTP or from Slack, and runs them in the server's process."""
