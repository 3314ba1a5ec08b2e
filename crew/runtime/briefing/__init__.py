"""What a model is told: each conversation's brief, and the system prompt and commands of each request."""

from crew.runtime.briefing.briefer import Briefer
from crew.runtime.briefing.requests import Requests

__all__ = ["Briefer", "Requests"]
