// From a node's sums to the traits by which it is judged. gpuseg/backends/reference/traits.py explains each.
#include "objects/nodes.cu"

// The nodes that are judged, each with a row of inputs: its `Traits`, its `Relations`, and its first COMPARED traits
// against the crowd's.
struct Candidates {
    const int* before;  // how many come before each node
    int* nodes;
    int* relatives;  // for each, its smaller self and its larger self
    float* inputs;
    int count;
};

DEVICE float* inputs_of(Candidates candidates, int row) { return candidates.inputs + i64(row) * SECOND_INPUTS; }

DEVICE float squashed(float x) { return x / (magnitude(x) + 1.0f); }
DEVICE float octaves(float x) { return 0.4f * rough_log2(x + 0.1f); }

// Of two quantities, from the sums of each and of their product. It first moves them near their means, in whole
// numbers, so the result is the same wherever a node lies.
DEVICE float covariance(i64 count, i64 first, i64 second, i64 products) {
    const i64 whole_first = first / count, whole_second = second / count;
    const i64 rest_first = first - whole_first * count, rest_second = second - whole_second * count;
    const i64 moved = u64(products) - u64(whole_first) * u64(second) - u64(whole_second) * u64(rest_first);
    const float n = float(count);
    return float(moved) / n - (float(rest_first) / n) * (float(rest_second) / n);
}

DEVICE float deviation_of(i64 count, i64 sum, i64 squares) {
    return root(at_least(covariance(count, sum, sum, squares), 0.0f)) / SHADE_STEPS;
}

// A node against the ellipse or the ellipsoid that has its moments.
struct Likeness {
    float size, fill, elongation, faces;
};

DEVICE Likeness liken_to_ellipse(const Inside& in, InverseSpacing sharp, int is_volume) {
    const auto moment = [&](int a, int b, int product) {
        const float own = covariance(in.area, in.places[a], in.places[b], in.products[product]);
        return a == b ? at_least(own, 0.0f) + 1.0f / 12 : own;  // a pixel is a box, not a point
    };
    const float area = float(in.area), yy = moment(1, 1, 3), yx = moment(1, 2, 4), xx = moment(2, 2, 5);
    const float flat = at_least(yy * xx - yx * yx, 1e-3f), spread = yy / square(sharp.y) + xx / square(sharp.x);
    if (!is_volume) {
        const float pixel = sharp.y * sharp.x;
        return {0.5f * rough_log2(area / pixel), area / (12.566371f * root(flat)),
                rough_log2(0.5f * spread * pixel / root(flat)), 8.0f * (root(yy) + root(xx))};
    }
    const float zz = moment(0, 0, 0), zy = moment(0, 1, 1), zx = moment(0, 2, 2);
    const float solid = at_least(zz * flat - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx), 1e-4f);
    const float sides = root(at_least(zz * xx - zx * zx, 1e-3f)) + root(at_least(zz * yy - zy * zy, 1e-3f));
    const float voxel = sharp.z * sharp.y * sharp.x;
    return {rough_log2(area / voxel) / 3.0f + 0.137f, area / (46.832098f * root(solid)),
            rough_log2((spread + zz / square(sharp.z)) / 3.0f) - rough_log2(solid / square(voxel)) / 3.0f,
            31.415927f * (root(flat) + sides)};
}

DEVICE float border_slope_of(const Border& border) {
    return octaves(float(border.steepness) / (float(greater(border.length, 1ll)) * SHADE_STEPS));
}

