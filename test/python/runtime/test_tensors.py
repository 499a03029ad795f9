"""Other libraries' tensors, as mocks that behave as PyTorch's, Paddle's and JAX's do."""

import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
from gpu_support import OnDevice
from reference import assert_same

import linfuse as lf
from linfuse.common import DefaultHostTarget
from linfuse.frontend import NetBuilder
from linfuse.runtime.inputs import dlpack

pytestmark = pytest.mark.shares_code

X = np.float32([1, 2.5, -3])
NEGATE = """
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.negf %x : tensor<?xf32>
  return %y : tensor<?xf32>
}"""


class Exporter:
    """`code` replaces DLPack's number for the kind of dtype."""

    is_versioned = True

    def __init__(self, array, device=dlpack.CPU, code=None):
        self.array, self.device, self.code, self.shape = array, device, code, array.shape

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, stream=None, max_version=None):
        capsule = self.array.__dlpack__(max_version=max_version if self.is_versioned else None)
        if self.code is not None:
            dlpack._opened(capsule)[0].code = self.code
        return capsule

    def __array__(self, dtype=None, copy=None):
        return self.array

    def __add__(self, other):
        raise NotImplementedError


class Jax(Exporter):
    is_versioned = False


class Torch(Exporter):
    def __init__(self, array, device=dlpack.CPU, requires_grad=False, is_negated=False):
        super().__init__(array, device)
        self.requires_grad, self.is_negated = requires_grad, is_negated

    def __dlpack__(self, **options):
        if self.requires_grad:
            raise BufferError("it requires gradients")
        return super().__dlpack__(**options)

    def __iadd__(self, other):
        raise NotImplementedError

    def detach(self):
        return Torch(self.array, self.device, is_negated=self.is_negated)

    def is_neg(self):
        return self.is_negated

    def resolve_neg(self):
        return Torch(-self.array, self.device)


class OldTorch(Torch):
    is_versioned = False


@pytest.fixture(params=[dlpack.CPU, dlpack.CUDA], ids=["host", "device"])
def device(request, monkeypatch):
    """The simulator takes the host's memory for a device's."""
    monkeypatch.setenv("LINFUSE_TARGET", "cpu" if request.param == dlpack.CPU else "cuda-sim")
    return request.param


@pytest.fixture(params=["eager", "jit", "compile", "load"])
def negate(request, target, tmp_path):
    if request.param == "load":
        lf.jit(lambda x: -x).export(tmp_path / "negate.lf", X)
        return lf.load(tmp_path / "negate.lf")
    if request.param == "compile":
        return lf.compile(NEGATE)
    return lf.negative if request.param == "eager" else lf.jit(lambda x: -x)


@lf.jit
def clear(x, other=0):
    x[:] = 0
    return other


class TestDtypes:
    def test_bfloat16_is_not_its_bits(self, device):
        x = X.astype(ml_dtypes.bfloat16)
        assert_same(np.asarray(lf.add(Exporter(x.view("u2")[::-1], device, 4), 1)), x[::-1] + x[0])

    def test_the_rows_of_a_list_are_read_alike_with_a_dtype(self):
        rows = [
            Exporter(X.astype(ml_dtypes.bfloat16).view("u2"), code=4),
            Torch(-X, is_negated=True),
        ]
        assert_same(lf.asarray(rows, dtype="float32"), np.stack([X, X]))
        assert_same(lf.jit(lambda x: x.at[:].set(rows))(np.zeros((2, 3), "f4")), np.stack([X, X]))

    @pytest.mark.parametrize(
        ("dtype", "code", "name"), [("u1", 10, "float8_e4m3fn"), ("c8", None, "complex64")]
    )
    def test_others_are_refused_by_name(self, device, dtype, code, name):
        with pytest.raises(TypeError, match=f"x cannot be read.*got {name}"):
            lf.negative(Exporter(np.ones(2, dtype), device, code))

    def test_without_a_capsule_only_a_declared_dtype_is_believed(self):
        tensor = Exporter(X.astype(">f4"))
        with pytest.raises(TypeError, match="x cannot be read"):
            lf.negative(tensor)
        tensor.dtype = tensor.array.dtype
        assert_same(lf.negative(tensor), -X)

    def test_netbuilders_own_bfloat16(self):
        builder = NetBuilder("program")
        y = builder.cast(x := builder.create_input("float32", [3], "x"), "bfloat16")
        [tensor] = builder.build().build_and_get_output(DefaultHostTarget(), [x], [X], [y])
        assert_same(lf.astype(tensor, "float32"), X)


