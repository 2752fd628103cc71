"""`train`: the client starts the workers, follows them, and starts them again if one is lost."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

from gbdt_gpu.api.model import Model, ensemble_to_continue
from gbdt_gpu.backends.collective import TimedOutError
from gbdt_gpu.boosting import signals
from gbdt_gpu.boosting.callbacks import TrainingState, as_callbacks
from gbdt_gpu.boosting.progress import Progress
from gbdt_gpu.dask.attempt import Attempt
from gbdt_gpu.dask.digests import digest_of_blocks, digest_of_rows
from gbdt_gpu.dask.partitions import ARGUMENTS, blocks_of, named_sets, require_client
from gbdt_gpu.dask.time_limit import hang_message
from gbdt_gpu.dask.worker import Order, Outcome
from gbdt_gpu.ensemble.checkpoints import Checkpoint
from gbdt_gpu.errors import naming
from gbdt_gpu.files import PathLike
from gbdt_gpu.objectives import find_objective
from gbdt_gpu.params import Params, given_params
from gbdt_gpu.training.checkpointing import CheckpointFile

logger = logging.getLogger("gbdt_gpu")

# A fit is given up after so many tries in a row that complete no round.
_MOST_STALLS = 3


class Result(NamedTuple):
    model: Model
    devices: str
    # By each worker, in the last try.
    bytes_sent: list[int]


class _Digested(NamedTuple):
    """Stands for a `Dataset` before a checkpoint's file."""

    value: str

    def digest(self) -> str:
        return self.value


def _is_quiet(params: Params) -> bool:
    return params.verbose is not None and params.verbose <= 0


def _rounds_in(reached: Checkpoint | None) -> int:
    """The rounds that this fit has completed, without those of an initial model."""
    return len(reached.rates) - 1 if reached else 0


def _values_at(curves: Mapping[str, list[float]], index: int) -> dict[str, float]:
    return {name: curve[index] for name, curve in curves.items() if not math.isnan(curve[index])}


class _Watch:
    """Shows the rounds that the workers reach, and keeps them in a file if there is one."""

    def __init__(self, order: Order, file: CheckpointFile | None, kept: Checkpoint | None) -> None:
        params, first = order.params, order.init_model.n_rounds if order.init_model else 0
        self._first = first
        self._file, self._n_saved = file, _rounds_in(kept)
        start = first + self._n_saved
        self._state = TrainingState(start, first + params.n_estimators, params.learning_rate, {})
        self._progress = None if _is_quiet(params) else Progress(start, params.verbose is not None)
        self.held = signals.Deferred()

    def __call__(self, reached: Checkpoint | None) -> None:
        if self._progress and reached and (now := reached.ensemble.n_rounds) > 0:
            self._state.n_rounds = self._first + reached.ensemble.params["n_estimators"]
            history, is_new = reached.ensemble.history, now != self._state.round
            self._state.round = now
            self._state.metrics = {name: _values_at(history[name], now - 1) for name in history}
            if is_new:
                self._progress.update(self._state)
        if reached and self._file:
            rounds = range(self._n_saved + 1, len(reached.rates))
            if reached.is_finished or self.held.pending or any(map(self._file.is_due, rounds)):
                self.save(reached)
        self.held.deliver()

    def save(self, reached: Checkpoint | None) -> None:
        if reached and self._file:
            self._file.write(reached)
            self._n_saved = _rounds_in(reached)

    def close(self, reached: Checkpoint | None) -> None:
        best = reached.ensemble.best_round if reached and reached.is_finished else -1
        if self._progress:
            ending = "stopped" if best == -1 else "" if best is None else f"best round {best}"
            self._progress.close(self._state, ending)


def _log_notice(params: Params, notice: str) -> None:
    logger.log(logging.INFO if _is_quiet(params) else logging.WARNING, "gbdt_gpu: %s", notice)


def _opened(
    client: Any,
    order: Order,
    sets: Mapping[str | None, Sequence[Any]],
    file: CheckpointFile,
    digests: Mapping[str | None, str] | None,
) -> Checkpoint | None:
    def digested(digest_of: Callable[..., str]) -> tuple[_Digested, dict[str, _Digested]]:
        values = digests or {name: digest_of(client, blocks) for name, blocks in sets.items()}
        valid = {name: _Digested(value) for name, value in values.items() if name is not None}
        return _Digested(values[None]), valid

    data, valid = digested(digest_of_rows)
    return file.open(
        order.params,
        data,
        valid,
        init_model=order.init_model,
        classes=order.model_classes,
        as_version_1=lambda: digested(digest_of_blocks),
    )


