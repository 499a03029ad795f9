"""Encodes the 336,776 flights that left New York in 2013, and trains a model to foresee delays.

The table is from the US Bureau of Transportation Statistics, as Hadley Wickham's nycflights13
packages it. It has numbers, times and text, with nulls.
"""

import timeit
from collections.abc import Callable
from importlib import metadata
from typing import Any

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder

from linfuse.sklearn import Bins, Categories, Cross, TableEncoder

BINNED = {"time_hour": 365, "sched_dep_time": 24, "sched_arr_time": 24, "distance": 16}
NAMED = ["carrier", "origin", "dest", "flight", "tailnum"]
LATE_MINUTES = 15


def load_flights() -> Any:
    """From the package's file, since importing it needs an old setuptools."""
    path = metadata.distribution("nycflights13").locate_file("nycflights13/data/flights.csv.zip")
    flights = pd.read_csv(str(path), usecols=[*BINNED, *NAMED, "arr_delay"])
    return flights.assign(time_hour=pd.to_datetime(flights["time_hour"]))


def own_encoder(**more: Cross) -> TableEncoder:
    bins = {name: Bins(count) for name, count in BINNED.items()}
    return TableEncoder({**bins, **dict.fromkeys(NAMED, Categories()), **more}, encode="onehot")


def their_encoder() -> Any:
    """The same job in scikit-learn. `subsample=None` fits all rows, as linfuse does."""
    bins = KBinsDiscretizer(list(BINNED.values()), subsample=None, quantile_method="inverted_cdf")
    return make_column_transformer(
        (bins, [*BINNED]), (OneHotEncoder(handle_unknown="ignore"), NAMED)
    )


def compare(job: str, own: Callable[[], Any], theirs: Callable[[], Any]) -> None:
    own()  # The first call compiles.
    ours, others = (1e3 * min(timeit.repeat(f, number=1, repeat=2)) for f in (own, theirs))
    print(f"  {job:<10}{ours:9.3f} ms against {others:7.1f} ms: {others / ours:,.0f} times as fast")


def main() -> None:
    flights = load_flights()
    is_late = ~(flights.pop("arr_delay") <= LATE_MINUTES)  # So is a flight that never arrived.
    print(flights.head(), end="\n\n")

    encoder = own_encoder(
        route=Cross(["origin", "dest"], 1000), place_and_day=Cross(["origin", "time_hour"], 10_000)
    )
    held_out = flights.index % 5 == 0
    features = encoder.fit_transform(flights[~held_out])
    print(
        f"{encoder}\ngives {features.shape[0]:,} rows of {features.shape[1]:,} one-hot columns.\n"
    )

    model = SGDClassifier("log_loss", alpha=1e-5, random_state=0).fit(features, is_late[~held_out])
    score = roc_auc_score(
        is_late[held_out], model.decision_function(encoder.transform(flights[held_out]))
    )
    print(f"A logistic model tells which held-out flights were late with an AUC of {score:.3f}.")
    row = flights.iloc[0].to_dict()
    chance = model.predict_proba([encoder.transform_row(row)])[0, 1]
    print(f"It gives the first flight, served as a dict, a chance of {chance:.0%}.\n")

    print("Without the crosses, against scikit-learn's ColumnTransformer:")
    own, theirs = own_encoder(), their_encoder()
    plain = flights.assign(time_hour=flights["time_hour"].astype("int64"))  # It takes no times.
    their_row = plain.iloc[0].to_dict()
    compare("fit", lambda: own.fit(flights), lambda: theirs.fit(plain))
    compare("transform", lambda: own.transform(flights), lambda: theirs.transform(plain))
    compare(
        "one row",
        lambda: own.transform_row(row),
        lambda: theirs.transform(pd.DataFrame([their_row])),
    )


if __name__ == "__main__":
    main()