def test_a_view_keeps_the_memory_and_then_lets_go():
    alive = weakref.ref(array := X.copy())
    view = lf.from_dlpack(Jax(array))
    del array
    gc.collect()
    assert alive() is not None
    assert not view.flags.writeable
    del view
    assert alive() is None


class TestNegativeBit:
    def test_it_is_read(self, device):
        assert_same(np.asarray(lf.add(Torch(X, device, is_negated=True), 0)), -X)

    def test_it_is_not_written(self, device):
        tensor = Torch(X.copy(), device, is_negated=True)
        for call in (lambda: lf.negative(X, out=tensor), lambda: clear(tensor)):
            with pytest.raises(ValueError, match=r"writable.*resolve_neg"):
                call()
        assert_same(tensor.array, X)

    def test_its_copy_hides_no_overlap(self, device):
        x = X.copy()
        with pytest.raises(ValueError, match="not overlap other"):
            clear(Torch(x, device), Torch(x, device, is_negated=True))


class TestGradients:
    def test_integers_need_none(self, device):
        tensor = Torch(X, device, requires_grad=True)
        assert_same(np.asarray(lf.bucketize(tensor, [0, 2])), np.int64([1, 2, 0]))
        assert_same(np.asarray(lf.jit(lambda x: x * 2 > 3)(tensor)), X > 1.5)

    @pytest.mark.cpu_only
    def test_floats_are_refused(self, negate):
        with pytest.raises(TypeError, match=r"(x|argument 0) needs gradients.*float32.*detach"):
            negate(Torch(X, requires_grad=True))

    def test_floats_are_refused_however_they_leave(self):
        tensor, builder = Torch(X, requires_grad=True), NetBuilder("program")
        y = builder.relu(x := builder.create_input("float32", [3], "x"))
        for call in (
            lambda: lf.asarray(tensor),
            lambda: lf.jit(lambda x, y: y.__setitem__(..., x))(tensor, X.copy()),
            lambda: builder.build().build_and_get_output(DefaultHostTarget(), [x], [tensor], [y]),
        ):
            with pytest.raises(TypeError, match="needs gradients"):
                call()

    def test_it_is_not_written(self, device):
        tensor = Torch(X.copy(), device, requires_grad=True)
        for call in (lambda: lf.negative(X, out=tensor), lambda: clear(tensor)):
            with pytest.raises((TypeError, ValueError), match=r"needs gradients.*detach"):
                call()
        assert_same(tensor.array, X)


class TestWriting:
    def test_a_tensor_on_the_host_is_filled_and_returned(self, negate):
        for out in (Torch(X * 0), OldTorch(X * 0), Exporter(np.zeros(6, "f4")[::2])):
            assert negate(X, out=out) is out
            assert_same(out.array, -X)

    def test_it_may_overlap_the_input(self):
        x = np.arange(999.0)
        lf.negative(Torch(x[:-1]), out=Torch(x[1:]))
        assert_same(x[1:], -np.arange(998.0))

    def test_it_takes_an_updated_argument_that_is_returned(self):
        def shift(x):
            x += 1
            return x

        out = Torch(X * 0)
        assert lf.jit(shift)(Torch(X.copy()), out=out) is out
        assert_same(out.array, X + 1)

    def test_an_unversioned_capsule_is_writable_only_from_a_mutable_tensor(self, device):
        immutable, mutable = Jax(X.copy(), device), OldTorch(X.copy(), device)
        assert_same(np.asarray(lf.negative(immutable)), -X)
        with pytest.raises(ValueError, match="out must be writable"):
            lf.negative(X, out=immutable)
        with pytest.raises((TypeError, ValueError), match=r"immutable|writable"):
            clear(immutable)
        assert_same(immutable.array, X)
        assert lf.negative(X, out=mutable) is mutable
        assert_same(mutable.array, -X)
        clear(mutable)
        assert not mutable.array.any()

    def test_the_cuda_interface_of_an_immutable_array_is_not_believed(self):
        class Immutable(OnDevice):
            __add__ = Exporter.__add__

        out = Immutable(X.copy())
        with pytest.raises(ValueError, match="out must be writable"):
            lf.jit(lf.negative, target="cuda-sim")(X, out=out)
        assert_same(out.array, X)