def run(
    client: Any,
    order: Order,
    sets: Mapping[str | None, Sequence[Any]],
    file: CheckpointFile | None,
    digests: Mapping[str | None, str] | None = None,
) -> Result:
    """`sets` has the delayed blocks of each. Without `digests`, a file knows them by their rows."""
    futures = {name: client.compute(list(sets[name])) for name in sets}
    blocks = {(name, number): block for name in sets for number, block in enumerate(futures[name])}
    reached = _opened(client, order, futures, file, digests) if file else None
    watch, stalls = _Watch(order, file, reached), 0
    outcomes: list[Outcome] = []
    try:
        held = signals.deferred() if file else nullcontext(watch.held)
        with held as watch.held, client.as_current():
            # Only the workers can tell whether the user's functions are those of a finished fit.
            while not (reached and reached.is_finished and (outcomes or not reached.signatures)):
                attempt = Attempt(client, order, reached)
                attempt.run(blocks, watch)
                before, after = _rounds_in(reached), _rounds_in(attempt.reached)
                reached, outcomes = attempt.reached, list(attempt.outcomes.values())
                watch(reached)
                if not (reached and reached.is_finished):
                    if attempt.hung is not None:
                        watch.save(reached)
                        path = file.path if file else None
                        raise TimedOutError(hang_message(attempt.hung, order.timeout, after, path))
                    if (stalls := stalls + 1 if after == before else 0) == _MOST_STALLS:
                        raise RuntimeError(f"the fit keeps breaking off: {attempt.interruption}")
                    notice = f"{attempt.interruption}; going on from round {after}"
                    _log_notice(order.params, notice)
    finally:
        watch.close(reached)
    devices = Counter(outcome.device for outcome in outcomes if outcome.device)
    description = ", ".join(f"{count} x {device}" for device, count in devices.items())
    if devices.total() > 1 and any(device.startswith("cuda") for device in devices):
        description += f", summing by {max(outcome.transport for outcome in outcomes)}"
    return Result(Model(reached.ensemble), description, [done.bytes_sent for done in outcomes])


def train(
    client: Any,
    params: Mapping[str, Any],
    X: Any,
    y: Any,
    weight: Any = None,
    *,
    base_margin: Any = None,
    qid: Any = None,
    event: Any = None,
    groups: Any = None,
    time: Any = None,
    valid: Any = None,
    callbacks: Any = None,
    init_model: Model | PathLike | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: int | None = None,
) -> Model:
    """Fit a model on a Dask cluster. It is the model that `gbdt_gpu.train` gives on the same rows.

    Each worker trains on the partitions that it holds. If one is lost, the fit goes on from the
    last round that was completed. If one hangs, the fit ends with a `TimeoutError` after 300
    seconds, or as many as Dask's setting `gbdt_gpu.timeout` says.

    Parameters
    ----------
    client : distributed.Client
        The cluster's client. It must not be asynchronous.
    params : dict
        As in `gbdt_gpu.train`.
    X : Dask array or frame
        The features.
    y : Dask array, series or frame
        The labels, with the same rows as X.
    weight, base_margin, qid, event : Dask array or series, optional
        As in `Dataset`.
    groups, time : Dask array or series, or the name of a column of X, optional
        As in `Dataset`.
    valid : list or dict, optional
        Validation sets, in a list or by name. Each is (X, y), (X, y, weight), or a dict of the
        arguments from X to `event`.
    callbacks : list, optional
        As in `gbdt_gpu.train`. They run on the first worker.
    init_model : Model, fitted estimator or path, optional
        A model to add rounds to.
    checkpoint : path, optional
        A file in which the client keeps the fit. The same call goes on from it, on any workers
        and with any partitions.
    checkpoint_every : int, optional
        The rounds between checkpoints. By default, a minute's.

    Returns
    -------
    Model
        The trained model.

    Examples
    --------
    >>> import dask.array as da
    >>> import gbdt_gpu as gg
    >>> from distributed import Client
    >>> X = da.random.default_rng(0).random((400, 3), chunks=(100, 3))
    >>> local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    >>> with Client(processes=False, **local) as client:
    ...     model = gg.dask.train(client, {"n_estimators": 5}, X, X[:, 0])
    >>> model.n_rounds
    5
    """
    require_client(client)
    if y is None:
        raise TypeError("y must be a Dask array or frame, got None")
    file = CheckpointFile.wanted(checkpoint, checkpoint_every)
    order = Order(
        given_params(params), {}, as_callbacks(callbacks), ensemble_to_continue(init_model)
    )
    find_objective(order.params.objective)
    by_row = X, y, weight, base_margin, qid, event, groups, time
    training_set = dict(zip(ARGUMENTS, by_row, strict=True))
    named_arguments = [(None, training_set), *named_sets(valid).items()]
    if not client.nthreads():
        _log_notice(order.params, "the cluster has no workers yet, so the fit waits for one")
    sets = {}
    for name, arguments in named_arguments:
        with nullcontext() if name is None else naming(f"validation set {name!r}"):
            sets[name] = client.compute(blocks_of(client, arguments, persist=True))
    order = replace(order, n_blocks={name: len(blocks) for name, blocks in sets.items()})
    return run(client, order, sets, file).model
