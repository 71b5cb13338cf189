"""From a node's sums to the traits by which it is judged. Each is scaled to lie mostly between -2 and 2."""

import numpy as np

from gpuseg.backends.constants.objects import LEAST_NODE, RELATIVE_STEPS, SHADE_STEPS, SHADE_ZERO, Traits
from gpuseg.backends.reference.maths import half_to_the, rough_log2
from gpuseg.backends.reference.nodes import Border, Inside, Tree

Array = np.ndarray


def floats(values: Array) -> Array:
    return values.astype(np.float32)


def squashed(x: Array) -> Array:
    return x / (np.abs(x) + 1)


def _octaves(x: Array) -> Array:
    return 0.4 * rough_log2(x + 0.1)


def _covariance(count: Array, first: Array, second: Array, products: Array) -> Array:
    """It first moves both quantities near their means, in whole numbers, so it is the same wherever a node lies."""
    (whole_first, rest_first), (whole_second, rest_second) = np.divmod(first, count), np.divmod(second, count)
    moved, n = products - whole_first * second - whole_second * rest_first, floats(count)
    return floats(moved) / n - (floats(rest_first) / n) * (floats(rest_second) / n)


def _deviation(count: Array, total: Array, squares: Array) -> Array:
    return np.sqrt(np.maximum(_covariance(count, total, total, squares), 0)) / SHADE_STEPS


def _likened_to_ellipse(inside: Inside, inverse_spacing: tuple[float, ...], is_volume: bool) -> tuple[Array, ...]:
    """Log2 of a node's width; and of its moments' ellipse the share that it fills, the stretch and the faces."""

    def moment(axes: str) -> Array:
        own = _covariance(inside.area, *(getattr(inside, name) for name in (*axes, axes)))
        return np.maximum(own, 0) + 1 / 12 if axes[0] == axes[1] else own  # a pixel is a box, not a point

    per_z, per_y, per_x = np.array(inverse_spacing, np.float32)
    area, yy, yx, xx = floats(inside.area), *map(moment, ("yy", "yx", "xx"))
    flat, spread = np.maximum(yy * xx - yx * yx, 1e-3), yy / (per_y * per_y) + xx / (per_x * per_x)
    if not is_volume:
        pixel = per_y * per_x
        stretch = rough_log2(0.5 * spread * pixel / np.sqrt(flat))
        return (
            0.5 * rough_log2(area / pixel),
            area / (12.566371 * np.sqrt(flat)),
            stretch,
            8 * (np.sqrt(yy) + np.sqrt(xx)),
        )
    zz, zy, zx = map(moment, ("zz", "zy", "zx"))
    solid = np.maximum(zz * flat - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx), 1e-4)
    sides = np.sqrt(np.maximum(zz * xx - zx * zx, 1e-3)) + np.sqrt(np.maximum(zz * yy - zy * zy, 1e-3))
    voxel = per_z * per_y * per_x
    stretch = rough_log2((spread + zz / (per_z * per_z)) / 3) - rough_log2(solid / (voxel * voxel)) / 3
    # The constant gives a ball the width of a disc with the same diameter.
    width = rough_log2(area / voxel) / 3 + 0.137
    return width, area / (46.832098 * np.sqrt(solid)), stretch, 31.415927 * (np.sqrt(flat) + sides)


def _border_slopes(border: Border) -> Array:
    return _octaves(floats(border.steepness) / (floats(np.maximum(border.length, 1)) * SHADE_STEPS))


