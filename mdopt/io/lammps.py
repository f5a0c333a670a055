"""What LAMMPS data files and dumps share."""

from dataclasses import dataclass, field

import numpy as np

from mdopt.errors import InputError
from mdopt.io.frame import Frame
from mdopt.io.lines import Lines
from mdopt.io.species import index_species
from mdopt.model.structure import Column

UNITS = {"real": "Angstrom", "metal": "Angstrom", "lj": "none", "nano": "nm", "micro": "um"}
UNITS |= {"si": "m", "cgs": "cm", "electron": "bohr"}


@dataclass
class Header:
    box: np.ndarray = field(default_factory=lambda: np.full((3, 3), np.nan))
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))
    unit: str | None = None
    boundaries: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)


def as_frame(
    lines: Lines,
    header: Header,
    positions: np.ndarray,
    labels: np.ndarray,
    ids: np.ndarray | None,
    flat: bool,
    others: dict[str, np.ndarray] | None = None,
) -> Frame:
    """Atoms in order of id, in 2D if the file says so (`flat`) or looks it."""
    others = others or {}
    if ids is not None and ids.any():  # all 0 under `atom_modify id no`
        order = np.argsort(ids, kind="stable")
        if (repeated := np.diff(ids[order]) == 0).any():
            raise InputError(
                f"{lines.path}: atom id {ids[order][1:][repeated][0]:.0f} occurs twice. Renumber the atoms."
            )
        positions, labels = positions[order], labels[order] if len(labels) else labels
        others = {name: values[order] for name, values in others.items()}
    box = header.box
    if len(positions) and not flat and not box[2, :2].any():
        # LAMMPS records no dimension. A 2D run has every z at 0, in a box about one particle thick around it.
        spacing = np.sqrt(abs(np.linalg.det(box[:2, :2])) / len(positions))
        around = -box[2, 2] < header.origin[2] < 0 and box[2, 2] < 2.01 * max(spacing, 0.5)
        flat = bool(around and np.abs(positions[:, 2]).max() < 1e-5 * box[2, 2])
    dimensions = 2 if flat else 3
    return Frame(
        np.ascontiguousarray(positions[:, :dimensions]),
        box[:dimensions, :dimensions],
        index_species(labels, lines.path) if len(labels) else None,
        unit=header.unit,
        periodic=set(header.boundaries[:dimensions]) <= {"pp"},
        atomistic=True,
        origin=header.origin[:dimensions],
        columns={name: Column(values) for name, values in others.items()},
    )
