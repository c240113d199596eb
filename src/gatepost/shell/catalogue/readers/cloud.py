"""Cloud and container tools, where an entry alone cannot say that a command only reads."""

from __future__ import annotations

import re

from gatepost.actions import Tree
from gatepost.regexes import regex
from gatepost.shell.catalogue.reading import Reading

_READS = regex(r"(?:describe|list|get|show|head|batch-get|filter|lookup)(?:-.+)?|ls|read|tail|query|scan|version")
_OTHER_VERB = regex(
    r"(?:abandon|add|clone|copy|create|detach|disable|enable|export|import|recreate|replay|resume|search|set|start|stop"
    r"|suspend|update)-.*|access"
)
_MORE_THAN_A_FILTER = regex(
    r"(?<!pro)file(?!-system)|endpoint$|url|host$|secrets|keys$|password|decrypt|sas-|connection-string|include-(?!del)"
    r"|show-(?:values|all)|expand|cli-|stdin|save|web$"
)
_NAMES_A_FILE_OR_HOST = regex(r"(?<!^s3)(?<!^gs)://|(?:^|=)@|@=")
_TEMPLATE_FIELD = regex(r"\$|\.[\w.]*")
_MAY_HOLD_VARIABLES = regex(r"[$.]|.*(?:Env.*|Cmd|Args|Entrypoint|Config|Spec|Template)")
_TERRAFORM_FILES = Tree(include=("*.tf", "*.tfvars", "*.hcl", "*.tofu"))


def query(reading: Reading) -> None:
    """A command of aws, gcloud or az that its verb shows to only read.

    They have too many options to list. So those with no entry are taken for filters, unless one looks like more.
    """
    words = reading.operands
    verb = next((at for at, word in enumerate(words) if _READS.fullmatch(word)), None)
    # After an option that is not listed, the word that looks like a verb may be that option's value.
    if verb is None or any(at <= verb for at in reading.unsure) or any(map(_OTHER_VERB.fullmatch, words[:verb])):
        return
    if any(type(word) is not str or _NAMES_A_FILE_OR_HOST.search(word) for word in reading.arguments):
        return
    # This leaves out an abbreviation, and an option before a listed subcommand.
    spelled = {word.partition("=")[0] for word in reading.arguments}
    unlisted = [option.names[-1] for option in reading.options if not option.listed]
    if spelled.issuperset(unlisted) and not reading.open and not any(map(_MORE_THAN_A_FILTER.search, unlisted)):
        reading.kind, reading.understood = "known", True


def docker_inspect(reading: Reading) -> None:
    """The whole record holds a container's variables, so only a template of other fields is known."""
    for template in reading.values("-f")[-1:]:
        fields = _TEMPLATE_FIELD.findall(" ".join(re.findall(r"\{\{[^{]*", template)))
        if any("Env" in field for field in fields):
            reading.prints_secret()
        elif type(template) is str and fields and not any(map(_MAY_HOLD_VARIABLES.fullmatch, fields)):
            reading.kind = "known"


def terraform_files(reading: Reading) -> None:
    """`terraform fmt` reaches the configuration in a folder, and not the state beside it."""
    reading.use_operands(reading.operands, _TERRAFORM_FILES, ".")
