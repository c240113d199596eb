"""From a word as written to the words that a command gets."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from itertools import takewhile

from gatepost.actions import HOLE, Dynamic, Secret, Span
from gatepost.regexes import regex
from gatepost.secret_names import is_secret_variable
from gatepost.shell.analysis import variables
from gatepost.shell.analysis.arithmetic import assigned_by, is_valid
from gatepost.shell.analysis.globbing import (
    Chunk,
    expand_glob,
    is_pattern,
    may_find_dots,
    order_depends_on_locale,
    pattern_test,
)
from gatepost.shell.analysis.line import PIPE_PATH, Line, Output
from gatepost.shell.analysis.outputs import as_commits, output_of
from gatepost.shell.analysis.pieces import (
    ANY_FIELDS,
    NEXT_FIELD,
    Piece,
    Pieces,
    cut_after_name,
    split_fields,
    unsplit,
    with_zsh_names,
)
from gatepost.shell.analysis.state import COMMITS, NUMBER, UNKNOWN, Number, State, Value, is_number, merged
from gatepost.shell.analysis.variables import is_name, set_variable
from gatepost.shell.syntax.tree import Arithmetic, Parameter, Part, Simple, Substitution, Text, Word

ASSIGNMENT = regex(r"[A-Za-z_]\w*\+?=", re.ASCII)
_TILDE = regex(r"^~[^/]*")
_TILDE_IN_VALUE = regex(r"(?:^|(?<=:))~[^/:]*")
_CERTAIN_START = regex(r"[^*?\[\s\\]*")
_CONSTANT = regex(r"\s*(\w+)\s*=\s*(?:0|[1-9]\d*)\s*", re.ASCII)
_MAX_TRIMMED = 512
_PIECE_COST = 256
"""The characters that one more piece or field costs as much as."""
_PROMPT_SPECIAL = frozenset("$`\\!")
_NEVER_FAILING = frozenset(("-", ":-", "+", ":+", "#", "##", "%", "%%", "/", "//", "/#", "/%"))


class Expansion:
    """Expands the words of one command, in one state. Some expansions assign, so `state` may change."""

    def __init__(self, line: Line, state: State) -> None:
        self.line = line
        self.state = state
        self.globs: tuple[tuple[str, str], ...] = ()
        self.order_varies = False
        self.secrets: list[Secret] = []
        """The secrets that have been expanded so far."""

    def fields(self, word: Word) -> list[str]:
        """The arguments that a word becomes, after every kind of expansion."""
        if word.literal is not None:
            return [word.literal]
        written = self._written(word)
        alternatives = [word.parts]
        if "{" in written and self.state.dialect != "dash":
            from gatepost.shell.analysis.braces import UnsupportedBraces, expand_braces

            try:
                alternatives = expand_braces(word.parts, written, self.state.dialect)
            except UnsupportedBraces:
                self._pieces(word.parts, word)
                self.line.unknown("braces that the shell may expand in a way that is not followed", self._span(word))
                return [Dynamic(written, splits=True)]
        self.line.step(len(alternatives) // 4)
        # Only bash takes an argument such as `if=~/x` for an assignment, and not if braces made it.
        named = alternatives[0] is word.parts and self.state.dialect == "bash"
        return [
            field for parts in alternatives for field in self._fields(self._expand_tildes(parts, whole=named), word)
        ]

    def text(self, word: Word, *, value: bool = False, declared: bool = False) -> str:
        """A word that is neither split nor globbed. It may be an assignment's `value`, or all of a `declared` one."""
        if word.literal is not None:
            return word.literal
        parts = self._expand_tildes(word.parts, value=value, whole=declared or self.state.dialect == "bash")
        pieces = self._pieces(parts, word)
        if self.state.dialect == "zsh":
            name, rest = cut_after_name(pieces) if declared else ([], pieces)
            pieces = name + with_zsh_names(rest, assigned=value or declared)
        if NEXT_FIELD in pieces or any(type(piece.text) is not str for piece in pieces):
            return self._dynamic([Piece(piece.text, True) for piece in pieces], word)
        return "".join(piece.text for piece in pieces)

    def arithmetic(self, word: Word, *, separator: str = "") -> bool:
        """Account for `word` being evaluated. True if that certainly ends without an error."""
        pieces = self._pieces(self._expand_tildes(word.parts), word)
        # `(0)` stands for an unknown number. Straight after letters, the number would be part of a name.
        text = "".join("(0)" if isinstance(piece.text, Number) else piece.text for piece in pieces)
        glued = "(0)" in text and re.search(r"[A-Za-z_]\w{0,64}\(0\)", text)
        known = all(type(piece.text) is str or isinstance(piece.text, Number) for piece in pieces) and not glued
        expressions = text.split(separator, 2) if separator else (text,)
        valid = [self.evaluate(expression if known else UNKNOWN, self._span(word)) for expression in expressions]
        return all(valid)

    def evaluate(self, expression: str, span: Span) -> bool:
        """Like `arithmetic`, for text that is already expanded."""
        if isinstance(expression, Number):
            return True
        self.line.spend(96 * len(expression))
        before = self.state
        assigned = assigned_by(expression, before) if type(expression) is str else None
        valid = assigned is not None and is_valid(expression, before)
        if not valid:
            self.line.may_abort(before)
        if assigned is None:
            self.line.unknown("arithmetic on something other than plain numbers can run commands", span)
            self.state = self.state.forget_variables()
        for name in assigned or ():
            # After an error, a variable keeps the value that it had.
            certain = valid or is_number(before.variables.get(name, UNKNOWN)) or _starts_with_constant(expression, name)
            if self.state.dialect == "zsh":
                self.line.integers |= {name}
            self.state = set_variable(self.line, self.state, name, NUMBER if certain else UNKNOWN, span)
        return valid

    def _written(self, word: Word) -> str:
        return self.line.source[word.start : word.end]

    def _span(self, word: Word) -> Span:
        return self.line.span(word.start, word.end)

    def _expand_tildes(
        self, parts: tuple[Part, ...], *, value: bool = False, whole: bool = True
    ) -> tuple[Part | Piece, ...]:
        """Expand `~` at the start of a word, and after `=` or `:` in one that is, or looks like, an assignment."""
        if not any(isinstance(part, Text) and not part.quoted and "~" in part.value for part in parts):
            return parts
        first = parts[0]
        # `dd if=~/x` looks like an assignment, and bash expands it as one.
        named = None
        if whole and not value and isinstance(first, Text) and not first.quoted:
            named = ASSIGNMENT.match(first.value)
        result: list[Part | Piece] = []
        for at, part in enumerate(parts):
            if not isinstance(part, Text) or part.quoted or (at and not (value or named)):
                result.append(part)
                continue
            done = named.end() if named and not at else 0
            result.append(Text(part.value[:done], False))
            text, done = part.value[done:], 0
            for found in (_TILDE_IN_VALUE if value or named else _TILDE).finditer(text):
                if at and not found.start():
                    continue
                cut_short = found.end() == len(text) and at < len(parts) - 1
                home = UNKNOWN if cut_short else self._home(found[0])
                result += (Text(text[done : found.start()], False), Piece(home, True))
                done = found.end()
            result.append(Text(text[done:], False))
        return tuple(result)

    def _home(self, tilde: str) -> str:
        if tilde != "~" and self.state.dialect != "bash":
            return UNKNOWN  # In zsh, `~name` may be a variable's directory.
        if tilde in ("~", "~+", "~-"):
            return self.state.text_of({"~": "HOME", "~+": "PWD", "~-": "OLDPWD"}[tilde])
        return os.path.expanduser(tilde) if re.fullmatch(r"~[A-Za-z_][\w.-]*", tilde, re.ASCII) else UNKNOWN

    def _pieces(self, parts: tuple[Part | Piece, ...], word: Word) -> Pieces:
        """Expand the parameters, substitutions and arithmetic among `parts`."""
        pieces: Pieces = []
        for part in parts:
            match part:
                case Text():
                    pieces.append(Piece(part.value, part.quoted))
                case Parameter():
                    found = self._parameter(part, word)
                    pieces += unsplit(found) if self.state.dialect == "zsh" else found
                case Substitution():
                    pieces.append(Piece(self._substitution(part), part.quoted or part.kind != "$", True))
                case Arithmetic():
                    self.arithmetic(part.expression)
                    pieces.append(Piece(NUMBER, part.quoted, True))
                case Piece():
                    pieces.append(part)
        self.line.spend(sum(len(piece.text) + _PIECE_COST for piece in pieces))
        return pieces

    def _substitution(self, part: Substitution) -> str:
        if part.kind != "$":
            self.line.order_unknown = True
        elif len(part.body.commands) == 1 and (constant := self._constant_output(part.body.commands[0])) is not None:
            return constant
        line, start = self.line, len(self.line.actions)
        outer = line.stdin_may_be_pipe, line.output, line.echoed
        line.stdin_may_be_pipe |= part.kind == ">"
        line.output = Output(end=self.secrets if part.kind == "$" else "screen")
        line.follow_in_subshell(part.body, [self.state])
        line.stdin_may_be_pipe, line.output, line.echoed = outer
        return output_of(line, self.state, part.body.commands, line.actions[start:]) if part.kind == "$" else PIPE_PATH

    def _constant_output(self, command: object) -> str | None:
        """The output of `cat <<'EOF'` and of `pwd`, which are only ways to write text."""
        if not isinstance(command, Simple) or command.assignments or len(command.words) != 1:
            return None
        program, redirects = command.words[0].literal, command.redirects
        if program in self.state.functions or "PATH" in self.state.variables:
            return None
        if program == "cat" and len(redirects) == 1 and redirects[0].operator == "<<" and not redirects[0].fd:
            body = redirects[0].target.literal
            return None if body is None else body.rstrip("\n")
        return (
            self.state.pwd if program == "pwd" and not (redirects or self.line.pwd_may_be_stale(self.state)) else None
        )

    def _parameter(self, part: Parameter, word: Word) -> Pieces:
        index = self._subscript(part.subscript) if part.subscript else None
        many = index in ("@", "*") or part.name in ("@", "*")
        value = self._lookup(part.name, index)
        if part.prefix != "#" and part.operator not in ("+", ":+"):
            name = value if part.prefix and type(value) is str else part.name
            self.secrets += variable_secrets(self.line, self.state, name)
        if (plain := self._plain_indirection(part, value)) is not None:
            return [Piece(plain, part.quoted, True)]
        if part.operator == "@P" or (part.prefix == "!" and not (index in ("@", "*") and not part.operator)):
            if part.operator not in ("*", "@"):
                self.line.unknown("an indirect or prompt expansion can run commands", self._span(word))
            many = True
        if part.operator:
            value = self._apply_operator(part, value, word)
        if part.prefix:
            value = NUMBER if part.prefix == "#" else UNKNOWN
        if isinstance(value, str):
            makes_fields = many and not isinstance(value, Number)
            return [ANY_FIELDS if makes_fields else Piece(value, part.quoted, True)]
        if "*" in (index, part.name) and part.quoted:
            joinable = "IFS" not in self.state.variables and all(type(item) is str for item in value)
            return [Piece(" ".join(value) if joinable else UNKNOWN, True, True)]
        if not value:  # Quotes around no items may leave an empty word, depending on what else they hold.
            return [] if len(word.parts) == 1 else [ANY_FIELDS]
        return [piece for item in value for piece in (NEXT_FIELD, Piece(item, part.quoted, True))][1:]

    def _plain_indirection(self, part: Parameter, value: Value) -> str | None:
        """The value of `${x@P}` or `${!x}`, if `x` holds text that leads to nothing more than text."""
        if type(value) is not str:
            return None
        if (part.prefix, part.operator) == ("", "@P") and _PROMPT_SPECIAL.isdisjoint(value):
            return value
        if (part.prefix, part.operator) == ("!", "") and is_name(value):
            target = self._lookup(value, None)
            return target if isinstance(target, str) else None
        return None

    def _subscript(self, word: Word) -> str:
        written = self._written(word)
        if written in ("@", "*") or (written.isascii() and written.isdigit() and len(written) < 9):
            if written[0] == "0" and len(written) > 1:
                self.line.may_abort(self.state)
            return written
        self.arithmetic(word)
        self.line.may_abort(self.state)  # The subscript may be out of range.
        return UNKNOWN

    def _lookup(self, name: str, index: str | None) -> Value:
        """The value of a variable, or of `name[index]`. Several items are a tuple."""
        arguments = self.state.arguments
        if name in variables.SET_BY_BASH:
            everywhere = self.state.dialect == "bash" or not is_name(name)
            return NUMBER if name in variables.NUMBERS and everywhere else UNKNOWN
        if self.state.dialect == "zsh" and (name in variables.SET_BY_ZSH or index not in (None, "@", "*")):
            return UNKNOWN  # zsh counts items from 1, and takes a subscript of text for a character.
        if self.state.dialect == "zsh" and index is None and name in self.state.arrays:
            return UNKNOWN  # It stands for all the items.
        if name in ("@", "*"):
            return UNKNOWN if arguments is None else arguments[1:]
        if name.isdigit():
            return UNKNOWN if arguments is None or len(name) > 8 else _item(arguments, int(name))
        value = self.state.variables.get(name, UNKNOWN)
        if index is None or value is UNKNOWN:
            return self.state.text_of(name)
        items = (value,) if isinstance(value, str) else value
        if index in ("@", "*"):
            return items
        return _item(items, int(index)) if index.isdigit() and index == str(int(index)) else UNKNOWN

    def _apply_operator(self, part: Parameter, value: Value, word: Word) -> Value:
        """The value of `${name…}` with an operator. Only defaults and trimming are worked out."""
        operator, argument = part.operator, part.argument
        before = self.state
        if operator not in _NEVER_FAILING and not (operator in ("=", ":=") and self._is_assignable(part)):
            self.line.may_abort(before)
        if operator == ":" and argument:
            self.arithmetic(argument, separator=":")
        pieces = self._pieces(argument.parts, word) if argument and operator != ":" else []
        # The argument may not be expanded at all, so what it assigns may or may not be.
        for name, assigned in self.state.variables.items() if self.state is not before else ():
            if before.variables.get(name) != assigned and not is_number(before.variables.get(name, UNKNOWN)):
                self.state = self.state.assign(name, UNKNOWN)
        if operator in ("=", ":=") and is_name(part.name) and not (type(value) is str and value and not part.subscript):
            self.state = self.state.with_array(part.name) if part.subscript else self.state
            self.state = set_variable(self.line, self.state, part.name, UNKNOWN, self._span(word))
        if type(value) is str:
            if value and operator.lstrip(":") in ("-", "=", "?"):
                return value
            if operator in ("#", "##", "%", "%%") and all(type(piece.text) is str for piece in pieces):
                self.line.spend(_PIECE_COST * (8 + min(len(value), _MAX_TRIMMED)))
                return _trimmed(value, operator, pieces)
        if any(piece is ANY_FIELDS or piece is NEXT_FIELD for piece in pieces):
            return (UNKNOWN, UNKNOWN)  # `"${x:-$@}"` makes several words.
        return UNKNOWN

    def _is_assignable(self, part: Parameter) -> bool:
        return bool(is_name(part.name)) and part.name not in self.state.typed and part.name not in variables.SET_BY_BASH

    def _fields(self, parts: tuple[Part | Piece, ...], word: Word) -> list[str]:
        pieces = self._pieces(parts, word)
        in_zsh = self.state.dialect == "zsh"
        pieces = with_zsh_names(pieces, assigned=False) if in_zsh else pieces
        custom_ifs = "IFS" in self.state.variables
        for piece in pieces:
            bare = piece.expanded and not piece.quoted
            # zsh does not take the output of a command for a pattern.
            unsure = bare and (custom_ifs or "\\" in piece.text or (in_zsh and re.search(r"[][*?]", piece.text)))
            if type(piece.text) is not str or unsure:
                return [self._dynamic(pieces, word)]
            if bare:
                self.line.spend(_PIECE_COST * sum(map(piece.text.count, " \t\n")))
        return [field for chunks in split_fields(pieces) for field in self._globbed(chunks, word)]

    def _dynamic(self, pieces: Pieces, word: Word) -> Dynamic:
        """A word that is not known in advance, with its certain start and whether it may split into several."""
        written = self._written(word)
        custom_ifs = "IFS" in self.state.variables
        if len(pieces) == 1 and isinstance(pieces[0].text, Number) and (pieces[0].quoted or not custom_ifs):
            return Number(written)
        if not custom_ifs and (commits := as_commits(written, [piece.text for piece in pieces])):
            commits.splits = any(piece.text is COMMITS and not piece.quoted for piece in pieces)
            return commits
        prefix, prefix_grows, splits = "", True, False
        for piece in pieces:
            literal = type(piece.text) is str and piece is not NEXT_FIELD and not (custom_ifs and piece.expanded)
            start = "" if not literal else piece.text if piece.quoted else _certain_start(piece.text)
            whole = literal and start == piece.text
            stays_one_field = piece.quoted or whole or (isinstance(piece.text, Number) and not custom_ifs)
            splits |= piece is NEXT_FIELD or not stays_one_field
            prefix += start if prefix_grows else ""
            prefix_grows &= whole
        if splits and not self.state.plain_globs:
            self.line.may_abort(self.state)  # `failglob` may be set.
        self.line.possible_paths.append("".join(piece.text if type(piece.text) is str else " " for piece in pieces))
        outline = "".join(piece.text if type(piece.text) is str else HOLE for piece in pieces)
        return Dynamic(written, prefix, splits, outline.replace(NEXT_FIELD.text, " "))

    def _globbed(self, chunks: list[Chunk], word: Word) -> list[str]:
        """The paths that one field matches, or the field itself if it matches none or is no pattern."""
        text = "".join(text for text, _ in chunks)
        if not is_pattern(chunks):
            return [text]
        paths, certain = expand_glob(self.line, chunks, self.state.cwd, self.state.dialect)
        # Among several matches, one that looks like an option takes its neighbour, and the locale decides which.
        if not certain or not self.state.plain_globs or (len(paths) > 1 and any(path[0] == "-" for path in paths)):
            self.line.possible_paths += paths
            if not self.state.plain_globs:
                self.line.may_abort(self.state)
            return [Dynamic(self._written(word), _certain_start(text), splits=True)]
        if len(paths) > 1:
            self.globs += ((paths[0], paths[-1]),)
            self.order_varies |= order_depends_on_locale(paths)
        if may_find_dots(chunks):
            return [Dynamic(self._written(word), _certain_start(text), splits=True), *paths]
        return paths or [text]


