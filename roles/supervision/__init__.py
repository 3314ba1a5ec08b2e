"""Catches agents that loop or drift: the rule-based loop guard, and the reflector."""
