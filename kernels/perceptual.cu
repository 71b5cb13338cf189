// The default method's regions, costs and rounds of mutual nearest neighbours.

constexpr int TEXTURES = 8, BINS = 16;

struct Regions {
    int* sums;  // for each region: TEXTURES sums, then BINS for each band
    int* areas;
    int* altitudes;  // the bits of floats
    u64* cheapest;   // the least `edge_key` round each region
    int* absorbed;   // for each join, the region that it ended
    int bands, is_colour;
};

// The constants of the cost; gpuseg.Perceptual explains them.
struct Weights {
    float floor, texture, histogram, fine, contrast;
};

DEVICE int sums_per_region(Regions regions) { return TEXTURES + BINS * regions.bands; }
DEVICE int* sums_of(Regions regions, int region) { return regions.sums + i64(region) * sums_per_region(regions); }

// How many low bits a pixel's byte must drop, so that the whole image's sum stays below 2^31.
DEVICE int texture_shift(Image image) {
    int shift = 0;
    while (pixels_of(image) >> 23 >> shift) ++shift;
    return shift;
}

DEVICE int histogram_shift(Image image) { return pixels_of(image) >> 27; }

ATOMIC_KERNEL(256) void describe_leaves(Batch batch, const int* labels, const u32* codes, const u8* places, Regions regions) {
    constexpr int GROUP = 3;  // bands in one pass
    SHARED int central_sums[TEXTURES + GROUP * BINS + 1];
    int* const central_area = central_sums + TEXTURES + GROUP * BINS;
    FOR_TILES(tile, batch) for (int first = 0; first < batch.bands; first += GROUP) {
        const int central = central_label(tile, labels), bands = lesser(GROUP, batch.bands - first);
        const int coarser = texture_shift(tile.image), lighter = histogram_shift(tile.image);
        barrier();
        FOR_THREADS(i, TEXTURES + GROUP * BINS + 1) central_sums[i] = 0;
        barrier();
        FOR_ROWS(row, tile.height) {
            const int start = row_start(tile, row);
            FOR_COLUMNS(column, tile.width) {
                const int pixel = start + column, label = labels[pixel];
                if (label < 0) continue;
                int* sums = label == central ? central_sums : sums_of(regions, label) + first * BINS;
                if (first == 0) {
                    atomic_add(label == central ? central_area : regions.areas + label, 1);
                    const u32 fine = codes[pixel], coarse = plane_of(codes, batch, 1)[pixel];
                    FOR_LANES(i, TEXTURES) atomic_add(sums + i, int((i < 4 ? fine : coarse) >> 8 * (i & 3) & 255) >> coarser);
                }
                UNROLL for (int band = 0; band < GROUP; ++band) {
                    if (band >= bands) break;
                    const int place = plane_of(places, batch, first + band)[pixel], upper = place % 16 >> lighter;
                    int* bins = sums + TEXTURES + band * BINS + place / 16;
                    atomic_add(bins, (16 >> lighter) - upper);
                    atomic_add(bins + 1, upper);
                }
            }
        }
        barrier();
        if (central < 0) continue;
        FOR_THREADS(i, TEXTURES + bands * BINS) if (central_sums[i]) atomic_add(sums_of(regions, central) + first * BINS + i, central_sums[i]);
        if (is_first_thread()) atomic_add(regions.areas + central, *central_area);
    }
}

// Eight lanes are summed in this fixed order on every processor.
DEVICE float sum_lanes(const float* lane) {
    return ((lane[0] + lane[4]) + (lane[2] + lane[6])) + ((lane[1] + lane[5]) + (lane[3] + lane[7]));
}

// What one count of a region's sums is worth, before dividing by its area.
struct Units {
    float texture, histogram;
};

