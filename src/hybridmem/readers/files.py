"""One file's bytes to episodes."""

from pathlib import PurePath

from hybridmem import texts
from hybridmem.progress import Progress
from hybridmem.readers import chats, decoding, json_values, markup, subtitles
from hybridmem.readers.reading import Reading, Unusable
from hybridmem.records import DOCUMENT, Episode, Turn


def is_code(name: str) -> bool:
    path, known = PurePath(name.lower()), texts.load("trees")
    return path.suffix[1:] in known["code"].split() or path.name in known["projects"].split()


def read(content: bytes, name: str, progress: Progress, in_tree: bool = False) -> Reading:
    """In a source tree, all but prose is code, since the chats and pages in it are fixtures."""
    text = decoding.decode(content, name).strip()
    prose = PurePath(name.lower()).suffix[1:] in texts.load("trees")["prose"].split()
    code, date, speakers = is_code(name) or (in_tree and not prose), None, tuple[str, ...]()
    if not in_tree and json_values.is_meant_as_json(text, name):
        return chats.read(text, name, progress)
    if not in_tree and subtitles.recognises(text):
        text, speakers = subtitles.read(text, name)
    elif not code:
        text, date = markup.read(text, name)
    if not text:
        raise Unusable(name, "it is empty, so there is nothing to learn")
    return Reading([Episode(name, (Turn(DOCUMENT, text),), date, speakers, code=code)])
