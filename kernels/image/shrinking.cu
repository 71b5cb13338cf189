// Reducing images as they are taken in, and enlarging their regions again along the full-size edges.
// gpuseg/backends/reference/shrinking.py explains the scheme, and gives the same results.
#include "base/flagged.cuh"
#include "graph/forest.cu"
#include "image/ingest.cu"

// How many pixels make one cell, along z, y and x.
struct Steps {
    int along[3];
};

DEVICE int cells_in(int length, int step) { return (length + step - 1) / step; }

// The pixel at a cell's middle.
DEVICE int anchor_of(int cell, int step, int length) { return cell * step + lesser(step, length - cell * step) / 2; }

// The pixels that count for a cell along one axis. An even step reaches half a pixel further on both sides, so that the
// anchor is their middle.
struct Footprint {
    int first, last, light_first, light_last;
};

DEVICE Footprint footprint_of(int cell, int step, int length) {
    const int first = cell * step, end = first + step;
    if (step % 2) return {first, lesser(end, length) - 1, -1, -1};
    return {first, lesser(end, length - 1), first, end};
}

DEVICE int weight_in(Footprint footprint, int place) {
    return 2 - (place == footprint.light_first) - (place == footprint.light_last);
}

// The sums are scaled down, so that the largest floats cannot overflow.
constexpr double SUM_SCALE = 0x1p-24;

DEVICE void shrink_cell(Batch full, Image image, Source in, Footprint zs, Footprint ys, Footprint xs, int band,
                        int takes_most, int type, u8* out, int out_type) {
    double sum = 0.0, most = 0.0;
    int total = 0;
    for (int z = zs.first; z <= zs.last; ++z)
        for (int y = ys.first; y <= ys.last; ++y) {
            const u8 *valid = full.valid + image.start + (z * image.height + y) * image.width;
            const u8* row = locate(in, z, y, 0, band);
            for (int x = xs.first; x <= xs.last; ++x) {
                if (!valid[x]) continue;
                const int weight = weight_in(zs, z) * weight_in(ys, y) * weight_in(xs, x);
                const double value = value_at(row + x * in.stride_x, type);
                sum += value * (weight * SUM_SCALE), total += weight, most = greater(most, value);
            }
        }
    const double value = takes_most ? most : sum / (greater(total, 1) * SUM_SCALE);
    if (out_type == FLOAT64) *(double*)out = value;
    else if (out_type == INT64) *(i64*)out = i64(nearest_integer(clamp(value, -9e18, 9e18)));
    else if (out_type == UINT16) *(u16*)out = u16(nearest_integer(value));
    else *out = u8(nearest_integer(out_type == UINT8 && type == BOOL ? 255.0 * value : value));
}

// Calls `run(value)`. A CPU gets a copy of it for the value that is usual, whose short loops are then unrolled.
template <int USUAL, class Run> DEVICE void with_usual(int value, Run run) {
    if (!ON_GPU && value == USUAL) run(USUAL);
    else run(value);
}

constexpr int MOST_PACKED_BANDS = 16;

// A CPU's way for an unmasked picture of packed bytes, and for the cells from `first` to `end` of one row, whose
// footprints must lie within its width. It adds up whole rows as vectors, and then each cell's columns.
DEVICE void shrink_row_of_bytes(Source in, Footprint ys, int first, int end, int step, int bands, u8* out) {
    constexpr int ROOM = 4096;
    int columns[ROOM], sums[ROOM];
    const int at_once = (ROOM / bands - 1) / step;
    for (int start = first; start < end; start += at_once) {
        const int cells = lesser(at_once, end - start), count = (cells * step + 1 - step % 2) * bands;
        int down = 0;
        for (int i = 0; i < count; ++i) columns[i] = 0;
        for (int y = ys.first; y <= ys.last; ++y) {
            const u8* bytes = locate(in, 0, y, start * step, 0);
            const int weight = weight_in(ys, y);
            VECTORISE for (int i = 0; i < count; ++i) columns[i] += weight * bytes[i];
            down += weight;
        }
        for (int cell = 0; cell < cells; ++cell)
            for (int band = 0; band < bands; ++band) {
                const int* own = columns + cell * step * bands + band;
                int sum = own[0] + own[step % 2 ? 0 : step * bands];
                for (int x = 1; x < step; ++x) sum += 2 * own[x * bands];
                sums[cell * bands + band] = sum;
            }
        const double total = 2 * step * down;
        VECTORISE for (int i = 0; i < cells * bands; ++i) out[start * bands + i] = u8(int(nearest_integer(sums[i] / total)));
    }
}

