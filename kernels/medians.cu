// Exact per-band medians of hmnn's segments, level after level.
//
// The pixels' values are kept segment by segment, as `ordered` keys. A thread takes a small segment and a block
// takes a large one.

constexpr int SMALL = 32;

struct Segments {
    int* keys;    // a plane for each band, with SMALL spare elements at the end
    int* starts;  // of each segment in those planes
    int* sizes;
    float* medians;  // `bands` for each segment
};

// The segments that a block must take: their count, then their indices.
DEVICE void leave_to_block(int* large, int segment) { large[1 + next_index(large)] = segment; }

KERNEL(256)
void group_colours(Batch batch, Groups groups, const float* colours, Segments segments) {
    for (int band = 0; band < batch.bands; ++band) {
        const float* in = plane_of(colours, batch, band);
        int* out = plane_of(segments.keys, batch, band);
        FOR_GRID(i, groups.starts[groups.regions]) out[i] = ordered(bits_of(in[groups.order[i]]));
        FOR_GRID(segment, groups.regions)
            segments.medians[i64(segment) * batch.bands + band] = in[groups.order[groups.starts[segment]]];
    }
}

DEVICE float value_of(int key) { return float_of(ordered(key)); }
DEVICE float between(int lower, int upper) { return 0.5f * (value_of(lower) + value_of(upper)); }

// Ranks all the keys at once, a lane each.
template <int LANES>
DEVICE float small_median(const int* keys, int count) {
    int own[LANES], smaller[LANES];
    for (int lane = 0; lane < LANES; ++lane) own[lane] = keys[lane], smaller[lane] = lane < count ? 0 : LANES;
    for (int i = 0; i < count; ++i) {
        const int key = keys[i];
        FOR_LANES(lane, LANES) smaller[lane] += key < own[lane];
    }
    int lower = -INT_LIMIT, upper = -INT_LIMIT;
    FOR_LANES(lane, LANES) {
        lower = greater(lower, choose(2 * smaller[lane] < count, own[lane], -INT_LIMIT));
        upper = greater(upper, choose(2 * smaller[lane] <= count, own[lane], -INT_LIMIT));
    }
    return between(lower, upper);
}

// Calls `use(key, is_new)` for the keys, in whole vectors: the last eight overlap the ones before them.
template <class Use>
DEVICE void for_keys(const int* keys, int count, Use use) {
    VECTORISE FOR_THREADS(i, count & ~7) use(keys[i], true);
    if (!is_first_thread()) return;
    FOR_LANES(lane, 8) use(keys[count - 8 + lane], lane >= 8 - (count & 7));
}

// Narrows a range of keys round the median by counting those up to a pivot. Any `guess` gives the same answer,
// and a good one gives it in fewer passes.
DEVICE float large_median(const int* keys, int count, float guess) {
    int low = INT_LIMIT, high = -INT_LIMIT;
    for_keys(keys, count, [&](int key, bool) { low = lesser(low, key), high = greater(high, key); });
    low = block_min(low), high = block_max(high);
    const int wanted = (count + 1) / 2;
    int pivot = ordered(bits_of(guess));
    for (int below_low = 0, up_to_high = count, pass = 1; low < high; ++pass) {
        pivot = clamp(pivot, low, high - 1);
        // Wrapping round puts the next key above the pivot first and the last key up to it last.
        u32 first = ~0u, last = 0;
        int over_pivot = 0;
        for_keys(keys, count, [&](int key, bool is_new) {
            const u32 past = u32(key) - u32(pivot + 1);
            first = lesser(first, past), last = greater(last, past);
            over_pivot += is_new & (key > pivot);
        });
        const int above = block_min(first) + u32(pivot + 1), below = block_max(last) + u32(pivot + 1);
        const int up_to_pivot = count - block_sum(over_pivot);
        if (up_to_pivot == wanted) return between(below, count % 2 ? below : above);
        if (up_to_pivot == wanted - 1 && count % 2) return value_of(above);
        if (up_to_pivot > wanted) high = below, up_to_high = up_to_pivot;
        else low = above, below_low = up_to_pivot;
        const float share = float(wanted - below_low) / float(up_to_high - below_low);
        // Interpolation can crawl on skewed values, so halving the range takes turns with it before long.
        const bool halve = pass > 4 && pass % 2;
        pivot = halve ? int((i64(low) + high) / 2)
                      : ordered(bits_of(value_of(low) + share * (value_of(high) - value_of(low))));
    }
    return value_of(low);
}

