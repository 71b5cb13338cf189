"""A wheel built from the sdist holds all that it needs, and every one of its builds gives the release's labels."""

import json
import os
import platform
import subprocess
import sys
import tarfile
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

import gpuseg
from gpuseg.system import native
from tests import cases

ROOT = Path(__file__).parents[2]
DIGESTS = (
    "from tests.api import digests; import json; print(json.dumps({f: digests.digest(f) for f in digests.FEATURES}))"
)


@pytest.mark.skipif(native.FOLDER.is_dir() or sys.platform != "linux", reason="builds a wheel from a checkout")
def test_an_installed_copy_needs_no_compiler_and_writes_nothing(tmp_path):
    """One test, since the build takes a minute."""
    nothing = {"PATH": str(tmp_path / "empty"), "HOME": str(tmp_path / "home")}
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path]
    subprocess.run([*build, "--sdist", ROOT], check=True, capture_output=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        sdist.extractall(tmp_path / "source", filter="data")
    source = next((tmp_path / "source").iterdir())
    subprocess.run(
        [*build, "--wheel", source], env=os.environ | {"PATH": nothing["PATH"]}, check=True, capture_output=True
    )
    (wheel,) = tmp_path.glob(f"*-py3-none-manylinux_2_17_{platform.machine()}.whl")
    ZipFile(wheel).extractall(site := tmp_path / "site")
    (site / "tests").symlink_to(ROOT / "tests")

    def python(*arguments, **more):
        environment = nothing | {"PYTHONPATH": str(site), "GPUSEG_BACKEND": "cpu"} | more
        return subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
        )

    np.save(tmp_path / "drawing.npy", cases.drawing()[0])
    assert python("-m", "gpuseg", "view", "drawing.npy", "-o", "page.html").stderr == ""
    assert "<canvas" in (tmp_path / "page.html").read_text(encoding="utf-8")
    matched = python(
        "-c",
        "import numpy; from gpuseg.metrics.matching import match\n"
        "print(match(numpy.array([[0, 1], [1, 0]]), numpy.array([[0, 1]]), 0.5))",
    )
    assert (matched.stdout, matched.stderr) == ("[0]\n", "")

    assert not (tmp_path / "home").exists()

    flags = set(Path("/proc/cpuinfo").read_text().split())
    builds = ["baseline", *["avx2"] * ("avx2" in flags), *["avx512"] * ({"avx512vl", "avx512bw", "avx512dq"} <= flags)]
    assert f"the {builds[-1]} build" in python("-m", "gpuseg", "info").stdout
    recorded = json.loads((ROOT / "tests/fixtures/labels.json").read_text())[gpuseg.__version__]
    for each in builds:
        assert json.loads(python("-c", DIGESTS, GPUSEG_CPU=each).stdout) == recorded, each
