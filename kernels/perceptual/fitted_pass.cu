// A photo's last merges: a small fitted network corrects each cost.
// gpuseg/backends/constants/network.py explains its terms, and gpuseg/backends/reference/fitted_pass.py has them in NumPy.

#include "perceptual/restart.cu"

// Sums along a boundary of what the first pass made of each stretch: logs, in LOG_STEPS.
struct Hindsight {
    i64 height, length, strength;
};

// Sums along several boundaries.
struct Rim {
    i64 length, cue;
};

// Logs.
struct PhotoScale {
    float pixels, level;
};

struct Top {
    const float* network;
    PhotoScale* scales;    // for each image
    Hindsight* hindsight;  // for each boundary
    Rim* rims;             // round each region
};

DEVICE void add_to_rim(Rim* rim, Boundary boundary) {
    atomic_add(&rim->length, boundary.length), atomic_add(&rim->cue, boundary.cue);
}

DEVICE float log_strength(float cue, float length) { return rough_log2(1.0f + cue / (CUE_STEPS * length)); }
DEVICE int in_log_steps(float octaves) { return int(LOG_STEPS * octaves); }

// The first pass's merges above the cut, as a tree: each region's link to another, and the join that made it.
struct Link {
    int to, join;
};

DEVICE int joining(const Link* links, int a, int b) {
    int join = 0;
    while (a != b) {
        const Link of_a = links[a], of_b = links[b];
        join = lesser(of_a.join, of_b.join);
        if (of_a.join < of_b.join) a = of_a.to;
        else b = of_b.to;
    }
    return join;
}

// Fills in each image's scale and each boundary's hindsight. `closed` starts at 0, with a place for each region.
KERNEL(128)
void look_back(Graph graph, Regions regions, Top top, Forest first, const int* applied, const int* owners, Link* links,
               Rim* closed) {
    FOR_BLOCKS(image, graph.images) {
        const GraphState state = graph.states[image];
        const Edge* edges = edges_of(graph, state);
        const Join* joins = first.joins + first.join_starts[image] + applied[image];
        const int count = first.joins + first.join_starts[image + 1] - joins, highest = lesser(count, LEVEL_MERGES);
        int pixels = 0, heights = 0;
        FOR_THREADS(i, state.regions) {
            const int region = state.first_region + i;
            links[region] = {region, INT_LIMIT};
            pixels += count_in(*(const Totals*)sums_of(regions, region), AREA);
        }
        FOR_THREADS(i, highest) heights += in_log_steps(rough_log2(joins[count - 1 - i].height));
        pixels = block_sum(pixels), heights = block_sum(heights);
        if (is_first_thread()) {
            top.scales[image] = {rough_log2(float(pixels)), float(heights) / (LOG_STEPS * float(greater(highest, 1)))};
            for (int join = 0; join < count; ++join) {
                int a = owners[joins[join].a], b = owners[joins[join].b];
                while (links[a].to != a) a = links[a].to;
                while (links[b].to != b) b = links[b].to;
                links[greater(a, b)] = {lesser(a, b), join};
            }
        }
        barrier();
        FOR_THREADS(i, state.edges) {
            const int join = joining(links, edges[i].a, edges[i].b);
            add_to_rim(closed + state.first_region + join, graph.boundaries[edges[i].boundary]);
        }
        barrier();
        FOR_THREADS(i, state.edges) {
            const int join = joining(links, edges[i].a, edges[i].b);
            const Rim whole = closed[state.first_region + join];
            const i64 length = graph.boundaries[edges[i].boundary].length;
            top.hindsight[edges[i].boundary] = {
                length * in_log_steps(rough_log2(joins[join].height)),
                length * in_log_steps(rough_log2(float(whole.length))),
                length * in_log_steps(log_strength(float(whole.cue), float(whole.length)))};
        }
    }
}

