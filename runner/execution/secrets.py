"""Tells the secrets in `env` from its settings, by each variable's name and value."""

import re

from runner.text import without_url_users

# The lengths are judgements. A shorter value matches ordinary output too often to be masked.
_MIN_LENGTH = 4
_MIN_DOUBTFUL_LENGTH = 6
_MIN_RANDOM_LENGTH = 16

_CREDENTIAL = (
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?"
    r"|(API|ACCESS|SECRET|PRIVATE|LICENSE|AUTH)_?KEY)"
)
_CREDENTIAL_NAME = re.compile(rf"{_CREDENTIAL}(_ID)?_?\d*$")
_DOUBTFUL_NAME = re.compile(
    rf"{_CREDENTIAL}(_|S$)|(PASS|PWD|AUTH|CREDS?|DSN|COOKIE|_PAT)(_|\d*$)"
    r"|(^|_)(PW|JWT|BEARER|AUTHORIZATION|SIG|SIGNATURE)\d*$"
)
_KEY_NAME = re.compile(r"KEY(_|\d*$)")
_PROXY_NAME = re.compile(r"(^|_)(HTTPS?|FTP|SOCKS|ALL|NO|PIP)_PROXY$")
# In these names a token is a piece of text, as in PAD_TOKEN.
_TEXT_TOKEN_NAME = re.compile(
    r"(^|_)(PAD|EOS|BOS|UNK|SEP|CLS|MASK|START|END|STOP|POOL|SPECIAL|MAX|MIN|NUM|PER"
    r"|CLASS|PROMPT|PREFIX|PLACEHOLDER|INITIALIZER)_TOKEN"
)
_PASSWORD_NAME = re.compile(r"PASSW|SECRET|(^|_)PIN$")
_PLAIN_VALUE = re.compile(
    r"(?i)[-+]?\d{0,9}(\.\d+)?(e[-+]?\d+)?|true|false|yes|no|on|off|none|null|auto|<.*>|\[.*\]"
)
_URL_USER = re.compile(r"(?<=://)([^/\s]+)@")
_ASSIGNMENT = re.compile(r"""([\w-]{1,80})["']?\s?[=:]\s?["']?([^\s&;,"']+)""")
_STRETCH = re.compile(rf"[A-Za-z0-9]{{{_MIN_RANDOM_LENGTH},}}")
_AFTER_SCHEME = re.compile(r"\bBearer ([\w.~+/=-]{8,})")
_WEB_TOKEN = re.compile(r"\beyJ[\w-]+\.[\w-]+\.[\w-]+")
_WORD = re.compile(rf"\w[\w+=-]{{{_MIN_RANDOM_LENGTH - 1},}}")


def secrets_in(name: str, value: str) -> set[str]:
    """Returns the pieces of a variable's value that must not be stored or shown."""
    value = value.strip()
    # A URL's user without a password is a token, or a name as harmless as `git`.
    users = [user.partition(":") for user in _URL_USER.findall(value)]
    found = {password or user for user, _, password in users if password or _looks_random(user)}
    found |= {text for key, text in _ASSIGNMENT.findall(value) if _named_as_secret(key, text)}
    found |= {*_WEB_TOKEN.findall(value), *_AFTER_SCHEME.findall(value)}
    if _named_as_secret(name, value):
        # A job may print one line of a key, or one token of a list.
        words = re.split(r"[\s,;]+", value)
        found |= {value, *(word for word in words if len(word) >= _MIN_RANDOM_LENGTH)}
    elif _looks_random(value):
        found.add(value)
    elif not value.startswith(("/", ".", "~")):
        found |= set(filter(_looks_random, _STRETCH.findall(value)))
    return {secret for secret in found if len(secret) >= _MIN_LENGTH}


def without_credentials(name: str, value: str) -> str:
    """Returns the part of a value that could change the training. The rest only grants access."""
    name = name.upper()
    is_credential = _CREDENTIAL_NAME.search(name) or any(
        map(_looks_random, _STRETCH.findall(value))
    )
    if _PROXY_NAME.search(name) or (is_credential and _named_as_secret(name, value)):
        return ""
    return without_url_users(value)


def _named_as_secret(name: str, value: str) -> bool:
    name = name.upper().replace("-", "_")
    if _PASSWORD_NAME.search(name) and value.isdecimal():
        return len(value) >= _MIN_LENGTH
    if _PLAIN_VALUE.fullmatch(value) or _TEXT_TOKEN_NAME.search(name):
        return False
    if _CREDENTIAL_NAME.search(name):
        return True
    if len(value) < _MIN_DOUBTFUL_LENGTH or name.endswith(("_DIR", "_PATH", "_FILE")):
        return False
    if name.endswith("TOKENS") and not re.search(r"[A-Za-z].*\d|\d.*[A-Za-z]{2}", value):
        return False  # A list of words, or of their numbers.
    # A key is as often the name of a column or a metric, such as val_loss.
    names_a_column = re.fullmatch(r"[a-z_/.]{,15}", value)
    return bool(_DOUBTFUL_NAME.search(name) or (_KEY_NAME.search(name) and not names_a_column))


def _looks_random(text: str) -> bool:
    """True for one long word that mixes letters with digits or cases, as generated tokens do."""
    if not _WORD.fullmatch(text) or text.startswith(("GPU-", "MIG-")):
        return False
    return bool(re.search(r"\d.*[A-Za-z]|[A-Za-z].*\d|([a-z][A-Z].*){4}", text))
