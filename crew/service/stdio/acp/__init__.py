"""`crew acp`: a team as an editor's agent, over the Agent Client Protocol."""
