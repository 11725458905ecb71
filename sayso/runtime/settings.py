"""The settings of workers and APIs, from `SAYSO_*` environment variables."""

from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from pydantic import SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from sayso.core.wire.names import DEFAULT_TASK_QUEUE

if TYPE_CHECKING:
    from sayso.ledger.db.crypto_keys import Keys, SigningKey


class Settings(BaseSettings):
    """Each field is read from an environment variable: `data_dir` from `SAYSO_DATA_DIR`, and so on.

    The fields' docstrings are published in docs/reference/config.md.
    """

    model_config = SettingsConfigDict(env_prefix="SAYSO_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path(".sayso")
    """The folder of the SQLite ledger, and of the files of `sayso dev`."""
    database_url: str | None = None
    """The ledger, as `postgresql://USER:PASSWORD@HOST/NAME`. Unset, the ledger is a SQLite file in
    the data folder. Each process keeps up to 8 connections, and an API one more.
    """
    task_queue: str = DEFAULT_TASK_QUEUE
    """Temporal's task queue. Three more queues are named after it, such as `sayso-model`."""
    public_url: str = "http://127.0.0.1:8000"
    """Where people and callbacks reach the API. Unset, an API takes it from its `--host` and
    `--port`. Set it on workers too, because they write the links in notices.
    """
    temporal_ui_url: str | None = None
    """The address of the Temporal UI. The inbox then links to workflows, and that UI may use the
    API as its codec server.
    """
    temporal_client: str | None = None
    """Your own async function that connects to Temporal, as `module:function` or
    `file.py:function`. It takes no arguments and has 10 s. `sayso worker`, `api`, `history` and
    `replay` call it.
    """
    encryption_keys: SecretStr | None = None
    """Keys from `sayso keys create`, separated by commas. The first encrypts the ledger's content
    and Temporal's payloads, and all of them decrypt.
    """
    signing_key: SecretStr | None = None
    """A key from `sayso keys create` that signs the audit chain and exports."""

    @field_validator("data_dir")
    @classmethod
    def _from_home(cls, data_dir: Path) -> Path:
        # No shell expands the `~` in an env file, or in `--data-dir=~/d`.
        return data_dir.expanduser()

    @classmethod
    def at(cls, data_dir: Path | None) -> "Settings":
        """Read the settings, with the `--data-dir` of a command if it was given one."""
        return cls(data_dir=data_dir) if data_dir else cls()

    def cipher_keys(self) -> "Keys":
        from sayso.ledger.db.crypto_keys import Keys  # The ledger is slow to import.

        return Keys(self.encryption_keys.get_secret_value() if self.encryption_keys else None)

    def signer(self) -> "SigningKey | None":
        from sayso.ledger.db.crypto_keys import SigningKey

        return SigningKey(self.signing_key.get_secret_value()) if self.signing_key else None

    @property
    def ledger_file(self) -> Path:
        return self.data_dir.resolve() / "ledger.db"

    @property
    def ledger_url(self) -> str:
        return self.database_url or f"sqlite:///{self.ledger_file}"

    @property
    def ledger_is_missing(self) -> bool:
        """Whether the ledger is a SQLite file that opening it would create."""
        backend, _, file = self.ledger_url.partition(":///")
        return backend.startswith("sqlite") and not Path(file.partition("?")[0]).is_file()

    @property
    def is_https(self) -> bool:
        return self.public_url.startswith("https:")

    def cookie_name(self, name: str) -> str:
        """Name a cookie. Over HTTPS, `__Host-` stops another subdomain from setting it."""
        return f"{'__Host-' if self.is_https else ''}sayso_{name}"

    def request_link(self, request_id: str) -> str:
        return self.link(f"/requests/{quote(request_id, safe='')}")

    def link(self, path: str) -> str:
        return self.public_url.rstrip("/") + path
