"""What passes between the method `objects` and a backend. kernels/objects/choice.cu has the same structs."""

import numpy as np

from gpuseg.backends.constants.objects import COMPARED

#: What the caller has said of one image's objects.
HINTS = np.dtype([("size", "f4"), ("size_penalty", "f4"), ("polarity", "f4"), ("least_area", "i4")])
#: What the objects of the first look have in common, in one image.
CROWD = np.dtype([("means", "f4", COMPARED), ("inverse_spreads", "f4", COMPARED), ("score", "f4"), ("count", "f4")])
#: A chosen node. Its centre is rounded down.
OBJECT = np.dtype([("node", "i4"), ("area", "i4"), ("centre", "i4", 3), ("score", "f4"), ("traits", "f4", COMPARED)])
