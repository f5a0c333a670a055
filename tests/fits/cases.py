"""Problems written to disk as a user would, and SciPy's count of the result."""

import json
import math

import h5py
import numpy as np
from scipy.spatial import KDTree

import mdopt

SKEW = np.array([[1, 0, 0], [0.4, 1, 0], [-0.3, 0.2, 1]])


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {toml(each)}" for key, each in value.items()) + " }"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def write_config(folder, **sections):
    sections.setdefault("compute", {"device": "cpu"})
    (folder / "fit.toml").write_text("".join(f"{key} = {toml(each)}\n" for key, each in sections.items()))
    return folder / "fit.toml"


def load(folder, **sections):
    return mdopt.load(write_config(folder, **sections))


def write_start(folder, positions, box, name="start.h5", **more):
    """Gives the [structure] section."""
    with h5py.File(folder / name, "w") as file:
        for key, value in {"positions": positions, "box": box, **more}.items():
            file[key] = np.array(value, "S") if key == "species" else value
    return {"file": name}


def write_table(folder, edges, y, name="table.dat", error=None, **keys):
    """Gives a [[target]] section."""
    np.savetxt(folder / name, np.column_stack([edges[:-1], edges[1:], y, y if error is None else error]))
    return {
        "file": name,
        "columns": {"low": 1, "high": 2, "y": 3} | ({} if error is None else {"error": 4}),
    } | keys


def uniform(count, side, seed=0, dimensions=3):
    return side * np.random.default_rng(seed).random((count, dimensions))


def exact_pairs(positions, side, edges, others=None, weights=None):
    """Unordered pairs within `positions`, or all those between them and `others`."""
    first, second = (
        KDTree(each % side % side, boxsize=side)
        for each in (positions, positions if others is None else others)
    )
    return np.diff(first.count_neighbors(second, edges, weights=(weights, weights))) / (
        2 if others is None else 1
    )


def shares(edges, side, dimensions=3):
    return np.diff(math.pi * edges**2 if dimensions == 2 else 4 / 3 * math.pi * edges**3) / side**dimensions


def exact_g(positions, side, edges, others=None):
    pairs = math.comb(len(positions), 2) if others is None else len(positions) * len(others)
    return exact_pairs(positions, side, edges, others) / (pairs * shares(edges, side, positions.shape[1]))


def closest(positions, side, others=None):
    tree = KDTree(positions % side % side, boxsize=side)
    return tree.query(tree.data, 2)[0][:, 1].min() if others is None else tree.query(others % side)[0].min()


def rw(model, reference):
    return np.linalg.norm(model - reference) / np.linalg.norm(reference - 1)


def power_law(edges, scale=5.0, slope=1.8):
    """The bin averages of ξ(r) = (r / scale)^−slope."""
    return 3 * scale**slope / (3 - slope) * np.diff(edges ** (3 - slope)) / np.diff(edges**3)
