"""Random histories of jobs, changes and interruptions, against a model of what each output should be."""

import contextlib
import functools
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
from tests.jobs.support import counts, manifest, picture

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
