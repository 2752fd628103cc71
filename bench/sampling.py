"""Fit time against the sampled share of rows or columns: `python -m bench.sampling`."""

import argparse
import time
from typing import Any

import gbdt_gpu as gg
from bench.cases import TALL, WIDE
from bench.libraries import Settings, our_params
from bench.tables import generate

SHARES = (0.5, 0.3, 0.1)


def _params(kind: str, share: float) -> dict[str, Any]:
    if kind == "goss":
        return {"sampling": "goss", "top_rate": share * 2 / 3, "other_rate": share / 3}
    return {kind: share}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print(
        "| Table | Sampling |",
        " | ".join(map(str, SHARES)),
        "|\n" + "|---" * (len(SHARES) + 2) + "|",
    )
    for shape, kinds in (
        (TALL, ["subsample", "goss", "colsample_bytree"]),
        (WIDE, ["colsample_bytree", "colsample_bynode"]),
    ):
        data = gg.Dataset(*generate(shape)[:2])
        common = our_params(Settings(options.rounds, device=options.device))
        cases: dict[tuple[str, float], dict[str, Any]] = {("", 1.0): {}}
        cases |= {(k, share): _params(k, share) for k in kinds for share in SHARES}
        best = dict.fromkeys(cases, float("inf"))
        for _ in range(options.repeats):  # the first also bins and compiles
            for case, params in cases.items():
                start = time.perf_counter()
                gg.train(common | params, data)
                best[case] = min(best[case], time.perf_counter() - start)
        for kind in kinds:
            ratios = (f"{best[kind, share] / best['', 1.0]:.2f}" for share in SHARES)
            print(f"| {shape} | `{kind}` |", " | ".join(ratios), "|", flush=True)


if __name__ == "__main__":
    main()
