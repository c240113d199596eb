"""The files that need approval to be touched, told by path and name alone. Paths here are absolute and folded."""

from __future__ import annotations

import os
import re

from gatepost.paths.workspace import canonical, fold
from gatepost.regexes import regex

SECRET_FOLDERS = (".ssh", ".aws", ".kube", ".gnupg", ".azure", ".password-store")
SECRET_PATHS = (
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".composer/auth.json",
    ".config/.wrangler/config",
    ".config/configstore/firebase-tools.json",
    ".config/doctl",
    ".config/gcloud",
    ".config/gh/hosts.yml",
    ".config/git/credentials",
    ".config/glab-cli/config.yml",
    ".config/hcloud",
    ".config/netlify/config.json",
    ".config/pypoetry/auth.toml",
    ".config/rclone/rclone.conf",
    ".config/sops/age",
    ".config/stripe",
    ".docker/config.json",
    ".fly/config.yml",
    ".gem/credentials",
    ".gemini/oauth_creds.json",
    ".kaggle/kaggle.json",
    ".local/share/com.vercel.cli/auth.json",
    ".local/share/keyrings",
    ".local/share/opencode/auth.json",
    ".supabase/access-token",
    ".terraform.d/credentials.tfrc.json",
    ".wrangler/config",
    "Library/Keychains",
)
"""Credential stores, as they lie under a home folder."""

