"""Simulates the g(r) of the `argon` and `disks` examples with LAMMPS, which also does the counting.

pip install ".[test-peers]" && python data/make_liquids.py
"""

import ctypes
import sys
import tempfile
from pathlib import Path

import numpy as np

ctypes.CDLL(str(Path(sys.prefix) / "lib" / "libmpi.so.12"), ctypes.RTLD_GLOBAL)  # LAMMPS's wheel needs it
from lammps import lammps  # noqa: E402


def simulate(dimensions, density, temperature, cells, reach, bins):
    """(r, g) of a Lennard-Jones liquid cut off at 2.5, in reduced units, averaged over 400 frames."""
    with (
        tempfile.TemporaryDirectory() as folder,
        lammps(cmdargs=["-log", "none", "-screen", "none"]) as engine,
    ):
        depth = f"0 {cells}" if dimensions == 3 else "-0.1 0.1"
        engine.commands_string(f"""
            dimension {dimensions}
            lattice {"fcc" if dimensions == 3 else "sq2"} {density}
            region box block 0 {cells} 0 {cells} {depth}
            create_box 1 box
            create_atoms 1 box
            mass 1 1
            pair_style lj/cut 2.5
            pair_coeff 1 1 1 1
            neigh_modify every 5 delay 0
            velocity all create 3.0 1
            fix bath all nvt temp 3.0 {temperature} 0.5
            {"fix plane all enforce2d" if dimensions == 2 else ""}
            run 2000
            fix bath all nvt temp {temperature} {temperature} 0.5
            run 2000
            comm_modify cutoff {reach + 0.4}
            compute g all rdf {bins} cutoff {reach}
            reset_timestep 0
            fix mean all ave/time 25 400 10000 c_g[*] mode vector file {folder}/g.dat
            run 10000
        """)
        return np.loadtxt(f"{folder}/g.dat", skiprows=4, usecols=(1, 2))


if __name__ == "__main__":
    here, sigma, epsilon = Path(__file__).parent, 3.405, 119.8
    argon = simulate(3, 0.02125 * sigma**3, 85 / epsilon, 8, 15 / sigma, 300) * [sigma, 1]
    title = "Lennard-Jones argon (3.405 A, 119.8 K) at 85 K and 0.02125 atoms/A^3, from make_liquids.py"
    np.savetxt(here / "argon_gr.dat", argon, ["%.3f", "%.5f"], header=f"{title}\nr g(r)")
    title = "Lennard-Jones disks at temperature 1 and density 0.7, in reduced units, from make_liquids.py"
    np.savetxt(
        here / "disks_gr.dat", simulate(2, 0.7, 1.0, 35, 6, 200), ["%.3f", "%.5f"], header=f"{title}\nr g(r)"
    )
