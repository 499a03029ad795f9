"""Draws programs that mix NumPy's own functions, such as `np.median`, with linfuse's operators.

A form is a call. Each `{field}` in it is one of `CHOICES`, or else a method of `Fields`, which
gives an operand for the value `v`. A field stands for the same thing throughout a call.
"""

import re

from reference import INTEGERS

from .drawing import FIXED_SIZES, FREE_SIZES
from .oracle import require
from .traced import Traced

FORMS = {
    # By the oracle's rule for them.
    "exactly": """
        {exact}.accumulate({v}, {axis}); {exact}.reduceat({v}, {starts}, {axis})
        {exact}.reduce({v}, {axis}, keepdims={flag}); {exact}.at({v}, {rows}, {updates})
        {exact}.reduce({v}, {axis}, initial=1, where={mask})
        {wrapping}.accumulate({integers}, {axis}); {wrapping}.reduceat({integers}, {starts}, {axis})
        {wrapping}.reduce({integers}, {axes}); {wrapping}.at({integers}, {rows}, True)
        nancumprod({integers}, {axes}); nanprod({integers}, {axes})
        prod({integers}, {axis}, where={mask}, initial=2); {logical}({v}, {axes}, where={mask})
        place({v}, {mask}, {values}); setitem({v}, {mask}, 1); setitem({v}, {rows}, {updates})
        put_along_axis({v}, {along}, 1, {axis}); take({v}, {picks}, {axis}, mode={wrap})
        delete({v}, {few}, {axis}); insert({v}, {few}, 1, {axis})
        choose({wild}, [{v}, {twin}], mode={wrap})
        ravel_multi_index(({wild}, {wild}[::-1]), (5, 7), {wrap}, {order})
        unravel_index({cells}, {v}.shape, {order}); windows({v}, {width}, {axis})
        array_split({v}, 3, {axis}); {split}({v}, [1, 3]); dstack([{v}, {twin}]); atleast_3d({v})
        rot90({v}, {few}, (-1, 0)); resize({v}, ({width}, 9)); diagflat({row}[:9], {few})
        ravel({v}, {order}); pad({v}, (1, 2), constant_values=(1, 0))
        concatenate([{v}, {twin}], dtype='float64'); linalg.diagonal({v}, offset={few})
        linalg.matrix_transpose({v}); linalg.outer({row}, {values}); kron({v}, {values})
        linalg.cross({integers}[..., :3], {integers}[..., -3:]); vander({integers}, 4, {flag})
        polyval({integers}[:3], {integers}); ediff1d({v}); array_equiv({v}, np.flip({v}))
        array_equal({v}, np.flip({v}), True); isposinf({v}); isneginf({v}); fix({v}); modf({v})
        heaviside({v}, {twin}); unpackbits({bytes}, {axes}); {triangle}({matrix}[:40, :40], {few})
        diag_indices_from({matrix}[:3, :3]); ix_({wild}, {cells}); iscomplexobj({v}); isrealobj({v})
        r_({v}, {twin}); r_({few}, {row}, slice({width}), {values}); c_({v}, {mask}, {twin})
        cross({v}[..., :3], {twin}[..., -3:]); cross({v}[:3], {twin}[-3:], axis=0)
        unwrap({integers}, axis={axis}, period={width}); power.reduce({integers} % 4, {axis})
        insert({v}, {rows}, {updates}, 0); delete({v}, slice({few}, None, {width}), {axis})
        ediff1d({v}, {values}, {row}[:1]); polyval({values}[:5], {v}); vander({row}, {width})
        reshape({v}, {v}.shape[::-1], order='F'); unpackbits({bytes}, {axis}, {few}, 'little')
        piecewise({v}, [{mask}], [np.square, 1]); piecewise({v}, [{mask}, {v} > 2], [0, np.flip])
        packbits({integers}, {axes}); packbits({mask}, {axis}, 'little')
    """,
    "ordered": """
        {extremum}.accumulate({v}, {axis}); {extremum}.reduceat({v}, {starts}, {axis})
        {extremum}.accumulate({row}); {extremum}.at({v}, {rows}, {updates})
        {extremum}.reduce({v}, {axis}, initial=1, where={mask}); nanmax({v}, {axes})
        min({v}, {axis}, initial=1, where={mask}); nanargmax({v}, {axes}); nanargmin({v}, {axes})
        sort({v}, {axes}); argsort({v}, {axes}, stable=True); lexsort(({v}, {twin}), {axis})
        partition({v}, {kth}); argpartition({v}, {kth}); pad({v}, (2, 1), 'maximum')
        isin({v}, {members}, invert={flag}); isin({members}, {v})
        {quantile}({v}, {fractions}, {axes}, method={picking}); median({v}, {axes})
        histogram({v}, {bins})[0]; histogram({v}, {bins}, (-3, 5.3))[0]
        histogram2d({row}, {row}[::-1], (3, {width}), [(-2, 5), (0, 4)])[0]
        histogramdd([{row}, {row}[::-1], {row}], 2, [(-2, 5)] * 3)[0]
        histogram({v}, {bins}, weights={masses})[0]; histogram({v}, {bins}, (-3, 5.3), True)[0]
        histogram({v}, [-3, 0, 1, 2.5], weights={masses})[0]; isin({v}, [0, 1, 3, {width}])
        histogram2d({row}, {row}[::-1], {width}, weights={masses}.ravel())[0]
        histogramdd([{row}], {bins}, [(-2, 5)], {flag}, {masses}.ravel())[0]
        quantile({v}, {fractions}, {axes}, method='inverted_cdf', weights={masses} + 1)
        top_k({v}, {width}, {axis}, {end}); nanmin({v}, {axis}, initial=1, where={mask})
    """,
    "selected": """
        compress({keeps}, {v}, {axis}); extract({mask}, {v}); nonzero({mask}); argwhere({v})
        delete({v}, {keeps}, {axis}); delete({v}, {starts}, {axis}); extract({mask}, {twin})
        unique({v}); unique({v}, {flag}, True, True); unique({v}, return_counts=True)
        unique({integers}, True, True, True, axis={axis}); {set_operation}({v}, {members})
        intersect1d({v}, {members}, return_indices=True); histogram({v}, {bin_rule})[0]
        trim_zeros({row}, {sides})
    """,
    "summed": """
        add.accumulate({v}, {axis}); add.reduceat({v}, {starts}, {axis}); nancumsum({v}, {axes})
        add.reduce({v}, {axes}, where={mask}); nansum({v}, {axis}, where={mask})
        convolve({row}, {taps}, {mode}); correlate({row}, {taps}, {mode}); vdot({v}, {twin})
        correlate({taps}, {row}, {mode}); linalg.vecdot({v}, {twin}, axis={axis}); linalg.trace({v})
        linalg.matmul({v}, {factor}); linalg.tensordot({v}, {factor}, axes=1)
    """,
    "averaged": """
        nanmedian({v}, {axes}, keepdims={flag})
        {quantile}({v}, {fractions}, {axes}, method={blending}); histogram_bin_edges({v}, {bins})
        nanstd({v}, {axes}); std({v}, {axis}, where={mask}); nanmean({v}, {axes}, where={mask})
        average({v}, {axis}, {weights}); gradient({v}, 0.5, axis={axis}, edge_order=2)
        interp({v}, [-3, 0, 1, 2.5], [1, -2, 0.5, 3]); interp({grid}, np.arange(9), {row}[:9])
        pad({v}, 1, 'mean', stat_length=2); sinc({v}); gradient({v}, {places}, axis={axis})
        interp({v}, [-3, 0, 1, 2.5], [1, -2, 0.5, 3], 4, -4); average({v}, {axes}, keepdims={flag})
        geomspace({number}, {number} / 5, {width}, {flag})
    """,
    "squared": """
        nanvar({v}, {axes}, ddof=1); var({v}, {axes}, where={mask}); cov({matrix}[:9], bias={flag})
        cov({matrix}[:, :9], rowvar=False); cov({row}, {twin}.ravel(), fweights={counts})
    """,
    "correlated": """
        corrcoef({matrix}[:9]); corrcoef(np.transpose({matrix})[:9]); corrcoef({row}, {row}[::-1])
    """,
    "powered": """
        float_power({v}, {twin}); float_power({v}, {few}); logspace(0, {row}[0], 3, {flag}, 2.0)
        logspace({row}[0], {row}[-1], {width})
    """,
    "totalled": """
        linalg.norm({v}, {norm}, {axis}); linalg.vector_norm({v}); trapezoid({v}, axis={axis})
        linalg.matrix_norm({v}); linalg.matrix_norm({v}, ord=1); unwrap({doubles}, axis={axis})
        trapezoid({v}, {places}, axis={axis})
    """,
}

