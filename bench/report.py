"""The benchmark's results as Markdown and as a plot."""

import os
import platform
import re
import statistics
from collections.abc import Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from bench.alone import Figure
from bench.cases import EXPLAIN, FIT, MEMORY, PREDICT
from bench.libraries import OURS, PEERS
from bench.race import Result

_PREFIXES = {FIT: "Fit", PREDICT: "Predict", EXPLAIN: "SHAP", MEMORY: "Memory"}


def machine(device: str) -> str:
    cpu_info = Path("/proc/cpuinfo").read_text() if os.path.exists("/proc/cpuinfo") else ""
    model = re.search(r"model name\s*: (.*)", cpu_info)
    versions = {
        package.name.lower().removesuffix("-cpu"): package.version
        for package in metadata.distributions()
    }
    names = "Numba", *(name for name in PEERS if "-" not in name)
    software = ", ".join(f"{name} {versions.get(name.lower(), 'absent')}" for name in names)
    processor = f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores"
    return f"{processor}; device {device}. Python {platform.python_version()}, {software}."


def _amount(value: float, figure: str) -> str:
    if figure == "memory":
        return f"{value / 1e6:,.0f} MB"
    return f"{value * 1e6:.0f} µs" if figure == "one row" else f"{value:.3g} s"


def _title(result: Result) -> str:
    return f"{_PREFIXES[result.case.kind]}: {result.case.title}"


def verdict(result: Result, figure: str, target: float) -> str:
    """Beside the best rival. One that was stopped is slower than any that finished."""
    rivals, best = result.case.rivals, result.best_rival(figure)
    absent = {
        name: result.faults.get(name, "was not run")
        for name in (OURS, *rivals)
        if name not in result.runs
    }
    faults = [
        f"{name} {fault}".replace("|", "/")
        for name, fault in absent.items()
        if not (best and fault.startswith("stopped"))
    ]
    if OURS in absent:
        return faults[0]
    if best is None:
        return f"{faults[0]}; ours took {_amount(result.median(OURS, figure), figure)}"
    ratios = [result.ratio(name, figure) for name in rivals if name in result.runs]
    if None in ratios:
        return "does not count: our loss is over 1% worse"
    ratio = min(filter(None, ratios))
    outcome = "missed" if ratio < target else f"but {faults[0]}" if faults else "met"
    return f"**{ratio:.2f}** beside {best}, {outcome}"


def targets(results: list[Result]) -> Iterator[str]:
    yield "| Work | Target | Measured |\n|---|---|---|"
    for result in results:
        case = result.case
        rivals = "the fastest peer" if case.rivals == PEERS else " and ".join(case.rivals)
        measured = verdict(result, result.figure, case.target)
        yield f"| {_title(result)} | {case.target:g}x {rivals} | {measured} |"
        if case.name == "predict" and case.settings.device == "cpu":
            beside_one = replace(result, case=replace(case, rivals=("XGBoost",)))
            title = f"Predict: one row, {case.settings.rounds} rounds"
            yield f"| {title} | 1x XGBoost | {verdict(beside_one, 'one row', 1)} |"


def figures(measured: list[Figure]) -> Iterator[str]:
    for title, value, unit, target, is_limit in measured:
        bound = "" if target is None else f"at {'most' if is_limit else 'least'} {target:g}{unit}"
        met = target is not None and (value <= target if is_limit else value >= target)
        outcome = "" if target is None else ", met" if met else ", missed"
        yield f"| {title} | {bound} | **{value:.3g}{unit}**{outcome} |"


def details(results: list[Result]) -> Iterator[str]:
    yield "| Case | Library | Median (range) | Peak memory | Held-out log loss |"
    yield "|---" * 5 + "|"
    for result in results:
        label = f"{result.case.name} ({result.source})"
        for library in result.case.libraries:
            if library in result.faults:
                cells = [result.faults[library].replace("|", "/"), "", ""]
            else:
                times = result.values(library, "seconds")
                took = _amount(result.median(library, "seconds"), "seconds")
                took += f" ({min(times):.3g} to {max(times):.3g})" * (len(times) > 1)
                if result.case.kind == PREDICT:
                    took += f"; one row {_amount(result.median(library, 'one row'), 'one row')}"
                memory = _amount(result.median(library, "memory"), "memory")
                loss = f"{statistics.mean(result.values(library, 'loss')):.4f}"
                if library != OURS and OURS in result.runs:
                    loss = f"{result.loss_over_ours(library):.3f}x ours"
                cells = [took, memory, loss]
            yield f"| {' | '.join([label, library, *cells])} |"
            label = ""


def plot(results: list[Result], path: Path) -> None:
    """The fastest rival's time over ours, wherever there is such a ratio."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure as Canvas

    ratios, labels = {}, []
    for result in results:
        rival = result.best_rival("seconds")
        if result.case.kind != MEMORY and rival and (ratio := result.ratio(rival, "seconds")):
            ratios[_title(result)] = ratio
            labels.append(f"{ratio:.2f}\N{MULTIPLICATION SIGN} {rival}")
    canvas = Canvas((9, 0.9 + 0.36 * len(ratios)), layout="constrained")
    axes = canvas.subplots()
    bars = axes.barh(list(ratios), list(ratios.values()), 0.6)
    axes.bar_label(bars, labels, padding=3, fontsize=9)
    axes.tick_params(axis="y", labelsize=9)
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel(f"The fastest peer's time divided by {OURS}'s")
    axes.margins(x=0.4)
    with rc_context({"svg.fonttype": "none"}):
        canvas.savefig(path)
