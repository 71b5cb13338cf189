"""Every setting that decides how work is launched. None of them can change a label.

A GPU starts from `GPU`, and `gpuseg.startup.tuning` then times other values of some of the settings on the card.
"""

from dataclasses import dataclass, replace

#: Of the launches with one block for each image, about this many blocks run at once on a small GPU.
_BLOCKS_AT_ONCE = 32


@dataclass(frozen=True)
class Launching:
    #: Once an image has no more edges than this, one block takes all its remaining rounds in a single launch.
    #: Until then each round is several launches of many blocks.
    one_block_edges: int
    #: That limit rises by this much for each further image of the batch, since their blocks fill the processor.
    one_block_edges_per_image: int
    #: It never rises beyond this.
    most_one_block_edges: int
    #: The pixels, regions or edges that one block takes of a long list.
    items_per_block: int
    #: The most blocks in a launch. The kernels stride over whatever is left.
    most_blocks: int
    #: The most items that one thread takes in turn, where each depends on the one before.
    longest_chain: int
    #: The most items that one block looks at in a launch, which keeps it far from a display's watchdog of 2 seconds.
    items_per_launch: int
    #: The most pixels in one batch, of images on the host and of images on the device.
    host_batch_pixels: int
    device_batch_pixels: int
    #: The most images in one batch.
    batch_images: int

    def edges_for_one_block(self, images: int) -> int:
        return min(self.one_block_edges + self.one_block_edges_per_image * (images - 1), self.most_one_block_edges)

    def steps_in_a_launch(self, images: int, items_per_step: int) -> int:
        """For a kernel in which a block takes each image through a long series of steps."""
        turns = -(-images // _BLOCKS_AT_ONCE)
        return min(max(self.items_per_launch // (turns * items_per_step), 1), 2**30)


GPU = Launching(
    one_block_edges=2**10,
    one_block_edges_per_image=2**8,
    most_one_block_edges=2**15,
    items_per_block=2**10,
    most_blocks=2**13,
    longest_chain=2**8,
    items_per_launch=2**24,
    host_batch_pixels=2**24,
    device_batch_pixels=2**26,
    batch_images=2**14,
)

# One CPU thread is one block, so it takes everything in one go. Its batches are small: thumbnails share their
# launches, and a photo alone stays in the cache.
ONE_CORE = Launching(
    one_block_edges=2**31,
    one_block_edges_per_image=0,
    most_one_block_edges=2**31,
    items_per_block=2**10,
    most_blocks=2**31,
    longest_chain=2**30,
    items_per_launch=2**62,
    host_batch_pixels=2**17,
    device_batch_pixels=2**17,
    batch_images=2**8,
)

SHARED_CORES = replace(ONE_CORE, one_block_edges=2**15)

# The reference takes one image at a time.
REFERENCE = replace(ONE_CORE, batch_images=1)
