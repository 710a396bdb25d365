-- The first release may still write to these tables. It leaves the new columns as they are, so they
-- are current only where `indexed_seq` equals `next_seq`.
ALTER TABLE tierline_turns
    ADD COLUMN indexed_seq      BIGINT  NOT NULL DEFAULT 0,
    ADD COLUMN approved         BIGINT  NOT NULL DEFAULT 0,
    ADD COLUMN unknown_writes   BIGINT  NOT NULL DEFAULT 0,
    ADD COLUMN work_at          BIGINT,
    ADD COLUMN began_at         BIGINT,
    ADD COLUMN agent            TEXT,
    ADD COLUMN actor            TEXT,
    ADD COLUMN conversation     TEXT,
    -- The position of the turn that this one follows, or 0 if that turn was already gone.
    ADD COLUMN parent           BIGINT,
    -- From when recovery may take the turn, and how many recoveries in a row have died.
    ADD COLUMN recover_at       BIGINT,
    ADD COLUMN recoveries       BIGINT  NOT NULL DEFAULT 0,
    ADD COLUMN cancel_requested BOOLEAN NOT NULL DEFAULT FALSE;

CREATE INDEX tierline_stale        ON tierline_turns (position) WHERE indexed_seq < next_seq;
CREATE INDEX tierline_unknown      ON tierline_turns (position) WHERE unknown_writes > 0;
CREATE INDEX tierline_has_work     ON tierline_turns (position) WHERE work_at IS NOT NULL;
CREATE INDEX tierline_recoverable  ON tierline_turns (agent, position) WHERE recover_at IS NOT NULL;
CREATE INDEX tierline_began_at     ON tierline_turns (began_at);
CREATE INDEX tierline_agent        ON tierline_turns (agent, position);
CREATE INDEX tierline_actor        ON tierline_turns (actor, position) WHERE actor IS NOT NULL;
CREATE INDEX tierline_conversation ON tierline_turns (conversation, position);
-- Only in byte order do the ids that share a start stand together.
CREATE INDEX tierline_id_bytes     ON tierline_turns (id COLLATE "C");

-- What a list reads in place of a large row of `tierline_events`.
CREATE TABLE tierline_briefs (
    turn    BIGINT NOT NULL REFERENCES tierline_turns ON DELETE CASCADE,
    seq     BIGINT NOT NULL,
    entries TEXT   NOT NULL,
    PRIMARY KEY (turn, seq)
);

-- Text that turns share, under its hash. A list reads `brief` in place of `body`.
CREATE TABLE tierline_pieces (
    id    BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    hash  TEXT   COLLATE "C" NOT NULL UNIQUE,
    brief TEXT   NOT NULL,
    body  TEXT   NOT NULL
);

-- The pieces that a turn's events refer to.
CREATE TABLE tierline_uses (
    turn  BIGINT NOT NULL REFERENCES tierline_turns ON DELETE CASCADE,
    piece BIGINT NOT NULL REFERENCES tierline_pieces,
    PRIMARY KEY (turn, piece)
);
CREATE INDEX tierline_used ON tierline_uses (piece);

-- The pieces that a piece refers to. The deferred check lets one statement delete both.
CREATE TABLE tierline_parts (
    whole BIGINT NOT NULL REFERENCES tierline_pieces ON DELETE CASCADE,
    part  BIGINT NOT NULL REFERENCES tierline_pieces DEFERRABLE INITIALLY DEFERRED,
    PRIMARY KEY (whole, part)
);
CREATE INDEX tierline_part_of ON tierline_parts (part);

-- The words of a turn's input, in lower case, with a space on each side of each. They are indexed
-- as an array, because a `tsvector` cannot hold more than a megabyte.
CREATE TABLE tierline_inputs (
    turn  BIGINT PRIMARY KEY REFERENCES tierline_turns ON DELETE CASCADE,
    words TEXT   COLLATE "C" NOT NULL
);
-- The last element names the turn's block of positions, so that a search can keep to a stretch of
-- turns. Every search reads all of the pending list, and whoever fills it merges it, so it is short.
CREATE INDEX tierline_words ON tierline_inputs
    USING gin (string_to_array(words || '#' || CAST(turn / 8192 AS TEXT), ' '))
    WITH (gin_pending_list_limit = 64);

-- What each named budget has spent on each day in UTC. `nanos` are billionths of a US dollar.
CREATE TABLE tierline_spending (
    budget TEXT   NOT NULL,
    day    TEXT   COLLATE "C" NOT NULL,
    tokens BIGINT NOT NULL,
    nanos  BIGINT NOT NULL,
    PRIMARY KEY (budget, day)
);

-- The most that each request in flight can spend.
CREATE TABLE tierline_reservations (
    id         TEXT   PRIMARY KEY,
    budget     TEXT   NOT NULL,
    tokens     BIGINT NOT NULL,
    nanos      BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX tierline_reserved ON tierline_reservations (budget);

-- What replicas know of each endpoint's breaker and of each tier's rates, with times in
-- microseconds. A rate is `paid_at` the time by which all use of it so far will have been earned.
CREATE TABLE tierline_health (
    subject          TEXT   PRIMARY KEY,
    failures         BIGINT NOT NULL DEFAULT 0,
    open_until       BIGINT,
    limited_until    BIGINT NOT NULL DEFAULT 0,
    requests_paid_at BIGINT NOT NULL DEFAULT 0,
    tokens_paid_at   BIGINT NOT NULL DEFAULT 0,
    forget_at        BIGINT NOT NULL DEFAULT 0
);
