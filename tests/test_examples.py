import shlex
import subprocess
import sys

import numpy as np
import pytest

import mdopt
from fits.cases import exact_g, rw
from mdopt.cli import COMMANDS
from mdopt.io.examples import descriptions
from runs import small_fit


@pytest.mark.parametrize("name", descriptions())
def test_every_example_is_copied_whole(tmp_path, name):
    assert name in small_fit.mdopt("example").stdout
    small_fit.mdopt("example", name, tmp_path / "a folder")
    problem = mdopt.load(tmp_path / "a folder" / f"{name}.toml", ["compute.device=cpu"])
    assert {path.parent for path in problem.config.inputs} == {tmp_path / "a folder"}


@pytest.mark.parametrize(("name", "reach"), [("argon", 15), ("disks", 6)])
def test_the_liquids_reach_their_tolerance(tmp_path, name, reach):
    small_fit.mdopt("example", name, tmp_path)
    problem, g = mdopt.load(tmp_path / f"{name}.toml"), np.loadtxt(tmp_path / f"{name}_gr.dat")[:, 1]
    found = exact_g(mdopt.fit(problem).positions, problem.box[0, 0], np.linspace(0, reach, len(g) + 1))
    assert rw(found, g) < problem.config.fit.tolerance


@pytest.mark.parametrize(("name", "command"), [("argon", ["fit"]), ("potential", ["sample", "--count", "5"])])
def test_the_suggested_command_can_be_pasted(tmp_path, name, command):
    folder = tmp_path / "a folder"
    suggested = small_fit.mdopt("example", name, folder).stderr.removeprefix("Run it with: ")
    assert shlex.split(suggested) == ["mdopt", *command, str(folder / f"{name}.toml")]


def test_an_edited_example_is_not_overwritten(tmp_path):
    (tmp_path / "argon.toml").write_text("mine")
    assert "Choose another folder" in small_fit.mdopt("example", "argon", tmp_path, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert "Choose from alloy, argon" in small_fit.mdopt("example", "neon", tmp_path, status=2).stderr


def test_help_lists_every_command_without_loading_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "mdopt", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(f"\n  {name} " in result.stdout for name in COMMANDS)
    assert "click" in result.stderr and "numpy" not in result.stderr