// Where each part of a descriptor begins, in `Entries`. A grey image has no parts for colour.
constexpr int ENERGIES = 1, LIGHTNESS_TEXTURE = 2, CHROMA_TEXTURE = 3, LIGHTNESS = 4, RED_GREEN = 6, YELLOW_BLUE = 8;

struct Histogram {
    float mean, spread;
};

// From the roots of its bins, which fill COUNT `Entries`.
template <int COUNT>
DEVICE Histogram summarise(const Entries* first) {
    Entries copy[COUNT];  // which makes wide loads on a GPU, and would stall a CPU
    UNROLL for (int part = 0; part < COUNT; ++part) copy[part] = first[part];
    int spread = 0, mass = 0, moment = 0;
    FOR_LANES(bin, 8 * COUNT) {
        const int entry = ((const short*)(ON_GPU ? copy : first))[bin];
        spread += entry, mass += entry * entry, moment += bin * entry * entry;
    }
    return {float(moment) / float(greater(mass, 1)), float(spread) / DESCRIPTOR_STEPS};
}

DEVICE float log_gap(int squared) { return rough_log2(0.03f + float(squared) / (DESCRIPTOR_STEPS * DESCRIPTOR_STEPS)); }
DEVICE float perimeter_of(Regions regions, Top top, int region) {
    return float(top.rims[region].length) + outline_of(regions, region).frame;
}

DEVICE RegionTerms region_terms(Regions regions, Top top, PhotoScale scale, int region, Boundary boundary) {
    const Entries* descriptor = descriptor_of(regions, region);
    const Outline outline = outline_of(regions, region);
    const Rim rim = top.rims[region];
    const float perimeter = perimeter_of(regions, top, region);
    const Histogram lightness = summarise<2>(descriptor + LIGHTNESS);
    Histogram red_green = {}, yellow_blue = {};
    if (regions.is_colour)
        red_green = summarise<2>(descriptor + RED_GREEN), yellow_blue = summarise<2>(descriptor + YELLOW_BLUE);
    return {
        -rough_log2(outline.inverse_area) - scale.pixels, rough_log2(perimeter) - 0.5f * scale.pixels,
        float(boundary.length) / perimeter, outline.frame / perimeter,
        // Five pairs of pixels of a middling strength stand in where there is no other boundary.
        log_strength(float(rim.cue - boundary.cue) + 100.0f * CUE_STEPS, float(rim.length - boundary.length) + 5.0f),
        float(descriptor[ENERGIES].entry[4]) / DESCRIPTOR_STEPS, summarise<1>(descriptor + LIGHTNESS_TEXTURE).mean,
        summarise<1>(descriptor + CHROMA_TEXTURE).mean, lightness.mean, red_green.mean, yellow_blue.mean,
        lightness.spread, red_green.spread + yellow_blue.spread};
}

DEVICE PairTerms pair_terms(Regions regions, Top top, PhotoScale scale, Edge edge, Boundary boundary) {
    const Entries *a = descriptor_of(regions, edge.a), *b = descriptor_of(regions, edge.b);
    const int energy_gap = a[ENERGIES].entry[4] - b[ENERGIES].entry[4];
    const float length = float(boundary.length), per_length = 1.0f / (LOG_STEPS * length);
    const float perimeter = (perimeter_of(regions, top, edge.a) + perimeter_of(regions, top, edge.b)) - 2.0f * length;
    const float area = 1.0f / regions.inverse_areas[edge.a] + 1.0f / regions.inverse_areas[edge.b];
    const Hindsight hindsight = top.hindsight[edge.boundary];
    return {1.0f,
            scale.pixels,
            scale.level,
            rough_log2(float_of(bits_of(edge.cost) & ~SALT_MASK)) - scale.level,
            log_gap(squared_distance<1>(a + ENERGIES, b + ENERGIES) - energy_gap * energy_gap),
            log_gap(energy_gap * energy_gap),
            log_gap(squared_distance<1>(a + LIGHTNESS_TEXTURE, b + LIGHTNESS_TEXTURE)),
            log_gap(squared_distance<1>(a + CHROMA_TEXTURE, b + CHROMA_TEXTURE)),
            log_gap(squared_distance<2>(a + LIGHTNESS, b + LIGHTNESS)),
            regions.is_colour ? log_gap(squared_distance<2>(a + RED_GREEN, b + RED_GREEN)) : 0.0f,
            regions.is_colour ? log_gap(squared_distance<2>(a + YELLOW_BLUE, b + YELLOW_BLUE)) : 0.0f,
            log_strength(float(boundary.cue), length),
            rough_log2(length) - 0.5f * scale.pixels,
            rough_log2(1.0f + perimeter * perimeter / area),
            float(hindsight.height) * per_length - scale.level,
            float(hindsight.length) * per_length - 0.5f * scale.pixels,
            float(hindsight.strength) * per_length};
}

