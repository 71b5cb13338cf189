// Equal pixels of one leaf have equal terms in Si and Se, so one of them can stand for all. That spares nearly half
// of the work on a photo, and most of it on a grey picture or a drawing.

#include "graph/groups.cu"

// Lists each piece's different pixels at its start in `distinct`, and in `repeats` how many each stands for, then 0s.
// A few equal pixels may be listed twice, and the order is not fixed; neither changes a sum.
KERNEL(128)
void drop_repeats(Batch batch, Groups groups, const u16* grouped, u16* distinct, u16* repeats) {
    constexpr int HASH_BITS = 12;
    SHARED int by_hash[1 << HASH_BITS];  // the last pixel that has this hash
    SHARED u32 hashes[PIECE];
    SHARED int counts[PIECE];
    SHARED int listed[PIECE + 1];
    SHARED int length;
    FOR_PIECES(piece, groups) {
        const auto levels = [&](int band) { return plane_of(grouped, batch, band) + piece.start; };
        barrier();
        if (is_first_thread()) length = 0;
        FOR_THREADS(i, piece.count) hashes[i] = counts[i] = 0;
        for (int band = 0; band < batch.bands; ++band) {
            const u16* level = levels(band);
            VECTORISE FOR_THREADS(i, piece.count) hashes[i] = (hashes[i] + level[i]) * 0x9e3779b1u;
        }
        if constexpr (ON_GPU) {
            // Several warps may reach one cell, so they must write it with atomics.
            FOR_THREADS(cell, 1 << HASH_BITS) by_hash[cell] = 0;
            barrier();
            FOR_THREADS(i, piece.count) unchecked_atomic_max(by_hash + (hashes[i] >> (32 - HASH_BITS)), i);
        } else {
            FOR_THREADS(i, piece.count) by_hash[hashes[i] >> (32 - HASH_BITS)] = i;
        }
        barrier();
        FOR_THREADS(i, piece.count) {
            const int other = by_hash[hashes[i] >> (32 - HASH_BITS)];
            int differences = 0;
            for (int band = 0; band < batch.bands; ++band) differences |= levels(band)[i] ^ levels(band)[other];
            atomic_add(counts + (differences ? i : other), 1);
        }
        barrier();
        FOR_THREADS(i, piece.count) append_if(counts[i] > 0, listed, &length, i);
        barrier();
        FOR_THREADS(i, piece.count) repeats[piece.start + i] = 0;
        FOR_THREADS(i, length) repeats[piece.start + i] = counts[listed[i]];
        for (int band = 0; band < batch.bands; ++band) {
            u16* out = plane_of(distinct, batch, band) + piece.start;
            FOR_THREADS(i, length) out[i] = levels(band)[listed[i]];
        }
    }
}
