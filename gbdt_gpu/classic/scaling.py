"""The scales at which a backend rounds a node's weights and labels to integers.

One scale for the whole table is set by its largest label and weight. Beside an outlier, that leaves
too few bits for the other rows. So a node that has too few is set aside as *coarse*, and is
searched once its rows have been rounded again, at scales of their own.
"""

import numpy as np

from gbdt_gpu.backends.records import GRADIENT_BITS
from gbdt_gpu.data.targets.exact_sums import scale_exponent

# Scaled labels are larger by 2 to this power until they are rounded, so that small ones stay
# distinct beside the largest.
LABEL_HEADROOM = 512
_MOST_MAGNIFICATION = 400
# Rounding may change a weight or a split's gain by about one part in this.
_PRECISION = 2.0**14
_FLOAT_PRECISION = 2.0**53


def _largest(values: np.ndarray, row_nodes: np.ndarray) -> np.ndarray:
    """The largest of each node's values."""
    largest = np.full(row_nodes.max() + 1, -np.inf)
    np.maximum.at(largest, row_nodes, values)
    return largest


def scale_weights(weights: np.ndarray, row_nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weight times 2 to the power of its node's exponent; and those exponents.

    `row_nodes` numbers each row's node, from 0 and without gaps.
    """
    exponents = scale_exponent(_largest(weights, row_nodes), GRADIENT_BITS)
    return np.ldexp(weights, exponents[row_nodes]), exponents


def scale_labels(
    labels: np.ndarray, weights: np.ndarray, row_nodes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's label and its node's central label, both scaled; and each node's exponent.

    They are multiplied by 2**(exponent + LABEL_HEADROOM). The exponent gives GRADIENT_BITS to a
    label's distance from the centre, times its scaled weight.

    The centre is the label nearest to the mean. Unlike the mean, it keeps whole numbers exact.
    """
    shifts = scale_exponent(_largest(np.abs(labels), row_nodes), 0)
    small_labels = np.ldexp(labels, shifts[row_nodes])
    means = np.bincount(row_nodes, weights * small_labels) / np.bincount(row_nodes, weights)
    nearness = -np.abs(small_labels - means[row_nodes])
    is_nearest = nearness == _largest(nearness, row_nodes)[row_nodes]
    centres = _largest(small_labels[is_nearest], row_nodes[is_nearest])
    gradients = _largest(weights * np.abs(small_labels - centres[row_nodes]), row_nodes)
    magnifications = np.minimum(scale_exponent(gradients, GRADIENT_BITS), _MOST_MAGNIFICATION)
    exponents = shifts + magnifications
    row_centres = np.ldexp(centres, magnifications + LABEL_HEADROOM)[row_nodes]
    return np.ldexp(labels, (exponents + LABEL_HEADROOM)[row_nodes]), row_centres, exponents


def has_coarse_weights(sum_weights: np.ndarray, n_rows: np.ndarray) -> np.ndarray:
    """Whether nodes' rows have too few bits of weight on average, by their integer sums."""
    return sum_weights < _PRECISION * n_rows


def has_coarse_labels(
    gains: np.ndarray, sum_gradients: np.ndarray, sum_weights: np.ndarray, n_rows: np.ndarray
) -> np.ndarray:
    """Whether nodes' best gains in squared error are within reach of rounding.

    Each row's gradient and weight are off by up to a half; and a gain is a difference of two
    floats, which are large if the node's mean is far from the centre.
    """
    means = sum_gradients / sum_weights
    of_integers = _PRECISION * _PRECISION * (1 + means * means) * n_rows / sum_weights
    of_floats = _PRECISION / _FLOAT_PRECISION * means * sum_gradients
    return np.isfinite(gains) & (gains < of_integers + of_floats)  # type: ignore[no-any-return]
