"""Train with a progress bar."""

import time
from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.devices import choose_backend
from gbdt_gpu.api.fitting import fit
from gbdt_gpu.api.model import Model
from gbdt_gpu.params import parse_params


def train_with_progress(params: Mapping[str, Any], data: Dataset) -> Model:
    """Train, and print the device, the time and the fingerprint. Only a terminal gets the bar."""
    checked = parse_params(params)
    backend = choose_backend(checked)
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task("Preparing (a first run compiles)", total=checked.n_estimators)
        start = time.perf_counter()
        model = Model(
            fit(backend, checked, data, lambda: bar.update(task, advance=1, description="Training"))
        )
        seconds = time.perf_counter() - start
    print(f"Device:       {backend.description}")
    print(f"Time:         {seconds:.1f} s")
    print(f"Fingerprint:  {model.fingerprint()}")
    return model
