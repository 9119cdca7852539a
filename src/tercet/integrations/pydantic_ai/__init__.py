"""Durable pydantic-ai agents. This module needs the `pydantic-ai` extra."""

from tercet.integrations.pydantic_ai._agent import DurableAgent, durable

__all__ = ["DurableAgent", "durable"]
