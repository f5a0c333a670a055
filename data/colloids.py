"""Makes the data of the example colloids: three pictures of a part of a liquid of disks, simulated with LAMMPS."""

import ase.io
import numpy as np

from simulation import HERE, lennard_jones, simulated

DIAMETER, FIELD = 2.0, np.array([80, 60])  # in µm
PICTURES = """
    reset_timestep 0
    dump pictures all custom 2000 {output} id type x y z
    run 4000
"""

with simulated(lennard_jones(2, 0.7, 1.0, 35) + PICTURES) as dump:
    frames = [DIAMETER * each.positions[:, :2] for each in ase.io.read(dump, ":", "lammps-dump-text")]
rows = [
    [number, *point]
    for number, each in enumerate(frames)
    for point in each
    if (abs(point - FIELD / 2) < FIELD / 2).all()
]
np.savetxt(HERE / "colloids.csv", rows, ["%d", "%.2f", "%.2f"], ",", header="frame,x,y", comments="")
