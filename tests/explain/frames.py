"""A frame with a number, few categories, many categories and a date."""

import numpy as np
import pandas as pd


def frame(n_rows=400, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "size": np.where(random.random(n_rows) < 0.1, np.nan, random.normal(size=n_rows)),
            "city": random.choice(["Oslo", "Rome", "Kyiv", "Lima", "Pune"], n_rows),
            "shop": [f"s{number}" for number in random.integers(0, 40, n_rows)],
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(0, 99, n_rows), "D"),
        }
    )


def labels(data):
    shop, late = data.shop.str[1:].astype(int) % 3, data.day > "2024-02-15"
    return (data["size"].fillna(2) + 2 * (data.city < "M") + shop + late).to_numpy()


AWKWARD = [
    r'$\size$ in $, "Я" [m]',
    "<script>alert(1)</script>",
    "_Магазин & co",
    "a name that goes on and on, for longer than any axis has room, and on again",
]


def awkward(data):
    """With names and categories that a plot or a page might take for code."""
    cities = {"Oslo": "$O_{slo$", "Rome": "<img src=x onerror=1>", "Kyiv": "Київ"}
    return data.assign(city=data.city.replace(cities)).set_axis(AWKWARD, axis=1)
