"""Reading an export or a checkpoint file, however the shell or editor that saved it encoded it."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

from sayso.core.errors import Invalid


def lines_of(file: Path, noun: str) -> Iterator[str]:
    """Yield a file's lines. Files that were joined have a byte-order mark on several of them."""
    try:
        with file.open("rb") as raw:
            for line in io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4))):
                yield line.lstrip("\ufeff")
    except OSError as error:
        raise Invalid(f"Cannot read the {noun} {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Invalid(f"The {noun} {file} is not UTF-8 text. Save it as that.") from None