// Fills the arrays of the `small` batch with each cell's weighted mean of unmasked pixels, or with their greatest.
KERNEL(256)
void shrink_images(Batch small, const Source* targets, Batch full, const Source* sources, Steps steps, int is_masked,
                   int takes_most) {
    FOR_TILES(tile, small) {
        const Image image = full.images[tile.index];
        const Source in = sources[tile.index], out = targets[tile.index];
        const int step = steps.along[2];
        const bool is_packed = !ON_GPU && in.type == UINT8 && in.stride_x == small.bands && image.depth == 1 &&
                               small.bands <= MOST_PACKED_BANDS && (in.stride_band == 1 || small.bands == 1);
        // So many of the tile's columns take the quick way.
        const int quick = is_packed && !is_masked && !takes_most ? clamp((image.width - 1) / step - tile.x, 0, tile.width) : 0;
        FOR_ROWS(row, tile.height) {
            const Footprint zs = footprint_of(tile.z, steps.along[0], image.depth);
            const Footprint ys = footprint_of(tile.y + row, steps.along[1], image.height);
            if constexpr (!ON_GPU) {
                u8* cells = (u8*)locate(out, 0, tile.y + row, 0, 0);
                if (quick) with_usual<2>(step, [&](int step) {
                    with_usual<3>(small.bands, [&](int bands) {
                        shrink_row_of_bytes(in, ys, tile.x, tile.x + quick, step, bands, cells);
                    });
                });
            }
            with_known_type(in.type, [&](int type) {
                FOR_COLUMNS(column, tile.width - quick) {
                    const int x = tile.x + quick + column;
                    for (int band = 0; band < small.bands; ++band)
                        shrink_cell(full, image, in, zs, ys, footprint_of(x, step, image.width), band, takes_most, type,
                                    (u8*)locate(out, tile.z, tile.y + row, x, band), out.type);
                }
            });
        }
    }
}

// The pixels from one anchor to the next along an axis, and the rows or columns beside them that steady their values.
struct Stretch {
    const u8 *first, *valid;
    i64 along, beside, stride_band;  // in bytes
    int valid_along, valid_beside;
    int length, width, type;
};

// How many of the pixels between two anchors go with the first. They are split where the two sides differ least from
// their anchors, and among equals nearest to the middle.
DEVICE int split_of(Stretch stretch, const double* gains, int bands, int is_masked) {
    const int between = stretch.length - 1;
    for (int i = 0; is_masked && i <= stretch.length; ++i)
        for (int j = 0; j < stretch.width; ++j)
            if (!stretch.valid[i * stretch.valid_along + j * stretch.valid_beside]) return between / 2;
    int best = 0;
    with_known_type(stretch.type, [&](int type) {
        const auto value = [&](int i, int band) {
            const u8* at = stretch.first + i * stretch.along + band * stretch.stride_band;
            double sum = 0.0;
            for (int j = 0; j < stretch.width; ++j) sum += value_at(at + j * stretch.beside, type);
            return sum * gains[band];
        };
        double cost = 0.0, least = 0.0;
        for (int taken = 1; taken <= between; ++taken) {
            for (int band = 0; band < bands; ++band) {
                const double a = value(0, band), b = value(stretch.length, band), own = value(taken, band);
                cost += ((own - a) + (own - b)) * (b - a);
            }
            if (cost < least || (cost == least && taken + best < between)) best = taken, least = cost;
        }
    });
    return best;
}

// Where each image's labels lie before and after one axis is enlarged. A line is one row of the work.
struct Enlarging {
    const int *in_starts, *out_starts, *first_lines;
    int axis, is_masked;
};

// The stretch of `length` steps along an axis that starts at this pixel.
DEVICE Stretch stretch_from(Batch batch, Image image, Source source, int axis, int step, int length, int z, int y, int x) {
    const int reach = step / 4, across = axis == 2 ? y : x, low = greater(across - reach, 0);
    const int high = lesser(across + reach, (axis == 2 ? image.height : image.width) - 1);
    (axis == 2 ? y : x) = low;
    return {locate(source, z, y, x, 0),
            batch.valid + image.start + (z * image.height + y) * image.width + x,
            axis == 0 ? source.stride_z : axis == 1 ? source.stride_y : source.stride_x,
            axis == 2 ? source.stride_y : source.stride_x,
            source.stride_band,
            axis == 0 ? image.height * image.width : axis == 1 ? image.width : 1,
            axis == 2 ? image.width : 1,
            length,
            high - low + 1,
            source.type};
}

