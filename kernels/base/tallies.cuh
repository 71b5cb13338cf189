// Adding many pixels to their regions' rows of sums, with few atomics.
//
// A block adds up a strip of a tile in tallies of its own, and then adds each of those to its region's row.
// The tally of a region that reaches the strip's last row is kept for the next strip, where it probably goes on.
// A row is 64-bit words. What a tile adds to a word must not carry out of the word's low half.

#include "base/portable.cuh"

template <int WORDS, int SLOTS>
struct TallySlots {
    int regions[SLOTS];  // -1 in a free slot
    bool goes_on[SLOTS];
    bool are_used;
    i64 sums[SLOTS][WORDS | 1];  // an odd pitch spreads the slots over a GPU's banks
};

// Where the sums go: `words` words of each region's row, at `first + region * pitch`.
struct Rows {
    i64* first;
    int pitch, words;
};

DEVICE i64* row_of(Rows rows, int region) { return rows.first + i64(region) * rows.pitch; }

#if defined(__CUDACC__) || defined(GPUSEG_EMULATOR)

constexpr int TALLY_SLOTS = 128, TALLY_STRIP = 8;  // such a strip of a photo meets about 65 leaves

struct Tally {
    i64* words;
    bool is_own;  // or else the region's row itself
};

template <int WORDS>
DEVICE void start_tallies(TallySlots<WORDS, TALLY_SLOTS>& slots) {
    FOR_THREADS(slot, TALLY_SLOTS) {
        slots.regions[slot] = -1, slots.goes_on[slot] = false;
        UNROLL for (int word = 0; word < WORDS; ++word) slots.sums[slot][word] = 0;
    }
    barrier();
}

// A region that finds no free slot goes straight to its row. Only one warp of a strip may say `goes_on`.
template <int WORDS>
DEVICE Tally tally_of(TallySlots<WORDS, TALLY_SLOTS>& slots, Rows rows, int region, bool goes_on) {
    for (u32 tries = 0, slot = region; tries < 6; ++tries, slot += 41) {
        const int found = atomic_swap_if(slots.regions + slot % TALLY_SLOTS, -1, region);
        if (found >= 0 && found != region) continue;
        if (goes_on) slots.goes_on[slot % TALLY_SLOTS] = true;
        return {slots.sums[slot % TALLY_SLOTS], true};
    }
    return {row_of(rows, region), false};
}

// Shared memory has no 64-bit addition but a slow loop of swaps.
DEVICE void add_to_word(Tally tally, int word, i64 value) {
    if (!tally.is_own) return atomic_add(tally.words + word, value);
    atomic_add((int*)(tally.words + word), int(value));
    if (value >> 32) atomic_add((int*)(tally.words + word) + 1, int(value >> 32));
}

template <int WORDS>
DEVICE void end_strip(TallySlots<WORDS, TALLY_SLOTS>& slots, Rows rows) {
    barrier();
    FOR_THREADS(slot, TALLY_SLOTS) {
        const bool goes_on = slots.goes_on[slot];
        slots.goes_on[slot] = false;
        if (slots.regions[slot] < 0 || goes_on) continue;
        i64 *word = row_of(rows, slots.regions[slot]), *sum = slots.sums[slot];
        slots.regions[slot] = -1;
        PRAGMA(unroll 12) for (int left = WORDS; left; --left, ++word, ++sum) {
            if (*sum) atomic_add(word, *sum);
            *sum = 0;
        }
    }
    barrier();
}

#else

// One thread alone adds straight to the rows. Threads that share a launch lock a row to add a tally to it.
constexpr int TALLY_SLOTS = 512, TALLY_STRIP = TILE_HEIGHT;

struct Tally {
    i64* words;
};

template <int WORDS>
DEVICE void start_tallies(TallySlots<WORDS, TALLY_SLOTS>& slots) {
    if (workers > 1) slots = {};
    slots.are_used = workers > 1;
    FOR_THREADS(slot, TALLY_SLOTS) slots.regions[slot] = -1;
}

template <int WORDS>
static void empty_slot(TallySlots<WORDS, TALLY_SLOTS>& slots, Rows rows, int slot) {
    static bool locks[1024][64];  // a cache line for each
    const int region = slots.regions[slot];
    if (region < 0) return;
    i64 *row = row_of(rows, region), *sums = slots.sums[slot];
    bool* lock = locks[region % 1024];
    while (__atomic_test_and_set(lock, __ATOMIC_ACQUIRE)) continue;
    VECTORISE FOR_THREADS(word, rows.words) row[word] += u64(sums[word]), sums[word] = 0;
    __atomic_clear(lock, __ATOMIC_RELEASE);
    slots.regions[slot] = -1;
}

template <int WORDS>
DEVICE Tally tally_of(TallySlots<WORDS, TALLY_SLOTS>& slots, Rows rows, int region, bool) {
    if (!slots.are_used) return {row_of(rows, region)};
    const int slot = u32(region) % TALLY_SLOTS;
    if (slots.regions[slot] != region) {
        empty_slot(slots, rows, slot);
        slots.regions[slot] = region;
        prefetch(row_of(rows, region), 8 * WORDS);
    }
    return {slots.sums[slot]};
}

template <int WORDS>
DEVICE void end_strip(TallySlots<WORDS, TALLY_SLOTS>& slots, Rows rows) {
    FOR_THREADS(slot, slots.are_used ? TALLY_SLOTS : 0) empty_slot(slots, rows, slot);
}

#endif
