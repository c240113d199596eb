import shutil
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from shell.script_oracle import compare, mutate
from support import require

from gatepost.shell.catalogue.readers.awk import analyse
from gatepost.shell.catalogue.readers.scripts import ScriptEffects


@pytest.mark.parametrize(
    "script",
    [
        *("", "{print $1}", "$1 > 5", "NR>=2 && NR>1 {print}", "{if ($1 > 5) print; else print ($2 > 1)}"),
        *("{print $1; x = $1 > 2}", "{print $1\nx = $1 > 2}", '{printf("%d", $1 > 2)}', "$1 || $2"),
        *('{print "a > b | system(c)"}', r'{print "\" > x"}', "/a|b>c/", r"/a\/|system/", "$0 ~ /[^/]*|@/"),
        *("{print $1 / 2} # > x", "$1 / 2 > $3 / 4", "($1) / 2 > 1", "$1 > 0 {x /= 2}", "length / 2 > 1"),
        *("{getline; print}", "{while ((getline line) > 0 && n < 5) n++}", "{getline a[i]}", "{filesystem++}"),
        *('{print > "/dev/stderr"}', '{getline < "/dev/stdin"}', '{print ENVIRON["HOME"]}'),
        *("FILENAME == ARGV[1] {print}", "ARGV[1] == FILENAME", "BEGIN {for (i = 1; i < ARGC; i++) print ARGV[i]}"),
    ],
)
def test_a_program_that_only_filters_has_no_effect(script):
    assert analyse(script) == ScriptEffects()


@pytest.mark.parametrize(
    ("script", "effects"),
    [
        ('{print > "out"}', {"writes": ("out",)}),
        ('{printf("%s", $1) >> "out"; print 1,\n2 > "two"}', {"writes": ("out", "two")}),
        ('{print 1, # note\n2 \\\n> "out"}', {"writes": ("out",)}),
        ('/"/ {print > "out"} /"/', {"writes": ("out",)}),
        ('{x = a / 2; print > "out"; x = a / 2}', {"writes": ("out",)}),
        ('{while ((getline line < "in") > 0) print line}', {"reads": ("in",)}),
        ('{getline $1 < "in"; getline a[1] < "two"}', {"reads": ("in", "two")}),
        (r'{system("echo \"a\"")}', {"shell": ('echo "a"',)}),
        ('{print | "sort"}', {"shell": ("sort",)}),
        ('{"date" | getline now}', {"shell": ("date",)}),
    ],
)
def test_named_files_and_commands_are_listed(script, effects):
    assert analyse(script) == ScriptEffects(**effects)


DOUBTS = {
    "command that it computes": [
        *("{system($1)}", '{system("a" $1)}', '{print | "a" $1}', '{$1 "a" | getline}', "{c | getline}"),
        *(r'{system("\162m")}', "{awk::system($1)}"),
    ],
    "writes a file": ["{print > $1}", '{print > "a" $1}', '{print > ("a")}', "{print $1 > 5}"],
    "reads a file": ["{getline < $1}", '{getline x < "a" $1}'],
    "does not name": ['{getline a[i + 1] < "in"}', '{getline $(1) < "in"}'],
    "coprocess": ['{print |& "a"}'],
    "network": ['{print > "/inet/tcp/0/example.invalid/80"}', '{getline < "/inet4/tcp/0/example.invalid/80"}'],
    "loads": ['@load "x"', '@include "x"', '{f = "sys" "tem"; @f("a")}', '{extension("a", "b")}'],
    "which files": ['{ARGV[1] = "a"}', "{ARGC++}", '{split("a", ARGV)}', '{sub(/a/, "b", ARGV[1])}', '{SYMTAB["a"]}'],
    "environment": ["{for (k in ENVIRON) print k}", "{print ENVIRON[k]}", '{ENVIRON["PATH"] = "."; system("ls")}'],
    "differently": [
        '{x = 1print /1; system("a"); x = 1/ 1}',
        *('{if (1) /"/; system("a") #"\n}', '{x = length /"/; system("a") #"\n}', '{x = 1 /="/; system("a") #"\n}'),
        *('{x++ /"/; system("a") #"\n}', r"/[\]/|]/", '{0xfsystem("a")}', '{x = getline > 0 && 1 < "in"}'),
    ],
    "not understood": ['{print > "a}', "/a|b", "{print 1) > 2}", "`>", '#\rsystem("a")'],
}


