"""HOOMD-blue's GSD, through the gsd package. Its box is centred on the origin, with tilts as ratios."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import gsd.hoomd
import numpy as np

from mdopt.errors import InputError, RunError
from mdopt.io.frame import Frame, Request
from mdopt.io.geometry import in_space, upright
from mdopt.io.limits import check_particles, check_species
from mdopt.io.species import check_words
from mdopt.model.structure import Structure

_UNIT = "mdopt/length_unit"


def _matrix(box: np.ndarray) -> np.ndarray:
    a, b, c, xy, xz, yz = np.asarray(box, np.float64)
    return np.array([[a, 0, 0], [xy * b, b, 0], [xz * c, yz * c, c]])


def read(request: Request) -> Iterator[Frame]:
    with gsd.hoomd.open(str(request.path)) as frames:
        for index in request.select(len(frames)):
            for loaded in (0, index):  # gsd allocates a default for every property, in both frames
                if frames.file.chunk_exists(loaded, "particles/N"):
                    check_particles(int(frames.file.read_chunk(loaded, "particles/N")[0]), request.path, 300)
            snapshot = frames[index]
            particles, box = snapshot.particles, _matrix(snapshot.configuration.box)
            check_species(len(particles.types), request.path)
            if (
                particles.typeid.shape != (len(particles.position),)
                or (particles.typeid >= len(particles.types)).any()
            ):
                raise InputError(
                    f"{request.path}: the type ids do not match the list of types. Write it again."
                )
            size = 2 if snapshot.configuration.dimensions == 2 or box[2, 2] == 0 else 3
            yield Frame(
                np.ascontiguousarray((particles.position + particles.image @ box)[:, :size]),
                box[:size, :size],
                (tuple(particles.types), particles.typeid.astype(np.int32)),
                unit=snapshot.log[_UNIT].tobytes().decode() if _UNIT in snapshot.log else "none",
                origin=-box[:size, :size].sum(axis=0) / 2,
            )


def write(structure: Structure, path: Path) -> bytes:
    """Positions are wrapped into the box, in single precision, and image flags say where they were."""
    check_words(structure.names, path, "[ -~]+")
    box, rotation = upright(structure.box)
    middle = box.sum(axis=0) / 2 * structure.space.is_open  # no image can stand in for an open structure
    positions, box = in_space(structure.positions @ rotation - middle, box)
    (a, _, _), (xy, b, _), (xz, yz, c) = box
    snapshot = gsd.hoomd.Frame()
    snapshot.configuration.box = np.array([a, b, c, xy / b, xz / (c or 1), yz / (c or 1)], np.float32)
    snapshot.configuration.dimensions = structure.dimensions
    images = np.floor(positions @ np.linalg.pinv(box) + 0.5)
    particles = snapshot.particles
    particles.N, particles.types, particles.typeid = structure.count, list(structure.names), structure.types
    particles.position, particles.image = positions - images @ box, images.astype(np.int32)
    if not structure.unit_assumed:
        snapshot.log[_UNIT] = np.frombuffer(structure.length_unit.encode(), np.uint8)
    try:
        # gsd needs a real file.
        with tempfile.TemporaryDirectory(".tmp", f".{path.name}.", path.parent) as folder:
            with gsd.hoomd.open(f"{folder}/frame.gsd", "w") as file:
                file.append(snapshot)
            return Path(folder, "frame.gsd").read_bytes()
    except OSError as error:
        raise RunError(
            f"{path}: cannot be written: {error.strerror}. Check the folder and its free space."
        ) from error
