"""Whatever another library's file holds, it is refused with a ValueError or is safe to use.

GBDT_GPU_FUZZ sets the number of files for each format.
"""

import json
import os
import random
import re
import struct
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gbdt_gpu as gg
from gbdt_gpu.interop import from_lightgbm, from_xgboost
from gbdt_gpu.interop.readers.documents import read_either
from tests.ensemble.test_fuzzing import ODD

COUNT = int(os.environ.get("GBDT_GPU_FUZZ", "200"))
STORED = Path(__file__).with_name("stored")
WORDS = [
    *(
        "0",
        "1",
        "2",
        "3",
        "-1",
        "-2",
        "4",
        "9",
        "255",
        "0.5",
        "1e39",
        "1e308",
        "nan",
        "inf",
        "-inf",
    ),
    *("2147483648", "4294967295", "9" * 19, "9" * 5000, "", "[1,2]", "[]", "none", "[0:2]", "0:1"),
    *("c", "dart", "gblinear", "multi:softprob", "reg:quantileerror", "survival:cox", "rank:ndcg"),
    *("binary sigmoid:2", "multiclass", "quantile", "lambdarank", "custom", "\naverage_output\n"),
]
VALUES = [*ODD, *WORDS, 4, 6, 2**24 - 1, 2**32, -np.inf, 1e39, 3e38]
MAIN = ("learner", "gradient_booster", "gbtree", "model", "trees")
# Keys that the stored files lack.
MORE = {
    "attributes": {
        "best_iteration": "1",
        "scikit_learn": '{"missing": 0}',
        "gbdt_gpu": '{"classes": ["a", "b"], "has_offsets": false}',
    },
    "feature_names": ["a", "b", "c"],
    "feature_types": ["c", "q", "c"],
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def spliced(content, chance):
    at, other = (chance.randrange(len(content)) for _ in range(2))
    fillers = [b"", chance.randbytes(1), content[other : other + 9], b"[" * 5000, b"\xff", b"\x7f"]
    filler = chance.choice(fillers)
    return content[:at] + filler + content[at + chance.choice([0, 1, len(filler)]) :]


@cache
def as_json(content):
    return json.dumps(read_either(content))


def slot(node, chance):
    """Down from the root at random; most often to the trees."""
    while True:
        keys = list(node) if isinstance(node, dict) else range(len(node))
        main = [key for key in MAIN if isinstance(node, dict) and key in node]
        key = chance.choice(main if main and chance.random() < 0.75 else keys)
        if not isinstance(node[key], dict | list) or not node[key] or chance.random() < 0.03:
            return node, key
        node = node[key]


def edited(content, chance):
    document = json.loads(as_json(content))
    if chance.random() < 0.2:
        key = chance.choice(list(MORE))
        document["learner"][key] = json.loads(json.dumps(MORE[key]))
    for _ in range(chance.choice([1, 1, 2, 3])):
        (node, key), (source, other) = slot(document, chance), slot(document, chance)
        if (kind := chance.random()) < 0.1:
            del node[key]
            break
        if kind < 0.4 and type(node[key]) is int:
            node[key] += chance.choice([-2, -1, 1, 2])
        else:
            value = source[other] if kind < 0.5 else chance.choice(VALUES)
            node[key] = json.loads(json.dumps(value))
    return document


def as_ubjson(value):
    def text(string):
        return b"l" + struct.pack(">i", len(raw := string.encode(errors="surrogatepass"))) + raw

    if isinstance(value, dict):
        return b"{" + b"".join(text(key) + as_ubjson(item) for key, item in value.items()) + b"}"
    if isinstance(value, list):
        return b"[" + b"".join(map(as_ubjson, value)) + b"]"
    if isinstance(value, str):
        return b"S" + text(value)
    if isinstance(value, float):
        return b"D" + struct.pack(">d", value)
    if type(value) is int:
        return b"L" + struct.pack(">Q", value % 2**64)
    return {None: b"Z", True: b"T", False: b"F"}[value]


def reworded(content, chance):
    lines = content.decode().split("\n")
    used = [
        at for at, line in enumerate(lines) if re.match(r"\w+=|pandas|\[(zero|alpha|cat)", line)
    ]
    for _ in range(chance.choice([1, 1, 2, 3])):
        at = chance.choice(used)
        if (kind := chance.random()) < 0.15:
            lines[at] = chance.choice(["", lines[chance.choice(used)]])
            continue
        parts = re.split(r"([ =:,\[\]])", lines[at])
        place = chance.randrange(min(2, len(parts) - 1), len(parts), 2)
        if kind < 0.5 and re.fullmatch(r"-?\d{1,9}", parts[place]):
            parts[place] = str(int(parts[place]) + chance.choice([-2, -1, 1, 2, 4]))
        else:
            parts[place] = chance.choice(WORDS)
        lines[at] = "".join(parts)
    return "\n".join(lines).encode()


# By ending: the reader, a mutation that keeps the syntax, and the share of those that need not.
FORMATS = {
    "json": (from_xgboost, lambda *args: json.dumps(edited(*args)).encode(), 0.15),
    "ubj": (from_xgboost, lambda *args: as_ubjson(edited(*args)), 0.6),
    "txt": (from_lightgbm, reworded, 0.2),
}


def rows_for(model):
    categories, random = model.ensemble.encoding.categories, np.random.default_rng(0)
    pools = (categories.get(at, (-1.0, 0.0, 0.4, 3e5)) for at in range(model.n_features))
    columns = [[[*pool, None][at] for at in random.integers(0, len(pool) + 1, 6)] for pool in pools]
    rows = np.array(columns, object).T
    return pd.DataFrame(rows, columns=model.feature_names) if model.feature_names else rows


def use(model, path):
    model.save(path)
    assert gg.load(path).fingerprint() == model.fingerprint()
    if model.n_features > 300:
        return
    rows = rows_for(model)
    with np.errstate(all="ignore"):  # scores may overflow
        for method in (model.predict, model.contributions):
            # NumPy checks every index that the compiled loops trust.
            wanted = method(rows, device="numpy")
            assert np.array_equal(method(rows, device="cpu", n_jobs=1), wanted, equal_nan=True)


@pytest.mark.parametrize("ending", FORMATS)
def test_mutants(ending, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    (read, mutated, share), chance, used = FORMATS[ending], random.Random(0), 0
    originals = [file.read_bytes() for file in sorted(STORED.glob(f"*.{ending}"))]
    path = tmp_path / "fuzzed.model"
    for _ in range(COUNT):
        mutate = spliced if chance.random() < share else mutated
        path.write_bytes(mutate(chance.choice(originals), chance))
        try:
            model = read(path)
        except ValueError as error:
            if path.name in str(error):
                continue
            raise
        use(model, tmp_path / "ours.json")
        used += 1
    print(f"{used} of {COUNT} accepted")
    assert COUNT / 20 < used < COUNT * 0.7


@pytest.mark.parametrize(
    "name", ["xgboost-3.2.0-frame.json", "xgboost-2.1.4-codes.ubj", "lightgbm-4.7.0-frame.txt"]
)
def test_a_file_cut_short(name, tmp_path):
    content, path = (STORED / name).read_bytes().rstrip(), tmp_path / "cut.model"
    # This much is a whole file of LightGBM's own command, which writes no categories.
    whole = re.search(rb"end of parameters(\s*)", content)
    for size in {*range(0, len(content), 37), *range(len(content) - 150, len(content))}:
        if not (whole and whole.start(1) <= size <= whole.end(1)):
            path.write_bytes(content[:size])
            with pytest.raises(ValueError, match=r"cut\.model cannot be imported: .*cut short"):
                FORMATS[name.rpartition(".")[2]][0](path)
