"""Random histories of jobs, changes and interruptions, against a model of what each output should be."""

import contextlib
import functools
import itertools
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from PIL import Image

import gpuseg
from gpuseg.io import read_labels
from gpuseg.jobs import ledger, segment_files
from gpuseg.jobs.receipts import Store
from tests.jobs.support import counts, encoded, manifest, picture, write_tar

NAMES = ["a.bmp", "b.bmp", "sub/a.bmp", "sub/deep/c.bmp"]
DAMAGED = -1
# The last can be asked for, and works on no image here.
SETTINGS = {2: {"n_segments": 2}, 5: {"n_segments": 5}, 0: {"spacing": (2, 1, 1)}}


@functools.cache
def expected(seed, count):
    return gpuseg.segment(picture(seed), n_segments=count)


class Jobs(RuleBasedStateMachine):
    """`inputs` holds each file's seed, and `results` the seed and the count that its labels on disk come from."""

    @initialize()
    def start(self):
        self.scratch = Path(tempfile.mkdtemp())
        self.photos, self.out = self.scratch / "photos", self.scratch / "out"
        self.inputs, self.results, self.recorded = {}, {}, set()
        self.write_input(NAMES[0], 0)
        self.job(None, 2, False, False, None, False)

    def teardown(self):
        shutil.rmtree(getattr(self, "scratch", ""), ignore_errors=True)

    def labels_of(self, name):
        return self.out / f"{name}.labels.tif"

    @rule(name=st.sampled_from(NAMES), seed=st.integers(DAMAGED, 3))
    def write_input(self, name, seed):
        path = self.photos / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"BM") if seed == DAMAGED else Image.fromarray(picture(seed)).save(path)
        self.inputs[name] = seed

    @rule(name=st.sampled_from(NAMES))
    def delete_output(self, name):
        self.labels_of(name).unlink(missing_ok=True)
        self.results.pop(name, None)
        self.recorded.discard(name)

    @rule(
        alone=st.none() | st.sampled_from(NAMES),
        count=st.sampled_from([2, 2, 5, 5, 0]),
        overwrite=st.booleans(),
        table=st.booleans(),
        stop=st.none() | st.integers(0, 2),
        killed=st.booleans(),
    )
    def job(self, alone, count, overwrite, table, stop, killed):
        names = [alone] if alone in self.inputs else list(self.inputs)
        source = self.photos / alone if alone in self.inputs else self.photos
        stale = {name for name in names if name in self.results and self.results[name] != (self.inputs[name], count)}
        good = {name for name in names if count and self.inputs[name] != DAMAGED}
        other_settings = {name for name in stale if self.results[name][1] != count}

        def progress(summary, outcome):
            if summary.done + summary.failed == stop:
                if killed:  # nothing more reaches the ledger or the manifest
                    patches.enter_context(mock.patch.object(ledger.Ledger, "commit", side_effect=OSError))
                raise KeyboardInterrupt

        try:
            with contextlib.ExitStack() as patches:
                options = SETTINGS[count] | {"overwrite": overwrite, "table": table, "progress": progress}
                summary = segment_files(source, self.out, **options)
        except FileExistsError:
            assert not overwrite
            assert other_settings or set(names) - self.recorded
        except KeyboardInterrupt:
            self.recorded -= set(names)
            for name in good:  # each has its old labels or its new ones
                new = (self.inputs[name], count)
                if self.labels_of(name).exists() and np.array_equal(read_labels(self.labels_of(name)), expected(*new)):
                    self.results[name] = new
        else:
            assert overwrite or not other_settings & self.recorded
            done, skipped, failed = counts(summary)
            assert (summary.total, done + skipped, failed) == (len(names), len(good), len(names) - len(good))
            assert table or skipped >= len((good - stale) & self.recorded)
            self.results |= {name: (self.inputs[name], count) for name in good}
            self.recorded = self.recorded - set(names) | good
            statuses = {row["path"]: row["status"] for row in manifest(self.out)}
            for name in names:
                assert statuses[str(self.photos / name)] == ("done" if name in good else "failed")
                assert not table or name not in good or (self.out / f"{name}.regions.csv").exists()

    @invariant()
    def no_result_is_lost_doubled_or_wrong(self):
        assert set(self.out.rglob("*.labels.tif")) == set(map(self.labels_of, self.results))
        for name, result in self.results.items():
            assert np.array_equal(read_labels(self.labels_of(name)), expected(*result))
            if (table := self.out / f"{name}.regions.csv").exists():
                areas = [int(line.split(",")[1]) for line in table.read_text().splitlines()[1:]]
                assert areas == np.bincount(expected(*result).ravel())[1:].tolist()

    @invariant()
    def the_manifest_calls_done_only_what_its_settings_made(self):
        rows = manifest(self.out)
        assert len({row["path"] for row in rows}) == len(rows)
        for row in rows:
            if row["status"] == "done" and (path := self.out / row["labels"]).exists():
                assert row["settings"].endswith(f"n_segments={read_labels(path).max()}")


