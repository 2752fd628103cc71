"""gbdt_gpu beside XGBoost, LightGBM, CatBoost and hessboost: `make bench`."""

import argparse
from dataclasses import replace
from pathlib import Path

from bench import alone, report
from bench.cases import cases
from bench.libraries import OURS, PEERS
from bench.race import race
from gbdt_gpu.params import Params
from gbdt_gpu.training.devices import lacks_gpu


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="the sizes that the targets name")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: a GPU if there is one")
    parser.add_argument("--threads", type=int, help="default: 2 on the CPU, and all beside a GPU")
    parser.add_argument("--repeats", type=int, help="default: 2, or 3 with --full")
    parser.add_argument(
        "--only", nargs="+", metavar="CASE", help="cases, scaling, symmetric or starting"
    )
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument(
        "--limit", type=float, default=300, help="seconds at which a peer is stopped"
    )
    parser.add_argument(
        "--data", type=Path, help="a folder with HIGGS.csv, epsilon_normalized or covtype.data"
    )
    parser.add_argument("--plot", type=Path, help="where to draw the ratios, as SVG or PNG")
    options = parser.parse_args()
    if options.data and not options.data.is_dir():
        parser.error(f"--data must be a folder, and {options.data} is not")
    options.device = options.device or ("cpu" if lacks_gpu("cuda") else "cuda")
    options.threads = options.threads or (2 if options.device == "cpu" else Params().threads)
    options.repeats = options.repeats or 2 + options.full
    options.cases = cases(options.device, options.threads, options.full)
    known = [*(case.name for case in options.cases), "scaling", "symmetric", "starting"]
    options.only = options.only or known
    if unknown := set(options.only) - set(known):
        parser.error(f"--only takes {', '.join(known)}, and not {unknown.pop()}")
    return options


def main() -> None:
    options, results = _options(), []
    figures: list[alone.Figure] = []
    for case in options.cases:
        if case.name in options.only:
            libraries = tuple(name for name in case.libraries if name in (OURS, *options.peers))
            chosen = replace(case, libraries=libraries)
            results.append(race(chosen, options.repeats, options.limit, options.data))
    if "scaling" in options.only:
        figures += alone.scaling(options.cases[0], options.repeats)
    if "symmetric" in options.only:
        figures += alone.symmetric(options.cases[0].settings, options.full, options.repeats)
    if "starting" in options.only:
        settings = next(case.settings for case in options.cases if case.name == "predict")
        figures += alone.starting(settings, options.repeats)

    print(report.machine(options.device), f"Threads: {options.threads}.", end="\n\n")
    if not options.full:
        print("These are the quick sizes. The targets are meant for those of --full.\n")
    print(*report.targets(results), *report.figures(figures), sep="\n", end="\n\n")
    print(*report.details(results), sep="\n")
    if options.plot:
        report.plot(results, options.plot)
    if any(OURS in result.faults for result in results):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
