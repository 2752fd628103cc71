"""Prints the budgets' tables."""

from collections.abc import Iterable
from typing import Any


class Sheet:
    """Markdown tables, in which a figure beyond its limit is marked and remembered."""

    def __init__(self) -> None:
        self.faults = 0

    def table(self, title: str, heads: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
        heads = list(heads)
        print(f"\n## {title}\n\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
        for row in rows:
            print(f"| {' | '.join(map(str, row))} |", flush=True)

    def marked(self, value: float, within: bool) -> str:
        self.faults += not within
        return f"{value:.4g}" if within else f"**{value:.4g} FAILS**"

    def most(self, value: float, limit: float) -> str:
        return self.marked(value, value <= limit)
