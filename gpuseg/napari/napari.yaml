name: gpuseg
display_name: gpuseg
categories: [Segmentation, Measurement]
contributions:
  commands:
    - id: gpuseg.segment
      title: Segment
      python_name: gpuseg.napari.widget:Segment
    - id: gpuseg.read
      title: Open gpuseg's labels and hierarchies
      python_name: gpuseg.napari.reading:reader_for
  widgets:
    - command: gpuseg.segment
      display_name: Segment
  readers:
    - command: gpuseg.read
      filename_patterns: ["*.gpuseg", "*.labels.tif", "*.labels.png", "*.labels.npy", "*.labels.zarr"]
      accepts_directories: true
