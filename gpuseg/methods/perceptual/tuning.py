"""The default method's fitted numbers. benchmarks/fit.py finds them, and docs/methods.md has the formulas."""

from dataclasses import dataclass, replace

from gpuseg.backends.constants.cues import CueWeights
from gpuseg.backends.constants.regions import CostWeights
from gpuseg.methods.perceptual.detail import BoundaryRule, CutRule, PhotoRule, SceneRule


@dataclass(frozen=True)
class Tuning:
    """The numbers for one kind of image."""

    cues: CueWeights
    cost: CostWeights
    cut: CutRule

    def changed(self, **numbers: float) -> "Tuning":
        """A copy with other values, each named as in one of its parts."""
        parts = {
            name: replace(part, **{key: numbers.pop(key) for key in vars(part) if key in numbers})
            for name, part in vars(self).items()
        }
        if numbers:
            raise TypeError(f"the default method has no number {min(numbers)!r}")
        return Tuning(**parts)


COLOUR_PHOTO = Tuning(
    CueWeights(gradient=0.401, fine_contrast=11.0, coarse_contrast=2.78, texture_edge=15.4, chroma_contrast=9.2),
    CostWeights(
        floor=0.299,
        lightness=2.45,
        chroma=6.0,
        lightness_texture=8.0,
        chroma_texture=9.95,
        energy=1.5,
        orientation=9.4,
        speck=60.7,
        frame=0.523,
        size_power=0.824,
        length_power=0.634,
        strength_power=4.53,
    ),
    PhotoRule(slope=0.8, offset=6.3, depth=10.0, adaptation=0.3),
)
GREY_PHOTO = COLOUR_PHOTO.changed(floor=2.0, orientation=3.0)
COLOUR_SCENE = Tuning(
    CueWeights(gradient=0.429, fine_contrast=11.0, coarse_contrast=2.41, texture_edge=11.5, chroma_contrast=3.41),
    CostWeights(
        floor=0.279,
        lightness=3.24,
        chroma=6.0,
        lightness_texture=6.87,
        chroma_texture=7.17,
        energy=0.759,
        orientation=5.56,
        speck=96.0,
        frame=0.0,
        size_power=0.794,
        length_power=0.624,
        strength_power=4.9,
        floor_fading=0.000384,
    ),
    SceneRule(cut_cost=2.13e8),
)
BAND_SCENE = Tuning(
    CueWeights(gradient=0.831, fine_contrast=11.0, coarse_contrast=1.29, texture_edge=7.76, chroma_contrast=0.0),
    CostWeights(
        floor=2.17,
        lightness=2.77,
        chroma=6.0,
        lightness_texture=10.2,
        chroma_texture=0.0,
        energy=1.21,
        orientation=1.31,
        speck=45.9,
        frame=0.0,
        size_power=0.782,
        length_power=0.723,
        strength_power=4.98,
        floor_fading=0.000654,
    ),
    SceneRule(cut_cost=2.85e8),
)
VOLUME_SCENE = Tuning(
    CueWeights(gradient=0.109, fine_contrast=11.0, coarse_contrast=0.937, texture_edge=0.0, chroma_contrast=9.2),
    # Texture within slices says little about a volume.
    CostWeights(
        floor=14.7,
        lightness=3.01,
        chroma=6.0,
        lightness_texture=0.0,
        chroma_texture=0.0,
        energy=0.0,
        orientation=0.0,
        speck=126.0,
        frame=0.0,
        size_power=0.831,
        length_power=0.692,
        strength_power=5.58,
        floor_fading=0.00101,
    ),
    SceneRule(cut_cost=5.2e7),
)
#: What a certain boundary in the caller's `edges` adds to a pixel's strength.
EDGE_WEIGHT = 64.0
# Hubs take in only what costs no more than their own choice, so that altitudes stay mean probabilities.
BOUNDARIES = replace(BAND_SCENE, cut=BoundaryRule(0.85)).changed(strength_alone=1 / EDGE_WEIGHT, hub_reach=1 / 64)


def tuning_for(subject: str, colorspace: str | None, is_volume: bool) -> Tuning:
    is_colour = colorspace in ("rgb", "lab")
    if colorspace == "edges":
        return BOUNDARIES
    if subject == "photo":
        return COLOUR_PHOTO if is_colour else GREY_PHOTO
    return VOLUME_SCENE if is_volume else COLOUR_SCENE if is_colour else BAND_SCENE
