"""The names of the files that gpuseg writes."""

LABELS = {"tif": ".labels.tif", "png": ".labels.png", "npy": ".labels.npy", "zarr": ".labels.zarr"}
POLYGONS = {"gpkg": ".regions.gpkg", "geojson": ".regions.geojson"}
PREVIEW, REGIONS, EDGES, HIERARCHY, COCO = ".preview.png", ".regions.csv", ".edges.csv", ".gpuseg", ".coco.json"
#: The formats that hold the labels of many images in one file.
PACKED = {"parquet": ".labels.parquet", "tar": ".labels.tar"}
OUTPUT_SUFFIXES = (*LABELS.values(), *PACKED.values(), *POLYGONS.values(), PREVIEW, REGIONS, EDGES, HIERARCHY, COCO)
#: Of the label files and of the polygons. The stamp names the writer in each label file.
FORMAT_VERSION = 1
STAMP = f"gpuseg labels, format version {FORMAT_VERSION}"
MANIFEST, JOINT_TABLE, JOINT_COCO = "manifest.csv", "regions.csv", "coco.json"
PRIVATE_FOLDER = ".gpuseg"
