// The default method's leaves: basins of the gradient, except that a flat drawn shape is one leaf.
// gpuseg/backends/reference/basins.py defines crisp and lone pixels.

#include "base/batch.cuh"
#include "base/maths.cuh"

// A pixel's faces are numbered -z, -y, -x, +x, +y, +z, so face f lies opposite face 5 - f.
// Its `crisp` byte has a bit for each equal neighbour if it is crisp, is LONE if it is lone, and is else 0.
constexpr u8 FACES = LONE - 1;

DEVICE int direction_of_face(int face) {
    return (face < 3 ? -1 : 1) * (face % 5 == 0 ? 9 : face % 3 == 1 ? 3 : 1) + CENTRE;
}

// The offsets to a pixel's neighbours, and whether it has them. Reading a missing one is safe.
struct Around {
    int offset[6], exists[6];
};

DEVICE Around around(Tile tile, int row, int column) {
    const Image image = tile.image;
    const int x = tile.x + column, y = tile.y + row, slice = image.height * image.width;
    // A CPU's compiler vectorises these as 0 or 1, and not as bools.
    const int above = lesser(tile.z, 1), below = lesser(image.depth - 1 - tile.z, 1);
    const int up = lesser(y, 1), down = lesser(image.height - 1 - y, 1);
    return {{above * -slice, up * -image.width, -1, 1, down * image.width, below * slice},
            {above, up, lesser(x, 1), lesser(image.width - 1 - x, 1), down, below}};
}

// What the bands show of a pixel: a bit for each face that differs, one for each that differs visibly, and one
// for each axis along which it lies beyond both its neighbours.
constexpr int VISIBLY = 6, BEYOND = 12;

template <int FIRST_FACE, int BANDS>
DEVICE u16 compare_bands(Batch batch, const u16* levels, int pixel, Around near) {
    u16 found = 0;
    UNROLL for (int face = FIRST_FACE; face < 3; ++face) {
        u16 back = 0, on = 0, beyond = 0;  // the largest steps to the two neighbours, and past both
        UNROLL for (int band = 0; band < BANDS; ++band) {
            const u16* level = plane_of(levels, batch, band) + pixel;
            const u16 own = *level, before = level[near.offset[face]], after = level[near.offset[5 - face]];
            back = greater(back, u16(greater(own, before) - lesser(own, before)));
            on = greater(on, u16(greater(own, after) - lesser(own, after)));
            beyond |= own ^ clamp(own, lesser(before, after), greater(before, after));
        }
        const auto bits = [](u16 step, int side) {
            return u16(step > VISIBLE_STEP ? (1 | 1 << VISIBLY) << side : step ? 1 << side : 0);
        };
        found |= bits(back, face) | bits(on, 5 - face) | u16(beyond ? 1 << (BEYOND + face) : 0);
    }
    return found;
}

template <int FIRST_FACE>
DEVICE u8 crispness(Batch batch, int pixel, Around near, u16 found) {
    u16 usable = 0;
    UNROLL for (int face = FIRST_FACE; face < 6 - FIRST_FACE; ++face) usable |=
        (near.exists[face] & batch.valid[pixel + near.offset[face]]) << face;
    const u16 differing = found & usable, equal = ~found & usable;
    u16 soft = differing & ~(found >> VISIBLY);
    UNROLL for (int face = FIRST_FACE; face < 3; ++face) soft |=
        (differing >> face) & (differing >> (5 - face)) & ~(found >> (BEYOND + face)) & 1;
    const u8 if_hard = equal | (equal ? 0 : LONE);
    return if_hard & -batch.valid[pixel] & (soft ? 0 : 0xff);
}

// Of one image's unmasked pixels.
struct PixelCounts {
    int used, crisp;
};

template <int FIRST_FACE>
DEVICE void find_crisp_in(Batch batch, Tile tile, const u16* levels, u16* found, u8* crisp, PixelCounts* counts) {
    const int at_once = batch.bands >= 3 ? 3 : 0;
    if (at_once) {
        FOR_PIXELS(pixel, row, column, tile)
            found[row * TILE_WIDTH + column] =
                compare_bands<FIRST_FACE, 3>(batch, levels, pixel, around(tile, row, column));
    } else {
        FOR_PIXELS(pixel, row, column, tile) found[row * TILE_WIDTH + column] = 0;
    }
    for (int band = at_once; band < batch.bands; ++band) {
        const u16* level = plane_of(levels, batch, band);
        FOR_PIXELS(pixel, row, column, tile)
            found[row * TILE_WIDTH + column] |=
                compare_bands<FIRST_FACE, 1>(batch, level, pixel, around(tile, row, column));
    }
    int used_and_crisp = 0;  // a tile's counts fit 16 bits each
    FOR_PIXELS(pixel, row, column, tile) {
        const u8 own = crispness<FIRST_FACE>(batch, pixel, around(tile, row, column), found[row * TILE_WIDTH + column]);
        crisp[pixel] = own;
        used_and_crisp += batch.valid[pixel] | lesser(own & FACES, 1) << 16;
    }
    used_and_crisp = block_sum(used_and_crisp);
    if (!is_first_thread()) return;
    add_among_threads(&counts->used, used_and_crisp & 0xffff), add_among_threads(&counts->crisp, used_and_crisp >> 16);
}

