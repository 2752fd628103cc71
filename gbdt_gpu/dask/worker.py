"""What a worker runs: the usual fit, on its share of the rows."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from gbdt_gpu.backends.collective import BrokenOffError
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting.callbacks import Callback, TrainingState, any_stop
from gbdt_gpu.dask.links import Links, close_mailbox
from gbdt_gpu.data.distributed import Block, share_of
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.ensemble.checkpoints import Checkpoint
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.errors import naming
from gbdt_gpu.params import Params, resolve_aliases
from gbdt_gpu.training.devices import choose_backend
from gbdt_gpu.training.fit import fit
from gbdt_gpu.training.prepare import settle_params


@dataclass(frozen=True)
class Order:
    """What all workers are told. The training set is named None."""

    user_params: Mapping[str, Any]
    n_blocks: Mapping[str | None, int]
    callbacks: Sequence[Callback] = ()
    init_model: Ensemble | None = None
    # If there are any, the blocks' labels are their indices.
    classes: tuple[Any, ...] | None = None
    # In place of a fit: what makes a model from the training set in one go.
    update: Callable[[Backend, RawData], Ensemble] | None = None

    @property
    def model_classes(self) -> tuple[Any, ...] | None:
        return (self.init_model.classes if self.init_model else None) or self.classes

    @cached_property
    def params(self) -> Params:
        return settle_params(self.user_params, self.init_model, self.model_classes)


class Outcome(NamedTuple):
    """The last completed round, if there was one; and why the fit ended early, if it did."""

    reached: Checkpoint | None
    interruption: str | None
    device: str
    bytes_sent: int


class _Relay:
    """In place of a checkpoint's file. It holds the last round for the client to fetch."""

    # Any round may be gone on from, so pages on disk are checked before each is offered.
    path = "the cluster's checkpoint"

    def __init__(self, kept: Checkpoint | None) -> None:
        self.reached = kept

    def open(self, *inputs: Any, **named_inputs: Any) -> Checkpoint | None:
        return self.reached

    def is_due(self, n_rounds: int) -> bool:
        return True

    def write(self, reached: Checkpoint) -> None:
        history = {
            name: {metric: list(curve) for metric, curve in curves.items()}
            for name, curves in reached.ensemble.history.items()
        }
        self.reached = replace(reached, ensemble=replace(reached.ensemble, history=history))


_relays: dict[tuple[str, int], _Relay] = {}


def report(name: str, rank: int, n_known: int) -> Checkpoint | None:
    """The last round, without the first trees. Those of DART and forests change, and all come."""
    relay = _relays.get((name, rank))
    if relay is None or (reached := relay.reached) is None or reached.is_finished:
        return None
    ensemble = reached.ensemble
    if len(ensemble.trees) <= n_known:
        return None
    new = slice(n_known if ensemble.grown is None else 0, None)
    vectors = ensemble.leaf_vectors and ensemble.leaf_vectors[new]
    ensemble = replace(ensemble, trees=ensemble.trees[new], leaf_vectors=vectors)
    return replace(reached, ensemble=ensemble)


class _Agreed(Callback):
    """The user's callbacks run on the first worker, and the others follow its answers."""

    def __init__(self, callbacks: Sequence[Callback], collective: Links) -> None:
        self._collective, self._are_any = collective, bool(callbacks)
        self._callbacks = deepcopy(callbacks) if collective.rank == 0 else ()

    def _first(self, state: TrainingState, stops: bool) -> bool:
        self._collective.check()
        if self._are_any:
            state.learning_rate, stops = self._collective.gather((state.learning_rate, stops))[0]
        return stops

    def before_round(self, state: TrainingState) -> None:
        for callback in self._callbacks:
            callback.before_round(state)
        self._first(state, False)

    def after_round(self, state: TrainingState) -> bool:
        answers = [callback.after_round(state) for callback in self._callbacks]
        return self._first(state, any_stop(answers))


def work(
    name: str,
    addresses: Sequence[str],
    order: Order,
    kept: Checkpoint | None,
    block_keys: Sequence[tuple[str | None, int]],
    blocks: Sequence[Block],
) -> Outcome:
    """`block_keys` has each block's set and number."""
    from distributed import get_worker, secede

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    secede()  # or two fits that start together could each hold a thread that the other needs
    collective = Links(worker, name, addresses, lambda: task.state != "cancelled")
    relay = _relays.setdefault((name, collective.rank), _Relay(kept))
    n_jobs = order.params.n_jobs or worker.state.nthreads
    backend, interruption = None, None
    sets: dict[str | None, RawData] = {}
    try:
        backend = choose_backend(replace(order.params, n_jobs=n_jobs), every_kernel=True)
        for key, n_blocks in order.n_blocks.items():
            keyed = zip(block_keys, blocks, strict=True)
            by_number = {number: block for (set_name, number), block in keyed if set_name == key}
            with naming("the training set" if key is None else f"validation set {key!r}"):
                share = share_of(by_number, n_blocks, collective)
            sets[key] = replace(share, classes=order.classes)
        if order.update:
            updated = order.update(backend, sets[None])
            relay.write(Checkpoint(updated, {}, {}, rates=[1.0], is_finished=True, signatures={}))
        else:
            fit(
                resolve_aliases(order.user_params) | {"verbose": 0, "n_jobs": n_jobs},
                sets[None],
                valid={key: data for key, data in sets.items() if key is not None},
                init_model=order.init_model,
                checkpoint=relay,
                callbacks=[_Agreed(order.callbacks, collective)],
                backend=backend,
            )
    except BrokenOffError as error:
        interruption = str(error)
    finally:
        close_mailbox(name, collective.rank)
        del _relays[name, collective.rank]
    device = backend.description if backend else ""
    return Outcome(relay.reached, interruption, device, collective.bytes_sent)
