import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from mdopt.runs.record import read_record
from runs.small_fit import fit, frames, launch, settings, with_term

MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
RANK = "int(os.environ.get('PMI_RANK') or os.environ['OMPI_COMM_WORLD_RANK'])"


def on_two_ranks(*arguments):
    pytest.importorskip("mpi4py")
    if MPIEXEC is None:
        pytest.skip("there is no mpiexec")
    with launch("fit", "small.toml", *arguments, prefix=[MPIEXEC, "-n", "2"]) as run:
        try:
            output, errors = run.communicate(timeout=300)
        finally:
            run.terminate()
    return run.returncode, output, errors


def test_two_ranks_agree_with_one(here):
    common = settings(fit__max_evaluations=20, compute__precision="double", structure__repeat="[2, 1, 1]")
    common += settings(restraint='[{kind = "min_distance", distance = 2.0}]')
    fit(*common, "-o", "alone.h5md")
    assert on_two_ranks(*common, "--set", "fit.max_time=0.000001s")[0] == 75
    status, output, errors = on_two_ranks(*common, "--resume")
    assert status == 0, errors
    assert errors.count("2 MPI ranks") == output.count("stopped after 20 evaluations") == 1
    assert np.abs(frames() - frames("alone.h5md")).max() < 1e-6
    assert read_record("small.h5md").targets["gr"].rw == pytest.approx(
        read_record("alone.h5md").targets["gr"].rw
    )


def test_a_signal_to_one_rank_stops_all_at_a_checkpoint(here):
    with_term(here, f"call == 4 and {RANK} == 1 and signal.raise_signal(signal.SIGUSR1)")
    assert on_two_ranks()[0] == 75
    assert read_record("small.h5md").evaluations == 4


def test_an_error_on_one_rank_ends_all(here):
    with_term(here, f"value = 1 / (call != 4 or {RANK} == 0) * 0.0")
    status, _, errors = on_two_ranks(*settings(output__checkpoint_every=1))
    assert status == 1
    assert "on rank 1" in errors
    assert "ZeroDivisionError" in errors
    assert read_record("small.h5md").evaluations == 3


def test_an_error_on_all_ranks_is_saved_and_told_once(here):
    with_term(here, "value = float('inf') if call == 4 else 0.0")
    status, _, errors = on_two_ranks()
    assert (status, errors.count("error:")) == (1, 1)
    assert read_record("small.h5md").evaluations == 3


def test_bad_input_is_told_once(here):
    Path("small.h5md").write_text("mine")
    status, _, errors = on_two_ranks()
    assert (status, len(errors.splitlines())) == (2, 1)


def test_ranks_without_mpi4py_do_not_each_fit_alone(here, monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert ".[mpi]" in fit(status=2).stderr
