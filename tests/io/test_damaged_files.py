"""Whatever is done to a text file, its parser gives a sound result or a message of its own."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import SAMPLES, read_sample

from mdopt.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

WORDS = [
    "",
    "0",
    "-1",
    "nan",
    "1e308",
    "1e-320",
    "9" * 20,
    "²",
    "٣",
    "x",
    '"',
    ",",
    ";",
    "#",
    "\n",
    " ",
    "\0",
    "1,5",
]


def survives(path, content):
    path.write_bytes(content)
    try:
        read_sample(path)
    except InputError as error:
        assert path.name in str(error) and " cannot be read as " not in str(error)


@pytest.mark.parametrize("name", SAMPLES)
def test_the_samples_themselves_are_read(tmp_path, name):
    for sample in SAMPLES[name]:
        (tmp_path / name).write_text(sample)
        read_sample(tmp_path / name)


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_edits_at_random(tmp_path_factory, name, data):
    pieces = re.split(r"([\s,;:=]+)", data.draw(st.sampled_from(SAMPLES[name])))
    for _ in range(data.draw(st.integers(1, 3))):
        pieces[data.draw(st.integers(0, len(pieces) - 1))] = data.draw(st.sampled_from(WORDS + pieces[:9]))
    end = data.draw(st.none() | st.integers(0, len(pieces)))
    survives(tmp_path_factory.getbasetemp() / name, "".join(pieces[:end]).encode())


# What fuzzing found, cut down to the cause.
FINDINGS = [
    ("atoms.data", "\n1 a1oms\n1 at\n5\n#N/A0 1 5 fcv0"),
    ("atoms.rmc6f", "Cell: 5 6 7 1e308 1e308 1e308\nAtoms:\n1 O 0 0 0\n"),
    ("atoms.rmc6f", "Cell: 5 6 7 90 90 90\nAtoms:\n1 O 1e308 0 0\n"),
]


@pytest.mark.parametrize(("name", "content"), FINDINGS)
def test_findings(tmp_path, name, content):
    survives(tmp_path / name, content.encode())


@pytest.mark.parametrize("name", SAMPLES)
def test_long_runs_of_one_character_do_not_hang(tmp_path, name):
    """Fuzzing found a banner of # that a pattern took for ever to rule out."""
    first, _, rest = SAMPLES[name][0].partition("\n")
    for unit in ("#", "# ", " ", '"', "\\", "1", "1.", "-", "=", "a", "a ", "A ", ",", "(", "[", ":", "@"):
        for text in (f"{unit * 200}!\n{first}\n{rest}", f"{first}\n{unit * 200}!\n{rest}"):
            survives(tmp_path / name, text.encode())
