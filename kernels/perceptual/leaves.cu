// Sums what each leaf holds, from its pixels.

#include "base/tallies.cuh"
#include "perceptual/regions.cu"

// A pixel is shared between the two bins on either side of its `place`. The upper one gains 1 for each such step.
constexpr int UPPER_STEP = BIN_STEPS / PIXEL_SHARE;

#if defined(__CUDACC__) || defined(GPUSEG_EMULATOR)

template <int COUNT>
DEVICE void add_to_histogram(int* bins, u32 place) {
    const int upper = place % BIN_STEPS / UPPER_STEP;
    atomic_add(bins + place / BIN_STEPS, PIXEL_SHARE - upper);
    atomic_add(bins + place / BIN_STEPS + 1, upper);
}

DEVICE void add_totals(Tally tally, u32 energies, bool is_on_frame, u32 place) {
    u64 counts[4] = {};
    counts[AREA] = 1, counts[FRAME] = is_on_frame, counts[PLACES] = place;
    UNROLL for (int i = 0; i < 4; ++i) add_to_word(tally, i, counts[i] << ENERGY_BITS | (energies >> 8 * i & 255));
}

#else

// What a pixel at each place adds to all the bins. A CPU adds those as vectors sooner than it finds the two.
struct Shares {
    alignas(64) int at[256][BINS] = {};
    constexpr Shares() {
        for (int place = 0; place <= LAST_BAND_STEP; ++place) {
            const int upper = place % BIN_STEPS / UPPER_STEP;
            at[place][place / BIN_STEPS] = PIXEL_SHARE - upper, at[place][place / BIN_STEPS + 1] = upper;
        }
    }
};
constexpr Shares SHARES;

template <int COUNT>
DEVICE void add_to_histogram(int* bins, u32 place) {
    UNROLL for (int first = 0; first < COUNT; first += 8)  // wider vectors would straddle cache lines
        FOR_LANES(bin, 8) bins[first + bin] += SHARES.at[place][first + bin];
}

DEVICE void add_totals(Tally tally, u32 energies, bool is_on_frame, u32 place) {
    typedef u64 Words __attribute__((vector_size(32), aligned(8)));
    constexpr Words WORD = {0, 1, 2, 3};
    const Words counts = Words(WORD == AREA) & 1 | Words(WORD == PLACES) & place;
    *(Words*)tally.words += counts << ENERGY_BITS | (Words{} + energies) >> 8 * WORD & 255;
    if (__builtin_expect(is_on_frame, false)) tally.words[FRAME] += 1ll << ENERGY_BITS;
}

#endif

// Adds each pixel to its leaf's sums, which must be 0 before.
KERNEL(256)
void sum_leaves(Batch batch, const int* labels, const u32* energies, const u8* places, Regions regions) {
    constexpr int GROUP = 3;  // bands in one pass
    SHARED TallySlots<(BAND_BINS + GROUP * BINS) / 2, TALLY_SLOTS> slots;
    start_tallies(slots);
    FOR_TILES(tile, batch)
        for (int first = 0; first < batch.bands; first += GROUP) {
            const int bands = lesser(GROUP, batch.bands - first);
            const Rows rows = {(i64*)(regions.sums + first * BINS), sums_per_region(regions) / 2,
                               (BAND_BINS + bands * BINS) / 2};
            for (int top = 0; top < tile.height; top += TALLY_STRIP) {
                FOR_ROWS(row, lesser(TALLY_STRIP, tile.height - top)) {
                    const int y = tile.y + top + row, start = pixel_at(tile, top + row, 0);
                    const bool is_outer_row = y == 0 || y == tile.image.height - 1;
                    const u32 inner_pixels = is_outer_row ? 0 : greater(tile.image.width - 2, 0);
                    const u32 row_place = u32(tile.z) * PLACE_Z + u32(y) * PLACE_Y;
                    const bool has_strip_below = row == TALLY_STRIP - 1 && top + TALLY_STRIP < tile.height;
                    FOR_COLUMNS(column, tile.width) {
                        const int pixel = start + column, x = tile.x + column, label = labels[pixel];
                        if (label < 0) continue;
                        const Tally tally = tally_of(slots, rows, label, has_strip_below);
                        int* bins = (int*)tally.words;
                        if (first == 0) {
                            const bool is_on_frame = u32(x - 1) >= inner_pixels;  // x = 0 wraps round
                            add_totals(tally, energies[pixel], is_on_frame, row_place + u32(x) * PLACE_X);
                            add_to_histogram<8>(bins + GRADIENT_BINS, places[pixel]);
                            add_to_histogram<8>(bins + GRADIENT_BINS + 8, plane_of(places, batch, 1)[pixel]);
                        }
                        UNROLL for (int band = 0; band < GROUP; ++band) {
                            if (band < bands)
                                add_to_histogram<BINS>(bins + BAND_BINS + band * BINS,
                                                       plane_of(places, batch, 2 + first + band)[pixel]);
                        }
                    }
                }
                end_strip(slots, rows);
            }
        }
}
