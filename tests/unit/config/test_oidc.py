"""The `oidc` section."""

import pytest

from sayso.config import config_from
from sayso.core.errors import ConfigError

ENTRA = "https://login.microsoftonline.com"


def options(issuer, **more):
    section = {"issuer": issuer, "client_id": "sayso", "client_secret": "secret", **more}
    return config_from({"oidc": section}).oidc


@pytest.mark.parametrize(
    "issuer",
    [
        f"{ENTRA}/common/v2.0",
        f"{ENTRA}/Organizations/v2.0/",
        f"{ENTRA}/consumers",
        f"{ENTRA}/%63ommon/v2.0",
        f"{ENTRA}/9188040d-6c67-4c5b-b112-36a304b66dad/v2.0",
        "https://login.microsoftonline.us/common/v2.0",
    ],
)
def test_trust_email_is_refused_for_an_issuer_that_anyone_can_join(issuer):
    assert not options(issuer).trust_email
    with pytest.raises(ConfigError, match=r"oidc\.trust_email: .*your own tenant"):
        options(issuer, trust_email=True)


@pytest.mark.parametrize(
    "issuer", [f"{ENTRA}/0c1d5e4a-7b3f-4c2e-9a61-5f8d2b7e3c90/v2.0", "https://common.okta.com"]
)
def test_trust_email_is_taken_for_one_tenant(issuer):
    assert options(issuer, trust_email=True).trust_email


def test_with_the_providers_groups_every_entry_needs_its_email():
    oidc = {"issuer": "https://id.example", "client_id": "c", "client_secret": "s"}
    people = {"ana": {"email": "ana@example.com"}, "ben": {"groups": ["finance"]}, "cy": None}
    assert len(config_from({"people": people, "oidc": oidc}).people) == 3
    with pytest.raises(ConfigError, match=r"people.ben: .* needs its `email`.*\n.*people.cy: "):
        config_from({"people": people, "oidc": oidc | {"groups": {"Finance": "finance"}}})
