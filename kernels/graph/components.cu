// Connected components by union-find. A root is its component's smallest index, so numbering the roots in
// order numbers the components in raster order. Masked pixels have the parent -1.

#include "base/arrays.cu"
#include "base/flagged.cuh"
#include "base/maths.cuh"

// It halves the path that it walks, which is safe under races, since any ancestor will do as a parent. But where other
// threads are pointing nodes at their roots, a late store must not undo that, so by default parents only ever fall.
template <bool ONLY_FALLING = true>
DEVICE int find_root(int* parent, int node) {
    for (int above; (above = read_fresh(parent + node)) != node;) {
        const int higher = read_fresh(parent + above);
        if (higher != above && ONLY_FALLING) min_among_threads(parent + node, higher);
        if (higher != above && !ONLY_FALLING) *(volatile int*)(parent + node) = higher;
        node = higher;
    }
    return node;
}

DEVICE void unite(int* parent, int a, int b) {
    if constexpr (!ON_GPU) {
        // A few hops nearly always do, and spare a CPU the loops' branches. The lower node need not be a root.
        UNROLL for (int hop = 0; hop < 3; ++hop) a = read_fresh(parent + a), b = read_fresh(parent + b);
        const int low = lesser(a, b), high = greater(a, b);
        if (opaque((low == high) | (swap_if_among_threads(parent + high, high, low) == high))) return;
    }
    for (;;) {
        a = find_root<false>(parent, a);
        b = find_root<false>(parent, b);
        const int low = lesser(a, b), high = greater(a, b);
        if (low == high || swap_if_among_threads(parent + high, high, low) == high) return;
    }
}

// Starts the union-find of pixels. `choices` holds the directions that each pixel chose, and two pixels are linked
// if either chose the other, or with `mutual` if both did. Of a pixel's links in the `earlier` directions, the first
// becomes its parent and `rest` gets the others.
KERNEL(256)
void seed_components(Batch batch, const u32* choices, u32 earlier, int mutual, int* parent, u16* rest) {
    SHARED int to_parent[TILE_HEIGHT * TILE_WIDTH];  // an offset, which is 0 until the first link
    SHARED u16 others[TILE_HEIGHT * TILE_WIDTH];
    FOR_TILES(tile, batch) {
        FOR_PIXELS(pixel, row, column, tile)
            to_parent[row * TILE_WIDTH + column] = others[row * TILE_WIDTH + column] = 0;
        FOR_DIRECTIONS(direction, earlier) {
            const Tile part = having_neighbours(tile, direction);
            const int offset = offset_of(tile.image, direction), back = opposite(direction);
            const int corner = (part.y - tile.y) * TILE_WIDTH + part.x - tile.x;
            barrier();
            FOR_PIXELS(pixel, row, column, part) {
                const int votes = (choices[pixel] >> direction & 1) + (choices[pixel + offset] >> back & 1);
                const int cell = corner + row * TILE_WIDTH + column, so_far = to_parent[cell];
                to_parent[cell] = (votes > mutual) & !so_far ? offset : so_far;
                others[cell] |= (votes > mutual) & (so_far != 0) ? 1 << direction : 0;
            }
        }
        barrier();
        FOR_PIXELS(pixel, row, column, tile) {
            parent[pixel] = (pixel + to_parent[row * TILE_WIDTH + column]) | (batch.valid[pixel] - 1);
            rest[pixel] = others[row * TILE_WIDTH + column];
        }
    }
}

// Unites the pixels along the links that `seed_components` left over.
KERNEL(256)
void unite_pixels(Batch batch, const u16* rest, int* parent) {
    FOR_TILES(tile, batch)
        visit_flagged(
            tile, [&](int pixel, int, int) { return rest[pixel] != 0; },
            [&](int pixel) {
                FOR_DIRECTIONS(direction, rest[pixel]) unite(parent, pixel, pixel + offset_of(tile.image, direction));
            });
}

// Points every node at its root, and counts the roots of each chunk.
KERNEL(256)
void flatten_components(int* parent, int count, int* totals) {
    FOR_CHUNKS(chunk, count) {
        int roots = 0;
        FOR_THREADS(i, chunk_length(chunk, count)) {
            const int node = chunk * SCAN_CHUNK + i;
            int top = read_fresh(parent + node);
            if (top < 0) continue;
            // Earlier nodes are mostly flat already, so this hop nearly always lands on the root.
            top = find_root(parent, read_fresh(parent + top));
            parent[node] = top;
            roots += top == node;
        }
        roots = block_sum(roots);
        if (is_first_thread()) totals[chunk] = roots;
    }
}

// Counts the roots before each node, and at `count` all of them. `before` has that count for each chunk.
KERNEL(256)
void rank_roots(const int* parent, int count, const int* before, int* roots_before) {
    FOR_CHUNKS(chunk, count + 1)
        sum_chunk(parent, count, chunk, before[chunk], [](int node, int above) { return above == node; }, roots_before);
}

// For one thread alone, this does the work of the two kernels above and of `relabel` in one pass, since each node's
// parent has its number by then.
ATOMIC_KERNEL(32)
void number_in_order(int* parent, int count, int* roots_before) {
    if (!is_first_thread()) return;
    int roots = 0;
    for (int node = 0; node < count; ++node) {
        const int above = parent[node];
        parent[node] = roots_before[node] = roots;  // which a root then reads as its own
        parent[node] = parent[greater(above, 0)] | above >> 31;  // a masked pixel stays -1
        roots += above == node;
    }
    roots_before[count] = roots;
}

// Makes out[i] = table[labels[i]], where -1 stays -1. `out` may be `labels`.
KERNEL(256)
void relabel(const int* labels, int count, const int* table, int* out) {
    FOR_GRID(i, count) out[i] = labels[i] < 0 ? -1 : table[labels[i]];
}

// Makes the caller's labels, 1..n in each image and 0 where masked, from batch-wide ones. `table` may be null; the
// spare element before it is read for masked pixels.
KERNEL(256)
void paint(Batch batch, const int* labels, const int* table, const int* starts, int* out) {
    FOR_TILES(tile, batch) {
        const int zero = starts[tile.index] - 1;
        if (table) {
            FOR_PIXELS(pixel, row, column, tile) out[pixel] = choose(labels[pixel] < 0, 0, table[labels[pixel]] - zero);
        } else {
            FOR_PIXELS(pixel, row, column, tile) out[pixel] = choose(labels[pixel] < 0, 0, labels[pixel] - zero);
        }
    }
}

// Turns the caller's labels into batch-wide ones, in place: the reverse of `paint`.
KERNEL(256)
void unpaint(Batch batch, const int* starts, int* labels) {
    FOR_TILES(tile, batch) {
        const int zero = starts[tile.index] - 1;
        FOR_PIXELS(pixel, row, column, tile) labels[pixel] = labels[pixel] ? labels[pixel] + zero : -1;
    }
}

// Makes the `choices` by which each unmasked pixel links to its earlier neighbours of the same label.
KERNEL(256)
void choose_same_label(Batch batch, const int* labels, u32 earlier, u32* choices) {
    FOR_TILES(tile, batch) {
        FOR_PIXELS(pixel, row, column, tile) choices[pixel] = 0;
        FOR_DIRECTIONS(direction, earlier) {
            const Tile part = having_neighbours(tile, direction);
            const int offset = offset_of(tile.image, direction);
            barrier();
            FOR_PIXELS(pixel, row, column, part) {
                const int usable = batch.valid[pixel] & batch.valid[pixel + offset];
                choices[pixel] |= (usable & (labels[pixel] == labels[pixel + offset])) << direction;
            }
        }
    }
}
