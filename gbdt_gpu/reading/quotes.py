"""Tell a cell of several lines from rows that two stray quotes have swallowed."""

import re
from collections.abc import Callable

from gbdt_gpu.reading.csv_header import Header


class QuoteCheck:
    def __init__(self, header: Header, name: str, warn: Callable[[str], None]) -> None:
        self._header, self._name, self._warn = header, name, warn
        gap = re.escape(header.separator)
        self._quoted = re.compile(rf'(?:^|{gap}) *"([^"]*+(?:""[^"]*+)*+)"([^{gap}\n]*)', re.M)

    def _holds_rows(self, cell: str) -> bool:
        """What follows the first quote and what precedes the second make up one more row."""
        separator, gaps = self._header.separator, len(self._header.names) - 1
        start, *inner, end = cell.split("\n")
        rows = [start + end, *filter(str.strip, inner)]
        return all(row.count(separator) == gaps for row in rows)

    def __call__(self, text: str, line: int) -> None:
        """`text` is whole records, from `line` on."""
        for found in self._quoted.finditer(text):
            cell, after = found[1], found[2].strip()
            if "\n" not in cell or not (after or self._holds_rows(cell)):
                continue
            opens, closes = (line + text.count("\n", 0, at) for at in found.span(1))
            fault = f"{self._name}, line {opens}, opens a quote that ends on line {closes}"
            advice = "delete a stray quote, or double it inside quotes"
            if after:
                raise ValueError(f"{fault} in the middle of a cell; {advice}")
            self._warn(f"{fault}, so what looks like rows is read as one cell; if not, {advice}")
