"""The programs whose export startup.py times, each with the shapes of its float32 example."""

from typing import Any

import linfuse as lf

ENCODE_SHAPES = [8, 31]
FEATURES_SHAPES = [100, 100, (100, 12), (100, 24), 24, 31, 9]


def encode(x: Any, edges: Any) -> Any:
    return lf.one_hot(lf.bucketize(x * 0.5, edges), 32)


def features(
    price: Any,
    age: Any,
    clicks: Any,
    embedding: Any,
    weights: Any,
    price_edges: Any,
    age_edges: Any,
) -> Any:
    log_price = lf.log1p(lf.maximum(price, 0))
    scaled = (log_price - log_price.mean()) / (log_price.std() + 1e-6)
    price_bucket = lf.bucketize(price, price_edges)
    age_bucket = lf.searchsorted(age_edges, age)
    crossed = (price_bucket * 31 + age_bucket) % 16
    hot = lf.one_hot(crossed, 16)
    recent = clicks[:, -4:].sum(axis=1)
    share = recent / (clicks.sum(axis=1) + 1)
    busiest = lf.argmax(clicks, axis=1)
    median = lf.sort(clicks, axis=1)[:, clicks.shape[1] // 2]
    norm = lf.sqrt((embedding * embedding).sum(axis=1, keepdims=True))
    unit = embedding / (norm + 1e-6)
    score = (unit * weights).sum(axis=1)
    change = price[1:] - price[:-1]
    largest_change = lf.abs(change).sum()
    is_adult = (age >= 18).astype("float32")
    dense = lf.stack([scaled, share, median, score, is_adult], axis=1)
    clipped = lf.clip(dense, -5, 5)
    table = lf.concat([clipped, hot], axis=1)
    return table, busiest, largest_change
