"""sed: the files that it edits, and what its script reads, writes and runs.

The script is read as GNU sed reads it. Where BSD or BusyBox sed would end a piece of it elsewhere, and so could find a
command in what GNU takes for text, the scan stops with a doubt.
"""

from __future__ import annotations

import re

from gatepost.actions import Dynamic
from gatepost.regexes import regex
from gatepost.shell.catalogue.invocation import FileUse
from gatepost.shell.catalogue.readers.scripts import NO_EFFECTS, Scanner, ScriptEffects, Unreadable, follow_script
from gatepost.shell.catalogue.reading import Reading, may_be_several, suffixed

# BSD sed cuts a script into lines at its buffer's size, so the tail of a long comment or text becomes a command.
_LONGEST_LINE = 2047

_PLAIN = regex(r"(?:[0-9]+(?:,[0-9]+|,\$)?)?(?:[pdq]|s/[ -.0-Z^-~]*/[ -.0-Z^-~]*/g?)")

# Patterns past the fast path are compiled on first use, by `re`'s own cache.
_BLANKS = r"[ \t]*"
_SEPARATORS = r"[ \t\n;]*"
_LINE = r"[^\n]*"
_LINE_NUMBER = r"[0-9]+(?:[ \t]*~[ \t]*[0-9]+)?|\$|[+~][0-9]+"
_BRACKET = r"\[\^?\]?(?:\[:[a-z]+:\]|\[(?![:.=]|\[[:.=])|[^][\n])*"
_BRACKET_WITHOUT_CLASSES = r"\[\^?\]?[^]\n]*"
_TEXT = r"(?s)(?:[^\\\n]|\\.?)*"
_LABEL = r"[ \t]*[^\s;#}\\]*"

_SEDS_DIFFER = "the sed script is read differently by different seds"
_NOT_UNDERSTOOD = "the sed script is not understood"
_RUNS_INPUT = "the sed script runs its input as a command"
_SUFFIX = regex(r"(?:\.[^/]*)?")


def sed(reading: Reading) -> None:
    given = reading.given
    in_place = reading.each("-i") if "-i" in given else ()
    files, suffixes = _in_place_operands(reading) if in_place else (reading.operands, [])
    if reading.late_values and files:
        _bsd_script(reading, files[0])
        for word in reading.late_values:
            reading.file_if_exists("read", word)
    if "-e" in given or "-f" in given:
        scripts = reading.values("-e")
    else:
        scripts, files = files[:1], files if files and may_be_several(files[0]) else files[1:]
    follow_script(reading, scripts, analyse, "r", "w")
    for file in files:
        reading.file("read", file)
        if in_place:
            reading.file("write", file, in_place[0].names)
            for suffix in suffixes[-1:]:
                backup = Dynamic(f"a backup of {file}") if "*" in suffix else suffixed(file, suffix)
                reading.file("write", backup, in_place[0].names)


def _in_place_operands(reading: Reading) -> tuple[list[str], list[str]]:
    """The operands and the backup suffixes. BSD's `-i` takes the next word for its suffix, and GNU's does not."""
    files, last = reading.operands, reading.each("-i")[-1]
    suffixes = list(filter(None, reading.values("-i")))
    if not (files and last.value is None and (reading.options[-1] is last or reading.late_values)):
        return files, suffixes  # No operand comes straight after a bare `-i`.
    if type(files[0]) is str and _SUFFIX.fullmatch(files[0]):
        # To GNU's sed the suffix is an empty script, or a file if an option gives the script.
        suffix, *files = files
        suffixes += [suffix] if suffix else []
        for edited in [suffix] if reading.has("-e", "-f") else files[:1]:
            reading.file_if_exists("read", edited)
            reading.file_if_exists("write", edited, last.names)
    elif len(files) > 1 and not reading.values("-e"):
        _bsd_script(reading, files[1])
    return files, suffixes


def _bsd_script(reading: Reading, word: str) -> None:
    """`word` is a file to GNU's sed and the script to BSD's. `web/a.py` is then a harmless write of `eb/a.py`."""
    if type(word) is str and "w" in word:
        for name in analyse(word).writes:
            ordinary = not name.startswith(("/", ".")) and "/." not in name
            reading.files.append(FileUse("write", name, ("w",), if_exists=ordinary))


def analyse(script: str) -> ScriptEffects:
    """The effects of a script. Several `-e` scripts count as one, joined by newlines."""
    if len(script) <= _LONGEST_LINE and _PLAIN.fullmatch(script):
        return NO_EFFECTS
    scan = _Scan(script)
    try:
        scan.commands()
    except Unreadable as stop:
        scan.doubts.append(str(stop))
    if any(len(line.encode(errors="replace")) > _LONGEST_LINE for line in script.split("\n")):
        scan.doubts.append("a line of the sed script is too long for some seds")
    return scan.effects()


