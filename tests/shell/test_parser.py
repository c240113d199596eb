"""What the parser builds, and what it refuses."""

import msgspec
import pytest

from gatepost.shell.syntax import tree as syntax
from gatepost.shell.syntax.cursor import MAX_LENGTH, MAX_NESTING, MAX_PIECES
from gatepost.shell.syntax.parser import parse
from gatepost.shell.syntax.tree import Arithmetic, Parameter, ParseError, Simple, Text, Word

PLACES = ("start", "end", "line_ends", "timed")


def nodes(node, kind):
    if isinstance(node, kind):
        yield node
    if isinstance(node, msgspec.Struct):
        node = msgspec.structs.astuple(node)
    if isinstance(node, tuple):
        for child in node:
            yield from nodes(child, kind)


def outline(node):
    """A tree in one line: words by their value, and no offsets or empty fields."""
    if isinstance(node, Word):
        return "?" if node.literal is None else node.literal
    if isinstance(node, tuple):
        return " ".join(filter(None, map(outline, node)))
    if not isinstance(node, msgspec.Struct):
        return "" if node is None or node is False else str(node)
    inside = outline(tuple(getattr(node, name) for name in node.__struct_fields__ if name not in PLACES))
    return {Simple: f"<{inside}>", syntax.Sequence: f"[{inside}]"}.get(type(node), f"{type(node).__name__}({inside})")


def argument(text):
    return parse(f"a {text}").commands[0].words[1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" # nothing\n", ""),
        ("a; b & c\nd", "<a> Background(<b>) <c> <d>"),
        ("a && b | c ||\nd &", "Background(AndOr(<a> && Pipeline(<b> <c>) || <d>))"),
        ("! a |& b", "Pipeline(<a> <b> True)"),
        ("! ! time -p a", "Pipeline(<a>)"),
        ("a | time b", "Pipeline(<a> <time b>)"),
        ("{ a; } >o; (b)", "Redirected([<a>] Redirect(> o)) Subshell([<b>])"),
        ("if a; then b; elif c; then d; else e; fi", "If([<a>] [<b>] [<c>] [<d>] [<e>])"),
        ("for i in x do; do a; done", "For(i x do [<a>])"),
        ("for ((i=0;i<2;i++)) do a; done", "ArithmeticFor(i=0 i<2 i++ [<a>])"),
        ("until a; do b; done", "While([<a>] [<b>] True)"),
        ("case x in a|b) c;& (d) ;; e) f\nesac", "Case(x CaseArm(a b [<c>] True) CaseArm(d []) CaseArm(e [<f>]))"),
        ("f() (a); function g { b; }", "Function(f Subshell([<a>])) Function(g [<b>])"),
        ("[[ ! -f a && ( b < c || d ) ]]", "Conditional(Test(-f a) Test(< b c) Test(d))"),
        ("[[ a =~ ^(b c|;)$ ]]", "Conditional(Test(=~ a ?))"),
        ("((a<(1)))", "ArithmeticCommand(a<(1))"),
        ("a=1 b+=(x y) c[1]=2 d e=3", "<Assignment(a 1) Assignment(b x y True) Assignment(c 2 1) d e=3>"),
        (">o a=1 b", "<Assignment(a 1) b Redirect(> o)>"),
        ("local -a x=(1) y=2", "<local -a y=2 Assignment(x 1)>"),
        ("a 2>&1 3 <i &>>o <<<s", "<a 3 Redirect(>& 1 2) Redirect(< i) Redirect(&>> o) Redirect(<<< s)>"),
        ("r\\\nm \\\n x &&\\\nb", "AndOr(<rm x> && <b>)"),
        ("a#b # c \\\nd", "<a#b> <d>"),
        ("a\r\nb \r#c", "<a\r> <b \r#c>"),
        ("'if' then }", "<if then }>"),
    ],
)
def test_structure(text, expected):
    assert outline(parse(text).commands) == expected


@pytest.mark.parametrize("text", ["[", "{}", "HEAD~3", "a=b", "-I{}", "--to=~/x", "a]b[", "{a}", "a,b", "$", "a$"])
def test_a_word_that_cannot_expand_is_literal(text):
    assert argument(text).literal == text


@pytest.mark.parametrize("text", ["~", "a=~/x", "a=b:~", "*.py", "a?", "[ab]", "['a']", "{a,b}", "{1..3}", "{a}b,c}"])
def test_a_word_that_can_expand_is_not(text):
    assert argument(text).literal is None