// `changed` (null for all) flags the segments whose medians are out of date.
ATOMIC_KERNEL(256)
void small_medians(Batch batch, Segments segments, int count, const int* changed, int* large) {
    FOR_GRID(segment, count) {
        const int size = segments.sizes[segment];
        if (size == 1 || (changed && !changed[segment])) continue;
        if (size > SMALL) {
            leave_to_block(large, segment);
            continue;
        }
        for (int band = 0; band < batch.bands; ++band) {
            const int* keys = plane_of(segments.keys, batch, band) + segments.starts[segment];
            segments.medians[i64(segment) * batch.bands + band] = size <= 8    ? small_median<8>(keys, size)
                                                                  : size <= 16 ? small_median<16>(keys, size)
                                                                               : small_median<SMALL>(keys, size);
        }
    }
}

// Each band of the listed segments whose sizes are above `least` and up to `most`.
#define FOR_LARGE(segment, band, large, sizes, least, most) \
    FOR_BLOCKS(task, large[0] * batch.bands) \
        if (const int segment = large[1 + task / batch.bands], band = task % batch.bands; \
            sizes[segment] > least && sizes[segment] <= most)

DEVICE void block_medians(Batch batch, Segments segments, const int* large, int least, int most) {
    FOR_LARGE(segment, band, large, segments.sizes, least, most) {
        float* out = segments.medians + i64(segment) * batch.bands + band;
        const float median = large_median(plane_of(segments.keys, batch, band) + segments.starts[segment],
                                          segments.sizes[segment], *out);
        if (is_first_thread()) *out = median;
    }
}

// Small blocks suit the many segments of some dozen pixels, and the largest blocks the few of millions.
KERNEL(128)
void large_medians(Batch batch, Segments segments, const int* large, int huge) {
    block_medians(batch, segments, large, 0, huge);
}
KERNEL(1024)
void huge_medians(Batch batch, Segments segments, const int* large, int huge) {
    block_medians(batch, segments, large, huge, INT_LIMIT);
}

// Moving to the next level, where segment s is part of `merged[s]`. First each part reserves its place.
ATOMIC_KERNEL(256)
void reserve_places(Batch batch, Segments from, int count, const int* merged, Segments to, int* places) {
    FOR_GRID(segment, count) {
        places[segment] = atomic_add(to.sizes + merged[segment], from.sizes[segment]);
        for (int band = 0; places[segment] == 0 && band < batch.bands; ++band)
            to.medians[i64(merged[segment]) * batch.bands + band] = from.medians[i64(segment) * batch.bands + band];
    }
}

// The prefix sum of these makes the starts.
KERNEL(256)
void copy_sizes(Segments segments, int count) {
    FOR_GRID(segment, count) segments.starts[segment] = segments.sizes[segment];
}

// Images that are finished are passed over.
ATOMIC_KERNEL(256)
void move_small(Graph graph, int parts, Batch batch, Segments from, const int* merged, const int* places, Segments to,
                int* changed, int* large) {
    FOR_TEAMS(team, graph.images, parts) {
        const GraphState state = graph.states[team.image];
        FOR_SHARE(i, team, state.edges ? state.regions : 0) {
            const int segment = state.first_region + i, whole = merged[segment], size = from.sizes[segment];
            const bool grew = size < to.sizes[whole];
            graph.successor[segment] = grew ? ~whole : whole;
            changed[whole] = grew;
            if (size > SMALL) {
                leave_to_block(large, segment);
                continue;
            }
            const int* in = from.keys + from.starts[segment];
            int* out = to.keys + to.starts[whole] + places[segment];
            for (int key = 0; key < size; ++key) {
                if (batch.bands == 3) {
                    UNROLL for (int band = 0; band < 3; ++band)
                        plane_of(out, batch, band)[key] = plane_of(in, batch, band)[key];
                } else {
                    for (int band = 0; band < batch.bands; ++band)
                        plane_of(out, batch, band)[key] = plane_of(in, batch, band)[key];
                }
            }
        }
    }
}

DEVICE void block_move(Batch batch, Segments from, const int* merged, const int* places, Segments to, const int* large,
                       int least, int most) {
    FOR_LARGE(segment, band, large, from.sizes, least, most) {
        const int whole = merged[segment], size = from.sizes[segment];
        const int* in = plane_of(from.keys, batch, band) + from.starts[segment];
        int* out = plane_of(to.keys, batch, band) + to.starts[whole] + places[segment];
        VECTORISE FOR_THREADS(i, size) out[i] = in[i];
        // A part that holds most of the pixels is the best guess at the new median.
        if (is_first_thread() && 2 * size > to.sizes[whole])
            to.medians[i64(whole) * batch.bands + band] = from.medians[i64(segment) * batch.bands + band];
    }
}

KERNEL(128)
void large_move(Batch batch, Segments from, const int* merged, const int* places, Segments to, const int* large,
                int huge) {
    block_move(batch, from, merged, places, to, large, 0, huge);
}

KERNEL(1024)
void huge_move(Batch batch, Segments from, const int* merged, const int* places, Segments to, const int* large,
               int huge) {
    block_move(batch, from, merged, places, to, large, huge, INT_LIMIT);
}
