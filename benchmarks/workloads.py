"""What the benchmarked tool returns, and how calls of it are timed."""

import dataclasses
import datetime
import time
from collections.abc import Callable
from typing import Any

Tool = Callable[..., Any]

LAST = "the-last-value"  # ends every result, so a check can see that it was recorded whole


@dataclasses.dataclass
class Product:
    id: int
    name: str
    price: float
    in_stock: bool
    added: datetime.date
    shelf: str


def _row(n: int) -> dict[str, Any]:
    return {
        "id": n,
        "name": f"Stoneware mug, size {n}",
        "price": round(4.95 + n * 1.1, 2),
        "in_stock": n % 4 > 0,
        "added": f"2026-03-{n % 28 + 1:02}",
        "shelf": LAST if n == 99 else f"K{n:03}",
    }


RESULTS: dict[str, Any] = {
    "small": {"id": "1042", "total": 107.5, "items": 2, "paid": True, "status": LAST},
    "100 rows": [_row(n) for n in range(100)],
    "nested rows": [
        {"order": n, "buyer": {"id": n, "tags": ["eu", "web"]}, "lines": [_row(n), _row(n + 50)]}
        for n in range(50)
    ],
    "dataclasses": [
        Product(**{**_row(n), "added": datetime.date(2026, 3, n % 28 + 1)}) for n in range(100)
    ],
}


def tool_returning(result: object) -> Tool:
    def get_order(order_id: str, limit: int = 10, verbose: bool = False) -> object:
        return result

    return get_order


def cpu_us(action: Callable[[], object]) -> float:
    """Return the CPU time of all of this process's threads while `action` runs."""
    start = time.process_time_ns()
    action()
    return (time.process_time_ns() - start) / 1000
