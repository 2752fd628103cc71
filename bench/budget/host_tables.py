"""The tables of `make gpu-budget` that come through real CuPy."""

import io
import json
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from bench.budget import host
from bench.budget.sheet import Sheet
from bench.cases import GPU_SHAPES

MOST_SET_UP_DOWNLOAD = 10e6
_REPEATS = 3


@contextmanager
def package_at(commit: str) -> Iterator[Path]:
    command = ["git", "archive", commit, "gbdt_gpu", "kernels"]
    archive = subprocess.check_output(command, cwd=host.ROOT)
    with TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
        yield Path(folder)


def calls(sheet: Sheet) -> None:
    counted: dict[str, dict[str, float]] = host.in_new_process("counts")
    rows = []
    for name, case in host.ROUND_CASES.items():
        counts = {key: round(count, 1) for key, count in counted[name].items()}
        launches = f"{counts['launches']:g}"
        if case.launches:
            launches = f"{sheet.most(counts['launches'], case.launches)} ({case.launches})"
        rows.append(
            [
                name,
                case.shape,
                f"{sheet.most(counts['syncs'], case.syncs)} ({case.syncs})",
                launches,
                f"{counts['uploads'] + counts['fills']:g}",
                sheet.most(counts["set_device_calls"], host.MOST_SET_DEVICE_CALLS),
            ]
        )
    heads = "Trees", "Table", "Syncs (limit)", "Launches (limit)", "Uploads and fills"
    sheet.table("A round through real CuPy", [*heads, "Set-device calls (2)"], rows)


def set_up(sheet: Sheet) -> None:
    rows, wide = [], GPU_SHAPES["wide"]
    sizes = [(shape.rows, shape.features, True) for shape in GPU_SHAPES.values()]
    sizes += [(wide.rows // 10, wide.features, True), (wide.rows, wide.features, False)]
    for size in sizes:
        counts, seconds = host.in_new_process("set_up", name=json.dumps(size))
        down = sheet.most(round(counts["bytes_down"] / 1e6, 2), MOST_SET_UP_DOWNLOAD / 1e6)
        table, location = "{:,} x {:,}".format(*size), "device" if size[2] else "host"
        rows.append([table, location, f"{seconds:.2f}", f"{counts['bytes_up'] / 1e6:,.0f}", down])
    heads = "Dense float32", "X is on the", "Host CPU seconds", "MB up", "MB down (limit 10)"
    sheet.table("From the array to the first round, replayed", heads, rows)


def beside(sheet: Sheet, commit: str) -> None:
    """Times and memory beside another commit's."""
    rows = []
    with package_at(commit) as theirs:
        for name in host.TIMED_CASES:
            timings = [
                [host.in_new_process("seconds", folder, name) for folder in (theirs, host.ROOT)]
                for _ in range(_REPEATS)
            ]
            before, now = map(median, zip(*timings, strict=True))
            ratio = sheet.most(round(now / before, 2), 1 / 3)
            figures = f"{before * 1e3:.2f}", f"{now * 1e3:.2f}"
            rows.append([f"Host ms for a round: {name}", *figures, ratio, "1/3"])
        folders = theirs, host.ROOT
        host.in_new_process("first_use", theirs)  # so that g++ has built what the emulator needs
        first = [host.in_new_process("first_use", folder) for folder in folders]
        peaks = [host.in_new_process("peak", folder) for folder in folders]
    before, now = (use["seconds"] for use in first)
    rows.append(["First use, seconds", f"{before:.1f}", f"{now:.1f}", f"{now / before:.2f}", ""])
    rows.append(["First use, programs compiled", *(use["programs"] for use in first), "", ""])
    for name in host.ROUND_CASES:
        before, now = (peak[name] / 1e6 for peak in peaks)
        ratio = sheet.marked(round(now / before, 2), now <= before)
        rows.append([f"Device MB: {name}", f"{before:.1f}", f"{now:.1f}", ratio, "1"])
    sheet.table(f"Beside {commit}", ["Figure", commit, "This tree", "Ratio", "Its limit"], rows)
