"""Setting a variable, and what that can do to later commands, which depends on its name."""

from __future__ import annotations

import os
import re
from typing import TypeVar

from msgspec.structs import replace

from gatepost.actions import Dynamic, Run, Shape, Span
from gatepost.paths.disk import Change
from gatepost.regexes import regex
from gatepost.shell.analysis.dialects import dialects_of, not_known
from gatepost.shell.analysis.line import Line
from gatepost.shell.analysis.state import NUMBER, Number, State, Value, is_number, stored

V = TypeVar("V", bound=Value)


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
"""An allow rule need not spell these, as long as their value is plain."""

_HARMLESS_VALUES = {
    # With `production`, the same command may reach another database.
    **dict.fromkeys(
        _names("NODE_ENV RAILS_ENV RACK_ENV APP_ENV MIX_ENV FLASK_ENV BABEL_ENV DENO_ENV ASPNETCORE_ENVIRONMENT"),
        r"(?i)test|testing|dev|development",
    ),
    **dict.fromkeys(
        _names(
            """
            CGO_ENABLED CARGO_INCREMENTAL NODE_NO_WARNINGS NODE_DISABLE_COLORS NO_UPDATE_NOTIFIER DO_NOT_TRACK
            NEXT_TELEMETRY_DISABLED HOMEBREW_NO_AUTO_UPDATE PIP_DISABLE_PIP_VERSION_CHECK UV_NO_PROGRESS
            """
        ),
        r"[01]|true|false",
    ),
    **dict.fromkeys(("DEBUG", "LOG_LEVEL"), r"[\w*:,-]*"),
    "NODE_OPTIONS": r"--max[-_]old[-_]space[-_]size=\d+",
}
"""Nor need it spell these, if their value fits."""

_COMMANDS = _names(
    """
    PAGER GIT_PAGER MANPAGER GH_PAGER SYSTEMD_PAGER AWS_PAGER EDITOR VISUAL FCEDIT SUDO_EDITOR GIT_EDITOR GH_EDITOR
    GIT_SEQUENCE_EDITOR KUBE_EDITOR GIT_EXTERNAL_DIFF KUBECTL_EXTERNAL_DIFF GIT_SSH GIT_SSH_COMMAND GIT_PROXY_COMMAND
    GIT_ASKPASS SSH_ASKPASS SUDO_ASKPASS BROWSER GH_BROWSER RSYNC_RSH
    """
)
"""Programs run the value of these as a shell line."""
_HARMLESS_COMMANDS = frozenset(("", "cat", "true", ":"))

