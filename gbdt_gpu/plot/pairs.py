"""The plot of the pairs of columns that interact most."""

from typing import Any

import numpy as np

from gbdt_gpu.explain.columns import name_of
from gbdt_gpu.explain.text import shortened
from gbdt_gpu.inference.explaining import interaction_strengths
from gbdt_gpu.plot import canvas, subject
from gbdt_gpu.training.devices import backend_for
from gbdt_gpu.training.gpu_failures import handles_gpu_failures


@handles_gpu_failures
def interactions(
    model: Any,
    X: Any,
    *,
    output: Any = None,
    max_pairs: int = 15,
    max_rows: int = 1000,
    ax: Any = None,
) -> Any:
    """Draw a bar for each of the pairs of columns that interact most.

    Its length is the mean size of what the pair adds to a row's score beyond its two columns alone,
    which is twice their SHAP interaction value.

    Parameters
    ----------
    model : Model, fitted estimator or path
        The model to draw.
    X : table
        Rows with the model's columns, in any form that `Model.predict` takes.
    output : class label, quantile or int, optional
        Which output to show. By default, the sum over all.
    max_pairs : int, default 15
        How many pairs to show, the strongest first.
    max_rows : int, default 1000
        Of more rows than this, a random sample is used, which is always the same.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(500, random_state=0)
    >>> model = gg.train({"n_estimators": 50}, gg.Dataset(X, y))
    >>> gg.plot.interactions(model, X).get_yticklabels()[0].get_text()
    'x[0] & x[1]'
    """
    model = subject.model_of(model)
    ensemble, features = model.ensemble, subject.some_rows(model, X, max_rows)
    chosen = None if output is None else subject.output_index(model, output)
    chosen, n_shown = 0 if model.n_outputs == 1 else chosen, subject.count("max_pairs", max_pairs)
    canvas.require_matplotlib()
    pairs, by_output = interaction_strengths(ensemble, backend_for(features), features)
    sizes = by_output.sum(axis=0) if chosen is None else by_output[chosen]
    top = np.argsort(-sizes, kind="stable")[: min(n_shown, np.count_nonzero(sizes))]
    ax = canvas.axes(ax, canvas.height_for(len(top)))
    ax.barh(range(len(top)), sizes[top], color=canvas.DOWN)
    names = [[shortened(name_of(ensemble, column), 24) for column in pair] for pair in pairs[top]]
    canvas.name_lines(ax, [" & ".join(pair) for pair in names])
    ax.set_xlabel(f"Mean |joint effect|, in {subject.score_name(model, chosen)}", **canvas.AS_TEXT)
    if not len(top):
        ax.set_title("No two columns interact", fontsize="medium")
    return ax
