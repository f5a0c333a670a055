"""Makes the data of the examples argon and disks with LAMMPS, which also does the counting."""

import numpy as np

from simulation import HERE, lennard_jones, simulated

SIGMA, EPSILON = 3.405, 119.8


def mean_g(liquid, reach, bins):
    """(r, g) in reduced units, averaged over 400 frames."""
    counting = f"""
        comm_modify cutoff {reach + 0.4}
        compute g all rdf {bins} cutoff {reach}
        reset_timestep 0
        fix mean all ave/time 25 400 10000 c_g[*] mode vector file {{output}}
        run 10000
    """
    with simulated(liquid + counting) as table:
        return np.loadtxt(table, skiprows=4, usecols=(1, 2))


argon = mean_g(lennard_jones(3, 0.02125 * SIGMA**3, 85 / EPSILON, 8), 15 / SIGMA, 300) * [SIGMA, 1]
title = "Lennard-Jones argon (3.405 A, 119.8 K) at 85 K and 0.02125 atoms/A^3, simulated with LAMMPS"
np.savetxt(HERE / "argon_gr.dat", argon, ["%.3f", "%.5f"], header=f"{title}\nr g(r)")

disks = mean_g(lennard_jones(2, 0.7, 1.0, 35), 6, 200)
title = "Lennard-Jones disks at temperature 1 and density 0.7, in reduced units, simulated with LAMMPS"
np.savetxt(HERE / "disks_gr.dat", disks, ["%.3f", "%.5f"], header=f"{title}\nr g(r)")
