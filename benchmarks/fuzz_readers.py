"""Fuzz one of the text parsers, guided by coverage: `python benchmarks/fuzz_readers.py atoms.xyz 600 FOLDER`.

Needs `pip install atheris`. Any input must give a sound result or a message written for it. An exception
(even one that a reader's last resort turned into a message), a NumPy warning, or two seconds of work is a
finding: one input for each is kept in FOLDER, and the run goes on. The exit status is 1 if there were any.
"""

import argparse
import logging
import os
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "io"))
from samples import SAMPLES, read_sample

TOKENS = [
    "nan",
    "inf",
    "1e308",
    "-1e308",
    "1e-320",
    "99999999999",
    "0",
    "²",
    "٣",
    "\ufeff",
    "−",
    '""',
    "#N/A",
    "\r",
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parser", choices=SAMPLES)
    parser.add_argument("seconds", type=float)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()

    corpus = options.folder / f"corpus-{options.parser}"
    corpus.mkdir(parents=True, exist_ok=True)
    path = Path(tempfile.mkdtemp(dir=options.folder), options.parser)
    logging.disable()
    with atheris.instrument_imports(include=["mdopt"]):  # each parser is imported by the first file it reads
        from mdopt.errors import InputError

        for index, sample in enumerate(SAMPLES[options.parser]):
            (corpus / f"seed{index}").write_text(sample)
            path.write_text(sample)
            read_sample(path)
    words = {*TOKENS, *" ".join(SAMPLES[options.parser]).split()}
    dictionary = path.with_name("dictionary")
    dictionary.write_text(
        "".join('"' + "".join(f"\\x{byte:02x}" for byte in word.encode()) + '"\n' for word in words)
    )
    warnings.simplefilter("error", RuntimeWarning)
    warnings.simplefilter("error", UserWarning)

    findings, runs, results = set(), 0, 0
    wall, cpu = time.monotonic(), time.process_time()

    def record(what, data):
        if what not in findings:
            findings.add(what)
            kept = options.folder / f"finding{len(findings)}-{options.parser}"
            kept.write_bytes(data)
            print(f"finding: {what}: {kept}", flush=True)

    def run(data):
        nonlocal runs, results
        path.write_bytes(data)
        start = time.process_time()
        try:
            read_sample(path)
            results += 1
        except Exception as error:
            unplanned = isinstance(error, InputError) and " cannot be read as " in str(error)
            if unplanned or not isinstance(error, InputError):
                cause = error.__cause__ if unplanned else error
                place = [
                    frame
                    for frame in traceback.extract_tb(cause.__traceback__)
                    if "site-packages" not in frame.filename
                ][-1]
                record(f"{type(cause).__name__} at {Path(place.filename).name}:{place.lineno}", data)
        if time.process_time() - start > 2:
            record("slow", data)
        runs += 1
        if time.monotonic() - wall > options.seconds:
            print(
                f"{options.parser}: {runs:,} inputs, {results:,} read, {len(findings)} findings, "
                f"{time.monotonic() - wall:.0f} s wall, {time.process_time() - cpu:.0f} s CPU",
                flush=True,
            )
            os._exit(bool(findings))  # libFuzzer never returns

    flags = [f"-dict={dictionary}", f"-artifact_prefix={options.folder}/", "-max_len=2048", "-verbosity=0"]
    flags.append("-mutate_depth=2")  # deeper piles of changes seldom get past a file's header
    atheris.Setup([sys.argv[0], str(corpus), *flags], run)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
