"""A host's settings file, which holds JSON."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from gatepost.edited_file import EditedFile
from gatepost.errors import GatepostError
from gatepost.hosts.hooks import json_text
from gatepost.hosts.hooks.host import SettingsLayout


class SettingsFile(EditedFile):
    """A settings file as it was when it was read. One that is missing or blank holds an empty object."""

    def __init__(self, path: str, layout: SettingsLayout) -> None:
        super().__init__(path)
        self._layout = layout
        if not self._without_comments(self.text).strip():
            self.text = self._original = f"{self.text.rstrip()}\n{{}}\n".lstrip()
        if not isinstance(self.data, dict):
            raise self.refusal("it is not a JSON object")

    @property
    def data(self) -> Any:
        """What `text` holds now."""
        try:
            return json_text.read_json(self._without_comments(self.text))
        except ValueError as error:
            raise self.refusal(str(error)) from error

    def _without_comments(self, text: str) -> str:
        return json_text.without_comments(text) if self._layout.has_comments else text


def readable_settings(paths: Iterable[str], layout: SettingsLayout) -> Iterator[Any]:
    """What each of these files holds. One that cannot be read is skipped, as the hosts skip it."""
    for path in filter(os.path.exists, paths):
        with suppress(GatepostError, OSError):
            yield SettingsFile(path, layout).data
