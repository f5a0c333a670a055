"""Makes the data of the example nickel: the crystal at 300 K, simulated with LAMMPS and a Morse potential.

Its G(r) is that of an instrument with Qmax = 25 /Å and Qdamp = 0.03 /Å, on a scale that is 10% too low.
"""

import numpy as np
from ase.build import bulk

from simulation import HERE, measured, simulated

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
dump frames all custom 50 {output} id element x y z
dump_modify frames element Ni
run 1000
"""

with simulated(SIMULATION) as frames:
    options = "--kind", "G(r)", "--convention", "pdfgui", "--set", "q_max=25", "--set", "q_damp=0.03"
    rows = measured(frames, "--bins", "0:12:400", *options) * [1, 0.9]
np.savetxt(HERE / "nickel.gr", rows, "%.4f", header="Simulated nickel at 300 K: PDFgui's G(r)\nr G")
bulk("Ni", a=3.524, cubic=True).write(HERE / "nickel.xyz")
