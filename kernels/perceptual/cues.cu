// What the default method measures at each pixel: gradients, boundary strength, texture and histogram places.
// gpuseg/backends/reference/cues.py has the formulas, and gpuseg/backends/constants/cues.py the numbers.

#include "base/maths.cuh"
#include "image/filters.cuh"

// Planes of the gradient's length: of L, and of a and b doubled. Other images have no chroma, and their lightness
// gradient is the largest band's, so that one band's edge is not lost among hundreds.
struct Gradients {
    float* lightness;
    float* chroma;
};

// A derivative's size on a logarithmic scale, in a byte. A float's bits are nearly its logarithm.
DEVICE int energy_of(float x) {
    return lesser((bits_of(1.0f + ENERGY_GAIN * magnitude(x)) - bits_of(1.0f)) >> ENERGY_SHIFT, 255);
}

struct Slope {
    float dx, dy, squared_length;
};

// A byte for the energy of the derivative in each of four directions.
DEVICE u32 directional_energies(Slope slope) {
    return energy_of(AXIAL_GAIN * slope.dx) | energy_of(DIAGONAL_GAIN * (slope.dx + slope.dy)) << 8 |
           energy_of(AXIAL_GAIN * slope.dy) << 16 | u32(energy_of(DIAGONAL_GAIN * (slope.dx - slope.dy))) << 24;
}

// Takes one band's slopes into a tile's gradients. `so_far` keeps the squared lengths that earlier bands gave.
// With TEXTURE, `energies` gets those of the lightness or the largest band.
template <bool TEXTURE, class SlopeAt>
DEVICE void take_band(Batch batch, Tile tile, int band, SlopeAt slope_at, float (*so_far)[TILE_WIDTH], Gradients out,
                      u32* energies) {
    if (band == 0) {
        FOR_PIXELS(pixel, row, column, tile) {
            const Slope slope = slope_at(row, column);
            out.lightness[pixel] = root(so_far[row][column] = slope.squared_length);
            if constexpr (TEXTURE) energies[pixel] = directional_energies(slope);
        }
    } else if (!batch.is_colour) {
        FOR_PIXELS(pixel, row, column, tile) {
            const Slope slope = slope_at(row, column);
            const float earlier = so_far[row][column];
            out.lightness[pixel] = root(so_far[row][column] = greater(earlier, slope.squared_length));
            if constexpr (TEXTURE)
                energies[pixel] =
                    choose(slope.squared_length > earlier, int(directional_energies(slope)), int(energies[pixel]));
        }
    } else if (band == 1) {
        FOR_PIXELS(pixel, row, column, tile) so_far[row][column] = slope_at(row, column).squared_length;
    } else {
        FOR_PIXELS(pixel, row, column, tile)
            out.chroma[pixel] = root(so_far[row][column] + slope_at(row, column).squared_length);
    }
}

DEVICE u8 gradient_place(float length, int gain) {
    return lesser(energy_of(length) * gain / BIN_STEPS, LAST_GRADIENT_STEP);
}
DEVICE u8 band_place(float steps) { return clamp(int(steps + 0.5f), 0, LAST_BAND_STEP); }
DEVICE u8 chroma_place(float value) {
    return band_place(NEUTRAL_STEP + CHROMA_STEPS * value / (magnitude(value) + CHROMA_KNEE));
}

// Writes each pixel's place along its histograms, in BIN_STEPS to a bin: a plane for the fine gradient of lightness,
// one for that of chroma, and then one for each band. A thread reads only the gradients that it wrote itself.
DEVICE void find_places(Batch batch, Tile tile, const float* colours, Gradients fine, u8* places) {
    const auto plane = [&](int index) { return plane_of(places, batch, index); };
    if (batch.is_colour) {
        FOR_PIXELS(pixel, row, column, tile) {
            plane(0)[pixel] = gradient_place(fine.lightness[pixel], LIGHTNESS_GRADIENT_GAIN);
            plane(1)[pixel] = gradient_place(fine.chroma[pixel], CHROMA_GRADIENT_GAIN);
            plane(2)[pixel] = band_place(STEPS_PER_LIGHTNESS * colours[pixel]);
            plane(3)[pixel] = chroma_place(plane_of(colours, batch, 1)[pixel]);
            plane(4)[pixel] = chroma_place(plane_of(colours, batch, 2)[pixel]);
        }
        return;
    }
    FOR_PIXELS(pixel, row, column, tile) {
        plane(0)[pixel] = gradient_place(fine.lightness[pixel], LIGHTNESS_GRADIENT_GAIN);
        plane(1)[pixel] = 0;
    }
    for (int band = 0; band < batch.bands; ++band) {
        FOR_PIXELS(pixel, row, column, tile)
            plane(2 + band)[pixel] = band_place(STEP_OF_ZERO + STEPS_PER_VALUE * plane_of(colours, batch, band)[pixel]);
    }
}

