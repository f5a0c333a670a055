"""Makes the data of the example boron_oxide: B2O3 glass, quenched with LAMMPS and a rigid-ion model.

It also prints the model's own coordination and angles, for comparison with a fit.
"""

import numpy as np
from ase.io import read
from ase.neighborlist import neighbor_list

from simulation import HERE, measured, simulated

SIMULATION = """
units metal
atom_style charge
region box block 0 23.3 0 23.3 0 23.3
create_box 2 box
create_atoms 1 random 400 1 box
create_atoms 2 random 600 2 box
mass * 16
set type 1 charge 1.4175
set type 2 charge -0.945
pair_style soft 2.6
pair_coeff * * 10
pair_coeff 1 2 10 1.6
minimize 0 1e-3 200 200
pair_style born/coul/dsf 0.25 7.5
pair_coeff 1 1 484.40 0.35 0 0 0
pair_coeff 1 2 206941.81 0.124 0 35.0018 0
pair_coeff 2 2 9022.79 0.265 0 85.0921 0
neighbor 1.0 bin
timestep 0.002
fix move all nve/limit 0.1
fix heat all langevin 3300 1500 0.2 1
run 10000
fix heat all langevin 1500 300 0.1 2
run 1500
fix heat all langevin 300 300 0.1 3
dump frames all custom 25 {output} id element x y z
dump_modify frames element B O
run 500
"""


def describe(atoms, centre, cutoff=1.8):
    first, vectors = neighbor_list("iD", atoms, {("B", "O"): cutoff})
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    shells = [units[first == each] for each in np.flatnonzero(atoms.symbols == centre)]
    angles = np.degrees(np.arccos(np.concatenate([(u @ u.T)[np.triu_indices(len(u), 1)] for u in shells])))
    counts = np.bincount([len(each) for each in shells])
    return f"{centre} with 0, 1, ... neighbours: {counts}; angles {angles.mean():.1f} ± {angles.std():.1f}"


with simulated(SIMULATION) as frames:
    options = "--kind", "F(Q)", "--convention", "keen", "--radiation", "neutron", "--set", "isotopes.B=11"
    rows = measured(frames, "--bins", "0.6:30:490", *options)
    last = read(frames, format="lammps-dump-text")
header = "Simulated B2O3 glass with boron-11: Keen's F(Q) in barn\nQ F"
np.savetxt(HERE / "boron_oxide.dat", rows, "%.5f", header=header)
print(describe(last, "B"), describe(last, "O"), sep="\n")
