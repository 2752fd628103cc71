"""A file's categories that the model does not list."""

import pandas as pd
import pytest

from tests.cli.samples import predicted, trained


def save(name, towns, labels):
    pd.DataFrame({"town": towns * 20, "y": labels * 20}).to_csv(name, index=False)


def test_another_case_is_the_known_category():
    save("data.csv", ["Oslo", "Bergen", None], [1, 5, 9])
    save("new.csv", ["OSLO", "bergen", "Tromsø"], [1, 5, 9])
    trained("data.csv")
    assert predicted("new.csv").equals(predicted("data.csv"))


@pytest.mark.parametrize("towns", [[*"abcd"], [7, 30, 100, 2]], ids=["text", "numbers"])
@pytest.mark.parametrize("first_labels", [[0, 1], [1, 1]], ids=["used", "unused"])
def test_training_on_learns_new_ones(towns, first_labels):
    save("old.csv", towns[:2], first_labels)
    save("new.csv", towns, [0, 1, 10, 50])
    trained("old.csv", "--categorical-features town --objective squared_error")
    model = trained("new.csv", "--init-model m.json --n-estimators 30 --learning-rate 0.5")
    assert predicted("new.csv")["prediction"][:4].tolist() == pytest.approx([0, 1, 10, 50], abs=0.1)
    assert list(model.ensemble.encoding.categories[0]) == sorted(towns)


def test_a_word_for_missing_is_no_new_category():
    save("data.csv", ["Oslo", "Bergen", "NULL"], [1, 5, 9])
    trained("data.csv")
    model = trained("data.csv", "--init-model m.json")
    assert model.ensemble.encoding.categories[0] == ("Bergen", "Oslo")