DEVICE float merge_cost(Regions regions, Weights weights, Units units, Edge edge, Boundary boundary) {
    const int *a = sums_of(regions, edge.a), *b = sums_of(regions, edge.b);
    const float area_a = regions.areas[edge.a], area_b = regions.areas[edge.b];
    const float per_a = 1.0f / area_a, per_b = 1.0f / area_b;

    float lanes[8];
    const auto chi_squared = [&](int of_a, int of_b) {
        const float p = float(of_a) * per_a, q = float(of_b) * per_b;
        return square(p - q) / (p + q + 1e-10f);
    };
    const auto band_terms = [&](int band, bool add) {
        const int first = TEXTURES + band * BINS;
        const auto low_a = lanes_at(a + first), high_a = lanes_at(a + first + 8), low_b = lanes_at(b + first), high_b = lanes_at(b + first + 8);
        FOR_LANES(i, 8) lanes[i] = (add ? lanes[i] : 0.0f) + (chi_squared(low_a[i], low_b[i]) + chi_squared(high_a[i], high_b[i]));
    };
    float histogram = 0.0f;
    if (regions.is_colour) {
        UNROLL for (int band = 0; band < 3; ++band) band_terms(band, band > 0);
        histogram = sum_lanes(lanes);
    } else {
        for (int band = 0; band < regions.bands; ++band) {
            band_terms(band, false);
            histogram = greater(histogram, 2.0f * sum_lanes(lanes));
        }
    }
    const auto texture_a = lanes_at(a), texture_b = lanes_at(b);
    FOR_LANES(i, 8) lanes[i] = square(float(texture_a[i]) * per_a - float(texture_b[i]) * per_b);
    const float difference = weights.floor + weights.texture * units.texture * sum_lanes(lanes) + weights.histogram * units.histogram * histogram;

    const float size = 1.0f / (per_a + per_b), per_length = 1.0f / float(boundary.length);
    const float strength = 1.0f + (weights.fine * float(boundary.cue[0]) + weights.contrast * float(boundary.cue[1])) * (per_length / CUE_STEPS);
    return difference * size * square(strength) * root(strength * per_length / root(root(size)));
}

// Orders a region's edges by cost, and ties by a hash of the pair: by index, ties would form chains that
// merge one pair a round. Either region can work out the other from the key.
constexpr u32 TIE_HASH = 0x9e3779b1u, TIE_UNHASH = 0x0e8b2f51u;

DEVICE u64 edge_key(GraphState state, Edge edge) {
    return u64(bits_of(edge.cost)) << 32 | u32(edge.a + edge.b - 2 * state.first_region) * TIE_HASH;
}

DEVICE bool is_paired(GraphState state, Regions regions, int region) {
    const u64 key = regions.cheapest[region];
    return regions.cheapest[int(u32(key) * TIE_UNHASH) + 2 * state.first_region - region] == key;
}

DEVICE bool tosses_heads(GraphState state, int region) {
    const u32 mixed = (u32(region - state.first_region) + u32(state.round) * 0x632be5abu) * TIE_HASH;
    return (mixed ^ mixed >> 15) * 0x85ebca6bu >> 31;
}

// After a stall a region may also join its cheapest neighbour, if that costs at most `slack` times the
// neighbour's own cheapest. The neighbour must be in a mutual pair or win a toss, which keeps chains short.
DEVICE bool joins_one_sidedly(GraphState state, Regions regions, int region, int neighbour, float cost) {
    return cost <= state.slack * float_of(int(regions.cheapest[neighbour] >> 32)) &&
           (is_paired(state, regions, neighbour) || (tosses_heads(state, neighbour) && !tosses_heads(state, region)));
}

DEVICE void price_edges(Batch batch, Graph graph, Regions regions, Weights weights, Team team) {
    const GraphState state = graph.states[team.image];
    const Image image = batch.images[team.image];
    const Units units = {square(0.021660849f * float(1 << texture_shift(image))), 1.0f / float(16 >> histogram_shift(image))};
    Edge* edges = edges_of(graph, state) + state.priced;
    FOR_SHARE(i, team, state.edges - state.priced)
        edges[i].cost = merge_cost(regions, weights, units, edges[i], graph.boundaries[edges[i].boundary]);
}

DEVICE void find_cheapest(Graph graph, Regions regions, Team team) {
    const GraphState state = graph.states[team.image];
    const Edge* edges = edges_of(graph, state);
    FOR_SHARE(i, team, state.edges) {
        const Edge edge = edges[i];
        atomic_min(regions.cheapest + edge.a, edge_key(state, edge));
        atomic_min(regions.cheapest + edge.b, edge_key(state, edge));
    }
}

