"""One way to build and run an agent of either library, so that one test covers both."""

import sys
from pathlib import Path

import agents
import agents.mcp
import openai
import pydantic_ai
import pydantic_ai.mcp
from fastmcp.client.transports import StdioTransport

from tercet.integrations import openai_agents as for_openai_agents
from tercet.integrations import pydantic_ai as for_pydantic_ai

MCP_SERVER = str(Path(__file__).with_name("mcp_server.py"))


class PydanticAI:
    Context = pydantic_ai.RunContext

    def __init__(self, protocol="chat"):
        self.protocol = protocol

    def agent(self, *tools, name="shop", approve=(), output=str, mcp=None, agents=(), **options):
        """`approve` has the tools that need approval, and `mcp` the MCP server's log file."""
        every = [pydantic_ai.Tool(each, requires_approval=each in approve) for each in tools]
        every += [self._as_tool(each) for each in agents]
        transport = StdioTransport(sys.executable, [MCP_SERVER, str(mcp)], keep_alive=False)
        agent = pydantic_ai.Agent(
            f"openai-{self.protocol}:small",
            name=name,
            instructions=name,
            tools=every,
            output_type=output if output is str else pydantic_ai.NativeOutput(output),
            toolsets=[pydantic_ai.mcp.MCPToolset(transport)] if mcp else [],
        )
        agent.model.client.max_retries = 0
        return for_pydantic_ai.durable(agent, **options)

    def _as_tool(self, agent):
        async def delegate(context: pydantic_ai.RunContext, input: str):
            return (await agent.run(input, deps=context.deps, usage=context.usage)).output

        return pydantic_ai.Tool(delegate, name=agent.name)

    def state(self, context):
        return context.deps

    async def run(self, agent, prompt, state=None, after=None):
        history = after and after.all_messages()
        return await agent.run(prompt, deps=state, message_history=history)

    async def run_plainly(self, agent, prompt):
        return await agent.wrapped.run(prompt)

    def output(self, result):
        return result.output

    def requests(self, result):
        return result.usage.requests


class OpenAIAgents:
    Context = agents.RunContextWrapper

    def __init__(self, protocol="responses"):
        self.protocol = protocol

    def agent(self, *tools, name="shop", approve=(), output=str, mcp=None, **options):
        every = [agents.function_tool(each, needs_approval=each in approve) for each in tools]
        every += [each.as_tool(each.wrapped.name, "") for each in options.pop("agents", ())]
        chat = self.protocol == "chat"
        kind = agents.OpenAIChatCompletionsModel if chat else agents.OpenAIResponsesModel
        command = {"command": sys.executable, "args": [MCP_SERVER, str(mcp)]}
        server = agents.mcp.MCPServerStdio(command, client_session_timeout_seconds=60)
        agent = agents.Agent(
            name,
            instructions=name,
            model=kind("small", openai.AsyncOpenAI(max_retries=0)),
            tools=every,
            output_type=output,
            mcp_servers=[server] if mcp else [],
        )
        return for_openai_agents.durable(agent, **options)

    def state(self, context):
        return context.context

    async def run(self, agent, prompt, state=None, after=None):
        if after:
            prompt = [*after.to_input_list(), {"role": "user", "content": prompt}]
        return await agent.run(prompt, context=state)

    async def run_plainly(self, agent, prompt):
        return await agents.Runner.run(agent.wrapped, prompt)

    def output(self, result):
        return result.final_output

    def requests(self, result):
        return result.context_wrapper.usage.requests


LIBRARIES = {"pydantic_ai": PydanticAI, "openai_agents": OpenAIAgents}
