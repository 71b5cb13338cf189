// Reads the caller's arrays, of any type and strides, into planes of 16-bit levels.

#include "base/batch.cuh"
#include "base/maths.cuh"

// Strides are in bytes. An address of 0 stands for "no mask".
struct Source {
    u64 address;
    i64 stride_z, stride_y, stride_x, stride_band;
    int type;
};

// The extremes of one band of one image. Values are `ordered` doubles, as `canonical` gives them.
struct Extremes {
    i64 least, most;
    i64 paired_least, paired_most;  // that two pixels side by side both reach
    int not_finite, not_eight_bit;
};

// gpuseg/image/scaling.py explains it.
struct Mapping {
    double centre, gain, zero, knee;
};

DEVICE i64 key_of(double x) { return ordered(same_bits<i64>(x)); }

DEVICE const u8* locate(Source source, int z, int y, int x, int band) {
    return (const u8*)source.address + z * source.stride_z + y * source.stride_y + x * source.stride_x +
           band * source.stride_band;
}

DEVICE const u8* locate(Source source, Image image, int pixel, int band) {
    return locate(source, pixel / image.width / image.height, pixel / image.width % image.height, pixel % image.width,
                  band);
}

DEVICE float widen_half(u16 bits) {
    const int rest = bits & 0x7fff;
    const float size =
        rest < 0x400 ? float(rest) * 0x1p-24f : float_of((rest << 13) + (rest < 0x7c00 ? 0x38000000 : 0x70000000));
    return bits >> 15 ? -size : size;
}

// A GPU's own conversion would flush a denormal to 0, and a probability map has many.
DEVICE double widen_float(int bits) {
    return bits & 0x7f800000 ? double(float_of(bits)) : (bits & 0x7fffff) * (bits < 0 ? -0x1p-149 : 0x1p-149);
}

DEVICE double value_at(const u8* at, int type) {
    switch (type) {
        case BOOL: return *at != 0;
        case UINT8: return *at;
        case INT8: return *(const signed char*)at;
        case UINT16: return *(const u16*)at;
        case INT16: return *(const short*)at;
        case UINT32: return *(const u32*)at;
        case INT32: return *(const int*)at;
        case UINT64: return double(*(const u64*)at);
        case INT64: return double(*(const i64*)at);
        case FLOAT16: return widen_half(*(const u16*)at);
        case FLOAT32: return widen_float(*(const int*)at);
        default: return *(const double*)at;
    }
}

// Calls `run(type)`. A CPU gets a copy of it for each of the common types, whose loops then need no `switch`.
template <class Run> DEVICE void with_known_type(int type, Run run) {
    if (!ON_GPU && type == UINT8) run(UINT8);
    else if (!ON_GPU && type == UINT16) run(UINT16);
    else if (!ON_GPU && type == FLOAT32) run(FLOAT32);
    else run(type);
}

// The value on a scale where white is 65535. A float that is k / 255 or k / 65535 but for its own rounding
// becomes that exactly, so one picture has the same values in every dtype.
DEVICE double canonical(const u8* at, int type) {
    const double value = value_at(at, type);
    if (type < FLOAT16) return value * (type == BOOL ? 65535.0 : type == UINT8 ? 257.0 : 1.0);
    const double scaled = (value - value == 0.0 ? clamp(value, -1e300, 1e300) : value) * 65535.0 + 0.0;  // not -0
    const double snapped = type == FLOAT16 ? nearest_integer(value * 255.0) * 257.0 : nearest_integer(scaled);
    const double allowed = scaled * (type == FLOAT16 ? 0x1p-10 : 0x1p-22);
    return (value <= 1.0) & (snapped - scaled <= allowed) & (scaled - snapped <= allowed) ? snapped : scaled;
}

// Makes the plane of unmasked pixels.
KERNEL(256)
void read_masks(Batch batch, const Source* masks, u8* valid) {
    FOR_TILES(tile, batch) {
        const Source mask = masks[tile.index];
        if (!mask.address) {
            FOR_PIXELS(pixel, row, column, tile) valid[pixel] = 1;
            continue;
        }
        FOR_ROWS(row, tile.height) {
            u8* out = valid + row_start(tile, row);
            const u8* in = locate(mask, tile.z, tile.y + row, tile.x, 0);
            FOR_COLUMNS(column, tile.width) out[column] = in[column * mask.stride_x] != 0;
        }
    }
}

