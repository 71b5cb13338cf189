// The planes on which `objects` measures nodes, and the landscapes from which its trees grow.
// gpuseg/backends/reference/shades.py has the same formulas in NumPy.
#include "base/batch.cuh"
#include "base/maths.cuh"

DEVICE u16 as_shade(float steps) { return u16(clamp(int(steps), 0, 65535)); }

DEVICE int reach_along(int pixels, float sharp) { return int(float(pixels) * sharp + 0.5f); }

// Makes a plane of the bands' weighted sum. `weights` has a row for each image.
KERNEL(256)
void fold_bands(Batch batch, const float* colours, const float* weights, u16* shade) {
    SHARED float sums[TILE_HEIGHT][TILE_WIDTH];  // each thread reads only what it wrote
    FOR_TILES(tile, batch) {
        FOR_PIXELS(pixel, row, column, tile) sums[row][column] = 0.0f;
        for (int band = 0; band < batch.bands; ++band) {
            const float *colour = plane_of(colours, batch, band), weight = weights[tile.index * batch.bands + band];
            FOR_PIXELS(pixel, row, column, tile) sums[row][column] += weight * colour[pixel];
        }
        FOR_PIXELS(pixel, row, column, tile) shade[pixel] = as_shade(sums[row][column] * SHADE_STEPS + SHADE_ZERO);
    }
}

// Copies the default method's cues into their shades.
KERNEL(256)
void shade_cues(Batch batch, const float* gradient, const int* strength, u16* shades) {
    u16 *steepness = plane_of(shades, batch, STEEPNESS), *contrast = plane_of(shades, batch, CONTRAST);
    VECTORISE FOR_GRID(pixel, batch.pixels) {
        steepness[pixel] = as_shade(gradient[pixel] * SHADE_STEPS);
        contrast[pixel] = lesser(strength[pixel], 65535);
    }
}

// `place_of(row, column)` is a pixel's place along the axis, whose pixels lie `stride` apart.
template <bool ALONG_ROWS, class Place>
DEVICE void blur_tile_along(Batch batch, Tile tile, const u16* in, int step, int stride, int length, Place place_of,
                            u16* out) {
    FOR_PIXELS(pixel, row, column, tile) {
        const int own = in[pixel];
        const auto tap = [&](int steps) {
            const int exists = u32(place_of(row, column) + steps * step) < u32(length);
            // A plane's spare ends make it safe to read past a row, which spares a CPU the gathering.
            const int other = pixel + steps * step * (ALONG_ROWS ? 1 : exists * stride);
            return choose(exists & batch.valid[other], int(in[other]), own);
        };
        out[pixel] = (tap(-2) + 4 * tap(-1) + 6 * own + 4 * tap(1) + tap(2) + 8) >> 4;
    }
}

// Blurs along one axis by (1, 4, 6, 4, 1), with the taps `step` apart. A missing or masked tap takes the middle one's
// value.
KERNEL(256)
void blur_shade(Batch batch, const u16* in, int axis, int step, u16* out) {
    FOR_TILES(tile, batch) {
        const Image image = tile.image;
        const auto in_row = [&](int, int column) { return tile.x + column; };
        const auto across_rows = [&](int row, int) { return axis ? tile.y + row : tile.z; };
        const int stride = axis ? image.width : image.height * image.width, length = axis ? image.height : image.depth;
        if (axis == 2) blur_tile_along<true>(batch, tile, in, step, 1, image.width, in_row, out);
        else blur_tile_along<false>(batch, tile, in, step, stride, length, across_rows, out);
    }
}

// The root of minus the Hessian's determinant, where that is negative. `u` and `v` are offsets along two axes.
DEVICE float saddle_at(const u16* at, int u, int v) {
    const float uu = float(at[-u] + at[u] - 2 * at[0]), vv = float(at[-v] + at[v] - 2 * at[0]);
    const float uv = 0.25f * float((at[u + v] + at[-u - v]) - (at[u - v] + at[v - u]));
    return root(at_least(uv * uv - uu * vv, 0.0f));
}

// Where two objects touch, their blurred image has a saddle, whether they are bright or dark. This adds the saddles in
// one plane to the boundary strength, so that a clump's parts merge last. They are judged `dz`, `dy` and `dx` pixels
// apart, of which one is 0.
KERNEL(256)
void add_necks(Batch batch, const u16* shades, int dz, int dy, int dx, float* gradient, int* strength, u8* crisp) {
    const u16 *softer = plane_of(shades, batch, SOFTER), *hazy = plane_of(shades, batch, HAZY);
    FOR_TILES(tile, batch) {
        const Image image = tile.image;
        Tile inner = tile;
        inner.y = greater(tile.y, dy), inner.height = lesser(tile.y + tile.height, image.height - dy) - inner.y;
        inner.x = greater(tile.x, dx), inner.width = lesser(tile.x + tile.width, image.width - dx) - inner.x;
        if (tile.z < dz || tile.z >= image.depth - dz) continue;
        const int u = dz ? dz * image.height * image.width : dy * image.width, v = dx ? dx : dy * image.width;
        FOR_PIXELS(pixel, row, column, inner) {
            const float neck = (saddle_at(softer + pixel, u, v) + 2.0f * saddle_at(hazy + pixel, u, v)) / SHADE_STEPS;
            gradient[pixel] += NECK_HEIGHT * neck;
            strength[pixel] += int(CUE_STEPS * neck);
            crisp[pixel] &= -u8(neck <= LEAST_NECK);
        }
    }
}

// Replaces the gradient and the strength by the height of walls: bright ones if `sign` is 1, and dark ones if -1.
KERNEL(256)
void raise_walls(Batch batch, const u16* shades, int sign, float* gradient, int* strength, u8* crisp) {
    const u16 *sharp = plane_of(shades, batch, SHARP), *softer = plane_of(shades, batch, SOFTER);
    const u16* ambient = plane_of(shades, batch, AMBIENT);
    VECTORISE FOR_GRID(pixel, batch.pixels) {
        const int steps = sign * (sharp[pixel] + softer[pixel] - 2 * ambient[pixel]);
        const float height = float(steps) / (2.0f * SHADE_STEPS);
        gradient[pixel] = float(steps + 2 * 65536);
        strength[pixel] = int((CUE_STEPS * WALL_STRENGTH) * (1.0f + height / (magnitude(height) + WALL_KNEE)));
        crisp[pixel] = 0;
    }
}
