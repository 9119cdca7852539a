-- The parts of a batch that is too large for one call, until the write that applies them.
CREATE TABLE tercet_staged (
    batch text COLLATE "C",
    part integer,
    expires timestamptz NOT NULL,
    ops jsonb NOT NULL,
    PRIMARY KEY (batch, part)
);
-- A part is read once or twice and then deleted, which does not repay compressing it.
ALTER TABLE tercet_staged ALTER ops SET STORAGE EXTERNAL;