TestJobs = Jobs.TestCase
TestJobs.settings = settings(max_examples=20, stateful_step_count=15)


class PackedJobs(RuleBasedStateMachine):
    """The same for shards and parts. `inputs` has each shard's seeds, and `results` its output's seeds and count."""

    @initialize()
    def start(self):
        self.scratch = Path(tempfile.mkdtemp())
        self.shards, self.out, self.inputs, self.results = self.scratch / "shards", self.scratch / "out", {}, {}
        self.write_shard("0.tar", (0,))

    def teardown(self):
        shutil.rmtree(getattr(self, "scratch", ""), ignore_errors=True)

    def output_of(self, name):
        return self.out / f"{name}.labels.parquet"

    def holds(self, name, seeds, count):
        found = [labels for _, labels in gpuseg.io.read_packed(self.output_of(name))]
        return np.array_equal(found, [expected(seed, count) for seed in seeds if seed != DAMAGED])

    @rule(
        name=st.sampled_from(["0.tar", "1.tar", "sub/0.tar"]),
        seeds=st.lists(st.integers(DAMAGED, 3), min_size=1, max_size=3),
    )
    def write_shard(self, name, seeds):
        members = {
            f"{place}.png": b"BM" if seed == DAMAGED else encoded(picture(seed)) for place, seed in enumerate(seeds)
        }
        self.clock = getattr(self, "clock", 0) + 1
        os.utime(write_tar(self.shards / name, members), (self.clock, self.clock))
        self.inputs[name] = tuple(seeds)

    @rule(name=st.sampled_from(["0.tar", "1.tar"]))
    def delete_output(self, name):
        self.output_of(name).unlink(missing_ok=True)
        self.results.pop(name, None)

    @rule(
        part=st.sampled_from([(0, 1), (0, 2), (1, 2)]),
        count=st.sampled_from([2, 5]),
        overwrite=st.booleans(),
        writes=st.none() | st.integers(0, 5),
    )
    def job(self, part, count, overwrite, writes):
        """With `writes`, it is killed after so many receipts."""
        names, budget, note = sorted(self.inputs)[part[0] :: part[1]], itertools.count(), Store._note

        def noting(*call):
            if writes is not None and next(budget) >= writes:
                raise KeyboardInterrupt
            note(*call)

        has_other_settings = any(self.results[name][1] != count for name in names if name in self.results)
        try:
            with mock.patch.object(Store, "_note", noting):
                summary = segment_files(
                    self.shards, self.out, format="parquet", part=part, n_segments=count, overwrite=overwrite
                )
        except FileExistsError:
            assert not overwrite and (has_other_settings or self.was_killed)
        except KeyboardInterrupt:
            self.was_killed = True
            for name in names:
                if self.output_of(name).exists() and self.holds(name, self.inputs[name], count):
                    self.results[name] = self.inputs[name], count
        else:
            assert overwrite or not has_other_settings or self.was_killed
            seeds = [seed for name in names for seed in self.inputs[name]]
            assert (summary.total, summary.failed) == (len(seeds), seeds.count(DAMAGED))
            self.results |= {name: (self.inputs[name], count) for name in names}

    was_killed = False

    @invariant()
    def each_output_is_whole_and_right(self):
        assert set(self.out.rglob("*.parquet")) == set(map(self.output_of, self.results))
        assert all(self.holds(name, *result) for name, result in self.results.items())


TestPackedJobs = PackedJobs.TestCase
TestPackedJobs.settings = settings(max_examples=20, stateful_step_count=15)