DEVICE void choose_merges(Graph graph, Regions regions, Team team) {
    const GraphState state = graph.states[team.image];
    const Edge* edges = edges_of(graph, state);
    FOR_SHARE(i, team, state.edges) {
        const Edge edge = edges[i];
        const u64 key = edge_key(state, edge), of_a = regions.cheapest[edge.a], of_b = regions.cheapest[edge.b];
        int gone = edge.b, kept = edge.a;
        if ((of_a ^ key) | (of_b ^ key)) {
            if (state.slack == 1.0f || (of_a != key && of_b != key)) continue;
            if (of_a == key) gone = edge.a, kept = edge.b;
            if (!joins_one_sidedly(state, regions, gone, kept, edge.cost)) continue;
        }
        const int index = next_index(&graph.states[team.image].joins);
        const int altitude = greater(bits_of(edge.cost), greater(regions.altitudes[gone], regions.altitudes[kept]));
        record_join(graph, state, index, edge, float_of(altitude));
        regions.absorbed[state.first_edge + index] = gone;
        graph.successor[gone] = ~kept;
    }
}

DEVICE void absorb_regions(Graph graph, Regions regions, Team team) {
    const GraphState state = graph.states[team.image];
    FOR_SHARE(i, team, state.joins - state.earlier_joins) {
        const int index = state.first_edge + state.earlier_joins + i, gone = regions.absorbed[index];
        int top = gone;
        for (int next; (next = read_fresh(graph.successor + top)) < 0 && ~next != top;) top = ~next;
        graph.successor[gone] = graph.successor[top] = ~top;
        atomic_add(regions.areas + top, regions.areas[gone]);
        atomic_max(regions.altitudes + top, bits_of(graph.joins[index].height));
        int *whole = sums_of(regions, top), *part = sums_of(regions, gone);
        for (int first = 0; first < sums_per_region(regions); first += 8) {
            if (state.slack == 1.0f) {  // only pairs merged, so no other thread adds to this region
                const auto own = lanes_at(whole + first), more = lanes_at(part + first);
                FOR_LANES(lane, 8) whole[first + lane] = own[lane] + more[lane];
            } else {
                for (int lane = first; lane < first + 8; ++lane) if (part[lane]) atomic_add(whole + lane, part[lane]);
            }
        }
    }
}

DEVICE void sift_round(Graph graph, Regions regions, Team team) {
    sift_edges(graph, team, [&](int a, int b) { regions.cheapest[a] = regions.cheapest[b] = NO_KEY; });
}

// A round has stalled if it made few merges for its edges, as round a hub or along a chain of rising costs.
// Slack grows while rounds stall and shrinks when they do not.
DEVICE void close_merge_round(Graph graph, Team team) {
    GraphState& state = graph.states[team.image];
    if (team.part != 0 || !is_first_thread()) return;
    const bool stalled = state.joins - state.earlier_joins < state.edges / STALL_RATIO;
    state.slack = stalled ? lesser(2.0f * state.slack, 0x1p40f) : greater(0.5f * state.slack, 1.0f);
    close_round(state);
}

// A large graph takes a round as these launches, many blocks to an image.
KERNEL(256) void price_step(Graph graph, int parts, Batch batch, Regions regions, Weights weights) {
    FOR_TEAMS(team, graph.images, parts) price_edges(batch, graph, regions, weights, team);
}

ATOMIC_KERNEL(256) void merge_step(Graph graph, int parts, Regions regions, int step) {
    FOR_TEAMS(team, graph.images, parts) {
        if (step == 0) find_cheapest(graph, regions, team);
        if (step == 1) choose_merges(graph, regions, team);
        if (step == 2) absorb_regions(graph, regions, team);
        if (step == 3) sift_round(graph, regions, team);
        if (step == 4) fuse_edges(graph, team);
        if (step == 5) close_merge_round(graph, team);
    }
}

// Once it is small, one block takes an image through all its remaining rounds in one launch.
KERNEL(384) void finish_merging(Batch batch, Graph graph, Regions regions, Weights weights) {
    FOR_TEAMS(team, graph.images, 1) {
        while (graph.states[team.image].edges) {
            price_edges(batch, graph, regions, weights, team);
            barrier();
            find_cheapest(graph, regions, team);
            barrier();
            choose_merges(graph, regions, team);
            barrier();
            absorb_regions(graph, regions, team);
            barrier();
            sift_round(graph, regions, team);
            barrier();
            fuse_edges(graph, team);
            barrier();
            close_merge_round(graph, team);
            barrier();
        }
    }
}
