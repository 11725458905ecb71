"""A small shop in SQLite. Its public methods are the agent's tools, their previews and facts."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from sayso.agents.tools.functions import ToolContext

Dollars = Annotated[float, Field(ge=0.01, le=1_000_000, description="In US dollars")]

# `refunds` has no unique key on purpose: if a refund ran twice, the table would show it.
_STOCK = """
BEGIN;
CREATE TABLE customers (id TEXT PRIMARY KEY, name TEXT, email TEXT, address TEXT);
CREATE TABLE orders (id TEXT PRIMARY KEY, customer_id TEXT, status TEXT);
CREATE TABLE items (order_id TEXT, name TEXT, cents INTEGER);
CREATE TABLE refunds (
    order_id TEXT, cents INTEGER, reason TEXT, approved_by TEXT, at TEXT DEFAULT CURRENT_TIMESTAMP
);
CREATE TABLE outbox (customer_id TEXT, address TEXT, subject TEXT, body TEXT);

INSERT INTO customers VALUES
    ('C-1', 'Maya Okafor', 'maya@example.com', '12 Harbour Lane'),
    ('C-2', 'Tomas Lindqvist', 'tomas@example.com', '7 Mill Road'),
    ('C-3', 'Priya Raman', 'priya@example.com', '48 Orchard Street'),
    ('C-4', 'Jon Weiss', 'jon@example.com', '3 Station Square'),
    ('C-5', 'Lena Duarte', 'lena@example.com', '90 Kiln Way');
INSERT INTO orders VALUES
    ('A-1001', 'C-1', 'delivered'), ('A-1002', 'C-2', 'not shipped yet'),
    ('A-1003', 'C-3', 'delivered'), ('A-1004', 'C-4', 'held up at the depot'),
    ('A-1005', 'C-5', 'not shipped yet'), ('A-1006', 'C-1', 'not shipped yet');
INSERT INTO items VALUES
    ('A-1001', 'glass kettle', 4900), ('A-1001', 'set of six mugs', 7900),
    ('A-1002', 'espresso machine', 189000), ('A-1002', 'coffee grinder', 45000),
    ('A-1003', 'cast iron pan', 6500), ('A-1004', 'stand mixer', 32900),
    ('A-1005', 'bread knife', 8450), ('A-1006', 'tea towel', 1200);
PRAGMA user_version = 1;
COMMIT;
"""
# Who in the shop looks after each customer. Some have nobody.
_OWNERS = """
BEGIN;
CREATE TABLE owners (customer_id TEXT PRIMARY KEY, person TEXT);
INSERT INTO owners VALUES ('C-1', 'ana'), ('C-2', 'ben'), ('C-4', 'cy');
PRAGMA user_version = 2;
COMMIT;
"""


class Shop:
    def __init__(self, path: Path) -> None:
        self._path = path
        with closing(sqlite3.connect(path)) as db:
            for script in (_STOCK, _OWNERS)[db.execute("PRAGMA user_version").fetchone()[0] :]:
                db.executescript(script)

    def find_order(self, order_id: str) -> dict[str, Any]:
        """Look an order up by its id, such as A-1001: its customer, items, status and refunds."""
        with self._transaction() as db:
            return _order(db, order_id)

    def refund(self, order_id: str, amount: Dollars, reason: str, ctx: ToolContext) -> str:
        """Pay money back to the customer who placed an order."""
        with self._transaction() as db:
            order, cents = _order(db, order_id), round(amount * 100)
            if cents > round(order["refundable"] * 100):
                raise ValueError(f"Only ${order['refundable']:,.2f} of {order_id} can be refunded.")
            db.execute(
                "INSERT INTO refunds (order_id, cents, reason, approved_by) VALUES (?, ?, ?, ?)",
                (order_id, cents, reason, ", ".join(ctx.approved_by) or "policy"),
            )
        return f"Refunded ${cents / 100:,.2f} to {order['customer']} on order {order_id}."

    def preview_refund(self, order_id: str, amount: Dollars) -> str:
        order = self.find_order(order_id)
        return (
            f"Pays ${amount:,.2f} back to {order['customer']}.\n"
            f"Order {order_id} ({order['status']}): {', '.join(order['items'])}.\n"
            f"Paid ${order['total']:,.2f}, of which ${order['refunded']:,.2f} is already refunded."
        )

    def order_facts(self, order_id: str) -> dict[str, Any]:
        with self._transaction() as db:
            order = _order(db, order_id)
            query = "SELECT person FROM owners WHERE customer_id = ?"
            owner = db.execute(query, (order["customer_id"],)).fetchone()
        return {"owner": owner and owner["person"], "refundable": order["refundable"]}

    def email_customer(self, customer_id: str, subject: str, body: str) -> str:
        """Write to a customer. The message goes into the shop's outbox."""
        with self._transaction() as db:
            email = _customer(db, customer_id)["email"]
            db.execute(
                "INSERT INTO outbox VALUES (?, ?, ?, ?)", (customer_id, email, subject, body)
            )
        return f"The message to {email} is in the outbox."

    def delete_customer(self, customer_id: str) -> str:
        """Erase a customer's name, addresses and messages for good. Their orders stay, unnamed."""
        with self._transaction() as db:
            _customer(db, customer_id)
            db.execute("DELETE FROM customers WHERE id = ?", (customer_id,))
            db.execute("DELETE FROM outbox WHERE customer_id = ?", (customer_id,))
        return f"Erased the personal data of customer {customer_id}."

    def preview_deletion(self, customer_id: str) -> str:
        with self._transaction() as db:
            customer = _customer(db, customer_id)
            orders = db.execute("SELECT id FROM orders WHERE customer_id = ?", (customer_id,))
            kept = ", ".join(row["id"] for row in orders)
        return (
            f"Erases {customer['name']}, {customer['email']}, {customer['address']}.\n"
            f"This cannot be undone. Orders kept without a name: {kept}."
        )

    def refunds(self) -> list[sqlite3.Row]:
        with self._transaction() as db:
            return db.execute("SELECT * FROM refunds ORDER BY rowid").fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, timeout=30)) as db, db:
            db.row_factory = sqlite3.Row
            # Immediate, so that two refunds cannot both pass the check of what is left.
            db.execute("BEGIN IMMEDIATE")
            yield db


def _order(db: sqlite3.Connection, order_id: str) -> dict[str, Any]:
    order = db.execute(
        "SELECT customer_id, status, name FROM orders"
        " LEFT JOIN customers ON customers.id = customer_id WHERE orders.id = ?",
        (order_id,),
    ).fetchone()
    if order is None:
        raise LookupError(f"The shop has no order {order_id!r}.")
    items = db.execute("SELECT name, cents FROM items WHERE order_id = ?", (order_id,)).fetchall()
    refunds = db.execute("SELECT cents FROM refunds WHERE order_id = ?", (order_id,)).fetchall()
    total, refunded = (sum(row["cents"] for row in rows) for rows in (items, refunds))
    return {
        "order_id": order_id,
        "customer_id": order["customer_id"],
        "customer": order["name"] or "an erased customer",
        "status": order["status"],
        "items": {item["name"]: item["cents"] / 100 for item in items},
        "total": total / 100,
        "refunded": refunded / 100,
        "refundable": (total - refunded) / 100,
    }


def _customer(db: sqlite3.Connection, customer_id: str) -> dict[str, Any]:
    customer = db.execute("SELECT * FROM customers WHERE id = ?", (customer_id,)).fetchone()
    if customer is None:
        raise LookupError(f"The shop has no customer {customer_id!r}.")
    return dict(customer)
