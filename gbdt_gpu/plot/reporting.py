"""`report`, and the page that it returns."""

from dataclasses import dataclass, field
from typing import Any

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.labelled_rows import read_labelled
from gbdt_gpu.api.model import Model
from gbdt_gpu.files import PathLike, atomic_write
from gbdt_gpu.plot import canvas, page, subject
from gbdt_gpu.plot.evidence import Evidence
from gbdt_gpu.plot.sections import page_of


@dataclass(frozen=True)
class Report:
    """A model on one web page, as `report` returns it. A notebook shows it in a frame.

    Attributes
    ----------
    title : str
        The page's heading.
    metrics : dict of str to float
        The metrics on the page, by name. It is empty without labels.
    html : str
        The whole page. It has no scripts, and fetches nothing.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> model = gg.train({"n_estimators": 0}, gg.Dataset([[1], [2]], [0, 10]))
    >>> gg.plot.report(model, title="Prices")
    Report(title='Prices', metrics={})
    """

    title: str
    metrics: dict[str, float]
    html: str = field(repr=False)

    def save(self, path: PathLike) -> None:
        """Write the page to one HTML file.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write, or an s3:// URL. If writing fails, an earlier file there stays whole.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> model = gg.train({"n_estimators": 0}, gg.Dataset([[1], [2]], [0, 10]))
        >>> gg.plot.report(model).save("report.html")
        >>> from pathlib import Path
        >>> Path("report.html").read_text("utf-8")[:15]
        '<!doctype html>'
        """
        with atomic_write(path) as file:
            file.write(self.html.encode())

    def _repr_html_(self) -> str:
        return page.framed(self.title, self.html)


def report_of(model: Model, title: str, evidence: Evidence | None) -> Report:
    metrics = dict(evidence.metrics) if evidence else {}
    return Report(title, metrics, page_of(model, title, evidence))


def _evidence(model: Model, X: Any, y: Any, weight: Any, base_margin: Any) -> Evidence | None:
    if isinstance(X, Dataset) and X.unlabelled:
        X = X.unlabelled.features
    if isinstance(X, Dataset) or (X is not None and y is not None):
        data = read_labelled(model.ensemble, X, y, weight, base_margin, "a report")
        return Evidence.labelled(model, data)
    if any(argument is not None for argument in (y, weight, base_margin)):
        raise TypeError("to score the model, a report needs both the rows X and their labels y")
    return None if X is None else Evidence(model.ensemble.columns.read(X))


def report(
    model: Any,
    X: Any = None,
    y: Any = None,
    weight: Any = None,
    *,
    base_margin: Any = None,
    title: str = "Model report",
) -> Report:
    """Describe a model on one web page, to save or to show in a notebook.

    The page has learning curves, importance, trials, parameters and the schema. Rows add SHAP
    values and interactions. Their labels add metrics, and ROC, precision-recall, calibration and
    lift for classes, or residuals for numbers.

    Parameters
    ----------
    model : Model, fitted estimator or path
        The model to describe.
    X : table or Dataset, optional
        Rows with the model's columns, best such as it was not trained on. Queries and events need
        a `Dataset`.
    y : array-like, optional
        Their labels, unless X is a `Dataset`. Classes are given as the model has them.
    weight, base_margin : optional
        The labelled rows' weights and offsets, as in `Dataset`.
    title : str, default "Model report"
        The page's heading.

    Returns
    -------
    Report
        The page, with its metrics.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> X, y = [["red"], ["blue"]] * 10, ["stop", "go"] * 10
    >>> classifier = gg.GBDTClassifier(n_estimators=20).fit(X, y)
    >>> gg.plot.report(classifier, X, y).metrics["auc"]
    1.0
    """
    model = subject.model_of(model)
    canvas.require_matplotlib()
    return report_of(model, str(title), _evidence(model, X, y, weight, base_margin))
