"""Durable agents of the OpenAI Agents SDK. This module needs the `openai-agents` extra."""

from tercet.integrations.openai_agents._agent import DurableAgent, durable

__all__ = ["DurableAgent", "durable"]
