"""AdaBoost as SAMME (Zhu et al., 2009). The rows' weights stay with the backend."""

import numpy as np

from gbdt_gpu.classic.growing import Growth
from gbdt_gpu.classic.trees import Tree
from gbdt_gpu.formulas.arithmetic import mistaken, reweighed
from gbdt_gpu.formulas.elementary import exp, safe_log

# After a round, its own classifier is exactly useless, but rounding may make it seem a little less.
_NOISE = 1e-9


def boost(growth: Growth) -> tuple[list[Tree], np.ndarray, np.ndarray]:
    """The trees, their weights and their errors; up to a perfect tree, or before a useless one."""
    vectors, n_classes, settings = growth.backend.vectors, growth.n_classes, growth.settings
    labels, weights = vectors.put(growth.labels), vectors.put(growth.weights / growth.total)
    wrong = vectors.empty(weights.size)
    trees, tree_weights, errors = [], [], []
    for _ in range(settings.n_estimators):
        tree = growth.weak_classifier(weights)
        vectors.apply(mistaken, growth.spread(tree.nodes["value"]), labels, out=wrong)
        hits, misses = vectors.totals(weights, wrong, 2)
        error = misses / (hits + misses)
        if error >= 1 - 1 / n_classes - _NOISE:
            break
        trees.append(tree)
        errors.append(error)
        if error == 0:
            tree_weights.append(1.0)
            break
        weight = settings.learning_rate * float(safe_log(hits / misses * (n_classes - 1)))
        tree_weights.append(weight)
        # The rows' weights add up to 1 again.
        factor = float(exp(np.float64(-weight)))
        total = hits * factor + misses
        if_right, if_wrong = float(factor / total), float(1 / total)
        vectors.apply(reweighed, weights, wrong, if_right, if_wrong, out=weights)
    return trees, np.array(tree_weights), np.array(errors)