CHOICES = {
    "exact": "subtract floor_divide logical_and logical_or logical_xor not_equal".split(),
    "wrapping": "add add multiply bitwise_and bitwise_or bitwise_xor".split(),
    "extremum": "maximum minimum fmax fmin".split(),
    "logical": ["all", "any"],
    "quantile": "quantile nanquantile percentile nanpercentile".split(),
    "set_operation": "union1d intersect1d setdiff1d setxor1d".split(),
    "split": "hsplit vsplit dsplit".split(),
    "triangle": ["triu_indices_from", "tril_indices_from"],
    "picking": [*map(repr, "lower higher nearest inverted_cdf closest_observation".split())],
    "blending": [*map(repr, "linear linear midpoint hazen weibull median_unbiased".split())],
    "mode": ["'full'", "'same'", "'valid'"],
    "wrap": ["'wrap'", "'clip'"],
    "order": ["'C'", "'F'"],
    "fractions": [0.5, 0.01, 1, [0.25, 0.75], [k / 16 for k in range(17)]],
    "norm": [None, 1, 2, "np.inf"],
    "sides": ["'fb'", "'f'", "'b'"],
    "end": ["'largest'", "'smallest'"],
    "bin_rule": ["'sqrt'", "'sturges'", "'rice'"],
    "flag": [False, True],
    "few": [0, 1, -1, 2],
    "kth": [0, 1, -1, -2, 5, -10, 40],
    "width": [2, 3, 1, 8, 17],
    "bins": [3, 1, 10, 64, 300, 5000],
}

