// What the default method measures at each pixel: gradients, boundary cues, texture and histogram positions.

constexpr float GRADIENT_FLOOR = 1e-12f;  // swallows denormals, which only a GPU would flush
constexpr float CUE_STEPS = 256.0f;

// The length of the gradient after a blur. Colour sums its channels' squares, with a and b doubled; bands take
// the largest, so that one band's edge is not lost among hundreds. `slopes` is null unless for volumes.
template <int RADIUS>
DEVICE void gradient_length(Batch batch, const float* planes, const float* slopes, const Taps* taps, Sharpness sharpness, float* lengths) {
    SHARED BlurSpace<RADIUS> space;
    SHARED float across[TILE_HEIGHT * TILE_WIDTH];  // each thread reads only what it wrote
    constexpr int PITCH = BlurSpace<RADIUS>::PITCH;
    FOR_TILES(tile, batch) {
        FOR_ROWS(row, tile.height) FOR_COLUMNS(i, tile.width) across[row * TILE_WIDTH + i] = 0.0f;
        for (int band = 0; band < batch.bands; ++band) {
            const float weight = batch.is_colour && band ? 1.0f : 0.5f;
            const float per_z = weight * sharpness.z, per_y = weight * sharpness.y, per_x = weight * sharpness.x;
            if (slopes) {
                const float* slope = blur_tile(space, plane_of(slopes, batch, band), tile, *taps);
                FOR_ROWS(row, tile.height) {
                    VECTORISE FOR_COLUMNS(i, tile.width) across[row * TILE_WIDTH + i] = square(per_z * slope[row * PITCH + i]);
                }
            }
            const float* blurred = blur_tile(space, plane_of(planes, batch, band), tile, *taps);
            const bool first = band == 0, last = band == batch.bands - 1;
            FOR_ROWS(row, tile.height) {
                const float *at = blurred + row * PITCH, *dz2 = across + row * TILE_WIDTH;
                float* out = lengths + row_start(tile, row);
                const auto squared = [&](int i) {
                    return square(per_x * (at[i + 1] - at[i - 1])) + square(per_y * (at[i + PITCH] - at[i - PITCH])) + dz2[i];
                };
                if (first) FOR_COLUMNS(i, tile.width) out[i] = GRADIENT_FLOOR;
                if (batch.is_colour) {
                    VECTORISE FOR_COLUMNS(i, tile.width) out[i] += squared(i);
                } else {
                    VECTORISE FOR_COLUMNS(i, tile.width) out[i] = greater(out[i], squared(i));
                }
                if (last) VECTORISE FOR_COLUMNS(i, tile.width) out[i] = root(out[i]);
            }
        }
    }
}

KERNEL(256) void fine_gradient(Batch batch, const float* planes, const float* slopes, const Taps* taps, Sharpness sharpness, float* lengths) {
    gradient_length<FINE_RADIUS>(batch, planes, slopes, taps, sharpness, lengths);
}

KERNEL(256) void coarse_gradient(Batch batch, const float* planes, const float* slopes, const Taps* taps, Sharpness sharpness, float* lengths) {
    gradient_length<COARSE_RADIUS>(batch, planes, slopes, taps, sharpness, lengths);
}

// The fine gradient, and the coarse one against the fine gradients all round it, which mutes texture.
KERNEL(256) void boundary_cues(Batch batch, const float* fine, const float* coarse, const float* surround, const Taps* taps, PixelCues* cues) {
    SHARED BlurSpace<MAX_RADIUS> space;
    FOR_TILES(tile, batch) {
        const float* around = blur_tile(space, surround, tile, *taps);
        FOR_ROWS(row, tile.height) {
            const int start = row_start(tile, row);
            VECTORISE FOR_COLUMNS(i, tile.width) {
                const float contrast = 5.0f * coarse[start + i] / (0.5f + around[row * space.PITCH + i]);
                cues[start + i] = {{int(CUE_STEPS * fine[start + i]), int(CUE_STEPS * contrast)}};
            }
        }
    }
}

KERNEL(256) void mean_of_bands(Batch batch, const float* planes, float* means) {
    for (int band = 0; band < batch.bands; ++band) {
        const float* plane = plane_of(planes, batch, band);
        const float share = 1.0f / batch.bands;
        if (band == 0) FOR_GRID(pixel, batch.pixels) means[pixel] = 0.0f;
        VECTORISE FOR_GRID(pixel, batch.pixels) means[pixel] += share * plane[pixel];
    }
}

// 32 log2(1 + |response| / 0.3), read off the float's bits.
DEVICE u32 texture_byte(float response) {
    return lesser((bits_of(1.0f + 3.3333333f * magnitude(response)) - bits_of(1.0f)) >> 18, 255);
}

// A byte for the derivative of lightness in each of four directions.
template <int RADIUS> DEVICE void texture_at_scale(BlurSpace<RADIUS>& space, const float* lightness, Tile tile, const Taps& taps, float gain, u32* codes) {
    constexpr int PITCH = BlurSpace<RADIUS>::PITCH;
    const float* blurred = blur_tile(space, lightness, tile, taps);
    FOR_ROWS(row, tile.height) {
        const float* at = blurred + row * PITCH;
        u32* out = codes + row_start(tile, row);
        VECTORISE FOR_COLUMNS(i, tile.width) {
            const float dx = gain * (at[i + 1] - at[i - 1]), dy = gain * (at[i + PITCH] - at[i - PITCH]);
            out[i] = texture_byte(dx) | texture_byte(0.70710677f * (dx + dy)) << 8 | texture_byte(dy) << 16 |
                     texture_byte(0.70710677f * (dx - dy)) << 24;
        }
    }
}

KERNEL(256) void texture_codes(Batch batch, const float* lightness, const Taps* fine_taps, const Taps* coarse_taps, u32* codes) {
    SHARED BlurSpace<2> fine;
    SHARED BlurSpace<4> coarse;
    FOR_TILES(tile, batch) {
        texture_at_scale(fine, lightness, tile, *fine_taps, 0.5f, codes);
        texture_at_scale(coarse, lightness, tile, *coarse_taps, 1.0f, plane_of(codes, batch, 1));
    }
}

// Each value's place along its 16-bin histogram, in sixteenths of a bin. Bins of a and b crowd round grey.
KERNEL(256) void histogram_places(Batch batch, const float* colours, u8* places) {
    for (int band = 0; band < batch.bands; ++band) {
        const float* value = plane_of(colours, batch, band);
        u8* out = plane_of(places, batch, band);
        const auto store = [&](int pixel, float place) { out[pixel] = clamp(int(place + 0.5f), 0, 239); };
        if (batch.is_colour && band) {
            VECTORISE FOR_GRID(pixel, batch.pixels) store(pixel, 120.0f + 156.0f * value[pixel] / (magnitude(value[pixel]) + 20.0f));
        } else {
            // Stretched values have tails beyond 0..100, which get the outer bins.
            const float gain = batch.is_colour ? 2.4f : 2.0f, zero = batch.is_colour ? 0.0f : 20.0f;
            VECTORISE FOR_GRID(pixel, batch.pixels) store(pixel, zero + gain * value[pixel]);
        }
    }
}
