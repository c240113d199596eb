"""Shows the summary of a day, for `gatepost audit`."""

from __future__ import annotations

import shlex

from gatepost.cli.output import plural, print_line
from gatepost.text import brief
from gatepost.workbench.day import Day
from gatepost.workbench.prompt_log import Course

_HEADINGS: dict[Course, tuple[str, str]] = {
    "silent": ("ran silently", "green"),
    "asked by gatepost": ("asked by gatepost", "yellow"),
    "asked by the host": ("asked by the host", "yellow"),
    "left to the host": ("left to the host, which does not show whether it asked", ""),
    "denied": ("denied", "red"),
}


def show_day(day: Day, period: str) -> None:
    print_line((f"{plural(day.calls, 'call')} {period}", "bold"))
    for course, (heading, colour) in _HEADINGS.items():
        if not (part := day.courses.get(course)):
            continue
        facts = [f"{count:,} {answer}" for answer, count in part.answers.items()]
        facts += [f"{part.confined:,} in the sandbox"] if part.confined and course == "silent" else []
        print()
        print_line((f"{part.calls:>5,} {heading}", f"bold {colour}"), f": {', '.join(facts)}" if facts else "")
        for each in part.commonest:
            answer = f"  ({each.answer})" if each.answer else ""
            print_line((f"{each.times:>10,}  ", "dim"), brief(each.call, 66 - len(answer)), (answer, "dim"))
        if more := part.calls - sum(each.times for each in part.commonest):
            print_line((f"{more:>10,}  others", "dim"))
    if day.rules:
        print()
        print_line(("The rules that would save most prompts", "bold"))
    elif day.courses.keys() - {"silent", "denied"}:
        print("\nNo rule that is safe to suggest would save two of these prompts.")
    for rule in day.rules:
        print_line(f"{rule.prompts:>5,} ", shlex.join(("gatepost", "allow", *rule.options, rule.rule)))
        if rule.risk:
            print_line((f"        {rule.risk}", "dim"), indent=8)
