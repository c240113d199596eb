"""The parser against real bash, on generated text.

Generated text names only made-up commands (`m1`, `m2`, …), and runs in bubblewrap with no network and no PATH.
For a longer run, set PARSER_FUZZ_SCALE, and perhaps PARSER_FUZZ_SEED and PARSER_FUZZ_BASH.
"""

import itertools
import os
import random
import re
import shutil
import subprocess

import msgspec
import pytest
import support

from gatepost.shell.syntax import tree as syntax
from gatepost.shell.syntax.parser import parse
from gatepost.shell.syntax.tree import ParseError, Simple, Word

SCALE = int(os.environ.get("PARSER_FUZZ_SCALE", "1"))
SEED = int(os.environ.get("PARSER_FUZZ_SEED", "1"))
BASH = os.environ.get("PARSER_FUZZ_BASH") or shutil.which("bash")

# In a template, C is a command, L a list, W a word, Q text in double quotes, A arithmetic, and M a made-up name.
GRAMMAR = {
    "L": ["C", "C", "C; C", "C\nC", "C && C", "C || C", "C | C", "! C", "C # x\nC", "C |\nC", "C \\\n&& C", "time C"],
    "C": [
        *("M", "M W", "M W", "M W W", "M W >o", "2>o M W", "M <<<W", "v=W M", "v=W", "a=(W W)", "a[A]=W", "M >W"),
        *("M 2>&1 W", "declare a=(W)", "a=([1]=W)", "{ L; }", "( L )", "{ L\n} >o", "( L & wait )", "f() { L; }"),
        *("if L; then L; else L; fi", "if ! M; then M; elif L; then L; fi", "for i in W W; do L; done"),
        *("while L; do L; break; done", "until M; do M; done", "for ((i=0; i<1; i++)); do L; done", "((A))"),
        *("case W in W) L;; *) L;; esac", "case x in (W|x) L;& (y) L;; esac", "function g { L; }", "[[ W ]]"),
        *("[[ W == W && -n W ]]", "[[ ! ( W < W ) || x =~ (W|b c)W ]]", "[[ x == @(W|b) ]]", "{ M <<E\nQ\nE\n}"),
        *("{ M <<'E'\nQ\nE\n}", "{ M <<-E <<\\F\n\tQ\n\tE\nQ\nF\n}", "M $(M <<E\nQ\nE\n)", "M \"$(M <<'E'\nQ\nE\n)\""),
    ],
    "W": [
        *("x", "x", "WW", "'Q'", '"Q"', '"QQ"', "$'x\\t\\''", "\\;", "$s", "${s}", "$(L)", "`M W`", "<(L)", "${u:-W}"),
        *("${s#W}", "${s/W/W}", "${s:A}", "${a[A]}", "$((A))", "$[A]", "{x,W}", "`M \\`M\\``", "x\\\ny", "${s:+W}"),
    ],
    "Q": [
        *("x y", "QQ", "$s", "$(L)", "`M W`", "\\$(M)", "\\\\$(M)", "'$(M)'", "${u:-Q}", "${u:-W}", "${s%W}", "$((A))"),
        *("\\`M\\`", "x\\\ny", "\nM\n", "${s/x/W}", "(M)", "${u:?W}"),
    ],
    "A": ["1", "1", "A+A", "(A)", "$(M)0", "`M`0", "a[A]", "${u:-0}", '"1"', "W", "1<<2"],
}
NOISE = [
    *" \t\n\r;&|()<>{}[]'\"`$\\#!=-,~*2E",
    *("\\\n", "\\\n", "$(", "${", "((", "))", "$'", "<<", ">&", ";;", "[[ ", " ]]", "<(", "\nE\n", "\\\\", "''", '""'),
    *(f" {word} " for word in ("if", "then", "fi", "do", "done", "in", "case", "esac", "time", "{", "}", "!", "m0")),
]
WORD_PIECES = [
    *"ab1/.,:=~*?[]{}!-+@%^#é\r",
    *(
        "a=",
        "..",
        "{a,b}",
        "$",
        "'",
        "''",
        '"',
        '""',
        "\\",
        "\\\n",
        "' '",
        "$'",
        "\\n",
        "\\x41",
        "\\101",
        "\\cA",
        "\\cf",
    ),
    *("$'\\e\\q\\?'", "$'\\xc3\\xa9'", '"\\a\\$\\\\"', '"\\\n"', "'\\\n'"),
]
# Each is wrapped around the last, at random, to bury a command under layers of quoting.
LAYERS = [
    *("'_'", '"_"', '"_"', "$'_'", "\\_", "${u:-_}", "${s:+_}", "${s#_}", "${s/x/_}", "${s/_}", "${s:_}", "${a[_]}"),
    *("$((_))", "$[_]", "$(m2 _)", "`m3 _`", "<(m4 _)", "{_,}", "{,_}x", "$(m5 <<E\n_\nE\n)", "$(a=(_))", "_'", "'_"),
    *('_"', '"_', "_}", "_)", "#_", " _", "$_", "${u:?_}", "${u=_}", "$([[ x =~ (_) ]])"),
]
BURIED = ["$(m0)", "`m0`", "<(m0)", "(m0)", ";m0;", "\\x24(m0)", "$\\(m0)", '$""(m0)', "\nm0\n"]
PLACES = ["m1 _", "m1 _", "m1 <<E\n_\nE", "m1 <<<_", "m1 >&_", "v=_", "a=(_)", "a[_]=1", "a=([_]=1)", "((_))"]
PLACES += ["[[ x == _ ]]", "[[ x =~ _ ]]", "case x in _) ;; esac"]
BODY_PIECES = [*"EEx \t\t\n\n\n\\\\'\"$`", "\\\n", "\\$", "\nE\n", "\n\tE\n", "\r"]


