"""Text and Markdown, which stay as written bar their front matter and embedded files, and HTML, as Markdown."""

import re
from collections import Counter
from typing import Any

from hybridmem.errors import InputError
from hybridmem.readers import dates, limits
from hybridmem.readers.reading import Reading, document, library

_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n(.{0,20000}?)\n(?:\1|\.\.\.)[ \t]*(?:\n|$)", re.DOTALL)
# Not a YAML parser: much front matter is not valid YAML, and much prose is.
_FIELD = re.compile(r"""["']?(\w[\w .-]{0,40}?)["']?[ \t]*(?::(?!\S)|=)[ \t]*(.*(?:\n(?:[ \t]|- ).*)*)""")
EMBEDDED = re.compile(
    r"""!\[[^\[\]\n]*+\]\(<?data:[^()]*+\) | <img\b[^<>]*?["']data:[^<>]*+> | ^\[[^\[\]\n]*+\]:\s*<?data:\S*""",
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)
_DATES = ("date", "datecreated", "created", "createdat", "creationdate", "createddate", "pubdate", "publishdate")
_METADATA = re.compile(
    "title|subtitle|description|summary|authors?|tags?|alias(?:es)?|categor(?:y|ies)|keywords|layout|slug|permalink|"
    "draft|publish(?:ed)?|u?id|lang|type|status|source|url|cssclass(?:es)?|(?:date|last)?(?:modified|updated)(?:at)?|"
    "lastmod|sidebar(?:position|label)|weight|" + "|".join(_DATES)
)

_PROLOGUE = r"(?:\s|<!--(?:[^-]|-(?!->))*+-->|<\?xml[^>]*+>)*+"
_PAGE = re.compile(_PROLOGUE + r"<(?:!doctype\s+html|html|head|body|meta)[\s>]", re.IGNORECASE)
_FRAGMENT = re.compile(
    _PROLOGUE + r"<(?:div|p|h[1-6]|[uod]l|table|article|section|main|header|span|style|script|link|title)[\s>]",
    re.IGNORECASE,
)
_TAG = re.compile(r"<(/?[a-z][a-z0-9]*+)[\s/>]", re.IGNORECASE)
_NEEDS_NO_END = re.compile("p|li|d[td]|t[rdh]|tbody|option|a|br|hr|wbr|img|input|meta|link|col|source|path|use")
_NOT_PROSE = ["nav", "svg", "button", "select", "iframe", "object", "canvas", "audio", "video", "rt", "rp"]


def read(text: str, name: str) -> Reading:
    limits.check_length(len(text), name)
    text, written = _without_front_matter(text)
    warnings: list[str] = []
    time = dates.parse(written, name, warnings)
    return Reading([document(name, EMBEDDED.sub("", text), time)], warnings=warnings)


def _without_front_matter(text: str) -> tuple[str, str]:
    """Give the rest, and the date as it was written. A note may begin with a rule too, and then it loses nothing."""
    front = _FRONT_MATTER.match(text)
    if not front:
        return text, ""
    metadata = {}
    kept = []
    for block in re.split(r"\n(?![ \t]|- )", front[2]):
        field = _FIELD.fullmatch(block)
        key = re.sub(r"[ _-]", "", field[1].lower()) if field else ""
        if field and _METADATA.fullmatch(key):
            metadata[key] = field[2].partition(" #")[0].strip(" \t\n\"'[]")
        elif block.strip() and not (field and _is_setting(field[1], field[2])) and not block.startswith("#"):
            kept.append(block)
    if not metadata:
        return text, ""
    return "\n".join([*kept, text[front.end() :]]), next(filter(None, map(metadata.get, _DATES)), "")


def _is_setting(key: str, value: str) -> bool:
    """Tell a setting, such as `toc: true`, from a fact, such as `Locker: 4417` or `reminder: call the vet`."""
    return key[0].islower() and (len(value.split()) < 3 or value.startswith(("\n", "[", "{")))


def is_page(text: str, name: str) -> bool:
    """Markdown may begin with a tag too, so a fragment has to end with one, or be named as a page."""
    if name.lower().endswith((".html", ".htm", ".xhtml")):
        return bool(_TAG.search(text))
    is_markdown = name.lower().endswith((".md", ".markdown", ".mdx"))
    return bool(_PAGE.match(text) or (not is_markdown and _FRAGMENT.match(text) and text.endswith(">")))


def from_html(html: str, name: str) -> str:
    return page_text(parse(html, name), name)


def parse(html: str, name: str) -> Any:
    """Parse as a browser does. The converter's own parser does not end a hidden `<p>` or `<li>` at the next."""
    from selectolax.lexbor import LexborHTMLParser

    limits.check_length(len(html), name)
    # The standard's parser searches its open tags at each new one, so its time grows as the square of the depth.
    tags = Counter(tag[1].lower() for tag in _TAG.finditer(html))
    opened = [tag for tag in tags if tag[0] != "/" and not _NEEDS_NO_END.fullmatch(tag)]
    unclosed = sum(max(0, tags[tag] - tags[f"/{tag}"]) for tag in opened)
    limits.check(unclosed, limits.MAX_OPEN_TAGS, name, "tags that are never closed")
    return LexborHTMLParser(html)


def page_text(page: Any, name: str) -> str:
    """Give the title and what a browser would show, with Markdown's headings, lists, tables, links and code."""
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    title = page.css_first("head > title")
    # Old pages leave thousands of these open, and only a link to another site says anything.
    for tag in page.css("font:not([style]), a:not([href^=http])"):
        tag.unwrap()
    options = ConversionOptions(
        # Its clean-up drops every form, and some sites put the whole page in one.
        preprocessing=PreprocessingOptions(enabled=False),
        exclude_selectors=_NOT_PROSE,
        strip_tags=["b", "strong", "i", "em", "mark"],
        extract_metadata=False,
        skip_images=True,
        compact_tables=True,
        # This joins the lines of a paragraph's source.
        wrap=True,
        wrap_width=limits.MAX_TEXT_BYTES,
    )
    with library(name, "HTML"):
        converted = convert(page.html or "", options)
    if converted.warnings:
        raise InputError(f"{name}: some of it would be lost. {converted.warnings[0].message} Save it as text.")
    lines = [title.text().strip() if title else "", "", *(converted.content or "").split("\n")]
    return "\n".join(map(str.rstrip, lines)).strip()
