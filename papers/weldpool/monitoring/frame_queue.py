"""A queue that decodes frames in a background thread while earlier frames are analyzed."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from common.data.samples import get_thread_count
from papers.weldpool.monitoring.sources import STREAM_BACK, Frame, Source, SourceEvent

BATCH_SIZE = 32
POLL_SECONDS = 0.05
# Streams arrive in bursts, above all on opening, and a burst does not mean that the analysis is too slow.
MAX_LATENCY_SECONDS = 0.5
WARMUP_SECONDS = 3.0
MAX_LIVE_QUEUE_LENGTH = 2000


class QueueEntry(NamedTuple):
    arrival_time: float
    item: Frame | SourceEvent


class FrameQueue:
    """An iterable of frame batches and source events.

    A file is decoded only as fast as it is consumed. A live source drops frames that have waited too long.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.batch_size = 2 * get_thread_count() if source.is_live else BATCH_SIZE
        self.pending: deque[QueueEntry] = deque()
        self.first_frame_time: float | None = None
        self.condition = threading.Condition()
        # A signal handler sets this flag, so setting it must not need the lock.
        self.is_stopped = False
        self.is_exhausted = False
        self.error: Exception | None = None

    def __iter__(self) -> Iterator[list[Frame] | SourceEvent]:
        reader = threading.Thread(target=self._read_source, daemon=True)
        reader.start()
        min_batch_size = 1 if self.source.is_live else BATCH_SIZE // 2
        is_last_batch = False
        try:
            while not (self.is_stopped or is_last_batch):
                with self.condition:
                    self.condition.wait_for(
                        lambda: len(self.pending) >= min_batch_size or self.is_exhausted, POLL_SECONDS
                    )
                    items = self._pop_batch()
                    is_last_batch = self.is_exhausted and not self.pending
                    self.condition.notify()
                for item_type, item_group in groupby(items, type):
                    group_items: list[Any] = list(item_group)
                    if item_type is Frame:
                        yield group_items
                    else:
                        yield from group_items
        finally:
            self.is_stopped = True
            reader.join(1)
        if self.error:
            raise self.error

    def _pop_batch(self) -> list[Frame | SourceEvent]:
        """Remove and return up to `batch_size` items. Drop stale frames that another frame follows."""
        items: list[Frame | SourceEvent] = []
        while self.pending and len(items) < self.batch_size:
            arrival_time, item = self.pending.popleft()
            is_superseded = (
                isinstance(item, Frame) and self.pending and isinstance(self.pending[0].item, Frame)
            )
            if not (is_superseded and self._is_stale(arrival_time)):
                items.append(item)
        return items

    def _is_stale(self, arrival_time: float) -> bool:
        """Return whether a live frame has waited over `MAX_LATENCY_SECONDS`, after the warm-up."""
        now = time.monotonic()
        is_warmed_up = (
            self.source.is_live
            and self.first_frame_time is not None
            and now - self.first_frame_time > WARMUP_SECONDS
        )
        return is_warmed_up and now - arrival_time > MAX_LATENCY_SECONDS

    def _read_source(self) -> None:
        """Append the source's items to `pending`. This runs in the background thread."""
        capacity = MAX_LIVE_QUEUE_LENGTH if self.source.is_live else BATCH_SIZE
        try:
            for item in self.source:
                with self.condition:
                    while len(self.pending) >= capacity and not self.is_stopped:
                        self.condition.wait(POLL_SECONDS)
                    if self.is_stopped:
                        return
                    now = time.monotonic()
                    if isinstance(item, SourceEvent) and item.kind == STREAM_BACK:
                        self.first_frame_time = None
                    else:
                        self.first_frame_time = self.first_frame_time or now
                    self.pending.append(QueueEntry(now, item))
                    self.condition.notify()
        except Exception as error:  # `__iter__` raises it in the consumer's thread.
            self.error = error
        finally:
            with self.condition:
                self.is_exhausted = True
                self.condition.notify()
