"""Makes the data of the example nickel: the crystal at 300 K, simulated with LAMMPS and a Morse potential.

Its G(r) is that of an instrument with Qmax = 25 /Å and Qdamp = 0.03 /Å, on a scale that is 10% too low.
Run it in this folder: python nickel.py
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from ase.build import bulk
from lammps import lammps

SIMULATION = """
units metal
lattice fcc 3.524
region box block 0 8 0 8 0 8
create_box 1 box
create_atoms 1 box
mass 1 58.69
pair_style morse 7.0
pair_coeff 1 1 0.4205 1.4199 2.780
timestep 0.004
velocity all create 600 1
fix move all nve
fix heat all langevin 300 300 0.5 1 zero yes
run 800
dump frames all custom 50 {frames} id element x y z
dump_modify frames element Ni
run 1000
"""

with tempfile.TemporaryDirectory() as folder:
    frames = Path(folder) / "nickel.dump"
    simulation = lammps(cmdargs=["-screen", "none", "-log", "none"])
    simulation.commands_string(SIMULATION.format(frames=frames))
    simulation.close()
    command = ["mdopt", "measure", frames, "--frames", ":", "--bins", "0:12:400", "--kind", "G(r)"]
    command += ["--convention", "pdfgui", "--set", "q_max=25", "--set", "q_damp=0.03"]
    table = subprocess.run(command, check=True, capture_output=True, text=True).stdout
rows = np.loadtxt(table.splitlines()) * [1, 0.9]
np.savetxt("nickel.gr", rows, "%.4f", header="Simulated nickel at 300 K: PDFgui's G(r)\nr G")
bulk("Ni", a=3.524, cubic=True).write("nickel.xyz")