// `z_slopes` is null except for volumes. `finish(tile)` is called once a tile has its gradients.
template <int RADIUS, bool TEXTURE, class Finish>
DEVICE void blurred_gradients(Batch batch, const float* planes, const float* z_slopes, const Taps taps,
                              InverseSpacing inverse_spacing, Gradients out, u32* energies, Finish finish) {
    constexpr int PITCH = BlurSpace<RADIUS>::PITCH;
    SHARED BlurSpace<RADIUS> space;
    SHARED float dz_squared[TILE_HEIGHT][TILE_WIDTH], so_far[TILE_HEIGHT][TILE_WIDTH];  // each thread's own cells
    FOR_TILES(tile, batch) {
        for (int band = 0; band < batch.bands; ++band) {
            const float weight = batch.is_colour && band > 0 ? 1.0f : 0.5f;
            const float per_z = weight * inverse_spacing.z, per_y = weight * inverse_spacing.y,
                        per_x = weight * inverse_spacing.x;
            if (z_slopes) {
                const float* dz = blur_tile(space, plane_of(z_slopes, batch, band), tile, taps);
                FOR_PIXELS(pixel, row, column, tile) dz_squared[row][column] = square(per_z * dz[row * PITCH + column]);
            }
            const float* blurred = blur_tile(space, plane_of(planes, batch, band), tile, taps);
            const auto in_picture = [&](int row, int column) {
                const float* at = blurred + row * PITCH + column;
                const float dx = per_x * (at[1] - at[-1]), dy = per_y * (at[PITCH] - at[-PITCH]);
                return Slope{dx, dy, GRADIENT_FLOOR + square(dx) + square(dy)};
            };
            const auto in_volume = [&](int row, int column) {
                const Slope slope = in_picture(row, column);
                return Slope{slope.dx, slope.dy, slope.squared_length + dz_squared[row][column]};
            };
            if (z_slopes) take_band<TEXTURE>(batch, tile, band, in_volume, so_far, out, energies);
            else take_band<TEXTURE>(batch, tile, band, in_picture, so_far, out, energies);
        }
        finish(tile);
    }
}

// Makes the gradients of a slightly blurred image, and the `places` of those and of the `colours` in histograms.
KERNEL(256, 4)
void fine_gradients(Batch batch, const float* planes, const float* z_slopes, const Taps* taps,
                    InverseSpacing inverse_spacing, Gradients out, const float* colours, u8* places) {
    blurred_gradients<FINE_RADIUS, false>(batch, planes, z_slopes, *taps, inverse_spacing, out, nullptr,
                                          [&](Tile tile) { find_places(batch, tile, colours, out, places); });
}

// Makes the gradients of a more blurred image, and their energies in four directions, which describe texture.
KERNEL(256, 4)
void coarse_gradients(Batch batch, const float* planes, const float* z_slopes, const Taps* taps,
                      InverseSpacing inverse_spacing, Gradients out, u32* energies) {
    blurred_gradients<COARSE_RADIUS, true>(batch, planes, z_slopes, *taps, inverse_spacing, out, energies, [](Tile) {});
}

// Makes each pixel's boundary `strength`, and its whole fine `gradient`. The strength is mostly gradients divided by
// the fine gradients all round them, which mutes texture. `surround` is `fine`, in volumes blurred across the slices.
KERNEL(256, 4)
void boundary_strength(Batch batch, Gradients fine, Gradients coarse, Gradients surround, const Taps* given_taps,
                       CueWeights weights, float* gradient, int* strength) {
    constexpr int PITCH = BlurSpace<MAX_RADIUS>::PITCH;
    SHARED BlurSpace<MAX_RADIUS> space;
    const Taps taps = *given_taps;
    const float grey_weight = batch.is_colour ? 0.0f : weights.gradient;
    FOR_TILES(tile, batch) {
        const float* blurred = blur_tile(space, surround.lightness, tile, taps);
        FOR_PIXELS(pixel, row, column, tile) {
            const float *around = blurred + row * PITCH + column, own = fine.lightness[pixel];
            const float change =
                root(GRADIENT_FLOOR + square(around[1] - around[-1]) + square(around[PITCH] - around[-PITCH]));
            const float edges = weights.fine_contrast * own + weights.coarse_contrast * coarse.lightness[pixel] +
                                weights.texture_edge * change;
            gradient[pixel] = own;
            strength[pixel] = int(CUE_STEPS * (edges / (CALM_LIGHTNESS + around[0]) + grey_weight * own));
        }
        if (!batch.is_colour) continue;
        blurred = blur_tile(space, surround.chroma, tile, taps);
        FOR_PIXELS(pixel, row, column, tile) {
            const float whole = root(square(gradient[pixel]) + square(fine.chroma[pixel]));
            const float contrast = coarse.chroma[pixel] / (CALM_CHROMA + blurred[row * PITCH + column]);
            gradient[pixel] = whole;
            strength[pixel] += int(CUE_STEPS * (weights.chroma_contrast * contrast + weights.gradient * whole));
        }
    }
}
