"""Tells the waiting calls and pages of a process about changes in the store, from one thread for them all."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from gatepost.engine.grants import Grant

GRANTS_TOPIC = "grants"
"""The topic under which changes to grants are reported. A request's topic is its id."""
_EVERY_TOPIC = None

Notify: TypeAlias = Callable[[str | None], None]
"""Takes the topic that changed, or None if any may have."""
GrantsListener: TypeAlias = Callable[[list[Grant]], object]


class Watchers:
    """Who listens for which changes. A change to one request costs the same however many others are watched."""

    def __init__(
        self, listen: Callable[[Notify, Callable[[], bool]], None], read_grants: Callable[[], Sequence[Grant]]
    ) -> None:
        self._listen, self._read_grants = listen, read_grants
        self._lock = threading.Lock()
        self._by_topic: dict[str | None, dict[Hashable, Callable[[], object]]] = {}
        self._for_grants: dict[Hashable, tuple[str, str, GrantsListener]] = {}
        self._listening = False

    @contextmanager
    def watch(self, changed: Callable[[], object], topics: Collection[str] | None) -> Iterator[None]:
        key, watched = object(), {_EVERY_TOPIC} if topics is None else set(topics)
        with self._lock:
            for topic in watched:
                self._by_topic.setdefault(topic, {})[key] = changed
            if not self._listening:
                threading.Thread(target=self._listen, args=(self._notify, self._wanted), daemon=True).start()
            self._listening = True
        try:
            yield
        finally:
            with self._lock:
                for topic in watched:
                    del self._by_topic[topic][key]
                    if not self._by_topic[topic]:
                        del self._by_topic[topic]

    @contextmanager
    def watch_grants(self, listener: GrantsListener, project: str, session: str) -> Iterator[None]:
        """Inside a `watch`, give `listener` the grants that hold in one place, after each change to any grant."""
        key = object()
        with self._lock:
            self._for_grants[key] = project, session, listener
        try:
            yield
        finally:
            with self._lock:
                del self._for_grants[key]

    def _wanted(self) -> bool:
        """Whether the listening thread must go on. If not, the next watcher starts another."""
        with self._lock:
            self._listening = bool(self._by_topic)
            return self._listening

    def _notify(self, topic: str | None) -> None:
        with self._lock:  # The lock ensures that nobody is called after their watch has ended.
            for watched in self._by_topic if topic is None else (topic, _EVERY_TOPIC):
                for changed in self._by_topic.get(watched, {}).values():
                    changed()
        if topic == GRANTS_TOPIC:
            try:
                self._hand_out_grants()
            except Exception:  # Watchers are woken, so that they meet the error themselves.
                self._notify(None)

    def _hand_out_grants(self) -> None:
        """Read the grants once for all listeners, so that a call which they do not cover need not be woken."""
        with self._lock:
            listeners = list(self._for_grants.values())
        by_place = defaultdict(list)
        for grant in self._read_grants() if listeners else ():
            by_place[grant.project, grant.session].append(grant)
        for project, session, listener in listeners:
            if grants := [*by_place["", ""], *by_place[project, ""], *by_place[project, session]]:
                listener(grants)
