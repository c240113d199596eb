"""What a program with no entry seems to do, going by the words in the place of its subcommand.

Most tools name their commands with the same few verbs, in any order: `volumes destroy`, `delete-table`, `db:drop`.
What is found here only ever counts against a command.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice, pairwise

from gatepost.actions import outline
from gatepost.regexes import regex
from gatepost.secret_names import is_secret_variable
from gatepost.shell.catalogue.readers import databases, runners
from gatepost.shell.catalogue.reading import Reading, environment_secrets


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_MAX_WORDS = 7

_DESTROYS = _set(
    """
    delete del destroy drop purge wipe erase terminate truncate nuke obliterate expunge shred teardown rmdir rmr rb
    forget revoke deregister unregister decommission deprovision undeploy undefine reimage flushall flushdb dropall
    dropdb resetdb replant publish unpublish yank
    """
)
_REMOVES = _set("remove rm prune uninstall reset flush discard")
"""These destroy too, but not when they are about what can be installed or worked out again."""
_INSTALLERS = _set(
    """
    apt apt-get aptitude dnf yum zypper apk pacman port snap flatpak brew nix nix-env choco winget scoop npm pnpm yarn
    bun deno pip pip3 pipx uv poetry pdm pipenv hatch rye pixi conda mamba micromamba cargo rustup go gem bundle
    composer dotnet nuget mvn gradle mix dart flutter swift pod vcpkg conan opam cabal stack luarocks mise asdf pyenv
    rbenv nvm fnm volta sdk corepack pre-commit lefthook husky nx turbo tput stty git jj
    """
)
_REPLACEABLE = _set("cache caches plugin plugins extension extensions completion hook hooks dns unused")
_MIGRATIONS = _set("migrate migration migrations alembic flyway liquibase goose dbmate ecto sqitch atlas aerich ef")
_DATA = _MIGRATIONS | _set(
    "db database databases schema data pg postgres mysql redis mongo queue queues table tables bucket volume volumes"
)
_DESTROYS_WITH = (
    (_set("clean clear empty fresh rollback downgrade undo revert redo restore recreate reset flush"), _DATA),
    (_set("down zero refresh"), _MIGRATIONS),
    (_set("restore revert rollback"), _set("snapshot snapshots backup backups")),
    (_set("empty"), _set("site trash rq")),
    (_set("revert"), _set("svn hg")),
    (_set("load"), _set("schema structure fixtures")),
    (_set("rebuild reinstall"), _set("server servers instance instances droplet linodes vm")),
    (_set("unset"), _set("secret secrets")),
    (_set("first prev"), _set("doctrine")),
    (_set("deploy perform"), _set("mvn mvnw")),
    (_set("push upload"), _set("nuget trunk gem twine cabal maturin")),
)
"""Verbs that destroy or publish only together with one of some nouns. A program's name counts as a noun."""
_HARMLESS_TOGETHER = (
    *({"publish", noun} for noun in ("dotnet", "vendor", "local", "sns", "pubsub", "nats")),
    *({"cache", "purge"}, {"reset", "failed"}),
)
"""Words that together are harmless, though one of them is a verb above."""
_DESTRUCTIVE_OPTIONS = _set(
    """
    --delete --delete-all --destroy --purge --drop --wipe --force-reset --accept-data-loss --remove-all-storage
    --delete-secret-key --delete-secret-keys --delete-unmatched-destination-objects --delete-destination
    --reset-offsets --unregister --shadow-database-url -delete -destroy -purge
    """
)
_DESTRUCTIVE_WITH = (
    (("schema:update", "schema-tool:update"), _set("--force -f")),
    (("migrations:execute",), _set("--down")),
)
"""The endings of Doctrine's tasks that destroy only with one of some options."""
_SHORT_FOR = {
    **dict.fromkeys(("0", "VERSION=0"), "zero"),
    "d:d:d": "doctrine:database:drop",
    "d:m:e": "doctrine:migrations:execute",
    "d:m:m": "doctrine:migrations:migrate",
    "d:s:d": "doctrine:schema:drop",
    "d:s:u": "doctrine:schema:update",
    "d:f:l": "doctrine:fixtures:load",
    "g": "generate",
}
_METHOD_OPTIONS = _set("-X --request --method --http-method --action")

