// Building the region graph from a plane of labels: each two regions that touch become one edge.

#include "graph/graph.cu"

// A pair of pixels on the boundary between two regions, and the first slot to try for that.
struct Crossing {
    int a, b;  // a < b
    int cue, slot;
};

// Whether a slot holds the crossing's boundary, which is entered there if the slot is empty.
DEVICE bool takes(Boundary* slot, Crossing crossing) {
    const u64 witness = u64(u32(crossing.a)) << 32 | u32(crossing.b);
    const u64 found = swap_if_among_threads(&slot->witness, 0ull, witness);
    return lesser(found, found ^ witness) == 0;  // empty or equal, with no branch
}

DEVICE Boundary* find_or_enter(Boundary* table, GraphState state, u32 spread, Crossing crossing) {
    if (takes(table + crossing.slot, crossing)) return table + crossing.slot;
    Probe probe = first_probe(state, spread, state.capacity, crossing.a, crossing.b);
    do probe = next_probe(probe);
    while (!takes(table + probe.slot, crossing));
    return table + probe.slot;
}

DEVICE void add_crossing_if(bool wanted, Boundary* boundary, Crossing crossing, int measure) {
    if (measure >= LENGTH) add_among_threads_if(wanted, &boundary->length, 1ll);
    if (measure > LENGTH) add_among_threads_if(wanted, &boundary->cue, i64(crossing.cue));
}

// A boundary has about four pairs of pixels, nearly all in one tile. So a GPU's block first adds up its tile's pairs
// in this small hash table in shared memory, and then makes the global atomics once for each boundary.
struct TileBoundaries {
    static constexpr int SLOT_BITS = 10, SLOTS = 1 << SLOT_BITS, TRIES = 8;
    u64 witnesses[SLOTS];  // 0 in an empty slot
    // The cues are summed in halves of 16 bits, since shared memory has no quick 64-bit addition.
    int lengths[SLOTS], low_cues[SLOTS], high_cues[SLOTS];
};

DEVICE void clear(TileBoundaries& own) {
    FOR_THREADS(slot, own.SLOTS) own.witnesses[slot] = own.lengths[slot] = own.low_cues[slot] = own.high_cues[slot] = 0;
}

// Returns false if the table has no room for the crossing's boundary.
DEVICE bool add_to_tile(TileBoundaries& own, Crossing crossing, int measure) {
    const u64 witness = pair_key(crossing.a, crossing.b);
    const u32 home = (u32(crossing.a) * GOLDEN + crossing.b) * GOLDEN >> (32 - own.SLOT_BITS);
    for (int tries = 0; tries < own.TRIES; ++tries) {
        const int slot = (home + tries) % own.SLOTS;
        const u64 found = atomic_swap_if(own.witnesses + slot, 0ull, witness);
        if (found != 0 && found != witness) continue;
        if (measure >= LENGTH) atomic_add(own.lengths + slot, 1);
        if (measure > LENGTH) atomic_add(own.low_cues + slot, crossing.cue & 0xffff);
        if (measure > LENGTH && crossing.cue >> 16) atomic_add(own.high_cues + slot, crossing.cue >> 16);
        return true;
    }
    return false;
}

DEVICE void add_tile_to_image(const TileBoundaries& own, Boundary* table, GraphState state, u32 spread, int measure) {
    FOR_THREADS(slot, own.SLOTS) {
        if (!own.witnesses[slot]) continue;
        const int a = int(own.witnesses[slot] >> 32), b = int(own.witnesses[slot]);
        const Crossing whole = {a, b, 0, first_probe(state, spread, state.capacity, a, b).slot};
        Boundary* boundary = find_or_enter(table, state, spread, whole);
        if (measure >= LENGTH) add_among_threads(&boundary->length, i64(own.lengths[slot]));
        if (measure > LENGTH) add_among_threads(&boundary->cue, own.high_cues[slot] * 65536ll + own.low_cues[slot]);
    }
}

// The pairs of pixels that are neighbours in one direction, and of which the first lies in a tile.
struct Pairs {
    const int* labels;
    Tile firsts;
    int offset;  // from the first to the second
    int dx;      // their step along x if they lie diagonally, and otherwise 0
};

DEVICE Pairs pairs_of(const int* labels, Tile tile, int direction) {
    return {labels, having_neighbours(tile, direction), offset_of(tile.image, direction),
            direction == LEFT ? 0 : x_step(direction)};
}

