"""The colour maths against published numbers and scikit-image in float64."""

import numpy as np
import pytest
from skimage import color

from gpuseg.backends import compiled, cpu
from gpuseg.backends.constants.pixels import CENTRE
from gpuseg.backends.reference import maths
from gpuseg.backends.runtime.launcher import struct
from gpuseg.image import validation


def kernel_ciede2000(p, q):
    """Each pair as two neighbouring pixels of one row, through the kernel."""
    row = np.stack([p, q], axis=-1).reshape(3, -1)
    runtime = cpu.CpuRuntime()
    batch = compiled.Batch(runtime, [validation.describe(row.T[None], colorspace="lab")])
    distances = batch.planes("float")
    batch.on_tiles("neighbour_distances", runtime.upload("float", row), CENTRE - 1, 1, distances)
    return runtime.download(distances)[1::2]


@pytest.fixture(params=[maths.ciede2000, kernel_ciede2000], ids=["numpy", "kernel"])
def ciede2000(request):
    return lambda p, q: request.param(np.float32(p).T, np.float32(q).T)


@pytest.fixture(scope="module")
def pairs():
    """Far and near colours, greys and blues."""
    rng = np.random.default_rng(0)
    rgb = rng.random((60_000, 3))
    rgb[:5000] = rgb[:5000, :1]
    rgb[5000:15000, :2] *= 0.3
    other = np.concatenate([rng.permutation(rgb)[::2], np.clip(rgb[1::2] + rng.normal(0, 0.02, (30_000, 3)), 0, 1)])
    return [np.float32(color.rgb2lab(colours)) for colours in (np.concatenate([rgb[::2], rgb[1::2]]), other)]


def test_ciede2000_gives_sharmas_34_values(ciede2000, data):
    table = np.loadtxt(data / "ciede2000" / "ciede2000_test_data.txt")
    assert len(table) == 34
    np.testing.assert_allclose(ciede2000(table[:, 2:5], table[:, 17:20]), table[:, 15], rtol=0, atol=1e-4)


def test_ciede2000_agrees_with_scikit_image(ciede2000, pairs):
    expected = color.deltaE_ciede2000(*map(np.float64, pairs))
    np.testing.assert_allclose(ciede2000(*pairs), expected, rtol=0, atol=1e-4)


def test_ciede2000_is_exactly_symmetric_and_zero_for_equal_colours(ciede2000, pairs):
    p, q = pairs
    opposite = p * np.float32([1, -1, -1])
    np.testing.assert_array_equal(ciede2000(p, q), ciede2000(q, p))
    np.testing.assert_array_equal(ciede2000(p, opposite), ciede2000(opposite, p))
    assert not ciede2000(p, p).any()


def test_the_kernel_and_numpy_give_the_same_bits(pairs):
    p, q = (colours.T for colours in pairs)
    np.testing.assert_array_equal(kernel_ciede2000(p, q), maths.ciede2000(p, q))


def test_lab_agrees_with_scikit_image():
    levels = np.random.default_rng(1).integers(0, 65536, (1, 50_000, 3)).astype(np.uint16)
    levels[0, :256] = np.arange(256)[:, None] * 257
    runtime = cpu.CpuRuntime()
    found = runtime.download(compiled.colours(compiled.Batch(runtime, [validation.describe(levels)])))
    np.testing.assert_allclose(found.reshape(3, -1).T, color.rgb2lab(levels / 65535)[0], rtol=0, atol=3e-4)


def test_the_power_of_a_half_is_accurate():
    x = np.linspace(0, 40, 100_001, dtype=np.float32)
    np.testing.assert_allclose(maths.half_to_the(x), 0.5 ** np.float64(x), rtol=5e-7)


def test_a_launch_checks_its_arguments():
    runtime = cpu.CpuRuntime()
    with pytest.raises(TypeError, match="must point at int"):
        runtime.launch("fill_indices", 1, runtime.empty("float", 4), 4)
    with pytest.raises(TypeError, match="takes 2 arguments"):
        runtime.launch("fill_indices", 1, runtime.empty("int", 4))
    with pytest.raises(KeyError, match="x"):
        struct("InverseSpacing", z=1, y=1)
