"""Isolated clusters and windows: the forward model, fits judged by their structure, speed and memory.

python benchmarks/open_boundaries.py [CASE ...]. `cdse` and `c60` read from MDOPT_TEST_DATA, `windows` needs LAMMPS,
`speed` needs DebyeCalculator, and `diffpy` a Python with diffpy.srreal, which DIFFPY_PYTHON names.
"""

import io
import logging
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ase.io
import numpy as np
from ase.build import molecule
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist, squareform

import mdopt

ROOT = Path(__file__).parents[1]
sys.path += [str(ROOT / "tests"), str(ROOT / "data")]
from boundaries import truth  # noqa: E402
from simulation import lennard_jones, simulated  # noqa: E402

DATA = Path(os.environ.get("MDOPT_TEST_DATA", "")).absolute() / "clusters"
PDF = {"kind": "G(r)", "convention": "pdfgui", "name": "t"}
R = np.arange(0.025, 20, 0.05)
CDSE = {"b_iso": {"Cd": 3.39, "Se": 1.45}, "delta2": 5.31, "q_min": 0.9, "q_max": 20, "q_damp": 0.06}
SRREAL = """
import sys
import numpy as np
from diffpy.srreal.pdfcalculator import DebyePDFCalculator
from diffpy.structure import loadStructure
atoms = loadStructure(sys.argv[1])
for atom in atoms:
    atom.Bisoequiv = {"Cd": 3.39, "Se": 1.45}[atom.element]
peer = DebyePDFCalculator(qmin=0.9, qmax=20, qdamp=0.06, delta2=5.31, rmax=20, rstep=0.025, debyeprecision=1e-9)
if sys.argv[2] != "default":
    peer.qstep = float(sys.argv[2])
np.savetxt(sys.stdout, peer(atoms)[1][1::2])
"""


def cluster(positions, species, target, refine_box=False, **sections):
    structure = {"positions": positions, "species": species, "periodic": False, "refine_box": refine_box}
    return mdopt.load(
        {"structure": structure, "target": [PDF | target], "compute": {"threads": 1}} | sections
    )


def curves(positions, species, **keys):
    """G(r) by exact count, and as a fit's loss sees it."""
    problem = cluster(positions, species, {"x": R, "y": np.sin(R)} | keys)
    at = problem.engine.start()
    return problem.assess(at).targets["t"].model, next(
        iter(problem.final_objective(at).estimates.values())
    ).model


def timed(task, *arguments):
    began = time.process_time()
    return task(*arguments), time.process_time() - began


def model():
    """Relative rms errors, by exact count and in the loss."""
    positions, species = truth.particle(7, ("Cd", "Se"))
    wanted = truth.pdf(positions, species, R, "xray", **CDSE, q_broad=0.03)
    errors = [
        f"{truth.error(each, wanted):.1e}"
        for each in curves(positions, species, radiation="xray", q_broad=0.03, **CDSE)
    ]
    print(f"{len(positions)} atoms with widths, X-rays, all pairs:", *errors)
    for radius, shake, q_min in (29.7, 0.0, 1.0), (29.7, 0.1, 0.3), (46, 0.1, 1.0):
        positions, species = truth.particle(radius, shake=shake)
        wanted = truth.sharp_pdf(positions, R, q_min, 25, 1e-4)
        errors = [
            f"{truth.error(each, wanted):.1e}" for each in curves(positions, species, q_min=q_min, q_max=25)
        ]
        print(
            f"{len(positions):,} atoms shaken by {shake}, q_min {q_min}, far pairs as a background:", *errors
        )


def diffpy():
    atoms = ase.io.read(DATA / "CdSe.xyz")
    ours = curves(atoms.positions, atoms.get_chemical_symbols(), radiation="xray", **CDSE)[0]
    for step in "default", "0.01", "0.001":
        command = [os.environ["DIFFPY_PYTHON"], "-W", "ignore", "-c", SRREAL, DATA / "CdSe.xyz", step]
        theirs = np.loadtxt(io.BytesIO(subprocess.check_output(command)))
        print(f"CdSe against DiffPy with the {step} step in Q: {truth.error(theirs, ours):.1e}")


