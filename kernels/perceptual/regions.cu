// What the default method knows of each region, and the cost of merging two.
// gpuseg/backends/reference/regions.py has the same formulas in NumPy.

#include "base/maths.cuh"
#include "base/stages.cuh"
#include "graph/graph.cu"

struct Regions {
    int* sums;  // laid out as gpuseg/backends/constants/regions.py says
    u16* descriptors;
    float* inverse_areas;  // as in the descriptors, but close together
    int* altitudes;        // the bits of floats
    u64* cheapest;         // the least `choice_key` round each region
    int* absorbed;         // for each join, the region that it ended
    int bands, is_colour;
    u32 origin;  // the place code of the image's first pixel, if it is a window of a larger one
};

DEVICE int sums_per_region(Regions regions) { return BAND_BINS + BINS * regions.bands; }
DEVICE int* sums_of(Regions regions, int region) { return regions.sums + i64(region) * sums_per_region(regions); }

// The sums before the histograms.
struct alignas(16) Totals {
    u64 word[4];
};

DEVICE int count_in(Totals totals, int word) { return int(totals.word[word] >> ENERGY_BITS); }
DEVICE i64 energy_in(Totals totals, int word) { return totals.word[word] & ((1ull << ENERGY_BITS) - 1); }
DEVICE u32 places_in(Regions regions, Totals totals) {
    return count_in(totals, PLACES) + count_in(totals, AREA) * regions.origin;
}

DEVICE const i64* lanes_at(const i64* first) { return first; }

// Adds one region's sums to another's. No count overflows, so two can be added as one 64-bit word.
DEVICE void add_sums(Regions regions, int region, int other) {
    Totals *whole = (Totals*)sums_of(regions, region), *part = (Totals*)sums_of(regions, other);
    for (int group = 0; group < sums_per_region(regions) / 8; ++group) {
        if constexpr (ON_GPU) {
            Totals sum = whole[group];  // copies make wide loads here, and would stall a CPU
            const Totals more = part[group];
            FOR_LANES(word, 4) sum.word[word] += more.word[word];
            whole[group] = sum;
        } else FOR_LANES(word, 4) whole[group].word[word] += part[group].word[word];
    }
}

// A region's descriptor is its sums as shares of its area, so weighted that the squared distance between two
// descriptors is the regions' difference. Histograms enter by their square roots, which makes that Hellinger's
// distance. Pricing an edge then needs a few integer operations, and the roots are taken once for each merge.
// It is an `Outline`, then one `Entries` for each 8 words of the sums.
struct alignas(16) Outline {
    float inverse_area, frame;
    u32 salt;  // a hash of where the region lies
};

struct alignas(16) Entries {
    short entry[8];
};

DEVICE Entries* descriptor_of(Regions regions, int region) {
    return (Entries*)regions.descriptors + i64(region) * (1 + sums_per_region(regions) / 8);
}

DEVICE Outline outline_of(Regions regions, int region) { return *(const Outline*)descriptor_of(regions, region); }

// What a region's sums hold before the histograms.
struct Head {
    float energies[4], area, frame;
    u32 places;
};

// Makes a region's descriptor. The histograms are read from `sums`, whose counts have 32 bits or 64.
template <class Count>
DEVICE void describe_sums(Regions regions, CostWeights weights, int region, Head head, const Count* sums) {
    Entries* descriptor = descriptor_of(regions, region);
    const float inverse_area = regions.inverse_areas[region] = 1.0f / head.area;
    const u32 mixed = (head.places & PLACE_MASK) * GOLDEN;
    *(Outline*)descriptor = {inverse_area, head.frame, (mixed ^ mixed >> 15) * GOLDEN};

    const float per_energy = inverse_area * (DESCRIPTOR_STEPS * LN_PER_ENERGY);
    const float mean = 0.25f * ((head.energies[0] + head.energies[1]) + (head.energies[2] + head.energies[3]));
    Entries entries = {};
    UNROLL for (int i = 0; i < 4; ++i) entries.entry[i] =
        int((head.energies[i] - mean) * (per_energy * root(weights.orientation)));
    entries.entry[4] = int(mean * (per_energy * root(weights.energy)));
    descriptor[1] = entries;

    const float per_count = inverse_area * (DESCRIPTOR_STEPS * DESCRIPTOR_STEPS / PIXEL_SHARE);
    for (int first = GRADIENT_BINS; first < sums_per_region(regions); first += 8) {
        const float of_band = !regions.is_colour         ? weights.lightness + weights.chroma
                              : first < BAND_BINS + BINS ? weights.lightness
                                                         : weights.chroma;
        const float weight = first >= BAND_BINS       ? of_band
                             : first == GRADIENT_BINS ? weights.lightness_texture
                                                      : weights.chroma_texture;
        const auto counts = lanes_at(sums + first);
        int roots[8];
        FOR_LANES(i, 8) roots[i] = int(root(float(counts[i]) * (per_count * weight)));
        FOR_LANES(i, 8) entries.entry[i] = roots[i];
        descriptor[1 + first / 8] = entries;
    }
}

