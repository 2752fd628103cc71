"""Scores to gradients, and to predictions.

Gradients are stored as integers, whose scales follow from their magnitudes. Those powers of two
seldom change, so one pass stores them at the last round's scales while it measures them, and is
repeated only if a scale turns out to be stale.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.elementwise import MAGNITUDE_BITS
from gbdt_gpu.backends.cpu.runtime.compiling import inline, jit, variant_of
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call, worker_range
from gbdt_gpu.backends.records import FRACTION_BITS
from gbdt_gpu.formulas.elementary import at_least, exp
from gbdt_gpu.formulas.losses import Loss

_BLOCK_ROWS = 512


class LossFunctions(NamedTuple):
    """A loss's compiled loops: from scores to gradients, and from scores to predictions."""

    derive: Any
    respond: Any


@inline
def _softmax(scores: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    """Write a block's probabilities to `out[:-2]`. The last two rows of `out` are scratch space."""
    peak, total = out[-2], out[-1]
    for i in range(stop - start):
        peak[i], total[i] = -np.inf, 0.0
    for output in range(len(scores)):
        block_scores = scores[output, start:stop]
        for i in range(len(block_scores)):
            peak[i] = at_least(peak[i], block_scores[i])
    for output in range(len(scores)):
        block_scores, powers = scores[output, start:stop], out[output]
        for i in range(len(block_scores)):
            powers[i] = exp(block_scores[i] - peak[i])
            total[i] += powers[i]
    for output in range(len(scores)):
        powers = out[output]
        for i in range(stop - start):
            powers[i] /= total[i]


@inline
def _weigh(pairs: np.ndarray, weights: np.ndarray) -> None:
    for i in range(len(weights)):
        pairs[0, i] *= weights[i]
        pairs[1, i] *= weights[i]


@inline
def _measure(pairs: np.ndarray, count: int, magnitudes: np.ndarray) -> None:
    """Take `count` gradients and hessians into their MAGNITUDES, whose fields are int64 here."""
    # As integers, magnitudes keep their order and NaN ranks highest, and the loop vectorises.
    for kind in range(2):
        bits, largest, sum_exponents, n_nonzero = pairs[kind].view(np.int64), 0, 0, 0
        for i in range(count):
            magnitude = bits[i] & MAGNITUDE_BITS
            largest = max(largest, magnitude)
            sum_exponents += magnitude >> FRACTION_BITS
            n_nonzero += magnitude != 0
        magnitudes[kind, 0] = max(magnitudes[kind, 0], largest)
        magnitudes[kind, 1] += sum_exponents
        magnitudes[kind, 2] += n_nonzero


@inline
def _round(pairs: np.ndarray, scales: np.ndarray, quantised: np.ndarray) -> None:
    """Scale gradients and hessians, and round them to integers. A hessian is at least 1."""
    gradient_scale, hessian_scale = scales[0], scales[1]
    flat = quantised.reshape(quantised.size)
    for i in range(len(quantised)):
        flat[2 * i] = np.int32(np.rint(pairs[0, i] * gradient_scale))
        flat[2 * i + 1] = np.int32(at_least(np.rint(pairs[1, i] * hessian_scale), 1.0))


@cache
def functions_for(loss: Loss) -> LossFunctions:
    derivatives, response, softmax = loss.derivatives, loss.response, loss.softmax

    def derive(
        call: SharedCall,
        scores: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        scales: np.ndarray,
        quantised: np.ndarray,
        magnitudes: np.ndarray,
    ) -> None:
        """Fill `quantised`, and measure into `magnitudes[worker]`, which begins as zeros.

        Rows go in blocks that stay in cache, so that each step is a short loop that vectorises.
        Empty `weights` stand for all ones.
        """
        if dispatch(call, this_call()):
            return
        start, stop = worker_range(call, scores.shape[1])
        probabilities, pairs = np.empty((len(scores) + 2, _BLOCK_ROWS)), np.empty((2, _BLOCK_ROWS))
        for low in range(start, stop, _BLOCK_ROWS):
            high = min(low + _BLOCK_ROWS, stop)
            if softmax:
                _softmax(scores, low, high, probabilities)
            for output in range(len(scores)):
                block_scores = probabilities[output] if softmax else scores[output, low:high]
                block_labels = labels[min(output, len(labels) - 1), low:high]
                for i in range(len(block_labels)):
                    label = np.float64(block_labels[i] == output) if softmax else block_labels[i]
                    pairs[0, i], pairs[1, i] = derivatives(block_scores[i], label)
                _weigh(pairs, weights[low:high])
                _measure(pairs, len(block_labels), magnitudes[call.worker, output])
                _round(pairs, scales[output], quantised[output, low:high])

    def respond(call: SharedCall, scores: np.ndarray, first_row: int, n_rows: int) -> None:
        """Replace some rows' scores with predictions."""
        if dispatch(call, this_call()):
            return
        start, stop = worker_range(call, n_rows)
        start, stop = first_row + start, first_row + stop
        probabilities = np.empty((len(scores) + 2, _BLOCK_ROWS))
        for low in range(start, stop, _BLOCK_ROWS):
            high = min(low + _BLOCK_ROWS, stop)
            if softmax:
                _softmax(scores, low, high, probabilities)
            for output in range(len(scores)):
                out = scores[output, low:high]
                for i in range(len(out)):
                    out[i] = response(probabilities[output, i] if softmax else out[i])

    variant = loss.name + variant_of(derivatives, response)
    return LossFunctions._make(jit(loop, variant, allocates=True) for loop in (derive, respond))