// Finds each band's `Extremes`.
ATOMIC_KERNEL(256)
void survey_extremes(Batch batch, const Source* sources, Extremes* extremes) {
    FOR_TILES(tile, batch) {
        const Source source = sources[tile.index];
        for (int band = 0; band < batch.bands; ++band) {
            double least = 1.7e308, most = -1.7e308, paired_least = least, paired_most = most;
            int not_finite = 0, not_eight_bit = 0;
            const auto survey_rows = [&](int type) {
                FOR_ROWS(row, tile.height) {
                    const u8* valid = batch.valid + row_start(tile, row);
                    const u8* in = locate(source, tile.z, tile.y + row, tile.x, band);
                    FOR_COLUMNS(column, tile.width) {
                        if (!valid[column]) continue;
                        const double value = canonical(in + column * source.stride_x, type);
                        least = lesser(least, value);
                        most = greater(most, value);
                        if (type != UINT8) {
                            not_finite |= !(value - value == 0.0);
                            not_eight_bit |= nearest_integer(value * (1.0 / 257.0)) * 257.0 != value;
                        }
                        if (tile.x + column == 0 || !valid[column - 1]) continue;
                        const double left = canonical(in + (column - 1) * source.stride_x, type);
                        paired_least = lesser(paired_least, greater(value, left));
                        paired_most = greater(paired_most, lesser(value, left));
                    }
                }
            };
            with_known_type(source.type, survey_rows);
            least = block_min(least), paired_least = block_min(paired_least);
            most = block_max(most), paired_most = block_max(paired_most);
            Extremes* survey = extremes + tile.index * batch.bands + band;
            if (is_first_thread()) {
                atomic_min(&survey->least, key_of(least)), atomic_min(&survey->paired_least, key_of(paired_least));
                atomic_max(&survey->most, key_of(most)), atomic_max(&survey->paired_most, key_of(paired_most));
            }
            if (not_finite) atomic_max(&survey->not_finite, 1);
            if (not_eight_bit) atomic_max(&survey->not_eight_bit, 1);
        }
    }
}

// Cuts each image into at most SAMPLES stretches, and reads one unmasked pixel of each and its step from the pixel
// before. `out` has a row of `slots` values and one of steps for each band, and keeps its NaNs where there is none.
KERNEL(256)
void read_samples(Batch batch, const Source* sources, int slots, double* out) {
    FOR_GRID(i, batch.count * slots) {
        const int index = i / slots;
        const Image image = batch.images[index];
        const i64 slot = i % slots, pixels = pixels_of(image), stretches = lesser<i64>(SAMPLES, pixels);
        if (slot >= stretches) continue;
        const int first = slot * pixels / stretches, length = (slot + 1) * pixels / stretches - first;
        const int shift = (u32(slot * slot) * 0x9e3779b1u) >> 4;  // keeps the sample out of step with any pattern
        int pick = -1;
        for (int step = 0; step < length && pick < 0; ++step) {
            const int pixel = first + (shift + step) % length;
            if (batch.valid[image.start + pixel]) pick = pixel;
        }
        if (pick < 0) continue;
        const Source source = sources[index];
        const bool paired = pick % image.width > 0 && batch.valid[image.start + pick - 1];
        const u8 *own = locate(source, image, pick, 0), *before = locate(source, image, pick - paired, 0);
        for (i64 band = 0; band < batch.bands; ++band) {
            double* rows = out + (index * batch.bands + band) * 2 * slots + slot;
            const double value = rows[0] = canonical(own + band * source.stride_band, source.type);
            const double other = canonical(before + band * source.stride_band, source.type);
            if (paired) rows[slots] = greater(value, other) - lesser(value, other);
        }
    }
}

DEVICE u16 level_of(double value, Mapping mapping) {
    double level = (value - mapping.centre) * mapping.gain;
    const float tail = float(65535.0 - mapping.zero - mapping.knee);
    const double beyond = (level < 0.0 ? -level : level) - mapping.knee;
    if (beyond > 0.0 && tail > 0.0f) {
        // This starts with a slope of 1, and then grows much as a logarithm does.
        const float squeezed = tail - tail / root(root(1.0f + 4.0f * float(lesser(beyond, 1e30)) / tail));
        level = (level < 0.0 ? -1.0 : 1.0) * (mapping.knee + double(squeezed));
    }
    return u16(nearest_integer(clamp(level + mapping.zero, 0.0, 65535.0)));
}

