"""`create_react_agent`: a graph in which a model calls tools until it has an answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from tercet._dsl.options import check_choice
from tercet._errors import InvalidArgument
from tercet.graph._agents.agent_nodes import ModelNodes, PreModelHook, system_message
from tercet.graph._agents.agent_routes import Routes
from tercet.graph._agents.agent_state import (
    AgentState,
    AgentStateWithStructuredResponse,
    ModelInput,
)
from tercet.graph._agents.approval import NeedsApproval
from tercet.graph._agents.calling import as_callee
from tercet.graph._agents.models import model_named, with_tools
from tercet.graph._agents.tool_node import ToolNode
from tercet.graph._builder import StateGraph
from tercet.graph._compiled import CompiledGraph
from tercet.graph._model.messages import is_langchain_message
from tercet.graph._model.runnables import is_runnable
from tercet.graph._model.signatures import callee_of
from tercet.graph._types import END, START, RetryPolicy

_STRUCTURE = "generate_structured_response"


def create_react_agent(
    model: Any,
    tools: Sequence[Any] | ToolNode,
    *,
    prompt: Any = None,
    response_format: Any = None,
    pre_model_hook: Any = None,
    post_model_hook: Any = None,
    state_schema: Any = None,
    context_schema: Any = None,
    checkpointer: Any = None,
    store: Any = None,
    interrupt_before: Sequence[str] | None = None,
    interrupt_after: Sequence[str] | None = None,
    debug: bool = False,
    version: Literal["v1", "v2"] = "v2",
    name: str | None = None,
    needs_approval: NeedsApproval = False,
    retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
) -> CompiledGraph:
    """Return a graph in which a chat model calls tools until it answers without a call.

    The node `"agent"` calls the model, and `"tools"` runs the calls. Each call is a task, so one
    that has finished does not run again. A call that was abandoned, as when the thread got new
    input during an interrupt, gets a reply that says so. If `recursion_limit` leaves no room for
    the model's calls, the agent ends with a message whose `response_metadata["finish_reason"]` is
    `"recursion_limit"`.

    Args:
        model: A langchain-core chat model, or its name if langchain is installed. Or a function
            that takes the state and the `Runtime`, and returns a model with its tools bound.
        tools: Functions, langchain-core tools, and dicts for the provider's own tools. Or a
            `ToolNode`. A tool with `return_direct=True` ends the loop when it succeeds.
        prompt: The system prompt, as text or a message. Or a function or a runnable that takes the
            state and returns the model's whole input.
        response_format: A schema, or a pair of a prompt and a schema. At the end, one more call of
            the model puts an answer of this form in the state key `structured_response`.
        pre_model_hook: A node to run before each call of the model. To change what the model sees
            but not the history, it returns the key `llm_input_messages`.
        post_model_hook: A node to run after each call of the model. Only the tool calls that it
            leaves without a reply are run.
        state_schema: The state's class, which must have the key `messages`.
        context_schema: As for `StateGraph`.
        checkpointer: As for `StateGraph.compile`.
        store: As for `StateGraph.compile`.
        interrupt_before: As for `StateGraph.compile`.
        interrupt_after: As for `StateGraph.compile`.
        debug: As for `StateGraph.compile`.
        version: With `"v2"`, each tool call is a run of `"tools"`, so their interrupts are open at
            the same time. With `"v1"`, one run makes all the calls.
        name: The graph's name, which is also put on the model's messages.
        needs_approval: Which tool calls wait for a person, as for `ToolNode`.
        retry_policy: When to call the model again after an error. A `Retry-After` header is obeyed.

    Raises:
        InvalidArgument: The model is bound to other tools, the state lacks a key, or an option is
            not acceptable.
    """
    # Tools and messages take their langchain-core form only once it is imported.
    import langchain_core  # noqa: F401

    check_choice(version, "`version` of create_react_agent", "v1", "v2")
    if state_schema is None:
        state_schema = AgentState if response_format is None else AgentStateWithStructuredResponse
    builder = StateGraph(state_schema, context_schema)
    schema = builder._schema
    # A model that never learned of a tool's result would call the tool again.
    schema.keeps_finished_sends = True
    for key in ["messages"] if response_format is None else ["messages", "structured_response"]:
        if not schema.open and key not in schema.fields:
            raise InvalidArgument(f"The agent's `state_schema` needs the key {key!r}.")

    tool_node, providers_tools = _tool_node(tools, needs_approval)
    own_tools = list(tool_node.tools_by_name.values())
    first = "agent" if pre_model_hook is None else "pre_model_hook"
    last = END if response_format is None else _STRUCTURE
    # The tools, the model, and the step in which the graph ends. Then the hooks, of which one
    # runs both before the tools and after the model, and the structured response.
    steps = 3 + (first != "agent") + 2 * (post_model_hook is not None) + (last != END)
    nodes = ModelNodes(
        _model(model, own_tools, providers_tools),
        _prompt(prompt, builder),
        response_format,
        name,
        steps,
    )

    builder.add_node("agent", nodes.answer, retry_policy=retry_policy).add_edge(START, first)
    if pre_model_hook is not None:
        _add_pre_model_hook(builder, pre_model_hook)
    if post_model_hook is not None:
        builder.add_node("post_model_hook", post_model_hook).add_edge("agent", "post_model_hook")
    if response_format is not None:
        builder.add_node(_STRUCTURE, nodes.structure, retry_policy=retry_policy)
    decides = "agent" if post_model_hook is None else "post_model_hook"
    if own_tools or isinstance(tools, ToolNode):
        direct = frozenset(each.name for each in own_tools if each.return_direct)
        again = last if post_model_hook is None else first
        routes = Routes(tool_node, first, last, again, direct, sends=version == "v2")
        ends = [again, "tools", last]
        builder.add_node("tools", routes.run_tools)
        builder.add_conditional_edges(decides, routes.after_model, ends)
        if direct:
            builder.add_conditional_edges("tools", routes.after_tools, [first, last])
        else:
            builder.add_edge("tools", first)
    else:
        builder.add_edge(decides, last)
    return builder.compile(
        checkpointer,
        store=store,
        interrupt_before=interrupt_before,
        interrupt_after=interrupt_after,
        name=name,
        debug=debug,
        # The model waits for all its tools anyway. This keeps the replies in the calls' order.
        scheduler="superstep",
    )


def _tool_node(tools: Any, needs_approval: NeedsApproval) -> tuple[ToolNode, list[Any]]:
    """The node that runs the tools, and the tools that the model's provider runs itself."""
    if not isinstance(tools, ToolNode):
        tools = list(tools)
        own = [each for each in tools if not isinstance(each, Mapping)]
        providers = [each for each in tools if isinstance(each, Mapping)]
        return ToolNode(own, needs_approval=needs_approval), providers
    if needs_approval is not False:
        raise InvalidArgument("`tools` is a ToolNode, so give `needs_approval` to that ToolNode.")
    if tools._box.key != "messages":
        raise InvalidArgument('The agent\'s ToolNode must have the `messages_key` "messages".')
    return tools, []


