"""The examples that ship with mdopt: a config in configs/ each, and the files in data/ that it names."""

import re
import shlex
from pathlib import Path

from mdopt.errors import InputError
from mdopt.io.atomic import write_atomically

_DATA = "../data/"


def _root() -> Path:
    """Beside the package: `mdopt_examples` when installed from a wheel, and otherwise the checkout."""
    beside = Path(__file__).resolve().parents[2]
    return beside if (beside / "kernels" / "mdopt_kernels").is_dir() else beside / "mdopt_examples"


def descriptions() -> dict[str, str]:
    """Each example's name, with the first line of its config."""
    configs = sorted((_root() / "configs").glob("*.toml"))
    return {config.stem: config.read_text("utf-8").splitlines()[0].lstrip("# ") for config in configs}


def command_for(config: Path) -> str:
    """What to type to run a copied example: the command that its description quotes, or else a fit."""
    quoted = re.search(r"`(mdopt [^`]+)`", descriptions()[config.stem])
    return f"{quoted[1] if quoted else 'mdopt fit'} {shlex.quote(str(config))}"


def copy(name: str, folder: Path) -> Path:
    """Write the example into `folder`, unless that would change a file there. Returns its config."""
    if name not in descriptions():
        raise InputError(f"there is no example {name!r}. Choose from {', '.join(descriptions())}.")
    text = (_root() / "configs" / f"{name}.toml").read_text("utf-8")
    files = {each: (_root() / "data" / each).read_bytes() for each in re.findall(rf'"{_DATA}([^":]+)', text)}
    files[f"{name}.toml"] = text.replace(_DATA, "").encode()
    try:
        for each, content in files.items():
            if (folder / each).exists() and (folder / each).read_bytes() != content:
                raise InputError(f"{folder / each} exists and is not the example's. Choose another folder.")
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}. Choose another folder.") from None
    for each, content in files.items():
        write_atomically(folder / each, content)
    return folder / f"{name}.toml"