_SHOWS = _set("get show print read reveal access view export decrypt display fetch retrieve")
_HARMLESS = _SHOWS | _set(
    """
    list ls describe help search find grep explain info status inspect check validate diff plan preview can-i lint
    create add new generate gen make init install set open switch checkout test tests unittest pytest build echo say
    start restart reload annotate scale edit
    """
)
"""What follows one of these is a name, and no further subcommand."""
_ALSO_NOUNS = _set("access export view search status plan preview build check set scale")
"""Except that a service may have things of these names, as in `appservice plan delete`."""
_TAKE_SEVERAL_TASKS = _set("make gmake rake just task mvn mvnw gradle gradlew")
_RUNS_TESTS = regex(r"jest|mocha|rspec|phpunit|tox|playwright|[\w.]*tests?|.*test.*\.\w+")
_NO_SUBCOMMANDS = _set("man info tldr apropos whatis ack ugrep code open say")

_SECRETS = _set("secret secrets token password passwords credential credentials creds apikey kubeconfig")
_SECRET_ENDINGS = (("secret", "value"), ("api", "key"), ("private", "key"), ("connection", "string"))
_REVEALING_OPTION = regex(
    r"--(?:reveal|decrypt|with-decryption|(?:show|print|reveal|display)-(?:secrets?|tokens?|passwords?|sensitive|keys?))"
)
_PRINTS_VARIABLE = regex(
    r"""\b(?:p?print|console\.log|puts|say|var_dump|print_r)[( ]\s*"""
    r"""(?:f?["'][^"'\n]{0,80}(?:["']\s*[,+]\s*|\$?\{)|dict\()?"""
    r"""(?:os\.environ(?:\.get)?|(?:os\.)?getenv|process\.env|\$?ENV)"""
    r"""(?:[.(\[{]["']?(\w+)["']?[)\]}]?)?\s*(?:[,)};]|$)""",
    re.MULTILINE,
)
_INTERPRETER = regex(r"(?:python|pypy|node|deno|bun|ruby|perl|php|tsx)[\d.]*")

_COMMANDS_AFTER = {"run": 1, "exec": 2, "ssh": 2, "shell": 0, "develop": 0}
"""Verbs that start a command, and how many of the next operands may be its first word. The other names a place."""
_SHELL_OPTIONS = _set("-c -C --command --cmd --run")
_FRAMEWORKS, _RUNS_CODE = _set("rails manage django artisan"), _set("runner console shell shell-plus tinker")
_SQL_PROGRAMS = _set("db dbshell dbconsole d1 bq cqlsh trino presto clickhouse pgcli mycli litecli")

_WORD = regex(r"[A-Za-z][\w:.-]{0,80}")
_MAY_TAKE_NO_VALUE = regex(r"-[A-Zabghjlnprsuwxz]")
"""The other letters are already taken to have no value, or nearly always have one, as in `cc -o erase`."""
_FILE_NAME = regex(r".*\.\w{1,3}")
_PART = regex(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z][a-z0-9]*")
_JOINED_VERB = regex(r"(?:delete|destroy|purge)(?![de])[a-z]{3,}(?<!ing)|(?!un)[a-z]+(?:delete|destroy)")
_BEFORE_A_VERB = _set("batch bulk force admin hard soft")

_letters_in = re.compile(r"[a-z]+").findall
_TELLING_PARTS = _DESTROYS.union(
    *(verbs for verbs, _ in _DESTROYS_WITH),
    *(_REMOVES, _MIGRATIONS, _SECRETS, _RUNS_CODE, _COMMANDS_AFTER, _SQL_PROGRAMS),
    *(_letters_in(option)[-1:] for option in _DESTRUCTIVE_OPTIONS),
    *_SECRET_ENDINGS,
    _set("d m schema get reveal decrypt decryption show print display"),
)
_has_telling_text = re.compile(r"delete|destroy|purge|sql|query|env").search
"""All that `guess` finds needs one of those parts of words, or this text. A test holds them to that."""


