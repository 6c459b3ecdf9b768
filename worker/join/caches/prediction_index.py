"""Keeps the prediction cache up to date with the predictions topic."""

import time
from collections.abc import Callable
from pathlib import Path

from worker.join.caches.files import topic_file
from worker.join.caches.prediction_cache import LAYOUT, PredictionCache
from worker.kafka.interface import Cluster, Records

_RECORDS_AT_ONCE = 10_000
_BUSY_SECONDS = 0.5
_PRUNE_SECONDS = 3600


class PredictionIndex:
    """The prediction cache and its reader. `arrived` is given each batch."""

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        folder: Path,
        arrived: Callable[[Records], None],
    ) -> None:
        self._cluster, self._topic, self._arrived = cluster, topic, arrived
        path = topic_file(folder, "predictions", LAYOUT, cluster, topic)
        starts = cluster.starts(topic)
        self.cache = PredictionCache(path)
        try:
            self.cache.prune(starts)
            # Predictions that expired unread only mean that their tickets cannot be found.
            self.reader = cluster.reader(topic, starts | self.cache.positions, lambda gap: None)
        except BaseException:
            self.cache.close()
            raise
        self._prune_at = time.monotonic() + _PRUNE_SECONDS
        self.behind = True
        self._busy_until = 0.0

    @property
    def busy(self) -> bool:
        """Whether predictions have just come by the thousand."""
        return time.monotonic() < self._busy_until

    def follow(self, timeout: float = 0) -> None:
        records = self.reader.poll(_RECORDS_AT_ONCE, timeout)
        self.cache.add(records, self.reader.positions())
        self._arrived(records)
        self.behind = len(records) > _RECORDS_AT_ONCE // 10
        if self.behind:
            self._busy_until = time.monotonic() + _BUSY_SECONDS
        if time.monotonic() > self._prune_at:
            self.cache.prune(self._cluster.starts(self._topic))
            self._prune_at = time.monotonic() + _PRUNE_SECONDS

    def catch_up(self, heartbeat: Callable[[], None]) -> None:
        """Take in every prediction published so far."""
        ends = self._cluster.ends(self._topic)
        while any(at < ends.get(p, 0) for p, at in self.reader.positions().items()):
            heartbeat()
            self.follow(0.1)

    def close(self) -> None:
        self.reader.close()
        self.cache.close()
