-- The tables of a store, to which each later version_N.sql adds.
-- Names are compared as bytes, which is quick and the same on any server.

CREATE TABLE tercet_version (version integer NOT NULL);
INSERT INTO tercet_version VALUES (1);

CREATE TABLE runs (
    id text COLLATE "C" PRIMARY KEY,
    -- The order of creation, and what other tables know a run by: a reused id gets a new one.
    n bigint GENERATED ALWAYS AS IDENTITY,
    lane text COLLATE "C" NOT NULL,
    workflow text NOT NULL,
    "group" text COLLATE "C" NOT NULL,
    fingerprint text NOT NULL,
    created float8 NOT NULL,
    updated float8 NOT NULL,
    key text COLLATE "C",
    parent text COLLATE "C",
    status text COLLATE "C" NOT NULL,
    wake_at float8,
    owner text COLLATE "C",
    epoch bigint NOT NULL,
    crashes bigint NOT NULL,
    mail bigint NOT NULL,
    seen bigint NOT NULL,
    detail text NOT NULL,
    unread bigint NOT NULL,
    live boolean NOT NULL,
    -- An older run with the same key is live.
    blocked boolean NOT NULL,
    -- `wake_at`, if the run lacks nothing else to be due. See `due_at()`.
    due_at float8
) WITH (fillfactor = 80);

-- Each look-up fits just one index, so that stale statistics cannot lead the planner to a slow one.
-- That is why none starts with `n`, and why `runs_due` says `live`, which look-ups by group do not.
CREATE INDEX runs_by_status ON runs (status, n);
CREATE INDEX runs_by_group ON runs ("group");
CREATE INDEX runs_by_key ON runs (key, live, n) WHERE key IS NOT NULL;
CREATE INDEX runs_by_parent ON runs (parent, n) WHERE parent IS NOT NULL;
CREATE INDEX runs_by_owner ON runs (owner) WHERE owner IS NOT NULL;
CREATE INDEX runs_due ON runs (lane, due_at, n) WHERE due_at IS NOT NULL AND live;
CREATE INDEX runs_due_by_group ON runs (hashtextextended("group", 0), lane, due_at, n)
    WHERE due_at IS NOT NULL;

CREATE TABLE entries (run bigint, number bigint, text text NOT NULL, PRIMARY KEY (run, number));
CREATE TABLE emits (LIKE entries INCLUDING ALL);
CREATE TABLE messages (LIKE entries INCLUDING ALL);
CREATE TABLE dedupes (run bigint, dedupe text COLLATE "C", PRIMARY KEY (run, dedupe));

CREATE TABLE documents (
    name text COLLATE "C" PRIMARY KEY,
    text text NOT NULL,
    version bigint NOT NULL,
    run text COLLATE "C"
);
CREATE INDEX documents_by_run ON documents (run) WHERE run IS NOT NULL;

CREATE TABLE workers (id text COLLATE "C" PRIMARY KEY, expires timestamptz NOT NULL);

-- Each writer's last call and its result, so that a repeat is answered and not applied.
CREATE TABLE receipts (
    writer text COLLATE "C" PRIMARY KEY,
    number bigint NOT NULL,
    result jsonb,
    -- Rounded, so that most updates leave the index alone.
    expires timestamptz NOT NULL
) WITH (fillfactor = 50);
CREATE INDEX receipts_by_expiry ON receipts (expires);

CREATE TYPE outcome AS (refusal text, work boolean, freed boolean);

CREATE FUNCTION is_live(status text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT status NOT IN ('completed', 'failed', 'cancelled')
$$;

CREATE FUNCTION due_at(r runs) RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN r.owner IS NULL AND r.live AND r.status <> 'held' AND NOT r.blocked
        THEN r.wake_at END
$$;

CREATE FUNCTION texts(list jsonb) RETURNS text[] LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT jsonb_array_elements_text(list))
$$;

