import shutil
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from shell.script_oracle import compare, mutate
from support import require

from gatepost.shell.catalogue.readers.scripts import ScriptEffects
from gatepost.shell.catalogue.readers.sed import analyse


@pytest.mark.parametrize(
    "script",
    [
        *("", "10,20p", "5,$d", "$!N", "0~4p", "2,+3d", "2,~4d", "0,/w x/I{s//e/}", r"\,w x,d", "/a/,/b/ ! { p }"),
        *("s/a/w x/g", r"s/a\/w x/b/", "s|/|e|2", "s/[^/]*$//", "s/[]/]/w x/", "s/[[:space:]]*$//", "s/a/\\\nw x/"),
        *("y/ew/we/", "q5", "l 70", "#w x", "p # ;w x", ":a;N;$!ba;s/\\n/ /g", ":e\nbe", "/x/{ba};:a", "b end # e"),
        *("a w x;e", "1i\\\nw x\\\ne", "c\\  w x", r"3a\\    w x", "$a\\", "a x\\\nw y"),
        *("w /dev/stdout", "s/a/b/w /dev/stderr", "r /dev/stdin"),
    ],
)
def test_a_script_that_only_edits_has_no_effect(script):
    assert analyse(script) == ScriptEffects()


@pytest.mark.parametrize(
    ("script", "effects"),
    [
        ("w out", {"writes": ("out",)}),
        ("/x/Wout;p }", {"writes": ("out;p }",)}),
        ("s/a/b/ gw out\nw out", {"writes": ("out",)}),
        ("s/[/]/b/w out", {"writes": ("out",)}),
        ("s/a/[/w out]/", {"writes": ("out]/",)}),
        (r"s/[\]/b/w out", {"writes": ("out",)}),
        (":a;w out", {"writes": ("out",)}),
        ("a x\\\\\nw out", {"writes": ("out",)}),
        ("# note\nw out", {"writes": ("out",)}),
        ("1r one\n2R two", {"reads": ("one", "two")}),
        ("1e date; id", {"shell": ("date; id",)}),
    ],
)
def test_named_files_and_commands_are_listed(script, effects):
    assert analyse(script) == ScriptEffects(**effects)


@pytest.mark.parametrize(
    ("script", "why"),
    [
        *[(script, "runs its input") for script in ("e", "1e \np", "s/a/b/e", "s/a/b/g e")],
        (r"e \x64ate", "escapes"),
        *[(script, "not understood") for script in ("k", "s/a/b", "s/[/b/", "pp", "1", "1,p", "w", ":a w x", "séaébé")],
        (":a;a x\\\nw out", "differently"),
        ("s/[[:alpha:]/]/w x/", "differently"),
        ("y/[/]/", "differently"),
        ("a\\\\\nw out", "differently"),
        ("a\\ \nw out", "differently"),
        ("ba#;w out", "differently"),
        ("#\rw out", "differently"),
        ("w out ", "differently"),
        ("w out\\\nx", "differently"),
        pytest.param("#" + "x" * 2046 + "w out", "too long", id="long comment"),
    ],
)
def test_anything_else_is_a_doubt(script, why):
    (doubt,) = analyse(script).doubts
    assert why in doubt


def test_effects_before_a_doubt_are_kept():
    assert analyse("w out\nk").writes == ("out",)


@given(st.text("sywrea/\\[]:^;{}#\n 1,$!\0\ud800"))
def test_no_script_raises(script):
    assert isinstance(analyse(script), ScriptEffects)


@pytest.mark.parametrize("piece", ["[", "[[:a", "\\", " ", "p;", "s/[:/b/;", ":a;", "a\\\n", "}", "1 "])
@pytest.mark.parametrize("start", ["", "s/", "s/[", "b", "1"])
def test_a_huge_script_is_scanned_to_a_result(start, piece):
    assert analyse(start + piece * 20_000 + "\n" + "k" * 3000).doubts


NOISE = [*"\\\n;#{}[]/ \t\r!,^:=.|ewra", "\\\n", "[:", ":]", "w o", "\nw o\n"]
PIECES = [
    *"ax.*^]",
    "[/]",
    "[^/]",
    "[]/]",
    "[\\]",
    "[[]",
    "[[:alpha:]]",
    "[[:alpha:]/]",
    "[[./.]]",
    "\\/",
    "\\\\",
    "\\[",
]
PIECES += ["/w o", ";w o", "[", "\\\n", "|"]


def generate(random):
    def text():
        return "".join(random.choices(PIECES, k=random.randrange(3)))

    def command():
        cut = random.choice("///|,w;# ")
        address = random.choice(["", "", "", "1", "$", "1,2", "1~2", "1!", f"/a*{text()}/", f"\\{cut}a*{text()}{cut}I"])
        flags = random.choice(["", "g", "w o", " w f", "p", "e"])
        return address + random.choice(
            [
                *("p", "=", "l 3", "N", "w o", "W g", "r f", "R g", "e run", "{p}", "{w o\n}", f"#{text()}"),
                *[f"s{cut}a*{text()}{cut}{text()}{cut}{flags}"] * 5,
                *(f"y{cut}a[{cut}]b{cut}", f"y{cut}[]{cut}ab{cut}", "bz", "tz", "{bz}", ":y"),
                *(f"a {text()}", f"i\\\n{text()}", f"a\\{text()}"),
            ]
        )

    script = "".join(command() + random.choice([";", "\n", "\n"]) for _ in range(random.randint(1, 3)))
    return mutate(random, script, NOISE) + "\n:z"


def test_real_sed_does_nothing_unpredicted():
    require(shutil.which("bwrap"), "bubblewrap")
    random = Random(1)
    active, missed = compare(["sed", "-e"], analyse, [generate(random) for _ in range(800)])
    assert missed == []
    assert active > 50


def test_the_oracle_catches_a_blind_analyser():
    require(shutil.which("bwrap"), "bubblewrap")
    _, missed = compare(["sed", "-e"], lambda script: ScriptEffects(), ["p", "w o", "r f", "e run"])
    assert [script for script, _ in missed] == ["w o", "r f", "e run"]