_EVALUATED = _names(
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

SET_BY_ZSH = _names("0 MATCH MBEGIN MEND match mbegin mend prompt reply status")
"""The same, in zsh alone. There `$0` is the name of the running function."""

ZSH_SETTINGS = _names(
    """
    ARGC ARGV0 FIGNORE FPATH HISTCHARS KEYBOARD_HACK MODULE_PATH NULLCMD OLDPWD PROMPT PROMPT2 PROMPT3 PROMPT4 PSVAR PWD
    READNULLCMD STTY TMPPREFIX TMPSUFFIX TTYIDLE USERNAME WATCH aliases argv builtins cdpath commands dirstack fignore
    fpath funcfiletrace funcsourcetrace funcstack functions functions_source functrace galiases histchars history
    historywords jobdirs jobstates jobtexts keymaps mailpath manpath module_path modules nameddirs options parameters
    patchars path pipestatus psvar reswords saliases signals termcap terminfo userdirs usergroups watch widgets
    """
)
"""In zsh, to assign to one of these changes the shell, as `path=…` changes `PATH`."""

ZSH_INTEGERS = _names(
    """
    COLUMNS EGID ERRNO EUID FUNCNEST GID HISTCMD HISTSIZE KEYTIMEOUT LINENO LINES LISTMAX LOGCHECK MAILCHECK OPTIND PPID
    RANDOM SAVEHIST SECONDS SHLVL TRY_BLOCK_ERROR TRY_BLOCK_INTERRUPT UID ZLE_RPROMPT_INDENT
    """
)

_AFFECTING_PROGRAMS = (_COMMANDS | _EVALUATED) | _names(
    """
    PATH IFS HOME CDPATH PWD OLDPWD SHELL TMPDIR USER LOGNAME DIRSTACK HISTFILE INPUTRC TERMINFO TERMCAP LOCPATH NLSPATH
    GCONV_PATH GLIBC_TUNABLES HOSTALIASES MANPATH MANOPT LESS GZIP BZIP2 XZ_OPT XZ_DEFAULTS UNZIP UNZIPOPT ZIPOPT TAPE
    AWKPATH AWKLIBPATH MAGIC WGETRC CURL_HOME NETRC SSLKEYLOGFILE KUBECONFIG CLASSPATH JAVA_TOOL_OPTIONS JAVA_HOME
    CC CXX CFLAGS CXXFLAGS LDFLAGS MAKEFLAGS MAKEFILES GOFLAGS GOPATH GOROOT VIRTUAL_ENV ZDOTDIR SIMPLE_BACKUP_SUFFIX
    VERSION_CONTROL
    """
)
_AFFECTING_PATTERN = regex(
    r"(?:BASH|LD_|DYLD_|GIT_|GH_|XDG_|PYTHON|PYTEST_|PIP_|UV_|NODE_|(?i:npm_config_)|PERL|RUBY|GEM_|RUST|CARGO_|DOCKER_"
    r"|HELM_|TF_|SSH_|SSL_|OPENSSL_|GATEPOST_|(?i:\w+_proxy$))"
)
_PLAIN_VALUE = regex(r"[\w.,:;=*+@-]*(?:/[\w+-]+)*")
# In these encodings a backslash or a bar can be half of a character, so bash would read later text differently.
_ODD_ENCODING = regex(r"big5|gbk|gb18030|sjis|jis|johab|zh_(?:tw|hk|cn)$", re.IGNORECASE)

is_name = re.compile(r"[A-Za-z_][A-Za-z0-9_]*").fullmatch


def affects_programs(name: str) -> bool:
    """Whether this variable is known to change which code programs load, or which files they use."""
    return name not in HARMLESS and (name in _AFFECTING_PROGRAMS or _AFFECTING_PATTERN.match(name) is not None)


def is_harmless(name: str, value: str) -> bool:
    """Whether a command may be given this variable without its allow rule spelling it."""
    if type(value) is not str:
        return False
    if name in ("OPTIND", "RANDOM", "SECONDS"):
        return value.isascii() and value.isdigit()
    if name in _HARMLESS_VALUES:
        return re.fullmatch(_HARMLESS_VALUES[name], value, re.ASCII) is not None
    if name in _COMMANDS:
        return value in _HARMLESS_COMMANDS
    plain = name in HARMLESS and not value.startswith(("/", ".", ":")) and _PLAIN_VALUE.fullmatch(value) is not None
    return plain and not _ODD_ENCODING.search(value)


def is_inherited(name: str) -> bool:
    """Whether the shell probably starts with this variable exported, so that a bare assignment reaches programs."""
    return affects_programs(name) or name in HARMLESS or (name in os.environ and name != "_")


def set_variable(line: Line, state: State, name: str, value: Value, span: Span) -> State:
    """Assign in the shell itself. That needs a rule of its own if programs will see the variable."""
    text = value if isinstance(value, str) else Dynamic("(…)")
    if (name in state.exported or is_inherited(name)) and not is_harmless(name, text):
        shown = f"{name}={text}" if "\0" not in text else f"{name}=…"
        run = Run((), Shape(("",)), span, shown, ((name, text),), (name,), parent=line.parent)
        line.actions.append(run)
        follow_value(line, state, name, text, run)
    line.spend_on_states([state])
    value = check_assignment(line, state, name, value, span)
    return state.assign(name, stored(value) if isinstance(value, str) else tuple(map(stored, value)))


def check_assignment(line: Line, state: State, name: str, value: V, span: Span) -> V | Number:
    """The value that a variable gets from an assignment, which zsh may evaluate or take for one of its settings."""
    if state.dialect != "zsh":
        return value
    if name in ZSH_SETTINGS or name.startswith(("ZSH_", "zsh_", "dis_")) or name.endswith("_functions"):
        line.differs("zsh", f"`{name}` is a variable of the shell's own; choose another name", span)
    elif name in line.integers or name in ZSH_INTEGERS:
        if not is_number(value):
            line.differs("zsh", f"what is assigned to the integer `{name}` is evaluated", span)
        return NUMBER if name in line.integers else value
    return value


def follow_value(line: Line, state: State, name: str, value: str, run: Run) -> None:
    """Account for what is done with the value of a variable that is not harmless."""
    if name in _EVALUATED or name.startswith(("BASH_FUNC_", "GIT_CONFIG_KEY_")):
        line.unknown(f"`{name}` can run commands or change how they are read", run.span)
    elif name in _COMMANDS:
        if isinstance(value, Dynamic):
            line.unknown(f"`{name}` is run as a command, and is not known in advance", run.span)
        elif value not in _HARMLESS_COMMANDS:
            follow_new_shell(line, "sh", f'{value} "$@"', state.child_shell(), run)


def follow_new_shell(line: Line, shell: str, text: str, state: State, run: Run) -> None:
    """Follow `text` in each dialect that `shell` may speak. Only one really runs, so none sees another's changes."""
    if not dialects_of(shell):
        line.unknown(not_known(shell), run.span)
    before = line.changes
    made: list[Change] = []
    for dialect in dialects_of(shell) or ("bash",):
        line.changes = before
        start = replace(state, dialect=dialect)
        for name in sorted(state.exported & state.variables.keys()):
            check_assignment(line, start, name, state.variables[name], run.span)
        line.follow_script(text, start, run.span, run)
        made += line.changes[len(before) :]
        line.has_repeats |= dialect != "bash"
    line.changes = (*before, *made)


def checked_name(line: Line, word: str, span: Span) -> str | None:
    """`word`, if it is a plain variable name. Bash evaluates a subscript wherever it takes a name."""
    if type(word) is str and is_name(word):
        return word
    line.unknown("a variable name that is not plain can run commands", span)
    return None
