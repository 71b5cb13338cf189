"""The napari plugin, a thin layer over the public API. napari.yaml names its widget and its reader."""