// Makes each pixel's `crisp` byte and each image's counts.
KERNEL(256)
void find_crisp(Batch batch, const u16* levels, u8* crisp, PixelCounts* counts) {
    SHARED u16 found[TILE_HEIGHT * TILE_WIDTH];  // each thread reads only what it wrote
    FOR_TILES(tile, batch) {
        if (tile.image.depth > 1) find_crisp_in<0>(batch, tile, levels, found, crisp, counts + tile.index);
        else find_crisp_in<1>(batch, tile, levels, found, crisp, counts + tile.index);
    }
}

template <int FIRST_FACE>
DEVICE u32 downhill_from(Batch batch, const float* gradient, const u8* crisp, int pixel, Around near) {
    const int own = crisp[pixel];
    int lowest = bits_of(FAR), downhill = 0, plateau = 0;
    UNROLL for (int face = FIRST_FACE; face < 6 - FIRST_FACE; ++face) {
        const int other = pixel + near.offset[face], way = 1 << direction_of_face(face);
        const int is_equal = own >> face & 1, to_crisp = lesser(crisp[other] & FACES, 1);
        const int may_go = is_equal | (own == 0) | (own / LONE & ~to_crisp);
        const int is_open = near.exists[face] & batch.valid[other] & may_go;
        const int height = (bits_of(gradient[other]) | (is_open - 1)) & INT_LIMIT;
        downhill = choose(height < lowest, way, downhill), lowest = lesser(lowest, height);
        plateau |= (is_equal & to_crisp) * way;
    }
    return -batch.valid[pixel] & choose(plateau != 0, plateau, downhill);
}

// Makes each pixel's set of directions to link along. A crisp pixel takes all its equal neighbours that are crisp
// too. Failing those, a pixel takes the neighbour of lowest gradient, which for a crisp pixel must be an equal one
// and for a lone pixel must not be crisp. Basins therefore never bridge two flat shapes, nor swallow a dot.
KERNEL(256)
void choose_downhill(Batch batch, const float* gradient, const u8* crisp, u32* choices) {
    FOR_TILES(tile, batch) {
        if (tile.image.depth > 1) {
            FOR_PIXELS(pixel, row, column, tile)
                choices[pixel] = downhill_from<0>(batch, gradient, crisp, pixel, around(tile, row, column));
        } else {
            FOR_PIXELS(pixel, row, column, tile)
                choices[pixel] = downhill_from<1>(batch, gradient, crisp, pixel, around(tile, row, column));
        }
    }
}

// Sets the `LeafTrait`s of each leaf. `directions` are all 8, or 26.
ATOMIC_KERNEL(256)
void find_leaf_traits(Batch batch, const int* labels, const u16* levels, const u8* crisp, u32 directions, int* traits) {
    FOR_TILES(tile, batch) {
        FOR_ROWS(row, tile.height)
            FOR_COLUMNS(column, tile.width) {
                const int pixel = pixel_at(tile, row, column), leaf = labels[pixel], own = crisp[pixel];
                if (leaf < 0) continue;
                int axes = 0;
                UNROLL for (int face = 0; face < 3; ++face) axes += (own >> face | own >> (5 - face)) & 1;
                int found = axes > 1 ? SOLID : own ? 0 : SOFT;
                bool is_interior = own != 0;
                FOR_DIRECTIONS(direction, own ? directions : 0) {
                    const int y = tile.y + row + y_step(direction), x = tile.x + column + x_step(direction);
                    const int z = tile.z + z_step(direction), other = pixel + offset_of(tile.image, direction);
                    const bool is_inside =
                        u32(z) < tile.image.depth && u32(y) < tile.image.height && u32(x) < tile.image.width;
                    if (!is_inside || !batch.valid[other]) continue;
                    bool equal = true;
                    for (int band = 0; equal && band < batch.bands; ++band)
                        equal = plane_of(levels, batch, band)[pixel] == plane_of(levels, batch, band)[other];
                    is_interior &= equal;
                    if (!crisp[other]) found |= SOFT;
                    if (equal && axes < 2 && labels[other] != leaf) found |= SLANTED;
                }
                if (is_interior) found |= INTERIOR;
                if (found & ~read_fresh(traits + leaf)) atomic_or(traits + leaf, found);
            }
    }
}
