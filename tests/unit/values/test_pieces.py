"""Masking a reply that comes in pieces."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from sayso.core.masking.masks import scrub
from sayso.core.masking.pieces import PieceMasker

KNOWN = ["4111111111111111", "open sesame now", 'a "b" c/d', "口令，很长的", "sesame nowhere"]
KEY = (
    "-----BEGIN RSA PRIVATE KEY-----\n" + "MIIEow" * 11 + "\nabcd==\n-----END RSA PRIVATE KEY-----"
)
GUESSED = [
    "Authorization: Basic dXNlcjpwYXNz",
    "Bearer   abc.def-123",
    'password: str = "hunter22"',
    "PASSWORD=swordfish",
    "--token abc123456",
    "https://ana:p4，ss@example.com/x?api_key=k123",
    "sk-" + "a1" * 12,
    KEY,
]
OTHERS = ["open", "sesame", "password", "is", "the", "你好。", "4111", "-----BEGIN", "=", "\n\n"]
texts = st.lists(
    st.tuples(st.sampled_from(KNOWN + GUESSED + OTHERS), st.sampled_from([" ", "", "\n", ". "])),
    max_size=8,
).map(lambda pairs: "".join(word + gap for word, gap in pairs))


def streamed(text, sizes):
    masker, out, at = PieceMasker(KNOWN), "", 0
    while at < len(text):
        size = sizes[at % len(sizes)]
        out, at = out + masker.add(text[at : at + size]), at + size
    return out


@settings(max_examples=400, deadline=None)
@given(texts, st.lists(st.integers(1, 12), min_size=1, max_size=5))
@example("x " + " ".join(KNOWN + GUESSED) + " y", [1])
def test_wherever_the_pieces_are_cut_they_add_up_to_the_start_of_the_masked_whole(text, sizes):
    assert scrub(text, KNOWN).startswith(streamed(text, sizes))


def test_only_the_last_word_is_held_back():
    text = "Say " + " and ".join(KNOWN + GUESSED) + " to the"
    assert streamed(text, [1]) == scrub(text, KNOWN).removesuffix("the")
    assert streamed("你好，退款已经完成。谢", [1]) == "你好，退款已经完成。"
