"""Reading an export or a checkpoint file that a shell or an editor has saved."""

from collections.abc import Iterator
from pathlib import Path

from sayso.core.errors import Invalid
from sayso.core.limits import MAX_SAVED_BYTES


def lines_of(file: Path, noun: str) -> Iterator[str]:
    """Yield a file's lines without byte-order marks. Concatenated files may have several marks."""
    try:
        with file.open(encoding="utf-8") as lines:
            while line := lines.readline(MAX_SAVED_BYTES + 1):
                if len(line) > MAX_SAVED_BYTES:
                    limit = f"{MAX_SAVED_BYTES >> 20} MiB"
                    raise Invalid(f"A line of the {noun} {file} is over the limit of {limit}.")
                yield line.lstrip("\ufeff")
    except OSError as error:
        raise Invalid(f"Cannot read the {noun} {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Invalid(f"The {noun} {file} is not UTF-8 text. Save it as that.") from None