@pytest.mark.parametrize(("script", "why"), [(script, why) for why, scripts in DOUBTS.items() for script in scripts])
def test_anything_else_is_a_doubt(script, why):
    (doubt,) = analyse(script).doubts
    assert why in doubt


@given(st.lists(st.sampled_from([*'/\\"[]()$<>|;{}#\n 1.\0\ud800', "print", "getline", "system", "ARGV", "ENVIRON"])))
def test_no_program_raises(pieces):
    assert isinstance(analyse("".join(pieces)), ScriptEffects)


@pytest.mark.parametrize("piece", ["[", "[[:a", "\\", "(", "1", "a/", "x++/\\\n", "getline ", "/a/;"])
@pytest.mark.parametrize("start", ["", "/", "/[", '"'])
def test_a_huge_program_is_scanned_to_a_result(start, piece):
    assert analyse(start + piece * 20_000 + "\n@").doubts


NOISE = [*'\\\n;#{}[]()/"<>|,$=?: \r1x', "\\\n", "++", "&&", "getline ", "print ", " in "]
VALUES = ["1", "x", "$1", "a[1]", "(x)", '"s"', "/a/", "x++", "length", "length()", "NF", "1.", "getline", "getline x"]
VALUES += ["x in a", "$NF", "-1", "!x", "1e1", '"f"', "(1 > 2)"]
OPERATORS = [" ", " + ", " / ", "/", " /= ", " > ", " < ", ", ", ",\n", " &&\n", " ~ ", " ? 1 :\n", " = ", " \\\n"]
EFFECTS = ['system("run")', 'print > "o"', 'printf "s" >> "g"', 'print | "run"', '"run" | getline', 'getline < "f"']
EFFECTS += ['getline x < "g"', 'while ((getline a[1] < "f") > 0) n++', 'ARGV[ARGC++] = "f"']
PIECES = [
    *'a"#[]^',
    "[/]",
    "[^/]",
    "[]/]",
    "[[]",
    "[\\]",
    "[\\]/]",
    "[[:alpha:]]",
    "[[:alpha:]/]",
    "\\/",
    "\\\\",
    "\\[",
]


def generate(random):
    def value():
        return random.choice(VALUES) + (random.choice(OPERATORS) + value() if random.random() < 0.4 else "")

    def statement():
        effect, text = random.choice(EFFECTS), "".join(random.choices(PIECES, k=random.randrange(4)))
        lead = random.choice([value(), f"x = {value()}", "if (1)", "print", "if (0) ; else", "x ~", ""])
        return random.choice(
            [
                *(effect, f"x = {value()}", f"# {text}", f'x = "{text}"', f"x = /{text}/"),
                *(
                    f'print {value()} > "o"',
                    f'print {value()} | "run"',
                    f'{value()} < "f"',
                    f'{value()} "run" | getline',
                ),
                f'getline < "f"{random.choice(OPERATORS)}{value()}',
                f"for (i = 0; i++ < 1; {effect}) x = {value()}",
                # Each of these hides the effect from a reader that is wrong about where a regular expression is.
                f"{lead} /1; {effect}; x = 1/ 1",
                f'{lead} /{random.choice(["", "="])}"/; {effect} #"\n',
                f"{lead} /{text}/; {effect}; x = /{random.choice(PIECES)}/",
                f"{lead} /{text}#/; {effect}\n",
            ]
        )

    body = "".join(statement() + random.choice([";", "\n"]) for _ in range(random.randint(1, 2)))
    return "{" + mutate(random, body, NOISE) + "\n}"


@pytest.mark.parametrize("awk", ["gawk", "mawk"])
def test_real_awk_does_nothing_unpredicted(awk):
    require(shutil.which("bwrap") and shutil.which(awk), f"bubblewrap or {awk}")
    random = Random(1)
    active, missed = compare([awk], analyse, [generate(random) for _ in range(800)])
    assert missed == []
    assert active > 50
