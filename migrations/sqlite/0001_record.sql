CREATE TABLE tierline_turns (
    position    INTEGER PRIMARY KEY,
    id          TEXT    NOT NULL UNIQUE,
    format      INTEGER NOT NULL,
    status      TEXT    NOT NULL,
    fell_back   BOOLEAN NOT NULL,
    undelivered BOOLEAN NOT NULL,
    pending     INTEGER NOT NULL,
    next_seq    INTEGER NOT NULL,
    owner       TEXT    NOT NULL,
    lease_until INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL
);

-- One row for each append: a JSON array of entries, the first of which has the number `seq`.
CREATE TABLE tierline_events (
    turn    INTEGER NOT NULL REFERENCES tierline_turns ON DELETE CASCADE,
    seq     INTEGER NOT NULL,
    entries TEXT    NOT NULL,
    PRIMARY KEY (turn, seq)
);

CREATE INDEX tierline_failed      ON tierline_turns (position) WHERE status = 'failed';
CREATE INDEX tierline_running     ON tierline_turns (position) WHERE status = 'running';
CREATE INDEX tierline_fell_back   ON tierline_turns (position) WHERE fell_back;
CREATE INDEX tierline_undelivered ON tierline_turns (position) WHERE undelivered;
CREATE INDEX tierline_waiting     ON tierline_turns (position) WHERE pending > 0;
