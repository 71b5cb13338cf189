// Turns a plane of labels into runs of equal ones, so that the plane need not leave the device.
//
// Each image is cut into chunks of SCAN_CHUNK pixels, and `first_chunks` says where each image's begin. The runs that
// start in each chunk are counted, the counts are summed, and then each chunk writes its own.
#include "base/batch.cuh"

struct RunChunk {
    int first, length;
    bool starts_image;
};

DEVICE RunChunk locate_run_chunk(Batch batch, const int* first_chunks, int chunk) {
    const int index = find_span_in(first_chunks, batch.count, chunk), offset = (chunk - first_chunks[index]) * SCAN_CHUNK;
    const Image image = batch.images[index];
    return {image.start + offset, lesser(SCAN_CHUNK, pixels_of(image) - offset), offset == 0};
}

// A plane has a spare element before its first, so reading that is safe.
DEVICE int starts_run(const int* labels, RunChunk chunk, int i) {
    return (labels[chunk.first + i] != labels[chunk.first + i - 1]) | (chunk.starts_image & (i == 0));
}

// Makes the number of runs that start in each chunk.
KERNEL(256)
void count_runs(Batch batch, const int* first_chunks, const int* labels, int* counts) {
    FOR_BLOCKS(number, first_chunks[batch.count]) {
        const RunChunk chunk = locate_run_chunk(batch, first_chunks, number);
        int count = 0;
        FOR_THREADS(i, chunk.length) count += starts_run(labels, chunk, i);
        count = block_sum(count);
        if (is_first_thread()) counts[number] = count;
    }
}

// Makes two numbers for each run: its label, and its first pixel in the plane.
KERNEL(256)
void write_runs(Batch batch, const int* first_chunks, const int* labels, const int* runs_before, int* runs) {
    FOR_BLOCKS(number, first_chunks[batch.count]) {
        const RunChunk chunk = locate_run_chunk(batch, first_chunks, number);
        int total = runs_before[number];
        FOR_THREADS_TOGETHER(i, chunk.length) {
            const int is_start = i < chunk.length ? starts_run(labels, chunk, i) : 0;
            const i64 run = running_sum(is_start, total);
            if (is_start) runs[2 * run] = labels[chunk.first + i], runs[2 * run + 1] = chunk.first + i;
        }
    }
}
