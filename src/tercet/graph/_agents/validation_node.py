"""`ValidationNode`: checks a model's tool calls against schemas, and runs nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tercet._errors import InvalidArgument
from tercet.graph._agents.approval import tool_name
from tercet.graph._agents.messages import field_of
from tercet.graph._agents.tool_calls import ToolCall, calls_in
from tercet.graph._agents.tool_node import last_from_model


class ValidationNode:
    """A node that replies to each tool call with its validated arguments as JSON, or their faults.

    A reply about faults has the status `"error"`, and `additional_kwargs["is_error"]`. The node
    needs langchain-core.

    Args:
        schemas: pydantic models, langchain-core tools or functions.
        format_error: A function that takes the exception, the call and the schema, and returns the
            text of the reply.
        name: The node's name.

    Attributes:
        schemas_by_name: The pydantic model for each name that a call may have.
    """

    def __init__(
        self,
        schemas: Sequence[Any],
        *,
        format_error: Callable[[BaseException, Any, Any], str] | None = None,
        name: str = "validation",
    ) -> None:
        self.name = name
        self.schemas_by_name = {tool_name(each): _model_for(each) for each in schemas}
        self._format_error = format_error

    def invoke(self, state: Any, config: Any = None) -> Any:
        """Return the replies to the model's last message in `state`. `config` is not needed."""
        messages = state if isinstance(state, list) else field_of(state, "messages")
        if (message := last_from_model(messages or ())) is None:
            raise InvalidArgument(f"Node {self.name!r} found no message from the model to act on.")
        replies = [self._reply(call) for call in calls_in(message)]
        return replies if isinstance(state, list) else {"messages": replies}

    async def ainvoke(self, state: Any, config: Any = None) -> Any:
        """The async form of `invoke`."""
        return self.invoke(state, config)

    def _reply(self, call: ToolCall) -> Any:
        if (schema := self.schemas_by_name.get(call.name)) is None:
            text = call.unknown_among(self.schemas_by_name)
        else:
            try:
                if hasattr(schema, "model_validate"):
                    return call.reply(schema.model_validate(call.args).model_dump_json())
                return call.reply(schema.parse_obj(call.args).json())
            except ValueError as error:
                word = self._format_error
                text = (
                    word(error, call.as_dict(), schema) if word else str(call.refusal(str(error)))
                )
        reply = call.reply(text, "error")
        if not call.is_plain:
            reply.additional_kwargs = {"is_error": True}
        return reply


def _model_for(given: Any) -> Any:
    from langchain_core.tools import create_schema_from_function
    from langchain_core.utils.pydantic import is_basemodel_subclass

    schema = given if isinstance(given, type) else getattr(given, "args_schema", given)
    if is_basemodel_subclass(schema):
        return schema
    if not callable(schema):
        raise InvalidArgument(
            f"A schema is a pydantic model, a function, or a tool that has a model; got {given!r}."
        )
    return create_schema_from_function(tool_name(given), schema)
