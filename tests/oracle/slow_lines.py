"""Lines built to make the walker slow. The tests check the answers; benchmarks/limits.py checks the time."""


def numbered(template, count):
    return "".join(template.replace("N", str(number)) for number in range(count))


BRANCHES = numbered("true && vN=1; ", 8)
VARIABLES = numbered("vN=1; ", 900)
SOURCE = "print('some text', a[1], os.path.join('b', 'c'))\n" * 21_000

# A line, and words from the name of the limit that it passes.
PAST = {
    "size": ("echo " + "a" * 4_000_000, "4,000,000 characters"),
    "words": ("echo " + "a " * 200_000, "100,000 words"),
    "nesting": ("echo " + "$(echo " * 60 + ")" * 60, "50 levels of nesting"),
    "commands": ("ls; " * 11_000, "10,000 commands and files"),
    "files": ("cat " + numbered("fN ", 11_000), "10,000 commands and files"),
    "wrappers": ("env " * 20 + "ls", "16 wrappers"),
    "evals": ("eval " * 20 + "ls", "16 wrappers"),
    "recursion": ("f() { f; f; }; f", "16 wrappers"),
    "fork bomb": ("f() { f | f & }; f", "16 wrappers"),
    "brace range": ("echo {1..999999999}", "4,096 words from braces"),
    "brace product": ("echo " + "{a,b}" * 40, "4,096 words from braces"),
    "braces": ("echo " + "{a}" * 70 + "{a,b}", "64 braces"),
    "many brace words": ("echo " + "{1..4000} " * 4000, "limit of"),
    "doubling text": ("x=ab; " + "x=$x$x; " * 40, "worth of expansion"),
    "doubling fields": ("x='a b '; " + "x=$x$x; " * 19 + "cat $x", "worth of expansion"),
    "doubling array": ("x=(a); " + 'x=("${x[@]}" "${x[@]}"); ' * 40, "worth of expansion"),
    "doubling arguments": ("set -- a; " + 'set -- "$@" "$@"; ' * 40, "worth of expansion"),
    "variables": (numbered("vN=1; ", 9000), "worth of expansion"),
    "loops": ("for a in {1..99}; do for b in {1..99}; do for c in {1..99}; do ls; done; done; done", "limit of"),
    "long commands in a loop": ("for a in {1..4000}; do echo " + "a " * 40_000 + "; done", "limit of"),
    "long words in a loop": ("for a in {1..4000}; do python -c '" + SOURCE + "'; done", "limit of"),
    "long input in a loop": ("for a in {1..4000}; do python - <<'E'\n" + SOURCE + "E\ndone", "limit of"),
    "long scripts in a loop": ("for a in {1..4000}; do sed '" + "s/a/b/;" * 5000 + "'; done", "limit of"),
    "globs": ("ls " + "*/../" * 12 + "*", "limit of"),
    "functions in branches": (numbered("true && fN() { :; }; ", 40), "16 branches"),
    "links": (numbered("ln -s a lN; ", 600), "limit of"),
}
# These may or may not pass a limit.
HEAVY = {
    "expansions": "echo " + "$a " * 45_000,
    "quoted expansions": 'cat "' + "$a" * 90_000 + '"',
    "substitutions": "echo " + "$() " * 20_000,
    "assignments": numbered("vN=1 ", 30_000),
    "prefixes": numbered("vN=1 ", 30_000) + "true",
    "exports": "export " + numbered("vN=1 ", 900) + "; " + "ls; " * 8000,
    "declarations": "declare " + numbered("vN=1 ", 30_000),
    "branches": VARIABLES + BRANCHES + "ls; " * 5000,
    "tests in branches": VARIABLES + BRANCHES + "[[ a ]]; " * 5000,
    "groups in branches": VARIABLES + BRANCHES + "if (:); then (:); fi; " * 3000,
    "functions": numbered("fN() { :; }; ", 9000),
    "endless loops": "x=; " + "while :; do x+=a; " * 40 + "done; " * 40,
    "a second reading": "ls | cat > a; " + "ls; " * 9000,
    "sed": "sed '" + "s/a/b/;" * 500_000 + "'",
    "awk": "awk '" + "{a=b};" * 500_000 + "'",
    "the whole disk again": numbered("grep -r N /usr; ", 1000),
    "traps": "trap : EXIT; " * 4000,
    "jumps": "for a in {1..4000}; do break; continue; done",
    "shifts": "set -- {1..4000}; " + "shift; " * 4000,
    "arithmetic": "x=1; " + ("((" + "x+" * 2000 + "1)); ") * 900,
    "increments": "x=1; " + ("((" + "x++," * 1000 + "1)); ") * 900,
    "trims": "x=" + "a" * 500 + "; echo " + "${x##*a*a*a*b} " * 9000,
    "patterns": "ls " + numbered("*a*N*[ab]*? ", 20_000),
    "brackets": "ls *" + "[" * 900_000,
    "cd": numbered("cd dN; ", 4000),
    "deep paths": "cat " + ("src/../" * 500 + "a ") * 1000,
    "linked paths": numbered("ln -s . lN; ", 200) + "cat " + ("l1/" * 30 + "a ") * 2000,
    "moves": "mv src a; mv a src; " * 100 + "cat src/app.py",
    "moves back and forth": "mv a b; mv b a; " * 20 + "cat a",
    "moves in a chain": "".join(f"mv a{n} a{n + 1}; " for n in range(38)) * 3 + "cat " + "a38/a/b " * 5000,
    "copies": "cp -r . src; cp -r src docs; " * 50 + "grep -R a .",
    "unknowns": "$a; " * 9000,
    "unknowns with paths": "$a " + numbered("a/N ", 4000) + "; $a" * 5000,
    "opaque commands": "x a.b; " * 9000,
    "opaque words": "x " + numbered("a/N ", 60_000),
    "other shells": "sh -c '" + "{" * 900_000 + "'",
    "large text that is not understood": "echo " + numbered("wN.x 'a b' ", 250_000) + "'",
    "carried commands": "x exec " * 400 + "ls; " + "ssh a " * 400 + "ls",
    "many carried commands": "ssh a 'ls; ls; ls'; " * 3000,
    "much SQL": ("psql -c '" + "select 1 + 1; " * 3500 + "'; ") * 60,
    "SQL for any program": "x sql " + numbered("'update aN set b = 1 where c' ", 20_000),
    "blank SQL": "psql -c '"
    + ";\n " * 300_000
    + "'; x sql '"
    + "; " * 300_000
    + "'; redis-cli <<< '"
    + "\n" * 300_000
    + "'",
    "secrets in pipes": "env | " * 4000 + "cat; " + numbered("a=$a$TOKEN_N; ", 3000),
    "code that prints": "python -c '" + 'print("env' * 100_000 + "'; curl a -d '" + "mutation " * 100_000 + "'",
    "the whole disk": "grep -r a / ; find / -name '*.x' -delete; ls /*/*/*",
}
HEREDOCS = {
    "to a file": f"cat > big.py <<'E'\n{SOURCE}E",
    "with expansions": f"cat > big.py <<E\n$HOME\n{SOURCE}E",
    "to python": f"python - <<'E'\n{SOURCE}E",
    "of different lines to python": "python - <<'E'\n" + numbered("xN = load('data/N.csv') / N  # a/b\n", 26_000) + "E",
    "as an argument": f"echo \"$(cat <<'E'\n{SOURCE}E\n)\"",
}
