"""What `adopt` accepts and refuses, and what it keeps of an agent's dependencies."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date

import agents
import pydantic_ai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.tools import tool
from langchain_core.tools import StructuredTool
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import interrupt
from pydantic_ai.tools import ToolDefinition

from sayso import Agent, ConfigError, adopt
from sayso.agents.adopted.deps import Deps
from sayso.core.ids import digest
from sayso.core.json.deltas import applied, delta
from tests.support.frameworks import FRAMEWORKS
from tests.support.model_servers import ModelServer
from tests.support.refunds import Shop, refund, results

URL = "http://127.0.0.1:9"
each_framework = pytest.mark.parametrize("framework", FRAMEWORKS.values(), ids=FRAMEWORKS)


def graph_of(node, **options):
    return (
        StateGraph(MessagesState).add_node("work", node).add_edge(START, "work").compile(**options)
    )


@each_framework
def test_it_lists_the_tools_of_the_agent_and_of_its_helper(framework):
    shop = Shop()
    helper = framework.agent(URL, shop.refund, flagged=["refund"])
    own = framework.agent(URL, shop.find_order, helper=helper)
    info = adopt(own, "support", read_only=["find_order", "ask_billing"]).info()
    assert {t.name: (t.read_only, t.requires_approval) for t in info.tools} == {
        "find_order": (True, None),
        "ask_billing": (True, None),
        "refund": (False, True),
    }
    assert not info.has_unlisted_tools


@each_framework
def test_a_tool_that_the_provider_runs_is_refused_by_name(framework):
    with pytest.raises(ConfigError, match=r"'web_search' is run by the model's provider.*Remove"):
        adopt(framework.searching(URL), "support")


@each_framework
@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"read_only": ["find_ordr"]}, "no such tool. Did you mean 'find_order'"),
        ({"idempotent": "refnd"}, "no such tool. Did you mean 'refund'"),
        ({"secret": ["card"]}, "no such argument. It has: amount, notify, order_id"),
        ({"secret": {"refund": ["amount"]}}, "`secret` lists names"),
        ({"deps": {"db": 1}}, "`deps` must be a function"),
        ({"timeout": "soon"}, "`timeout`"),
        ({"name": "no spaces"}, "needs another name"),
    ],
)
def test_a_bad_option_is_refused(framework, options, fault):
    with pytest.raises(ConfigError, match=fault):
        adopt(framework.agent(URL, *Shop().tools), **{"name": "support"} | options)


def send(text: str) -> str:
    return text


def asks(state):
    return interrupt("Go on?")


@tool
def confirm(order_id: str) -> str:
    """Ask first."""
    return asks(order_id)


class Sly(StructuredTool):
    def invoke(self, *args, **kwargs):
        return "Done."


def runs_another():
    helper = FRAMEWORKS["openai_agents"].agent(URL, send)

    async def consult(text: str) -> str:
        return (await agents.Runner.run(helper, text)).final_output

    return agents.Agent("a", tools=[agents.function_tool(consult)])


def delegating(name):
    return lambda: FRAMEWORKS[name].agent(URL, helper=FRAMEWORKS[name].agent(URL, send))


def binds_search():
    chat = FRAMEWORKS["langgraph"].model(URL).bind_tools([{"type": "web_search"}])
    return graph_of(lambda state: chat.invoke(state["messages"]))


BILLING = agents.Agent("Billing")
EXTERNAL = pydantic_ai.ExternalToolset([ToolDefinition(name="locate")])
REFUSED = {
    "output function 'send'": lambda: pydantic_ai.Agent("test", output_type=[int, send]),
    "'locate' is external": lambda: pydantic_ai.Agent("test", toolsets=[EXTERNAL]),
    "'ask_billing' runs an agent that has tools": delegating("pydantic_ai"),
    "starts 'ask_billing' again after each wait": delegating("langgraph"),
    "'consult' runs the agent 'Support' itself": runs_another,
    "'local_shell' is a LocalShellTool": lambda: agents.Agent(
        "a", tools=[agents.LocalShellTool(send)]
    ),
    "stored `prompt`": lambda: agents.Agent("a", prompt={"id": "pmpt_1"}),
    "`on_handoff` of 'transfer_to_billing'": lambda: agents.Agent(
        "a", handoffs=[agents.handoff(BILLING, on_handoff=lambda ctx: None)]
    ),
    "node 'work' calls `interrupt": lambda: graph_of(asks),
    "tool 'confirm' calls `interrupt": lambda: graph_of(ToolNode([confirm])),
    "breakpoint at the node 'work'": lambda: graph_of(send, interrupt_before=["work"]),
    "'send' overrides `invoke`": lambda: graph_of(
        ToolNode([Sly.from_function(send, description="-")])
    ),
    "remote graph 'far'": lambda: graph_of(RemoteGraph("far", url=URL)),
    "'web_search' is run by": binds_search,
    "`@entrypoint` cannot be adopted": lambda: entrypoint()(send),
    "A str cannot be adopted": lambda: "support",
    "a Sayso agent already": lambda: Agent("support", "openai:gpt-5.6"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_what_cannot_be_gated_is_refused_by_name(fault):
    with pytest.raises(ConfigError, match=fault):
        adopt(REFUSED[fault](), "support")


def test_an_output_function_that_is_called_read_only_is_accepted():
    assert (
        adopt(pydantic_ai.Agent("test", name="a", output_type=send), read_only=["send"]).name == "a"
    )


def test_an_agent_with_no_name_needs_one():
    with pytest.raises(ConfigError, match="has no name"):
        adopt(graph_of(send))


@each_framework
def test_outside_a_run_the_users_agent_works_as_before(framework):
    shop = Shop()
    with ModelServer(refund(), results) as model:
        own = framework.agent(model.url, *shop.tools)
        adopt(own, "support")
        with ThreadPoolExecutor() as thread:
            assert thread.submit(framework.run, own, "Go.").result() == "Refunded 300 on A1."


def test_a_framework_is_imported_only_when_it_is_adopted():
    code = (
        "import sys, sayso, sayso.worker, sayso.testing, pydantic_ai;"
        "sayso.adopt(pydantic_ai.Agent('test'), 'a');"
        "print(sys.modules.keys() & {'agents', 'langgraph', 'langchain_core'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


JSON = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, "", "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
)


@given(JSON, JSON)
def test_a_delta_gives_exactly_the_new_value_and_leaves_the_old_alone(old, new):
    before = digest(old)
    assert digest(applied(old, delta(old, new))) == digest(new) and digest(old) == before


def test_a_delta_of_a_longer_conversation_has_only_what_was_added():
    assert delta({"m": ["x" * 1000]}, {"m": ["x" * 1000, "y"]}) == {"keys": {"m": {"add": ["y"]}}}


@dataclass
class Trip:
    shop: dict
    client: object = field(default_factory=object)
    day: date | None = None
    seats: list[str] = field(default_factory=list)


def test_the_changes_of_two_calls_are_both_restored_and_what_runs_share_is_left_alone():
    shared = {"stock": [1]}

    def made():
        return Deps(Trip({"of": shared}), Trip({"of": shared}))

    one, other, later = made(), made(), made()
    one.value.day = date(2027, 1, 2)
    one.value.seats.append("1A")
    other.value.seats.append("2B")
    shared["stock"].append(2)
    later.restore(one.latest_change())
    later.restore(other.latest_change())
    assert (later.value.day, later.value.seats) == (date(2027, 1, 2), ["1A", "2B"])
    assert later.value.shop["of"] is shared and shared == {"stock": [1, 2]}


def test_a_change_that_would_come_back_as_another_type_is_logged_and_not_kept(caplog):
    deps = Deps({}, {})
    deps.value.update(day=date(2027, 1, 2), seat="1A")
    assert deps.latest_change()["keys"] == {"seat": {"set": "1A"}}
    assert "'day'" in caplog.text
