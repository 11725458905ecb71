import pytest

from sayso.core.requests.search import indexed, terms

TEXT = indexed(
    "Pays $84.50 back to Lena\nDuarte, customer C-10.",
    "STRASSE ＡＢ lena@example.com",
    "请退款给李娜",
)


@pytest.mark.parametrize(
    "query",
    [
        *(
            "lena",
            "LEN",
            "c-1",
            "$84.5",
            "duarte pays",
            "straße",
            "ab",
            "",
            '"',
            "Lena…",
            "Léna",
            '"C-10",',
        ),
        *('"C-10"', "“c-10”", '"Lena Duarte"', '"$84.50"', '"lena@example.com"', '"退款"', '"Lena'),
    ],
)
def test_words_match_anywhere_and_quotes_match_whole(query):
    assert all(term.is_in(TEXT) for term in terms(query))


@pytest.mark.parametrize(
    "query",
    ['"C-1"', '"84"', '"Len"', '"Duarte Lena"', '"example.com"', '"C-10. strasse"', "lena jon"],
)
def test_quotes_do_not_match_part_of_a_word_or_across_texts(query):
    assert not all(term.is_in(TEXT) for term in terms(query))
