import errno
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np

import mdopt_kernels
from mdopt.runs import checkpoint
from runs.small_fit import MDOPT, fit, frames, settings, with_term


def test_a_write_that_runs_out_of_room_keeps_the_previous_checkpoint(here):
    fit(*settings(fit__max_time="0.000001s"), status=75)
    fit("-o", "unbroken.h5md")
    before = Path("small.h5md").read_bytes()
    done = subprocess.run(
        [*MDOPT, "fit", "small.toml", "--resume", "--quiet"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert done.stderr.startswith("error: ")
    assert "small.h5md: cannot write" in done.stderr
    assert Path("small.h5md").read_bytes() == before
    assert not list(here.glob(".*"))
    fit("--resume")
    assert np.array_equal(frames(), frames("unbroken.h5md"))


def test_a_disk_too_full_for_the_claim_says_so(here, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "pwrite", full)
    assert "No space left" in fit(status=1).stderr
    assert not list(here.glob(".*"))


def test_a_vanished_folder_ends_the_run(here):
    with_term(here, "call == 6 and os.rename('out', 'moved')")
    (here / "out").mkdir()
    result = fit("-o", "out/a.h5md", *settings(output__checkpoint_every=2), status=1)
    assert "has vanished" in result.stderr
    assert checkpoint.load(here / "moved/a.h5md").record.evaluations == 4


def test_an_install_with_nowhere_to_cache_still_runs_kernels(tmp_path):
    """Files stand where numba would make its folders, which stops root too."""
    (tmp_path / "blocked").write_text("")
    package = tmp_path / "mdopt_kernels"
    for source in Path(mdopt_kernels.__file__).parent.rglob("*.py"):
        copy = package / source.relative_to(Path(mdopt_kernels.__file__).parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(source.read_bytes())
        (copy.parent / "__pycache__").write_text("")
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "blocked"))
    done = subprocess.run(
        [sys.executable, "-c", DOT], env=os.environ | blocked, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "5.0\n", done.stderr
    assert "NUMBA_CACHE_DIR" in done.stderr


def test_jobs_that_fill_one_kernel_cache_together_all_work(tmp_path):
    def start():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.Popen(
            [sys.executable, "-c", DOT], env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )

    assert [job.communicate()[0] for job in [start(), start(), start()]] == [b"5.0\n"] * 3
    assert start().communicate() == (b"5.0\n", b"")


DOT = (
    "import logging, numpy; logging.basicConfig(level='INFO'); from mdopt_kernels.cpu import CpuBackend;"
    "print(CpuBackend(1).dot(numpy.ones(5), numpy.ones(5)))"
)
