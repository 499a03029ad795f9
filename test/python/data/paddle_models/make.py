"""Saves the sample models with Paddle, and what Paddle computes when it loads them again.

    python make.py [FOLDER [MODEL ...]]

This needs Paddle; the tests do not. Each `.npz` holds a record for each batch size, whose fields
are the inputs, by name, and the outputs, as "0", "1" and so on. The files here are from Paddle
3.3.1, but for those in `3.0`, which are from Paddle 3.0.0.
"""

import sys
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

BATCH_SIZES = (1, 2, 5, 11)


def inputs(rows):
    rng = np.random.default_rng(rows)
    edgy = np.float32([-np.inf, -1, -0.0, 0.5, 1, np.inf, np.nan, 2.5, -0.5, 7, -3])
    return {
        "x": rng.normal(size=(rows, 4)).astype("float32"),
        "y": rng.normal(size=(rows, 4)).astype("float32"),
        "cube": rng.normal(size=(rows, 3, 4)).astype("float32"),
        "edgy": np.resize(edgy, (rows, 4)),
        "ids": rng.integers(0, 6, (rows, 4)),
        "signed": rng.integers(-4, 4, (rows, 4)),
        "ragged": rng.integers(0, 6, (rows, rows % 3 + 2)).astype("int32"),
    }


class Encoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("edges", paddle.to_tensor([-1.0, 0.0, 1.0]))
        self.hidden, self.last = nn.Linear(32, 8), nn.Linear(8, 3)

    def forward(self, x):
        codes = F.one_hot(paddle.bucketize(x, self.edges), 4).repeat_interleave(2, axis=1)
        return self.last(F.relu(self.hidden(codes.reshape([x.shape[0], -1]))))


class Tabular(nn.Layer):
    """Has two inputs, two outputs, a shared layer and one that is never used."""

    def __init__(self):
        super().__init__()
        self.table, self.unused = nn.Embedding(6, 2, padding_idx=2), nn.Linear(2, 2)
        self.first = nn.Sequential(
            nn.Linear(12, 5), nn.BatchNorm1D(5), nn.PReLU(5), nn.Dropout(0.3)
        )
        self.shared, self.norm = nn.Linear(5, 5), nn.LayerNorm(5)
        self.drop = nn.Dropout(0.25, mode="downscale_in_infer")

    def forward(self, x, ids):
        h = self.first(paddle.concat([x, self.table(ids).flatten(1)], axis=1))
        scores = self.shared(self.drop(self.norm(F.gelu(self.shared(h)))))
        return F.softmax(scores), scores.argmax(1)


