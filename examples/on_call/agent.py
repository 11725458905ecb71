"""An on-call agent, whose sub-agent looks after a repository. Scripts stand in for the models."""

import os
import re

from sayso import Agent, MCPServer, tool
from sayso.agents.scripted import Seen, call, scripted

REPO = os.path.abspath(os.environ.get("REPO", "shop"))


@tool
def roll_back(commit: str) -> str:
    """Take a commit out of production."""
    return f"Rolled back {commit}."


def use_git(seen: Seen) -> call:
    if branch := re.search(r"branch ([\w/-]+)", seen.input):
        return call("git_create_branch", repo_path=REPO, branch_name=branch[1])
    return call("git_log", repo_path=REPO, max_count=1)


def blame_the_last_commit(seen: Seen) -> list[str | call] | str:
    if commit := re.search(r"[0-9a-f]{40}", seen.results[0]):
        return ["The errors began with the last commit.", call("roll_back", commit=commit[0][:8])]
    return f"I could not read the repository. {seen.results[0]}"


def finish(seen: Seen) -> call | str:
    """Pass on each message that has come, and then report."""
    waiting = seen.messages[seen.step - 2 :]
    return (
        call("repo", task=waiting[0]) if waiting else seen.results[0] if seen.results else "Done."
    )


# It is not at the top level, so it runs only when it is given a task.
def repo() -> Agent:
    return Agent(
        "repo",
        model=scripted(use_git, lambda seen: seen.results[0]),
        description="Reads the shop's git history, and makes branches.",
        tools=[MCPServer("git", command=["mcp-server-git", "--repository", REPO])],
    )


on_call = Agent(
    "on-call",
    model=scripted(call("repo", task="What changed last?"), blame_the_last_commit, finish),
    instructions="Find what broke production, and undo it.",
    tools=[repo(), roll_back],
)