def _model(model: Any, own_tools: list[Any], providers_tools: list[Any]) -> Any:
    if isinstance(model, str):
        model = model_named(model)
    if is_runnable(model):
        return with_tools(model, own_tools + providers_tools)
    if not callable(model):
        raise InvalidArgument(
            f"`model` takes a chat model, its name, or a function that returns one; got {model!r}."
        )
    if providers_tools:
        raise InvalidArgument(
            "`model` is a function, so it must bind the provider's own tools to the model that it "
            f"returns. Remove {providers_tools[0]!r} from `tools`."
        )
    return as_callee(model)


def _prompt(prompt: Any, builder: StateGraph[Any]) -> Any:
    if isinstance(prompt, str):
        return system_message(prompt)
    if prompt is None or is_runnable(prompt) or is_langchain_message(prompt):
        return prompt
    if not callable(prompt):
        raise InvalidArgument(
            f"`prompt` takes text, a message, a function or a runnable; got {prompt!r}."
        )
    return callee_of(prompt, builder._schema, "the prompt", None)


def _add_pre_model_hook(builder: StateGraph[Any], hook: Any) -> None:
    builder._schema.add(ModelInput)
    if isinstance(hook, CompiledGraph):
        builder.add_node("pre_model_hook", hook)
    else:
        callee = callee_of(hook, builder._schema, "`pre_model_hook`", None)
        reads = callee.shape and callee.shape.cls
        builder.add_node("pre_model_hook", PreModelHook(callee), input_schema=reads)
    builder.add_edge("pre_model_hook", "agent")
