"""The shop's tools: plain functions on an in-memory SQLite database."""

import sqlite3
import threading
from typing import Any

_lock = threading.Lock()
_db = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
_db.row_factory = sqlite3.Row
_db.executescript("""
    CREATE TABLE products (sku TEXT PRIMARY KEY, name TEXT, price REAL);
    CREATE TABLE orders (id TEXT PRIMARY KEY, sku TEXT, status TEXT);
    CREATE TABLE refunds (order_id TEXT PRIMARY KEY, amount REAL);
    INSERT INTO products VALUES
        ('MUG-1', 'Stoneware mug', 18.5), ('MUG-2', 'Travel mug', 24), ('LMP-1', 'Desk lamp', 89);
    INSERT INTO orders VALUES
        ('1042', 'LMP-1', 'in transit'), ('1043', 'MUG-1', 'delivered');
""")


def _query(sql: str, *values: object) -> list[dict[str, Any]]:
    with _lock:
        return [dict(row) for row in _db.execute(sql, values)]


def get_order(order_id: str) -> dict[str, Any]:
    """Look up an order's item, total and status."""
    rows = _query(
        "SELECT id, name AS item, price AS total, status FROM orders JOIN products USING (sku)"
        " WHERE id = ?",
        order_id,
    )
    return rows[0] if rows else {"id": order_id, "status": "unknown"}


def search_products(query: str, limit: int = 5) -> list[dict[str, Any]]:
    """Find products by a word of their name."""
    return _query("SELECT * FROM products WHERE instr(lower(name), lower(?)) LIMIT ?", query, limit)


def refund(order_id: str, amount: float) -> dict[str, Any]:
    """Refund an order. Policy allows it only once the order is delivered."""
    _query("INSERT OR REPLACE INTO refunds VALUES (?, ?)", order_id, amount)
    return {"order_id": order_id, "refunded": amount}


def refunded_orders() -> list[str]:
    return [row["order_id"] for row in _query("SELECT order_id FROM refunds")]


TOOLS = [get_order, search_products, refund]
