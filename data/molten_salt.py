"""Makes the data of the example molten_salt: NaCl at 1150 K, simulated with LAMMPS and the Tosi-Fumi model.

The two neutron curves, with chlorine-35 and chlorine-37, get Gaussian noise and an error column.
"""

import numpy as np

from simulation import HERE, measured, simulated

SIMULATION = """
units metal
atom_style charge
lattice fcc 6.339
region box block 0 6 0 6 0 6
create_box 2 box
create_atoms 1 box
lattice fcc 6.339 origin 0.5 0 0
create_atoms 2 box
mass 1 22.99
mass 2 35.45
set type 1 charge 1
set type 2 charge -1
pair_style born/coul/dsf 0.2 10.0
pair_coeff 1 1 0.2637 0.317 2.340 1.0486 -0.4993
pair_coeff 1 2 0.2110 0.317 2.755 6.9906 -8.6758
pair_coeff 2 2 0.1582 0.317 3.170 72.4022 -145.4285
timestep 0.005
velocity all create 4000 1
fix move all nve
fix heat all langevin 2500 1150 0.5 1
run 1200
fix heat all langevin 1150 1150 0.5 2
run 400
dump frames all custom 40 {output} id element x y z
dump_modify frames element Na Cl
run 2000
"""
NOISE = 0.002
"""In barn."""

BINS = "--bins", "0.5:16:310"

with simulated(SIMULATION) as frames:
    random = np.random.default_rng(1)
    for mass in 35, 37:
        options = "--kind", "F(Q)", "--convention", "keen", "--radiation", "neutron"
        q, f = measured(frames, *BINS, *options, "--set", f"isotopes.Cl={mass}").T
        rows = np.column_stack([q, random.normal(f, NOISE), np.full(len(q), NOISE)])
        header = f"Simulated molten NaCl with chlorine-{mass}: Keen's F(Q) in barn\nQ F error"
        np.savetxt(HERE / f"molten_salt_cl{mass}.dat", rows, "%.5f", header=header)
    rows = measured(frames, *BINS, "--kind", "S(Q)", "--radiation", "xray")
    np.savetxt(HERE / "molten_salt_xray.dat", rows, "%.5f", header="Simulated molten NaCl: X-ray S(Q)\nQ S")
