"""What a worker runs: the usual fit, on its share of the rows."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from gbdt_gpu.backends.collective import BrokenOffError, TimedOutError
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.backends.cuda.nccl import summing_on_devices
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting.callbacks import Callback, TrainingState, any_stop
from gbdt_gpu.dask.links import Links
from gbdt_gpu.dask.time_limit import configured_timeout
from gbdt_gpu.data.distributed import Block, share_of
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.ensemble.checkpoints import Checkpoint
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.errors import naming
from gbdt_gpu.params import Params, resolve_aliases
from gbdt_gpu.training.devices import choose_backend
from gbdt_gpu.training.fit import fit
from gbdt_gpu.training.one_worker import as_whole, is_for_one_worker
from gbdt_gpu.training.prepare import settle_params

# A block's set, which is None for training, and its number there.
BlockKey = tuple[str | None, int]


def _configured_nccl() -> bool | None:
    import dask.config

    if not isinstance(wanted := dask.config.get("gbdt_gpu.nccl", None), bool | None):
        raise ValueError(f"Dask's setting gbdt_gpu.nccl must be True or False, got {wanted!r}")
    return wanted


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
    # The seconds that a worker waits for another in a round.
    timeout: float = field(default_factory=configured_timeout)
    # Whether GPUs are to sum by NCCL, if the user has said.
    nccl: bool | None = field(default_factory=_configured_nccl)
    # For the GPUs of one machine (local/): each worker's device by its address, and two own steps.
    devices: Mapping[str, str] = field(default_factory=dict)
    read_share: Callable[..., RawData] = share_of
    fit: Callable[..., object] = fit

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
    # Empty if it left the fit to another worker.
    device: str
    transport: str
    bytes_sent: int
    has_timed_out: bool
    # Whether it ended in a long wait for another worker, and so is not the one that hangs.
    was_kept_waiting: bool


class _Relay:
    """In place of a checkpoint's file. It holds the last round for the client to fetch."""

    path = "the cluster's checkpoint"

    def __init__(self, kept: Checkpoint | None) -> None:
        self.reached = kept
        # In words, once this worker trains: where it does, and what carries the histograms.
        self.device, self.transport = "", ""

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


def transport(name: str) -> str:
    """As the first worker has it."""
    relay = _relays.get((name, 0))
    return relay.transport if relay else ""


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
    """The user's callbacks run on the first worker, and the others follow its answers.

    The time limit holds from the first round on, but not for the callbacks.
    """

    def __init__(self, order: Order, collective: Links) -> None:
        self._collective, self._timeout = collective, order.timeout
        self._are_any = bool(order.callbacks)
        self._callbacks = deepcopy(order.callbacks) if collective.rank == 0 else ()

    def _answers(self, call: Callable[[Callback], Any]) -> list[Any]:
        if not self._callbacks:
            return []
        with self._collective.excused():
            return list(map(call, self._callbacks))

    def _first(self, state: TrainingState, stops: bool) -> bool:
        self._collective.check()
        if self._are_any:
            state.learning_rate, stops = self._collective.gather((state.learning_rate, stops))[0]
        return stops

    def before_round(self, state: TrainingState) -> None:
        self._collective.limit_waits(self._timeout)
        self._answers(lambda callback: callback.before_round(state))
        self._first(state, False)

    def after_round(self, state: TrainingState) -> bool:
        answers = self._answers(lambda callback: callback.after_round(state))
        return self._first(state, any_stop(answers))


def _shares(
    order: Order, blocks: Mapping[BlockKey, Block], collective: Links
) -> dict[str | None, RawData]:
    """This worker's rows of each set."""
    sets = {}
    for name, n_blocks in order.n_blocks.items():
        by_number = {number: block for (of_set, number), block in blocks.items() if of_set == name}
        with naming("the training set" if name is None else f"validation set {name!r}"):
            share = order.read_share(by_number, n_blocks, collective)
        sets[name] = replace(share, classes=order.classes)
    return sets


def _train(
    order: Order,
    blocks: Mapping[BlockKey, Block],
    collective: Links,
    backend: Backend,
    n_jobs: int,
    relay: _Relay,
) -> None:
    """The model goes to the `relay`."""

    def fit_among(workers: Links, sets: Mapping[str | None, RawData]) -> None:
        relay.device = backend.description
        gpu = backend.gpu if isinstance(backend, CudaBackend) else None
        with summing_on_devices(
            gpu, workers, order.timeout, wanted=order.nccl, encrypted=workers.is_encrypted
        ) as relay.transport:
            order.fit(
                resolve_aliases(order.user_params) | {"verbose": 0, "n_jobs": n_jobs},
                sets[None],
                valid={name: data for name, data in sets.items() if name is not None},
                init_model=order.init_model,
                checkpoint=relay,
                callbacks=[_Agreed(order, workers)],
                backend=backend,
            )

    sets = _shares(order, blocks, collective)
    if order.update:
        updated = order.update(backend, sets[None])
        relay.write(Checkpoint(updated, {}, {}, rates=[1.0], is_finished=True, signatures={}))
        return
    data, valid = sets[None], [rows for name, rows in sets.items() if name is not None]
    # Devices that the user has listed are all used.
    if order.devices or not is_for_one_worker(order.params, data, valid, order.init_model):
        fit_among(collective, sets)
        return
    if all_blocks := collective.gather_on_first(blocks):
        alone = collective.alone()
        sets = _shares(order, ChainMap(*all_blocks), alone)
        fit_among(alone, {name: as_whole(share) for name, share in sets.items()})
    collective.gather(None)  # the client calls the fit off as soon as one task has ended


def work(
    name: str,
    addresses: Sequence[str],
    order: Order,
    kept: Checkpoint | None,
    block_keys: Sequence[BlockKey],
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
    interruption, has_timed_out = None, False
    try:
        device = order.devices.get(worker.address, order.params.device)
        placed = replace(order.params, n_jobs=n_jobs, device=device)
        backend = choose_backend(placed, every_kernel=True)
        by_key = dict(zip(block_keys, blocks, strict=True))
        _train(order, by_key, collective, backend, n_jobs, relay)
    except BrokenOffError as error:
        interruption, has_timed_out = str(error), isinstance(error, TimedOutError)
    finally:
        collective.close()
        del _relays[name, collective.rank]
    return Outcome(
        reached=relay.reached,
        interruption=interruption,
        device=relay.device,
        transport=relay.transport,
        bytes_sent=collective.bytes_sent,
        has_timed_out=has_timed_out,
        was_kept_waiting=has_timed_out or collective.last_wait > order.timeout / 2,
    )
