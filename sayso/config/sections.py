"""The sections of `sayso.yaml` that are not policy, channels or deciders."""

import re
from contextlib import suppress
from typing import Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import Field, SecretStr, ValidationInfo, field_validator, model_validator

from sayso.core.addresses import host_of, is_loopback
from sayso.core.wording.durations import Duration
from sayso.policy.rules import Name, Names, SomeNames, Written

# Microsoft's issuers that anyone can join. The last is the tenant of all personal accounts.
_SHARED_TENANTS = {"common", "organizations", "consumers", "9188040d-6c67-4c5b-b112-36a304b66dad"}


class Person(Written):
    groups: Names = ()
    email: str | None = None
    slack: str | None = None
    admin: bool = False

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
    agents: SomeNames = ("*",)


class OidcOptions(Written):
    """Signing in to the inbox through an OpenID Connect provider."""

    issuer: str
    client_id: Name
    client_secret: SecretStr = Field(min_length=1)
    label: str | None = None
    trust_email: bool = False
    """Take an address of which the provider says neither that it is verified nor that it is not."""
    groups_claim: Name = "groups"
    groups: dict[str, SomeNames] = Field(default_factory=dict)
    """Our groups, by the provider's name or id for them."""
    lapse_after: Duration = 7 * 86400.0
    """How long a membership lasts from the sign-in that last showed it."""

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
    """The short form: of gateway calls, ask for these tools and allow the rest."""

    enabled: bool = True
    destructive_tools: Names | None = None
    approval_mode: Literal["cli", "webhook"] = "cli"
    webhook_url: str | None = None
    webhook_secret: SecretStr | None = None
    timeout_seconds: Duration | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.enabled and self.destructive_tools is None:
            raise ValueError("`destructive_tools` is required: list the tools that need approval")
        if self.enabled and self.approval_mode == "webhook" and not self.webhook_url:
            raise ValueError("`approval_mode: webhook` needs a `webhook_url`")
        return self


class Public(Written):
    """The `public` key, once a bare list has been put under the pattern for every tool."""

    public: dict[Name, Names]


class Runs(Written):
    notify: Names = ()
    """The channels that are told when a run ends."""


class Filters(Written):
    hitl: Hitl | None = None
