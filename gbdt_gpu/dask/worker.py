"""What a worker runs: the usual fit, on its share of the rows."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from gbdt_gpu.api.checks import naming
from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.devices import choose_backend
from gbdt_gpu.api.gpu_failures import frees_gpu_on_failure
from gbdt_gpu.api.running import fit
from gbdt_gpu.api.sharding import Block, share_of
from gbdt_gpu.boosting.callbacks import Callback, TrainingState, any_stop
from gbdt_gpu.dask.links import BrokenOffError, Links, close_mailbox
from gbdt_gpu.ensemble.checkpoints import Checkpoint
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.params import Params


@dataclass(frozen=True)
class Order:
    """What all workers are told. The training set is named None."""

    params: Params
    n_blocks: Mapping[str | None, int]
    callbacks: Sequence[Callback] = ()
    initial: Ensemble | None = None
    # If they are given, the labels are their numbers.
    classes: tuple[Any, ...] | None = None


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

    def open(self, *inputs: Any) -> Checkpoint | None:
        return self.reached

    def is_due(self, n_rounds: int) -> bool:
        return True

    def write(self, reached: Checkpoint) -> None:
        history = {
            name: {m: list(c) for m, c in own.items()}
            for name, own in reached.ensemble.history.items()
        }
        self.reached = replace(reached, ensemble=replace(reached.ensemble, history=history))


_relays: dict[tuple[str, int], _Relay] = {}


def report(name: str, rank: int, n_known: int) -> Checkpoint | None:
    """The last round, without the first trees. Those of DART and forests change, and all come."""
    relay = _relays.get((name, rank))
    if relay is None or (reached := relay.reached) is None or reached.is_finished:
        return None
    trees = reached.ensemble.trees[n_known if reached.ensemble.grown is None else 0 :]
    is_new = len(reached.ensemble.trees) > n_known
    return replace(reached, ensemble=replace(reached.ensemble, trees=trees)) if is_new else None


class _Agreed(Callback):
    """The user's callbacks run on the first worker, and the others follow its word."""

    def __init__(self, callbacks: Sequence[Callback], team: Links) -> None:
        self._team, self._are_any = team, bool(callbacks)
        self._own = deepcopy(callbacks) if team.rank == 0 else ()

    def _first(self, state: TrainingState, stops: bool) -> bool:
        self._team.check()
        if self._are_any:
            state.learning_rate, stops = self._team.gather((state.learning_rate, stops))[0]
        return stops

    def before_round(self, state: TrainingState) -> None:
        for callback in self._own:
            callback.before_round(state)
        self._first(state, False)

    def after_round(self, state: TrainingState) -> bool:
        words = [callback.after_round(state) for callback in self._own]
        return self._first(state, any_stop(words))


def _share(order: Order, name: str | None, blocks: Mapping[int, Block], team: Links) -> Dataset:
    data = share_of(blocks, order.n_blocks[name], team)
    return data if order.classes or not order.initial else data._numbered(order.initial.classes)


@frees_gpu_on_failure
def work(
    name: str,
    addresses: Sequence[str],
    order: Order,
    kept: Checkpoint | None,
    places: Sequence[tuple[str | None, int]],
    *blocks: Block,
) -> Outcome:
    """`places` has each block's set and number."""
    from distributed import get_worker, secede

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    secede()  # or two fits that start together could each hold a thread that the other needs
    team = Links(worker, name, addresses, lambda: task.state != "cancelled")
    relay: Any = _relays.setdefault((name, team.rank), _Relay(kept))
    params = replace(order.params, verbose=0, n_jobs=order.params.n_jobs or worker.state.nthreads)
    backend, sets, interruption = None, {}, None
    try:
        backend = choose_backend(replace(params, verbose=order.params.verbose), every_kernel=True)
        for key in order.n_blocks:
            own = {at: b for (of, at), b in zip(places, blocks, strict=True) if of == key}
            with naming("the training set" if key is None else f"validation set {key!r}"):
                sets[key] = _share(order, key, own, team)
        valid = {key: own for key, own in sets.items() if key is not None}
        given = [_Agreed(order.callbacks, team)], order.initial, False, order.classes, relay
        fit(backend, params, sets[None], valid, *given)
    except BrokenOffError as error:
        interruption = str(error)
    finally:
        close_mailbox(name, team.rank)
        del _relays[name, team.rank]
    device = backend.description if backend else ""
    return Outcome(relay.reached, interruption, device, team.bytes_sent)
