"""The types that skops must be told to trust. MLflow stores scikit-learn models in its format."""

# Stored files name these classes, so each must keep its name and place.
_NAMES = (
    "gbdt_gpu.api.model.Model",
    "gbdt_gpu.estimators.classifier.GBDTClassifier",
    "gbdt_gpu.estimators.ranker.GBDTRanker",
    "gbdt_gpu.estimators.regressor.GBDTRegressor",
    "gbdt_gpu.classic.adaboost.AdaBoostClassifier",
    "gbdt_gpu.classic.c45.C45Classifier",
    "gbdt_gpu.classic.cart.CARTClassifier",
    "gbdt_gpu.classic.cart.CARTRegressor",
)


class NamingTrustedTypes:
    @staticmethod
    def trusted_types() -> list[str]:
        """Name the types of `Model` and of the estimators, for MLflow or skops to trust.

        Loading them runs none of a file's code: an estimator is its parameters and its model, and
        a model is the file that `save` writes, which is checked as in `load`.

        Returns
        -------
        list of str
            The value for MLflow's `skops_trusted_types`, or for `trusted` in `skops.io.load`.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> gg.Model.trusted_types()[0]
        'gbdt_gpu.api.model.Model'
        """
        return list(_NAMES)
