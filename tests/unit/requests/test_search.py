import pytest

from sayso.core.search import indexed, terms, texts_in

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


def finds(query, *texts):
    found = terms(query)
    return bool(found) and all(term.is_in(indexed(*texts)) for term in found)


@pytest.mark.parametrize(
    "query",
    [
        *("Okafor, Maya", "Okafor,Maya", "(Maya)", "Maya's", "Maya’s order?", "«Okafor»", "#1042"),
        *("@maya", "maya — okafor", 'pay(customer="Maya', "order: 1042.", "'maya'"),
    ],
)
def test_punctuation_round_a_word_is_ignored(query):
    assert finds(query, "pay", "customer Maya Okafor", "order 1042")


@pytest.mark.parametrize(
    ("query", "stored"),
    [
        *((query, "amount 110.5") for query in ("$110.50", "€110,50", "110.50€", "US$110.500")),
        *((query, "amount 1200") for query in ("$1,200.00", "1'200", "1.200,00", '"£1,200"')),
        *(("1200.5", stored) for stored in ("Pays $1,200.50.", "1200.5000", "-1,200.5")),
        *(("$1,234,567", "1234567.0"), ("₹12,34,567", "1234567"), ("0.50", "0.5")),
    ],
)
def test_an_amount_is_found_however_it_is_written(query, stored):
    assert finds(query, stored)


@pytest.mark.parametrize(
    ("query", "stored"),
    [
        *(("$110.50", "110.55"), ("$110.50", "2110.5"), ("$100.00", "1000"), ("$100.00", "100.5")),
        *(("1,200", "12000"), ("007", "7"), ("100%", "100"), ("C++", "C")),
    ],
)
def test_another_amount_is_not_found(query, stored):
    assert not finds(query, stored)


def test_a_query_of_signs_alone_looks_for_them():
    assert (finds("***", "key ********"), finds("***", "Maya")) == (True, False)


def test_a_label_is_named_by_the_start_of_its_words():
    named = [q for q in ("comp", '"completed"', "Ed", '"comp"') if terms(q)[0].names("Completed")]
    assert named == ["comp", '"completed"']


def test_text_is_found_as_typed_inside_json():
    value = {"to": [{"note": "Dear\nMaya"}], "reply": '{"name": "Jos\\u00e9"}'}
    assert finds('"Maya" "name josé" to', *texts_in(value))
