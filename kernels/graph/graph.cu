// The region graph, and contracting it after regions merge. edges.cu builds it.
//
// Each image has its own stretch of every list, and its own counts on the device. The order inside a list
// depends on the timing of threads, so nothing that decides a merge may depend on it.

#include "base/stages.cuh"
#include "graph/components.cu"

// What adds up along an edge. It stays where the edge was first hashed.
struct Boundary {
    // The smallest pair of leaves that touch across it, or 0 in an empty slot. It names a merge across the boundary
    // in a way that holds however the regions were numbered.
    u64 witness;
    i64 length;  // in pairs of pixels
    i64 cue;     // boundary strength, or squared gradient
};

struct alignas(16) Edge {
    int a, b;  // a < b
    float cost;
    int boundary;
};

// One merge, named by two leaves that touch.
struct alignas(16) Join {
    int a, b;
    int stage;  // the round, hmnn's level or pseg's step that made it
    float height;
};

struct GraphState {
    int first_region, regions;
    int first_edge, capacity;  // of each of its lists and hash tables
    int edges, priced;         // the first `priced` edges have their cost
    int kept, touched, fused;  // the lists that contraction is filling
    int round;
    int joins, earlier_joins;  // in all, and before this round
};

struct Graph {
    GraphState* states;
    Edge* edges;    // two lists of `capacity`, used in turn
    Edge* touched;  // the edges of regions that have just merged
    Boundary* boundaries;
    int* slots;  // the hash table in which touched edges find their twins
    Join* joins;
    // A region's name in the next round; the complement of that name if it took part in a merge.
    int* successor;
    int images, capacity;
};

DEVICE u64 pair_key(int a, int b) { return u64(u32(lesser(a, b))) << 32 | u32(greater(a, b)); }
DEVICE Edge* edges_of(Graph graph, GraphState state, int rounds_on = 0) {
    return graph.edges + i64((state.round + rounds_on) & 1) * graph.capacity + state.first_edge;
}

// Whether an image's regions outgrow a CPU's cache, so that prefetching saves more than it costs.
DEVICE bool is_vast(GraphState state) { return !ON_GPU && state.regions > 1 << 15; }

// Prefetches what each table holds for the ends of an edge that comes some way after `edges[i]`.
template <class... Tables>
DEVICE void prefetch_ends(GraphState state, const Edge* edges, int i, int count, Tables... tables) {
    if (!is_vast(state)) return;
    const Edge later = edges[ahead(i, count, 48)];
    ((prefetch(tables + later.a), prefetch(tables + later.b)), ...);
}

DEVICE void add_boundary(Boundary* whole, Boundary part) {
    min_among_threads(&whole->witness, part.witness);
    add_among_threads(&whole->length, part.length);
    add_among_threads(&whole->cue, part.cue);
}

// Writes the image's join number `index`, a merge across this boundary in the current round.
DEVICE void record_join(Graph graph, GraphState state, int index, int boundary, float height) {
    const u64 witness = graph.boundaries[boundary].witness;
    graph.joins[state.first_edge + index] = {int(witness >> 32), int(witness), state.round + 1, height};
}

// Walks a hash table. It starts by the later region's place in the image, which keeps a large image's accesses
// together. Each try may jump four times as far as the last, so that a hub cannot build a cluster.
struct Probe {
    int slot, size;
    u32 reach, hash;
};

constexpr int FIRST_REACH = 16;

// The slots for each region, in 256ths.
DEVICE u32 spread_of(GraphState state, int size) {
    return u32(i64(size - FIRST_REACH) * 256 / greater(state.regions, 1));
}

DEVICE Probe first_probe(GraphState state, u32 spread, int size, int a, int b) {
    const u32 hash = u32(lesser(a, b)) * GOLDEN;
    const int home = int(u64(greater(a, b) - state.first_region) * spread >> 8);
    return {home + int(hash / (~0u / FIRST_REACH + 1)), size, FIRST_REACH, hash + greater(a, b)};
}

// Once the jumps would pass round the table, it takes every slot in turn.
DEVICE Probe next_probe(Probe probe) {
    const u32 hash = (probe.hash ^ probe.hash >> 15) * GOLDEN, reach = probe.reach < probe.size ? probe.reach : 0;
    const int slot = probe.slot + 1 + int(u64(hash) * reach >> 32);
    return {slot < probe.size ? slot : slot - probe.size, probe.size, 4 * reach, hash};
}

// Contraction is three steps, with a barrier or a new launch after each.