def described(result, seconds):
    fitted = [f"{key} {value:.4g}" for key, value in result.assessment.targets["t"].fitted.items()]
    figures = ", ".join([f"Rw {result.rw['t']:.4f}", *fitted])
    return (
        f"{figures}; {result.evaluations} evaluations, {seconds:.0f} s; warnings {[*dict(result.warnings)]}"
    )


def cdse():
    atoms = ase.io.read(DATA / "CdSe.xyz")
    start, species = atoms.positions, atoms.get_chemical_symbols()
    target = CDSE | {"file": DATA / "CdSe.gr", "radiation": "xray", "range": [1, 20]}
    target |= dict.fromkeys(["b_iso", "delta2", "scale"], "fit")
    for sections in (
        {"restraint": [{"kind": "fixed", "species": ["Cd", "Se"]}]},
        *({"seed": seed} for seed in range(3)),
    ):
        result, seconds = timed(mdopt.fit, cluster(start, species, target, True, **sections))
        bonds, moves = (
            pdist(result.positions)[pdist(start) < 3],
            np.linalg.norm(result.positions - start, axis=1),
        )
        print(f"CdSe, {sections}: {described(result, seconds)}")
        print(
            f"  {truth.pieces(result.positions, 3)} piece; bonds {bonds.min():.3f} to {bonds.max():.3f}; "
            f"moves up to {moves.max():.3f}"
        )


def c60():
    cage = molecule("C60").positions
    target = {"file": DATA / "C60.gr", "radiation": "neutron", "range": [1.2, 8], "q_min": 0.68, "q_max": 22}
    for shake, seeds in (0.25 / 3**0.5, range(100, 102)), (0.25, range(300, 320)):
        for seed in seeds:
            start = cage + np.random.default_rng(seed).normal(0, shake, cage.shape)
            keys = target | {"scale": "fit"} | ({"b_iso": "fit"} if seed % 2 else {})
            result, seconds = timed(mdopt.fit, cluster(start, "C", keys))
            distances = pdist(result.positions)
            three = (squareform(distances < 1.85).sum(axis=1) == 3).sum()
            print(f"C60 shaken by {shake:.3f} along each axis: {three} three-fold, "
                  f"mean bond {distances[distances < 1.85].mean():.3f};",
                  described(result, seconds))  # fmt: skip


def window_g(points, side, edges):
    structure = {
        "positions": points,
        "box": [side] * points.shape[1],
        "periodic": False,
        "length_unit": "none",
    }
    target = {"name": "t", "low": edges[:-1], "high": edges[1:], "y": np.ones(len(edges) - 1)}
    problem = mdopt.load({"structure": structure, "target": [target]})
    return problem.assess(problem.engine.start()).targets["t"].model


def windows():
    """Lennard-Jones liquids, in units of σ, each cut into windows."""
    for dimensions, density, cells, cuts in (2, 0.7, 100, 5), (3, 0.84, 20, 3):
        with simulated(
            lennard_jones(dimensions, density, 1.0, cells) + "write_dump all custom {output} id type x y z"
        ) as dump:
            atoms = ase.io.read(dump, format="lammps-dump-text")
        whole, side = atoms.cell[0, 0], atoms.cell[0, 0] / cuts
        points, edges = atoms.positions[:, :dimensions] % whole, np.arange(0, side / 2, 0.05)
        wanted, corners = (
            truth.periodic_g(points, whole, edges),
            side * np.array([*np.ndindex(*[cuts] * dimensions)]),
        )
        pictures = [each[((each >= 0) & (each < side)).all(axis=1)] for each in points - corners[:, None]]
        found = np.array([window_g(each, side, edges) for each in pictures])
        pairs = np.mean([np.histogram(pdist(each), edges)[0] for each in pictures], axis=0)
        full = pairs > 10
        z = (found / np.maximum(wanted, 1e-9) - 1)[:, full] * pairs[full] ** 0.5
        print(
            f"{dimensions}D, {len(pictures)} windows of {len(pictures[0])} of {len(points):,}: "
            f"rms error {np.sqrt((z**2).mean()):.2f} "
            f"of the counting noise, "
            f"{np.sqrt((z.mean(axis=0) ** 2).mean() * len(z)):.2f} of that of their mean; "
            f"bias in the outer half {(found.mean(axis=0) - wanted)[len(wanted) // 2 :].mean():+.4f}"
        )
        structure = {"composition": {"A": round(density * side**dimensions)}, "box": [side] * dimensions}
        target = {"name": "t", "low": edges[:-1], "high": edges[1:], "y": wanted}
        config = {"structure": structure | {"periodic": False, "length_unit": "none"}, "target": [target]}
        result, seconds = timed(mdopt.fit, mdopt.load(config))
        layers, noise = truth.layers(
            result.positions, np.full(dimensions, side), np.array([0, 0.05, 0.25, 0.5, 1, 1.5, 2])
        )
        closest = KDTree(points, boxsize=whole).query(points, 2)[0][:, 1].min()
        print(
            f"  fit: {described(result, seconds)}; closest pair {result.closest_pair:.3f}, the liquid's {closest:.3f}"
        )
        print(f"  density from the walls inwards {layers.round(2)}, with the noise {noise.round(2)}")


