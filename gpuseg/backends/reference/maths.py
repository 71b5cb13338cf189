"""kernels/base/maths.cuh and kernels/image/colour.cuh in float32 arrays, operation for operation."""

import numpy as np

Array = np.ndarray


def polynomial(x: Array, *coefficients: float | Array) -> Array:
    """Horner's rule, from the constant term up."""
    value = np.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = coefficient + x * value
    return value


def half_to_the(x: Array) -> Array:
    x = np.minimum(x, 40)
    whole = x.astype(np.int32)
    f = x - whole.astype(np.float32)
    p = polynomial(f * f, 1 - 0.693143725 * f, 0.240180135 - 0.0552973412 * f, 0.00920577534 - 0.000944893516 * f)
    return (p.view(np.int32) - (whole << 23)).view(np.float32)


def _cube_root(x: Array) -> Array:
    r = (0x54A21D2A - (x.view(np.int32).astype(np.float32) * 0.33333334).astype(np.int32)).view(np.float32)
    for _ in range(3):
        r = r + r * ((1 - (x * r) * (r * r)) * 0.33333334)
    return (x * r) * r


def _lab_curve(t: Array) -> Array:
    return np.where(t > 0.008856, _cube_root(np.maximum(t, 0.008856)), 7.787 * t + 0.13793103)


def lab_of(r: Array, g: Array, b: Array) -> Array:
    x = _lab_curve(0.43394636 * r + 0.37621387 * g + 0.18982503 * b)
    y = _lab_curve(0.212671 * r + 0.71516 * g + 0.072169 * b)
    z = _lab_curve(0.017756674 * r + 0.10946888 * g + 0.87270465 * b)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def _chroma_weight(chroma: Array) -> Array:
    t = np.maximum(chroma * 0.04, 1e-3)
    t2 = t * t
    t7 = (t2 * t2) * (t2 * t)
    return np.sqrt(t7 / (t7 + 1))


def _hue_weight(c: Array, s: Array) -> Array:
    c2, s2 = c * c - s * s, 2 * (c * s)
    c3, s3 = c2 * c - s2 * s, s2 * c + c2 * s
    c4, s4 = c2 * c2 - s2 * s2, 2 * (c2 * s2)
    first, third, fourth = (
        0.14722432 * c + 0.085 * s,
        0.318247 * c3 - 0.03344911 * s3,
        0.0907981 * c4 + 0.1782013 * s4,
    )
    return 1 - first + 0.24 * c2 + third - fourth


def _blue_rotation(c: Array, s: Array) -> Array:
    q = np.where((s >= 0) & (c > 0), 2, np.maximum(1 - (0.087155744 * c - 0.9961947 * s), 0))
    turn2 = q * polynomial(q, 2, 0.33333334, 0.08888889, 0.028571429, 0.01015873, 0.0048)
    angle = 1.0471976 * half_to_the(7.5777416 * turn2)
    return angle * polynomial(angle * angle, 1, -0.16666651, 0.008332, -0.000195)


def ciede2000(p: Array, q: Array) -> Array:
    """Between two (3, ...) arrays of L, a and b."""
    (pl, raw_pa, pb), (ql, raw_qa, qb) = p, q
    raw_chroma = 0.5 * (np.sqrt(raw_pa * raw_pa + pb * pb) + np.sqrt(raw_qa * raw_qa + qb * qb))
    stretch = 1.5 - 0.5 * _chroma_weight(raw_chroma)
    pa, qa = raw_pa * stretch, raw_qa * stretch
    pc, qc = np.sqrt(pa * pa + pb * pb), np.sqrt(qa * qa + qb * qb)
    chroma, product = 0.5 * (pc + qc), pc * qc

    dot, cross = pa * qa + pb * qb, (raw_pa * qb - pb * raw_qa) * stretch
    forwards = (cross > 0) | ((cross == 0) & ((pb > 0) | ((pb == 0) & (raw_pa > 0))))
    turn, acute = np.where(forwards, np.float32(1), np.float32(-1)), dot > 0
    hue_gap = turn * np.sqrt(2 * np.where(acute, cross * cross / np.maximum(product + dot, 1e-20), product - dot))
    x = np.where(acute, pa * qc + qa * pc, turn * (qb * pc - pb * qc))
    y = np.where(acute, pb * qc + qb * pc, turn * (pa * qc - qa * pc))
    unit = 1 / np.sqrt(x * x + y * y + 1e-30)
    c, s = x * unit, y * unit

    off_grey = np.square(0.5 * (pl + ql) - 50)
    dl = (ql - pl) / (1 + 0.015 * off_grey / np.sqrt(20 + off_grey))
    dc = (qc - pc) / (1 + 0.045 * chroma)
    dh = hue_gap / (1 + 0.015 * chroma * _hue_weight(c, s))
    return np.sqrt(dl * dl + dc * dc + dh * dh - 2 * _chroma_weight(chroma) * (dc * dh) * _blue_rotation(c, s))


def sum_in_order(terms: Array) -> Array:
    """Along the first axis, one term after another; `numpy.sum` would pair them up."""
    return np.add.accumulate(terms)[-1]


def rough_log2(x: Array) -> Array:
    bits = x.view(np.int32)
    fraction = (bits & 0x7FFFFF).astype(np.float32) * 2**-23
    return ((bits >> 23) - 127).astype(np.float32) + fraction * (1.346607 - 0.346607 * fraction)
