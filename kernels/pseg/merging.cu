// PSEG's Algorithm 1: one merge at a time, the cheapest first. A block takes an image, in float64.

#include "pseg/gaussians.cu"

// Gives each pixel its largest squared gradient over the bands, with differences as numpy.gradient takes them.
KERNEL(256)
void largest_gradients(Batch batch, const u16* levels, const double* units, InverseSpacing inverse_spacing, int* cues) {
    FOR_TILES(tile, batch)
        FOR_ROWS(row, tile.height) {
            const Image image = tile.image;
            const int start = row_start(tile, row), y = tile.y + row;
            const int up = row_start(tile, row - 1), down = row_start(tile, row + 1);
            const int above = row_start(tile, row, -1), below = row_start(tile, row, 1);
            const float unit = float(units[tile.index]);
            const float per_z = unit * inverse_spacing.z * (tile.z > 0 && tile.z < image.depth - 1 ? 0.5f : 1.0f);
            const float per_y = unit * inverse_spacing.y * (y > 0 && y < image.height - 1 ? 0.5f : 1.0f),
                        per_x = unit * inverse_spacing.x;
            FOR_COLUMNS(column, tile.width) cues[start + column] = 0;
            for (int band = 0; band < batch.bands; ++band) {
                const u16* level = plane_of(levels, batch, band);
                VECTORISE FOR_COLUMNS(column, tile.width) {
                    const bool has_left = tile.x + column > 0, has_right = tile.x + column < image.width - 1;
                    const int own = level[start + column], left = level[start + column - 1],
                              right = level[start + column + 1];
                    const float dx = float((has_right ? right : own) - (has_left ? left : own)) *
                                     (has_left & has_right ? 0.5f * per_x : per_x);
                    const float dy = float(level[down + column] - level[up + column]) * per_y;
                    const float dz = float(level[below + column] - level[above + column]) * per_z;
                    const int steps = int((dx * dx + dy * dy + dz * dz) * float(GRADIENT_STEPS) + 0.5f);
                    cues[start + column] = greater(cues[start + column], steps);
                }
            }
        }
}

// Records each image's joins from number `first_step` up to `end_step`, each time merging the least dissimilar pair
// of neighbours. The next launch goes on from there.
//
// It works on a copy of the edges' ends, in `pairs`, so the leaves' graph can still be used. `costs` holds the bits
// of doubles. A dead edge has the pair NO_KEY. `edge_to` must hold -1.
KERNEL(256)
void merge_cheapest(Graph graph, Gaussians model, u64* all_pairs, i64* all_costs, int* edge_to, int first_step,
                    int end_step) {
    constexpr i64 DEAD = NO_KEY >> 1, STALE = -1;
    SHARED int chosen;
    FOR_BLOCKS(image, graph.images) {
        const GraphState state = graph.states[image];
        const Edge* edges = edges_of(graph, state);
        u64* pairs = all_pairs + state.first_edge;
        i64* costs = all_costs + state.first_edge;
        const auto first = [&](int i) { return int(pairs[i] >> 32); };
        const auto second = [&](int i) { return int(pairs[i]); };
        if (state.joins < first_step) continue;  // an earlier launch made its last merge
        FOR_THREADS(i, first_step ? 0 : state.edges) pairs[i] = pair_key(edges[i].a, edges[i].b), costs[i] = STALE;
        float altitude = first_step ? graph.joins[state.first_edge + first_step - 1].height : 0.0f;
        for (int step = first_step;; ++step) {
            // 1. Price the stale edges, and find the cheapest.
            i64 least = DEAD;
            FOR_THREADS(i, state.edges) {
                if (costs[i] == STALE)
                    costs[i] =
                        same_bits<i64>(dissimilarity(model, first(i), second(i), graph.boundaries[edges[i].boundary]));
                least = lesser(least, costs[i]);
            }
            least = block_min(least);
            if (least == DEAD || step == end_step) {
                if (is_first_thread()) graph.states[image].joins = step;
                break;
            }
            u64 pair = NO_KEY;  // ties go to the smallest pair of regions, each named by its first leaf
            FOR_THREADS(i, state.edges)
                if (costs[i] == least) pair = lesser(pair, pairs[i]);
            pair = block_min(pair);
            const int kept = int(pair >> 32), gone = int(pair);
            const double cost = same_bits<double>(least);
            if (cost > 1e-30) altitude = greater(altitude, float(cost));  // a GPU flushes denormals

            // 2. Note the kept region's edge to each of its neighbours.
            FOR_THREADS(i, state.edges) {
                if (first(i) != kept && second(i) != kept) continue;
                if (pairs[i] == pair) {
                    chosen = i, pairs[i] = NO_KEY, costs[i] = DEAD;
                } else {
                    edge_to[first(i) + second(i) - kept] = i, costs[i] = STALE;
                }
            }
            barrier();

            // 3. It takes over the other's edges. Where it has a twin to the same neighbour, the two become one.
            FOR_THREADS(i, state.edges) {
                if (first(i) != gone && second(i) != gone) continue;
                const int neighbour = first(i) + second(i) - gone, twin = edge_to[neighbour];
                // An entry left by an earlier step points at an edge with other ends.
                if (twin < 0 || read_fresh(pairs + twin) != pair_key(kept, neighbour)) {
                    pairs[i] = pair_key(kept, neighbour), costs[i] = STALE;
                    continue;
                }
                add_boundary(graph.boundaries + edges[twin].boundary, graph.boundaries[edges[i].boundary]);
                pairs[i] = NO_KEY, costs[i] = DEAD;
            }
            if (is_first_thread()) record_join(graph, state, step, edges[chosen].boundary, altitude);

            // 4. Its edges, which are now stale, get their costs from its new Gaussian in the next step.
            merge_gaussians(model, kept, gone, model.units[image]);
        }
    }
}
