import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mdopt.errors import InputError, RunError
from mdopt.runs import claim
from mdopt.runs.claim import Claim, claim_output, live_holder
from mdopt.runs.record import read_record
from runs.small_fit import ENDLESS, fit, launch, mdopt, settings, until

OUTPUT, CLAIM = Path("small.h5md"), Path(".small.h5md.claim")


@pytest.fixture
def hurried(here, monkeypatch):
    monkeypatch.setattr(claim, "BEAT", 0.05)
    monkeypatch.setattr(claim, "SILENCE", 1.0)


def leave_claim(age=0.0, **facts):
    CLAIM.write_text(json.dumps({"token": "old", "host": "node7", "machine": "node7", "pid": 1} | facts))
    os.utime(CLAIM, (time.time() - age,) * 2)


def test_a_live_process_keeps_others_out_and_a_killed_one_does_not(here):
    def status():
        return json.loads(mdopt("status", OUTPUT, "--json").stdout)

    with launch("fit", "small.toml", *ENDLESS) as first:
        try:
            until(OUTPUT.exists)
            for flags in ([], ["--resume"], ["--overwrite"]):
                assert f"process {first.pid}" in fit(*flags, status=2).stderr
            until(lambda: status()["evaluations"] > 1)  # which only the claim can know
            assert status()["status"] == "running"
        finally:
            first.kill()
        until(lambda: status()["status"] == "interrupted")  # not yet reaped
        (here / ".small.h5md.0123abcd.tmp").write_text("half a write")
        fit("--resume", *settings(fit__max_evaluations=3))
    assert read_record(OUTPUT).status == "finished"
    assert not list(here.glob(".*"))


def test_a_link_to_the_output_is_the_output(here):
    Path("link.h5md").symlink_to(OUTPUT)
    with claim_output(OUTPUT):
        assert "being written" in fit("-o", "link.h5md", status=2).stderr


def test_a_reused_process_id_is_not_the_holder(here):
    leave_claim(machine=claim._machine(), pid=os.getpid(), birth="1")
    assert live_holder(OUTPUT) is None


def test_another_host_holds_the_claim_while_it_shows_life(hurried, monkeypatch):
    with claim_output(OUTPUT):
        monkeypatch.setattr(claim, "_machine", lambda: "another")
        monkeypatch.setattr(claim, "SILENCE", 30.0)
        with pytest.raises(InputError, match="being written"):
            Claim(OUTPUT).acquire()


@pytest.mark.parametrize("age", [3600, 0, -3600])
def test_a_silent_host_loses_its_claim_whatever_its_clock_says(hurried, age):
    leave_claim(age)
    with claim_output(OUTPUT):
        assert live_holder(OUTPUT).facts["pid"] == os.getpid()


def test_an_empty_claim_lapses(hurried):
    CLAIM.touch()
    with claim_output(OUTPUT):
        assert live_holder(OUTPUT).local


def test_a_holder_that_was_replaced_writes_no_more(here):
    with claim_output(OUTPUT) as ours:
        CLAIM.unlink()
        ours.confirm()  # a claim that was merely deleted is made again
        CLAIM.unlink()
        leave_claim()
        with pytest.raises(RunError, match="node7"):
            ours.confirm()
    assert CLAIM.exists()


def test_only_one_of_many_succeeds_a_dead_holder(here):
    gate = threading.Barrier(6)

    def contend(_):
        ours = Claim(OUTPUT)
        gate.wait()
        try:
            ours.acquire()
        except InputError:
            return None
        return ours

    with ThreadPoolExecutor(6) as pool:
        for _ in range(8):
            leave_claim(3600)
            (winner,) = filter(None, list(pool.map(contend, range(6))))
            winner.confirm()
            winner.release()
            assert not list(here.glob(".*"))