class Deep(nn.Layer):
    """In the file, linear_10 comes before linear_2."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Linear(4, 4, bias_attr=False) for _ in range(11)))

    def forward(self, x):
        return self.layers(x)


class Attention(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table, self.block = nn.Embedding(6, 4), nn.TransformerEncoderLayer(4, 2, 8)

    def forward(self, ragged):
        return self.block(self.table(ragged)).mean(1)


class Dtypes(nn.Layer):
    def __init__(self):
        super().__init__()
        values = paddle.to_tensor([-100.3, 0, 2.7, 1e-3])
        for dtype in ("float16", "bfloat16", "bool", "int8", "int16", "int32", "int64"):
            self.register_buffer(f"of_{dtype}", values.astype(dtype))
        self.register_buffer("of_uint8", values.abs().astype("uint8"))
        self.register_buffer("scalar", paddle.to_tensor(1.5))
        self.wide = self.create_parameter([4, 2], dtype="float64")

    def forward(self, x):
        stored = [buffer.astype("float32") for buffer in self.buffers()]
        return x.astype("float64") @ self.wide, x.astype("float16"), *stored


class Norms(nn.Layer):
    def __init__(self):
        super().__init__()
        self.layers = nn.LayerList(
            [
                nn.LayerNorm([3, 4]),
                nn.LayerNorm(4, weight_attr=False, bias_attr=False),
                nn.BatchNorm1D(4, data_format="NLC"),
                nn.BatchNorm1D(3, use_global_stats=False),
                nn.InstanceNorm1D(3),
                nn.GroupNorm(2, 4, data_format="NLC"),
            ]
        )

    def forward(self, cube):
        return [layer(cube) for layer in self.layers]


class Encodings(nn.Layer):
    def forward(self, x, edgy, ids):
        edges = paddle.to_tensor([-1.0, 0.5, 1.0])
        return (
            paddle.bucketize(edgy, edges),
            paddle.bucketize(edgy, edges, out_int32=True, right=True),
            paddle.searchsorted(x.abs().cumsum(1), x + 1),
            F.label_smooth(F.one_hot(ids[:, 0], 6)),
            F.sequence_mask(ids[:, 1], 5),
            ids.repeat_interleave(paddle.to_tensor([1, 0, 2, 1]), 1),
            ids.repeat_interleave(ids[:, 0] // 3 + 1, 0),
            ids.tile([2, 1]),
        )


class Activations(nn.Layer):
    def forward(self, x, edgy):
        x = x * 3
        plain = (F.relu6, F.selu, F.silu, F.swish, F.mish, F.log_sigmoid, F.hardsigmoid)
        plain += (F.hardswish, F.hardtanh, F.hardshrink, F.softshrink, F.tanhshrink, F.softsign)
        return (
            *(function(x) for function in (*plain, paddle.stanh, F.log_softmax)),
            F.relu(edgy),
            F.leaky_relu(edgy, 0.2),
            F.elu(edgy, 0.7),
            F.celu(edgy, 0.6),
            F.softplus(edgy, 2, 5),
            F.gelu(x, approximate=True),
            F.thresholded_relu(x, 0.5, 2.0),
            F.rrelu(x, training=False),
            paddle.logit(F.sigmoid(x), 0.1),
        )


class Functions(nn.Layer):
    def forward(self, x, edgy):
        names = "exp expm1 log log2 log10 log1p sqrt rsqrt square reciprocal erf sin cos tan asin"
        names += " acos atan sinh cosh tanh asinh acosh atanh"
        exact = "abs sign floor ceil trunc round isnan isinf isfinite"
        return (
            *(getattr(x, name)() for name in names.split()),
            *(getattr(edgy, name)() for name in exact.split()),
        )


class Arithmetic(nn.Layer):
    def forward(self, x, y, ids, signed):
        p, q = x > y, signed < ids
        return (
            (2 - x) / y - 1 / y,
            x.abs() ** y + x**3,
            paddle.scale(x, 2.0, 3.0, bias_after_scale=False),
            paddle.add_n([paddle.maximum(x, y), paddle.fmax(x, y.log()), paddle.atan2(x, y)]),
            paddle.lerp(paddle.minimum(x, y), paddle.fmin(x.log(), y), 0.3),
            paddle.where(p, x.clip(-0.5, 0.5), y).masked_fill(q, 3.0),
            signed // 3 * 10 + signed % (ids + 1),
            signed.clip(min=0) / 2,
            (x * 3).astype("int32"),
            (p & q) ^ (~p | (x >= 0.5)),
            paddle.logical_xor(paddle.logical_and(ids == 1, signed != 0), signed <= ids),
            paddle.logical_or(p, paddle.logical_not(q)),
        )


class Products(nn.Layer):
    def forward(self, x, y, cube):
        weight, outputs = cube[0].T, []
        if hasattr(paddle._C_ops, "linear_v2"):
            outputs.append(paddle._C_ops.linear_v2(x, cube[0], y[0, :3], True))
        return (
            paddle.matmul(x, y, transpose_x=True),
            paddle.matmul(cube, cube, transpose_y=True),
            paddle.bmm(cube, y.unsqueeze(-1)),
            paddle.dot(x, y) + paddle.mv(x, y[0]),
            paddle.addmm(x[:, :3], y, weight, beta=0.5, alpha=2.0),
            paddle.einsum("bij,bj->bi", cube, x),
            *outputs,
        )


class Reductions(nn.Layer):
    def forward(self, x, cube, signed):
        return (
            cube.sum([0, 2], keepdim=True),
            (x > 0).sum(1),
            x.var(1) + x.prod(1) + x.logsumexp(1),
            x.max(1) - x.amin(1),
            x.min() - x.amax(),
            (x > -1).all(1) ^ (x > 1).any(1),
            F.normalize(x),
            signed.argmin(0, keepdim=True, dtype="int32"),
            signed.cumsum(),
            *x.topk(2),
            signed.argsort(descending=True, stable=True),
        )


class Shapes(nn.Layer):
    def forward(self, x, cube):
        rows = paddle.shape(x)[0]
        return (
            cube.reshape([0, 2, -1]).transpose([2, 0, 1]),
            cube.reshape([rows * 6 // 3, -1]),
            x.detach().flatten().reshape(paddle.shape(x).astype("int32")).clone(),
            x[:, :1].squeeze([-1]).unsqueeze([0, -1]).expand([2, -1, 3]),
            paddle.stack([x[0].expand_as(x), x[:1].tile([rows, 1])], axis=-1),
            *paddle.split(x, [1, -1], axis=1),
            paddle.split(cube.reshape([-1, 6]), 2)[1],
            paddle.unbind(cube, 1)[2] + paddle.unstack(cube, 1)[0],
            x.flip([0]).roll(rows, 1),
            x.reshape(
                paddle.concat([paddle.shape(x).prod(keepdim=True), paddle.shape(x)[:1] % 1 + 1])
            ),
            cube.reshape([(x[0, 0] > 9).astype("int64") + 2, -1]),
            F.pad(x, [0, 0, 1, 2], value=3.0),
            F.pad(paddle.tril(cube) - paddle.triu(cube, 1), [1, 0], data_format="NCL"),
            paddle.arange(rows)[:, None] + paddle.full_like(x, 2, dtype="int64"),
            paddle.ones([rows, 4]) * paddle.linspace(-1, 1, 4) / x.shape[0],
            paddle.eye(4) * paddle.arange(0, 1, 0.25),
        )


class Indexing(nn.Layer):
    def forward(self, x, cube, signed):
        changed = x * 2
        changed[:, 1] = 0
        changed[:, 2:] = x[:, :2]
        return (
            cube[:, None, -1, ::-2],
            x[x.shape[0] // 2 :, 1:3],
            x[paddle.arange(x.shape[0]), signed[:, 0]],
            paddle.gather(x, signed[0], axis=1),
            paddle.index_select(x, signed[:, 0], axis=1),
            paddle.take_along_axis(x, signed, 1),
            paddle.index_sample(x, signed % 4),
            x[x > 0],
            x[x[:, 0] > 0],
            changed,
        )


class Ranges(nn.Layer):
    """Its outputs are compared bit for bit."""

    def forward(self, edgy):
        edges = paddle.to_tensor([-np.inf, 0, np.inf])
        return (
            paddle.bucketize(edgy, edges),
            paddle.arange(1, 1.3, 0.1, "float32"),
            paddle.arange(1, 1.3, 0.1, "float64"),
            paddle.arange(-1, 1, 0.1, "float32"),
            paddle.arange(0, 5, 1.5, "int64"),
            paddle.arange(edgy[0, 3], 2.6, 0.3, "float32"),
            paddle.linspace(-1, 1, 21),
            paddle.linspace(-0.3, 1.7, 14, "float64"),
            paddle.linspace(0, 15, 12, "int64"),
            paddle.linspace(-7, 10**9 + 1, 8, "int32"),
            paddle.linspace(3, 5, 1),
        )


class Updates(nn.Layer):
    def forward(self, x, y, signed):
        masked = x * 2
        masked[x > 0] = 0.0
        return (
            masked,
            paddle.index_put(x.T, (signed[0],), y.T, accumulate=True),
            paddle.put_along_axis(x, signed, y, 1),
            paddle.put_along_axis(x, signed[:, :3], y, 1, "add", False, broadcast=False),
            paddle.scatter(x.T, signed[0, :3], y.T),
            paddle.scatter(x.T, signed[0], y.T, overwrite=False),
        )


class Pairs(nn.Layer):
    def forward(self, x, y, cube, edgy, ids, signed):
        return (
            paddle.norm(cube, "fro", [1, 2]) + paddle.dist(x, y, 3),
            x.cumprod(1),
            F.bilinear(x[:, :3], y, paddle.stack([cube[0], -cube[0]]), y[0, :2][None]),
            F.maxout(x.reshape([-1, 4, 1, 1]), 2) + F.swiglu(x)[..., None, None],
            F.swiglu(x, y),
            paddle.isclose(edgy.roll(4, 1).flip([0]), edgy, 0.9, 0.5, equal_nan=True),
            (signed << ids * 13) ^ (signed >> ids * 13),
        )


class Unsupported(nn.Layer):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv1D(3, 2, 2)

    def forward(self, cube):
        h = self.convolution(cube)
        if h.sum() > 0:
            h = h.lgamma()
        return (
            F.max_pool1d(h, 2),
            F.max_pool1d(h, 3),
            F.pad(cube, [1, 1], "reflect", data_format="NCL"),
        )


MODELS = (Encoder, Tabular, Deep, Attention, Dtypes, Norms, Encodings, Activations, Functions)
MODELS += (Arithmetic, Products, Reductions, Shapes, Indexing, Ranges, Updates, Pairs, Unsupported)


def record(arrays):
    fields = [(name, array.dtype, array.shape) for name, array in arrays.items()]
    return np.array(tuple(arrays.values()), np.dtype(fields, align=True))


def save(kind, prefix):
    paddle.seed(0)
    with paddle.utils.unique_name.guard():
        model = kind()
    for name, parameter in model.named_parameters():  # Zeros and ones would hide mistakes.
        noise = paddle.randn(parameter.shape, parameter.dtype) / 2
        parameter.set_value(noise.abs() + 0.5 if name.endswith("_variance") else noise)
    code = kind.forward.__code__
    names = code.co_varnames[1 : code.co_argcount]
    specs = []
    for name in names:
        one, two = inputs(1)[name], inputs(2)[name]
        shape = [
            size if size == other else None
            for size, other in zip(one.shape, two.shape, strict=True)
        ]
        specs.append(paddle.static.InputSpec(shape, one.dtype.name, name))
    model.eval()
    paddle.jit.save(model, str(prefix), input_spec=specs)
    prefix.with_suffix(".pdiparams.info").unlink(missing_ok=True)  # A pickle, which is not needed.
    if kind is Unsupported:
        return
    loaded, records = paddle.jit.load(str(prefix)), {}
    loaded.eval()
    for rows in BATCH_SIZES:
        arrays = {name: inputs(rows)[name] for name in names}
        outputs = loaded(*map(paddle.to_tensor, arrays.values()))
        outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
        records[str(rows)] = record(arrays | {str(k): y.numpy() for k, y in enumerate(outputs)})
    np.savez_compressed(prefix.with_suffix(".npz"), **records)


if __name__ == "__main__":
    folder, *chosen = sys.argv[1:] or [Path(__file__).parent]
    for kind in MODELS:
        if (name := kind.__name__.lower()) in chosen or not chosen:
            save(kind, Path(folder, name))