// Enlarges labels along one axis. The axes before it have their full size already, and those after it do not yet.
// A block takes each line: along x a row of pixels, and otherwise the rows from one anchor to the next.
// Every place first takes the label of the anchor before it. Few anchors differ from the next, and only there is the
// image read, and the places beyond the split are written again.
KERNEL(256)
void enlarge_labels(Batch batch, const Source* sources, const double* gains, Steps steps, Enlarging plan,
                    const int* in, int* out) {
    const int axis = plan.axis, step = axis == 0 ? steps.along[0] : axis == 1 ? steps.along[1] : steps.along[2];
    FOR_BLOCKS(number, plan.first_lines[batch.count]) {
        const int index = find_span_in(plan.first_lines, batch.count, number), line = number - plan.first_lines[index];
        const Image image = batch.images[index];
        const int length = axis == 0 ? image.depth : axis == 1 ? image.height : image.width, cells = cells_in(length, step);
        const int rows = cells_in(image.height, steps.along[1]), columns = cells_in(image.width, steps.along[2]);
        // Gives `label` to the places beyond the split between the anchors at `start` and `end`. The first is (z, y, x).
        const auto split = [&](int* to, int stride, int start, int end, int label, int z, int y, int x) {
            const Stretch stretch = stretch_from(batch, image, sources[index], axis, step, end - start, z, y, x);
            const int kept = split_of(stretch, gains + i64(index) * batch.bands, batch.bands, plan.is_masked);
            for (int place = start + kept + 1; place < end; place = opaque(place) + 1) to[place * stride] = label;
        };
        if (axis == 2) {
            const int* from = in + plan.in_starts[index] + line * cells;
            int* to = out + plan.out_starts[index] + line * length;
            const int first = anchor_of(0, step, length), last = anchor_of(cells - 1, step, length);
            const int whole = greater(cells - 2, 0);  // the stretches before these are all one step long
            FOR_THREADS(place, first) to[place] = from[0];
            with_usual<2>(step, [&](int step) {
                VECTORISE FOR_THREADS(cell, whole)
                    for (int i = 0; i < step; ++i) to[first + cell * step + i] = from[cell];
            });
            FOR_THREADS(i, length - first - whole * step) {
                const int place = first + whole * step + i;
                to[place] = from[place < last ? whole : cells - 1];
            }
            barrier();
            FOR_THREADS(cell, cells - 1) {
                if (from[cell] == from[cell + 1]) continue;
                const int start = first + cell * step, end = lesser(start + step, last);
                split(to, 1, start, end, from[cell + 1], line / image.height, line % image.height, start);
            }
            continue;
        }
        // The first and the last gap of a line of anchors are its ends.
        const int outer = line / (cells + 1), gap = line % (cells + 1), stride = axis ? columns : rows * columns;
        const int start = gap ? anchor_of(gap - 1, step, length) : 0, end = gap < cells ? anchor_of(gap, step, length) : length;
        const int* from = in + plan.in_starts[index] + outer * cells * stride;
        const int *before = from + greater(gap - 1, 0) * stride, *after = from + lesser(gap, cells - 1) * stride;
        int* to = out + plan.out_starts[index] + outer * length * stride;
        for (int place = start; place < end; ++place) VECTORISE FOR_THREADS(i, stride) to[place * stride + i] = before[i];
        FOR_THREADS(i, stride) {
            if (before[i] == after[i]) continue;
            const int y = axis ? start : anchor_of(i / columns, steps.along[1], image.height);
            split(to + i, stride, start, end, after[i], axis ? outer : start, y, anchor_of(i % columns, steps.along[2], image.width));
        }
    }
}

// Finds each region's first pixel, and packs it above the region's number. `keys` must be NO_KEY before.
KERNEL(256)
void key_by_first_pixel(Batch batch, const int* labels, u64* keys) {
    FOR_TILES(tile, batch) {
        const auto may_be_first = [&](int pixel, int row, int column) {
            const int own = labels[pixel], up = lesser(tile.y + row, 1) * tile.image.width;
            return (own >= 0) & ((tile.x + column == 0) | (labels[pixel - 1] != own)) & (!up | (labels[pixel - up] != own));
        };
        visit_flagged(tile, may_be_first,
                      [&](int pixel) { min_among_threads(keys + labels[pixel], u64(pixel) << 32 | labels[pixel]); });
    }
}

// Gives each region its place among the sorted keys.
KERNEL(256)
void rank_by_keys(const u64* keys, int count, int* ranks) { FOR_GRID(i, count) ranks[int(keys[i])] = i; }

// Copies the joins with their leaves' new numbers.
KERNEL(256)
void rename_joins(Forest forest, const int* ranks, Join* renamed) {
    FOR_GRID(i, forest.count) {
        const Join join = forest.joins[i];
        renamed[i] = {ranks[join.a], ranks[join.b], join.stage, join.height};
    }
}