@pytest.mark.parametrize(("text", "value"), [("*{a,b}", "*{a,b}"), ("", ""), ("~", None), ("a:~", None), ("''~", "~")])
def test_an_assignment_expands_only_tildes(text, value):
    assert parse(f"v={text}").commands[0].assignments[0].value.literal == value


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("a'*'\"b\"\\?c", (Text("a", False), Text("*b?", True), Text("c", False))),
        ('""$a', (Text("", True), Parameter("a", False))),
        ('"$@"', (Parameter("@", True),)),
        ('"\\a\\$$12"', (Text("\\a$", True), Parameter("1", True), Text("2", True))),
        (r"$'\x41\101\n\cI\'\q\xc3\xa9'", (Text("AA\n\t'\\qé", True),)),
        ("${#a}${!b*}", (Parameter("a", False, "#"), Parameter("b", False, "!", operator="*"))),
        ("${a@P}", (Parameter("a", False, operator="@P"),)),
        ('"${a:-*}"', (Parameter("a", True, "", None, ":-", Word((Text("*", True),), 8, 9, "*")),)),
        ('"${a##*}"', (Parameter("a", True, "", None, "##", Word((Text("*", False),), 8, 9)),)),
        ("$[1]", (Arithmetic(Word((Text("1", True),), 4, 5, "1"), False),)),
    ],
)
def test_parts(text, parts):
    assert argument(text).parts == parts


@pytest.mark.parametrize(
    "text",
    [
        *('a "$(X)"', "a b<(X)", "a ${b:-$(X)}", 'a "${b/c/`X`}"', "a ${b[$(X)]}", "a ${b:$(X)}", "a $((1+$(X)))"),
        *(
            "a <<<$(X)",
            "a >$(X)",
            "a=$(X)",
            "a=(b $(X))",
            "a[$(X)]=1",
            "declare a=($(X))",
            "a `b \\`X\\``",
            "a `b \\$(X)`",
        ),
        *(
            "case a in $(X)) ;; esac",
            "[[ a =~ ($(X)) ]]",
            "for a in $(X); do b; done",
            "a <<E\n'$(X)'\nE",
            "a <<E\n`X`",
        ),
        *("a <<'E'\nb\\\nE\nX", "a <<E\n\\\\$(X)\nE", "a \"'$(X)'\"", "a $'\\''; X", "a \\ #; X", "a <<E; X\nE"),
    ],
)
def test_a_command_is_found_wherever_bash_runs_it(text):
    (found,) = [node for node in nodes(parse(text), Simple) if node.words and node.words[0].literal == "X"]
    assert "\\`" in text or "\\$(X)`" in text or text[found.start : found.end] == "X"


@pytest.mark.parametrize(
    "text",
    [
        *("a '$(X)'", 'a "\\$(X)"', 'a "<(X)"', "a # $(X)", "a ${b:-'$(X)'}", "a <<E'F'\n$(X)\nEF", "a <<E\n E\nX\nE"),
        *("a <<E\nE\r\nX", "a <<E <<F\nE\nX\nF", "a $'\\'; X'", "a \\\nX"),
    ],
)
def test_text_is_not_taken_for_a_command(text):
    assert [node.words[0].literal for node in nodes(parse(text), Simple)] == ["a"]


@pytest.mark.parametrize(
    ("text", "bodies"),
    [
        ("a <<E <<-'F'\n*\\$\\\"\nE\n\t$b\n\tF", ['*$\\"\n', "$b\n"]),
        ("a <<E\nb\\\nc\nE", ["bc\n"]),
        ("a <<E\nb", ["b\n"]),
        ("a <<E", [""]),
        ("a <<E\n$b\nE", [None]),
        ("a <<E |\nb\nE\nc", ["b\n"]),
        ("a \"$(cat <<'E'\nfix(x): don't (#1)\nE\n)\"", ["fix(x): don't (#1)\n"]),
        ("a \"$(cat <<'E'\n## Don't (ever) say `b`\n\nIt's \"c\"\nE\n)\"", ["## Don't (ever) say `b`\n\nIt's \"c\"\n"]),
    ],
)
def test_heredoc_bodies(text, bodies):
    assert [redirect.target.literal for redirect in nodes(parse(text), syntax.Redirect)] == bodies


def test_the_key_of_an_array_item_is_arithmetic():
    assert [node.expression.literal for node in nodes(parse("a=([i + 1]=b)"), Arithmetic)] == ["i + 1"]


