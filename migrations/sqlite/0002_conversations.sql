-- The first release may still write to these tables. It leaves the new columns as they are, so they
-- are current only where `indexed_seq` equals `next_seq`.
ALTER TABLE tierline_turns ADD COLUMN indexed_seq      INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tierline_turns ADD COLUMN approved         INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tierline_turns ADD COLUMN unknown_writes   INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tierline_turns ADD COLUMN work_at          INTEGER;
ALTER TABLE tierline_turns ADD COLUMN began_at         INTEGER;
ALTER TABLE tierline_turns ADD COLUMN agent            TEXT;
ALTER TABLE tierline_turns ADD COLUMN actor            TEXT;
ALTER TABLE tierline_turns ADD COLUMN conversation     TEXT;
-- The position of the turn that this one follows, or 0 if that turn was already gone.
ALTER TABLE tierline_turns ADD COLUMN parent           INTEGER;
-- From when recovery may take the turn, and how many recoveries in a row have died.
ALTER TABLE tierline_turns ADD COLUMN recover_at       INTEGER;
ALTER TABLE tierline_turns ADD COLUMN recoveries       INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tierline_turns ADD COLUMN cancel_requested BOOLEAN NOT NULL DEFAULT FALSE;

CREATE INDEX tierline_stale        ON tierline_turns (position) WHERE indexed_seq < next_seq;
CREATE INDEX tierline_unknown      ON tierline_turns (position) WHERE unknown_writes > 0;
CREATE INDEX tierline_has_work     ON tierline_turns (position) WHERE work_at IS NOT NULL;
CREATE INDEX tierline_recoverable  ON tierline_turns (agent, position) WHERE recover_at IS NOT NULL;
CREATE INDEX tierline_began_at     ON tierline_turns (began_at);
CREATE INDEX tierline_agent        ON tierline_turns (agent);
CREATE INDEX tierline_actor        ON tierline_turns (actor) WHERE actor IS NOT NULL;
CREATE INDEX tierline_conversation ON tierline_turns (conversation);

-- What a list reads in place of a large row of `tierline_events`.
CREATE TABLE tierline_briefs (
    turn    INTEGER NOT NULL REFERENCES tierline_turns ON DELETE CASCADE,
    seq     INTEGER NOT NULL,
    entries TEXT    NOT NULL,
    PRIMARY KEY (turn, seq)
);

-- Text that turns share, under its hash. A list reads `brief` in place of `body`.
CREATE TABLE tierline_pieces (
    id    INTEGER PRIMARY KEY,
    hash  TEXT    NOT NULL UNIQUE,
    brief TEXT    NOT NULL,
    body  TEXT    NOT NULL
);

-- The pieces that a turn's events refer to.
CREATE TABLE tierline_uses (
    turn  INTEGER NOT NULL REFERENCES tierline_turns ON DELETE CASCADE,
    piece INTEGER NOT NULL REFERENCES tierline_pieces,
    PRIMARY KEY (turn, piece)
) WITHOUT ROWID;
CREATE INDEX tierline_used ON tierline_uses (piece);

-- The pieces that a piece refers to.
CREATE TABLE tierline_parts (
    whole INTEGER NOT NULL REFERENCES tierline_pieces ON DELETE CASCADE,
    part  INTEGER NOT NULL REFERENCES tierline_pieces,
    PRIMARY KEY (whole, part)
) WITHOUT ROWID;
CREATE INDEX tierline_part_of ON tierline_parts (part);

-- The words of a turn's input, in lower case, with a space on each side of each.
CREATE TABLE tierline_inputs (
    turn  INTEGER PRIMARY KEY REFERENCES tierline_turns ON DELETE CASCADE,
    words TEXT    NOT NULL
);
CREATE VIRTUAL TABLE tierline_words USING fts5 (
    words, content = tierline_inputs, content_rowid = turn,
    tokenize = ascii, detail = none, columnsize = 0
);
CREATE TRIGGER tierline_input_added AFTER INSERT ON tierline_inputs BEGIN
    INSERT INTO tierline_words (rowid, words) VALUES (new.turn, new.words);
END;
CREATE TRIGGER tierline_input_deleted AFTER DELETE ON tierline_inputs BEGIN
    INSERT INTO tierline_words (tierline_words, rowid, words) VALUES ('delete', old.turn, old.words);
END;

-- What each named budget has spent on each day in UTC. `nanos` are billionths of a US dollar.
CREATE TABLE tierline_spending (
    budget TEXT    NOT NULL,
    day    TEXT    NOT NULL,
    tokens INTEGER NOT NULL,
    nanos  INTEGER NOT NULL,
    PRIMARY KEY (budget, day)
);

-- The most that each request in flight can spend.
CREATE TABLE tierline_reservations (
    id         TEXT    PRIMARY KEY,
    budget     TEXT    NOT NULL,
    tokens     INTEGER NOT NULL,
    nanos      INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
);
CREATE INDEX tierline_reserved ON tierline_reservations (budget);

-- What replicas know of each endpoint's breaker and of each tier's rates, with times in
-- microseconds. A rate is `paid_at` the time by which all use of it so far will have been earned.
CREATE TABLE tierline_health (
    subject          TEXT    PRIMARY KEY,
    failures         INTEGER NOT NULL DEFAULT 0,
    open_until       INTEGER,
    limited_until    INTEGER NOT NULL DEFAULT 0,
    requests_paid_at INTEGER NOT NULL DEFAULT 0,
    tokens_paid_at   INTEGER NOT NULL DEFAULT 0,
    forget_at        INTEGER NOT NULL DEFAULT 0
);

-- Deleted text stays in the file until it is rewritten, which is due while `scrubbed` is behind.
CREATE TABLE tierline_deletions (deleted INTEGER NOT NULL, scrubbed INTEGER NOT NULL);
INSERT INTO tierline_deletions VALUES (1, 0);
CREATE TRIGGER tierline_turn_deleted AFTER DELETE ON tierline_turns BEGIN
    UPDATE tierline_deletions SET deleted = deleted + 1;
END;
CREATE TRIGGER tierline_piece_deleted AFTER DELETE ON tierline_pieces BEGIN
    UPDATE tierline_deletions SET deleted = deleted + 1;
END;

-- SQLite gathers no statistics by itself. With these, of a typical large store, a search by several
-- conditions uses the index that leaves the fewest turns. `ANALYZE sqlite_schema` loads them.
ANALYZE sqlite_schema;
DELETE FROM sqlite_stat1 WHERE tbl = 'tierline_turns';
INSERT INTO sqlite_stat1 (tbl, idx, stat) VALUES
    ('tierline_turns', 'tierline_agent',        '1000000 200000'),
    ('tierline_turns', 'tierline_began_at',     '1000000 1'),
    ('tierline_turns', 'tierline_actor',        '1000000 100'),
    ('tierline_turns', 'tierline_conversation', '1000000 10'),
    ('tierline_turns', 'tierline_fell_back',    '10000 1'),
    ('tierline_turns', 'tierline_failed',       '1000 1'),
    ('tierline_turns', 'tierline_undelivered',  '1000 1'),
    ('tierline_turns', 'tierline_waiting',      '1000 1'),
    ('tierline_turns', 'tierline_running',      '1000 1'),
    ('tierline_turns', 'tierline_unknown',      '1000 1'),
    ('tierline_turns', 'tierline_has_work',     '1000 1'),
    ('tierline_turns', 'tierline_stale',        '1 1');
ANALYZE sqlite_schema;
