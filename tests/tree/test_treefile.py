import errno
import json
import os
import pickle
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

import gpuseg
from gpuseg.tree import file
from tests.trees import chain, random_tree, trees

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "version1.gpuseg"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tree.gpuseg"


@given(tree=trees() | trees(ndim=3))
def test_round_trip(tree, path):
    tree.save(path)
    loaded = gpuseg.load(str(path))
    for field in "leaves", "merges", "altitudes":
        np.testing.assert_array_equal(getattr(loaded, field), getattr(tree, field), strict=True)
    assert (loaded.method, loaded.n_auto, loaded.n_leaves) == (tree.method, tree.n_auto, tree.n_leaves)


def test_a_version_1_file_opens():
    """Users have files like this one: never write it anew."""
    tree = gpuseg.load(VERSION_1)
    assert tree.leaves.tolist() == [[1, 1, 2, 0, 3], [4, 4, 2, 0, 3], [4, 5, 5, 0, 0]]
    assert tree.merges.tolist() == [[0, 3], [1, 4], [5, 6]]
    assert tree.altitudes.tolist() == [0.5, 0.5, 1e6]
    assert (tree.method, tree.n_auto) == ("perceptual", 3)
    assert tree.cut().tolist() == [[1, 1, 2, 0, 3], [1, 1, 2, 0, 3], [1, 2, 2, 0, 0]]


def test_large_labels_and_compactness(path):
    tree = chain(300, 400)
    tree.save(path)
    assert np.array_equal(gpuseg.load(path).leaves, tree.leaves)
    assert path.stat().st_size < tree.leaves.nbytes / 10


def test_every_truncation_and_every_changed_byte_is_noticed(path):
    good = VERSION_1.read_bytes()
    for at in range(len(good)):
        path.write_bytes(good[:at])
        with pytest.raises(ValueError, match=r"tree\.gpuseg is damaged"):
            gpuseg.load(path)
        path.write_bytes(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :])
        with pytest.raises(ValueError, match=r"tree\.gpuseg (is damaged|is not a gpuseg|has format version)"):
            gpuseg.load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    path.write_bytes(VERSION_1.read_bytes()[:8] + struct.pack("<I", 3) + b"anything at all")
    with pytest.raises(ValueError, match=r"format version 3 .* upgrade gpuseg"):
        gpuseg.load(path)


@pytest.mark.parametrize("line", [b"[" * 100_000, b'{"a":' * 100_000, b"[]", b"7", b'{"shape": [1, 1], "notes": 7}'])
def test_a_header_that_is_no_header_is_damage(path, line):
    path.write_bytes(VERSION_1.read_bytes()[:12] + struct.pack("<I", zlib.crc32(line)) + line)
    for read in gpuseg.load, file.header:
        with pytest.raises(ValueError, match="is damaged"):
            read(path)


def test_notes_come_back_in_the_header(path):
    path.write_bytes(file.encode(chain(2, 3), {"unit": "µm"}))
    assert file.header(path).items() >= {"shape": [2, 3], "notes": {"unit": "µm"}, "tiled": False}.items()
    assert file.header(VERSION_1)["notes"] == {}


def test_a_pickle_is_not_a_hierarchy(path):
    path.write_bytes(pickle.dumps(random_tree(0)))
    with pytest.raises(ValueError, match="is not a gpuseg hierarchy"):
        gpuseg.load(path)


def write_as_documented(path, runs=(1, 2, 3), merges=((0, 1), (3, 2)), altitudes=(1, 2), /, **changes):
    header = {"shape": [1, 4], "runs": 3, "merges": 2, "method": "", "n_auto": 1} | changes
    words = struct.pack("<7i2f", *runs, *np.transpose(merges).ravel(), *altitudes)
    arrays = bytes([0b1011_0000]) + b"".join(words[byte::4] for byte in range(4))
    body = json.dumps(header).encode() + b"\n" + zlib.compress(arrays)
    path.write_bytes(b"\x89GPUSEG\n" + struct.pack("<II", 1, zlib.crc32(body)) + body)


def test_a_file_written_from_the_documentation(path):
    write_as_documented(path)
    assert gpuseg.load(path).cut(2).tolist() == [[1, 1, 1, 2]]


@pytest.mark.parametrize(
    ("arrays", "header", "cause"),
    [
        ([(1, 3, 3)], {}, "not numbered"),
        ([(1, 2, 2**31 - 1)], {}, "not numbered"),
        ([(1, 2, -1)], {}, "not numbered"),
        ([(1, 2, 3), ((0, 1), (1, 2))], {}, "do not form a tree"),
        ([(1, 2, 3), ((0, 3), (1, 2))], {}, "do not form a tree"),
        ([(1, 2, 3), ((0, 1), (3, 2)), (2, 1)], {}, "rising order"),
        ([(1, 2, 3), ((0, 1), (3, 2)), (1, np.nan)], {}, "rising order"),
        ([], {"shape": [10**6, 10**6]}, "the limit is"),
        ([], {"shape": [4]}, "impossible"),
        ([], {"shape": [-1, -4]}, "impossible"),
        ([], {"shape": None}, "damaged"),
        ([], {"n_auto": "3"}, "impossible"),
        ([], {"merges": 1}, "stated sizes"),
    ],
)
def test_a_sound_checksum_does_not_excuse_an_unsound_tree(path, arrays, header, cause):
    write_as_documented(path, *arrays, **header)
    with pytest.raises(ValueError, match=cause):
        gpuseg.load(path)


def test_a_full_disk_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*tree\.gpuseg"):
        random_tree(0).save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"old"