LENGTHS = [3, 1, 2, 5, 6, 7, 12, 13, 16, 33, 64, 65, 300]
"""Of second operands: around the counts of members, taps and segments at which the code changes."""

_CALLS = [
    (rule, form.strip())
    for rule, forms in FORMS.items()
    for form in re.split("[;\n]", forms.strip())
]
_CALLS += [call for call in _CALLS if call[0] != "exactly" or "." in call[1].partition("(")[0]]
"""Those with code of their own come twice as often as those that only rearrange."""


class Fields:
    """Of one call. Each is drawn when it is first asked for."""

    def __init__(self, draft, v):
        self._draft, self._drawn = draft, {"v": v}

    def __getitem__(self, field):
        if field not in self._drawn:
            is_choice = field in CHOICES
            drawn = self._draft.pick(CHOICES[field]) if is_choice else getattr(self, field)()
            self._drawn[field] = drawn
        return self._drawn[field]

    def _new(self, shape, dtype=None, fill=None, **options):
        dtype = dtype or self._draft.values[self["v"]].dtype
        return self._draft.input(shape.format_map(self), dtype, fill, **options)

    def _length(self):
        return self._draft.pick([*LENGTHS, *[self._draft.size()] * 6])

    def _across(self):
        """The shape of what one position along the axis selects."""
        return "{v}.shape[:{axis}] + {v}.shape[{axis}:][1:]".format_map(self)

    def _as(self, dtype):
        return self._draft.call("astype", self["v"], repr(dtype))

    def axis(self):
        return self._draft.axis(self["v"])

    def axes(self):
        return None if self._draft.chance(40) else self["axis"]

    # Other forms of `v`.

    def row(self):
        return self._draft.call("reshape", self["v"], (-1,))

    def matrix(self):
        require(self._draft.values[self["v"]].ndim == 2)
        return self["v"]

    def integers(self):
        is_whole = self._draft.values[self["v"]].dtype.kind in "biu"
        return self["v"] if is_whole else self._as(self._draft.pick(INTEGERS).name)

    def bytes(self):
        return self._as("uint8")

    def doubles(self):
        return self._as("float64")

    def mask(self):
        if self._draft.chance(50):
            return self._new("{v}.shape", "bool")
        return self._draft.call(
            self._draft.pick(["greater", "not_equal"]), self["v"], self["few"] % 3
        )

    # New inputs.

    def twin(self):
        return self._new("{v}.shape")

    def values(self):
        return self._new(f"({self._draft.pick(FIXED_SIZES)},)")

    def number(self):
        return self._new("()", "float64", "smooth")

    def taps(self):
        return self._new(f"({self._draft.pick(LENGTHS)},)", self._draft.dtype(self["v"]))

    def members(self):
        return self._new(f"({self._length()},)", self._draft.dtype(self["v"]))

    def keeps(self):
        return self._new("({v}.shape[{axis}],)", "bool")

    def weights(self):
        return self._new("({v}.shape[{axis}],)", "float64", "below", bound=4)

    def masses(self):
        """Small and whole, so that their sums are exact in any order."""
        dtype = self._draft.pick(["float64", "float32", "int64"])
        return self._new("{v}.shape", dtype, "below", bound=4)

    def counts(self):
        return self._new("({v}.size,)", "int64", "below", bound=4)

    def factor(self):
        shape = f"({{v}}.shape[-1], {self._draft.size()})"
        return self._new(shape, selects=f"{self['v']}.shape[:-1]")

    def places(self):
        """Rising, by uneven steps."""
        return self._draft.call("cumulative_sum", "{weights} / 4 + 0.5".format_map(self), axis=0)

    def grid(self):
        return self._new(f"({self._length()},)", "float64", "smooth")

    def updates(self):
        return self._new("(*{rows}.shape, *{v}.shape[1:])")

    def rows(self):
        return self._draft.positions([self._length()], "{v}.shape[0]".format_map(self))

    def along(self):
        return self._new("{v}.shape", "int64", "within", bound="{v}.shape[{axis}]".format_map(self))

    def wild(self):
        return self._new("({v}.shape[-1],)", "int32", "around", bound=7)

    def picks(self):
        return self._new("({v}.shape[-1],)", "int32", "around", bound=7, selects=self._across())

    def cells(self):
        return self._new(f"({self._length()},)", "int64", "below", bound=f"{self['v']}.size")

    def starts(self):
        fill, bound = self._draft.pick(["rising", "below"]), "{v}.shape[{axis}]".format_map(self)
        count = self._length() if fill == "rising" else self._draft.pick(LENGTHS)
        return self._new(f"({count},)", "int64", fill, bound=bound, selects=self._across())


class Everyday(Traced):
    def start(self):
        shape = [f"n{k}" for k in self.shuffled(range(FREE_SIZES))[: self.pick([1, 1, 2, 2, 3])]]
        return self.input(shape, self.dtype())

    def input(self, shape, dtype, fill=None, **options):
        fill = fill or self.pick(["small", "mixed", "smooth", "skewed", "ascending"])
        return super().input(shape, dtype, fill, **options)

    def numpy(self, v):
        rule, form = self.pick(_CALLS)
        name, _, rest = form.format_map(Fields(self, v)).partition("(")
        arguments, _, part = rest.rpartition(")")
        result = self.define("v", f"xp.{rule}({name!r}, {arguments}){part}")
        if isinstance(parts := self.values[result], tuple):
            *others, result = self.shuffled(
                [self.define("v", f"{result}[{k}]") for k in range(len(parts))]
            )
            self.steps += others
        require(self.values[result].ndim <= 5)
        return result

    STEPS = (*[numpy] * 70, *[Traced.by_data, Traced.order] * 2, *Traced.STEPS)
