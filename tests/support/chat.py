"""A langchain-core chat model that follows a script, and streams words and tool calls."""

import json
import re

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult


def calling(*calls):
    """A model's message with these tool calls, each a name and its arguments."""
    made = [{"name": name, "args": args, "id": f"c{n}"} for n, (name, args) in enumerate(calls)]
    return AIMessage("", tool_calls=made)


class ScriptedModel(BaseChatModel):
    #: By the number of its own messages in the prompt. `{}` stands for the last message's text.
    script: list
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **options):
        return self.bind(tools=tools)

    def _reply(self, messages):
        reply = self.script[sum(each.type == "ai" for each in messages) % len(self.script)]
        if isinstance(reply, str):
            return AIMessage(reply.format(messages[-1].content))
        return reply.model_copy()

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        reply = self._reply(messages)
        for word in re.findall(r"\S+\s*", reply.content):
            yield ChatGenerationChunk(message=AIMessageChunk(word))
        for index, call in enumerate(reply.tool_calls):
            part = {"name": call["name"], "args": json.dumps(call["args"]), "id": call["id"]}
            chunk = AIMessageChunk("", tool_call_chunks=[{**part, "index": index}])
            yield ChatGenerationChunk(message=chunk)
