"""An installed copy finds its kernels and its page."""

import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from tests import cases

ROOT = Path(__file__).parents[2]


def test_the_wheel_segments_an_image_outside_the_checkout(tmp_path):
    builders = pytest.importorskip("hatchling.builders.wheel")
    (wheel,) = builders.WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    ZipFile(wheel).extractall(tmp_path / "site")
    np.save(tmp_path / "drawing.npy", cases.drawing()[0])
    code = """
import numpy, gpuseg
from gpuseg.backends.runtime import source
from gpuseg.cli import main
print(source.kernel_folder(), gpuseg.segment(numpy.load("drawing.npy"), backend="cpu").max())
main()
"""
    command = [sys.executable, "-c", code, "view", "drawing.npy", "-o", "page.html"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.startswith(f"{tmp_path / 'site' / 'gpuseg' / 'kernels'} 6\n")
    assert "<canvas" in (tmp_path / "page.html").read_text(encoding="utf-8")
