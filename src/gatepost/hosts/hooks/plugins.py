"""The plugin that runs the hook in a host that has no hooks of its own. It lies beside the settings that it reads."""

from __future__ import annotations

import os
from contextlib import suppress

from gatepost.edited_file import EditedFile
from gatepost.hosts.hooks.host import SettingsLayout


def install(layout: SettingsLayout, settings_path: str) -> bool:
    """Whether it had to be written."""
    if not layout.plugin:
        return False
    file = EditedFile(_path(settings_path))
    file.text = EditedFile(layout.plugin).text
    return file.save()


def uninstall(layout: SettingsLayout, settings_path: str) -> None:
    if layout.plugin:
        with suppress(FileNotFoundError):
            os.unlink(_path(settings_path))


def is_intact(layout: SettingsLayout, settings_path: str) -> bool:
    return not layout.plugin or EditedFile(_path(settings_path)).text == EditedFile(layout.plugin).text


def _path(settings_path: str) -> str:
    return f"{os.path.splitext(settings_path)[0]}.js"