DEVICE void describe_region(Regions regions, CostWeights weights, int region) {
    const int* sums = sums_of(regions, region);
    const Totals totals = *(const Totals*)sums;
    Head head = {{}, float(count_in(totals, AREA)), float(count_in(totals, FRAME)), places_in(regions, totals)};
    UNROLL for (int i = 0; i < 4; ++i) head.energies[i] = float(energy_in(totals, i));
    describe_sums(regions, weights, region, head, sums);
}

constexpr int COLOUR_PARTS = (BAND_BINS + 3 * BINS) / 8;  // the `Entries` of a colour image's descriptor

#if defined(__CUDACC__) || defined(GPUSEG_EMULATOR)

// Each of the COUNT `Entries`, STEP apart, is one load of 16 bytes. Few at a time keep the registers few.
template <int COUNT, int STEP = 1>
DEVICE int squared_distance(const Entries* a, const Entries* b) {
    struct alignas(16) Pairs {
        int pair[4];
    };
    int sum = 0;
    PRAGMA(unroll 4) for (int part = 0; part < COUNT * STEP; part += STEP) {
        const Pairs of_a = *(const Pairs*)(a + part), of_b = *(const Pairs*)(b + part);
        FOR_LANES(i, 4) {
            // One subtraction makes two gaps. It needs unsigned low halves, and the first `Entries` may be negative.
            const u32 bias = part ? 0 : 0x8000, gaps = (of_a.pair[i] ^ bias) - (of_b.pair[i] ^ bias);
            const int low = short(gaps), high = int(gaps + 0x8000) >> 16;  // which undoes the low half's borrow
            sum += low * low + high * high;
        }
    }
    return sum;
}

// Memory comes 32 bytes at a time. So two lanes side by side take the even lane's edge together, each every other
// `Entries`, and then the odd lane's.
DEVICE int colour_distance(const Entries* a, const Entries* b) {
    const u32 active = __activemask(), paired = active & active >> 1 & 0x55555555, lanes = paired | paired << 1;
    const int odd = threadIdx.x & 1;
    const int head = squared_distance<1>(a, b);
    if (!(lanes >> threadIdx.x % 32 & 1)) return head + squared_distance<COLOUR_PARTS - 1>(a + 1, b + 1);
    const auto share_of = [&](int lane) {
        const auto its = [&](const Entries* own) {
            return (const Entries*)__shfl_sync(lanes, u64(own), lane) + 1 + odd;
        };
        return squared_distance<COLOUR_PARTS / 2, 2>(its(a), its(b));
    };
    const int of_even = share_of(threadIdx.x & 30), of_odd = share_of((threadIdx.x & 30) + 1);
    return head + (odd ? of_odd : of_even) + __shfl_xor_sync(lanes, odd ? of_even : of_odd, 1);
}

#else

template <int COUNT>
DEVICE int squared_distance(const Entries* a, const Entries* b) {
    // In powers of two, since GCC leaves what does not fill its widest vectors to a slow loop.
    constexpr int PART = 1 << (31 - __builtin_clz(COUNT));
    int sum = 0;
    FOR_LANES(i, 8 * PART) {
        const short gap = ((const short*)a)[i] - ((const short*)b)[i];
        sum += gap * gap;
    }
    if constexpr (PART < COUNT) sum += squared_distance<COUNT - PART>(a + PART, b + PART);
    return sum;
}

DEVICE int colour_distance(const Entries* a, const Entries* b) { return squared_distance<COLOUR_PARTS>(a, b); }

