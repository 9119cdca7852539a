"""The names of `tercet.managed`, at the other path where LangGraph has them."""

from tercet.managed import IsLastStep, RemainingSteps

__all__ = ["IsLastStep", "RemainingSteps"]
