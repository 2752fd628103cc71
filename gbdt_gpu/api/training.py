"""`train`."""

from collections.abc import Mapping, Sequence
from typing import Any

from gbdt_gpu.api.dataset import Dataset, training_data_of
from gbdt_gpu.api.model import Model, ensemble_to_continue
from gbdt_gpu.data.training_data import TrainingData
from gbdt_gpu.files import PathLike
from gbdt_gpu.params import SPECS
from gbdt_gpu.params.docstrings import describe_parameters
from gbdt_gpu.peers import attributes, keywords
from gbdt_gpu.training.checkpointing import CheckpointFile
from gbdt_gpu.training.fit import fit

ValidSets = Dataset | Sequence[Dataset] | Mapping[str, Dataset] | None


def _named_sets(valid: Any) -> dict[str, TrainingData]:
    if not isinstance(valid, Mapping):
        datasets = [] if valid is None else valid if isinstance(valid, list | tuple) else [valid]
        valid = {f"valid_{index}": dataset for index, dataset in enumerate(datasets)}
    for name in valid:
        if not isinstance(name, str):
            raise TypeError(f"a validation set's name must be text, got {name!r}")
    return {name: training_data_of(valid[name], "a validation set") for name in valid}


@keywords.accepts(keywords.TRAIN, keywords.rounds_by_position)
def train(
    params: Mapping[str, Any],
    data: Dataset,
    valid: ValidSets = None,
    *,
    callbacks: Any = None,
    init_model: Model | PathLike | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: int | None = None,
    **more_params: Any,
) -> Model:
    """Fit a model of gradient-boosted trees.

    The same data and parameters give the same model on every device and with any `n_jobs`.

    The keys of `params` are described under "Other Parameters". The defaults below hold if you give
    `n_estimators`; only the learning rate then follows from the rounds. If you do not give it,
    short trials on held-out rows choose the parameters marked † that you leave unset.

    Parameters
    ----------
    params : dict
        The training parameters, by name or alias. None stands for the default.
    data : Dataset
        The rows to train on.
    valid : Dataset, list of Dataset or dict, optional
        Validation sets, which are scored after each round. A dict names them; otherwise they are
        named `valid_0`, `valid_1` and so on. Early stopping watches the last one.
    callbacks : list of Callback or callable, optional
        Code to run between rounds. A function gets a `TrainingState` after each round, and may
        return True to stop the fit.
    init_model : Model, fitted estimator or path, optional
        A model to add rounds to. Its parameters hold unless `params` has others.
    checkpoint : str or os.PathLike, optional
        A file in which the fit is saved as it runs. After an interruption, the same call resumes
        from it.
    checkpoint_every : int, optional
        The number of rounds between checkpoints. By default, one is written each minute.
    **more_params
        Parameters as keywords, such as `num_boost_round=100`, over those in `params`. The other
        arguments of XGBoost's and LightGBM's `train` are taken too: `evals`, `valid_sets`,
        `valid_names`, `evals_result` and `verbose_eval`.

    Returns
    -------
    Model
        The trained model. With early stopping, it ends at the best round.

    Other Parameters
    ----------------
    {parameters}

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> data, test = gg.Dataset(X[::2], y[::2]), gg.Dataset(X[1::2], y[1::2])
    >>> params = {"objective": "logistic", "n_estimators": 10, "eval_metric": "auc"}
    >>> model = gg.train(params, data, valid={"test": test})
    >>> model.history["test"]["auc"][-1] > 0.95
    True
    """
    if (theirs := keywords.take_valid_sets(more_params, data)) and valid is not None:
        raise TypeError("give the validation sets once, as valid")
    curves = more_params.pop("evals_result", None)
    params = keywords.with_keywords(params, more_params)
    rows, sets = training_data_of(data), _named_sets(theirs or valid)
    initial = ensemble_to_continue(init_model)
    file = CheckpointFile.wanted(checkpoint, checkpoint_every)
    result = fit(params, rows, sets, init_model=initial, checkpoint=file, callbacks=callbacks)
    model = Model(result.ensemble)
    if curves is not None:
        curves.update(attributes.with_advice(model.history))
    return model


describe_parameters(train, SPECS)