def expand_in_each(line: Line, states: list[State], work: Callable[[Expansion], object]) -> list[State]:
    """The states after `work` has expanded some words in each."""
    after = []
    for state in states:
        line.step()
        expansion = Expansion(line, state)
        work(expansion)
        after.append(expansion.state)
    return merged(after)


def variable_secrets(line: Line, state: State, name: str) -> tuple[Secret, ...]:
    """The secrets that a variable may hold. One whose value the line spells out has nothing to give away."""
    value = state.variables.get(name, UNKNOWN)
    if type(value) is str or isinstance(value, Number):
        return ()
    held = line.held_secrets.get(name, ())
    if name not in state.variables:
        return (*held, Secret("environment", name)) if is_secret_variable(name) else held
    # The line has set it itself. In lower case, `token` is as likely to be a piece of text.
    return held or ((Secret("elsewhere", name),) if name.isupper() and is_secret_variable(name) else ())


def _starts_with_constant(expression: str, name: str) -> bool:
    """Whether `name` is set before anything can go wrong, as in `i = 0, j = 0`."""
    statements = takewhile(bool, (_CONSTANT.fullmatch(statement) for statement in expression.split(",")))
    return any(statement and statement[1] == name for statement in statements)


def _item(items: tuple[str, ...], at: int) -> str:
    return items[at] if at < len(items) else ""


def _certain_start(text: str) -> str:
    """What certainly stays at the start of unquoted `text`."""
    found = _CERTAIN_START.match(text)
    return found[0] if found else ""


def _trimmed(value: str, operator: str, pattern: Pieces) -> str:
    """`${x#pattern}` and `${x%pattern}`. Quoted wildcards have rules of their own here, and are not followed."""
    text = "".join(piece.text for piece in pattern)
    plain = not any(char in text for char in "\\~\0") and not any(
        piece.quoted and is_pattern([(piece.text, False)]) for piece in pattern
    )
    test = pattern_test([(text, False)]) if plain and len(value) <= _MAX_TRIMMED and value.isascii() else None
    if test is None:
        return UNKNOWN
    sizes = range(len(value) + 1)
    for size in sizes if len(operator) == 1 else reversed(sizes):
        cut = size if operator[0] == "#" else len(value) - size
        if test(value[:cut] if operator[0] == "#" else value[cut:]):
            return value[cut:] if operator[0] == "#" else value[:cut]
    return value