def expand(rng, template, depth, names):
    def fill(found):
        if found[0] == "M":
            return f"m{next(names)}"
        choices = GRAMMAR[found[0]]
        return expand(rng, rng.choice(choices) if depth > 0 else choices[0], depth - 1, names)

    return re.sub("[LCWQAM]", fill, template)


def scripts(rng):
    """Generated scripts, most of them then damaged."""
    while True:
        text = expand(rng, rng.choice(["L", "C", "M W", 'M "Q"']), rng.randint(2, 4), itertools.count(1))
        for _ in range(rng.choice([0, 1, 1, 2, 3])):
            at = rng.randint(0, len(text))
            text = text[:at] + rng.choice([rng.choice(NOISE)] * 3 + [""]) + text[at + rng.choice([0, 0, 1, 2]) :]
        yield text


def buried_commands(rng):
    while True:
        text = rng.choice(BURIED)
        for layer in [*rng.choices(LAYERS, k=rng.randint(1, 4)), rng.choice(PLACES)]:
            text = layer.replace("_", text)
        yield text


def soup(rng, pieces, most):
    while True:
        yield "".join(rng.choices(pieces, k=rng.randint(1, most)))


def accepted(texts, count, keep=lambda tree: True):
    """The first `count` distinct texts that parse, with their trees."""
    trees = {}
    for text in itertools.islice(texts, count * SCALE * 200):
        try:
            tree = parse(text)
        except ParseError:
            continue
        if keep(tree):
            trees[text] = tree
        if len(trees) == count * SCALE:
            return trees
    pytest.fail("the parser refuses nearly everything")


def nodes(node):
    if isinstance(node, msgspec.Struct):
        yield node
        node = msgspec.structs.astuple(node)
    if isinstance(node, tuple):
        for child in node:
            yield from nodes(child)


def simple_commands(tree):
    return [node for node in nodes(tree) if isinstance(node, Simple) and node.words]


def in_bash(step, texts):
    """Run `step` with each text as `$text`, and return what it printed for each."""
    support.require(BASH and shutil.which("bwrap"), "bash or bubblewrap")
    # The pipe waits for whatever the text leaves running, and the dot keeps the last newline.
    output = f'"$({step} </dev/null | {shutil.which("cat")}; printf .)"'
    driver = f"""cd /mnt; : >a; : >b; : >ab
        while IFS= read -rd '' text; do printf '%s\\0' {output}; done"""
    jail = ["bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    done = subprocess.run(
        [shutil.which(jail[0]), *jail[1:], "--tmpfs", "/mnt", BASH, "-c", driver],
        input="".join(text + "\0" for text in texts).encode(),
        capture_output=True,
        check=True,
        env={"PATH": "/nowhere", "HOME": "/mnt/home", "LC_ALL": "C.UTF-8"},
    )
    outputs = [output[:-1] for output in done.stdout.decode(errors="replace").split("\0")[:-1]]
    return dict(zip(texts, outputs, strict=True))


def commands_run(texts):
    """For each text, the words of each made-up command that bash ran."""
    prelude = r"""s=xy a=(1 2) FUNCNEST=3; ulimit -t 1
        command_not_found_handle() { local IFS=$'\3'; local line="$*"; printf '%s\2' "${line//$'\n'/$'\4'}" >&9; }
    """.replace("'", "'\\''")
    step = f"""{shutil.which("timeout")} 2 "$BASH" -c '{prelude}'"$text" 9>&1 >/dev/null 2>&1"""
    return {
        text: [line.replace("\4", "\n").split("\3") for line in output.split("\2")[:-1]]
        for text, output in in_bash(step, texts).items()
    }


def assert_none(disagreements):
    shortest = [f"\n{text!r} -> {disagreements[text]!r}" for text in sorted(disagreements, key=len)[:25]]
    if shortest:
        pytest.fail(f"bash disagrees on {len(disagreements)} texts:" + "".join(shortest))