#endif

// Colours count together. Of other bands the most different one counts, so that it is not lost among hundreds.
DEVICE int difference_between(Regions regions, const Entries* a, const Entries* b) {
    if (regions.is_colour) return colour_distance(a + 1, b + 1);
    int largest = 0;
    for (int first = 1 + BAND_BINS / 8; first <= sums_per_region(regions) / 8; first += BINS / 8)
        largest = greater(largest, squared_distance<BINS / 8>(a + first, b + first));
    return largest + squared_distance<BAND_BINS / 8>(a + 1, b + 1);
}

// What the cost of an edge is made from.
struct Comparison {
    float difference, inverse_size, length, frame, strength;
    u32 salt;
};

DEVICE Comparison compare_regions(Regions regions, Edge edge, const Boundary* boundary) {
    const Outline a = outline_of(regions, edge.a), b = outline_of(regions, edge.b);
    return {float(difference_between(regions, descriptor_of(regions, edge.a), descriptor_of(regions, edge.b))),
            a.inverse_area + b.inverse_area,
            float(boundary->length),
            lesser(a.frame, b.frame),
            float(boundary->cue),
            (a.salt + b.salt) >> (32 - SALT_BITS)};
}

// 2^x within 0.3%, for x above -126.
DEVICE float rough_exp2(float x) {
    const int bits = int((x + 127.0f) * 0x1p23f);
    const float fraction = float(bits & 0x7fffff) * 0x1p-23f;
    return float_of(bits & 0x7f800000) * (1.0f + fraction * (0.6602f + 0.3398f * fraction));
}

struct LogCost {
    float octaves, strength;
    u32 salt;
};

DEVICE LogCost log_cost(Comparison in, CostWeights weights) {
    const float floor = weights.floor * (in.inverse_size / (in.inverse_size + weights.floor_fading));
    const float difference = floor + in.difference / (DESCRIPTOR_STEPS * DESCRIPTOR_STEPS);
    // A speck's histograms are mostly chance, so its difference counts for less.
    const float doubt = square(1.0f + weights.speck * in.inverse_size);
    const float strength = in.strength / (CUE_STEPS * in.length);
    return {(rough_log2(difference / doubt) - weights.size_power * rough_log2(in.inverse_size)) +
                (weights.strength_power * rough_log2(1.0f + strength) -
                 weights.length_power * rough_log2(in.length + weights.frame * in.frame)),
            strength, in.salt};
}

constexpr int SALT_MASK = (1 << SALT_BITS) - 1;

// The cost, with the salt in place of its lowest bits.
DEVICE float salted_cost(LogCost in, CostWeights weights) {
    const float cost =
        choose(weights.strength_alone > 0.0f, weights.strength_alone * in.strength, rough_exp2(in.octaves));
    return float_of((bits_of(cost) & ~SALT_MASK) | in.salt);
}

// Gives a cost to each edge that is new or has a changed region at one end.
DEVICE void price_edges(Graph graph, Regions regions, CostWeights weights, Team team) {
    const GraphState state = graph.states[team.image];
    Edge* edges = edges_of(graph, state) + state.priced;
    const int count = state.edges - state.priced;
    const auto compare = [&](int i) {
        if (is_vast(state)) {
            const Edge later = edges[ahead(i, count, 24)];
            prefetch(descriptor_of(regions, later.a), 176), prefetch(descriptor_of(regions, later.b), 176);
            prefetch(graph.boundaries + later.boundary, sizeof(Boundary));
        }
        const Edge edge = edges[i];
        return compare_regions(regions, edge, graph.boundaries + edge.boundary);
    };
    in_stages(
        team_span(team, count), [&](int i, float cost) { edges[i].cost = cost; }, compare,
        [&](Comparison in) { return log_cost(in, weights); }, [&](LogCost in) { return salted_cost(in, weights); });
}

// Makes the first descriptor of every leaf.
KERNEL(256)
void describe_leaves(Graph graph, int parts, Regions regions, CostWeights weights) {
    FOR_TEAMS(team, graph.images, parts) {
        const GraphState state = graph.states[team.image];
        FOR_SHARE(i, team, state.regions) describe_region(regions, weights, state.first_region + i);
    }
}
