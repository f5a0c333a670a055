"""Network glasses from a random box, against simulated curves: python benchmarks/networks.py [silicon] [germania]

Each is quenched with LAMMPS, which needs the extra test-peers, and fitted from three seeds. SciPy alone judges.
"""

import sys
import time
from pathlib import Path

import numpy as np
from ase.io import read

import judge
import mdopt
from silica import shell, small_rings
from workloads import run_parts

sys.path.append(str(Path(__file__).parents[1] / "data"))

from simulation import simulated

Q = np.arange(0.6, 20, 0.04)
QUENCH = """
neighbor 0.8 bin
fix heat all langevin 5000 5000 0.2 1
run 1000
fix heat all langevin {hot} 1200 0.5 2
run {steps}
fix heat all langevin 1200 300 0.2 3
run 1500
fix heat all langevin 300 300 0.1 4
run 300
dump frames all custom 50 {{output}} id element x y z
dump_modify frames element {elements}
run 450
"""
# Stillinger and Weber's model, with the bending stiffened by half, so that it quenches to a four-fold glass.
BENDING = "Si Si Si 2.1683 2.0951 1.80 31.5 1.20 -0.333333333333 7.049556277 0.6022245584 4 0 0\n"
SILICON = """
units metal
lattice diamond 5.46
region box block 0 5 0 5 0 5
create_box 1 box
create_atoms 1 box
mass 1 28.0855
pair_style sw
pair_coeff * * {potential} Si
timestep 0.003
velocity all create 9000 1
fix move all nve
"""
GERMANIA = """
units metal
atom_style charge
region box block 0 25.2 0 25.2 0 25.2
create_box 2 box
create_atoms 1 random 334 1 box
create_atoms 2 random 668 2 box
mass * 20
set type 1 charge 1.5
set type 2 charge -0.75
pair_style soft 2.9
pair_coeff * * 10
pair_coeff 1 2 10 1.9
minimize 0 1e-3 200 200
pair_style born/coul/dsf 0.25 7.5
pair_coeff 1 1 0 1 0 0 0
pair_coeff 1 2 208011.52 0.163150 0 236.6568 0
pair_coeff 2 2 7693.522 0.304404 0 131.09 0
timestep 0.002
fix move all nve/limit 0.15
"""  # rigid ions


def describe(positions, box, species, bonds, cutoff):
    text = ""
    for centre, end, count in bonds:
        counts, angles = shell(positions, box, species, centre, end, cutoff)
        text += f"{np.mean(counts == count):7.2%} of {centre} {count}-fold, "
        text += f"{angles.mean():.1f}° ± {angles.std():4.1f}°; "
    return text + "rings of 3 and 4 atoms: {}, {}".format(*small_rings(positions, box, cutoff))


def compare(frames, composition, bonds, cutoff, spread, closest):
    """`bonds` are rows of centre, end and count. The angles at the first centre are restrained."""
    models = [(each.positions, each.cell[:], np.array(each.symbols)) for each in frames]
    curve = np.mean([judge.structure_factor(*each, Q) for each in models], axis=0)
    print(f"simulated: {describe(*models[-1], bonds, cutoff)}", flush=True)
    (centre, end, _), density = bonds[0], len(frames[0]) / frames[0].get_volume()
    restraints = [
        *(
            {"kind": "coordination", "pair": [a, b], "count": count, "cutoff": cutoff}
            for a, b, count in bonds
        ),
        {
            "kind": "angle",
            "triplet": [end, centre, end],
            "degrees": 109.5,
            "spread": spread,
            "cutoff": cutoff,
        },
        *({"kind": "min_distance", "pair": list(pair), "distance": d} for pair, d in closest.items()),
    ]
    for seed in 1, 2, 3:
        start = time.process_time()
        problem = mdopt.load({
            "seed": seed,
            "structure": {"composition": composition, "number_density": density},
            "target": [{"name": "S", "x": Q, "y": 1 + curve, "kind": "S(Q)"}],
            "restraint": restraints,
            "fit": {"max_evaluations": 20_000},
            "compute": {"device": "cpu", "threads": 1},
        })  # fmt: skip
        model = mdopt.fit(problem).positions, problem.box, problem.structure.species
        seconds, rw = (
            time.process_time() - start,
            judge.rw_through_r(Q, judge.structure_factor(*model, Q), curve),
        )
        print(
            f"seed {seed}:    {describe(*model, bonds, cutoff)}; Rw through r {rw:.3f}; {seconds:.0f} s",
            flush=True,
        )


def quenched(model, **settings):
    with simulated(model + QUENCH.format(**settings)) as dump:
        return read(dump, ":", format="lammps-dump-text")


def silicon(folder):
    (potential := folder / "silicon.sw").write_text(BENDING)
    frames = quenched(SILICON.format(potential=potential), hot=2400, steps=20_000, elements="Si")
    compare(frames, {"Si": 1000}, [("Si", "Si", 4)], 2.85, 10, {})


def germania(_):
    frames = quenched(GERMANIA, hot=3000, steps=10_000, elements="Ge O")
    closest = {("Ge", "Ge"): 2.8, ("Ge", "O"): 1.55, ("O", "O"): 2.4}
    compare(frames, {"Ge": 1000, "O": 2000}, [("Ge", "O", 4), ("O", "Ge", 2)], 2.2, 7, closest)


if __name__ == "__main__":
    run_parts(silicon, germania)