def guess(reading: Reading) -> None:
    """Record what the words of a command that is not understood suggest."""
    if _INTERPRETER.fullmatch(reading.program):
        _read_interpreter(reading)
    takes_names = reading.program in _NO_SUBCOMMANDS or _RUNS_TESTS.fullmatch(reading.program)
    if takes_names or any(each.guessed for each in reading.carried):
        return
    operands = list(islice(reading.likely_operands(), _MAX_WORDS))
    given = [word for _, word in operands]
    if "--" in reading.arguments:  # As in `npm run db -- reset`.
        given += reading.arguments[reading.arguments.index("--") + 1 :][:1]
    words, nouns = _words_and_nouns(reading, given)
    if _destroys(reading, words, nouns) or (_HARMLESS.isdisjoint(words[-1:]) and _has_destructive_option(reading)):
        reading.destructive = True
    elif doubtful := _doubtful_values(reading, operands[0][0] if operands else len(reading.arguments)):
        together = [word for _, word in sorted(operands + doubtful)]
        reading.destructive |= _destroys(reading, *_words_and_nouns(reading, together))
    revealing = (_REVEALING_OPTION.fullmatch(option.names[-1]) for option in reading.options)
    if _reveals(words) or _gets_secret_setting([*reading.command.subcommands[0], *given]) or any(revealing):
        reading.prints_secret()
    if any(noun in _SQL_PROGRAMS or "sql" in noun or "query" in noun for noun in nouns):
        databases.guess_sql(reading)
    if not _RUNS_CODE.isdisjoint(words) and not _FRAMEWORKS.isdisjoint(nouns):
        databases.code(reading)
    if not reading.carried and _HARMLESS.isdisjoint(words[:1]):
        _guess_commands(reading)


def may_suggest_something(argv: Sequence[str]) -> bool:
    """Whether a program with no entry and no input has a word without which `guess` finds nothing. Most have none."""
    text = " ".join(argv)
    if "--" in argv or not text.islower() or _has_telling_text(text):
        return True
    return not _TELLING_PARTS.isdisjoint(_letters_in(text))


def _doubtful_values(reading: Reading, first_operand: int) -> list[tuple[int, str]]:
    """Words that were taken for the value of an unlisted letter, and may be verbs: `-r del a`, `artisan -n db:wipe`."""
    return [
        (at, word)
        for at, (option, word) in enumerate(pairwise(reading.arguments[: 2 * _MAX_WORDS]), 1)
        if _MAY_TAKE_NO_VALUE.fullmatch(option) and option not in reading.command.options
        if at < first_operand or (at > first_operand and ":" in word)
    ]


def _parts(word: str) -> list[str]:
    return [part.lower() for part in _PART.findall(word)]


def _words_and_nouns(reading: Reading, operands: Sequence[str]) -> tuple[list[str], set[str]]:
    """The words that may be verbs, with `-` between their parts, and the parts of all words and names."""
    names = [reading.program, *reading.command.subcommands[0]]
    words = [word for word in names[1:] if word not in _HARMLESS]
    for operand in (word for word in operands if type(word) is str):
        operand = _SHORT_FOR.get(operand) or operand.strip(",:").replace(".gen.", ":gen:")  # For mix and Gradle.
        name = operand.rpartition("/")[2]
        if not _WORD.fullmatch(name):
            continue
        if not words and _RUNS_TESTS.fullmatch(name) and reading.program not in _TAKE_SEVERAL_TASKS:
            words.append("test")
            break
        names.append(name)
        if name == operand and not _FILE_NAME.fullmatch(name):  # In `ecto.drop`, the last part is the verb.
            words += ("-".join(_parts(word.rpartition(".")[2])) for word in operand.split(":"))
    return words, {part for name in names for part in _parts(name)}