DEVICE int slots_of(GraphState state) { return lesser(2 * state.edges + 32, state.capacity); }

// 1. Renames the edges and drops those inside a region. An edge that no merge touched keeps its cost.
// It calls `visit(a, b)` on each edge's new ends, and prefetches them in the tables that are `visited`.
template <class Visit, class... Tables>
DEVICE void sift_edges(Graph graph, Team team, Visit visit, Tables... visited) {
    GraphState* counts = graph.states + team.image;
    const GraphState state = *counts;
    const Edge* edges = edges_of(graph, state);
    Appender<Edge> kept = {edges_of(graph, state, 1), &counts->kept};
    Appender<Edge> touched = {graph.touched + state.first_edge, &counts->touched};
    int* slots = graph.slots + state.first_edge;
    FOR_SHARE(i, team, state.edges ? slots_of(state) : 0) slots[i] = -1;
    const auto sift = [&](int i) {
        prefetch_ends(state, edges, i, state.edges, graph.successor, visited...);
        Edge edge = edges[i];
        const int next_a = graph.successor[edge.a], next_b = graph.successor[edge.b];
        const int a = next_a ^ (next_a >> 31), b = next_b ^ (next_b >> 31);
        const bool merged = (next_a | next_b) < 0;
        edge.a = lesser(a, b), edge.b = greater(a, b);
        append_if(!merged, kept, edge);
        append_if(merged & (a != b), touched, edge);
        visit(a, b);
    };
    if (is_vast(state)) {
        // The kept edges and the fused ones each run through the image. Taking them in turns keeps the new lists in
        // that order too, so that the next round finds its regions in the cache.
        const int turns = 1 + state.edges / team.parts / 1024;
        for (int turn = team.part * turns; turn < (team.part + 1) * turns; ++turn) {
            FOR_PART(i, turn, team.parts * turns, state.priced) sift(i);
            FOR_PART(i, turn, team.parts * turns, state.edges - state.priced) sift(state.priced + i);
        }
    } else FOR_SHARE(i, team, state.edges) sift(i);
    flush(kept), flush(touched);
}

// 2. Touched edges that now join the same two regions become one, calling `visit(kept, gone)` on their boundaries.
template <class Visit>
DEVICE void fuse_edges(Graph graph, Team team, Visit visit) {
    GraphState* counts = graph.states + team.image;
    const GraphState state = *counts;
    const Edge* touched = graph.touched + state.first_edge;
    Appender<Edge> fused = {edges_of(graph, state, 1) + state.kept, &counts->fused};
    int* slots = graph.slots + state.first_edge;
    const int size = slots_of(state);
    const u32 spread = spread_of(state, size);
    const auto probe_of = [&](Edge edge) { return first_probe(state, spread, size, edge.a, edge.b); };
    const auto fuse = [&](int i) {
        const Edge edge = touched[i];
        for (Probe probe = probe_of(edge);; probe = next_probe(probe)) {
            int holder = read_fresh(slots + probe.slot);
            if (holder < 0) holder = swap_if_among_threads(slots + probe.slot, -1, i);
            if (holder < 0) return append_if(true, fused, edge);
            if (const Edge twin = touched[holder]; (twin.a == edge.a) & (twin.b == edge.b)) {
                add_boundary(graph.boundaries + twin.boundary, graph.boundaries[edge.boundary]);
                return visit(twin.boundary, edge.boundary);
            }
        }
    };
    // Most edges enter at their first slot, which a CPU tries with no branch.
    const auto is_left = [&](int i) {
        if (is_vast(state)) {
            prefetch(slots + probe_of(touched[ahead(i, state.touched, 32)]).slot);
            prefetch(graph.boundaries + touched[i].boundary, sizeof(Boundary));
        }
        const bool enters = swap_if_among_threads(slots + probe_of(touched[i]).slot, -1, i) < 0;
        append_if(enters, fused, touched[i]);
        return !enters;
    };
    if constexpr (ON_GPU) FOR_SHARE(i, team, state.touched) fuse(i);
    else in_sieves(team_span(team, state.touched), fuse, is_left);
    flush(fused);
}

DEVICE void fuse_edges(Graph graph, Team team) {
    fuse_edges(graph, team, [](int, int) {});
}

// 3. One thread for each image makes the new list the current one.
DEVICE void close_round(GraphState& state) {
    state.edges = state.kept + state.fused;
    state.priced = state.kept;
    state.kept = state.touched = state.fused = 0;
    state.earlier_joins = state.joins;
    ++state.round;
}
