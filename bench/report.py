"""The benchmark's results as Markdown and as a plot."""

import os
import platform
import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from bench.alone import Figure
from bench.cases import EXPLAIN, FIT, MEMORY, PREDICT
from bench.libraries import FITS, OURS
from bench.race import Result

_PREFIXES = {FIT: "Fit", PREDICT: "Predict", EXPLAIN: "SHAP", MEMORY: "Memory"}


def machine(device: str) -> str:
    cpu_info = Path("/proc/cpuinfo").read_text() if os.path.exists("/proc/cpuinfo") else ""
    model = re.search(r"model name\s*: (.*)", cpu_info)
    versions = {
        package.name.lower().removesuffix("-cpu"): package.version
        for package in metadata.distributions()
    }
    names = "Numba", *list(FITS)[1:]
    software = ", ".join(f"{name} {versions.get(name.lower(), 'absent')}" for name in names)
    processor = f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores"
    return f"{processor}; device {device}. Python {platform.python_version()}, {software}."


def _amount(value: float, figure: str) -> str:
    if figure == "memory":
        return f"{value / 1e6:,.0f} MB"
    return f"{value * 1e6:.0f} µs" if figure == "one row" else f"{value:.3g} s"


def _lines(result: Result) -> Iterator[tuple[str, str, float]]:
    """The title, figure and target of each line that a case gives."""
    case = result.case
    yield f"{_PREFIXES[case.kind]}: {case.title}", result.figure, case.target
    if case.kind == PREDICT and case.settings.device == "cpu":
        yield f"Predict: one row, {case.settings.rounds} rounds", "one row", 1


def verdict(result: Result, figure: str, target: float) -> str:
    rivals = result.case.rivals
    if absent := [name for name in (OURS, *rivals) if name not in result.runs]:
        fault = result.faults.get(absent[0], "was not run")
        if OURS in result.runs:
            fault += f"; ours took {_amount(result.median(OURS, figure), figure)}"
        return f"{absent[0]} {fault}".replace("|", "/")
    ratios = [result.ratio(name, figure) for name in rivals]
    known = [ratio for ratio in ratios if ratio is not None]
    if len(known) < len(ratios):
        return "does not count: our loss is over 1% worse"
    return f"**{min(known):.2f}**, {'met' if min(known) >= target else 'missed'}"


def targets(results: list[Result]) -> Iterator[str]:
    yield "| Work | Target | Measured |\n|---|---|---|"
    for result in results:
        for title, figure, target in _lines(result):
            rivals = " and ".join(result.case.rivals)
            yield f"| {title} | {target:g}x {rivals} | {verdict(result, figure, target)} |"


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
                cells = [took, memory, f"{result.median(library, 'loss'):.4f}"]
            yield f"| {' | '.join([label, library, *cells])} |"
            label = ""


def plot(results: list[Result], path: Path) -> None:
    """Each peer's time over ours."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure as Canvas

    timed = [result for result in results if result.case.kind != MEMORY]
    canvas = Canvas((9, 1.2 + 0.6 * len(timed)), layout="constrained")
    axes, peers = canvas.subplots(), list(FITS)[1:]
    for offset, peer in enumerate(peers):
        ratios = [result.ratio(peer, "seconds") for result in timed]
        places = [row + 0.27 * (offset - 1) for row in range(len(timed))]
        bars = axes.barh(places, [ratio or 0 for ratio in ratios], 0.25, label=peer)
        notes = [
            result.faults.get(peer, "")[:24] or ("lower loss" if peer in result.runs else "")
            for result in timed
        ]
        labels = [
            f"{ratio:.2f}" if ratio else note for ratio, note in zip(ratios, notes, strict=True)
        ]
        axes.bar_label(bars, labels, padding=3, fontsize=8)
    axes.set_yticks(range(len(timed)), [next(_lines(result))[0] for result in timed], fontsize=9)
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel(f"The peer's time divided by {OURS}'s")
    axes.margins(x=0.1)
    canvas.legend(loc="outside upper right", ncols=len(peers))
    with rc_context({"svg.fonttype": "none"}):
        canvas.savefig(path)
