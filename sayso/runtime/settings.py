"""Settings of the server processes, from `SAYSO_*` environment variables."""

from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from pydantic import SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from sayso.core.wire.names import DEFAULT_TASK_QUEUE

if TYPE_CHECKING:
    from sayso.ledger.db.keys import Keys, SigningKey


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SAYSO_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path(".sayso")
    database_url: str | None = None
    task_queue: str = DEFAULT_TASK_QUEUE
    public_url: str = "http://127.0.0.1:8000"
    """Where people and callbacks reach the API."""
    temporal_ui_url: str | None = None
    temporal_client: str | None = None
    """The user's own async function that connects, as `module:function`."""
    encryption_keys: SecretStr | None = None
    signing_key: SecretStr | None = None

    @field_validator("data_dir")
    @classmethod
    def _from_home(cls, data_dir: Path) -> Path:
        return data_dir.expanduser()  # Neither an env file nor `--data-dir=~/d` has a shell do it.

    @classmethod
    def at(cls, data_dir: Path | None) -> "Settings":
        return cls(data_dir=data_dir) if data_dir else cls()

    def cipher_keys(self) -> "Keys":
        from sayso.ledger.db.keys import Keys  # The ledger is slow to import.

        return Keys(self.encryption_keys.get_secret_value() if self.encryption_keys else None)

    def signer(self) -> "SigningKey | None":
        from sayso.ledger.db.keys import SigningKey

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
        """Name a cookie. The prefix keeps a neighbouring subdomain from setting it."""
        return f"{'__Host-' if self.is_https else ''}sayso_{name}"

    def request_link(self, request_id: str) -> str:
        return self.link(f"/requests/{quote(request_id, safe='')}")

    def link(self, path: str) -> str:
        return self.public_url.rstrip("/") + path