@pytest.mark.parametrize(
    "text",
    [
        *("a 'b", 'a "b', "a `b", "a $(b", "a ${b", "a &&", "a |", "; a", "a;;", "a & ;", "( )", "{ a }", "a >", "fi"),
        *("if a; then fi", "a (b)", "a | ! b", "[[ a b ]]", "[[ ]]", "f() a", "a > 2>b", "{ (a) >b }", "a=(b)c"),
    ],
)
def test_invalid_text_is_refused(text):
    with pytest.raises(ParseError):
        parse(text)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("coproc a", "not supported"),
        ("select a in b; do c; done", "not supported"),
        ("a {fd}>b", "file descriptor"),
        ("!(a)", "extended glob"),
        ("a ${ b; }", "unsupported form"),
        ("a $((b) )", "subshell"),
        ("((a); b)", "subshell"),
        ('a $"b"', "locale"),
        ("a\0", "control character"),
        ("a \ud800", "unicode"),
        (r"a $'\0'", "byte"),
        (r"a $'\xff'", "not text"),
        (r"a $'\u0041'", "version"),
        ("a \"${b:-'$(X)'}\"", "do not protect"),
        ("a ${b['$(X)']}", "do not protect"),
        ("a=(['$(X)']=1)", "do not protect"),
        ("a $(('$(X)'))", "arithmetic"),
        ("a \"${b:-$'\\x24(X)'}\"", "does not protect"),
        ("a \"$(b ${c:-$'\\x24(X)'})\"", "does not protect"),
        ('a "${b:-"$"(X)}"', "lone `$`"),
        ('a "${b:-"\\$(X)"}"', "backslash"),
        ("a ${b:-<(X)}", "more than one way"),
        ("a {$,}{b@P}", "braces"),
        ("a {Z..a}'$(X)'", "braces"),
        ("a $b{c,d}", "braces"),
        ("a >&'$(X)'", "not plain text"),
        (">&-X", "not plain text"),
        ("a[ ;X; ]", "arithmetic"),
        ("$(>a ! X)", "reserved word"),
        ("$(time f() { a; })", "`time`"),
        ('a "$(b=(\\;))"', "backslash"),
        ("a &\\\n>b", "continuation"),
        ("i\\\nf a", "continuation"),
        ("a\\\n=b X", "continuation"),
        ('a "$\\\n(X)"', "continuation"),
        ("a $b\\\nc", "continuation"),
        ("a <<EF\nE\\\nF\nX\nEF", "continuation"),
        ("a <<E\nb\\\nE\nX\nE", "continuation"),
        ("a $(b <<E\nE)\nX\nE\n)", "shares its line"),
        ("a $(b <<E)\nX\nE", "crosses"),
        ("a $(b <<E\nE\nc; d)", "shares a substitution"),
        ("a \"$(b <<'E'\n) $(X)\nE\n)\"", "unpaired"),
        ("a \"$(b <<'E'\n'\nE\n)\" ')\"; X #'", "unpaired"),
        ('a "$(case b in c) d;; esac)"', "old bash"),
        ("a $(b <<'EF'\nE\\\nF\nX\nEF\n)", "continuation"),
        ("a <<$b\n$b", "delimiter"),
    ],
)
def test_what_bash_may_read_otherwise_is_refused(text, why):
    with pytest.raises(ParseError) as refusal:
        parse(text)
    assert why in refusal.value.why


def test_an_error_points_into_the_whole_text():
    with pytest.raises(ParseError) as refusal:
        parse("a <<E\nb $(c ;;)\nE")
    assert (refusal.value.why, refusal.value.at) == ("unexpected `;;`", 12)


@pytest.mark.parametrize(
    ("opener", "closer"),
    [("( ", " )"), ("{ ", "; }"), ('a=("$(', ')")'), ("${a:-", "}"), ("$[", "]"), ("f() { ", "; }"), ("[[ $(", ") ]]")],
)
def test_nesting_is_limited(opener, closer):
    assert parse(opener * 20 + "a" + closer * 20).commands
    with pytest.raises(ParseError, match=f"{MAX_NESTING} levels"):
        parse(opener * 5000 + "a" + closer * 5000)


@pytest.mark.parametrize("unit", ["a ", "a;", "\\a", "$a", "`a`", "\n", "a=1 ", ">a "])
def test_the_number_of_pieces_is_limited(unit):
    with pytest.raises(ParseError, match=f"{MAX_PIECES:,} words"):
        parse(unit * (MAX_PIECES + 1))


def test_length_is_limited():
    with pytest.raises(ParseError, match=f"{MAX_LENGTH:,} characters"):
        parse("a" * (MAX_LENGTH + 1))


@pytest.mark.parametrize("template", ["a <<'E'\n{}E", "a <<E\n{}E", "a <<-E\n{}E", "a \"$(b <<'E'\n{}E\n)\""])
def test_a_megabyte_heredoc_is_read(template):
    body = "a line with some 'text'\n" * 45_000
    (redirect,) = nodes(parse(template.format(body)), syntax.Redirect)
    assert redirect.target.literal == body
