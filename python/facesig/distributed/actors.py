"""Holds each shard in a Ray actor, and replaces an actor that dies."""

import pickle
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from facesig import _core
from facesig.distributed.cluster import Cluster, Session
from facesig.gallery.sharded.store import MOST_SHARDS
from facesig.gallery.sharded.workers import Caller, Job, LocalWorkers, ShardAwayError

_MANY_PROBES = 32  # for fewer, taking turns costs more in calls than it saves in scoring
_TRIES = 4  # actors that one call may use up for one shard
_SILENCE_LIMIT = 30  # seconds without a heartbeat; while those come, a call may take any time
_INLINE = 100_000  # bytes: Ray sends less with the call itself, and more through its object store

_actors_lock = threading.Lock()


class Shard:
    """The actor. It keeps nothing but open files, so a new one is as good as the old."""

    def __init__(self, threads: int) -> None:
        self._workers, self._threads = LocalWorkers(), threads

    def run(self, method: str, common: bytes, job: Job) -> tuple[Any, Any]:
        """Give a result and None, or None and an error, which Ray would wrap and print."""
        try:
            _core.set_threads(self._threads)
            return self._workers.call(method, pickle.loads(common), [job])[0], None
        except Exception as error:
            return None, error

    def release(self, gallery: Path) -> None:
        self._workers.release(gallery)

    @ray.method(concurrency_group="heartbeat")
    def heartbeat(self, folder: Path) -> bool:
        return folder.exists()  # so that storage that hangs is noticed too


_Actor = ray.remote(  # type: ignore[call-overload]
    num_cpus=0,  # a shard is idle between calls, and must not keep enrolment from its CPUs
    max_concurrency=8,  # searches go on beside an add, a check or a compaction
    concurrency_groups={"heartbeat": 1},
    enable_task_events=False,
    # Threads that spin while they wait would take CPUs from the node's other shards.
    runtime_env={"env_vars": {"OMP_WAIT_POLICY": "passive"}},
)(Shard)


@dataclass
class _Call:
    job: Job
    actor: Any = None
    answer: Any = None
    heartbeat: Any = None
    tries: int = 0
    silence: int = 0  # counted in waits, since the clock also runs while we are suspended

    def away(self, why: str) -> ShardAwayError:
        place = self.job[0]
        return ShardAwayError(f"shard {place.number} of the gallery {place.gallery} is away: {why}")


class RayWorkers:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._used: set[Path] = set()

    def call(self, method: str, common: tuple[Any, ...], jobs: Sequence[Job]) -> list[Any]:
        return self.caller(method, common)(jobs) if jobs else []

    def caller(self, method: str, common: tuple[Any, ...]) -> Caller:
        session, shared = self.cluster.session(), pickle.dumps(common, pickle.HIGHEST_PROTOCOL)
        if method != "read" or len(shared) > _INLINE:  # what may go through our node's store
            _require_cluster(session)
        sent = ray.put(shared) if len(shared) > _INLINE else shared
        return partial(self._run, session, method, sent)

    def _run(self, session: Session, method: str, sent: Any, jobs: Sequence[Job]) -> list[Any]:
        self._used.add(jobs[0][0].gallery)

        def send(call: _Call) -> None:
            if call.job[0].number not in session.actors:
                _require_cluster(session)
            call.actor = _actor(session, call.job[0].number)
            call.answer = call.actor.run.remote(method, sent, call.job)
            call.heartbeat, call.silence, call.tries = None, 0, call.tries + 1

        calls = [_Call(job) for job in jobs]
        for call in calls:
            send(call)
        outcomes: dict[int, tuple[Any, Any]] = {}
        while waiting := {at: call for at, call in enumerate(calls) if at not in outcomes}:
            answers = [call.answer for call in waiting.values()]
            ready = set(ray.wait(answers, num_returns=len(answers), timeout=1)[0])
            for at, call in waiting.items():
                if call.answer not in ready:
                    _check_heartbeat(session, call)
                    continue
                try:
                    outcomes[at] = ray.get(call.answer)
                except RayError as error:
                    _drop_actor(session, call)
                    if call.tries == _TRIES:
                        last = str(error).strip().rpartition("\n")[2]
                        raise call.away(f"{_TRIES} actors in a row failed: {last}") from error
                    send(call)
        results, errors = zip(*(outcomes[at] for at in range(len(calls))), strict=True)
        if failure := next(filter(None, errors), None):
            raise failure
        return list(results)

    def width(self, probes: int) -> int:
        return self.cluster.session().nodes if probes >= _MANY_PROBES else MOST_SHARDS

    def close(self) -> None:
        if (session := self.cluster.joined()) and session.connected:
            for actor in list(session.actors.values()):
                for gallery in self._used:
                    actor.release.remote(gallery)
        self.cluster.close()


def _actor(session: Session, number: int) -> Any:
    """Give a shard's actor. Every client picks the same node for it, and so shares its memory."""
    with _actors_lock:
        if number not in session.actors:
            nodes = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
            nodes = [node for node in nodes if node["Resources"].get("CPU")] or nodes
            node = sorted(nodes, key=lambda node: node["NodeID"])[number % len(nodes)]
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            create = _Actor.options(scheduling_strategy=there).remote
            session.actors[number] = create(max(int(node["Resources"].get("CPU", 0)), 1))
            session.nodes = len(nodes)
        return session.actors[number]


def _check_heartbeat(session: Session, call: _Call) -> None:
    if call.heartbeat is None or ray.wait([call.heartbeat], timeout=0)[0]:
        call.heartbeat, call.silence = call.actor.heartbeat.remote(call.job[0].folder), 0
    call.silence += 1
    if call.silence > 1:
        _require_cluster(session)
    if call.silence > _SILENCE_LIMIT:
        _drop_actor(session, call)
        raise call.away(f"its node or its storage has not answered for {_SILENCE_LIMIT} s")


def _require_cluster(session: Session) -> None:
    if not session.answers():
        session.abandon()
        raise ShardAwayError(
            f"the shards are away: the Ray cluster at {session.head}, or this machine's node of "
            "it, no longer answers"
        )


def _drop_actor(session: Session, call: _Call) -> None:
    _require_cluster(session)
    with _actors_lock:
        if session.actors.get(number := call.job[0].number) is call.actor:
            del session.actors[number]
    ray.kill(call.actor)
