"""A permission gate for AI agents: every tool call is allowed, put to a person, or denied, with an audit trail."""

TYPE_CHECKING = False  # The resident's client loads this file, and `typing` takes half as long as Python's start.
if TYPE_CHECKING:
    from typing import Any

    from gatepost.agent import create_agent
    from gatepost.audit import default_redactor
    from gatepost.confinement import SandboxError
    from gatepost.engine.safety import path_safety_handler
    from gatepost.errors import AuthorityError, GatepostError, PolicyError, UsageError
    from gatepost.gate import Gate
    from gatepost.hosts.frameworks.bridge import Interrupted
    from gatepost.inbox import Desk, Inbox
    from gatepost.policies.approvers import Approvers
    from gatepost.policies.callbacks import (
        compose_policies,
        composite_handler,
        mode_handler,
        rule_based_handler,
    )
    from gatepost.policies.layers import permission_file_policy
    from gatepost.policies.policy import PermissionPolicy, Request, policy, strict_policy
    from gatepost.rules.limits import Limit
    from gatepost.rules.rule import Rule, bash_command, file_path
    from gatepost.session.approvals import Approval, ApprovalRequest
    from gatepost.session.results import Result
    from gatepost.session.sessions import Session, SyncSession
    from gatepost.session.terminal import terminal_approver
    from gatepost.session.tree import SessionBusy
    from gatepost.tools.decorator import tool
    from gatepost.tools.spec import Tool, ToolContext, ToolError
    from gatepost.verdicts import AddRules, Allow, Ask, Cause, Deny, Finding, RemoveRules, Verdict

# Each name is loaded only when it is used.
_HOMES = {
    "agent": "create_agent",
    "audit": "default_redactor",
    "confinement": "SandboxError",
    "errors": "AuthorityError GatepostError PolicyError UsageError",
    "gate": "Gate",
    "hosts.frameworks.bridge": "Interrupted",
    "inbox": "Desk Inbox",
    "engine.safety": "path_safety_handler",
    "policies.approvers": "Approvers",
    "policies.callbacks": "compose_policies composite_handler mode_handler rule_based_handler",
    "policies.layers": "permission_file_policy",
    "policies.policy": "PermissionPolicy Request policy strict_policy",
    "rules.limits": "Limit",
    "rules.rule": "Rule bash_command file_path",
    "session.approvals": "Approval ApprovalRequest",
    "session.tree": "SessionBusy",
    "session.results": "Result",
    "session.sessions": "Session SyncSession",
    "session.terminal": "terminal_approver",
    "tools.decorator": "tool",
    "tools.spec": "Tool ToolContext ToolError",
    "verdicts": "AddRules Allow Ask Cause Deny Finding RemoveRules Verdict",
}

__all__ = [
    "AddRules", "Allow", "Approval", "ApprovalRequest", "Approvers", "Ask", "AuthorityError",
    "Cause", "Deny", "Desk", "Finding", "Gate", "GatepostError", "Inbox", "Interrupted", "Limit",
    "PermissionPolicy", "PolicyError", "RemoveRules", "Request", "Result",
    "Rule", "SandboxError", "Session", "SessionBusy", "SyncSession", "Tool", "ToolContext", "ToolError",
    "UsageError", "Verdict", "bash_command", "compose_policies", "composite_handler", "create_agent",
    "default_redactor", "file_path", "mode_handler", "path_safety_handler", "permission_file_policy", "policy",
    "rule_based_handler", "strict_policy", "terminal_approver", "tool",
]  # fmt: skip


def __getattr__(name: str) -> "Any":
    from importlib import import_module

    for module, names in _HOMES.items():
        if name in names.split():
            return globals().setdefault(name, getattr(import_module(f"gatepost.{module}"), name))
    raise AttributeError(f"module 'gatepost' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