class _Scan(Scanner):
    """Moves through a sed script. Each method reads the piece of syntax that it is named after."""

    def __init__(self, script: str) -> None:
        super().__init__()
        self.script = script
        self.at = 0
        self.label_on_line = False

    def commands(self) -> None:
        if "\0" in self.script:
            raise Unreadable(_NOT_UNDERSTOOD)
        while True:
            if "\n" in self.take(_SEPARATORS):
                self.label_on_line = False
            if not self.peek():
                return
            start = self.at
            self.addresses()
            self.command(self.next())
            # For BSD sed a label runs to the end of its line, so the next line starts a command whatever came before.
            if self.label_on_line and self.script.find("\n", start, self.at) >= 0:
                raise Unreadable(_SEDS_DIFFER)

    def addresses(self) -> None:
        if self.address() and self.take(r"[ \t]*,[ \t]*") and not self.address():
            raise Unreadable(_NOT_UNDERSTOOD)
        self.take(r"[ \t]*!?[ \t]*")

    def address(self) -> bool:
        if self.take(_LINE_NUMBER):
            return True
        if not self.take(r"\\") and self.peek() != "/":
            return False
        self.regex(self.delimiter())
        self.take(r"[ \tIM]*")
        return True

    def command(self, name: str) -> None:
        match name:
            case "{":
                return
            case "#":
                self.rest_of_line()
            case "a" | "i" | "c":
                self.text()
            case ":" | "b" | "t" | "T":
                self.label()
            case "r" | "R":
                self.reads.append(self.file_name())
            case "w" | "W":
                self.writes.append(self.file_name())
            case "e":
                self.execute()
            case "s":
                self.substitute()
            case "y":
                self.transliterate()
            case "q" | "Q" | "l":
                self.take(r"[ \t]*[0-9]*")
            case "}" | "=" | "d" | "D" | "F" | "g" | "G" | "h" | "H" | "n" | "N" | "p" | "P" | "x" | "z":
                pass
            case _:
                raise Unreadable(_NOT_UNDERSTOOD)
        self.take(_BLANKS)
        if self.peek() not in ("", "\n", ";", "}", "#"):
            raise Unreadable(_NOT_UNDERSTOOD)

    def substitute(self) -> None:
        delimiter = self.delimiter()
        self.regex(delimiter)
        self.delimited(delimiter)
        if "e" in self.take(r"[ \t0-9gpiImMe]*"):
            self.doubts.append(_RUNS_INPUT)
        if self.take("w"):
            self.writes.append(self.file_name())

    def transliterate(self) -> None:
        delimiter = self.delimiter()
        start = self.at
        self.regex(delimiter)  # As BusyBox does, although brackets mean nothing here.
        end, self.at = self.at, start
        self.delimited(delimiter)
        if self.at != end:
            raise Unreadable(_SEDS_DIFFER)
        self.delimited(delimiter)

    def execute(self) -> None:
        line = self.rest_of_line().lstrip(" \t")
        if not line:
            self.doubts.append(_RUNS_INPUT)
        elif "\\" in line:
            raise Unreadable("the sed script runs a command that holds escapes")
        else:
            self.shell.append(line)

    def text(self) -> None:
        self.take(_BLANKS)
        # Seds disagree on whether the next line is text when this one holds only blanks and backslashes.
        if not self.take(r"\\\n") and self.take(r"[ \t\r\\]*\n"):
            raise Unreadable(_SEDS_DIFFER)
        self.take(_TEXT)

    def label(self) -> None:
        self.label_on_line = True
        label = self.take(_LABEL).strip()
        # Some seds take a `#` that touches the label, or stands for it, as part of it.
        if self.take(r"[ \t]*}[ \t}]*#|#") or (not label and self.peek() == "#"):
            raise Unreadable(_SEDS_DIFFER)

    def file_name(self) -> str:
        name = self.rest_of_line().lstrip(" \t")
        if not name:
            raise Unreadable(_NOT_UNDERSTOOD)
        if name != name.strip():  # BSD sed trims it.
            raise Unreadable(_SEDS_DIFFER)
        return name

    def rest_of_line(self) -> str:
        line = self.take(_LINE)
        # BusyBox joins a line that ends in a backslash to the next, and ends a comment at a carriage return.
        if line.endswith("\\") or "\r" in line:
            raise Unreadable(_SEDS_DIFFER)
        return line

    def delimiter(self) -> str:
        delimiter = self.next()
        if not delimiter or not delimiter.isascii() or delimiter in "\n\r\\[]":
            raise Unreadable(_NOT_UNDERSTOOD)
        return delimiter

    def regex(self, delimiter: str) -> None:
        """Move past a regular expression, in whose brackets the delimiter is an ordinary character."""
        start = self.at
        self.delimited(delimiter, _BRACKET)
        if self.script.find("[:", start, self.at) >= 0:
            end, self.at = self.at, start
            self.delimited(delimiter, _BRACKET_WITHOUT_CLASSES)  # As BusyBox does.
            if self.at != end:
                raise Unreadable(_SEDS_DIFFER)

    def delimited(self, delimiter: str, bracket: str | None = None) -> None:
        """Move past the next delimiter that is neither escaped nor in a `bracket`."""
        while (char := self.peek()) != delimiter:
            if char in ("", "\n"):
                raise Unreadable(_NOT_UNDERSTOOD)
            if char == "[" and bracket:
                self.take(bracket)
                if self.peek() != "]":
                    raise Unreadable(_NOT_UNDERSTOOD)
            self.at += 2 if char == "\\" else 1
        self.at += 1

    def peek(self) -> str:
        return self.script[self.at : self.at + 1]

    def next(self) -> str:
        char = self.peek()
        self.at += len(char)
        return char

    def take(self, pattern: str) -> str:
        found = re.compile(pattern).match(self.script, self.at)
        if not found:
            return ""
        self.at = found.end()
        return found[0]
