import pytest

from sayso.core.errors import Invalid, TooLarge
from sayso.core.limits import MAX_FILE_BYTES
from sayso.core.runs.file_types import checked, clean_name, name_to_save
from tests.support.uploads import PDF, png

CSV = "name,größe\r\nZoë,3\r\n"
GENERIC = "application/octet-stream"


@pytest.mark.parametrize(
    ("name", "declared", "data", "found"),
    [
        ("a.png", "image/png", png(), "image/png"),
        ("blob", None, png(), "image/png"),
        ("IMG_1.JPG", "image/jpg", b"\xff\xd8\xff\xe0\0\x10JFIF", "image/jpeg"),
        ("a.gif", GENERIC, b"GIF89a\1\0\1\0", "image/gif"),
        ("a.webp", "", b"RIFF\n\0\0\0WEBPVP8 ", "image/webp"),
        ("invoice.2027", "application/pdf", PDF, "application/pdf"),
        ("a.csv", "application/vnd.ms-excel", b"BMI,MZ\n1,2\n", "text/csv"),
        ("a.csv", "text/plain; charset=utf-8", b"a,b", "text/csv"),
        ("a.md", GENERIC, b"<html> is a tag", "text/markdown"),
        ("a.json", None, b'{"a": %s}' % (b"9" * 5000), "application/json"),
        ("build.log", None, b"\x1b[31mfailed\x1b[0m\x0c", "text/plain"),
        ("README", None, b"x", "text/plain"),
    ],
)
def test_a_file_has_the_type_of_its_content_and_is_stored_as_it_is(name, declared, data, found):
    assert checked(name, declared, data) == (found, data)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_text_as_people_save_it_is_stored_as_plain_utf8(encoding):
    assert checked("a.csv", "text/csv", CSV.encode(encoding)) == ("text/csv", CSV.encode())


@pytest.mark.parametrize(
    ("name", "declared", "data", "cause"),
    [
        ("a.txt", None, b"", "is empty"),
        ("a.txt", None, b"\xef\xbb\xbf", "is empty"),
        ("a.csv", None, CSV.encode("cp1252"), "Save it as UTF-8"),
        ("a.svg", None, b"<svg/>", r"image/svg\+xml, which is not accepted"),
        ("a.html", "text/plain", b"<p>", "text/html, which is not accepted"),
        ("a.txt", "text/html", b"<p>", "text/html, which is not accepted"),
        ("a.xls", "application/vnd.ms-excel", b"a,b", "ms-excel, which is not accepted"),
        ("a.exe", GENERIC, b"MZ\x90\0\3\0\0\0", "binary file of a type that is not accepted"),
        (
            "a.png",
            "image/png",
            b"<svg onload=go()/>",
            "name says image/png, and its content is not",
        ),
        ("a.jpg", None, png(), "name says image/jpeg, and its content is image/png"),
        ("a", "text/plain", PDF, "type says text/plain, and its content is application/pdf"),
        ("a.txt", None, b"\x7fELF\2\1\1\0\0\0", "its content is binary"),
        ("a.json", None, b"{a: 1}", "not valid JSON .*line 1 column 2"),
        ("a.json", None, b"[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_names_its_cause(name, declared, data, cause):
    with pytest.raises(Invalid, match=cause):
        checked(name, declared, data)


def test_the_limit_holds_for_a_file_as_sent_and_as_stored():
    assert len(checked("a.txt", None, b"x" * MAX_FILE_BYTES)[1]) == MAX_FILE_BYTES
    for data in (b"x" * (MAX_FILE_BYTES + 1), ("字" * (MAX_FILE_BYTES // 3 + 1)).encode("utf-16")):
        with pytest.raises(TooLarge, match="up to 3,750,000 bytes"):
            checked("a.txt", None, data)


@pytest.mark.parametrize(
    ("given", "clean"),
    [
        ("C:\\Users\\ana\\Reçu 1.PDF", "Reçu 1.PDF"),
        ("../../etc/passwd", "passwd"),
        ("a\u202egnp.txt\r\n\0", "agnp.txt"),
        ("..", "file"),
        ("password=hunter2222.txt", "password=********.txt"),
        ("x" * 500 + ".png", "x" * 115 + "….png"),
    ],
)
def test_a_name_is_cleaned_and_masked(given, clean):
    assert clean_name(given) == clean


def test_no_file_is_saved_under_a_name_that_a_desktop_would_run():
    assert name_to_save("setup.bat", "text/plain") == "setup.bat.txt"
    assert name_to_save("IMG.JPEG", "image/jpeg") == "IMG.JPEG"
