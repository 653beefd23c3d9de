"""Enrols photos whose faces are extracted on Ray Data."""

import logging
import os
import pickle
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import ray
import ray.data
from ray.data.exceptions import ExecutionTimeoutError

from facesig import _core
from facesig.datasets.folders import NamedPhoto
from facesig.distributed.cluster import Cluster
from facesig.distributed.errors import ClusterError
from facesig.errors import FacesigError
from facesig.gallery import Gallery
from facesig.recipes import Extractor, Photo
from facesig.workflows import enrolment
from facesig.workflows.photos.extraction import extract_cached

_PHOTOS_A_TASK = 32  # a GPU's batch, and the most work that is repeated if a worker dies
_NO_USAGE = "RAY_DATA_USAGE_DISABLED"
_STALL = 600  # seconds; Ray Data would retry a photo that kills its worker for ever


def enrol(
    gallery: Gallery,
    photos: Sequence[NamedPhoto | tuple[str, Path]],
    extractor: Extractor,
    *,
    address: str | None = None,
    **options: Any,
) -> Generator[enrolment.Enrolment, None, None]:
    """Do as `facesig.workflows.enrolment.enrol`, with a worker for each GPU, or else each CPU.

    Workers only read photos, and this process alone writes, so retried work is never added twice.
    No face goes into the signature cache: `forget` could not reach another node's.
    """
    refuse_one_gpu(extractor.device)
    with Cluster(address) as cluster:
        extract = partial(_extract, cluster, extractor)
        yield from enrolment.enrol(gallery, photos, extractor, extract=extract, **options)


def refuse_one_gpu(device: str) -> None:
    if device.startswith("cuda:"):
        raise ValueError(
            f"Ray chooses each worker's GPU, so the device can't be {device!r}: "
            "use 'auto', which takes all of the cluster's GPUs"
        )


class Reader:
    """A worker. It loads the models at its first photo, and keeps them."""

    def __init__(self, extractor: Extractor, device: str, threads: int) -> None:
        self._extractor, self._threads = extractor, threads
        extractor.device = device

    def __call__(self, batch: Any) -> dict[str, list[Any]]:
        _core.set_threads(self._threads)
        paths = [Path(os.fsdecode(path)) for path in batch["path"].to_pylist()]
        found: list[Photo] | Exception
        try:
            # The driver has just read them all, so this is no fault of the photos.
            if not any(path.parent.exists() for path in paths):
                raise ClusterError(f"a node of the cluster can't see {paths[0].parent}")
            found = list(extract_cached(self._extractor, paths, cache=None))
        except (FacesigError, ValueError) as error:  # Ray would wrap it in a page of traceback
            found = error
        return {"first": [batch["number"][0].as_py()], "photos": [pickle.dumps(found)]}


def _extract(
    cluster: Cluster, extractor: Extractor, paths: Sequence[Path]
) -> Generator[Photo, None, None]:
    if not paths:
        return
    cluster.session()
    done = 0
    with _quiet():
        batches = _dataset(extractor, paths).iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        )
        try:
            for row in (row for batch in batches for row in batch.to_pylist()):
                if row["first"] != done:  # a face must never get its neighbour's name
                    raise ClusterError("Ray Data gave the photos back in another order")
                if isinstance(found := pickle.loads(row["photos"]), Exception):
                    raise found
                for photo in found:
                    yield photo._replace(path=paths[done])
                    done += 1
        except (ray.exceptions.RayError, ExecutionTimeoutError) as error:
            reason = str(error).strip().rpartition("\n")[2]
            raise ClusterError(f"Ray's workers failed at {paths[done]}: {reason}") from error


def _dataset(extractor: Extractor, paths: Sequence[Path]) -> Any:
    tasks = -(-len(paths) // _PHOTOS_A_TASK)
    alive = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
    nodes = [node["Resources"] for node in alive]
    workers, cpus, gpus, device = plan(nodes, extractor)
    workers = min(workers, tasks)
    rows = [{"number": n, "path": os.fsencode(path.absolute())} for n, path in enumerate(paths)]
    dataset = ray.data.from_items(rows, override_num_blocks=tasks)
    dataset.context.execution_options.preserve_order = True  # so ids are as in a plain run
    dataset.context.execution_no_progress_timeout_s = _STALL
    dataset.context.enable_progress_bars = False
    dataset.context.print_on_execution_start = False
    return dataset.map_batches(
        Reader,
        fn_constructor_args=(extractor, device, cpus),
        # It runs with fewer if other jobs hold some of the CPUs.
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers),
        batch_size=None,
        batch_format="pyarrow",
        num_cpus=cpus,
        num_gpus=gpus,
    )


def plan(nodes: Sequence[dict[str, float]], extractor: Extractor) -> tuple[int, int, int, str]:
    """Give the number of workers for nodes' resources, and each one's CPUs, GPUs and device."""
    wanted = extractor.device in ("auto", "cuda")
    with_gpus = [node for node in nodes if min(node.get("GPU", 0), node.get("CPU", 0)) >= 1]
    if wanted and extractor.recipe.uses_torch and with_gpus:
        # A GPU needs several CPUs to decode and detect for it.
        cpus = max(1, min(int(node["CPU"] // node["GPU"]) for node in with_gpus))
        workers = sum(int(min(node["GPU"], node["CPU"] // cpus)) for node in with_gpus)
        return workers, cpus, 1, extractor.device
    if not (workers := sum(int(node.get("CPU", 0)) for node in nodes)):
        raise ClusterError("the Ray cluster offers no CPU to read photos with")
    return workers, 1, 0, extractor.device


@contextmanager
def _quiet() -> Iterator[None]:
    """Stop Ray Data's progress logs, and its requests to a Prometheus server."""
    logger = logging.getLogger("ray.data")
    with ExitStack() as stack:
        if _NO_USAGE not in os.environ:
            os.environ[_NO_USAGE] = "1"
            stack.callback(os.environ.pop, _NO_USAGE, None)
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        yield