def speed():
    """CPU seconds on one thread, interleaved. Both have Q from 1 to 30, r to 20 in steps of 0.01, and B = 0.3."""
    import torch
    from debyecalculator import DebyeCalculator

    torch.set_num_threads(1)
    keys = {"radiation": "xray", "q_min": 1, "q_max": 30, "q_damp": 0.04, "b_iso": 0.3, "scale": "fit"}
    positions, species = truth.particle(12)
    for step in 0.05, 0.005:  # its default is coarser still, and aliases the pairs beyond 20 Å
        r, theirs = DebyeCalculator(device="cpu", qstep=step).gr(ase.Atoms(species, positions))
        problem = cluster(positions, species, keys | {"x": r[1:], "y": theirs[1:]})
        found = problem.assess(problem.engine.start()).targets["t"]
        print(
            f"{len(positions)} atoms, its step in Q {step}: Rw {found.rw:.1e}, scale {found.fitted['scale']:.4f}"
        )

    positions, species = truth.particle(29.7)
    peer, atoms = DebyeCalculator(device="cpu"), ase.Atoms(species, positions)
    for label, more in ("by default", {}), ("with a force from every pair", {"r_max": 100}):
        ours = cluster(positions, species, keys | more | {"x": r[1:], "y": theirs[1:]}).value_and_grad
        first = timed(ours, positions)[1]
        theirs_s, ours_s = np.transpose(
            [[timed(peer.gr, atoms)[1], timed(ours, positions)[1]] for _ in range(5)]
        )
        print(
            f"{len(positions):,} atoms, {label}: its G(r) {np.median(theirs_s):.2f} s, ours with the gradient "
            f"{np.median(ours_s):.3f} s (the first {first:.2f}): {np.median(theirs_s / ours_s):.1f} times"
        )


def memory():
    """Of a whole `mdopt fit`, through all its stages."""
    with tempfile.TemporaryDirectory() as folder:
        positions, _ = truth.particle(137.8, shake=0.07)
        np.save(f"{folder}/start.npy", positions)
        r = R[R < 17.3]
        small = truth.particle(15, shake=0.07)
        np.savetxt(f"{folder}/g.dat", np.column_stack([R, curves(*small, q_min=1, q_max=25)[0]])[: len(r)])
        Path(folder, "fit.toml").write_text(
            '[structure]\nfile = "start.npy"\nperiodic = false\ntypes = { X = "Ni" }\n[[target]]\nfile = "g.dat"\n'
            'kind = "G(r)"\nconvention = "pdfgui"\nq_min = 1\nq_max = 25\nr_max = 20\nscale = "fit"\n'
            "[fit]\nmax_evaluations = 25\n"
        )
        subprocess.run([sys.executable, "-m", "mdopt", "fit", "fit.toml", "--quiet"], cwd=folder, check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{len(positions):,} atoms with pairs to 20 Å: {used.ru_maxrss * 1024 / 1e9:.2f} GB at the peak, "
        f"{sum(used[:2]):.0f} s"
    )


if __name__ == "__main__":
    logging.disable(logging.INFO)
    for case in sys.argv[1:] or ["memory", "model", "diffpy", "cdse", "c60", "windows", "speed"]:
        globals()[case]()
