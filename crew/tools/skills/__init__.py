"""Agent Skills: folders with a SKILL.md, whose instructions an agent reads when it needs them."""