@pytest.fixture
def rng():
    return random.Random(SEED)


def test_bash_accepts_what_the_parser_accepts(rng):
    tokens = [*NOISE, " m1", " m2 ", "a=", " for i ", "f()", " == ", " -n "]
    texts = [*accepted(scripts(rng), 400), *accepted(soup(rng, tokens, 8), 200)]
    # An error in `[[ ]]` leaves the status at 0, so look at the messages.
    complaints = in_bash('"$BASH" -n -c -- "$text" 2>&1', texts)
    unended = r"(?s)[^\n]*warning: here-document.*?'\)\n"
    assert_none({text: said for text, said in complaints.items() if re.sub(unended, "", said)})


@pytest.mark.parametrize("texts", [scripts, buried_commands])
def test_every_command_that_bash_runs_is_in_the_tree(rng, texts):
    trees = accepted(texts(rng), 400, lambda tree: all(c.words[0].literal for c in simple_commands(tree)))
    runs = commands_run(trees)
    hidden = {}
    for text, tree in trees.items():
        predicted = [[word.literal for word in command.words] for command in simple_commands(tree)]
        for words in runs[text]:
            if not any(words == known or (None in known and words[0] == known[0]) for known in predicted):
                hidden[text] = words
    assert_none(hidden)
    assert sum(map(len, runs.values())) > len(trees) / 2


def test_the_tree_is_the_one_that_bash_prints_back(rng):
    def outline(tree):
        """What the reprint must keep. It respells `elif`, `|&`, descriptors and the blanks in arithmetic."""
        kinds = (syntax.Subshell, syntax.For, syntax.While, syntax.CaseArm, syntax.AndOr, syntax.Background)
        kinds += (syntax.Substitution, syntax.Parameter, syntax.Arithmetic, syntax.Assignment, syntax.Test)
        return [
            [word.literal for word in node.words] if isinstance(node, Simple) else type(node).__name__
            for node in nodes(tree)
            if isinstance(node, (Simple, *kinds))
        ]

    # The reprint of heredocs is faulty in some versions.
    texts = (f"w() {{\n{text}\n}}" for text in scripts(rng) if "<<" not in text.replace("<<<", ""))
    trees = accepted(texts, 400, lambda tree: len(tree.commands) == 1 and isinstance(tree.commands[0], syntax.Function))
    different = {}
    for text, reprint in in_bash('(eval "$text"; declare -f w) 2>&1', trees).items():
        try:
            if outline(parse(reprint)) != outline(trees[text]):
                different[text] = reprint
        except ParseError as error:
            if "`case` pattern" not in error.why:  # The reprint drops the `(` before a pattern.
                different[text] = (reprint, error.why)
    assert_none(different)


def test_literal_words_have_the_value_that_bash_gives_them(rng):
    def literal(tree):
        return all(word.literal is not None for word in nodes(tree) if isinstance(word, Word))

    texts = (rng.choice(["m1 {}", 'v={}; m1 "$v"']).format(word) for word in soup(rng, WORD_PIECES, 6))
    trees = accepted(texts, 400, lambda tree: literal(tree.commands[0]) and len(simple_commands(tree)) == 1)
    wrong = {}
    for text, run in commands_run(trees).items():
        first, *rest = trees[text].commands
        if first.words or (rest and literal(first) and len(rest[0].words) == 2 and rest[0].words[1].literal is None):
            expected = [word.literal for word in first.words] or ["m1", first.assignments[0].value.literal]
            if run != [expected]:
                wrong[text] = (run, expected)
    assert_none(wrong)


def test_heredocs_have_the_body_that_bash_gives_them(rng):
    def body(tree):
        return tree.commands[1].redirects[0].target.literal

    openers = ["<<E", "<<-E", "<<'E'", '<<-"E"', "<<\\E", "<<E''"]
    report = "trap 'm1 \"$v\"' EXIT; IFS= read -rd '' v "
    trees = accepted((f"{report}{rng.choice(openers)}\n{text}" for text in soup(rng, BODY_PIECES, 8)), 300, body)
    runs = commands_run(trees)
    assert_none({text: runs[text] for text, tree in trees.items() if ["m1", body(tree)] not in runs[text]})


def test_any_text_gives_a_tree_or_an_error_within_it(rng):
    noise = soup(rng, [*NOISE, *WORD_PIECES, "\0", "\ud800", "²"], 12)
    for text in itertools.islice(itertools.chain.from_iterable(zip(scripts(rng), noise, strict=False)), 5000 * SCALE):
        try:
            tree = parse(text)
        except ParseError as error:
            spans = [(error.at, error.at)]
        else:
            spans = [(node.start, node.end) for node in nodes(tree) if hasattr(node, "start")]
        assert all(0 <= start <= end <= len(text) for start, end in spans), text
