"""What the scripts that simulate the examples' data share. They need the extra test-peers."""

import contextlib
import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent


def quiet_lammps():
    ctypes.CDLL(str(Path(sys.prefix) / "lib" / "libmpi.so.12"), ctypes.RTLD_GLOBAL)  # LAMMPS's wheel needs it
    from lammps import lammps

    return lammps(cmdargs=["-log", "none", "-screen", "none"])


@contextlib.contextmanager
def simulated(commands):
    """The file that LAMMPS has written where the commands say {output}."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "output"
        with quiet_lammps() as engine:
            engine.commands_string(commands.format(output=output))
        yield output


def measured(frames, *options):
    """The table of `mdopt measure` over all frames."""
    command = [sys.executable, "-m", "mdopt", "measure", frames, "--frames", ":", *options]
    return np.loadtxt(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines())


def lennard_jones(dimensions, density, temperature, cells, seed=1):
    """The commands that melt and equilibrate a liquid cut off at 2.5, in reduced units."""
    return f"""
        dimension {dimensions}
        lattice {"fcc" if dimensions == 3 else "sq2"} {density}
        region box block 0 {cells} 0 {cells} {f"0 {cells}" if dimensions == 3 else "-0.1 0.1"}
        create_box 1 box
        create_atoms 1 box
        mass 1 1
        pair_style lj/cut 2.5
        pair_coeff 1 1 1 1
        neigh_modify every 5 delay 0
        velocity all create 3.0 {seed}
        fix bath all nvt temp 3.0 {temperature} 0.5
        {"fix plane all enforce2d" if dimensions == 2 else ""}
        run 2000
        fix bath all nvt temp {temperature} {temperature} 0.5
        run 2000
    """