// Whether a pair lies across a boundary between regions.
DEVICE bool crosses(Pairs pairs, int pixel) {
    const int a = pairs.labels[pixel], b = pairs.labels[pixel + pairs.offset];
    return (a != b) & ((a | b) >= 0);
}

// The same, less most repeats of two regions: those that the pair to the left or above also has, and diagonals
// round which the regions touch anyway.
DEVICE bool crosses_anew(Pairs pairs, int pixel, int row, int column) {
    const int *own = pairs.labels + pixel, *theirs = own + pairs.offset, a = *own, b = *theirs;
    const int up = lesser(row, 1) * pairs.firsts.image.width, near = own[pairs.dx], far = theirs[-pairs.dx];
    const bool as_left = (column > 0) & (own[-1] == a) & (theirs[-1] == b);
    const bool as_above = (row > 0) & (own[-up] == a) & (theirs[-up] == b);
    const bool round_corner = (pairs.dx != 0) & ((near == a) | (near == b) | (far == a) | (far == b));
    return crosses(pairs, pixel) & !as_left & !as_above & !round_corner;
}

// Makes an upper bound on each image's edges.
KERNEL(256)
void bound_edges(Batch batch, const int* labels, u32 earlier, i64* bounds) {
    FOR_TILES(tile, batch) {
        int count = 0;
        FOR_DIRECTIONS(direction, earlier) {
            const Pairs pairs = pairs_of(labels, tile, direction);
            FOR_PIXELS(pixel, row, column, pairs.firsts) count += crosses_anew(pairs, pixel, row, column);
        }
        count = block_sum(count);
        if (is_first_thread()) add_among_threads(bounds + tile.index, i64(count));
    }
}

// Makes a `Boundary` in its image's hash table for each two regions that touch. As `measure` says, each pair of
// pixels adds 1 to its length, and the larger or the sum of their cues.
KERNEL(256)
void hash_boundaries(Batch batch, Graph graph, const int* labels, u32 earlier, int measure, const int* cues) {
    SHARED TileBoundaries own;
    if (measure <= LENGTH) cues = labels;  // read, but not used
    FOR_TILES(tile, batch) {
        if constexpr (ON_GPU) clear(own);  // `visit_prepared` begins with a barrier
        const GraphState state = graph.states[tile.index];
        Boundary* table = graph.boundaries + state.first_edge;
        const u32 spread = spread_of(state, state.capacity);
        FOR_DIRECTIONS(direction, earlier) {
            const Pairs pairs = pairs_of(labels, tile, direction);
            const auto crossing_at = [&](int pixel) {
                const int a = labels[pixel], b = labels[pixel + pairs.offset];
                const int own = cues[pixel], theirs = cues[pixel + pairs.offset];
                const int cue = choose(measure == BOTH_CUES, own + theirs, greater(own, theirs));
                const int slot = first_probe(state, spread, state.capacity, a, b).slot;
                return Crossing{lesser(a, b), greater(a, b), cue, slot};
            };
            const auto add = [&](Crossing crossing) {
                if (ON_GPU && add_to_tile(own, crossing, measure)) return;
                add_crossing_if(true, find_or_enter(table, state, spread, crossing), crossing, measure);
            };
            const auto adds_at_once = [&](Crossing crossing) {
                const bool is_its = takes(table + crossing.slot, crossing);
                add_crossing_if(is_its, table + crossing.slot, crossing, measure);
                return is_its;
            };
            const auto anew = [&](int pixel, int row, int column) { return crosses_anew(pairs, pixel, row, column); };
            const auto every = [&](int pixel, int, int) { return crosses(pairs, pixel); };
            if (measure == NO_MEASURE) visit_prepared(pairs.firsts, anew, crossing_at, add, adds_at_once);
            else visit_prepared(pairs.firsts, every, crossing_at, add, adds_at_once);
        }
        barrier();
        if constexpr (ON_GPU) add_tile_to_image(own, table, state, spread, measure);
    }
}

// Makes each image's first list of edges from its hash table.
KERNEL(256)
void collect_edges(Graph graph, int parts) {
    FOR_TEAMS(team, graph.images, parts) {
        const GraphState state = graph.states[team.image];
        const Boundary* table = graph.boundaries + state.first_edge;
        const auto collect = [&](int slot, int index) {
            const u64 witness = table[slot].witness;
            edges_of(graph, state)[index] = {int(witness >> 32), int(witness), 0.0f, state.first_edge + slot};
        };
        const auto is_used = [&](int slot) { return table[slot].witness != 0; };
        number_in_sieves(team_span(team, state.capacity), &graph.states[team.image].edges, collect, is_used);
    }
}
