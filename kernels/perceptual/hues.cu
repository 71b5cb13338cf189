// The sums by which the hues of 8-bit RGB pictures are judged. gpuseg/backends/hues.py explains them.
#include "base/batch.cuh"

struct HueSums {
    i64 used, coloured, varied, purple, light_squared, chroma_squared, light_by_red, light_by_blue;
};

// The place of one of the lattice's lines along an axis of this length.
DEVICE int lattice_line(int line, int length) {
    const int offset = i64(2 * lesser(line, HUE_SIDE - 1 - line) + 1) * length / (2 * HUE_SIDE);
    return line < HUE_SIDE / 2 ? offset : length - 1 - offset;
}

// Makes each image's `HueSums`. One block takes each image.
KERNEL(256)
void sum_hues(Batch batch, const u16* levels, HueSums* hues) {
    const u16 *greens = plane_of(levels, batch, 1), *blues = plane_of(levels, batch, 2);
    FOR_BLOCKS(index, batch.count) {
        const Image image = batch.images[index];
        const int height = image.depth * image.height, width = image.width;
        HueSums sums = {};
        FOR_ROWS(row, HUE_SIDE)
            FOR_COLUMNS(column, HUE_SIDE) {
                const int y = lattice_line(row, height), x = lattice_line(column, width);
                const int pixel = image.start + y * width + x;
                if (!batch.valid[pixel]) continue;
                const int red = levels[pixel], green = greens[pixel], blue = blues[pixel];
                const auto differs = [&](bool exists, int other) {
                    return exists && batch.valid[other] &&
                           ((levels[other] != red) | (greens[other] != green) | (blues[other] != blue));
                };
                sums.used += 1;
                sums.coloured += greater(greater(red, green), blue) - lesser(lesser(red, green), blue) > VISIBLE_STEP;
                if (differs(x > 0, pixel - 1) || differs(x + 1 < width, pixel + 1) || differs(y > 0, pixel - width) ||
                    differs(y + 1 < height, pixel + width)) {
                    const i64 light = red + green + blue, a = red - green, b = blue - green;
                    sums.varied += 1, sums.purple += lesser(a, b) > 0;
                    sums.light_squared += light * light, sums.chroma_squared += a * a + b * b;
                    sums.light_by_red += light * a, sums.light_by_blue += light * b;
                }
            }
        const HueSums total = {block_sum(sums.used),         block_sum(sums.coloured),      block_sum(sums.varied),
                            block_sum(sums.purple),     block_sum(sums.light_squared), block_sum(sums.chroma_squared),
                            block_sum(sums.light_by_red), block_sum(sums.light_by_blue)};
        if (is_first_thread()) hues[index] = total;
    }
}