// Makes a plane of levels for each band. With no `mappings`, the images are 8-bit RGB.
KERNEL(256)
void read_levels(Batch batch, const Source* sources, const Mapping* mappings, u16* levels) {
    FOR_TILES(tile, batch) {
        const Source source = sources[tile.index];
        if (!mappings && source.type == UINT8 && source.stride_x == 3 && source.stride_band == 1) {
            const u8* in = locate(source, tile.z, tile.y, tile.x, 0);
            u16 *green = plane_of(levels, batch, 1), *blue = plane_of(levels, batch, 2);
            FOR_PIXELS(pixel, row, column, tile) {
                const u8* at = in + row * source.stride_y + 3 * column;
                levels[pixel] = at[0] * 257, green[pixel] = at[1] * 257, blue[pixel] = at[2] * 257;
            }
            continue;
        }
        for (int band = 0; band < batch.bands; ++band) {
            const Mapping mapping = mappings ? mappings[tile.index * batch.bands + band] : Mapping{0, 1, 0, 65535};
            FOR_ROWS(row, tile.height) {
                const int start = row_start(tile, row);
                const u8* in = locate(source, tile.z, tile.y + row, tile.x, band);
                u16* out = plane_of(levels, batch, band) + start;
                with_known_type(source.type, [&](int type) {
                    FOR_COLUMNS(column, tile.width) {
                        const u8* at = in + column * source.stride_x;
                        out[column] = batch.valid[start + column] ? level_of(canonical(at, type), mapping) : 0;
                    }
                });
            }
        }
    }
}

// Masked pixels take the levels of the nearest unmasked one within FILL_REACH along x, failing that along y, then
// z. Filters then need no mask, and see a mask's edge as they see the image's.
// This finds each pixel's source, or -1, along one axis. `earlier` is null for the first.
KERNEL(256)
void find_fill_sources(Batch batch, int direction, const int* earlier, int* sources) {
    const auto source_of = [&](int pixel) { return earlier ? earlier[pixel] : batch.valid[pixel] ? pixel : -1; };
    FOR_TILES(tile, batch) {
        const Image image = tile.image;
        const int stride = offset_of(image, direction);
        const int length = direction == RIGHT ? image.width : direction == DOWN ? image.height : image.depth;
        FOR_ROWS(row, tile.height)
            FOR_COLUMNS(column, tile.width) {
                const int pixel = pixel_at(tile, row, column);
                const int place = direction == RIGHT ? tile.x + column : direction == DOWN ? tile.y + row : tile.z;
                int source = source_of(pixel);
                for (int reach = 1; source < 0 && reach <= FILL_REACH; ++reach) {
                    if (place >= reach) source = source_of(pixel - reach * stride);
                    if (source < 0 && place + reach < length) source = source_of(pixel + reach * stride);
                }
                sources[pixel] = source;
            }
    }
}

// Gives each masked pixel the levels of its source, or 0.
KERNEL(256)
void fill_masked(Batch batch, const int* sources, u16* levels) {
    for (int band = 0; band < batch.bands; ++band) {
        u16* level = plane_of(levels, batch, band);
        FOR_GRID(pixel, batch.pixels) {
            if (!batch.valid[pixel]) level[pixel] = sources[pixel] < 0 ? 0 : level[sources[pixel]];
        }
    }
}

// Reads label images; masked pixels get 0. `highest` becomes INT_LIMIT where a label does not fit.
ATOMIC_KERNEL(256)
void read_labels(Batch batch, const Source* sources, int* labels, int* highest) {
    FOR_TILES(tile, batch) {
        const Source source = sources[tile.index];
        int most = 0;
        FOR_ROWS(row, tile.height) {
            const int start = row_start(tile, row);
            const u8* in = locate(source, tile.z, tile.y + row, tile.x, 0);
            FOR_COLUMNS(column, tile.width) {
                const double value =
                    batch.valid[start + column] ? value_at(in + column * source.stride_x, source.type) : 0.0;
                const int label = value < 0.0 || value > INT_LIMIT ? INT_LIMIT : int(value);
                labels[start + column] = label;
                most = greater(most, label);
            }
        }
        most = block_max(most);
        if (is_first_thread()) atomic_max(highest + tile.index, most);
    }
}