def _of_light(inside: Inside, border: Border) -> dict[str, Array]:
    def within(total: Array) -> Array:
        return floats(total) / (floats(inside.area) * SHADE_STEPS)

    def along(total: Array) -> Array:
        return floats(total) / (floats(border.length) * SHADE_STEPS)

    mean, deviation = within(inside.light), _deviation(inside.area, inside.light, inside.light_squared)
    inner, outer, rim, ring = map(along, (border.inner, border.outer, border.near_inner, border.near_outer))
    on_border, beyond, step = 0.5 * (inner + outer), along(border.middle_outer), along(border.step)
    contrast = mean - 0.5 * (on_border + ring)
    scale = step + deviation + np.abs(contrast) + 0.1
    turned = np.where(contrast < 0, np.float32(-2), np.float32(2)) / scale
    a, b = within(inside.tint_a) - along(border.tint_a_outer), within(inside.tint_b) - along(border.tint_b_outer)
    # The mean root of the steepness, squared, reaches the mean steepness only where that is the same all round.
    unevenness = 32 - 16 * np.square(along(border.root_steepness)) / (along(border.steepness) + 0.01)
    return {
        "brightness": (mean - (SHADE_ZERO / SHADE_STEPS + 50)) / 32,
        "tint_a": (within(inside.tint_a) - SHADE_ZERO / SHADE_STEPS) / 16,
        "tint_b": (within(inside.tint_b) - SHADE_ZERO / SHADE_STEPS) / 16,
        "polarity": 2 * contrast / scale,
        "step": _octaves(step),
        "texture": _octaves(within(inside.steepness)),
        "deviation": _octaves(deviation),
        "texture_outside": _octaves(along(border.steepness_outer)),
        "border_slope": _border_slopes(border),
        "border_contrast": 2 * _octaves(along(border.contrast) / 32),
        "border_evenness": _octaves(np.maximum(unevenness, 0)),
        "border_deviation": _octaves(
            0.5 * _deviation(border.length, border.inner + border.outer, border.light_squared)
        ),
        "one_sided": np.where(contrast < 0, ring - rim, rim - ring) / (step + 0.01),
        "above_border": turned * (mean - on_border),
        "above_rim": turned * (mean - rim),
        "sharpness": 4 * turned * (inner - outer),
        "wide_step": squashed(turned * (along(border.middle_inner) - beyond)),
        "above_ring": turned * (mean - ring),
        "halo": 2 * squashed(turned * (ring - beyond)),
        "far_slope": 2 * squashed(turned * (beyond - along(border.far_outer))),
        "tint_step": _octaves(np.sqrt(a * a + b * b)),
        "tint_a_step": 2 * squashed(a / scale),
        "tint_b_step": 2 * squashed(b / scale),
    }


def relatives_of(tree: Tree, nodes: Array) -> tuple[Array, Array]:
    """Each node as it was at two thirds of its area, and as it will be at one and a half times."""
    areas, smaller, larger = tree.inside.area, nodes, nodes
    for _ in range(RELATIVE_STEPS):
        child, parent = tree.larger[smaller], tree.parents[larger]
        smaller = np.where(
            (3 * areas[smaller] > 2 * areas[nodes]) & (child >= 0) & (areas[child] >= LEAST_NODE), child, smaller
        )
        larger = np.where((2 * areas[larger] < 3 * areas[nodes]) & (parent >= 0), parent, larger)
    return smaller, larger


def traits_of(tree: Tree, nodes: Array, smaller: Array, larger: Array, in_walls: bool) -> Traits:
    batch, areas = tree.leaves.batch, tree.inside.area
    inside, border = Inside(*(sums[nodes] for sums in tree.inside)), Border(*(sums[nodes] for sums in tree.border))
    width, fill, stretch, ellipse_faces = _likened_to_ellipse(inside, batch.inverse_spacing, batch.is_volume)
    area, faces = floats(inside.area), floats(2 * border.length + inside.frame)
    parents, slopes = np.where(tree.parents[nodes] < 0, nodes, tree.parents[nodes]), _border_slopes(tree.border)
    # A node that has joined a far larger one tells nothing by that one's border, most of which lies far away.
    is_swallowed = (areas[larger] > 6 * inside.area) | (tree.border.length[larger] == 0)

    def rise(earlier: Array, later: Array) -> Array:
        return 2 * squashed(0.25 * (tree.altitudes[later] - tree.altitudes[earlier]))

    return Traits(
        **_of_light(inside, border),
        size=width - 4,
        smallness=4 * half_to_the(np.maximum(width - 1, 0)),
        misfit=2 * _octaves(np.maximum(16 - 16 * fill, 0)),
        elongation=2 * squashed(2 * stretch),
        raggedness=2 * squashed(4 * rough_log2(faces / ellipse_faces)),
        on_frame=2 * np.sqrt(floats(inside.frame) / faces),
        altitude=(tree.altitudes[nodes] - 28) / 8,
        wait=rise(nodes, parents),
        rise_from_smaller=rise(smaller, nodes),
        rise_to_larger=rise(nodes, larger),
        growth=2 - 2 * area / floats(areas[parents]),
        balance=np.where(tree.smaller[nodes] < 0, 0, 4 * floats(areas[tree.smaller[nodes]]) / area),
        slope_of_smaller=2 * squashed(2 * (slopes[smaller] - slopes[nodes])),
        slope_of_larger=np.where(is_swallowed, 0, 2 * squashed(2 * (slopes[larger] - slopes[nodes]))),
        in_walls=np.full_like(area, in_walls),
        in_volume=np.full_like(area, batch.is_volume),
    )
