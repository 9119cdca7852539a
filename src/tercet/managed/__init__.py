"""Types for state keys that count a graph's steps, as in `langgraph.managed`."""

from tercet.graph._model.managed import IsLastStep, RemainingSteps

__all__ = ["IsLastStep", "RemainingSteps"]
