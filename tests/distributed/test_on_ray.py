"""A gallery and an enrolment on a cluster of two nodes. One file, so that it is started once."""

import inspect
import itertools
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import ray

import facesig as fs
from cli_runner import run
from core import test_gallery as in_memory
from facesig.datasets.folders import named_photos
from facesig.distributed import ClusterError, LocalNode, ShardedGallery, actors, enrolling
from facesig.distributed.cluster import Cluster
from facesig.errors import GalleryError
from facesig.gallery.disk.locks import Lock
from facesig.workflows.enrolment import enrol as enrol_here
from galleries import assert_holds, enrol, name, signature, traces
from gallery import test_disk_interface as on_disk
from sharding import assert_same_as_one_gallery, assert_ties_survive_pruning
from watched_extractor import WatchedExtractor

pytestmark = pytest.mark.xdist_group("ray")

TWENTY = {n: name(n) for n in range(20)}


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
        with (
            LocalNode(cpus=1) as head,
            LocalNode(join=head.address, cpus=1) as second,
            Cluster(head.address) as claim,
        ):
            session = claim.session()
            yield SimpleNamespace(address=head.address, second=second, session=session)
            for user in list(session.users):  # the borrowed tests leave galleries open
                user.close()
    assert not ray.is_initialized()


@pytest.fixture
def gallery(cluster, folder):
    with ShardedGallery.open(folder, create=True, shards=3, address=cluster.address) as gallery:
        enrol(gallery, TWENTY)
        yield gallery


def in_actor(cluster, number, function):
    return ray.get(cluster.session.actors[number].__ray_call__.remote(lambda _: function()))


def node_of(cluster, number):
    return in_actor(cluster, number, lambda: ray.get_runtime_context().get_node_id())


def shard(folder, number):
    (path,) = folder.glob(f"shard-{number}.*")
    return path


def wait_until(condition):
    while not condition():
        time.sleep(0.02)


def test_every_answer_is_one_gallerys(cluster, folder, rng):
    with ShardedGallery.open(folder, create=True) as gallery:
        assert_same_as_one_gallery(gallery, rng, 4, lambda step: gallery.reshard(3 - step % 2))
        assert (gallery.shards, len(list(folder.glob("shard-*")))) == (2, 2)
    assert node_of(cluster, 0) != node_of(cluster, 1)


@pytest.mark.parametrize(
    "test",
    [
        partial(in_memory.test_filters_and_other_matchers_are_exact, matcher=None, share=0.3),
        in_memory.test_a_new_gallery,
        in_memory.test_a_refused_change_changes_nothing,
        in_memory.test_a_name_is_one_label_in_either_unicode_form,
        in_memory.test_identify_never_guesses,
        in_memory.test_thresholds_follow_a_relabelling,
        in_memory.test_k_may_be_a_narrow_integer,
        on_disk.test_people_are_ranked_once_however_many_photos_they_have,
        on_disk.test_a_batch_larger_than_a_piece,
        on_disk.test_ids_are_never_reused,
        on_disk.test_the_recipe_and_the_calibration_are_kept,
        on_disk.test_a_new_gallery_is_empty,
        on_disk.test_a_mistyped_path_is_not_created,
        partial(on_disk.test_what_is_no_gallery_is_left_alone, create=True),
        on_disk.test_it_pickles_as_its_path,
        on_disk.test_a_closed_gallery_says_so,
    ],
    ids=lambda test: getattr(test, "func", test).__name__,
)
def test_the_gallerys_own_tests_pass(cluster, folder, request, monkeypatch, test):
    numbers = itertools.count()

    def new():
        return new.open(folder.with_name(str(next(numbers))), create=True)

    new.open = partial(ShardedGallery.open, address=cluster.address)
    monkeypatch.setattr(fs, "Gallery", new)
    wanted = [n for n, p in inspect.signature(test).parameters.items() if p.default is p.empty]
    test(**{fixture: request.getfixturevalue(fixture) for fixture in wanted})


def test_many_probes_take_the_shards_in_turns(cluster, folder, rng):
    with ShardedGallery.open(folder, create=True, shards=3) as gallery:
        assert_ties_survive_pruning(gallery, rng)


def test_a_ray_that_the_program_started_is_left_alone(cluster, gallery, monkeypatch):
    monkeypatch.setattr("facesig.distributed.cluster._session", None)  # as if it were not ours
    with Cluster() as claim:
        assert claim.session() is not cluster.session
    assert ray.is_initialized()
    monkeypatch.undo()
    assert_holds(gallery, TWENTY)


def test_a_ray_task_can_be_given_the_gallery(gallery):
    @ray.remote
    def task(theirs):
        with theirs:
            return enrol(theirs, [21]).tolist()

    assert ray.get(task.remote(gallery)) == [21]
    assert_holds(gallery, TWENTY | {21: name(21)})


def test_clients_share_it_with_ray_or_without(gallery, folder, cluster, caplog):
    second, here = ShardedGallery.open(folder, shards=5), fs.Gallery.open(folder)
    assert "keeps its 3 shards" in caplog.text
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(enrol, (gallery, second, here), ([30, 31], [40, 41], [50, 51])))
    second.remove([30, 40, 50])
    second.close()
    assert not traces(folder, [30, 40, 50])
    assert sorted(gallery.ids[20:]) == [31, 41, 51]
    assert_holds(gallery, {n: name(n) for n in here.ids.tolist()})
    with pytest.raises(GalleryError, match="without shards"):
        ShardedGallery.open(shard(folder, 0))
    with pytest.raises(ClusterError, match="no second connection"):
        ShardedGallery.open(folder, address="127.0.0.1:1")


