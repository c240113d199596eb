"""Finds secrets in text, by their shape or by the name that they are given. Two rules hold throughout.

The search takes linear time: no pattern backtracks, and no text is scanned again by the next attempt. A pattern is
compiled only when the text holds its hint, a short fixed string, since most text holds none.

A secret never includes shell syntax, or a command could be hidden from the log by making it look like a secret. It
ends at the first space or operator, unless it lies in quotes that certainly make it plain data.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator

from gatepost.caching import cached_property
from gatepost.secret_names import NAME_HINTS, is_secret_name

Span = tuple[int, int]

_WORD = r"""[^\s;&|<>()$`'"\\]"""
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"

# Each row has the prefixes that a vendor gives its keys, and a pattern for the rest of a key.
_VENDORS = (
    (("sk-",), r"[\w-]{16,}+"),
    (("sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_"), r"\w{10,}+"),
    (("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), r"\w{20,}+"),
    (("glpat-", "glrt-", "gldt-", "dckr_pat_", "GOCSPX-", "tvly-", "pplx-"), r"[\w-]{16,}+"),
    (("xoxa-", "xoxb-", "xoxe-", "xoxp-", "xoxr-", "xoxs-", "xapp-"), r"[\w-]{10,}+"),
    (("AKIA", "ASIA"), r"[A-Z0-9]{16,}+"),
    (("AIza", "pypi-AgE", "ya29.", "hvs.", "AGE-SECRET-KEY-"), r"[\w-]{24,}+"),
    (("hf_", "npm_", "gsk_", "xai-", "r8_", "dop_v1_", "shpat_", "lin_api_", "ntn_"), r"[A-Za-z0-9]{30,}+"),
    (("SG.",), r"[\w-]{20,24}+\.[\w-]{30,}+"),
)
# Each row has a hint in lower case, and a pattern whose group is the secret.
_SHAPES = (
    ("eyj", r"(?:(?<![\w-])|(?<=\\[nrt]))(eyJ[\w-]{5,}+\.[\w-]{2,}+\.[\w.-]*+)"),
    ("bearer", r"(?i)\bbearer[ \t]++((?=[a-z]*+[\d_.~+/=-]++[a-z\d]|[a-z]*+\d|[a-z]{20})[\w.~+/=-]{6,}+)"),
    ("://", r"://[^\s/:?#]*+:(?!\d++[?#])([^\s/'\"]+)@"),
    ("hooks.slack.com", r"hooks\.slack\.com/services/([\w/]{20,}+)"),
    ("sig=", r"[?&]sig=([\w%+/=-]{16,}+)"),
)
# Some forms, such as `-p x`, are secrets only in one command. Each row has a hint, that context, and the form.
_IN_CONTEXT = (
    ("curl", r"\bcurl\b[^\n]*+", r"""[ \t](?:-u[ \t]*+|--(?:proxy-)?user[ \t=]++)['"]?[\w.@+-]*+:([^\s'"]++)"""),
    ("mysql", r"(?<!name )\bmysql\w*+[ \t][^\n;&|]*+", r"""[ \t]-p['"]?([^\s'"]++)"""),
    ("redis-cli", r"\bredis-cli[ \t][^\n;&|]*+", r"""[ \t](?:-a|--pass)[ \t]++['"]?([^\s'"]++)"""),
    ("sshpass", r"\bsshpass[ \t]++-p[ \t]*+\S++", r"""-p[ \t]*+['"]?([^\s'"]++)"""),
    ("login", r"\b(?:docker|podman) login\b[^\n;&|]*+", r"""[ \t]-p[ \t]*+['"]?([^\s'"]++)"""),
    ("cookie:", rf"(?i)\bcookie:(?:[ \t]*+[\w.-]++={_WORD}*+;?)++", rf"=({_WORD}++)"),
    # This finds a private key's lines. A line with no capital letter is far more likely to be a command.
    (
        "private key",
        r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----.*?(?:-----END|\Z)",
        r"""(?m)(?:(?:^|(?<=\\n))[ \t]*+["']?(?=[\w+/=]++(?:\r?$|\\[rn]|["']))"""
        r"""|(?<=[ "'-])(?=[\w+/=]{60}|[\w+/=]++ ?-----END))((?=[a-z\d+/=]*+[A-Z])[A-Za-z\d+/=]++)""",
    ),
)

_NAMED = (
    r"(?<![\w.-])(?P<name>[\w.-]++)(?:"
    r"""(?:\\?["']\]?)?(?:(?P<tight>=)(?!=)|[ \t]++:?=[ \t]*+(?!=)|(?P<colon>:)(?!:)[ \t]*+)"""
    r"|(?P<option>[ \t]++)(?!-))"
)
_VALUE = rf"""(?P<quote>\\?["'])?(?:(?i:bearer|basic|token|digest)[ ](?=\S))?(?P<word>{_WORD}*+)"""
_NOT_VALUES = frozenset({"true", "false", "none", "null", "nil", "str", "string", "yes", "no", "{", "[", "{{"})

_QUOTING = (
    r"(?s)\\.|(?<![^\s;&|(])#[^\n]*+"
    r"""|(?P<plain>'[^']*+'|"(?:[^"\\`$]|\\.|\$(?![({\[]))*+")"""
    r"""|(?P<doubt>["'`]|<<|\$['{])"""
)
_LONGEST_LEAD = 200
# These commands have a shell read their arguments again, and quoted text is then no longer plain data.
_EVALUATES_TEXT = (
    r"(?<![\w.-])(?:eval|ssh|su|watch|trap|alias|source|parallel|tmux|screen|script|flock|xargs|(?:ba|da|z|k|a|fi)?sh)"
    r"""(?![\w.-])|\benv[ \t]++-|[ \t]-c[ \t]|(?:^|[;&|(\n])[ \t]*+"?\$"""
)


def find_secrets(text: str) -> Iterator[Span]:
    """Where the secrets in `text` are, in no order. Spans may overlap."""
    lower = text.lower()
    quotes = _Quotes(text)
    for start, end in _by_shape(text, lower):
        end = quotes.clip(start, end)
        if start < end:
            yield start, end
    if any(hint in lower for hint in NAME_HINTS):
        yield from _by_name(text, quotes)


def _by_shape(text: str, lower: str) -> Iterator[Span]:
    """The secrets that can be recognised without a name, such as a vendor's key or the password in a URL."""
    for prefixes, rest in _VENDORS:
        for prefix in prefixes:
            if prefix in text:
                for found in re.finditer(_START + re.escape(prefix) + f"({rest})", text, re.ASCII):
                    # Ordinary words after the prefix, as in `sk-learn-model-selection`, are no key.
                    if not re.fullmatch(r"(?:[a-z]{1,15}+[_-]?)(?<=[_-])(?:[a-z]{1,15}+(?:[_-]|\Z))++", found[1]):
                        yield found.span()
    for hint, pattern in _SHAPES:
        if hint in lower:
            yield from (found.span(1) for found in re.finditer(pattern, text))
    for hint, context, pattern in _IN_CONTEXT:
        if hint in lower:
            for stretch in re.finditer(context, text):
                yield from (found.span(1) for found in re.compile(pattern).finditer(text, *stretch.span()))


def _by_name(text: str, quotes: _Quotes) -> Iterator[Span]:
    """The values in `NAME=value`, `name: value` and `--name value`."""
    done = 0
    for named in re.finditer(_NAMED, text):
        if named.start() < done or (named["option"] and named["name"][0] != "-") or not is_secret_name(named["name"]):
            continue
        value = re.compile(_VALUE).match(text, named.end())
        assert value  # Every part of the pattern is optional.
        start, done = value.span("word")
        if value["quote"]:
            opener = value.end("quote") - 1
            if (around := quotes.around(start)) and around[0] == opener and not text.startswith('"$', opener):
                done = quotes.clip(start, around[1])
            if start < done:
                yield start, done
        elif _is_bare_secret(text, named, value):
            yield start, start + len(value["word"].rstrip(",}") or value["word"])


def _is_bare_secret(text: str, named: re.Match[str], value: re.Match[str]) -> bool:
    """Whether the unquoted word after a secret's name is its value, and not code or prose."""
    word, end = value["word"], value.end()
    if not word or word.rstrip(",").lower() in _NOT_VALUES:
        return False
    if text.startswith("(", end) or word.startswith(("self.", "os.environ", "process.env.")):
        return False  # This is source code that fetches a secret.
    if not named["colon"] or named["name"].lower().endswith("authorization"):
        return True
    # A colon is common in prose, and in `sudo -p password: rm x`. A setting or a header has nothing after its value.
    return word.endswith((",", "}")) or bool(re.compile(r"""[ \t]*+(?:[\r\n#}]|\Z)|["'\\]""").match(text, end))


class _Quotes:
    """The quoted strings of a text that are certainly plain data to a shell."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _spans(self) -> list[Span]:
        """The positions of each opening and closing quote, up to the first syntax that this cannot follow."""
        spans: list[Span] = []
        if re.search(_EVALUATES_TEXT, self._text):
            return spans
        for found in re.finditer(_QUOTING, self._text):
            if found["doubt"]:
                break
            if (plain := found["plain"]) and not any(mark in plain for mark in ("\n", "$(", "`")):
                spans.append((found.start(), found.end() - 1))
        return spans

    def around(self, position: int) -> Span | None:
        """The positions of the quotes that enclose `position`, if any do."""
        index = bisect_right(self._spans, (position, 0)) - 1
        return self._spans[index] if index >= 0 and position <= self._spans[index][1] else None

    def clip(self, start: int, end: int) -> int:
        """Where a secret from `start` to `end` must stop, so as to hide no shell syntax."""
        word = re.compile(_WORD + "*+").match(self._text, start, end)
        assert word
        if word.end() == end:
            return end
        around = self.around(start)
        if not around or end > around[1] or (self._text[around[0]], self._text[start]) == ('"', "$"):
            return word.end()
        # Quotes with other words before the secret may hold a whole command line, for some program to run.
        lead = self._text[around[0] + 1 : min(start, around[0] + _LONGEST_LEAD)]
        return end if start - around[0] <= _LONGEST_LEAD and len(lead.split(None, 1)) < 2 else word.end()
