"""Two operators of one's own: a 2-D convolution with `compute`, and a pooling with `generic`."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import linfuse as lf


@lf.operator
def conv2d(images: lf.Tensor, filters: lf.Tensor, stride: int = 1) -> Any:
    """Images are [batch, channel, row, column], and filters [filter, channel, row, column]."""
    batch, channels, height, width = images.shape
    count, _, rows, columns = filters.shape
    c, r, s = map(lf.reduce_axis, (channels, rows, columns))
    return lf.compute(
        (batch, count, (height - rows) // stride + 1, (width - columns) // stride + 1),
        lambda n, f, y, x: lf.sum(
            images[n, c, y * stride + r, x * stride + s] * filters[f, c, r, s], axis=(c, r, s)
        ),
    )


@lf.operator
def max_pool(images: lf.Tensor, size: int = 2) -> Any:
    """The largest element of each square. No input shows the sizes of the last four loops."""
    return lf.generic(
        lambda value, so_far: lf.maximum(value, so_far),
        inputs=[images],
        indexing_maps=[
            lambda n, c, y, x, r, s: (n, c, y * size + r, x * size + s),
            lambda n, c, y, x, r, s: (n, c, y, x),
        ],
        iterator_types=["parallel"] * 4 + ["reduction"] * 2,
        sizes=[None, None, images.shape[2] // size, images.shape[3] // size, size, size],
        init=-np.inf,
    )


@lf.jit
def layer(images: Any, filters: Any) -> Any:
    padded = lf.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)])
    return max_pool(lf.maximum(conv2d(padded, filters), 0))


def in_numpy(images: Any, filters: Any) -> Any:
    padded = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = sliding_window_view(padded, filters.shape[2:], axis=(2, 3))
    maps = np.maximum(np.einsum("ncyxrs,fcrs->nfyx", windows, filters), 0)
    return sliding_window_view(maps, (2, 2), axis=(2, 3))[:, :, ::2, ::2].max(axis=(4, 5))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    images, filters = (
        rng.random((4, 3, 32, 40), "float32"),
        rng.random((8, 3, 3, 3), "float32") - 0.5,
    )
    result = layer(images, filters)
    np.testing.assert_allclose(result, in_numpy(images, filters), atol=1e-5)
    print(f"{result.shape} from {len(layer.lower(images, filters).kernels)} kernels, as in NumPy")
