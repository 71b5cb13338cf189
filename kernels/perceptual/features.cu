// The caller's feature maps: pooled in the regions of a cut, and compared by cosine in a second pass of the rounds.
// gpuseg/backends/reference/features.py has the same formulas in NumPy.

#include "image/ingest.cu"
#include "perceptual/restart.cu"

// A map's cells cover its image. The image is also divided into patches: small boxes of pixels within one cell.
struct FeatureMap {
    int depth, height, width;
    int patch_rows, patch_columns, first_patch;
    float trusted_area;
};

struct Features {
    const FeatureMap* maps;
    i64* sums;             // for each region, the sum of its pixels' unit vectors
    u16* means;            // those over its area, as shorts
    int channels, stride;  // a region's channels are followed by zeros, up to whole `Entries`
};

// Of `cells` equal parts of an axis: the one that holds a pixel's centre, and the first pixel of one.
DEVICE int cell_at(int pixel, int cells, int length) { return (2ll * pixel + 1) * cells / (2ll * length); }
DEVICE int first_pixel_of(int cell, int cells, int length) { return (2ll * length * cell + cells - 1) / (2ll * cells); }

// Reads a cell as a vector of length UNIT_STEPS, or 0. It passes through integers, whose sum has no order.
DEVICE void read_unit_vector(Source source, const u8* cell, int channels, short* unit) {
    i64 largest = same_bits<i64>(1e-300), squares = 0;
    with_known_type(source.type, [&](int type) {
        const auto value = [&](int i) { return value_at(cell + i * source.stride_band, type); };
        FOR_THREADS(i, channels) largest = greater(largest, same_bits<i64>(value(i)) & i64(NO_KEY >> 1));
        const double gain = double(UNIT_STEPS) / same_bits<double>(block_max(largest));
        FOR_THREADS(i, channels) unit[i] = int(value(i) * gain);
    });
    FOR_THREADS(i, channels) squares += unit[i] * unit[i];
    const float per_length = UNIT_STEPS / root(float(greater(block_sum(squares), 1ll)));
    FOR_THREADS(i, channels) unit[i] = int(float(unit[i]) * per_length);
}

// Adds each patch's unit vector to the regions in it, once for each of their pixels.
KERNEL(32)
void pool_features(Batch batch, Features features, const Source* sources, int patches, const int* labels,
                   const int* owners) {
    SHARED short unit[MOST_CHANNELS];
    SHARED int region_at[PATCH * PATCH];
    FOR_BLOCKS(patch, patches) {
        const int index = find_span(patch, batch.count, [&](int i) { return features.maps[i].first_patch; });
        const Image image = batch.images[index];
        const FeatureMap map = features.maps[index];
        const int line = (patch - map.first_patch) / map.patch_columns, z = line / map.patch_rows;
        const int row = line - z * map.patch_rows, column = patch - map.first_patch - line * map.patch_columns;
        const int y = first_pixel_of(row, map.patch_rows, image.height);
        const int x = first_pixel_of(column, map.patch_columns, image.width);
        const int height = first_pixel_of(row + 1, map.patch_rows, image.height) - y;
        const int width = first_pixel_of(column + 1, map.patch_columns, image.width) - x;
        const u8* cell = locate(sources[index], cell_at(z, map.depth, image.depth),
                                cell_at(y, map.height, image.height), cell_at(x, map.width, image.width), 0);
        read_unit_vector(sources[index], cell, features.channels, unit);

        barrier();
        for (int down = 0; down < height; ++down) {
            const int* leaves = labels + image.start + (z * image.height + y + down) * image.width + x;
            FOR_THREADS(i, width) region_at[down * width + i] = leaves[i] < 0 ? -1 : owners[leaves[i]];
        }
        barrier();
        for (int region = -1;;) {  // the patch's regions in rising order
            int next = INT_LIMIT, area = 0;
            FOR_THREADS(i, height * width) next = lesser(next, choose(region_at[i] > region, region_at[i], INT_LIMIT));
            region = block_min(next);
            if (region == INT_LIMIT) break;
            FOR_THREADS(i, height * width) area += region_at[i] == region;
            area = block_sum(area);
            i64* sums = features.sums + i64(region) * features.stride;
            const int channels = features.channels;
            FOR_THREADS(i, channels) add_among_threads(sums + i, i64(area * unit[i]));
        }
    }
}

