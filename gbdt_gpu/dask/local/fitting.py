"""The user's side of a fit on several GPUs: its callbacks, its checkpoint and its output."""

import logging
import pickle
import warnings
from collections.abc import Sequence
from contextlib import closing, nullcontext
from typing import Any

from gbdt_gpu import extras
from gbdt_gpu.boosting import signals
from gbdt_gpu.boosting.callbacks import Callback, TrainingState, any_stop
from gbdt_gpu.boosting.progress import can_show_bar, say
from gbdt_gpu.dask.local.processes import Process, messages, started
from gbdt_gpu.dask.local.tables import Sets, SetsWriter
from gbdt_gpu.data.table.temporary_files import ColumnFile
from gbdt_gpu.ensemble.checkpoints import Checkpoint
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.training.checkpointing import CheckpointStore
from gbdt_gpu.training.several_gpus import Plan

logger = logging.getLogger("gbdt_gpu")

# How soon a signal that has been put off is acted on.
_POLL_SECONDS = 0.1


class _Callbacks:
    """They run here, in the caller's thread, so whatever they change is the user's to see."""

    def __init__(self, callbacks: Sequence[Callback]) -> None:
        self._callbacks = callbacks
        self._state: TrainingState | None = None

    def run(self, method: str, workers_state: TrainingState) -> tuple[float, bool]:
        """The next learning rate, and whether to stop."""
        state = self._state = self._state or workers_state  # one object, as in one process
        vars(state).update(vars(workers_state))
        answers = [getattr(callback, method)(state) for callback in self._callbacks]
        return state.learning_rate, any_stop(answers)


class _Keeper:
    """Holds the last round that has come from the cluster, and writes it when that is due."""

    def __init__(self, store: CheckpointStore | None, resumed: Checkpoint | None) -> None:
        self._store, self.has_store = store, store is not None
        self._n_saved = self._n_rounds = len(resumed.rates) - 1 if resumed else 0
        self._unsaved: bytes | None = None

    def note(self, n_rounds: int, pickled_checkpoint: bytes) -> None:
        assert self._store
        self._n_rounds, self._unsaved = n_rounds, pickled_checkpoint
        if any(map(self._store.is_due, range(self._n_saved + 1, n_rounds + 1))):
            self.write()

    def write(self) -> None:
        if self._store and self._unsaved:
            self._store.write(pickle.loads(self._unsaved))
            self._n_saved, self._unsaved = self._n_rounds, None


class _Output:
    """All workers say much the same, so a log or a warning is shown once."""

    def __init__(self) -> None:
        self._shown: set[tuple[Any, ...]] = set()
        self._is_bar_open = False

    def show(self, kind: str, *values: Any) -> None:
        if kind == "stdout":
            print(*values, end="")
        elif kind == "stderr":
            say(*values)
            self._is_bar_open = values[0].startswith("\r")
        elif values not in self._shown:
            self._shown.add(values)
            if kind == "log":
                logger.log(*values)
            else:
                message, category = values
                warnings.warn(message, category, stacklevel=2)

    def close(self) -> None:
        say("\n" * self._is_bar_open)


def _with_origin(error: BaseException, traceback_text: str) -> BaseException:
    if error.__traceback__ is None:  # only an error that has come through Dask still has one
        error.add_note(f"It was raised in another process:\n{traceback_text}")
    return error


def _follow(
    processes: Sequence[Process], callbacks: _Callbacks, keeper: _Keeper
) -> tuple[Ensemble, str]:
    """Answer the cluster until it has the model. However that ends, the last round is kept."""
    deferring = signals.deferred() if keeper.has_store else nullcontext(signals.Deferred())
    with deferring as held, closing(_Output()) as output:
        try:
            while True:
                if held.pending:
                    keeper.write()
                    held.deliver()
                for process, (kind, *values) in messages(processes, _POLL_SECONDS):
                    if kind == "callbacks":
                        process.tell(callbacks.run(*values))
                    elif kind == "checkpoint":
                        keeper.note(*values)
                    elif kind == "error":
                        raise _with_origin(*values)
                    elif kind == "model":
                        ensemble, devices = values
                        return ensemble, devices
                    else:
                        output.show(kind, *values)
        finally:
            keeper.write()


def fit_on_local_cluster(
    plan: Plan, sets: Sets, callbacks: Sequence[Callback], checkpoint: CheckpointStore | None
) -> tuple[Ensemble, str]:
    """The model, and the devices that made it. The `checkpoint` has been opened."""
    extras.require("distributed", "dask", "a fit on several GPUs")
    import cloudpickle  # type: ignore[import-untyped]
    import dask

    # The other settings may hold the user's own client or thread pool.
    settings = {name: dask.config.get(name, {}) for name in ("distributed", "gbdt_gpu")}
    with closing(ColumnFile()) as file:
        writer = SetsWriter(sets, file)
        with started(plan.devices, plan.params["n_jobs"], writer.descriptors) as processes:
            briefing = settings, can_show_bar(), cloudpickle.dumps(plan), writer.write()
            for process in processes:
                process.tell(briefing)
            return _follow(processes, _Callbacks(callbacks), _Keeper(checkpoint, plan.resumed))
