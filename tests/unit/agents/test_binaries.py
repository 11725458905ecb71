"""Binary data in a tool's result."""

import base64
from dataclasses import dataclass

import pytest
from pydantic import BaseModel
from pydantic_ai import BinaryContent, ToolReturn

from sayso import ToolResult
from sayso.agents.tools.results import result_of
from sayso.core.calls.subjects import Subject
from sayso.core.limits import MAX_FILE_BYTES, MAX_FILES
from sayso.core.requests.state import MaskedSubject

PNG = b"\x89PNG\r\n" + bytes(range(256)) * 350
IMAGE = BinaryContent(PNG, media_type="image/png")


class Page(BaseModel):
    shot: BinaryContent


@dataclass
class Download:
    body: bytes


def result(returned):
    return result_of(returned, Subject(shown=MaskedSubject(agent="a")))


@pytest.mark.parametrize(
    "returned",
    [IMAGE, ["Here:", IMAGE], {"shot": IMAGE}, Page(shot=IMAGE), ToolReturn("ok", content=[IMAGE])],
)
def test_an_image_goes_to_the_model_as_a_file(returned):
    made = result(returned)
    assert [base64.b64decode(file["base64"]) for file in made.files] == [PNG]
    assert "89,606 bytes of image/png" in made.outcome.observation
    assert len(made.outcome.observation) < 300 and len(made.shown) < 300


@pytest.mark.parametrize("returned", [PNG, bytearray(PNG), {"body": PNG}, Download(PNG)])
def test_bare_bytes_are_a_note_and_stay_on_the_record(returned):
    made = result(returned)
    assert "[89,606 bytes of binary data, not shown.]" in made.outcome.observation
    assert (len(made.outcome.observation) < 100, made.files) == (True, ())
    assert base64.urlsafe_b64encode(PNG).decode() in str(made.output)


def test_bytes_that_are_text_are_text():
    assert result("café".encode()).outcome.observation == "café"


def test_a_file_that_a_provider_would_refuse_is_a_note():
    huge = BinaryContent(b"\xff" * (MAX_FILE_BYTES + 1), media_type="image/png")
    made = result([huge, BinaryContent(PNG, media_type="image/tiff"), *[IMAGE] * (MAX_FILES + 1)])
    assert (len(made.files), made.outcome.observation.count("not shown")) == (MAX_FILES, 3)


def test_an_observation_of_the_tools_own_replaces_its_files():
    made = result(ToolResult(IMAGE, observation="Saved."))
    assert (made.outcome.observation, made.files) == ("Saved.", ())
