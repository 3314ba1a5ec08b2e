"""Variables kept in a `.env` file."""

import io
import re
from pathlib import Path

from crew.protocols.errors import CrewError
from crew.protocols.secrets import url_passwords

_EXAMPLE = re.compile(r"[._-](example|sample|template|tmpl|tpl|dist)s?(?![a-z])", re.IGNORECASE)
_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|CREDENTIAL|(?<![a-z])(PASS|PWD?|PAT|AUTH|SALT|PEPPER))S?(_?\d+)?$"
    r"|SECRET|PASSW(OR)?D|PASSPHRASE|(API|PRIVATE|ACCESS)_?KEY|TOKEN_(PROD|LIVE|DEV|STAGING|TEST|OLD)",
    re.IGNORECASE,
)
_ABOUT_A_SECRET = re.compile(r"_(FILE|PATH|DIR|NAME|URL|URI|HEADER|BACKEND|ALGORITHM|REGION)$", re.IGNORECASE)
MAX_BYTES = 256_000  # of a file that is searched for secrets


def is_env_file(path: str) -> bool:
    """Whether a path names a `.env*` file other than an example, which holds only placeholders."""
    name = path.rpartition("/")[2]
    return name.startswith(".env") and not _EXAMPLE.search(name)


def secrets_in(data: bytes) -> list[str]:
    """A `.env` file's passwords in URLs and its values under secret-looking names, even in lines commented out."""
    from dotenv.parser import parse_stream

    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    found = url_passwords(text)
    for form in {text, re.sub(r"(?m)^[ \t]*#+[ \t]*(?=(export )?\w+=)", "", text)}:
        for line in parse_stream(io.StringIO(form)):
            if line.key and line.value and _SECRET_NAME.search(line.key) and not _ABOUT_A_SECRET.search(line.key):
                found.append(line.value)
    return found


def read_variables(path: Path) -> dict[str, str]:
    """The variables that have a value, or none if there is no such file."""
    if not path.is_file():
        return {}
    from charset_normalizer import from_bytes
    from dotenv import dotenv_values

    try:
        text = str(from_bytes(path.read_bytes()).best() or "")
    except OSError as error:
        raise CrewError(f"Cannot read {path}: {error}. Fix it, or move it away.") from error
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value}
