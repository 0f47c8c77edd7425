"""Masks API keys and tokens of well-known shapes, so that none is stored or passed on."""

import re
from functools import cache

MASK = "[masked key]"
NOTICE = f"a key or token was replaced by {MASK} before it was stored."

# The library's patterns for these take ordinary words for keys ("APACHELICENSE"), or match a key's first line only.
_UNUSED = ("ArtifactoryDetector", "IPPublicDetector", "PrivateKeyDetector")
# The library has no patterns for the keys of Anthropic, Google, Hugging Face and Groq, nor for the newer ones of
# GitHub, OpenAI and Stripe. Words joined by hyphens have neither a long unbroken run nor mixed case.
_MORE = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----(?:(?:\s|\\n)*[\w+/=]{16,})+"
    r"(?:[\w+/=\s\\]*-----END [A-Z0-9 ]{0,40}-----)?"
    r"|\b(?:github_pat_\w{40}|hf_[A-Za-z]{34}|gsk_[A-Za-z0-9]{48}|AIza[\w-]{35}|[sr]k_live_\w{20}"
    r"|sk-(?:or-v1-)?[A-Za-z0-9]{32}|sk-(?:proj|svcacct|admin|None|ant-[a-z]+\d\d)-(?=[\w-]{0,31}[A-Z\d])[\w-]{32})"
)
# Every key has a long run of such characters, or stands in a URL. Most lines have neither.
_SUSPECT = re.compile(r"[\w+/-]{20}|://[^\s/]+@")
_REST_OF_KEY = re.compile(r"[\w+/=-]*")
_LONGEST_STRETCH = 4096


def mask(text: str) -> str:
    """Put `MASK` in the place of each key."""
    if not _SUSPECT.search(text):
        return text
    spans = [match.span() for match in _MORE.finditer(text)]
    # Some of the library's patterns take quadratic time, so they get a bounded stretch of a line.
    for stretch in re.finditer(rf".{{1,{_LONGEST_STRETCH}}}(?!\S)|\S{{1,{_LONGEST_STRETCH}}}", text):
        if _SUSPECT.search(stretch[0]):
            for pattern in _patterns():
                spans += [_key_in(match) for match in pattern.finditer(text, *stretch.span())]
    parts = []
    position = 0
    for start, end in sorted(spans):
        if start >= position:
            parts += [text[position:start], MASK]
        rest = _REST_OF_KEY.match(text, end)
        position = max(position, rest.end() if rest else end)
    return "".join([*parts, text[position:]])


def _key_in(match: re.Match[str]) -> tuple[int, int]:
    """Find the key in a match. Of a URL's password or an assignment, the words around it stay."""
    if match.lastindex and match.start(match.lastindex) > match.start():
        return match.span(match.lastindex)
    return match.span()


@cache
def _patterns() -> list[re.Pattern[str]]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors = get_mapping_from_secret_type_to_class().values()
    wanted = [detector for detector in detectors if detector.__name__ not in _UNUSED]
    return [pattern for detector in wanted for pattern in getattr(detector, "denylist", ())]
