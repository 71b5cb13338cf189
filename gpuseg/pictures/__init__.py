"""Pictures of label images and hierarchies. They are NumPy arrays, whatever kind of array they show."""

from gpuseg.pictures.contour_maps import contours, ucm, ucm2
from gpuseg.pictures.figures import contact_sheet, goodness_plot
from gpuseg.pictures.regions import boundaries, mean_colors, random_colors

__all__ = [
    "boundaries",
    "contact_sheet",
    "contours",
    "goodness_plot",
    "mean_colors",
    "random_colors",
    "ucm",
    "ucm2",
]
