"""The classes of file actions, such as `Delete(@disposable)`. What they know is loaded on first use."""

from __future__ import annotations

from gatepost.actions import Action, Delete, Dynamic, FileAction, Read, Unknown, Write
from gatepost.paths.sensitive import is_secret
from gatepost.paths.workspace import fold
from gatepost.rules.call import Call
from gatepost.rules.matching import CERTAIN, Match, maybe
from gatepost.rules.reach import in_reach
from gatepost.scratch import SANDBOX_FOLDER
from gatepost.text import brief

_NOT_KNOWN = maybe("the path is not known in advance")


class Disposable:
    """`Delete(@disposable)`."""

    kinds = (Delete,)

    def certainly(self, action: Action, call: Call) -> bool:
        if type(action) is not Delete or type(action.path) is not str:
            return False
        from gatepost.rules.disposable import is_disposable

        return call.remember((self, action), lambda: is_disposable(action, call))

    def possibly(self, action: Action, call: Call) -> Match | None:
        if isinstance(action, Unknown):
            return maybe(action.why)
        if isinstance(action, Delete) and isinstance(action.path, Dynamic):
            return _NOT_KNOWN
        return CERTAIN if self.certainly(action, call) else None


class Scratch:
    """`Edit(@scratch)`. As an allow it covers reading such a file too, and as a deny or an ask, deleting it."""

    kinds = (Read, Write)

    def certainly(self, action: Action, call: Call) -> bool:
        if not isinstance(action, Read | Write) or type(action.path) is not str or action.tree:
            return False
        return call.workspace.contains(action.path) and _is_scratch(action.path, call)

    def possibly(self, action: Action, call: Call) -> Match | None:
        if isinstance(action, Unknown):
            return maybe(action.why)
        if not isinstance(action, Write | Delete):
            return None
        if isinstance(action.path, Dynamic):
            return _NOT_KNOWN
        if _is_scratch(action.path, call):
            return CERTAIN
        why = action.tree and in_reach(action, call, lambda path: _is_scratch(path, call), bound_counts=True)
        return maybe(why) if why else None


class Toolchain:
    """`Read(@toolchain)`. As a deny or an ask it also covers changes, as any `Read` rule does."""

    kinds = (Read,)

    def certainly(self, action: Action, call: Call) -> bool:
        if type(action) is not Read or type(action.path) is not str or not _is_software(action.path, call):
            return False
        return not _is_secret(action.given) and not (
            action.tree and in_reach(action, call, lambda path: not _is_software(path, call), bound_counts=True)
        )

    def possibly(self, action: Action, call: Call) -> Match | None:
        if isinstance(action, Unknown):
            return maybe(action.why)
        if not isinstance(action, FileAction):
            named = next((m for m in getattr(action, "mentions", ()) if _is_software(m.path, call)), None)
            return named and maybe(f"it names `{brief(call.workspace.relative(named.given))}`")
        if isinstance(action.path, Dynamic):
            return _NOT_KNOWN
        if _is_software(action.path, call):
            return CERTAIN
        why = action.tree and in_reach(action, call, lambda path: _is_software(path, call), bound_counts=True)
        return maybe(why) if why else None


def _is_secret(path: str) -> bool:
    return is_secret(fold(path))


def _is_scratch(path: str, call: Call) -> bool:
    from gatepost.rules.disposable import is_temporary

    return is_temporary(path, (), call) and not _is_secret(path) and f"/{SANDBOX_FOLDER}" not in fold(path)


def _is_software(path: str, call: Call) -> bool:
    from gatepost.paths.generated import is_installed_software

    return is_installed_software(path, call.workspace.home) and not _is_secret(path)
