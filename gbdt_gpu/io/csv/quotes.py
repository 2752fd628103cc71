"""Tell a field of several lines from rows that two stray quotes have swallowed."""

import re
from collections.abc import Sequence

from gbdt_gpu.io.csv.header import Header, split_lines
from gbdt_gpu.io.csv.sample import ColumnSample

# So many lines do not each have a row's number of fields by chance, whatever the fields hold.
_MANY_LINES = 8
_ADVICE = "delete a stray quote, or double it inside quotes"


class QuoteCheck:
    def __init__(self, header: Header, sample: Sequence[ColumnSample], file_name: str) -> None:
        self._header, self._sample, self._file_name = header, sample, file_name
        gap = re.escape(header.separator)
        self._quoted = re.compile(rf'(?:^|{gap}) *"([^"]*+(?:""[^"]*+)*+)"([^{gap}\n]*)', re.M)

    def _fault(self, opens: int, closes: int) -> str:
        return f"{self._file_name}, line {opens}, opens a quote that ends on line {closes}"

    def _split(self, line: str) -> list[str]:
        """As if its quotes were ordinary characters."""
        separator = self._header.separator
        return (line.split() or [""]) if separator == " " else line.split(separator)

    def _telling_columns(self, quoted: int) -> list[int]:
        """Those whose fields show whether a line is a row: numbers, or else categories."""
        columns = list(enumerate(self._sample))
        numeric = [i for i, column in columns if column.numeric_share > 0.5]
        return numeric or [i for i, column in columns if i != quoted and column.is_repetitive]

    def _holds_rows(self, record: list[str], quoted: int, is_header: bool) -> bool:
        """Whether most lines of the field at position `quoted` would be rows without its quotes."""
        start, *inner, end = record[quoted].split("\n")
        lines = [
            record[:quoted] + self._split(start),
            *map(self._split, filter(str.strip, inner)),
            self._split(end) + record[quoted + 1 :],
        ]
        rows = [fields for fields in lines if len(fields) == len(self._header.names)]
        if 2 * len(rows) <= len(lines):
            return False
        if len(rows) == len(lines) >= _MANY_LINES:
            return True
        telling = self._telling_columns(quoted)
        n_rows = sum(
            all(self._sample[position].resembles(fields[position].strip()) for position in telling)
            for fields in rows
        )
        if self._sample[quoted].often_has_line_breaks:  # in much prose, some lines look like rows
            return n_rows == len(lines)
        return 2 * (n_rows + is_header) > len(lines)

    def __call__(self, text: str, line: int) -> None:
        """`text` is whole records, from `line` on."""
        for match in self._quoted.finditer(text):
            if "\n" in match[1] and match[2].strip():
                opens, closes = (line + text.count("\n", 0, index) for index in match.span(1))
                raise ValueError(
                    f"{self._fault(opens, closes)} in the middle of a field; {_ADVICE}"
                )
        is_header = line <= self._header.line
        for record in split_lines((f"{row}\n" for row in text.split("\n")), self._header.separator):
            for position, field in enumerate(record):
                opens, line = line, line + field.count("\n")
                if line > opens and self._holds_rows(record, position, is_header):
                    raise ValueError(
                        f"{self._fault(opens, line)}, so rows would be read as one field; "
                        f"{_ADVICE}; if it is one field, save the table as Parquet"
                    )
            line += 1
