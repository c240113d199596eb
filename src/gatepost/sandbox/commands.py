"""One command's confinement: worked out when it starts, and used again to explain its failure."""

from __future__ import annotations

from gatepost.confinement import Confinement
from gatepost.engine.confining import confinement
from gatepost.policies.policy import Policy
from gatepost.rules.call import Call
from gatepost.sandbox.failures import explain_failure
from gatepost.sandbox.search import remembering_search


class ConfinedCall:
    """What a sandbox needs to know of an allowed call. `session` is the id that it shares with the calls around it."""

    def __init__(self, policy: Policy, call: Call, session: str, judged_paths: frozenset[str] | None = None) -> None:
        self._policy, self._call, self._session, self._judged_paths = policy, call, session, judged_paths
        self._latest: Confinement | None = None

    def confinement(self) -> Confinement:
        """What the sandbox must enforce, as the disk is now."""
        with remembering_search() as search:
            self._latest = confinement(self._policy, self._call, search, self._session, self._judged_paths)
        return self._latest

    def explain_failure(self, status: int, output: str) -> str:
        """Why the command failed on the sandbox. Empty if it did not, or was not confined."""
        return explain_failure(status, output, self._latest, self._call.cwd) if self._latest else ""