def test_an_actor_is_killed_during_a_search(gallery, folder, cluster):
    before, pid = gallery.search(signature(1), k=20), in_actor(cluster, 1, os.getpid)
    gate = str(shard(folder, 1) / "search.gate")

    def is_waiting():
        from facesig.gallery.disk import locks

        return any(os.path.samestat(os.fstat(f.fileno()), Path(gate).stat()) for f in locks._files)

    with ThreadPoolExecutor(1) as pool:
        with Lock(shard(folder, 1), "search").hold(alone=True):  # holds the search up there
            search = pool.submit(gallery.search, signature(1), k=20)
            wait_until(lambda: in_actor(cluster, 1, is_waiting))
            os.kill(pid, signal.SIGKILL)
        after = search.result()
    assert (after.ids.tolist(), after.scores.tobytes()) == (
        before.ids.tolist(),
        before.scores.tobytes(),
    )
    assert in_actor(cluster, 1, os.getpid) != pid


def test_an_actor_is_killed_after_it_has_written_an_add(gallery, folder, cluster):
    pid, own = in_actor(cluster, 1, os.getpid), fs.Gallery.open(shard(folder, 1))
    os.mkfifo(trap := shard(folder, 1) / "shard.json.new")  # it hangs there, before it answers
    with ThreadPoolExecutor(1) as pool:
        add = pool.submit(enrol, gallery, range(20, 29))
        wait_until(lambda: len(own) == 10)
        assert_holds(gallery, TWENTY)
        os.kill(pid, signal.SIGSTOP)
        trap.unlink()
        os.kill(pid, signal.SIGKILL)
        add.result()
    assert_holds(gallery, {n: name(n) for n in range(29)})


def test_a_shard_that_stays_away_is_an_error(gallery, folder, cluster, monkeypatch):
    path = shard(folder, 2)
    path.rename(aside := folder.with_name("aside"))
    for call in (partial(gallery.search, signature(0)), partial(gallery.remove, [0, 2])):
        with pytest.raises(GalleryError, match="is missing"):
            call()
    aside.rename(path)

    os.kill(in_actor(cluster, 2, os.getpid), signal.SIGSTOP)  # as a node that has lost its power
    with monkeypatch.context() as patch:
        patch.setattr(actors, "_SILENCE_LIMIT", 1)
        with pytest.raises(GalleryError, match=r"shard \d .* is away"):
            gallery.search(signature(0))
    assert_holds(gallery, TWENTY)


def test_enrolment_survives_a_worker_and_an_interruption(
    gallery, folder, data, tmp_path, monkeypatch
):
    monkeypatch.setattr(enrolling, "_PHOTOS_A_TASK", 4)
    people = tmp_path / "people"
    for person in ("s1", "s2", "s3"):
        shutil.copytree(data / "orl" / person, people / person)
    (people / "s2" / "broken.jpg").write_text("no photo")
    photos, plain = named_photos([people]), fs.Gallery()
    expected = list(enrol_here(plain, photos, fs.Extractor(device="cpu")))

    target = ShardedGallery.open(folder.with_name("enrolled"), create=True)
    extractor = WatchedExtractor(tmp_path)
    with closing(enrolling.enrol(target, photos, extractor)) as results:
        assert list(itertools.islice(results, 16)) == expected[:16]
    assert (tmp_path / "died").exists()
    logs = [log.read_text().split() for log in tmp_path.glob("*.log")]
    assert all(log.count("cold") == 1 for log in logs)
    assert any("warm" in log for log in logs)
    assert len(target) < len(plain)

    address = ray.get_runtime_context().gcs_address
    resumed = run(
        "enroll", target.path, people, "--ray", address, "--device", "cpu", "--format=json"
    )
    assert resumed.code == 0, resumed.err
    assert [row["id"] for row in resumed.rows] == [result.id for result in expected]
    assert {row["status"] for row in resumed.rows[:16]} <= {"unchanged", "skipped"}
    assert [c.tolist() for c in target.entries()] == [c.tolist() for c in plain.entries()]
    assert target.get(target.ids).features.tobytes() == plain.get(plain.ids).features.tobytes()

    named = run("identify", target.path, people / "s3" / "1.pgm", "--ray", address, "--format=json")
    assert [row["label"] for row in named.rows] == ["s3"]


@pytest.mark.parametrize(
    ("device", "expected"),
    [("auto", (3, 4, 1, "auto")), ("cuda", (3, 4, 1, "cuda")), ("cpu", (28, 1, 0, "cpu"))],
)
def test_workers_take_the_gpus_if_there_are_any(device, expected):
    extractor = SimpleNamespace(device=device, recipe=SimpleNamespace(uses_torch=True))
    nodes = [{"CPU": 4.0}, {"CPU": 8.0, "GPU": 2.0}, {"CPU": 16.0, "GPU": 1.0}]
    assert enrolling.plan(nodes, extractor) == expected


def test_a_node_goes_and_its_shards_move(gallery, cluster):
    """The last test, since it leaves one node."""
    assert node_of(cluster, 0) != node_of(cluster, 1)
    cluster.second.stop()
    assert_holds(gallery, TWENTY)
    assert node_of(cluster, 0) == node_of(cluster, 1) == node_of(cluster, 2)
