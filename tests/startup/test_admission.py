"""A GPU's self-check and tuning at first use, on the emulator."""

import dataclasses
import json

import numpy as np
import pytest

import gpuseg
from gpuseg import startup
from gpuseg.backends import launching
from gpuseg.backends.cuda import modules
from gpuseg.backends.runtime import source
from gpuseg.startup import admission, proof, tuning
from tests import cases, emulator
from tests.emulator import emulated


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_the_shipped_digests_are_the_references(backend):
    """When labels change, put what this reports into gpuseg/startup/digests.json."""
    found = {method: proof.digest(startup.resolve(backend), method) for method in proof.METHODS}
    assert found == json.loads(proof.DIGESTS_FILE.read_text())


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(admission, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(startup.choice, "_has_nvidia_driver", lambda: True)
    monkeypatch.setattr(tuning, "SECONDS", 0)
    monkeypatch.delenv("GPUSEG_BACKEND", raising=False)
    return tmp_path / "cache"


@emulator.needs_gcc
def test_a_sound_card_is_checked_once_for_each_driver_and_method(cache, monkeypatch):
    def checked(method="perceptual", driver=13000):
        asked = []
        with emulated(is_admitted=False) as machine, pytest.MonkeyPatch.context() as patch:
            patch.setattr(proof, "passes", lambda backend, name: asked.append(name) or passes(backend, name))
            machine.driver = driver
            assert startup.resolve("auto", method).name == "cuda"
        return asked

    passes = proof.passes
    assert [checked(), checked(), checked("superpixels")] == [["perceptual"], [], ["superpixels"]]
    assert checked(driver=13010) == ["perceptual"]
    for path in cache.glob("*.json"):
        path.write_text("{ damaged")
    assert checked() == ["perceptual"]


@emulator.needs_gcc
def test_a_card_is_used_where_no_cache_can_be_written(cache):
    cache.write_text("a file is in the way")
    with emulated(is_admitted=False):
        assert startup.resolve("auto").name == "cuda"


@emulator.needs_gcc
def test_a_card_with_a_planted_fault_is_refused(cache):
    sound, faulty = "(edges / (CALM_LIGHTNESS + around[0])", "(1.001f * edges / (CALM_LIGHTNESS + around[0])"
    kernels = source.full_source(modules.TILE)
    assert sound in kernels
    for _ in ("checked", "remembered"):
        with emulated(is_admitted=False, source=kernels.replace(sound, faulty)):
            with pytest.warns(RuntimeWarning, match="cpu backend.*self-check, Emulator gave wrong labels"):
                labels = gpuseg.segment(cases.photo())
            with pytest.raises(RuntimeError, match="wrong labels with the perceptual method"):
                gpuseg.segment(cases.photo(), backend="cuda")
        np.testing.assert_array_equal(labels, gpuseg.segment(cases.photo(), backend="numpy"))


@emulator.needs_gcc
def test_a_fault_that_only_a_later_method_shows_sends_auto_to_the_cpu(cache, monkeypatch):
    monkeypatch.setattr(proof, "passes", lambda _, method: method != "hmnn")
    with emulated(is_admitted=False):
        assert startup.resolve().name == "cuda"
        with pytest.warns(RuntimeWarning, match="wrong labels with the hmnn method"):
            gpuseg.segment(cases.photo(4, 4), method="hmnn")
        assert startup.resolve().name == "cpu"


@emulator.needs_gcc
def test_tuning_keeps_the_fastest_settings_for_later_processes(cache, monkeypatch):
    def made_up_seconds(backend, stack):
        assert seconds(backend, stack) < np.inf  # the trial itself runs
        now = backend.card(None).launching
        return 1 - 0.5 * (now.one_block_edges == 2**12) - 0.01 * (now.items_per_block == 2**9)

    seconds = tuning._seconds
    monkeypatch.setattr(proof, "passes", lambda *_: True)
    for name, value in {"SECONDS": 1e4, "PHOTO_SHAPE": (4, 6), "REPEATS": 1, "_seconds": made_up_seconds}.items():
        monkeypatch.setattr(tuning, name, value)
    monkeypatch.setattr(tuning, "TRIALS", [trial._replace(photos=min(trial.photos, 2)) for trial in tuning.TRIALS])
    for _ in ("timed", "remembered"):
        with emulated(is_admitted=False):
            assert startup.resolve("cuda").launching(0) == dataclasses.replace(launching.GPU, one_block_edges=2**12)
        monkeypatch.setattr(tuning, "_seconds", None)