def _destroys(reading: Reading, words: Sequence[str], nouns: set[str]) -> bool:
    if any(harmless <= nouns for harmless in _HARMLESS_TOGETHER):
        return False
    verbs = _DESTROYS.union(*(verbs for verbs, needed in _DESTROYS_WITH if needed & nouns))
    installs = _INSTALLERS.intersection((reading.program, *reading.command.programs))
    if not installs and _REPLACEABLE.isdisjoint(nouns):
        verbs |= _REMOVES
    harmless = _HARMLESS if installs else _HARMLESS - _ALSO_NOUNS
    for word in words:
        if word in harmless and reading.program not in _TAKE_SEVERAL_TASKS:
            return False
        first, *rest = word.split("-")
        if rest and words[-1] in ("list", "show", "create", "update"):  # As in `delete-policy show`.
            continue
        if first not in harmless and verbs.intersection((first, *rest[-1:], *rest[: first in _BEFORE_A_VERB])):
            return True
        if _JOINED_VERB.fullmatch(word):
            return True
    return False


def _has_destructive_option(reading: Reading) -> bool:
    words = [_SHORT_FOR.get(part, part) for word in reading.arguments for part in word.split("=", 1)]
    if any(word.endswith(tasks) for tasks, options in _DESTRUCTIVE_WITH if options & set(words) for word in words):
        return True
    if _DESTRUCTIVE_OPTIONS.intersection(words) or ("down" in words and ("-v" in words or "--volumes" in words)):
        return True
    return "-XDELETE" in words or any(a in _METHOD_OPTIONS and b.lower() == "delete" for a, b in pairwise(words))


def _reveals(words: Sequence[str]) -> bool:
    """Whether the words ask to be shown a secret: `secrets get`, `get-access-token`, `show password`, `auth token`."""
    if tuple(words[-2:]) in (("auth", "token"), ("token", "create")):
        return True
    for before, word, after in zip(("", *words), words, (*words[1:], ""), strict=False):
        first, _, rest = word.removeprefix("batch-").partition("-")
        if first in _SHOWS:
            return any(map(_names_a_secret, (rest,) if rest else (before, after)))
        if word in _HARMLESS:
            return False
    return False


def _gets_secret_setting(operands: Sequence[str]) -> bool:
    """As in `config:get API_KEY`. A name with a dash is more likely to be that of some resource."""
    names = (name for verb, name in pairwise(operands) if verb.rpartition(":")[2] in ("get", "getenv"))
    return any(is_secret_variable(name) for name in names if "-" not in name)


def _names_a_secret(word: str) -> bool:
    parts = word.split("-")
    return parts[-1] in _SECRETS or tuple(parts[-2:]) in _SECRET_ENDINGS


def _read_interpreter(reading: Reading) -> None:
    """`python -m twine` runs that program, and a line of code may do nothing but print a variable."""
    words = reading.arguments
    if "-m" in words[:2] and reading.program.startswith("py") and (module := words[words.index("-m") + 1 :]):
        reading.carried.append(runners.carried(module, remote=False, guessed=True))
    printed = (f"print({outline(code)})" for option, code in pairwise(words) if option in ("-p", "-pe", "--print"))
    for code in (*words, *printed, reading.stdin or ""):
        if "env" in code or "ENV" in code:
            reading.secrets += environment_secrets(_PRINTS_VARIABLE.findall(outline(code)))


def _guess_commands(reading: Reading) -> None:
    """Record what may be a command for the program to run. Where it would run is not known."""
    words, operands = reading.arguments, list(islice(reading.likely_operands(), _MAX_WORDS))
    starts = [words.index("--") + 1] if "--" in words else []
    verb = next((number for number, (_, word) in enumerate(operands) if word in _COMMANDS_AFTER), None)
    if verb is not None and not starts:
        following = operands[verb + 1 :][: _COMMANDS_AFTER[operands[verb][1]]]
        starts = [at for at, word in following if " " not in word]
    commands = [words[at:] for at in starts if words[at:] and " " not in words[at]]
    if verb is not None or reading.program.endswith("-shell"):
        values = [at for at, option in enumerate(words[:-1], 1) if option in _SHELL_OPTIONS]
        commands += [words[at : at + 1] if " " in words[at] else words[at:] for at in values]
        commands += [(o.value,) for o in reading.options if o.value and o.names[-1] in _SHELL_OPTIONS]
    reading.carried += [runners.carried(command, remote=True, guessed=True) for command in commands]
