"""What a model knows and the other libraries' formats have no place for.

An export keeps it as JSON under one key, which XGBoost and LightGBM pass over and an import reads.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from gbdt_gpu.ensemble import fields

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

    def to_text(self) -> str | None:
        """On one line, and without the `=` at which LightGBM divides it. None if all is default."""
        document = {key: value for key, value in asdict(self).items() if value}
        if not set(map(type, self.classes)) <= _LABEL_TYPES:
            del document["classes"]
        if self.missing is not None:
            document["missing"] = self.missing
        return json.dumps(document).replace("=", r"\u003d") if document else None

    @classmethod
    def from_document(cls, document: Any) -> "Annotations":
        """From an untrusted file."""
        fields.require(isinstance(document, dict), f"{KEY!r} is not an object")

        def optional(key: str, kind: type) -> Any:
            return fields.field(document, key, kind) if key in document else kind()

        classes, true_names = optional("classes", list), optional("true_names", dict)
        if classes:
            fields.distinct(document, "classes", len(classes), _LABEL_TYPES)
        fields.require(set(map(type, true_names.values())) <= {str}, "a true name is not text")
        return cls(
            classes=tuple(classes),
            has_offsets=optional("has_offsets", bool),
            true_names=true_names,
            missing=optional("missing", float) if "missing" in document else None,
        )
