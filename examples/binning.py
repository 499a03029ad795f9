"""Puts a `Bucketizer` in a Pipeline, and plots the bins that it learns into bins.png.

The table is the Wisconsin breast cancer one that scikit-learn bundles, by W. H. Wolberg,
W. N. Street and O. L. Mangasarian. With its features in bins, a linear model can give each of them
any shape of effect.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from linfuse.sklearn import Bucketizer

BINS = 6


def plot(axes: Any, name: str, values: Any, edges: Any, effects: Any) -> None:
    axes.hist(values, bins=60, color="0.8")
    for boundary in edges[1:-1]:
        axes.axvline(boundary, color="0.3", linewidth=0.8, linestyle="--")
    axes.set(xlabel=name, ylabel="samples")
    beside = axes.twinx()
    beside.stairs(effects, edges, baseline=None, color="tab:red", linewidth=2)
    beside.set_ylabel("log-odds of benign", color="tab:red")


def main() -> None:
    data = load_breast_cancer()
    train, test, labels, truth = train_test_split(data.data, data.target, random_state=0)
    model = make_pipeline(Bucketizer(BINS, encode="onehot"), LogisticRegression())
    model.fit(train, labels)
    print(f"Accuracy on {len(test)} other samples: {model.score(test, truth):.3f}")

    edges, effects = model[0].bin_edges_, model[1].coef_.reshape(-1, BINS)
    figure = Figure((10, 6), layout="constrained")
    figure.suptitle(f"The four strongest features, each cut into {BINS} bins of equal count")
    for axes, k in zip(figure.subplots(2, 2).flat, np.argsort(-np.ptp(effects, 1)), strict=False):
        plot(axes, data.feature_names[k], train[:, k], edges[k], effects[k])
        print(f"{data.feature_names[k]} is cut at {edges[k, 1:-1]}")
    figure.savefig("bins.png")
    print("Wrote bins.png")


if __name__ == "__main__":
    main()
