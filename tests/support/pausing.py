"""A model that stops in the middle of its reply, until the test lets it go on."""

from pydantic_ai.models.function import FunctionModel

from tests.support.flag import Flag


def pausing(*pieces):
    """Stream the pieces that are text, and wait at each that is a `Flag`."""

    async def stream(messages, info):
        for piece in pieces:
            if isinstance(piece, Flag):
                await piece.wait()
            else:
                yield piece

    return FunctionModel(stream_function=stream)
