"""The tables of `memory.db`."""

WORDS = """CREATE VIRTUAL TABLE words USING fts5(
    terms, tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'")"""
INDEX = (
    WORDS,
    """CREATE TABLE vectors (
        number INTEGER PRIMARY KEY AUTOINCREMENT, note INTEGER NOT NULL, embedder TEXT NOT NULL, data BLOB NOT NULL,
        UNIQUE (note, embedder))""",
)

TABLES = (
    """CREATE TABLE memory (
        base TEXT NOT NULL, init TEXT NOT NULL, config TEXT NOT NULL, head INTEGER,
        erasures INTEGER NOT NULL DEFAULT 0, scrubbed INTEGER NOT NULL DEFAULT 0)""",
    "CREATE TABLE store (salt BLOB NOT NULL, writes INTEGER NOT NULL)",
    # `turns` is last, so that reading the other columns of a book does not walk through its text.
    # An episode is `owed` if the head held it when a forget erased that, until a sleep takes it again.
    """CREATE TABLE episodes (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, digest TEXT NOT NULL, source TEXT NOT NULL,
        place TEXT, title TEXT NOT NULL, tokens INTEGER, surprise REAL, rolled_back INTEGER NOT NULL DEFAULT 0,
        owed INTEGER NOT NULL DEFAULT 0, chained INTEGER NOT NULL DEFAULT 0, said TEXT, created TEXT NOT NULL,
        code INTEGER NOT NULL, speakers TEXT NOT NULL, times TEXT NOT NULL, offsets TEXT NOT NULL,
        turns TEXT NOT NULL)""",
    "CREATE INDEX episodes_by_place ON episodes (place)",
    "CREATE INDEX episodes_rolled_back ON episodes (number) WHERE rolled_back",
    """CREATE TABLE notes (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, episode INTEGER NOT NULL,
        turn INTEGER NOT NULL, start INTEGER NOT NULL, role TEXT NOT NULL, speaker TEXT NOT NULL, kind TEXT NOT NULL,
        name TEXT NOT NULL, date TEXT NOT NULL, local TEXT, previous INTEGER, deleted INTEGER,
        key INTEGER NOT NULL, said TEXT NOT NULL, text TEXT NOT NULL)""",
    "CREATE INDEX notes_by_episode ON notes (episode)",
    "CREATE INDEX notes_by_key ON notes (key, said)",
    "CREATE INDEX notes_by_kind ON notes (kind)",
    "CREATE INDEX notes_by_previous ON notes (previous)",
    "CREATE TABLE corrections (earlier INTEGER NOT NULL, later INTEGER NOT NULL, PRIMARY KEY (earlier, later))",
    "CREATE INDEX corrections_by_later ON corrections (later)",
    "CREATE TABLE holders (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    "CREATE TABLE holdings (number INTEGER PRIMARY KEY, holder INTEGER NOT NULL, note INTEGER NOT NULL)",
    "CREATE INDEX holdings_by_holder ON holdings (holder)",
    "CREATE INDEX holdings_by_note ON holdings (note)",
    "CREATE TABLE forgotten (mark TEXT PRIMARY KEY) WITHOUT ROWID",
    """CREATE TABLE versions (
        id INTEGER PRIMARY KEY AUTOINCREMENT, parent INTEGER, digest TEXT NOT NULL, created TEXT NOT NULL,
        rehearsed INTEGER NOT NULL, config TEXT NOT NULL, audit TEXT NOT NULL, snapshot TEXT NOT NULL,
        format INTEGER NOT NULL, merged TEXT)""",
    """CREATE TABLE decisions (
        number INTEGER PRIMARY KEY, version INTEGER NOT NULL, episode TEXT NOT NULL, action TEXT NOT NULL,
        score REAL NOT NULL, reason TEXT NOT NULL, statements TEXT NOT NULL, recipe TEXT NOT NULL,
        UNIQUE (episode, version))""",
    """CREATE TABLE studies (
        episode TEXT NOT NULL, recipe TEXT NOT NULL, decision TEXT NOT NULL, PRIMARY KEY (episode, recipe))""",
    # With no adapter, an older format's weights learned the note in a form that nothing recites any more.
    """CREATE TABLE slots (
        episode TEXT NOT NULL, recipe TEXT NOT NULL, note TEXT NOT NULL, adapter TEXT, slot INTEGER NOT NULL,
        PRIMARY KEY (episode, recipe, note))""",
    """CREATE TABLE sessions (
        id TEXT PRIMARY KEY, spoken TEXT NOT NULL, seed INTEGER NOT NULL, saved INTEGER NOT NULL DEFAULT 0,
        family TEXT)""",
    """CREATE TABLE session_turns (
        session TEXT NOT NULL, number INTEGER NOT NULL, role TEXT NOT NULL, content TEXT NOT NULL,
        PRIMARY KEY (session, number))""",
    *INDEX,
)
