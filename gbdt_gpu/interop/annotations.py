"""What a model knows and the other libraries' formats have no place for.

An export keeps it as JSON under one key, which XGBoost and LightGBM pass over and an import reads.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from gbdt_gpu.ensemble.checks import convert, require, require_distinct
from gbdt_gpu.ensemble.trees import Style, TimeKind

KEY = "gbdt_gpu"


@dataclass(frozen=True)
class Annotations:
    classes: tuple[str | int | float | bool, ...] = ()
    has_offsets: bool = False
    # By the name that the file has for a column, its true one.
    true_names: Mapping[str, str] = field(default_factory=dict)
    # The number that XGBoost is to be given as `missing`.
    missing: float | None = None
    # How columns are read, as in `Encoding` and `Notation`, but all by position.
    times: Mapping[int, TimeKind] = field(default_factory=dict)
    parsed: tuple[int, ...] = ()
    styles: Mapping[int, Style] = field(default_factory=dict)
    missing_words: tuple[str, ...] = ()
    # The parameters of monotone and interaction constraints, by position.
    constraints: Mapping[str, Any] = field(default_factory=dict)

    def to_text(self) -> str | None:
        """On one line, and without the `=` at which LightGBM divides it. None if all is default."""
        document = {key: value for key, value in asdict(self).items() if value}
        if not set(map(type, self.classes)) <= {str, int, float, bool}:
            del document["classes"]
        if self.missing is not None:
            document["missing"] = self.missing
        return json.dumps(document).replace("=", r"\u003d") if document else None

    @classmethod
    def parse(cls, document: Any, n_columns: int) -> "Annotations":
        """From an untrusted file."""
        stored = convert(document, cls)
        columns = (*stored.times, *stored.parsed, *stored.styles)
        require(all(0 <= at < n_columns for at in columns), f"{KEY!r} names an unknown column")
        require_distinct(stored.classes, "classes", len(stored.classes))
        require_distinct(stored.missing_words, "missing_words", len(stored.missing_words))
        return stored
