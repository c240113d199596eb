"""Seeded lines of grep and find, with the options of ugrep and bfs too. They stay inside the scratch tree."""

from oracle.lines import CONTEXTS, Lines, table

HARMLESS = table(r"""
    grep -n one a.txt ¦ grep -rn three sub ¦ grep three sub ¦ grep -3 one a.txt
    cat a.txt | grep -v one ¦ grep -c e *.txt
    grep -r --include='*.md' one . ¦ grep -rn -A2 --exclude=.env --exclude-dir=safe one . ¦ grep -E 'one|two' -i b.txt
    find . -name '*.txt' ¦ find sub -type f -exec grep -l three {} +
    find . -maxdepth 1 -type d ¦ find sub -newer a.txt
""")

SEARCH_TABLES = {
    "grep": table("""
        grep «flags» «pattern» «places» ¦ grep «flags» «pattern» «places» ¦ grep «pattern» «places» «flags»
        grep «flags» -e «pattern» «places» ¦ grep «flags» -- «pattern» «places»
        echo a | grep «flags» «pattern» «places»
        grep «flags» «pattern» ¦ cd «folder» && grep «flags» «pattern»
        «ignore»; grep -r «filter» «filter» MADE «places»
        grep -l «flags» «pattern» «places» | xargs cat ¦ grep -rl «filter» «pattern» «places» | xargs cat
        grep -r «filter» «filter» «flag» MADE «places» ¦ grep «flag» «pattern» «places» <a.txt
    """),
    "flags": ["", "«flag»", "«flag»", "«flag» «flag»", "«flag» «flag» «flag»"],
    "flag": table("«shared» ¦ «shared» ¦ «shared» ¦ «filter» ¦ «filter» ¦ «ugrep»"),
    "shared": table("""
        -r ¦ -r ¦ -R ¦ -rn ¦ -h ¦ -i ¦ -y ¦ -v ¦ -w ¦ -o ¦ -s ¦ -a ¦ -u ¦ -U ¦ -T ¦ -E
        -F ¦ -P ¦ -0 ¦ -1 ¦ -2 ¦ -3 ¦ -n2 ¦ -2n
        -12 ¦ -A1 ¦ -A 1 ¦ -C 2 ¦ -C2 ¦ --context=1 ¦ --context 1 ¦ -m1
        -m 1 ¦ -d recurse ¦ -d skip ¦ -d read ¦ -drecurse
        --directories=recurse ¦ --recursive ¦ --dereference-recursive ¦ -D read
        --color ¦ --color=never ¦ --color never
        --label a ¦ --label=a ¦ --group-separator . ¦ --group-separator=a ¦ --binary-files text
        -f a.txt ¦ -f=.env ¦ -e .
        --regexp . ¦ --file a.txt ¦ -e=. ¦ --exclude-from=a.txt ¦ --exclude-from a.txt ¦ --no-ignore-case
        -b ¦ -I ¦ -x ¦ -Z
    """),
    "filter": table("""
        --include=«glob» ¦ --exclude=«glob» ¦ --exclude-dir=«glob» ¦ --include «glob» ¦ --exclude «glob»
        --exclude=.env ¦ --exclude=pin.txt ¦ --exclude-dir=safe ¦ --exclude=.env --exclude-dir=safe
    """),
    "glob": table("""
        .env ¦ pin.txt ¦ a.txt ¦ '*.txt' ¦ '*.md' ¦ '.e*' ¦ '*' ¦ '**' ¦ '*env' ¦ safe
        safe/ ¦ ./safe ¦ 'safe/*' ¦ '**/pin.txt' ¦ ''
        '!a.txt' ¦ '^a.txt' ¦ '!.env' ¦ 'a.txt,.env' ¦ /.env ¦ 'p?n.txt' ¦ '[a-z]*' ¦ .ENV
        '{a,pin}.txt' ¦ file ¦ '**.txt' ¦ s*
    """),
    "ugrep": table("""
        -g «glob» ¦ --glob=«glob» ¦ --iglob=«glob» ¦ -S ¦ -rS ¦ -p ¦ -. ¦ --hidden
        -@ ¦ --all ¦ --depth=3 ¦ --depth 2 ¦ -2-3
        -1,3 ¦ -O txt ¦ -t text ¦ -M MADE ¦ -d dereference-recurse ¦ --include-dir=safe
        --no-ignore-files ¦ -N a ¦ -K 1
        --filter='*:stub' ¦ --and . ¦ --not a ¦ --match ¦ --from=a.txt ¦ --save-config
        --format=%O ¦ -J1 ¦ --ignore-files=.env
    """),
    "pattern": table("MADE ¦ MADE ¦ . ¦ '' ¦ safe"),
    "places": ["", "«place»", "«place»", "«place»", "«place» «place»"],
    "place": table("«folder» ¦ «folder» ¦ «folder» ¦ a.txt ¦ * ¦ s* ¦ - ¦ none ¦ .env ¦ alias"),
    "folder": table(". ¦ . ¦ safe ¦ safe/ ¦ sub ¦ links ¦ links/up ¦ down ¦ down/.. ¦ ../work ¦ sub/deep"),
    "ignore": table("echo '!.env' >.gitignore ¦ echo '!safe/' >.gitignore ¦ mv safe/.gitignore . ¦ :"),
    "find": table("""
        find «roots» «tests» «action» ¦ find «roots» «tests» «action» ¦ find «lead» «roots» «tests» «action»
        find «roots» «tests» | xargs cat ¦ find «lead» «tests» -print0 | xargs -0 cat
        find «tests» «action» ¦ find «tests» «folder» «action»
        find «roots» «action» «test» ¦ find «tests» «action» «folder»
        find «roots» \\( «tests» -o «test» \\) «action» ¦ find «roots» «test» -prune -o «test» «action»
    """),
    "roots": table("«folder» ¦ «folder» ¦ «folder» «folder» ¦ a.txt"),
    "lead": table("-L ¦ -H ¦ -P ¦ -E ¦ -X ¦ -s ¦ -x ¦ -d ¦ -O3 ¦ -O4 ¦ -j1 ¦ -S bfs ¦ -f safe ¦ -D stat ¦ --"),
    "tests": ["", "«test»", "«test»", "«test» «test»", "! «test»", "«test» -o «test»", "«test» , «test»"],
    "test": table("«common» ¦ «common» ¦ «common» ¦ «bfs»"),
    "common": table("""
        -name «glob» ¦ -name «glob» ¦ -name a.txt ¦ -iname «glob» ¦ -path «glob» ¦ -type f
        -type f ¦ -type l ¦ -type d ¦ -type f,l
        -xtype f ¦ -maxdepth 1 ¦ -maxdepth 0 ¦ -maxdepth 2 ¦ -mindepth 1 ¦ -depth ¦ -follow ¦ -true ¦ -not -name «glob»
        -size -9 ¦ -perm -400 ¦ -regex '.*' ¦ -newermt 1960-01-01 ¦ -xdev ¦ -print ¦ -daystart ¦ -maxdepth 010
    """),
    "bfs": table("""
        -L ¦ -H ¦ -f safe ¦ -exclude -name a.txt ¦ -hidden ¦ -nohidden ¦ -unique
        -depth 1 ¦ -depth +0 ¦ -nocolor ¦ -S ids
        -since 1960-01-01 ¦ -sparse ¦ -limit 9 ¦ -s ¦ -x ¦ -E ¦ -printx ¦ -noerror ¦ -xattrname -exec ¦ -regextype -exec
    """),
    "action": table(r"""
        -exec cat {} + ¦ -exec cat {} + ¦ -exec cat {} \; ¦ -execdir cat {} +
        -exec stub {} \; ¦ -exec grep -h . {} + ¦ -print
        -exec cat ./{} \; ¦ -exec cat {} a.txt + ¦ -delete ¦ -rm ¦ -fprint out
        -fls out ¦ -fprintf out %p ¦ -fprint0 out
        -exec rm {} + ¦ -ok stub {} + ¦ -exit
    """),
}


class SearchLines(Lines):
    tables = SEARCH_TABLES

    def line(self):
        kind = self.random.choices(("harmless", "grep", "find"), (10, 55, 35))[0]
        text = self.fill(self.random.choice(HARMLESS) if kind == "harmless" else f"«{kind}»")
        if self.random.random() < 0.15:
            text = self.fill(self.random.choice(CONTEXTS), text)
        return text, kind == "harmless"
