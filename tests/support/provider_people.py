"""People whose groups come from an identity provider."""

from tests.support.visitor import Visitor, words

GUID = "0b1f6c5e-8f1d-4a57-9a41-6f3c2d7e9b10"
GROUPS = {"Finance": "finance", GUID: ["finance", "payers"], "Board": "board"}
PEOPLE = {"ana": {"admin": True, "email": "ana@example.com"}, "ben": {"email": "ben@example.com"}}
ZOE = {"sub": "z", "email": "Zoe@example.com", "email_verified": True, "groups": ["Finance"]}
PAIR = {
    "tool": "pay",
    "effect": "ask",
    "approvers": ["finance"],
    "quorum": 2,
    "self_approval": False,
}


def groups(stack, name):
    return (person := stack.runtime.roster.people.get(name)) and person.groups


async def sign_in_through(provider, stack, claims, **userinfo):
    """Returns the visitor, and the words of the page that they end on."""
    provider.claims, provider.userinfo, visitor = claims, userinfo, Visitor(stack)
    consent = await visitor.http.get("/sign-in/oidc")
    return visitor, words(await visitor.http.post(consent.url))
