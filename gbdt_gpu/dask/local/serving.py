"""What the processes of a local cluster run: the scheduler with its client, or a worker."""

import asyncio
import io
import pickle
import sys
import threading
from collections.abc import Mapping
from contextlib import nullcontext, redirect_stderr, suppress
from dataclasses import dataclass
from typing import Any

import dask
from distributed import Client, Scheduler, Security, Worker

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.boosting.callbacks import Callback, TrainingState
from gbdt_gpu.dask import training
from gbdt_gpu.dask.local.parent import Parent, end_after, speak_through
from gbdt_gpu.dask.local.processes import SCHEDULER
from gbdt_gpu.dask.local.sockets import address_of, keep_sockets_in
from gbdt_gpu.dask.local.tables import Sets, share_of_whole
from gbdt_gpu.dask.worker import Order
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.ensemble.checkpoints import Checkpoint
from gbdt_gpu.training.fit import fit
from gbdt_gpu.training.holding_out import with_held_out_set
from gbdt_gpu.training.prepare import prepare
from gbdt_gpu.training.several_gpus import Plan
from gbdt_gpu.training.shared_functions import require_same_functions

# Over the user's own settings, which may be meant for another cluster.
_DASK_SETTINGS: dict[str, Any] = {
    "distributed.comm.require-encryption": False,
    "distributed.comm.compression": False,
    "distributed.diagnostics.nvml": False,
    "distributed.scheduler.contact-address": None,
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.http.routes": [],
    "distributed.worker.lifetime.duration": None,
    "distributed.worker.profile.enabled": False,
}
_START_SECONDS = 300
_SCHEDULER_ADDRESS = address_of("scheduler:0")


class _WithoutHttp:
    """Dask opens a port for HTTP even without a dashboard."""

    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass


class _Scheduler(_WithoutHttp, Scheduler):
    pass


class _Worker(_WithoutHttp, Worker):
    pass


@dataclass(frozen=True)
class _WorkerContext:
    parent: Parent
    plan: Plan
    sets: Sets


# What the fit's task finds in its worker's process.
_context: _WorkerContext


class _InParent(Callback):
    """Stands for the user's callbacks."""

    def _ask(self, method: str, state: TrainingState) -> bool:
        _context.parent.tell("callbacks", method, state)
        state.learning_rate, stops = _context.parent.hear()
        return bool(stops)

    def before_round(self, state: TrainingState) -> None:
        self._ask("before_round", state)

    def after_round(self, state: TrainingState) -> bool:
        return self._ask("after_round", state)


def _read_share(blocks: Mapping[int, Any], n_blocks: int, collective: Collective) -> RawData:
    """A worker has one block of each set, which says only which set that is."""
    ((index, block),) = blocks.items()
    return share_of_whole(_context.sets[block["set"]], index, collective)


def _fit_share(params: Mapping[str, Any], data: RawData, **options: Any) -> None:
    """The first worker shows trials and rounds as one process would."""
    plan = _context.plan
    if plan.signatures:
        prepared = with_held_out_set(prepare(params, data, options["valid"], plan.init_model))
        require_same_functions(options["backend"], prepared, plan.signatures)
    params = {**params, "verbose": plan.params.get("verbose")}
    is_first = data.targets.collective.rank == 0
    with nullcontext() if is_first else redirect_stderr(io.StringIO()):
        fit(params, data, show_progress=plan.show_progress, **options)


class _CheckpointInParent:
    """In place of the checkpoint's file, which the user's process has opened."""

    def __init__(self, parent: Parent, plan: Plan) -> None:
        self._parent, self._resumed, self.path = parent, plan.resumed, plan.checkpoint_path

    def open(self, *inputs: Any, **named_inputs: Any) -> Checkpoint | None:
        return self._resumed

    def is_due(self, n_rounds: int) -> bool:
        return True

    def write(self, reached: Checkpoint) -> None:
        self._parent.tell("checkpoint", len(reached.rates) - 1, pickle.dumps(reached))


def _run_fit(parent: Parent, plan: Plan) -> None:
    client = Client(_SCHEDULER_ADDRESS, security=Security(), set_as_default=False)
    client.wait_for_workers(len(plan.devices), timeout=_START_SECONDS)
    devices = {address_of(device): device for device in plan.devices}
    sets = {
        name: [
            client.scatter([{"set": name}], workers=[address], hash=False)[0] for address in devices
        ]
        for name in plan.set_names
    }
    order = Order(
        user_params=plan.params,
        n_blocks=dict.fromkeys(sets, len(devices)),
        callbacks=[_InParent()] if plan.has_callbacks else (),
        init_model=plan.init_model,
        classes=plan.classes,
        devices=devices,
        read_share=_read_share,
        fit=_fit_share,
    )
    store: Any = _CheckpointInParent(parent, plan) if plan.checkpoint_path else None
    with redirect_stderr(io.StringIO()):  # the first worker shows the rounds
        result = training.run(client, order, sets, store, digests=dict.fromkeys(sets, ""))
    parent.tell("model", result.model.ensemble, result.devices)


async def _serve_as_scheduler(parent: Parent, plan: Plan) -> None:
    await _Scheduler(host=_SCHEDULER_ADDRESS, port=None, security=Security(), dashboard=False)
    await asyncio.to_thread(_run_fit, parent, plan)


async def _serve_as_worker(plan: Plan, device: str) -> None:
    worker = await _Worker(
        _SCHEDULER_ADDRESS,
        host=address_of(device),
        security=Security(),
        name=device,
        nthreads=plan.params["n_jobs"],
        memory_limit=0,
    )
    await worker.finished()
    raise RuntimeError(f"the worker for {device} has lost touch with the others, so the fit stops")


def _serve(parent: Parent, name: str, folder: str) -> None:
    global _context
    users_settings, shows_bar, pickled_plan, stored_sets = parent.hear()
    speak_through(parent, shows_bar)
    dask.config.update(dask.config.config, users_settings)
    dask.config.set(_DASK_SETTINGS | {"temporary-directory": folder})
    keep_sockets_in(folder)
    plan = pickle.loads(pickled_plan)
    # Not `asyncio.run`, which after an error would wait for the threads.
    loop = asyncio.new_event_loop()
    if name == SCHEDULER:
        loop.run_until_complete(_serve_as_scheduler(parent, plan))
    else:
        _context = _WorkerContext(parent, plan, stored_sets.load())
        loop.run_until_complete(_serve_as_worker(plan, name))


def main() -> None:
    name, folder, descriptor, parent_id = sys.argv[1:]
    watch = threading.Thread(target=end_after, args=(int(parent_id), folder))
    watch.start()
    parent = Parent(int(descriptor))
    try:
        _serve(parent, name, folder)
    except BaseException as error:
        with suppress(OSError):  # the user's process has died
            parent.tell_error(error)
    watch.join()  # the user's process ends this one
