"""Sharded parameters over real processes. Ranks are slow to start, so only ADAM_ALL_FAULTS=1 tries every pair."""

import ipaddress
import os
import re
import time
from contextlib import closing, suppress
from types import SimpleNamespace

import psutil
import pytest

from adam_conformance.runner.gate import Gate
from adam_conformance.runner.options import Options
from zoo.training import all_pairs
from zoo.training.registry import without_covering
from zoo.training.unruly_ranks import Exits, Hangs

PAIRS = {name: pair for name, pair in all_pairs().items() if "ranks" in pair.keywords}
USUAL = ("PlainMoments", "LeavesAtEmptyGroup", "OffsetFromOwnLength")
SIDES = (
    [(name, side) for name in PAIRS for side in ("broken", "twin")]
    if os.environ.get("ADAM_ALL_FAULTS")
    else [(name, "broken") for name in USUAL]
)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def survivors(processes):
    """A killed process takes a moment to go."""
    deadline = time.monotonic() + 5
    while (alive := list(filter(is_alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return alive


def watched(implementation, *clauses, **keywords):
    """The checks of these clauses on two ranks, with the gate's processes and the addresses on which they listen."""
    earlier = set(psutil.Process().children(recursive=True))
    with without_covering(), closing(Gate(implementation, Options(dtypes=["float32"], ranks=2, **keywords))) as gate:
        results = [gate.run(id) for id in gate.ids if id.split("/")[1] in clauses]
        started = set(psutil.Process().children(recursive=True)) - earlier
        sockets = [each for process in filter(is_alive, started) for each in process.net_connections("tcp")]
    listening = [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]
    return SimpleNamespace(results=results, started=started, listening=listening, left=survivors(started))


@pytest.fixture(scope="module")
def torch_run():
    return watched("torch", "sharding", "resume")


@pytest.mark.parametrize(("name", "side"), SIDES)
def test_pair(name, side):
    if side == "broken":
        PAIRS[name].assert_found()
    else:
        PAIRS[name].assert_twin_passes()


def test_torch_passes(torch_run):
    assert {result.clause for result in torch_run.results} == {"sharding", "resume"}
    assert [f"{result.id}: {result.message}" for result in torch_run.results if result.status != "passed"] == []


def test_the_ranks_listen_on_loopback_only(torch_run):
    assert torch_run.listening
    assert [ip for ip in torch_run.listening if not ipaddress.ip_address(ip).is_loopback] == []


def test_no_process_outlives_the_gate(torch_run):
    assert len(torch_run.started) > 2
    assert torch_run.left == []


@pytest.mark.parametrize(
    ("optimizer", "keywords", "words"),
    [(Exits, {}, r"rank 1 .*status 7"), (Hangs, {"timeout": 3}, "rank 1 timed out after 3 s")],
    ids=["exits", "hangs"],
)
def test_a_lost_rank_is_named(optimizer, keywords, words):
    run = watched(optimizer, "update", **keywords)
    failures = [result.message for result in run.results if result.status == "failed"]
    assert failures
    assert [message for message in failures if not re.search(words, message)] == []
    assert run.left == []