SECRET_NAMES = frozenset(
    (
        *(".env", ".netrc", "_netrc", ".git-credentials", ".npmrc", ".pypirc"),
        *(".pgpass", ".my.cnf", ".vault-token", ".s3cfg", ".boto", ".mylogin.cnf", ".databrickscfg", ".terraformrc"),
        *(".dockercfg", ".htpasswd", ".vault_pass", ".vault_pass.txt", ".vault-pass", ".sentryclirc"),
        *("approvals.sqlite", "approvals.sqlite-journal"),  # gatepost's own inbox does not mask pending calls.
    )
)
_SECRET_FILES = frozenset(("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/master.passwd"))
_MOUNTED_SECRETS = ("/run/secrets/", "/var/run/secrets/")
_KEY_PREFIXES = ("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "ssh_host_")
_KEY_SUFFIXES = (".key", ".pem", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore", ".kdbx")
# `.pem` is also the usual ending of certificates, which are public.
_PUBLIC_PEM = ("cert", "chain", "bundle", "public", "roots", "crt", "ca.pem", "pub.pem")
_TEMPLATES = frozenset(("example", "sample", "template", "dist", "defaults", "tpl", "tmpl", "schema"))
_NAME_HINT = regex("env|vars|tfstate|json|secrets|kubeconfig|keytab")
"""Most names have none of these, and a hook then need not compile the next pattern."""
_SECRET_NAME = regex(
    r"\.env[_-].+|.+\.env(?:\.(?:local|dev|development|prod|production|staging|bak))?|\.dev\.vars(?:\..+)?"
    r"|.*\.tfstate(?:\.\d+)?(?:\.backup)?|.*secrets?(?:\.auto)?\.tfvars|\.secrets|secrets\.(?:json|toml|ya?ml)"
    r"|(?:.*\.)?kubeconfig(?:\.ya?ml)?|.+\.keytab|(?:.*[._-])?credentials\.json|client_secret.*\.json"
    r"|(?:.*service[_-]?account.*|.*firebase-adminsdk.*|(?:.*[._-])?(?:sa|gcp|gcloud|google|private)[_-]?key)\.json"
)
# These fit that pattern, but are code, a toolchain's settings, a Helm chart's template or part of a package.
_ONLY_LOOKS_SECRET = regex(
    r"(?:/|[/.](?=meta\.env))(?:process|meta|os|c|ctx|context|deno|bun|rails|self|this|go|alembic)\.env(?:\.\w+)?$"
    r"|/templates/secrets\.ya?ml$|/(?:node_modules|site-packages|pkg/mod|\.cargo/registry)/"
)
_SECRET_PARTS = tuple(f"/{part.lower()}/" for part in (*SECRET_FOLDERS, *SECRET_PATHS))

GIT_SETTINGS = ("hooks", "config", "config.worktree", "commondir")
"""What a sandbox keeps read-only in a repository's own folder."""
_OPENCODE_SETTINGS = (
    *(f"{folder}opencode.{kind}" for folder in ("", ".opencode/") for kind in ("json", "jsonc")),
    *(f".opencode/{name}" for name in ("plugin", "plugins", "tool", "tools")),
)
HOOK_SETTINGS = (
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/config.toml",
    ".codex/hooks.json",
    ".cursor/hooks.json",
    ".gemini/settings.json",
    ".github/copilot/settings.json",
    ".github/copilot/settings.local.json",
    ".github/hooks",
    ".copilot/hooks",
    ".mcp.json",
    *_OPENCODE_SETTINGS,
)
"""Where agent hosts keep the hooks that call the gate, under a project or a home folder."""
_OPENCODE_PLUGIN_LISTS = ("tui.json", "tui.jsonc", ".opencode/tui.json", ".opencode/tui.jsonc")
RESERVED_SETTINGS = (*HOOK_SETTINGS, *_OPENCODE_PLUGIN_LISTS)
"""The settings in a project that a sandbox may keep a command from making or changing."""

_HOOK_PARTS = tuple(
    f"/{part}/"
    for part in (
        *HOOK_SETTINGS,
        *(".claude.json", "etc/claude-code", "etc/gemini-cli", "etc/codex", "etc/cursor", "etc/github-copilot"),
        *(".copilot/config.json", ".copilot/settings.json", ".qwen/settings.json", "opencode/plugins"),
        ".gemini/trustedfolders.json",  # Gemini CLI runs no hook in a folder that is not trusted.
    )
)
MOVED_BY = (
    ("settings.json", "CLAUDE_CONFIG_DIR"),
    *((name, "CODEX_HOME") for name in ("hooks.json", "config.toml")),
    *((name, "COPILOT_HOME") for name in ("hooks", "settings.json", "config.json")),
    *((name, "OPENCODE_CONFIG_DIR") for name in ("plugin", "plugins", "opencode.json", "opencode.jsonc")),
)
"""Hook settings, and the variable that can name another folder for them."""
_MOVABLE_NAMES = frozenset(name for name, _ in MOVED_BY)
_START_UP_NAMES = frozenset(
    (
        *(".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile", ".envrc"),
        *(".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".kshrc", ".cshrc", ".tcshrc"),
        *(".gitconfig", ".git"),  # A file named `.git` points git at another folder's configuration.
    )
)
_START_UP_PARTS = (
    *("/.config/fish/", "/.config/git/config/"),
    *("/etc/profile/", "/etc/profile.d/", "/etc/bash.bashrc/", "/etc/zsh/", "/etc/gitconfig/"),
)
HOOK_FOLDERS = (
    *(".husky", ".githooks", ".lefthook", ".lefthook-local"),
    *(".claude/hooks", ".codex/hooks", ".cursor/hooks", ".gemini/hooks", ".opencode/plugin", ".opencode/plugins"),
    *(".github/extensions", ".copilot/extensions"),
    *(".codex/rules", ".gemini/policies"),  # These let commands out of the host's sandbox, or past its prompt.
)
"""Folders in a project or a home folder whose files a commit or a coding agent runs unasked."""
EXTENSION_FOLDERS = (
    *(".claude/skills", ".claude/commands", ".claude/agents", ".claude/plugins"),
    *(".gemini/commands", ".gemini/extensions", ".copilot/installed-plugins"),
    *(".opencode/agent", ".opencode/agents", ".opencode/command", ".opencode/commands"),
)
"""Their files can declare hooks and inline commands, which no gate sees. They also hold scripts for the agent."""
_STARTED_BY_TOOLS = tuple(
    f"/{part}/"
    for part in (
        *HOOK_FOLDERS,
        *EXTENSION_FOLDERS,
        *(".pre-commit-config.yaml", ".pre-commit-config.yml", ".huskyrc", ".config/husky"),
        *(
            f"{dot}lefthook{own}.{kind}"
            for dot in ("", ".")
            for own in ("", "-local")
            for kind in ("yml", "yaml", "toml")
        ),
        *(".claude/shell-snapshots", ".claude/session-env"),  # Claude Code sources these before each command.
        *(".cursor/mcp.json", ".cursor/cli.json", ".cursor/cli-config.json", ".cursor/permissions.json"),
        *(".copilot/mcp-config.json", ".copilot/lsp-config.json", ".copilot/permissions-config.json"),
        *(".github/mcp.json", ".github/lsp.json", ".config/opencode", "etc/opencode"),
        *_OPENCODE_PLUGIN_LISTS,
        *(".vscode/tasks.json", ".vscode/settings.json", ".vscode/mcp.json"),
        *(".devcontainer/devcontainer.json", ".devcontainer.json", ".config/direnv", ".direnvrc"),
        *(".config/autostart", ".config/systemd", ".config/environment.d", ".xprofile", ".xinitrc"),
        *("library/launchagents", "library/launchdaemons", "etc/systemd", "etc/crontab", "etc/cron.d"),
    )
)
GIT_HOOKS = frozenset(
    (
        *("applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit", "commit-msg"),
        *("prepare-commit-msg", "post-commit", "pre-rebase", "post-checkout", "post-merge", "pre-push", "update"),
        *("pre-receive", "proc-receive", "post-receive", "post-update", "reference-transaction", "push-to-checkout"),
        *("pre-auto-gc", "post-rewrite", "sendemail-validate", "post-index-change"),
    )
)
_GIT_SETTINGS = frozenset(("config", "config.worktree", "commondir", "gitdir"))


def is_secret(path: str) -> bool:
    """Whether this is a private key, a credential store or an environment file."""
    name = path[path.rfind("/") + 1 :]
    if "/." in path or "/library/" in path:
        folder = f"{path}/"
        if any(part in folder for part in _SECRET_PARTS):
            return True
    if name.startswith(".env."):
        if _TEMPLATES.isdisjoint(name.split(".")):
            return True
    elif _NAME_HINT.search(name) and _SECRET_NAME.fullmatch(name):
        return _TEMPLATES.isdisjoint(re.split(r"[._-]", name)) and not _ONLY_LOOKS_SECRET.search(path)
    if name.endswith(_KEY_SUFFIXES):
        return not name.endswith(".pem") or "key" in name or "priv" in name or not any(w in name for w in _PUBLIC_PEM)
    if name.startswith(_KEY_PREFIXES):
        return not name.endswith((".pub", ".py"))
    if path.startswith(_MOUNTED_SECRETS):
        return True
    return name in SECRET_NAMES or path in _SECRET_FILES or (name == "environ" and path.startswith("/proc/"))


def reserved_settings(home: str) -> tuple[str, ...]:
    """Those of `RESERVED_SETTINGS` that count on this machine.

    The placeholders for OpenCode's are not hidden files, so only those who have OpenCode get them.
    """
    config = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    has_opencode = "OPENCODE_CONFIG_DIR" in os.environ or os.path.isdir(f"{config}/opencode")
    return RESERVED_SETTINGS if has_opencode else HOOK_SETTINGS[: -len(_OPENCODE_SETTINGS)]


def holds_hooks(path: str) -> bool:
    """Whether changing or removing this file could take the gate out of a host."""
    folder = f"{path}/"
    return any(part in folder for part in _HOOK_PARTS) or _is_moved_setting(path)


def may_be_moved_setting(path: str) -> bool:
    """Whether it depends on the environment what `holds_hooks` and `runs_later` say of `path`."""
    return not _MOVABLE_NAMES.isdisjoint(path.split("/"))


def _is_moved_setting(path: str) -> bool:
    """Whether this is a host's hook settings, in a folder that an environment variable has moved them to."""
    if not may_be_moved_setting(path):
        return False
    moved = ((os.environ.get(variable), name) for name, variable in MOVED_BY if f"/{name}/" in f"{path}/")
    return any(folder and f"{path}/".startswith(f"{fold(canonical(folder))}/{name}/") for folder, name in moved)


def _is_started_by_a_tool(path: str) -> bool:
    # Packages often ship their authors' own settings, which nothing reads.
    own = f"{path}/".partition("/node_modules/")[0].partition("/site-packages/")[0]
    return any(part in f"{own}/" for part in _STARTED_BY_TOOLS)


def is_extensions_script(path: str) -> bool:
    """Whether this is a file that comes with a skill or a plugin, and that the agent is meant to run or use."""
    return any(f"/{folder}/" in f"{path}/" for folder in EXTENSION_FOLDERS) and not path.endswith(
        (".md", ".json", ".toml")
    )


def runs_later(path: str, spelled: str) -> bool:
    """Whether what is written here is later run, or decides what is. `spelled` is the path before folding."""
    # With a HEAD, any folder can pass for a bare repository, whose `config` a later `git status` obeys.
    if spelled.endswith("/HEAD") and "/.git/" not in path:
        return True
    if "/." not in path and not path.startswith("/etc/"):
        may_be_started = "lefthook" in path or "/opencode" in path or "/tui.json" in path or "/library/" in path
        return _is_moved_setting(path) or (may_be_started and (_is_started_by_a_tool(path) or holds_hooks(path)))
    if _is_started_by_a_tool(path):
        return True
    name = path[path.rfind("/") + 1 :]
    _, in_git, inner = path.rpartition("/.git/")
    if in_git and (name in _GIT_SETTINGS or ("/hooks/" in f"/{inner}/" and not inner.startswith(("refs/", "logs/")))):
        return True
    return name in _START_UP_NAMES or holds_hooks(path) or any(part in f"{path}/" for part in _START_UP_PARTS)
