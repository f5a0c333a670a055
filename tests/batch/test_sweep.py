import csv
import io
import shlex
from pathlib import Path

import pytest

from mdopt.batch import pool
from mdopt.batch.resources import sbatch_options
from mdopt.batch.standing import Standing
from mdopt.batch.sweep import Sweep
from mdopt.batch.tables import as_csv
from mdopt.config.reading import read_config
from mdopt.errors import InputError
from runs.small_fit import CONFIG, mdopt


def sweep(text):
    Path("small.toml").write_text(f"{CONFIG}[sweep]\n{text}\n")
    return Sweep(Path("small.toml"), [])


def names(text):
    return [run.name for run in sweep(text).runs]


def test_every_combination_is_a_run_whose_name_stays_as_the_sweep_grows(here):
    small = sweep('seed = [1, 2]\n"structure.box" = [21.0, 22.5]')
    assert [run.name for run in small.runs] == [f"box={box}_seed={n}" for n in (1, 2) for box in (21.0, 22.5)]
    config = small.config(small.runs[3])
    assert (config.seed, config.structure.box) == (2, 22.5)
    assert {run.name for run in small.runs} < set(names("structure.box = [20, 22.5, 21.0]\nseed = [3, 2, 1]"))
    assert names("") == ["small"]


def test_awkward_values_get_distinct_names_that_are_safe_as_files(here):
    long = "x" * 300
    found = names(
        f'"target.0.name" = ["../a b", "../a/b", "$(é)", "", "{long}1", "{long}2", ".", [1, 2], {{ a = 1 }}]'
    )
    assert len(set(found)) == 9
    assert all(shlex.quote(name) == name and "/" not in name and len(name) < 100 for name in found)
    assert names('"target.0.weight" = [1]\n"target.1.weight" = [2]') == [
        "target.0.weight=1_target.1.weight=2"
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("seed = 3", "Give a list"),
        ("seed = []", "Give a list"),
        ("seed = [1, 1]", "more than once"),
        ("sead = [1, 2]", "`seed`"),
        ('"target.4.weight" = [1]', "list of 1"),
        ('"output.file" = ["a", "b"]', "whole batch"),
        ('"target.0.file" = ["gone.dat"]', "gone.dat"),
        ("\n".join(f"{key} = {list(range(1000))}" for key in "abc"), "1,000,000,000 runs"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_sweep_is_refused_before_anything_is_written(here, text, words):
    Path("small.toml").write_text(f"{CONFIG}[sweep]\n{text}\n")
    assert words in mdopt("batch", "small.toml", "-o", "out", status=2).stderr
    assert not Path("out").exists()


def test_a_dry_run_shows_the_runs_and_the_quoted_resources(here):
    with Path("small.toml").open("a") as file:
        file.write(
            '[slurm]\ntime = "2h"\ncpus = 4\nmemory = "8 GB"\ngpus = 1\n'
            'comment = "a; $(b)"\nexclusive = true\n'
        )
    lines = mdopt("batch", "small.toml", "-o", "out", "--slurm", "--dry-run", "--jobs", 1).stdout.splitlines()
    assert [line.split()[:2] for line in lines[:2]] == [["1", "seed=1"], ["2", "seed=2"]]
    wanted = [
        "time=120",
        "cpus-per-task=4",
        "mem=8G",
        "gpus-per-node=1",
        "comment='a; $(b)'",
        "exclusive",
        "array=0-1%1",
    ]
    assert {f"#SBATCH --{option}" for option in wanted} <= set(lines)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("limit", "minutes"),
    [("10min", 10), ("90s", 2), (45, 45), ("30:00", 30), ("02:00:00", 120), ("1-12", 2160)],
)
def test_time_limits(limit, minutes):
    assert sbatch_options({"time": limit})["time"] == minutes


@pytest.mark.parametrize(
    "section",
    [
        {"account": "a\ntouch b"},
        {"a\ntouch b": 1},
        {"wrap": "b"},
        {"nodes": 2},
        {"time": "soon"},
        {"cpus": "4; b"},
        {"cpus": 2, "cpus-per-gpu": 2},
    ],
)
def test_options_that_would_break_the_script_are_refused(section):
    with pytest.raises(InputError, match="slurm"):
        sbatch_options(section)


@pytest.mark.parametrize(
    ("cards", "threads", "jobs", "runs", "slots"),
    [
        ([], None, None, 20, [(1, None)] * 8),
        ([], None, None, 2, [(4, None)] * 2),
        ([], None, 3, 20, [(2, None)] * 3),
        ([], None, 100, 20, [(1, None)] * 8),
        ([], 4, 3, 20, [(None, None)] * 2),
        (["2", "5"], None, None, 20, [(4, "2"), (4, "5")]),
        (["2", "5"], None, 4, 20, [(2, "2"), (2, "5")] * 2),
    ],
)
def test_eight_cores_and_the_cards_are_shared_out(monkeypatch, cards, threads, jobs, runs, slots):
    monkeypatch.setattr(pool, "available_threads", lambda: 8)
    monkeypatch.setattr(pool, "visible_cards", lambda: cards)
    config = argon("compute.device=cuda", *[f"compute.threads={threads}"] * bool(threads))
    assert pool.share_out([config] * runs, jobs) == [pool.Slot(*each) for each in slots]


def argon(*overrides):
    return read_config(Path(__file__).parents[2] / "configs" / "argon.toml", overrides)


def test_runs_that_are_too_small_for_a_card_share_the_cores(monkeypatch):
    monkeypatch.setattr(pool, "available_threads", lambda: 4)
    monkeypatch.setattr(pool, "visible_cards", lambda: ["0"])
    small = [argon(f"seed={seed}") for seed in range(4)]
    assert pool.share_out([*small, argon("target.0.file=missing.dat")], None) == [pool.Slot(1, None)] * 4
    assert pool.share_out([*small, argon("structure.composition.Ar=30000")], None) == [pool.Slot(4, "0")]


def test_text_stays_text_and_numbers_stay_numbers_in_a_spreadsheet():
    values = ["=1+1", "+a", "-b", "@c", " =d", "007", "3-4", "1e5", "plain", 'é, "x"\ny', -1.5, [1, 2]]
    data = as_csv([Standing("run", values={"=key": value}) for value in values])
    cells = [row["'=key"] for row in csv.DictReader(io.StringIO(data.decode("utf-8-sig")))]
    assert cells == [f"'{value}" for value in values[:8]] + ["plain", 'é, "x"\ny', "-1.5", "[1, 2]"]
