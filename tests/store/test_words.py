"""Search by words, which needs no model."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridmem.records import DOCUMENT, Episode, Turn, clean_text
from hybridmem.store import search, terms
from hybridmem.store.memory import Memory
from support import DATA

PIECES = [
    "hen ",
    "Dot",
    " laid. ",
    "why? ",
    "3.10.2",
    "猫です。",
    "é",
    "😀",
    "\n",
    "\n\n",
    " ",
    "Dr. ",
    '"',
    "(",
    "x" * 200,
]
prose = st.lists(st.sampled_from(PIECES), min_size=1, max_size=80).map("".join)
anything = st.one_of(prose, st.text(max_size=900).map(clean_text))
many = settings(max_examples=150)


def lines(name):
    return (DATA / f"notes/{name}.txt").read_text(encoding="utf-8").splitlines()


@pytest.fixture(scope="module")
def find(tmp_path_factory):
    memory = Memory(tmp_path_factory.mktemp("search"))
    for text in [*lines("cjk"), *lines("identifiers")]:
        memory.archive.add(Episode("a.txt", (Turn(DOCUMENT, text),)), "file")
    return lambda text: [hit.text for hit in search.find(memory.database, text, 5)]


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("自行车 图书馆", {0}),
        ("猫 かつおぶし", {3}),
        ("Postgres", {1, 2}),
        ("도서관", {4}),
        ("किताब", {5}),
        ("ВЕЛОСИПЕД", {6}),
        ("strasse", {6}),
    ],
)
def test_any_script_is_found(find, query, wanted):
    assert {at for text in find(query) for at, line in enumerate(lines("cjk")) if text in line} == wanted


@pytest.mark.parametrize("query", ["IT-204", "3.10.2", "C++", "C#", "kiln-api-dev", "ines.borba@example.org", "Will"])
def test_the_exact_identifier_comes_first(find, query):
    assert query in find(query)[0]
    assert query in find(f"And {query}?")[0]


@many
@given(anything)
def test_terms_need_no_escaping_and_a_text_has_all_of_its_own(text):
    assert not any(mark in term for term in terms.indexed(text) for mark in '" \n\0')
    own = terms.matches(text, text)
    assert terms.matches(f"{text} IT-204", f"before {text} after") == own
    assert terms.matches(f"{text} IT-204", f"before {text} it-204") == own + 1
    assert terms.words(f"{text} Hen.").count("hen") == terms.words(text).count("hen") + 1
