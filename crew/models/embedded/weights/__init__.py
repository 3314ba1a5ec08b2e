"""Choose an embedded model, download it, and convert it for llama.cpp."""

from crew.models.embedded.weights.finding import Weights, find
from crew.models.embedded.weights.ladder import obtain

__all__ = ["Weights", "find", "obtain"]