DEVICE void describe_light(const Inside& in, const Border& border, Traits& traits) {
    const i64 pairs = border.length;
    const auto inside = [&](i64 sum) { return float(sum) / (float(in.area) * SHADE_STEPS); };
    const auto along = [&](i64 sum) { return float(sum) / (float(pairs) * SHADE_STEPS); };
    const float mean = inside(in.light), deviation = deviation_of(in.area, in.light, in.light_squared);
    const float inner = along(border.inner), outer = along(border.outer), on_border = 0.5f * (inner + outer);
    const float rim = along(border.near_inner), ring = along(border.near_outer), beyond = along(border.middle_outer);
    const float step = along(border.step), contrast = mean - 0.5f * (on_border + ring);
    const float scale = step + deviation + magnitude(contrast) + 0.1f, turned = (contrast < 0.0f ? -2.0f : 2.0f) / scale;
    const float a = inside(in.tint_a) - along(border.tint_a_outer), b = inside(in.tint_b) - along(border.tint_b_outer);
    traits.brightness = (mean - (SHADE_ZERO / SHADE_STEPS + 50.0f)) / 32.0f;
    traits.tint_a = (inside(in.tint_a) - SHADE_ZERO / SHADE_STEPS) / 16.0f;
    traits.tint_b = (inside(in.tint_b) - SHADE_ZERO / SHADE_STEPS) / 16.0f;
    traits.polarity = 2.0f * contrast / scale;
    traits.step = octaves(step);
    traits.texture = octaves(inside(in.steepness));
    traits.deviation = octaves(deviation);
    traits.texture_outside = octaves(along(border.steepness_outer));
    traits.border_slope = border_slope_of(border);
    traits.border_contrast = 2.0f * octaves(along(border.contrast) / 32.0f);
    traits.border_evenness = octaves(at_least(32.0f - 16.0f * square(along(border.root_steepness)) /
                                                          (along(border.steepness) + 0.01f), 0.0f));
    traits.border_deviation = octaves(0.5f * deviation_of(pairs, border.inner + border.outer, border.light_squared));
    traits.one_sided = (contrast < 0.0f ? ring - rim : rim - ring) / (step + 0.01f);
    traits.above_border = turned * (mean - on_border);
    traits.above_rim = turned * (mean - rim);
    traits.sharpness = 4.0f * turned * (inner - outer);
    traits.wide_step = squashed(turned * (along(border.middle_inner) - beyond));
    traits.above_ring = turned * (mean - ring);
    traits.halo = 2.0f * squashed(turned * (ring - beyond));
    traits.far_slope = 2.0f * squashed(turned * (beyond - along(border.far_outer)));
    traits.tint_step = octaves(root(a * a + b * b));
    traits.tint_a_step = 2.0f * squashed(a / scale);
    traits.tint_b_step = 2.0f * squashed(b / scale);
}

// Makes each candidate's `Traits`, and finds its relatives.
KERNEL(256)
void describe_nodes(Tree tree, const Border* borders, InverseSpacing inverse_spacing, int in_walls, Candidates candidates) {
    FOR_GRID(index, tree.count) {
        const int row = candidates.before[index];
        if (candidates.before[index + 1] == row) continue;
        const Node node = tree.nodes[index];
        const Inside& in = tree.insides[index];
        const auto area_of = [&](int other) { return tree.insides[other].area; };
        int smaller = index, larger = index;
        for (int steps = 0; steps < RELATIVE_STEPS && 3 * area_of(smaller) > 2 * in.area; ++steps) {
            const int next = tree.nodes[smaller].larger;
            if (next < 0 || area_of(next) < LEAST_NODE) break;
            smaller = next;
        }
        for (int steps = 0; steps < RELATIVE_STEPS && 2 * area_of(larger) < 3 * in.area; ++steps) {
            if (tree.nodes[larger].parent < 0) break;
            larger = tree.nodes[larger].parent;
        }
        candidates.nodes[row] = index;
        candidates.relatives[2 * row] = smaller, candidates.relatives[2 * row + 1] = larger;

        Traits traits;
        describe_light(in, borders[index], traits);
        const Likeness likeness = liken_to_ellipse(in, inverse_spacing, tree.is_volume);
        const float area = float(in.area), faces = float(2 * borders[index].length + in.frame);
        traits.size = likeness.size - 4.0f;
        traits.smallness = 4.0f * half_to_the(at_least(likeness.size - 1.0f, 0.0f));
        traits.misfit = 2.0f * octaves(at_least(16.0f - 16.0f * likeness.fill, 0.0f));
        traits.elongation = 2.0f * squashed(2.0f * likeness.elongation);
        traits.raggedness = 2.0f * squashed(4.0f * rough_log2(faces / likeness.faces));
        traits.on_frame = 2.0f * root(float(in.frame) / faces);

        const int parent = node.parent < 0 ? index : node.parent;
        const auto rise = [&](int from, int to) {
            return 2.0f * squashed(0.25f * (tree.nodes[to].altitude - tree.nodes[from].altitude));
        };
        traits.altitude = (node.altitude - 28.0f) / 8.0f;
        traits.wait = rise(index, parent);
        traits.rise_from_smaller = rise(smaller, index);
        traits.rise_to_larger = rise(index, larger);
        traits.growth = 2.0f - 2.0f * area / float(area_of(parent));
        traits.balance = node.smaller < 0 ? 0.0f : 4.0f * float(area_of(node.smaller)) / area;
        traits.slope_of_smaller = 2.0f * squashed(2.0f * (border_slope_of(borders[smaller]) - traits.border_slope));
        // A node that has joined a far larger one tells nothing by that one's border, most of which lies far away.
        const float of_larger = 2.0f * squashed(2.0f * (border_slope_of(borders[larger]) - traits.border_slope));
        traits.slope_of_larger = (area_of(larger) > 6 * in.area) | !borders[larger].length ? 0.0f : of_larger;
        traits.in_walls = float(in_walls), traits.in_volume = float(tree.is_volume);
        *(Traits*)inputs_of(candidates, row) = traits;
    }
}
