"""Tells the name of a secret, such as `DB_PASSWORD`, from other names."""

from __future__ import annotations

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Every name of a secret holds one of these, in lower case.
NAME_HINTS = ("pass", "pwd", "secret", "token", "key", "auth", "cred", "cookie", "sig", "_pat")
_LONGEST_NAME = 128
# A name is split into words. These may end any of its words, so that `PGPASSWORD` counts.
_SECRET_ENDINGS = ("password", "passwd", "passphrase", "secret", "apikey", "accesskey", "secretkey", "privatekey")
_SECRET_LAST_WORDS = _words("passwords secrets credential credentials creds authorization auth cookie cookies sshpass")
_KINDS_OF_KEY = _words("api access secret private signing encryption master license account auth client app session")
# The word after one of these names no secret, as in `max_tokens`. Nor does a name that ends like `token_file`.
_HARMLESS_FIRST_WORDS = _words(
    "no ask has is use with skip show max min num next page bos eos pad unk sep cls mask stop start end first last "
    "second one single must should config primary foreign sort partition cache public pub"
)
_HARMLESS_LAST_WORDS = _words(
    "file files path dir name names id ids arn url uri endpoint stdin fd env var type length len size count limit "
    "budget usage field prompt policy ttl expiry timeout required enabled header prefix pattern regex command ref"
)

# These variables usually hold a secret too, most of them inside an address.
_OTHER_ENDINGS = ("URL", "URI", "DSN", "STRING", "JWT", "MNEMONIC")
_OTHER_VARIABLES = (
    r"(?:^|_)(?:DATABASE|DB|POSTGRES(?:QL)?|PG|MYSQL|MONGO(?:DB)?|REDIS|AMQP|BROKER|WEBHOOK)(?:_[A-Z]+)?_UR[LI]$"
    r"|(?:^|_)(?:DSN|CONNECTION_?STRING|JWT|MNEMONIC)$"
)
_HOLD_A_PATH = _words("GOOGLE_APPLICATION_CREDENTIALS")


def is_secret_variable(name: str) -> bool:
    """Whether a variable of the environment is likely to hold a secret, going by its name alone."""
    if name.endswith(_OTHER_ENDINGS) and re.search(_OTHER_VARIABLES, name[-_LONGEST_NAME:]):
        return True
    return name not in _HOLD_A_PATH and is_secret_name(name)


def is_secret_name(name: str) -> bool:
    """Whether `name`, such as `DB_PASSWORD`, `apiKey` or `--token`, is the name of a secret."""
    name = name[-_LONGEST_NAME:]
    lower = name.lower()
    if not any(hint in lower for hint in NAME_HINTS):
        return False
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    if not words or words[-1] in _HARMLESS_LAST_WORDS:
        return False
    return any(
        _is_secret_word(word, before, last=index == len(words), variable=name.isupper())
        for index, (before, word) in enumerate(zip(["", *words], words, strict=False), 1)
        if before not in _HARMLESS_FIRST_WORDS
    )


def _is_secret_word(word: str, before: str, *, last: bool, variable: bool) -> bool:
    """Whether one word of a name marks a secret. A `variable` is a name in capitals, such as `DEPLOY_KEY`."""
    if word.endswith(_SECRET_ENDINGS):
        return True
    if word.endswith("token"):
        return last or variable
    if word in ("key", "keys"):
        return before in _KINDS_OF_KEY or (variable and last and word == "key" and bool(before))
    if word == "signature":
        return before in ("amz", "goog")
    return last and (word in _SECRET_LAST_WORDS or (word in ("pass", "pwd", "pat") and bool(before)))
