"""The same agent in each framework that can be adopted, written as that framework's docs do.

Tools are plain functions. One whose first parameter is `deps` gets the framework's own context.
"""

import asyncio
import functools
import inspect
from typing import Any

import agents
import pydantic_ai
from agents.mcp import MCPServerStreamableHttp
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain.mcp import MCPAdapter
from langchain.tools import ToolRuntime, tool
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.support.model_servers import KEY

agents.set_tracing_disabled(True)
MODEL = "gpt-4.1"


def with_context(function, annotation, deps_of):
    """Replace a first parameter `deps` with the framework's context."""
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())
    if not parameters or parameters[0].name != "deps":
        return function

    @functools.wraps(function)
    def adapted(runtime, *args, **kwargs):
        return function(deps_of(runtime), *args, **kwargs)

    del adapted.__wrapped__
    first = parameters[0].replace(name="runtime", annotation=annotation)
    adapted.__signature__ = signature.replace(parameters=[first, *parameters[1:]])
    adapted.__annotations__ = function.__annotations__ | {"runtime": annotation}
    return adapted


@functools.cache
def _client(url):
    return AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0)


class PydanticAI:
    name = "pydantic_ai"
    answer_tool = "final_result"

    def model(self, url):
        return OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=_client(url)))

    def agent(self, url, *functions, flagged=(), output=str, mcp=(), helper=None, retries=0):
        tools = [
            pydantic_ai.Tool(
                with_context(each, pydantic_ai.RunContext, lambda ctx: ctx.deps),
                requires_approval=each.__name__ in flagged,
                max_retries=retries or None,
            )
            for each in functions
        ]
        agent = pydantic_ai.Agent(self.model(url), tools=tools, output_type=output, toolsets=mcp)
        if helper:

            @agent.tool
            async def ask_billing(ctx: pydantic_ai.RunContext, input: str) -> str:
                return (await helper.run(input, deps=ctx.deps, usage=ctx.usage)).output

        return agent

    def run(self, agent, text):
        return asyncio.run(agent.run(text)).output

    async def mcp(self, url):
        return [MCPToolset(url)]

    def searching(self, url):
        search = pydantic_ai.capabilities.NativeTool(pydantic_ai.WebSearchTool())
        return pydantic_ai.Agent(self.model(url), capabilities=[search])


class OpenAIAgents:
    name = "openai_agents"
    answer_tool = None

    def model(self, url):
        return agents.OpenAIResponsesModel(MODEL, _client(url))

    def agent(self, url, *functions, flagged=(), output=None, mcp=(), helper=None, retries=0):
        tools = [
            agents.function_tool(
                with_context(each, agents.RunContextWrapper, lambda ctx: ctx.context),
                needs_approval=each.__name__ in flagged,
            )
            for each in functions
        ]
        if helper:
            tools.append(helper.clone(name="Billing").as_tool("ask_billing", "Ask billing."))
        return agents.Agent(
            "Support", model=self.model(url), tools=tools, output_type=output, mcp_servers=[*mcp]
        )

    def run(self, agent, text):
        return agents.Runner.run_sync(agent, text).final_output

    async def mcp(self, url):
        return [MCPServerStreamableHttp({"url": url})]

    def searching(self, url):
        return agents.Agent("Support", model=self.model(url), tools=[agents.WebSearchTool()])


class LangChain:
    name = "langgraph"
    answer_tool = "Receipt"

    @functools.cache  # noqa: B019  (a client takes 100 ms to make)
    def model(self, url):
        return ChatOpenAI(
            model=MODEL, base_url=f"{url}/v1", api_key=KEY, max_retries=0, use_responses_api=True
        )

    def tools(self, functions):
        return [
            tool(
                with_context(each, ToolRuntime[Any], lambda runtime: runtime.context),
                description="-",
            )
            for each in functions
        ]

    def agent(self, url, *functions, flagged=(), output=None, mcp=(), helper=None, retries=0):
        tools = [*self.tools(functions), *mcp]
        if helper:

            @tool
            def ask_billing(input: str) -> str:
                """Ask billing."""
                return helper.invoke({"messages": [("user", input)]})["messages"][-1].text

            tools.append(ask_billing)
        middleware = [HumanInTheLoopMiddleware(dict.fromkeys(flagged, True))] if flagged else []
        if retries:
            middleware.append(ToolRetryMiddleware(max_retries=retries, initial_delay=0))
        shape = output and ToolStrategy(output)
        return create_agent(self.model(url), tools, middleware=middleware, response_format=shape)

    def run(self, agent, text):
        return agent.invoke({"messages": [("user", text)]})["messages"][-1].text

    async def mcp(self, url):
        return await MCPAdapter(url).list_tools()

    def searching(self, url):
        return create_agent(self.model(url), [{"type": "web_search"}])


FRAMEWORKS = {each.name: each for each in (PydanticAI(), OpenAIAgents(), LangChain())}
