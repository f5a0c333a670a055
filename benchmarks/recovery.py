"""How much of a known structure comes back from its pair correlations alone, judged with SciPy.

    python benchmarks/recovery.py liquid                             needs the extra test-peers
    MDOPT_TEST_DATA=FOLDER python benchmarks/recovery.py silica

mdopt is used only through its command line. Exits with 1 if a figure misses its limit.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import tomli_w
from scipy.spatial import cKDTree

import judge
import silica

SIGMA, TEMPERATURE, DENSITY, CELLS = 3.405, 85 / 119.8, 0.02125, 10
"""Argon near its triple point: Å, ε, 1/Å³, and fcc cells along the box."""
NEIGHBOURS, ANGLE_EDGES = 5.0, np.linspace(0, 180, 37)
MODEL = "silica/sio2_3000_glass_0_1k_sample0.dat"


def run(command, config, folder, options, *arguments):
    """The frames that `mdopt COMMAND` writes, their box and the evaluations taken."""
    source, output = folder / f"{command}.toml", folder / f"{command}.h5md"
    source.write_text(tomli_w.dumps(config | {"seed": options.seed}))
    words = [command, source, "-o", output, "--threads", options.threads, "--quiet", *arguments]
    subprocess.run([sys.executable, "-m", "mdopt", *map(str, words)], check=True, stdout=sys.stderr)
    with h5py.File(output) as file:
        group = file["particles/trajectory"]
        return group["position/value"][()], group["box/edges/value"][-1], file["mdopt"].attrs["evaluations"]


def shares(degrees):
    return np.histogram(degrees, ANGLE_EDGES)[0] / len(degrees)


def distance(first, second):
    """L1, between two distributions: 0 if they are the same, and 2 if they have nothing in common."""
    return float(np.abs(first - second).sum())


def simulate_liquid(seed, frames=60):
    """Snapshots in Å of a Lennard-Jones liquid cut off at 2.5 σ, 0.75 τ apart."""
    sys.path.append(str(Path(__file__).parents[1] / "data"))
    from simulation import lennard_jones, quiet_lammps

    with quiet_lammps() as engine:
        engine.commands_string(lennard_jones(3, DENSITY * SIGMA**3, TEMPERATURE, CELLS, seed + 1))
        for _ in range(frames):
            engine.command("run 150")
            yield SIGMA * np.array(engine.gather_atoms("x", 1, 3)).reshape(-1, 3)


def neighbour_angles(positions, side):
    """The distribution of the angles at each atom between any two others within NEIGHBOURS of it."""
    tree = cKDTree(positions % side % side, boxsize=side)
    most = tree.query_ball_point(tree.data, NEIGHBOURS, return_length=True).max()
    lengths, others = (each[:, 1:] for each in tree.query(tree.data, most))
    arms = ((tree.data[others] - tree.data[:, None] + side / 2) % side - side / 2) / lengths[..., None]
    near, far = np.triu_indices(most - 1, 1)
    cosines = np.einsum("nid,njd->nij", arms, arms)[:, near, far][lengths[:, far] < NEIGHBOURS]
    return shares(np.degrees(np.arccos(cosines.clip(-1, 1))))


def liquid(folder, options):
    count, edges = 4 * CELLS**3, np.linspace(0, 15, 301)
    side = (count / DENSITY) ** (1 / 3)

    def mean_g(frames):
        curves = [judge.partials(each, side * np.eye(3), ["Ar"] * count, edges) for each in frames]
        return np.mean([each["Ar", "Ar"] for each in curves], axis=0)

    # The last five snapshots are kept out of the truth, to show what a perfect sample would score.
    *snapshots, a, b, c, d, e = simulate_liquid(options.seed, 65)
    g, angles = mean_g(snapshots), np.mean([neighbour_angles(each, side) for each in snapshots], axis=0)
    np.savetxt(folder / "g.dat", np.column_stack([(edges[1:] + edges[:-1]) / 2, g]))
    config = {"structure": {"composition": {"Ar": count}, "box": side}, "target": [{"file": "g.dat"}]}
    fitted, _, fit_cost = run("fit", config, folder, options)
    sampled, _, sample_cost = run("sample", config, folder, options, "--count", 5)

    def figures(label, frames, limits=(None, None)):
        misses = [distance(neighbour_angles(each, side), angles) for each in frames]
        rw = np.linalg.norm(mean_g(frames) - g) / np.linalg.norm(g - 1)
        return [
            (f"{label}: angles, best frame", min(misses), None),
            (f"{label}: angles, worst frame", max(misses), limits[0]),
            (f"{label}: Rw of the mean g(r)", rw, limits[1]),
        ]

    return [
        *figures("true snapshots", [a, b, c, d, e]),
        *figures("fit", fitted[-1:])[1:],
        ("fit: evaluations", fit_cost, None),
        *figures("sample", sampled, (0.015, 0.04)),
        ("sample: evaluations", sample_cost, None),
    ]


def read_model():
    """Positions, box and species of the melt-quenched model, in whose file type 1 is O."""
    from ase.io import read

    atoms = read(silica.DATA / MODEL, format="lammps-data", atom_style="charge", Z_of_type={1: 8, 2: 14})
    return atoms.positions, atoms.cell.array, np.array(atoms.get_chemical_symbols())


def glass(folder, options):
    truth, q = read_model(), np.arange(0.6, 30.01, 0.02)
    f = judge.structure_factor(*truth, q, {"Si": 0.41491, "O": 0.5803})
    np.savetxt(folder / "f.dat", np.column_stack([q, f]))
    composition = silica.CONFIG["structure"]["composition"]
    config = silica.CONFIG | {
        "structure": {"composition": composition, "box": truth[1].tolist()},
        "target": [silica.CONFIG["target"][0] | {"file": "f.dat"}],
        "fit": {"max_evaluations": options.evaluations},
    }
    fitted, box, _ = run("fit", config, folder, options)
    config |= {"structure": {"file": "fit.h5md"}, "fit": {"max_evaluations": 1}}
    sampled, _, _ = run("sample", config, folder, options, "--count", 1)
    species = np.repeat(list(composition), list(composition.values()))
    wanted = silica.shell(*truth, "O", "Si")[1]
    draws = np.random.default_rng(0).choice(wanted, (200, len(wanted)))
    floor = np.mean([distance(shares(each), shares(wanted)) for each in draws])

    def figures(label, *atoms):
        angles = silica.shell(*atoms, "O", "Si")[1]
        return [
            (f"{label}: % of Si four-fold", 100 * np.mean(silica.shell(*atoms, "Si", "O")[0] == 4), None),
            (f"{label}: Si–O–Si mean", angles.mean(), None),
            (f"{label}: Si–O–Si spread", angles.std(), None),
            (f"{label}: % of Si–O–Si below 120°", 100 * np.mean(angles < 120), None),
            (f"{label}: Si–O–Si distance", distance(shares(angles), shares(wanted)), None),
        ]

    return [
        *figures("model", *truth)[:-1],
        ("model: distance by counting alone", floor, None),
        *figures("fit", fitted[-1], box, species),
        *figures("sample", sampled[-1], box, species),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("system", choices=["liquid", "silica"])
    parser.add_argument("--evaluations", type=int, default=20_000, help="silica: the fit's budget")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    if options.system == "silica" and "MDOPT_TEST_DATA" not in os.environ:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        silica.conclude((liquid if options.system == "liquid" else glass)(Path(folder), options))


if __name__ == "__main__":
    main()
