"""What setting a variable can do, by its name."""

from __future__ import annotations

import os
import re

from gatepost.regexes import regex


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


HARMLESS = _names(
    """
    TZ LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME CI TERM COLORTERM COLUMNS
    LINES NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE CARGO_TERM_COLOR PY_COLORS LS_COLORS GREP_COLORS TIME_STYLE
    PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PYTHONHASHSEED PYTHONIOENCODING PYTHONUTF8 PYTHONFAULTHANDLER
    RUST_BACKTRACE RUST_LOG GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS DEBIAN_FRONTEND
    """
)
"""Allow rules see through these."""

COMMANDS = _names(
    """
    PAGER GIT_PAGER MANPAGER GH_PAGER SYSTEMD_PAGER AWS_PAGER EDITOR VISUAL FCEDIT SUDO_EDITOR GIT_EDITOR GH_EDITOR
    GIT_SEQUENCE_EDITOR KUBE_EDITOR GIT_EXTERNAL_DIFF KUBECTL_EXTERNAL_DIFF GIT_SSH GIT_SSH_COMMAND GIT_PROXY_COMMAND
    GIT_ASKPASS SSH_ASKPASS SUDO_ASKPASS BROWSER GH_BROWSER RSYNC_RSH
    """
)
"""Programs run the value of these as a shell line."""
IDLE_COMMANDS = frozenset(("", "cat", "true", ":"))

EVALUATED = _names(
    """
    PS0 PS1 PS2 PS3 PS4 PROMPT_COMMAND BASH_ENV ENV BASH_CMDS BASH_ALIASES BASH_XTRACEFD BASH_COMPAT BASHOPTS SHELLOPTS
    POSIXLY_CORRECT GLOBIGNORE GLOBSORT EXECIGNORE MAILPATH MAILCHECK RANDOM SRANDOM SECONDS OPTIND HISTCMD BASHPID
    LINENO PPID UID EUID EPOCHSECONDS BASH_VERSINFO FUNCNEST
    LESSOPEN LESSCLOSE TAR_OPTIONS GREP_OPTIONS RIPGREP_CONFIG_PATH GIT_CONFIG_PARAMETERS GIT_CONFIG_COUNT
    """
)
"""The value of these is evaluated, or changes how later text is read, in ways that the analysis does not follow."""

NUMBERS = _names("RANDOM SRANDOM SECONDS LINENO BASHPID PPID UID EUID EPOCHSECONDS # ? $")

SET_BY_BASH = NUMBERS | _names(
    """
    _ BASH BASH_REMATCH BASH_COMMAND BASH_SOURCE BASH_ARGV BASH_ARGV0 BASH_LINENO BASH_SUBSHELL DIRSTACK FUNCNAME GROUPS
    BASH_ARGC MAPFILE OPTARG PIPESTATUS REPLY EPOCHREALTIME SHLVL
    """
)
"""Whatever the line assigns to these, it cannot count on their values."""

_STEERING = (COMMANDS | EVALUATED) | _names(
    """
    PATH IFS HOME CDPATH PWD OLDPWD SHELL TMPDIR USER LOGNAME DIRSTACK HISTFILE INPUTRC TERMINFO TERMCAP LOCPATH NLSPATH
    GCONV_PATH GLIBC_TUNABLES HOSTALIASES MANPATH MANOPT LESS GZIP BZIP2 XZ_OPT XZ_DEFAULTS UNZIP UNZIPOPT ZIPOPT TAPE
    AWKPATH AWKLIBPATH MAGIC WGETRC CURL_HOME NETRC SSLKEYLOGFILE KUBECONFIG CLASSPATH JAVA_TOOL_OPTIONS JAVA_HOME
    CC CXX CFLAGS CXXFLAGS LDFLAGS MAKEFLAGS MAKEFILES GOFLAGS GOPATH GOROOT VIRTUAL_ENV ZDOTDIR SIMPLE_BACKUP_SUFFIX
    VERSION_CONTROL
    """
)
_STEERING_FAMILIES = regex(
    r"(?:BASH|LD_|DYLD_|GIT_|GH_|XDG_|PYTHON|PYTEST_|PIP_|UV_|NODE_|(?i:npm_config_)|PERL|RUBY|GEM_|RUST|CARGO_|DOCKER_"
    r"|HELM_|TF_|SSH_|SSL_|OPENSSL_|GATEPOST_|(?i:\w+_proxy$))"
)
_PLAIN_VALUE = regex(r"[\w.,:;=*+@-]*(?:/[\w+-]+)*")
# In these encodings a backslash or a bar can be half of a character, so bash would read later text differently.
_ODD_ENCODING = regex(r"big5|gbk|gb18030|sjis|jis|johab|zh_(?:tw|hk|cn)$", re.IGNORECASE)


def steers(name: str) -> bool:
    """Whether this variable is known to change which code programs load, or which files they use."""
    return name not in HARMLESS and (name in _STEERING or _STEERING_FAMILIES.match(name) is not None)


def is_harmless(name: str, value: str) -> bool:
    if type(value) is not str:
        return False
    if name in ("OPTIND", "RANDOM", "SECONDS"):
        return value.isascii() and value.isdigit()
    if name in COMMANDS:
        return value in IDLE_COMMANDS
    plain = name in HARMLESS and not value.startswith(("/", ".", ":")) and _PLAIN_VALUE.fullmatch(value) is not None
    return plain and not _ODD_ENCODING.search(value)


def is_inherited(name: str) -> bool:
    """Whether the shell probably starts with this variable exported, so that a bare assignment reaches programs."""
    return steers(name) or name in HARMLESS or (name in os.environ and name != "_")
