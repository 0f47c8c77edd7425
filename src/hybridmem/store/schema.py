"""The tables of `memory.db`. A new memory is made in format 1 and then migrated, so there is one way to format 2."""

FORMAT_1 = (
    """CREATE TABLE memory (
        base TEXT NOT NULL, init TEXT NOT NULL, config TEXT NOT NULL, head INTEGER,
        erasures INTEGER NOT NULL DEFAULT 0, scrubbed INTEGER NOT NULL DEFAULT 0)""",
    """CREATE TABLE episodes (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, source TEXT NOT NULL, tokens INTEGER,
        surprise REAL, rolled_back INTEGER NOT NULL DEFAULT 0, said TEXT, created TEXT NOT NULL,
        speakers TEXT NOT NULL, follows TEXT NOT NULL, code INTEGER NOT NULL, times TEXT NOT NULL,
        turns TEXT NOT NULL)""",
    """CREATE TABLE marks (
        mark TEXT NOT NULL, episode TEXT NOT NULL, last INTEGER NOT NULL, PRIMARY KEY (mark, episode)) WITHOUT ROWID""",
    "CREATE TABLE forgotten (mark TEXT PRIMARY KEY) WITHOUT ROWID",
    """CREATE TABLE versions (
        id INTEGER PRIMARY KEY AUTOINCREMENT, parent INTEGER, digest TEXT NOT NULL, created TEXT NOT NULL,
        rehearsed INTEGER NOT NULL, config TEXT NOT NULL, audit TEXT NOT NULL, snapshot TEXT NOT NULL)""",
    """CREATE TABLE decisions (
        number INTEGER PRIMARY KEY, version INTEGER NOT NULL, episode TEXT NOT NULL, action TEXT NOT NULL,
        score REAL NOT NULL, reason TEXT NOT NULL, statements TEXT NOT NULL, UNIQUE (episode, version))""",
    """CREATE TABLE facts (
        number INTEGER PRIMARY KEY, version INTEGER, episode TEXT NOT NULL, text TEXT NOT NULL,
        chain INTEGER NOT NULL, date TEXT NOT NULL, recipe TEXT NOT NULL, questions TEXT NOT NULL,
        topics TEXT NOT NULL)""",
    """CREATE TABLE sessions (
        id TEXT PRIMARY KEY, spoken TEXT NOT NULL, seed INTEGER NOT NULL, saved INTEGER NOT NULL DEFAULT 0)""",
    """CREATE TABLE session_turns (
        session TEXT NOT NULL, number INTEGER NOT NULL, role TEXT NOT NULL, content TEXT NOT NULL,
        PRIMARY KEY (session, number))""",
)

WORDS = """CREATE VIRTUAL TABLE words USING fts5(
    terms, tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'")"""
INDEX_TABLES = ("words", "vectors", "entries")
INDEX = (
    """CREATE TABLE entries (
        number INTEGER PRIMARY KEY AUTOINCREMENT, episode TEXT NOT NULL, note TEXT UNIQUE, role TEXT NOT NULL,
        turn INTEGER NOT NULL, start INTEGER NOT NULL, speaker TEXT NOT NULL, time TEXT, local TEXT,
        text TEXT NOT NULL, before TEXT NOT NULL, deleted INTEGER)""",
    "CREATE INDEX entries_by_episode ON entries (episode)",
    WORDS,
    """CREATE TABLE vectors (
        number INTEGER PRIMARY KEY AUTOINCREMENT, entry INTEGER NOT NULL, embedder TEXT NOT NULL, data BLOB NOT NULL,
        UNIQUE (embedder, entry))""",
)

TO_FORMAT_2 = (
    "DROP TABLE IF EXISTS passages",
    "ALTER TABLE episodes ADD COLUMN offsets TEXT NOT NULL DEFAULT '[]'",
    "ALTER TABLE episodes ADD COLUMN scribe TEXT",
    "ALTER TABLE episodes ADD COLUMN telling INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE sessions ADD COLUMN family TEXT",
    "CREATE TABLE store (salt BLOB NOT NULL, writes INTEGER NOT NULL)",
    """CREATE TABLE holdings (
        number INTEGER PRIMARY KEY, holder TEXT NOT NULL, mark TEXT NOT NULL, time TEXT NOT NULL,
        episode TEXT NOT NULL, turn INTEGER NOT NULL, start INTEGER NOT NULL, stop INTEGER NOT NULL)""",
    "CREATE INDEX holdings_by_holder ON holdings (holder)",
    "CREATE INDEX holdings_by_mark ON holdings (mark)",
    "CREATE INDEX holdings_by_episode ON holdings (episode, turn, start)",
    """CREATE TABLE deleted (
        episode TEXT NOT NULL, start INTEGER NOT NULL, stop INTEGER NOT NULL, edit INTEGER NOT NULL)""",
    "CREATE INDEX deleted_by_episode ON deleted (episode, start)",
    "ALTER TABLE versions ADD COLUMN format INTEGER NOT NULL DEFAULT 1",
    "ALTER TABLE versions ADD COLUMN merged TEXT",
    # What format 1 made of a sleep is what is now called a merged adapter.
    "UPDATE versions SET merged = digest",
    "ALTER TABLE decisions ADD COLUMN recipe TEXT",
    "DELETE FROM facts WHERE version IS NULL",
    """CREATE TABLE notes (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, episode TEXT NOT NULL, turn INTEGER NOT NULL,
        start INTEGER NOT NULL, speaker TEXT NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL, quote TEXT NOT NULL,
        questions TEXT NOT NULL, support REAL NOT NULL, date TEXT NOT NULL)""",
    "CREATE INDEX notes_by_episode ON notes (episode, turn, start)",
    """CREATE TABLE replacements (
        earlier TEXT NOT NULL, later TEXT NOT NULL, stated INTEGER NOT NULL, PRIMARY KEY (earlier, later))""",
    "CREATE TABLE compared (note TEXT PRIMARY KEY) WITHOUT ROWID",
    """CREATE TABLE studies (
        episode TEXT NOT NULL, recipe TEXT NOT NULL, decision TEXT NOT NULL, PRIMARY KEY (episode, recipe))""",
    """CREATE TABLE slots (
        episode TEXT NOT NULL, recipe TEXT NOT NULL, note TEXT NOT NULL, adapter TEXT NOT NULL, slot INTEGER NOT NULL,
        PRIMARY KEY (episode, recipe, note))""",
    """CREATE TABLE parts (
        episode TEXT NOT NULL, part INTEGER NOT NULL, job INTEGER NOT NULL, keys BLOB NOT NULL, latent BLOB,
        weaver TEXT NOT NULL, PRIMARY KEY (episode, part))""",
    "CREATE INDEX parts_by_job ON parts (job)",
    """CREATE TABLE steps (
        id TEXT PRIMARY KEY, episode TEXT NOT NULL, part INTEGER NOT NULL, turn INTEGER NOT NULL,
        start INTEGER NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL, quote TEXT NOT NULL, date TEXT NOT NULL)""",
    "CREATE INDEX steps_by_part ON steps (episode, part)",
    "CREATE INDEX steps_by_date ON steps (date)",
    "CREATE TABLE closures (earlier TEXT NOT NULL, later TEXT NOT NULL, PRIMARY KEY (earlier, later))",
    *INDEX,
    "PRAGMA user_version = 2",
)
