-- Replicas start at the same time. The statements are one transaction, which holds this lock.
SELECT pg_advisory_xact_lock(hashtext('support-service schema'));

CREATE TABLE IF NOT EXISTS tenants (
    id             TEXT    PRIMARY KEY CHECK (id NOT LIKE '%/%'),
    instructions   TEXT    NOT NULL,
    budget_dollars FLOAT8  NOT NULL,
    provider_key   TEXT,
    banned_word    TEXT,
    is_suspended   BOOLEAN NOT NULL DEFAULT false
);

CREATE TABLE IF NOT EXISTS orders (
    id       TEXT   PRIMARY KEY,
    customer TEXT   NOT NULL,
    cents    BIGINT NOT NULL,
    refunded BIGINT NOT NULL DEFAULT 0,
    -- The sample orders have a blank PNG of one pixel.
    receipt  BYTEA  NOT NULL DEFAULT decode(
        'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg==',
        'base64'
    ),
    CONSTRAINT refunds_stay_within_the_price CHECK (refunded <= cents)
);

CREATE TABLE IF NOT EXISTS payments (
    idempotency_key TEXT   PRIMARY KEY,
    order_id        TEXT   NOT NULL REFERENCES orders,
    cents           BIGINT NOT NULL
);

INSERT INTO tenants (id, instructions, budget_dollars, banned_word)
VALUES ('kettles', 'You work for a kettle shop. Be warm.', 5, 'guarantee'),
       ('bikes', 'You work for a bike shop. Be brief.', 5, NULL)
ON CONFLICT DO NOTHING;

INSERT INTO orders (id, customer, cents)
VALUES ('A-1', 'kettles/customer-1', 12000),
       ('A-2', 'kettles/customer-1', 900),
       ('B-1', 'bikes/customer-1', 4000)
ON CONFLICT DO NOTHING;
