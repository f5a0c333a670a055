"""Write the files in this folder with the real programs. Needs `lmp` and `gmx`."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

os.chdir(Path(__file__).parent)
NAMES = "element Si O"


def run(commands, truth):
    """Run LAMMPS, and keep each atom's type and unwrapped position, in order of id, as a bare table."""
    commands += f"write_dump all custom {truth} type xu yu zu modify sort id header no format float %.10g\n"
    subprocess.run(["lmp", "-log", "none", "-screen", "none"], input=commands, text=True, check=True)


run(
    f"""
units metal
atom_style charge
atom_modify sort 10 2.0
region box prism -1 8 2 12 -3 8 2.5 -1.5 -2
create_box 2 box
create_atoms 1 random 6 1 NULL overlap 2.5
create_atoms 2 random 12 2 NULL overlap 2.5
mass 1 28.0855
mass 2 15.999
set type 1 charge 2
set type 2 charge -1
pair_style lj/cut 4.4
pair_coeff * * 0.02 2.3
velocity all create 3000 1
fix move all nve
compute rdf all rdf 11 1 2 2 2
fix rdf all ave/time 500 1 500 c_rdf[*] file rdf.lammps mode vector
dump 1 all custom 1000 unwrapped.dump id type mass xu yu zu
dump 2 all atom 1000 scaled.dump
dump_modify 2 image yes units yes time yes
dump 3 all custom 1000 images.dump type element id x y z ix iy iz
dump_modify 3 {NAMES}
dump 4 all custom 1000 scaled_unwrapped.dump id type xsu ysu zsu
dump 5 all xyz 1000 lammps.xyz
dump_modify 5 {NAMES} sort id
run 1000
write_data charge.data
""",
    "truth.txt",
)

run(
    """
dimension 2
lattice hex 0.8
region box block 0 4 0 2 -0.5 0.5
create_box 1 box
create_atoms 1 box
mass 1 1
pair_style lj/cut 2
pair_coeff * * 1 1
velocity all create 2 1
fix move all nve
fix flat all enforce2d
run 200
write_dump all atom flat.dump modify image yes
write_data flat.data
""",
    "flat_truth.txt",
)

# GROMACS: a triclinic box of ions and water, and its g(r)
generator = np.random.default_rng(1)
atoms = [("NA", "NA")] * 10 + [("CL", "CL")] * 10 + [("SOL", name) for name in ("OW", "HW1", "HW2")] * 10
with tempfile.TemporaryDirectory() as folder:
    rows = [
        f"{k + 1:5}{residue:5}{name:>5}{k + 1:5}" + "".join(f"{x:8.3f}" for x in generator.uniform(0, 2, 3))
        for k, (residue, name) in enumerate(atoms)
    ]
    Path(folder, "start.gro").write_text("\n".join(["brine", str(len(atoms)), *rows, "2 2 2\n"]))
    for arguments in (
        "editconf -f start.gro -o brine.gro -bt triclinic -box 2 2.2 2.4 -angles 80 100 70 -noc",
        "editconf -f brine.gro -o brine.pdb",
        "rdf -f brine.gro -s brine.gro -ref all -sel all -bin 0.05 -rmax 0.8 -o rdf.xvg",
    ):
        subprocess.run(["gmx", "-quiet", *arguments.split()], cwd=folder, check=True, capture_output=True)
    for name in ("brine.gro", "brine.pdb", "rdf.xvg"):
        lines = Path(folder, name).read_text().splitlines(keepends=True)
        Path(name).write_text("".join(line for line in lines if not (line.startswith("#") and "/" in line)))