union TopTerms {
    struct {
        PairTerms pair;
        RegionTerms smaller, larger;
    } named;
    float numbered[TERM_COUNT];
};

// One hidden layer of rectifiers, beside a weighted sum of the terms themselves.
DEVICE float network_output(const float* network, const TopTerms& terms) {
    float output = 0.0f, hidden[HIDDEN_UNITS] = {};
    UNROLL for (int i = 0; i < TERM_COUNT; ++i, network += NETWORK_COLUMNS) {
        const float term = clamp(terms.numbered[i], network[LOWEST], network[HIGHEST]);
        output += term * network[IN_OUTPUT];
        FOR_LANES(unit, HIDDEN_UNITS) hidden[unit] += term * network[IN_HIDDEN + unit];
    }
    UNROLL for (int unit = 0; unit < HIDDEN_UNITS; ++unit) output +=
        greater(hidden[unit], 0.0f) * network[IN_HIDDEN + unit];
    return output;
}

// Follows PRICE, and corrects the costs that it has just given.
DEVICE void correct_costs(Graph graph, Regions regions, Top top, int image) {
    const GraphState state = graph.states[image];
    const PhotoScale scale = top.scales[image];
    Edge* edges = edges_of(graph, state);
    FOR_THREADS(i, state.edges) top.rims[edges[i].a] = top.rims[edges[i].b] = {};
    barrier();
    FOR_THREADS(i, state.edges) {
        const Boundary boundary = graph.boundaries[edges[i].boundary];
        add_to_rim(top.rims + edges[i].a, boundary), add_to_rim(top.rims + edges[i].b, boundary);
    }
    barrier();
    FOR_THREADS(i, state.edges - state.priced) {
        const Edge edge = edges[state.priced + i];
        const Boundary boundary = graph.boundaries[edge.boundary];
        const bool is_a_larger = regions.inverse_areas[edge.a] < regions.inverse_areas[edge.b];
        const TopTerms terms = {{pair_terms(regions, top, scale, edge, boundary),
                                 region_terms(regions, top, scale, is_a_larger ? edge.b : edge.a, boundary),
                                 region_terms(regions, top, scale, is_a_larger ? edge.a : edge.b, boundary)}};
        scale_cost(edges[state.priced + i], network_output(top.network, terms));
    }
}

// Takes each image through all the rounds of its second pass.
KERNEL(128)
void merge_top(Graph graph, Regions regions, CostWeights weights, Top top) {
    const auto add_hindsight = [&](int whole, int part) {
        Hindsight &sums = top.hindsight[whole], more = top.hindsight[part];
        atomic_add(&sums.height, more.height), atomic_add(&sums.length, more.length);
        atomic_add(&sums.strength, more.strength);
    };
    FOR_TEAMS(team, graph.images, 1) {
        while (graph.states[team.image].edges) {
            UNROLL for (int step = PRICE; step < ROUND_STEPS; ++step) {
                if (step == FUSE) fuse_edges(graph, team, add_hindsight);
                else take_step(graph, regions, weights, team, step);
                if (step == PRICE) correct_costs(graph, regions, top, team.image);
                barrier();
            }
        }
    }
}
