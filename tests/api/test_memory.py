"""The methods' estimates of memory, against the peaks of a real process."""

import subprocess
import sys

import pytest

from tests.jobs.support import ENVIRONMENT

MEASURE = """
import re, sys, numpy as np, gpuseg, skimage.data
from gpuseg.backends import cpu
from gpuseg.image.validation import describe

def status(name):
    return 1024 * int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1])

cpu.SPARE_BYTES = 0  # small images would else keep what large ones give back
photo = np.tile(skimage.data.astronaut(), (2, 2, 1))
small = photo[:512, :512]
for method, image, options in [
    ("perceptual", photo, {}),
    ("perceptual", photo.reshape(-1, 1, 3), {}),
    ("perceptual", small, {"leaves": np.arange(1, 2**18 + 1, dtype=np.int32).reshape(512, 512)}),
    ("perceptual", np.tile(small, 7), {"colorspace": "bands"}),
    ("hmnn", photo, {}),
]:
    gpuseg.segment(small[:8, :8], method=method, backend="cpu")
    open("/proc/self/clear_refs", "w").write("5")  # resets the peak
    before = status("VmRSS")
    gpuseg.segment(image, method=method, n_segments=9, backend="cpu", **options)
    print(gpuseg.methods.resolve(method).bytes_needed(describe(image, **options)) / (status("VmHWM") - before))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_estimates_are_near_the_peaks():
    environment = ENVIRONMENT | {"MALLOC_MMAP_THRESHOLD_": "65536", "GPUSEG_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", MEASURE], env=environment, capture_output=True, text=True, check=True)
    ratios = list(map(float, done.stdout.split()))
    assert len(ratios) == 5 and all(0.9 < ratio < 1.6 for ratio in ratios), ratios  # NumPy 2.0 peaks lower
