"""The agents of the section `long_chat`, under the names that the config lets `backend` start."""

import os

from benchmarks.contenders import trace
from benchmarks.contenders.trace import refund
from sayso import Agent
from sayso.agents.scripted import scripted

REPLY = "Here is what I found about that order, and what you can do next. " * 5

over_http = Agent("support", "bench", base_url=os.environ.get(trace.MODEL_URL), tools=[refund])
in_process = Agent("reader", scripted(*[REPLY] * 10_000), tools=[refund])