// A warp's work.
DEVICE void average_region(Regions regions, Features features, int region) {
    const float inverse_area = regions.inverse_areas[region];
    const i64 start = i64(region) * features.stride;
    FOR_COLUMNS(i, features.stride) features.means[start + i] = int(float(features.sums[start + i]) * inverse_area);
}

// Makes every region's first mean.
KERNEL(256)
void average_features(Graph graph, int parts, Regions regions, Features features) {
    FOR_TEAMS(team, graph.images, parts) {
        const GraphState state = graph.states[team.image];
        FOR_ROWS(turn, (state.regions - team.part + team.parts - 1) / team.parts)
            average_region(regions, features, state.first_region + turn * team.parts + team.part);
    }
}

// How many octaves the features add to an edge's cost. A region whose features are all 0 says nothing.
DEVICE float octaves_for(Regions regions, Features features, FeatureWeights weights, float trusted_area, Edge edge) {
    const int parts = features.stride / 8;
    const Entries *a = (const Entries*)features.means + i64(edge.a) * parts,
                  *b = (const Entries*)features.means + i64(edge.b) * parts;
    int product = 0, a_squared = 0, b_squared = 0;
#if defined(__CUDACC__) || defined(GPUSEG_EMULATOR)
    for (int part = 0; part < parts; ++part) {
        const Entries of_a = a[part], of_b = b[part];  // one load each
        FOR_LANES(i, 8) {
            const int x = of_a.entry[i], y = of_b.entry[i];
            product += x * y, a_squared += x * x, b_squared += y * y;
        }
    }
#else
    VECTORISE FOR_THREADS(i, 8 * parts) {
        const int x = ((const short*)a)[i], y = ((const short*)b)[i];
        product += x * y, a_squared += x * x, b_squared += y * y;
    }
#endif
    if (!a_squared || !b_squared) return 0.0f;
    const float cosine = float(greater(product, 0)) / root(float(a_squared) * float(b_squared));
    const float inverse_area = greater(regions.inverse_areas[edge.a], regions.inverse_areas[edge.b]);
    const float power = weights.power / root(greater(trusted_area * inverse_area, 1.0f));
    return power * rough_log2(weights.odds * ((1.0f + weights.alike) - cosine) / (weights.unlike + cosine));
}

// What the features add to a step of the rounds, once that step is done.
DEVICE void follow_step(Graph graph, Regions regions, Features features, FeatureWeights weights, Team team, int step) {
    const GraphState state = graph.states[team.image];
    if (step == PRICE) {
        Edge* edges = edges_of(graph, state) + state.priced;
        FOR_SHARE(i, team, state.edges - state.priced)
            scale_cost(edges[i],
                       octaves_for(regions, features, weights, features.maps[team.image].trusted_area, edges[i]));
    }
    if (step != ABSORB && step != DESCRIBE) return;
    FOR_ROWS(turn, (state.joins - state.earlier_joins - team.part + team.parts - 1) / team.parts) {
        const int gone = regions.absorbed[state.first_region + state.earlier_joins + turn * team.parts + team.part];
        const int kept = ~graph.successor[gone];
        i64 *whole = features.sums + i64(kept) * features.stride, *part = features.sums + i64(gone) * features.stride;
        if (step == DESCRIBE) average_region(regions, features, kept);
        else
            FOR_COLUMNS(i, features.channels) add_among_threads(whole + i, part[i]);
    }
}

// The same as a launch of its own, for a large graph.
KERNEL(256)
void feature_step(Graph graph, int parts, Regions regions, Features features, FeatureWeights weights, int step) {
    FOR_TEAMS(team, graph.images, parts) follow_step(graph, regions, features, weights, team, step);
}

// One block takes an image through all its remaining rounds.
KERNEL(256)
void finish_with_features(Graph graph, Regions regions, CostWeights cost, Features features, FeatureWeights weights) {
    FOR_TEAMS(team, graph.images, 1) {
        while (graph.states[team.image].edges) {
            UNROLL for (int step = PRICE; step < ROUND_STEPS; ++step) {
                take_step(graph, regions, cost, team, step);
                barrier();
                if (step != PRICE && step != ABSORB && step != DESCRIBE) continue;
                follow_step(graph, regions, features, weights, team, step);
                barrier();
            }
        }
    }
}
