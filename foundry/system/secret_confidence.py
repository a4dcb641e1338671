"""Which of the values that are masked are surely secrets, so that work which holds one is turned away.

A wrong guess costs the masker a word, but would cost the user a run. So ids, hosts, public keys and
placeholders never count, and a password that could be an ordinary word counts only where it is used as one.
"""

import re
from typing import Literal
from urllib.parse import urlsplit

from foundry.system.secret_detection import Secret, in_capitals, is_secret_name, reads_as_words

Reach = Literal["anywhere", "as a credential"]

SHORTEST_RANDOM = 10
SHORTEST_UNMISTAKABLE = 20

# These are compiled when first used, which is after a run has started.
ISSUED_TOKEN = (
    r"(sk-|[sr]k_(live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|npm_|pypi-|hf_|SG\.)"
    r"[\w.-]{20,}"
)
PLACEHOLDER = (
    r"(?i)change.?(me|this|it)|replace|placeholder|dummy|sample|insecure|p[a@]ssw[o0]rd|s[e3]cr[e3]t"
    r"|token|admin|postgres|mysql|mariadb|mongo|redis|rabbit|minio|elastic|x-oauth-basic"
    r"|x{4,}|0{6,}|0?123456?7?8?9?0?|abc(def|123)|qwerty"
    r"|(?<![a-z])(your|fake|mock|test|testing|dev|local|demo|todo|key|pass|root|guest|none"
    r"|null|unused|ollama)(?-i:(?![a-z]))"
)
PUBLIC_NAME = (
    r"PUBLIC|PUBLISHABLE|^KEY$|(ANON|SITE|GPG|CACHE|PARTITION|SORT|PROJECT|ROUTING|OBJECT|IDEMPOTENCY|S3)_?KEY"
    r"|(^|_)(IDS?|SID|ARN|DSN|HOST|DOMAIN|REGION|ZONE|ISSUER|AUDIENCE|SCOPES?|VERSION|ADDRESS|ALGORITHM|MODEL"
    r"|PROJECT|TENANT|ACCOUNT|ORG|BUCKET|NAME|USER|USERNAME|EMAIL|PREFIX|PATTERN|REGEX|SHA\d*|COMMIT|REVISION"
    r"|HASH|DIGEST|CHECKSUM|FINGERPRINT|CERT|CERTIFICATE|TAG|IMAGE)$"
)
PUBLIC_VALUE = (
    r"(?i:example)|^(pk_(live|test)_|ssh-\w+ |arn:|0x[0-9a-fA-F]{40}$)|\.(pem|json|key|p12|p8)$"
    r"|^Eby8vdM02xNOcqFl"  # The key that every Azure storage emulator has.
    # Code that fetches the secret.
    r"|\$\{\w|^\$\([\w/]+ .*\)$|^\{\{|^[A-Za-z_][\w.]{3,}[(\[][\w\s.,'\"()\[\]]*[)\]][,;]?$"
)
NAME_OF_A_PASSWORD = r"(PASSW(OR)?D|PASSPHRASE|SECRET(_KEY)?|API_?KEY|(^|_)(PASS|PWD?))$"
_GIVEN_TO = r"""([\w.-]+)["'\]]*\s*(?::\s*\w+\s*=|:[=-]?|=>?)\s*\\?["']?$"""


def reach(secret: Secret) -> Reach | None:
    """Where the value gives a secret away, if anywhere."""
    value, name = secret.value, in_capitals(secret.name.partition(" in ")[0])
    if secret.why == "private key":
        return "anywhere"
    if re.search(PUBLIC_VALUE, value) or _is_placeholder(value):
        return None
    is_random = len(value) >= SHORTEST_RANDOM and (re.search(r"[$&*@]", value) or not reads_as_words(value))
    is_long = len(value) >= SHORTEST_UNMISTAKABLE
    if is_random and re.fullmatch(ISSUED_TOKEN, value):
        return "anywhere"
    if secret.why != "password" and re.search(PUBLIC_NAME, name):
        return None
    if "://" in value:
        return "anywhere" if "WEBHOOK" in name and _has_random_path(value) else None
    if secret.why == "user":
        return "anywhere" if is_long else None
    if secret.why == "shape":
        is_bare_key = is_long and is_random and value.isalnum() and secret.name.isupper()
        return "as a credential" if is_bare_key else None
    if is_random:
        return "anywhere"
    if secret.why == "password" or re.search(NAME_OF_A_PASSWORD, name):
        return "anywhere" if is_long else "as a credential"
    return None


def is_used_as_credential(secret: Secret, before: str, after: str) -> bool:
    """Whether the value, between these parts of a line, is a URL's password or is given to a secret name."""
    if re.match(r"[\w-]", after):
        return False
    if after.startswith("@") and re.search(r"://[^\s:/@]*:$", before):
        return True
    given = re.search(_GIVEN_TO, before)
    return given is not None and (given[1] == secret.name or is_secret_name(given[1]))


def _is_placeholder(value: str) -> bool:
    """Real keys have such words too, as in `sk_test_`, but then a long random part besides."""
    rest, words = re.subn(PLACEHOLDER, " ", value)
    return bool(words) and (reads_as_words(rest) or sum(map(str.isalnum, rest)) < SHORTEST_RANDOM)


def _has_random_path(url: str) -> bool:
    try:
        return not reads_as_words(urlsplit(url).path)
    except ValueError:
        return False
