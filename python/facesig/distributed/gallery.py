"""The gallery whose shards are held by Ray actors."""

from typing import Self

from facesig._arrays import as_number
from facesig._files import StrPath
from facesig.distributed.actors import RayWorkers
from facesig.distributed.cluster import Cluster
from facesig.gallery import Gallery
from facesig.gallery.folder import is_sharded
from facesig.gallery.sharded.store import ShardedStore, shard_count


class ShardedGallery(Gallery):
    """A `Gallery` on disk that is split over a Ray cluster, and gives the very same answers."""

    _store: ShardedStore

    def __init__(self) -> None:
        raise TypeError("a sharded gallery is kept in a folder: use ShardedGallery.open(path)")

    @classmethod
    def open(
        cls,
        path: StrPath,
        *,
        create: bool = False,
        shards: int | None = None,
        address: str | None = None,
        timeout: float | None = None,
    ) -> Self:
        """Open the sharded gallery in a folder, which every node must see at the same path.

        Args:
            path: the folder.
            create: make a new gallery if the folder is missing or empty.
            shards: how many a new gallery gets; by default 3. `reshard` changes an old one's.
            address: the cluster's "host:port", or "auto". By default it is the Ray that this
                process is connected to, or else one that is started here and ended by `close`.
            timeout: the most seconds that a change waits for its turn; by default, no limit.

        Raises:
            GalleryError: as for `Gallery.open`; or it has no shards, or one of them is away.
            ClusterError: Ray can't be started or reached.
        """
        limit = None if timeout is None else as_number(timeout, "timeout", low=0)
        count = None if shards is None else shard_count(shards)
        gallery, workers = cls.__new__(cls), RayWorkers(Cluster(address))
        try:
            if create or is_sharded(path):  # a wrong address must not leave a new folder behind
                workers.cluster.session()
            gallery._store = ShardedStore.open(
                path, limit, create=create, shards=count, workers=workers
            )
        except BaseException:
            workers.close()
            raise
        return gallery

    @property
    def shards(self) -> int:
        return self._store.shards

    def reshard(self, shards: int) -> None:
        """Change the number of shards, wholly or not at all. It needs room for a second copy.

        Searches go on meanwhile, other clients follow by themselves, and no answer changes.
        """
        self._store.reshard(shards)
