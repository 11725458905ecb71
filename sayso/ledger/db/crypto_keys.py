"""Encryption keys and the signing key, as thin wrappers around the `cryptography` library."""

import base64
import hashlib
import os
import ssl
from collections.abc import Sequence

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from sayso.core.errors import ConfigError, Unreadable

_KEY_BYTES = 32
_NONCE_BYTES = 12
_CREATE = "`sayso keys create` prints one."


def new_key() -> str:
    return to_base64(os.urandom(_KEY_BYTES))


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _read_key(text: str, what: str, repair: str = _CREATE) -> bytes:
    """Decode a key. Errors never quote it, since a key with one wrong character is still secret."""
    try:
        key = base64.b64decode(text.strip(), validate=True)
    except ValueError:
        raise ConfigError(f"{what} is not base64, or is cut short. {repair}") from None
    if len(key) != _KEY_BYTES:
        raise ConfigError(f"{what} has {len(key)} bytes, and needs {_KEY_BYTES}. {repair}")
    return key


def _id_of(key: bytes) -> str:
    """Return the id that messages give a key: the first 8 hex digits of its SHA-256."""
    return hashlib.sha256(key).hexdigest()[:8]


class Keys:
    """AES-256-GCM keys. The first key encrypts, and any of them decrypts.

    The object is falsy if it has no keys. Nonces are random, so a key must be rotated before it has
    encrypted 4 billion values.
    """

    def __init__(self, listed: str | None = None) -> None:
        texts = listed.split(",") if listed else []
        keys = [_read_key(t, f"Key {n} of SAYSO_ENCRYPTION_KEYS") for n, t in enumerate(texts, 1)]
        self._ciphers = {_id_of(key): AESGCM(key) for key in keys}
        self.ids = tuple(self._ciphers)

    def __bool__(self) -> bool:
        return bool(self.ids)

    def encrypt(self, data: bytes) -> tuple[str, bytes]:
        """Return the id of the key, and the nonce followed by the ciphertext."""
        # `os.urandom` would release the GIL. Waiting to get it back is costly here, because this
        # thread may hold the lock that every other commit needs.
        id, nonce = self.ids[0], ssl.RAND_bytes(_NONCE_BYTES)
        return id, nonce + self._ciphers[id].encrypt(nonce, data, None)

    def decrypt(self, id: str, data: bytes, what: str) -> bytes:
        """Undo `encrypt`, or raise `Unreadable`. `what` names the value in the error's message."""
        self.require([id], what)
        try:
            return self._ciphers[id].decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            raise damaged(what) from None

    def require(self, ids: Sequence[str], what: str) -> None:
        if missing := [id for id in ids if id not in self._ciphers]:
            has = f"has only {', '.join(self.ids)}" if self else "is not set"
            raise Unreadable(
                f"{what} is encrypted with the key {', '.join(missing)}, and SAYSO_ENCRYPTION_KEYS "
                f"{has}. Give this process that key. Nothing was changed.",
                code="key_missing",
            )


def damaged(what: str) -> Unreadable:
    return Unreadable(f"{what} is damaged, and cannot be decrypted.", code="damaged")


class PublicKey:
    """Checks the signatures of one `SigningKey`."""

    def __init__(self, text: str) -> None:
        key = _read_key(text, "A public key", "`sayso keys public` prints it.")
        self._key = Ed25519PublicKey.from_public_bytes(key)
        self.id, self.text = _id_of(key), to_base64(key)

    def made(self, signature: object, purpose: str, message: str) -> bool:
        """Tell whether the matching `SigningKey` made this signature."""
        try:
            self._key.verify(base64.b64decode(str(signature)), _signed(purpose, message))
        except (InvalidSignature, ValueError):
            return False
        return True


class SigningKey:
    """An Ed25519 key, from its 32 private bytes."""

    def __init__(self, text: str) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(_read_key(text, "SAYSO_SIGNING_KEY"))
        self.public = PublicKey(to_base64(self._key.public_key().public_bytes_raw()))

    def sign(self, purpose: str, message: str) -> str:
        return to_base64(self._key.sign(_signed(purpose, message)))


def _signed(purpose: str, message: str) -> bytes:
    # One key signs audit links, checkpoints and exports. Signing the purpose along with the message
    # means that a signature made for one of these is not valid for another.
    return f"sayso {purpose}\n{message}".encode()
