"""The models of the sections of `sayso.yaml` other than policy, channels and deciders.

The docstrings of these models and their fields are the text of docs/reference/config.md.
"""

import re
from contextlib import suppress
from typing import Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import Field, SecretStr, ValidationInfo, field_validator, model_validator

from sayso.core.addresses import host_of, is_loopback
from sayso.core.wire.lanes import base_of
from sayso.core.wording.durations import Duration
from sayso.policy.rules import Name, Names, SomeNames, Written

# Microsoft's issuers that anyone can join. The last is the tenant of all personal accounts.
_SHARED_TENANTS = {"common", "organizations", "consumers", "9188040d-6c67-4c5b-b112-36a304b66dad"}


class Person(Written):
    """Someone who may decide requests, under their name in `people`."""

    groups: Names = ()
    """The groups that the person is in, which rules can name as approvers. A group exists once
    somebody is in it, or `oidc.groups` maps to it.
    """
    email: str | None = None
    """One address, which no other person has. Mail goes there, and single sign-on recognises the
    person by it. Required with `oidc.groups`. Changing the address revokes the person's tokens,
    unless their `slack` id stays the same.
    """
    slack: str | None = None
    """The person's Slack member id, such as `U0123ABCD`, which no other person has."""
    admin: bool = False
    """An admin sees every run and request, but votes only where a rule allows."""

    @field_validator("email")
    @classmethod
    def _one_address(cls, email: str) -> str:
        if not re.fullmatch(r"[^\s@,;<>]+@[^\s@,;<>]+", email) or not email.isprintable():
            raise ValueError("it must be one e-mail address, like ana@example.com")
        return email

    @field_validator("slack")
    @classmethod
    def _a_member_id(cls, slack: str) -> str:
        if not re.fullmatch(r"[A-Z][A-Z0-9_]+", slack):
            raise ValueError("it must be a Slack member id, like U0123ABCD, not a handle")
        return slack


class Service(Written):
    """A program that starts runs and opens external requests, and has no vote of its own."""

    agents: SomeNames = ("*",)
    """The agents for which the service may do so, by name or glob."""
    end_users: bool = False
    """Whether the service may start runs for its own customers, and pass on their decisions. It
    vouches for who they are.
    """


class AgentOptions(Written):
    """Where an agent runs, under its name in `agents`."""

    task_queue: str
    """The Temporal task queue of the agent's own workers, which take no other work. An agent with
    no entry runs on `SAYSO_TASK_QUEUE`, and a sub-agent with no entry runs where its parent does.
    """

    @field_validator("task_queue")
    @classmethod
    def _is_a_queue(cls, queue: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}", queue):
            raise ValueError("it must be up to 128 letters, digits, dots, underscores and hyphens")
        if (base := base_of(queue)) != queue:
            raise ValueError(f"Sayso uses that name for a part of the queue {base!r}")
        return queue


class OidcOptions(Written):
    """Signing in to the inbox through an OpenID Connect provider."""

    issuer: str
    """The provider's `https://` URL. `http://` is accepted only on loopback. With Microsoft Entra
    ID, the URL must hold the tenant's id: a domain name or `common` signs nobody in.
    """
    client_id: Name
    """The client id that is registered with the provider."""
    client_secret: SecretStr = Field(min_length=1)
    """The client secret that is registered with the provider."""
    label: str | None = None
    """The provider's name on the sign-in page."""
    trust_email: bool = False
    """Accept an e-mail address when the provider does not say whether it is verified. Whoever can
    set their own address at the provider can then sign in as anyone, so use this only with your own
    tenant. An address that the provider calls unverified is always refused.
    """
    groups_claim: Name = "groups"
    """The claim that lists a person's groups, in the ID token or else at the userinfo endpoint."""
    groups: dict[str, SomeNames] = Field(default_factory=dict)
    """Maps each of the provider's groups, by its exact name or id, to one or more of Sayso's. Their
    members can sign in with no entry under `people`. Removing a mapping applies at the reload, and
    adding one applies from each person's next sign-in.
    """
    lapse_after: Duration = 7 * 86400.0
    """How long after their last sign-in a person is still told of their groups' requests."""

    @model_validator(mode="after")
    def _maps_something(self) -> Self:
        for key in sorted(self.model_fields_set & {"groups_claim", "lapse_after"}):
            if not self.groups:
                raise ValueError(
                    f"`{key}` does nothing without `groups`, like {{Finance: finance}}"
                )
        return self

    @field_validator("issuer")
    @classmethod
    def _cannot_be_overheard(cls, issuer: str) -> str:
        fit = False
        with suppress(ValueError):
            fit = is_loopback(host_of(issuer)) or urlsplit(issuer).scheme == "https"
        if not fit or re.search(r"[?#]|//[^/]*@", issuer):
            raise ValueError("it must be a plain https:// URL; http:// is for loopback only")
        return issuer

    @field_validator("trust_email")
    @classmethod
    def _of_one_tenant(cls, trust: bool, info: ValidationInfo) -> bool:
        path = unquote(urlsplit(info.data.get("issuer", "")).path)
        if trust and _SHARED_TENANTS.intersection(path.lower().split("/")):
            raise ValueError(
                "anyone can get an account at this issuer and give it another person's address. "
                "Set `issuer` to the URL of your own tenant"
            )
        return trust


class Hitl(Written):
    """Of the calls to MCP servers, ask about the listed tools and allow the rest.

    This adds the ask rule `hitl` and the allow rule `hitl-rest`, both with `server: "*"`, and for a
    webhook the channel `hitl`. Your own ask and deny rules still apply.
    """

    enabled: bool = True
    """With `false` the section adds no rules, so those calls get the top-level `default`."""
    destructive_tools: Names | None = None
    """The tools that need approval, by name or glob. Required, unless `enabled` is `false`."""
    approval_mode: Literal["cli", "webhook"] = "cli"
    """With `cli`, people decide. With `webhook`, the webhook is told and can decide too."""
    webhook_url: str | None = None
    """Where to POST. Required with `approval_mode: webhook`."""
    webhook_secret: SecretStr | None = None
    """A `whsec_` secret that signs each POST, like the `secret` of a webhook channel."""
    timeout_seconds: Duration | None = None
    """How long a request waits. Through the gateway, the default is 300 s."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.enabled and self.destructive_tools is None:
            raise ValueError("`destructive_tools` is required: list the tools that need approval")
        if self.enabled and self.approval_mode == "webhook" and not self.webhook_url:
            raise ValueError("`approval_mode: webhook` needs a `webhook_url`")
        return self


class Public(Written):
    """The top-level `public` key. The loader first turns a bare list into `{"*": list}`."""

    public: dict[Name, Names]


class Runs(Written):
    notify: Names = ()
    """The webhook channels that are told when a run ends. A sub-agent's run sends no notice."""


class Filters(Written):
    hitl: Hitl | None = None
    """A short way to write the rules for the MCP gateway."""
