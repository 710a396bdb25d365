-- Replicas start at the same time. The statements are one transaction, which holds this lock.
SELECT pg_advisory_xact_lock(hashtext('support-service schema'));

CREATE TABLE IF NOT EXISTS orders (
    id       TEXT   PRIMARY KEY,
    customer TEXT   NOT NULL,
    cents    BIGINT NOT NULL,
    refunded BIGINT NOT NULL DEFAULT 0,
    CONSTRAINT refunds_stay_within_the_price CHECK (refunded <= cents)
);

CREATE TABLE IF NOT EXISTS payments (
    idempotency_key TEXT   PRIMARY KEY,
    order_id        TEXT   NOT NULL REFERENCES orders,
    cents           BIGINT NOT NULL
);

INSERT INTO orders (id, customer, cents)
VALUES ('A-1', 'customer-1', 12000), ('A-2', 'customer-1', 900), ('B-1', 'customer-2', 4000)
ON CONFLICT DO NOTHING;
