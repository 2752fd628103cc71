"""AdaBoost as SAMME (Zhu et al., 2009). The rows' weights stay with the backend."""

from collections.abc import Iterator

import numpy as np

from gbdt_gpu.classic.growing import Growth
from gbdt_gpu.classic.trees import Tree
from gbdt_gpu.formulas.arithmetic import mistaken, reweighed
from gbdt_gpu.formulas.elementary import exp, safe_log

# After a round, its own classifier is exactly useless, but rounding may make it seem a little less.
_NOISE = 1e-9


def weak_classifiers(growth: Growth) -> Iterator[tuple[Tree, float, float]]:
    """Each tree, its weight and its error; up to a perfect one, or before a useless one."""
    v, count, settings = growth.backend.vectors, growth.n_classes, growth.settings
    labels, weights = v.put(growth.labels), v.put(growth.weights / growth.total)
    wrong = v.empty(weights.size)
    for _ in range(settings.n_estimators):
        tree = growth.weak_classifier(weights)
        v.apply(mistaken, growth.spread(tree.nodes["value"]), labels, out=wrong)
        hits, misses = v.totals(weights, wrong, 2)
        error = misses / (hits + misses)
        if error >= 1 - 1 / count - _NOISE:
            return
        if error == 0:
            yield tree, 1.0, 0.0
            return
        weight = settings.learning_rate * float(safe_log(hits / misses * (count - 1)))
        yield tree, weight, float(error)
        # The weights add up to 1 again.
        factor = float(exp(np.float64(-weight)))
        total = hits * factor + misses
        v.apply(reweighed, weights, wrong, float(factor / total), float(1 / total), out=weights)
