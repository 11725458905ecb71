"""The types of the ledger's columns."""

import base64
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from sayso.core.json.exact import read_json, write_json
from sayso.core.wording.text import well_formed
from sayso.ledger.db.crypto_keys import Keys, damaged, to_base64

# The prefix of an encrypted value. Plain text never starts with it: JSON escapes the control
# character, and `as_label` replaces it.
_MARK = "\x01enc:"
_STORED = re.compile(rf"{_MARK}([0-9a-f]{{8}}):(.*)", re.DOTALL)
_A_VALUE = "A value in the ledger"


@dataclass
class Cipher:
    """Encrypts and decrypts the text of `Encrypted` columns."""

    keys: Keys
    has_encrypted: bool = False

    def encrypt(self, text: str) -> str:
        if not (self.keys and text):
            return text
        self.has_encrypted = True
        id, data = self.keys.encrypt(text.encode())
        return f"{_MARK}{id}:{to_base64(data)}"

    def decrypt(self, stored: str) -> str:
        """Return the plain text. A value that was stored unencrypted is returned unchanged."""
        if not stored.startswith(_MARK):
            return stored
        if not (parts := _STORED.fullmatch(stored)):
            raise damaged(_A_VALUE)
        try:
            data = base64.b64decode(parts[2])
        except ValueError:
            raise damaged(_A_VALUE) from None
        return self.keys.decrypt(parts[1], data, _A_VALUE).decode()

    def is_current(self, stored: str) -> bool:
        """Tell whether a stored value is empty or under the first key, and so needs no rotation."""
        return not stored or stored.startswith(f"{_MARK}{self.keys.ids[0]}:")


# SQLAlchemy passes a column type only the dialect. Each engine has its own dialect object, so the
# dialect identifies the ledger's cipher.
CIPHERS: WeakKeyDictionary[sa.Dialect, Cipher] = WeakKeyDictionary()


class Encrypted(sa.TypeDecorator[str]):
    """Text that is encrypted if the ledger has keys. SQL can then tell only whether it is null."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and CIPHERS[dialect].encrypt(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and CIPHERS[dialect].decrypt(value)


def is_encrypted(kind: Any) -> bool:
    return isinstance(kind, Encrypted) or isinstance(getattr(kind, "impl", None), Encrypted)


def as_label(text: str | None) -> str | None:
    """Return text as a `Label` column would store it.

    NUL is replaced because PostgreSQL rejects it, both in a value and in a filter.
    """
    return text and well_formed(text).replace("\0", "\ufffd").replace(_MARK, f"\ufffd{_MARK[1:]}")


class Label(sa.TypeDecorator[str]):
    """Text that SQL can compare or search. Characters that cannot be stored are replaced."""

    impl: Any = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return as_label(value)


class Json(sa.TypeDecorator[Any]):
    """Any JSON value, as escaped text so that every string comes back exactly."""

    impl: Any = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else write_json(value, separators=(",", ":"))

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else read_json(value)


class EncryptedLabel(Label):
    impl = Encrypted
    cache_ok = True


class EncryptedJson(Json):
    impl = Encrypted
    cache_ok = True


class Time(sa.TypeDecorator[datetime]):
    """A timestamp that is always read back as UTC, although SQLite stores no time zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))
