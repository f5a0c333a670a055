"""Makes the data of the example nanoparticle: 201 atoms of gold at 300 K, by LAMMPS and Foiles's EAM.

The start is the same truncated octahedron as cut from the crystal. The curve is an X-ray G(r) on an arbitrary scale.
"""

from importlib.resources import files

import numpy as np
from ase.cluster import Octahedron

from simulation import HERE, measured, simulated

POTENTIAL = files("lammps") / "share/lammps/potentials/Au_u3.eam"
particle = Octahedron("Au", 7, 2, latticeconstant=4.08)
particle.positions -= particle.positions.mean(axis=0)
atoms = "\n".join(f"create_atoms 1 single {x} {y} {z} units box" for x, y, z in particle.positions)
SIMULATION = f"""
units metal
boundary f f f
region box block -30 30 -30 30 -30 30
create_box 1 box
{atoms}
pair_style eam
pair_coeff 1 1 {POTENTIAL}
timestep 0.008
fix move all nve
fix heat all langevin 300 300 0.5 1 zero yes
run 2000
dump frames all custom 50 {{output}} id element x y z
dump_modify frames element Au
run 5000
"""

with simulated(SIMULATION) as frames:
    options = "--kind", "G(r)", "--convention", "pdfgui", "--radiation", "xray", "--bins", "0:20:400"
    keys = "box=none", "q_min=1", "q_max=22", "q_damp=0.04"
    rows = measured(frames, *options, *(word for key in keys for word in ("--set", key))) * [1, 0.3]
np.savetxt(
    HERE / "nanoparticle.gr", rows, "%.4f", header="A simulated gold particle at 300 K: PDFgui's G(r)\nr G"
)
lines = [f"Au {x:z.4f} {y:z.4f} {z:z.4f}" for x, y, z in particle.positions]
(HERE / "nanoparticle.xyz").write_text(
    "\n".join([str(len(lines)), "A truncated octahedron of gold", *lines, ""])
)
