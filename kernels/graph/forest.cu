// A hierarchy on the device. A join names a merge by two leaves, one from each side. Each image's joins are in
// merge order and form a spanning forest of its leaves, so a cut is the components of its first joins.

#include "base/maths.cuh"
#include "graph/graph.cu"

struct Forest {
    const Join* joins;
    const int* join_starts;
    const int* leaf_starts;
    int images, count;
};

// Brings the joins of all images together, with no gaps.
KERNEL(256)
void pack_joins(Graph graph, int parts, const int* join_starts, Join* packed) {
    FOR_TEAMS(team, graph.images, parts) {
        const GraphState state = graph.states[team.image];
        FOR_SHARE(i, team, state.joins) packed[join_starts[team.image] + i] = graph.joins[state.first_edge + i];
    }
}

// Where each field goes in a sort key, or -1 to leave it to another pass. The join's position fills the low
// bits, which makes the sort stable.
struct KeyLayout {
    int b, a, stage, height, image;
};

// Packs the fields by which the joins are sorted into a key for each.
KERNEL(256)
void key_joins(Forest forest, KeyLayout layout, u64* keys) {
    FOR_GRID(i, forest.count) {
        const Join join = forest.joins[i];
        const int image = find_span_in(forest.leaf_starts, forest.images, join.a), first = forest.leaf_starts[image];
        const auto at = [](int value, int shift) { return shift < 0 ? 0 : u64(value) << shift; };
        keys[i] = u64(i) | at(join.b - first, layout.b) | at(join.a - first, layout.a) | at(join.stage, layout.stage) |
                  at(bits_of(join.height), layout.height) | at(image, layout.image);
    }
}

// Copies the joins in the order of their sorted keys.
KERNEL(256)
void reorder_joins(Forest forest, const u64* keys, int position_bits, Join* sorted) {
    FOR_GRID(i, forest.count) sorted[i] = forest.joins[keys[i] & ((1ull << position_bits) - 1)];
}

// Lists each join's altitude, which is its stage or its height.
KERNEL(256)
void read_altitudes(Forest forest, int from_stage, float* altitudes) {
    FOR_GRID(i, forest.count) altitudes[i] = from_stage ? float(forest.joins[i].stage) : forest.joins[i].height;
}

// Lists the heights of each image's last `count` joins, the last one first. Where it has fewer, the rest are 0.
KERNEL(256)
void read_top_heights(Forest forest, int count, float* heights) {
    FOR_GRID(i, forest.images * count) {
        const int image = i / count, join = forest.join_starts[image + 1] - 1 - i % count;
        heights[i] = join >= forest.join_starts[image] ? forest.joins[join].height : 0.0f;
    }
}

// Counts each image's joins of a height up to its limit.
KERNEL(256)
void count_joins_up_to(Forest forest, const float* limits, int* counts) {
    FOR_GRID(image, forest.images) {
        const int first = forest.join_starts[image], joins = forest.join_starts[image + 1] - first;
        // Heights are not negative, so their bits are in the same order as they are.
        const auto last_height_of = [&](int count) { return bits_of(forest.joins[first + count - 1].height); };
        counts[image] = find_span(bits_of(limits[image]), joins + 1, last_height_of);
    }
}

// Unites in `parent` the leaves of each image's first `applied` joins, less those that are `done` already, and
// flags these joins in `taken`. `done` and `taken` may be null.
KERNEL(256)
void apply_joins(Forest forest, int parts, const int* done, const int* applied, int* parent, int* taken) {
    FOR_TEAMS(team, forest.images, parts) {
        const int skipped = done ? done[team.image] : 0, first = forest.join_starts[team.image] + skipped;
        const int count = applied[team.image] - skipped;
        FOR_SHARE(i, team, count) {
            const Join later = forest.joins[first + ahead(i, count)];
            prefetch(parent + later.a), prefetch(parent + later.b);
            unite(parent, forest.joins[first + i].a, forest.joins[first + i].b);
            if (taken) taken[first + i] = 1;
        }
    }
}

// The next three kernels are one round of Borůvka's algorithm, in which components take their earliest joins.

// Finds the earliest join to another component, among each image's first `among`, for each component whose size is
// under the image's `least`. With no `sizes`, it does so for every component.
ATOMIC_KERNEL(256)
void pick_joins(Forest forest, int parts, const int* among, const int* least, const int* parent, const int* sizes,
                int* picks) {
    FOR_TEAMS(team, forest.images, parts) {
        const int first = forest.join_starts[team.image], enough = least[team.image];
        FOR_SHARE(i, team, among[team.image]) {
            const int a = parent[forest.joins[first + i].a], b = parent[forest.joins[first + i].b];
            if (a == b) continue;
            if (!sizes || sizes[a] < enough) atomic_min(picks + a, first + i);
            if (!sizes || sizes[b] < enough) atomic_min(picks + b, first + i);
        }
    }
}

// Applies the joins that were picked, and flags them in `taken`.
ATOMIC_KERNEL(256)
void take_picks(Forest forest, int leaves, int* picks, int* parent, int* taken, int* progress) {
    FOR_GRID(leaf, leaves) {
        const int pick = picks[leaf];
        if (pick == INT_LIMIT) continue;
        picks[leaf] = INT_LIMIT;
        taken[pick] = *progress = 1;
        unite(parent, forest.joins[pick].a, forest.joins[pick].b);
    }
}

// Points each leaf at its root, and moves its size there.
ATOMIC_KERNEL(256)
void settle_picks(int leaves, int* parent, int* sizes) {
    FOR_GRID(leaf, leaves) {
        const int top = find_root(parent, read_fresh(parent + leaf));
        parent[leaf] = top;
        if (!sizes || top == leaf || !sizes[leaf]) continue;
        atomic_add(sizes + top, sizes[leaf]);
        sizes[leaf] = 0;
    }
}

// Lists the taken joins, or, given the `new_leaves` that they make, the others. `taken_before` is the prefix sum
// of the flags.
KERNEL(256)
void filter_joins(Forest forest, const int* taken_before, const int* new_leaves, Join* kept) {
    FOR_GRID(i, forest.count) {
        const Join join = forest.joins[i];
        const int before = taken_before[i], taken = taken_before[i + 1] - before;
        if (!new_leaves && taken) kept[before] = join;
        if (new_leaves && !taken) kept[i - before] = {new_leaves[join.a], new_leaves[join.b], join.stage, join.height};
    }
}

// Copies the areas of the leaves that some join names. Threads that meet at a leaf store the same value.
ATOMIC_KERNEL(256)
void copy_joined_areas(Forest forest, const int* areas, int* joined) {
    FOR_GRID(i, forest.count) {
        const Join join = forest.joins[i];
        joined[join.a] = areas[join.a], joined[join.b] = areas[join.b];
    }
}

// Adds each leaf's area to that of its region in a cut.
KERNEL(256)
void sum_areas(const int* regions, const int* leaf_areas, int leaves, int* areas) {
    FOR_GRID(leaf, leaves) add_among_threads(areas + regions[leaf], leaf_areas[leaf]);
}
