"""The ledger's stores, on one database."""

from sayso.ledger.access.holders import Holders
from sayso.ledger.access.people import People
from sayso.ledger.access.tokens import Links, Tokens
from sayso.ledger.access.visible_events import VisibleEvents
from sayso.ledger.audit import chain
from sayso.ledger.calls.budgets import Budgets
from sayso.ledger.calls.calls import Calls
from sayso.ledger.calls.claims import Claims
from sayso.ledger.calls.external import ExternalRequests
from sayso.ledger.calls.steps import Steps
from sayso.ledger.calls.waiting import Waiting
from sayso.ledger.db.crypto_keys import Keys, SigningKey
from sayso.ledger.db.database import Database, Store, Tx, reads
from sayso.ledger.db.migrate import migrate, read_digest_key, read_id
from sayso.ledger.db.migrations.rows import migrate_rows
from sayso.ledger.db.values import Values
from sayso.ledger.events.cards import Cards
from sayso.ledger.events.config_changes import Changes
from sayso.ledger.events.cursors import Cursors
from sayso.ledger.events.deliveries import Deliveries
from sayso.ledger.events.events import Events
from sayso.ledger.events.outbox import Outbox
from sayso.ledger.maintenance.erasure import Erasure
from sayso.ledger.maintenance.orphans import Orphans
from sayso.ledger.maintenance.processes import Processes
from sayso.ledger.maintenance.retention import Retention
from sayso.ledger.maintenance.upgrades import Upgrades
from sayso.ledger.queries.inbox import Inbox
from sayso.ledger.queries.metrics import Metrics
from sayso.ledger.queries.precedents import Precedents
from sayso.ledger.queries.statistics import Statistics
from sayso.ledger.requests.decisions import Decisions
from sayso.ledger.requests.grants import Grants
from sayso.ledger.requests.requests import Requests
from sayso.ledger.requests.reveals import Reveals
from sayso.ledger.runs.conversations import Conversations
from sayso.ledger.runs.drafts import Drafts
from sayso.ledger.runs.evidence import Evidence
from sayso.ledger.runs.files import Files
from sayso.ledger.runs.late_calls import LateCalls
from sayso.ledger.runs.messages import Messages
from sayso.ledger.runs.runs import Runs
from sayso.ledger.runs.stopping import Stopping
from sayso.ledger.runs.streams import Streams
from sayso.ledger.runs.transcripts import Transcripts
from sayso.ledger.runs.turns import Turns


class Ledger(Store):
    """Sayso's database, as one store for each family of queries. An outage raises `Unavailable`."""

    def __init__(
        self, url: str, keys: Keys | None = None, signing_key: SigningKey | None = None
    ) -> None:
        db = self.db = Database(url, keys, signing_key)
        self.id: str | None = None
        """The ledger's id, which `migrate` sets."""
        self.runs = Runs(db)
        self.conversations = Conversations(db)
        self.stopping = Stopping(db)
        self.turns = Turns(db)
        self.messages = Messages(db)
        self.files = Files(db)
        self.drafts = Drafts(db)
        self.streams = Streams(db)
        self.late_calls = LateCalls(db)
        self.evidence = Evidence(db)
        self.transcripts = Transcripts(db)
        self.calls = Calls(db)
        self.steps = Steps(db)
        self.claims = Claims(db)
        self.waiting = Waiting(db)
        self.requests = Requests(db)
        self.decisions = Decisions(db)
        self.reveals = Reveals(db)
        self.outbox = Outbox(db)
        self.grants = Grants(db)
        self.events = Events(db)
        self.values = Values(db)
        self.tokens = Tokens(db)
        self.links = Links(db)
        self.processes = Processes(db)
        self.external = ExternalRequests(db)
        self.deliveries = Deliveries(db)
        self.cursors = Cursors(db)
        self.cards = Cards(db)
        self.orphans = Orphans(db)
        self.inbox = Inbox(db)
        self.visible_events = VisibleEvents(db)
        self.budgets = Budgets(db)
        self.precedents = Precedents(db)
        self.people = People(db)
        self.holders = Holders(db)
        self.retention = Retention(db)
        self.changes = Changes(db)
        self.erasure = Erasure(db)
        self.metrics = Metrics(db)
        self.statistics = Statistics(db)
        self.upgrades = Upgrades(db)

    async def migrate(self) -> tuple[str | None, str]:
        """Bring the schema up to date. Returns its revisions before and after.

        Raises `OldProcesses` while an earlier release runs on the ledger.
        """

        def work() -> tuple[str | None, str]:
            revisions = migrate(self.db)
            with self.db.reading() as tx:
                self.db.require_keys(tx)
            self.id, self.db.digest_key = read_id(self.db), read_digest_key(self.db)
            migrate_rows(self.db)
            return revisions

        # Use a reader thread. SQLite has a single writer thread, and a long migration there would
        # block a running worker's writes.
        return await self.db.run(work, self.db.readers, None)

    @reads
    def require_signing_key(self, tx: Tx) -> None:
        """Raise `Unreadable` if the audit chain is signed and this process has no signing key."""
        chain.require_signing(chain.head(tx.connection), self.db.signing_key)

    def close(self) -> None:
        self.db.close()
