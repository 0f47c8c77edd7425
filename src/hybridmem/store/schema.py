"""The tables of `memory.db`. A row that is derived from another is deleted with it."""

FORGET_REQUEST = "forget request"
"""The kind of a note that asks to have something forgotten. It is no fact, though it may repeat one."""

_NOTE = "INTEGER NOT NULL REFERENCES notes ON DELETE CASCADE"
_EPISODE = "TEXT NOT NULL REFERENCES episodes (id) ON DELETE CASCADE ON UPDATE CASCADE"

WORDS = """CREATE VIRTUAL TABLE words USING fts5(
    terms, tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'")"""
VECTORS = f"""CREATE TABLE vectors (
    number INTEGER PRIMARY KEY AUTOINCREMENT, note {_NOTE}, embedder TEXT NOT NULL, data BLOB NOT NULL,
    UNIQUE (note, embedder))"""

TABLES = (
    # `sleeps` lists those that had made the last head that a forget erased, for the rebuild to repeat.
    """CREATE TABLE memory (
        base TEXT NOT NULL, init TEXT NOT NULL, config TEXT NOT NULL, head REFERENCES versions ON DELETE SET NULL,
        erasures INTEGER NOT NULL DEFAULT 0, scrubbed INTEGER NOT NULL DEFAULT 0, sleeps TEXT)""",
    "CREATE TABLE store (salt BLOB NOT NULL, writes INTEGER NOT NULL)",
    # `turns` is last, so that reading the other columns of a book does not walk through its text.
    # An episode is `owed` if the head held it when a forget erased that, until a sleep takes it again.
    """CREATE TABLE episodes (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, digest TEXT, source TEXT NOT NULL,
        place TEXT, title TEXT NOT NULL DEFAULT '', tokens INTEGER, surprise REAL,
        rolled_back INTEGER NOT NULL DEFAULT 0, owed INTEGER NOT NULL DEFAULT 0, chained INTEGER NOT NULL DEFAULT 0,
        said TEXT, created TEXT NOT NULL, code INTEGER NOT NULL, speakers TEXT NOT NULL, times TEXT NOT NULL,
        offsets TEXT NOT NULL DEFAULT '[]', turns TEXT NOT NULL)""",
    "CREATE INDEX episodes_by_place ON episodes (place)",
    "CREATE INDEX episodes_rolled_back ON episodes (number) WHERE rolled_back",
    # `deleted` is the number of the episode that came with the edit that deleted a note, or 0 if none did.
    """CREATE TABLE notes (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, episode INTEGER NOT NULL,
        turn INTEGER NOT NULL, start INTEGER NOT NULL, role TEXT NOT NULL, speaker TEXT NOT NULL, kind TEXT NOT NULL,
        name TEXT NOT NULL, date TEXT NOT NULL, local TEXT, previous INTEGER, deleted INTEGER,
        key INTEGER NOT NULL, said TEXT NOT NULL, text TEXT NOT NULL)""",
    "CREATE INDEX notes_by_episode ON notes (episode, turn)",
    "CREATE INDEX notes_by_key ON notes (key, said)",
    "CREATE INDEX notes_by_kind ON notes (kind)",
    "CREATE INDEX notes_by_previous ON notes (previous)",
    f"CREATE TABLE corrections (earlier {_NOTE}, later {_NOTE}, PRIMARY KEY (earlier, later))",
    "CREATE INDEX corrections_by_later ON corrections (later)",
    f"CREATE TABLE holdings (number INTEGER PRIMARY KEY, holder TEXT NOT NULL, note {_NOTE})",
    "CREATE INDEX holdings_by_holder ON holdings (holder)",
    "CREATE INDEX holdings_by_note ON holdings (note)",
    "CREATE TABLE forgotten (mark TEXT PRIMARY KEY) WITHOUT ROWID",
    """CREATE TABLE versions (
        id INTEGER PRIMARY KEY AUTOINCREMENT, parent INTEGER, digest TEXT NOT NULL, created TEXT NOT NULL,
        rehearsed INTEGER NOT NULL, config TEXT NOT NULL, audit TEXT NOT NULL, snapshot TEXT NOT NULL,
        format INTEGER NOT NULL DEFAULT 1, merged TEXT)""",
    f"""CREATE TABLE decisions (
        number INTEGER PRIMARY KEY, version INTEGER NOT NULL REFERENCES versions ON DELETE CASCADE, episode {_EPISODE},
        action TEXT NOT NULL, score REAL NOT NULL, reason TEXT NOT NULL, statements TEXT NOT NULL, recipe TEXT,
        UNIQUE (episode, version))""",
    "CREATE INDEX decisions_by_version ON decisions (version)",
    f"""CREATE TABLE studies (
        episode {_EPISODE}, recipe TEXT NOT NULL, decision TEXT NOT NULL, PRIMARY KEY (episode, recipe))""",
    # With no adapter, an older format's weights learned the note in a form that nothing recites any more.
    f"""CREATE TABLE slots (
        episode {_EPISODE}, recipe TEXT NOT NULL, note TEXT NOT NULL, adapter TEXT, slot INTEGER NOT NULL,
        PRIMARY KEY (episode, recipe, note))""",
    """CREATE TABLE sessions (
        id TEXT PRIMARY KEY, spoken TEXT NOT NULL, seed INTEGER NOT NULL, saved INTEGER NOT NULL DEFAULT 0,
        family TEXT)""",
    """CREATE TABLE session_turns (
        session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, number INTEGER NOT NULL, role TEXT NOT NULL,
        content TEXT NOT NULL, PRIMARY KEY (session, number))""",
    WORDS,
    VECTORS,
    "CREATE VIEW undone AS SELECT number FROM episodes WHERE rolled_back",
    # A rollback undoes an edit and a correction alike.
    """CREATE VIEW current AS SELECT * FROM notes WHERE (deleted IS NULL OR deleted IN undone) AND NOT EXISTS (
        SELECT 1 FROM corrections JOIN notes AS correction ON correction.number = later
        WHERE earlier = notes.number AND correction.episode NOT IN undone)""",
    # The notes that an answer may rest on, with the replies between them.
    f"CREATE VIEW usable AS SELECT * FROM current WHERE kind != '{FORGET_REQUEST}' AND episode NOT IN undone",
)
