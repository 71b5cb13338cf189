"""The default method's regions, and the cost of merging two."""

from types import SimpleNamespace

import numpy as np

from gpuseg.backends.constants import regions as layout
from gpuseg.backends.constants.cues import CUE_STEPS
from gpuseg.backends.constants.regions import BINS, DESCRIPTOR_STEPS, GOLDEN, PIXEL_SHARE, SALT_BITS, CostWeights
from gpuseg.backends.constants.seams import WIDE_AREA, WIDE_FRAME, WIDE_PLACES
from gpuseg.backends.reference.cues import Cues
from gpuseg.backends.reference.maths import rough_log2
from gpuseg.backends.reference.partition import Edges, Partition


def rough_exp2(x: np.ndarray) -> np.ndarray:
    bits = ((x + 127) * 2**23).astype(np.int32)
    fraction = (bits & 0x7FFFFF).astype(np.float32) * 2**-23
    return (bits & 0x7F800000).view(np.float32) * (1 + fraction * (0.6602 + 0.3398 * fraction))


def _histogram(leaves: Partition, places: np.ndarray, bins: int) -> np.ndarray:
    """Each pixel is shared between the two bins round its place, which is in sixteenths of a bin."""
    lower, size = ((leaves.labels + 1) * bins + places // 16).ravel(), (leaves.count + 1) * bins
    share = (places % 16 // (16 // PIXEL_SHARE)).ravel()
    counts = np.bincount(lower, PIXEL_SHARE - share, size) + np.bincount(lower + 1, share, size)
    return counts.reshape(-1, bins)[1:]


def sums_of(cues: Cues, leaves: Partition, origin: int = 0) -> np.ndarray:
    """Wide sums, a row for each leaf. `origin` is the place code of the first pixel."""
    frame = np.ones(leaves.batch.shape)
    frame[:, 1:-1, 1:-1] = 0
    z, y, x = (leaves.totals(axis).astype(np.int64) & layout.PLACE_MASK for axis in np.indices(frame.shape, np.int32))
    areas = leaves.totals()
    places = (z * layout.PLACE_Z + y * layout.PLACE_Y + x * layout.PLACE_X + areas * origin) & layout.PLACE_MASK
    head = [*map(leaves.totals, cues.energies), areas, leaves.totals(frame), places, np.zeros_like(places)]
    histograms = [_histogram(leaves, plane, 8 if index < 2 else BINS) for index, plane in enumerate(cues.places)]
    return np.column_stack([*head, *histograms]).astype(np.int64)


class Regions:
    """Each region's sums, and its descriptor: the entries whose squared gaps add up to two regions' difference."""

    def __init__(self, sums: np.ndarray, is_colour: bool, weights: CostWeights) -> None:
        self._weights = SimpleNamespace(**{name: np.float32(value) for name, value in vars(weights).items()})
        self.sums, self._is_colour = sums, is_colour
        self._descriptors = np.zeros(self.sums.shape, np.int16)
        self.inverse_areas, self._salts = np.zeros(len(sums), np.float32), np.zeros(len(sums), np.uint32)
        self._describe(np.arange(len(sums)))

    def _describe(self, regions: np.ndarray) -> None:
        weights, sums = self._weights, self.sums[regions].astype(np.float32)
        self.inverse_areas[regions] = inverse_area = 1 / sums[:, WIDE_AREA]
        mixed = (self.sums[regions, WIDE_PLACES] & layout.PLACE_MASK).astype(np.uint32) * np.uint32(GOLDEN)
        self._salts[regions] = (mixed ^ mixed >> 15) * np.uint32(GOLDEN)

        # The mean log energy, and how far each direction lies from it.
        per_energy = inverse_area * (np.float32(layout.LN_PER_ENERGY) * DESCRIPTOR_STEPS)
        mean = 0.25 * ((sums[:, 0] + sums[:, 1]) + (sums[:, 2] + sums[:, 3]))
        self._descriptors[regions, :4] = ((sums[:, :4].T - mean) * (per_energy * np.sqrt(weights.orientation))).T
        self._descriptors[regions, 4] = mean * (per_energy * np.sqrt(weights.energy))

        # The root of each bin's weighted share, which makes a squared distance Hellinger's.
        of_bands = [weights.lightness + weights.chroma] * ((sums.shape[1] - layout.BAND_BINS) // BINS)
        if self._is_colour:
            of_bands = [weights.lightness, weights.chroma, weights.chroma]
        of_bins = np.append(
            np.repeat([weights.lightness_texture, weights.chroma_texture], 8), np.repeat(of_bands, BINS)
        )
        per_count, first = inverse_area[:, None] * (DESCRIPTOR_STEPS**2 / PIXEL_SHARE), layout.GRADIENT_BINS
        self._descriptors[regions, first:] = np.sqrt(sums[:, first:] * (per_count * of_bins))

    def absorb(self, kept: np.ndarray, gone: np.ndarray) -> None:
        np.add.at(self.sums, kept, self.sums[gone])
        self._describe(np.unique(kept))

    def _differences(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Colours count together. Of other bands the most different one counts."""
        gaps = np.square(self._descriptors[a] - self._descriptors[b], dtype=np.int32)
        if self._is_colour:
            return gaps.sum(axis=1)
        of_bands = np.add.reduceat(gaps, np.arange(layout.BAND_BINS, gaps.shape[1], BINS), axis=1)
        return gaps[:, : layout.BAND_BINS].sum(axis=1) + of_bands.max(axis=1)

    def costs(self, edges: Edges) -> np.ndarray:
        """difference / (1 + speck / size)² · size^p · (1 + strength)^r / (length + frame)^q"""
        weights, a, b = self._weights, edges.a, edges.b
        length, total_strength = edges.sums.astype(np.float32).T
        strength = total_strength / (CUE_STEPS * length)
        if weights.strength_alone:
            return weights.strength_alone * strength
        step = 2**18 // self.sums.shape[1]  # bounds the memory with many bands
        differences = [self._differences(a[i : i + step], b[i : i + step]) for i in range(0, len(a) + 1, step)]
        frame = np.minimum(self.sums[a, WIDE_FRAME], self.sums[b, WIDE_FRAME]).astype(np.float32)
        inverse_size = self.inverse_areas[a] + self.inverse_areas[b]
        floor = weights.floor * (inverse_size / (inverse_size + weights.floor_fading))
        difference = floor + np.concatenate(differences).astype(np.float32) / DESCRIPTOR_STEPS**2
        doubt = np.square(1 + weights.speck * inverse_size)
        of_regions = rough_log2(difference / doubt) - weights.size_power * rough_log2(inverse_size)
        of_strength = weights.strength_power * rough_log2(1 + strength)
        of_length = weights.length_power * rough_log2(length + weights.frame * frame)
        return rough_exp2(of_regions + (of_strength - of_length))

    def salts(self, edges: Edges) -> np.ndarray:
        """A hash of where each edge's two regions lie, which settles exact ties."""
        return (self._salts[edges.a] + self._salts[edges.b]) >> (32 - SALT_BITS)
