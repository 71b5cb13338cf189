"""What gpuseg learns of the machine's memory, and its cache of compiled code."""

import errno
import subprocess
import sys

import pytest

from gpuseg.system import cache, compiler, memory
from tests import systems
from tests.jobs.support import ENVIRONMENT

MB = 10**6
UNLIMITED = {"cgroup": 2**63 - 4096, "cgroup2": "max"}


def machine(folder, version, groups, top="/"):
    """A made-up /proc/self in the group /jobs/7. `groups` maps folders to their limit, use and cached files."""
    mount = folder / "sys fs"
    escaped, options = str(mount).replace(" ", r"\040"), "rw,memory" if version == "cgroup" else "rw"
    (folder / "cgroup").write_text("4:memory:/jobs/7\n1:cpu:/\n0::/\n" if version == "cgroup" else "0::/jobs/7\n")
    (folder / "mountinfo").write_text(
        f"25 1 8:1 / / rw - ext4 /dev/sda rw\n40 36 0:36 {top} {escaped} rw shared:9 - {version} none {options}\n"
    )
    for name, (limit, used, cached) in groups.items():
        if version == "cgroup":
            files = {"limit_in_bytes": limit, "usage_in_bytes": used, "stat": f"rss 1\ntotal_inactive_file {cached}"}
        else:
            files = {"max": limit, "current": used, "stat": f"anon 1\ninactive_file {cached}"}
        (mount / name).mkdir(parents=True, exist_ok=True)
        for file, value in files.items():
            (mount / name / f"memory.{file}").write_text(f"{UNLIMITED[version] if value is None else value}\n")
    return folder


@systems.linux
@pytest.mark.parametrize("version", ["cgroup", "cgroup2"])
@pytest.mark.parametrize(
    ("groups", "top", "free"),
    [
        ({"jobs/7": (90 * MB, 60 * MB, 0), "jobs": (None, 60 * MB, 0)}, "/", 30 * MB),
        ({"jobs/7": (90 * MB, 80 * MB, 50 * MB)}, "/", 60 * MB),
        ({"jobs/7": (None, 10 * MB, 0), "jobs": (90 * MB, 70 * MB, 0)}, "/", 20 * MB),
        ({"jobs/7": (50 * MB, 10 * MB, 0), "jobs": (90 * MB, 20 * MB, 0), "other": (MB, 0, 0)}, "/", 40 * MB),
        ({"": (90 * MB, 40 * MB, 0)}, "/jobs/7", 50 * MB),
    ],
    ids=["other processes", "cached files", "a parent", "the tightest", "a container"],
)
def test_the_limits_of_control_groups_are_seen(tmp_path, monkeypatch, version, groups, top, free):
    monkeypatch.setattr(memory, "PROCESS", machine(tmp_path, version, groups, top))
    assert memory.free_host_memory() == free


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, **options)


@systems.linux
def test_a_limit_on_the_address_space_is_seen():
    code = (
        "import psutil, resource; from gpuseg.system.memory import free_host_memory\n"
        "resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**8, -1))\n"
        "print(free_host_memory())"
    )
    assert 80 * MB < int(python(code, env=ENVIRONMENT).stdout) <= 100 * MB


SOURCE = 'extern "C" int answer() { return 42; }'


@pytest.mark.parametrize("damage", [lambda data: data[:5000], lambda data: data[:4096].ljust(len(data), b"\0")])
@systems.compiling
def test_a_damaged_library_is_built_again_in_a_relative_cache(tmp_path, damage):
    code = f"from gpuseg.system.compiler import build; print(build({SOURCE!r}, 'a test').answer())"
    options = {"cwd": tmp_path, "env": ENVIRONMENT | {"GPUSEG_CACHE_DIR": "."}}
    python(code, **options)
    (library,) = tmp_path.glob("*.so")
    library.write_bytes(damage(library.read_bytes()))
    again = python(code, **options)
    assert (again.stdout, "compiling" in again.stderr) == ("42\n", True)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EWOULDBLOCK])
@systems.posix
def test_a_build_needs_no_lock(tmp_path, monkeypatch, code):
    def flock(*_):
        raise OSError(code, "no lock")

    monkeypatch.setenv("GPUSEG_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr(cache, "LOCK_SECONDS", 0.1)
    assert compiler.build(SOURCE, "a test").answer() == 42
