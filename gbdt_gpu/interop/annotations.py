"""What a model knows and the other libraries' formats have no place for.

An export keeps it as JSON under one key, which XGBoost and LightGBM pass over and an import reads.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from gbdt_gpu.data.table.times import DESCRIPTIONS
from gbdt_gpu.ensemble import fields
from gbdt_gpu.ensemble.trees import STYLES

KEY = "gbdt_gpu"
_LABEL_TYPES = {str, int, float, bool}


@dataclass(frozen=True)
class Annotations:
    classes: tuple[Any, ...] = ()
    has_offsets: bool = False
    # By the name that the file has for a column, its true one.
    true_names: Mapping[str, str] = field(default_factory=dict)
    # The number that XGBoost is to be given as `missing`.
    missing: float | None = None
    # How columns are read, as in `Encoding` and `Notation`, but all by position.
    times: Mapping[int, str] = field(default_factory=dict)
    parsed: tuple[int, ...] = ()
    styles: Mapping[int, str] = field(default_factory=dict)
    missing_words: tuple[str, ...] = ()
    # The parameters of monotone and interaction constraints, by position.
    constraints: Mapping[str, Any] = field(default_factory=dict)

    def to_text(self) -> str | None:
        """On one line, and without the `=` at which LightGBM divides it. None if all is default."""
        document = {key: value for key, value in asdict(self).items() if value}
        if not set(map(type, self.classes)) <= _LABEL_TYPES:
            del document["classes"]
        if self.missing is not None:
            document["missing"] = self.missing
        return json.dumps(document).replace("=", r"\u003d") if document else None

    @classmethod
    def from_document(cls, document: Any, n_columns: int) -> "Annotations":
        """From an untrusted file."""
        fields.require(isinstance(document, dict), f"{KEY!r} is not an object")

        def optional(key: str, kind: type) -> Any:
            return fields.field(document, key, kind) if key in document else kind()

        def by_column(key: str, choices: Collection[str]) -> dict[int, str]:
            words = {int(column): word for column, word in optional(key, dict).items()}
            fields.require(all(0 <= at < n_columns for at in words), f"{key!r} is out of range")
            are_known = all(type(word) is str and word in choices for word in words.values())
            fields.require(are_known, f"{key!r} holds an unknown word")
            return words

        parsed, words = optional("parsed", list), optional("missing_words", list)
        in_range = all(type(at) is int and 0 <= at < n_columns for at in parsed)
        fields.require(in_range, "'parsed' is out of range")
        if words:
            fields.distinct(document, "missing_words", len(words), {str})
        classes, true_names = optional("classes", list), optional("true_names", dict)
        if classes:
            fields.distinct(document, "classes", len(classes), _LABEL_TYPES)
        fields.require(set(map(type, true_names.values())) <= {str}, "a true name is not text")
        return cls(
            classes=tuple(classes),
            has_offsets=optional("has_offsets", bool),
            true_names=true_names,
            missing=optional("missing", float) if "missing" in document else None,
            times=by_column("times", DESCRIPTIONS),
            parsed=tuple(parsed),
            styles=by_column("styles", STYLES),
            missing_words=tuple(words),
            constraints=optional("constraints", dict),
        )
