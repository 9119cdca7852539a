--
-- PostgreSQL database dump
--

\restrict Fi5N7WVr1WggpZiFXi8gOPmJHgN3CzWQdY0ZFlGsyFlwbSXrdGp3bazDGZFsRhH

-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: released; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA released;


--
-- Name: outcome; Type: TYPE; Schema: released; Owner: -
--

CREATE TYPE released.outcome AS (
	refusal text,
	work boolean,
	freed boolean
);


--
-- Name: apply(jsonb, boolean); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.apply(ops jsonb, alone boolean) RETURNS released.outcome
    LANGUAGE plpgsql
    AS $$
DECLARE
    done outcome := (NULL, false, false);
    op jsonb;
    kind text;
    -- The run that the last operation named, locked and up to date; all NULL if there is none.
    r runs;
    reordered boolean;
BEGIN
    FOR i IN 0 .. jsonb_array_length(ops) - 1 LOOP
        op := ops->i;
        kind := op->>'op';
        IF kind <> 'Create' AND op ? 'run' AND r.id IS DISTINCT FROM op->>'run' THEN
            SELECT * INTO r FROM runs WHERE id = op->>'run' FOR UPDATE;
            IF NOT FOUND AND kind NOT IN ('Fence', 'ExpectMail', 'Post') THEN
                RETURN ('missing'::text, false, false);
            END IF;
        END IF;

        CASE kind
        WHEN 'Fence' THEN
            IF r.epoch IS DISTINCT FROM (op->'epoch')::bigint
                OR r.owner IS DISTINCT FROM op->>'owner'
            THEN
                done.refusal := 'fenced';
            END IF;

        WHEN 'Append' THEN
            INSERT INTO entries SELECT r.n, (op->'seq')::bigint + place - 1, entry
            FROM jsonb_array_elements_text(op->'entries') WITH ORDINALITY e (entry, place);

        WHEN 'Create' THEN
            r := jsonb_populate_record(NULL::runs, op->'row');
            r.live := is_live(r.status);
            r.blocked := false;
            IF r.key IS NOT NULL THEN
                PERFORM FROM runs WHERE key = r.key AND live ORDER BY n LIMIT 1;
                r.blocked := FOUND;
            END IF;
            INSERT INTO runs VALUES (
                r.id, DEFAULT, r.lane, r.workflow, r."group", r.fingerprint, r.created, r.updated,
                r.key, r.parent, r.status, r.wake_at, r.owner, r.epoch, r.crashes, r.mail, r.seen,
                r.detail, 0, r.live, r.blocked, due_at(r)
            ) ON CONFLICT (id) DO NOTHING RETURNING * INTO r;
            IF NOT FOUND THEN
                done.refusal := 'exists';
            END IF;
            done.work := done.work OR r.due_at IS NOT NULL;

        WHEN 'ExpectMail' THEN
            IF r.mail IS DISTINCT FROM (op->'mail')::bigint THEN
                done.refusal := 'changed';
            END IF;

        WHEN 'Update' THEN
            r.status := op->>'status';
            r.updated := op->>'at';
            r.detail := op->>'detail';
            r.seen := (op->'seen')::bigint;
            r.crashes := (op->'crashes')::bigint;
            IF (op->'release')::boolean THEN
                r.owner := NULL;
                r.epoch := r.epoch + 1;
                r.wake_at := least(
                    (op->>'wake_at')::float8, CASE WHEN r.mail > r.seen THEN r.updated END);
            END IF;
            reordered := r.key IS NOT NULL AND r.live <> is_live(r.status);
            r.live := is_live(r.status);
            r.blocked := r.blocked OR reordered;
            done.work := save(r) OR done.work;
            IF reordered THEN
                -- Held already, unless the run was created after this write took its locks.
                PERFORM pg_advisory_xact_lock(lock_id(r.key)) WHERE NOT alone;
                done.work := reorder(r.key) OR done.work;
            END IF;
            r := NULL;

        WHEN 'Publish' THEN
            INSERT INTO emits VALUES (r.n, (op->>'cursor')::bigint, op->>'text');

        WHEN 'Post' THEN
            done.refusal := CASE
                WHEN r.id IS NULL THEN 'missing'
                WHEN EXISTS (SELECT FROM dedupes WHERE run = r.n AND dedupe = op->>'dedupe')
                    THEN 'duplicate'
                WHEN NOT r.live AND op->>'mode' <> 'keep' THEN 'ended'
                WHEN r.unread >= (op->'most')::bigint THEN 'full'
            END;
            IF done.refusal IS NULL THEN
                r.mail := r.mail + 1;
                r.unread := r.unread + 1;
                INSERT INTO messages VALUES (r.n, r.mail, op->>'text');
                IF op ? 'dedupe' THEN
                    INSERT INTO dedupes VALUES (r.n, op->>'dedupe');
                END IF;
                IF r.live AND r.owner IS NULL THEN
                    r.wake_at := least(r.wake_at, (op->>'at')::float8);
                END IF;
                done.work := save(r) OR done.work;
                r := NULL;
            ELSIF op->>'mode' = 'lenient' THEN
                done.refusal := NULL;
            END IF;

        WHEN 'Consume' THEN
            WITH gone AS (
                DELETE FROM messages
                WHERE run = r.n AND number = ANY (texts(op->'numbers')::bigint[]) RETURNING 1
            )
            UPDATE runs SET unread = unread - (SELECT count(*) FROM gone) WHERE id = r.id
            RETURNING * INTO r;

        WHEN 'ExpectHead' THEN
            IF op->>'head' IS DISTINCT FROM (
                SELECT id FROM (VALUES (true), (false)) AS ranges (value), LATERAL (
                    SELECT id, n FROM runs WHERE key = op->>'key' AND live = value
                    ORDER BY n DESC LIMIT 1
                ) newest ORDER BY n DESC LIMIT 1
            ) THEN
                done.refusal := 'changed';
            END IF;

        WHEN 'Trim' THEN
            DELETE FROM entries WHERE run = r.n AND number < (op->'seq')::bigint;

        WHEN 'Put' THEN
            done.refusal := put(op);

        WHEN 'Retire' THEN
            done.freed := forget(op->>'worker', false) OR done.freed;
            r := NULL;
        END CASE;

        IF done.refusal IS NOT NULL THEN
            RETURN (done.refusal, false, false);
        END IF;
    END LOOP;
    RETURN done;
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: runs; Type: TABLE; Schema: released; Owner: -
--

CREATE TABLE released.runs (
    id text NOT NULL COLLATE pg_catalog."C",
    n bigint NOT NULL,
    lane text NOT NULL COLLATE pg_catalog."C",
    workflow text NOT NULL,
    "group" text NOT NULL COLLATE pg_catalog."C",
    fingerprint text NOT NULL,
    created double precision NOT NULL,
    updated double precision NOT NULL,
    key text COLLATE pg_catalog."C",
    parent text COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    wake_at double precision,
    owner text COLLATE pg_catalog."C",
    epoch bigint NOT NULL,
    crashes bigint NOT NULL,
    mail bigint NOT NULL,
    seen bigint NOT NULL,
    detail text NOT NULL,
    unread bigint NOT NULL,
    live boolean NOT NULL,
    blocked boolean NOT NULL,
    due_at double precision
)
WITH (fillfactor='80');


--
-- Name: due_at(released.runs); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.due_at(r released.runs) RETURNS double precision
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE WHEN r.owner IS NULL AND r.live AND r.status <> 'held' AND NOT r.blocked
        THEN r.wake_at END
$$;


--
-- Name: forget(text, boolean); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.forget(worker text, crashed boolean) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    r runs;
BEGIN
    DELETE FROM workers WHERE id = worker;
    FOR r IN SELECT * FROM runs WHERE owner = worker LOOP
        r.owner := NULL;
        r.epoch := r.epoch + 1;
        r.wake_at := 0;
        IF r.status = 'running' THEN
            r.status := 'pending';
            r.crashes := r.crashes + crashed::integer;
        END IF;
        PERFORM save(r);
    END LOOP;
    RETURN FOUND;
END $$;


--
-- Name: is_live(text); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.is_live(status text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT status NOT IN ('completed', 'failed', 'cancelled')
$$;


--
-- Name: is_new(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.is_new(a jsonb) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- Any other value flushes the commit, and says how far the operator wants it replicated.
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    INSERT INTO receipts VALUES (
        a->>'writer', (a->'number')::bigint, NULL,
        date_trunc('hour', now()) + make_interval(hours => 1, secs => (a->'keep')::float8)
    ) ON CONFLICT (writer) DO UPDATE SET number = excluded.number, expires = excluded.expires
        WHERE receipts.number < excluded.number;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    IF a->>'number' = '1' THEN
        DELETE FROM receipts WHERE writer = ANY (ARRAY(
            SELECT writer FROM receipts WHERE expires < now() LIMIT 100 FOR UPDATE SKIP LOCKED));
    END IF;
    RETURN true;
END $$;


--
-- Name: lane_wakes(text); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.lane_wakes(only_group text) RETURNS TABLE(lane text, due_at double precision)
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    lane := '';
    LOOP
        IF only_group IS NULL THEN
            SELECT r.lane, r.due_at INTO lane, due_at FROM runs r
            WHERE r.due_at IS NOT NULL AND r.lane > lane_wakes.lane AND r.live
            ORDER BY r.lane, r.due_at LIMIT 1;
        ELSE
            -- IS NOT DISTINCT FROM keeps the planner off the index of all the group's runs.
            SELECT r.lane, r.due_at INTO lane, due_at FROM runs r
            WHERE r.due_at IS NOT NULL AND r.lane > lane_wakes.lane
                AND hashtextextended(r."group", 0) = hashtextextended(only_group, 0)
                AND r."group" IS NOT DISTINCT FROM only_group
            ORDER BY r.lane, r.due_at LIMIT 1;
        END IF;
        EXIT WHEN NOT FOUND;
        RETURN NEXT;
    END LOOP;
END $$;


--
-- Name: lock_for(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.lock_for(batches jsonb) RETURNS boolean
    LANGUAGE plpgsql
    AS $_$
DECLARE
    ids text[];
    updated_ids text[];
    names text[];
    keys text[];
    alone boolean;
BEGIN
    SELECT
        array_agg(op->>'run') FILTER (WHERE op ? 'run'),
        array_agg(op->>'run') FILTER (WHERE op ? 'status'),
        array_agg(name) FILTER (WHERE name IS NOT NULL),
        coalesce(bool_or(op ? 'worker'), false)
    INTO ids, updated_ids, names, alone
    FROM jsonb_path_query(batches, 'strict $[*].ops[*]') op,
        coalesce(op->>'key', op->>'name', op->'row'->>'key') name;
    IF updated_ids IS NOT NULL THEN
        keys := array_remove(ARRAY(SELECT key FROM runs WHERE id = ANY (updated_ids)), NULL);
        names := names || keys;
    END IF;
    -- The server's table of locks is small, so a write with many names takes the one big lock.
    alone := alone OR coalesce(cardinality(names), 0) > 256;
    PERFORM pass_gate(alone);
    IF NOT alone THEN
        IF cardinality(names) > 0 THEN
            PERFORM pg_advisory_xact_lock(id)
            FROM (SELECT DISTINCT lock_id(name) AS id FROM unnest(names) name ORDER BY 1) sorted;
            ids := ids || ARRAY(SELECT id FROM unnest(keys) k,
                LATERAL (SELECT id FROM runs WHERE key = k AND live ORDER BY n LIMIT 2) next);
        END IF;
        PERFORM FROM runs WHERE id = ANY (ids) ORDER BY id FOR UPDATE;
    END IF;
    RETURN alone;
END $_$;


--
-- Name: lock_id(text); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.lock_id(name text) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    SELECT hashtextextended(current_schema() || '/' || name, 0)
$$;


--
-- Name: matching(jsonb, bigint); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.matching(a jsonb, below bigint) RETURNS SETOF released.runs
    LANGUAGE plpgsql STABLE
    AS $_$
DECLARE
    statuses text[] := texts(a->'statuses');
    -- The ranges of one index to merge. Each is in order of creation.
    ranges text := 'unnest($1) AS ranges (value)';
    within text := 'status = value';
BEGIN
    IF a ? 'key' THEN
        ranges := '(SELECT DISTINCT is_live(s) FROM unnest($1) s) AS ranges (value)';
        within := 'key = $2->>''key'' AND live = value';
    ELSIF a ? 'parent' THEN
        ranges := '(VALUES ($2->>''parent'')) AS ranges (value)';
        within := 'parent = value';
    END IF;
    -- The other filters are written so that no index fits them.
    RETURN QUERY EXECUTE format(
        $query$ SELECT r.* FROM %s, LATERAL (
            SELECT * FROM runs WHERE %s AND n < $3 AND array_position($1, status) > 0
                AND (NOT $2 ? 'workflow' OR workflow = $2->>'workflow')
                AND (NOT $2 ? 'parent' OR parent IS NOT DISTINCT FROM $2->>'parent')
            ORDER BY n DESC LIMIT $4
        ) r ORDER BY n DESC LIMIT $4 $query$, ranges, within
    ) USING statuses, a, coalesce(below, 9223372036854775807), (a->>'limit')::bigint;
END $_$;


--
-- Name: pass_gate(boolean); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.pass_gate(alone boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF alone THEN
        PERFORM pg_advisory_xact_lock(hashtext(current_schema()), 0);
    ELSE
        PERFORM pg_advisory_xact_lock_shared(hashtext(current_schema()), 0);
    END IF;
END $$;


--
-- Name: purgeable(text[], double precision); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.purgeable(groups text[], before double precision) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN ARRAY(SELECT name FROM unnest(groups) name WHERE (
        SELECT 1 FROM runs WHERE "group" = name AND (live OR updated >= before) LIMIT 1) IS NULL);
END $$;


--
-- Name: put(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.put(op jsonb) RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE
    has bigint := coalesce((SELECT version FROM documents WHERE name = op->>'name'), 0);
BEGIN
    IF (op->'version')::bigint <> has THEN
        RETURN 'changed';
    ELSIF op ? 'text' THEN
        INSERT INTO documents VALUES (op->>'name', op->>'text', has + 1, op->>'under')
        ON CONFLICT (name) DO UPDATE
            SET text = excluded.text, version = excluded.version, run = excluded.run;
    ELSE
        DELETE FROM documents WHERE name = op->>'name';
    END IF;
    RETURN NULL;
END $$;


--
-- Name: renew(text, double precision); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.renew(worker text, seconds double precision) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO workers VALUES (worker, clock_timestamp() + make_interval(secs => seconds))
    ON CONFLICT (id) DO UPDATE SET expires = excluded.expires;
END $$;


--
-- Name: reorder(text); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.reorder(name text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    r runs;
    behind boolean := false;
    work boolean := false;
BEGIN
    FOR r IN SELECT * FROM runs WHERE key = name AND live ORDER BY n LIMIT 2 FOR UPDATE LOOP
        IF r.blocked <> behind THEN
            r.blocked := behind;
            work := save(r) OR work;
        END IF;
        behind := true;
    END LOOP;
    RETURN work;
END $$;


--
-- Name: save(released.runs); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.save(r released.runs) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    due float8 := due_at(r);
BEGIN
    UPDATE runs SET
        status = r.status, live = r.live, blocked = r.blocked, due_at = due, wake_at = r.wake_at,
        updated = r.updated, detail = r.detail, owner = r.owner, epoch = r.epoch,
        crashes = r.crashes, mail = r.mail, seen = r.seen, unread = r.unread
    WHERE id = r.id;
    RETURN due IS NOT NULL AND due IS DISTINCT FROM r.due_at;
END $$;


--
-- Name: sign(jsonb, jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.sign(a jsonb, outcome jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE receipts SET result = outcome WHERE writer = a->>'writer';
END $$;


--
-- Name: tercet_answer(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_answer(a jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    SET search_path TO 'released', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    outcome jsonb := (SELECT result FROM receipts WHERE writer = a->>'writer');
    notices text[] := texts(a->'notices');
BEGIN
    IF (outcome->'freed')::boolean OR (outcome->'count')::bigint > 0 THEN
        notices := ARRAY['null'];
    ELSIF (outcome->'work')::boolean THEN
        notices := notices || '[""]'::text;
    END IF;
    PERFORM pg_notify(current_schema(), (a->>'origin') || ' ' || notice) FROM unnest(notices) notice;
    IF outcome ? 'taken' THEN
        -- A repeated claim leaves out the runs that the worker has lost since.
        RETURN jsonb_build_object(
            'rows', ARRAY(
                SELECT r FROM jsonb_array_elements(outcome->'taken') WITH ORDINALITY t (pair, place),
                    LATERAL (SELECT * FROM runs WHERE id = pair->>0 LIMIT 1) r
                WHERE r.epoch = (pair->1)::bigint AND r.owner = a->>'worker' ORDER BY place),
            'next_wake', (SELECT min(due_at) FROM lane_wakes(a->>'group') WHERE a->'lanes' ? lane)
        );
    END IF;
    RETURN outcome;
END $$;


--
-- Name: tercet_documents(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_documents(a jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'released', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $_$
DECLARE
    documents json[];
BEGIN
    -- Planned afresh, since LIKE uses an index only for a pattern that the planner can see.
    EXECUTE 'SELECT ARRAY(SELECT json_build_array(name, text, version) FROM documents
        WHERE name LIKE $1 ESCAPE ''!'')'
    INTO documents
    USING replace(replace(replace(a->>'prefix', '!', '!!'), '%', '!%'), '_', '!_') || '%';
    RETURN json_build_object('documents', documents);
END $_$;


--
-- Name: tercet_get(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_get(a jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'released', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    ids text[] := texts(a->'ids');
BEGIN
    RETURN (SELECT json_build_object('rows', coalesce(json_agg(r), '[]'))
        FROM runs r WHERE id = ANY (ids));
END $$;


--
-- Name: tercet_list(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_list(a jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'released', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    below bigint := (SELECT n FROM runs WHERE id = a->>'after');
BEGIN
    IF a ? 'after' AND below IS NULL THEN
        RETURN '{}';
    END IF;
    RETURN json_build_object('rows', ARRAY(SELECT r FROM matching(a, below) r));
END $$;


--
-- Name: tercet_peek(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_peek(a jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'released', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    RETURN json_build_object(
        'lanes', (SELECT coalesce(json_object_agg(lane, due_at), '{}') FROM lane_wakes(a->>'group')),
        'dead', EXISTS (SELECT FROM workers WHERE id <> a->>'worker' AND expires < now())
    );
END $$;


--
-- Name: tercet_purge(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_purge(a jsonb) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'released', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    before float8 := a->>'before';
    groups text[] := ARRAY[a->>'group'];
    next bigint;
    ids text[];
    ns bigint[];
BEGIN
    IF NOT is_new(a) THEN
        RETURN;
    END IF;
    IF NOT a ? 'group' THEN
        SELECT array_agg(DISTINCT "group") FILTER (WHERE updated < before), min(n)
        INTO groups, next FROM matching(a, (a->>'cursor')::bigint);
    END IF;
    groups := purgeable(groups, before);
    IF cardinality(groups) > 0 THEN
        PERFORM pass_gate(true);
        groups := purgeable(groups, before);
        WITH gone AS (DELETE FROM runs WHERE "group" = ANY (groups) RETURNING id, n)
        SELECT array_agg(id), array_agg(n) INTO ids, ns FROM gone;
        DELETE FROM entries WHERE run = ANY (ns);
        DELETE FROM emits WHERE run = ANY (ns);
        DELETE FROM messages WHERE run = ANY (ns);
        DELETE FROM dedupes WHERE run = ANY (ns);
        DELETE FROM documents WHERE run = ANY (ids);
    END IF;
    PERFORM sign(a, jsonb_build_object('count', coalesce(cardinality(ids), 0), 'cursor', next));
END $$;


--
-- Name: tercet_read(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_read(a jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'released', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    r runs;
    most bigint := a->>'limit';
    first_entry bigint := a->>'entries';
BEGIN
    SELECT * INTO r FROM runs WHERE id = a->>'run';
    IF NOT FOUND THEN
        RETURN '{}';
    END IF;
    IF first_entry = -1 THEN
        SELECT number INTO first_entry FROM entries WHERE run = r.n ORDER BY number DESC LIMIT 1;
    END IF;
    -- A part that was not asked for starts at NULL, which matches nothing.
    RETURN json_build_object(
        'row', r,
        'entries', ARRAY(SELECT json_build_array(number, text) FROM entries
            WHERE run = r.n AND number >= first_entry ORDER BY number LIMIT most),
        'emits', ARRAY(SELECT json_build_array(number, text) FROM emits
            WHERE run = r.n AND number >= (a->>'emits')::bigint ORDER BY number LIMIT most),
        'messages', ARRAY(SELECT json_build_array(number, text) FROM messages
            WHERE run = r.n AND number >= (a->>'messages')::bigint ORDER BY number LIMIT most)
    );
END $$;


--
-- Name: tercet_reap(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_reap(a jsonb) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'released', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    worker text;
    freed boolean := false;
BEGIN
    IF NOT is_new(a) THEN
        RETURN;
    END IF;
    PERFORM pass_gate(true);
    -- now() is from before the wait for the gate, which may have held up a renewal too.
    FOR worker IN SELECT id FROM workers WHERE id <> a->>'worker' AND expires < now() LOOP
        freed := forget(worker, true) OR freed;
    END LOOP;
    PERFORM renew(a->>'worker', (a->'seconds')::float8);
    PERFORM sign(a, jsonb_build_object('freed', freed));
END $$;


--
-- Name: tercet_take(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_take(a jsonb) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'released', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    most bigint := a->>'limit';
    until float8 := a->>'now';
    only_group text := a->>'group';
    ids text[];
    taken jsonb;
BEGIN
    IF NOT is_new(a) THEN
        RETURN;
    END IF;
    PERFORM pass_gate(false);
    IF only_group IS NULL THEN
        ids := ARRAY(SELECT id FROM jsonb_array_elements_text(a->'lanes') wanted, LATERAL (
            SELECT id, due_at, n FROM runs WHERE lane = wanted AND due_at <= until AND live
            ORDER BY due_at, n LIMIT most FOR UPDATE SKIP LOCKED
        ) r ORDER BY due_at, n LIMIT most);
    ELSE
        ids := ARRAY(SELECT id FROM jsonb_array_elements_text(a->'lanes') wanted, LATERAL (
            SELECT id, due_at, n FROM runs WHERE lane = wanted AND due_at <= until
                AND hashtextextended("group", 0) = hashtextextended(only_group, 0)
                AND "group" IS NOT DISTINCT FROM only_group
            ORDER BY due_at, n LIMIT most FOR UPDATE SKIP LOCKED
        ) r ORDER BY due_at, n LIMIT most);
    END IF;
    WITH mine AS (
        UPDATE runs SET owner = a->>'worker', epoch = epoch + 1, due_at = NULL
        WHERE id = ANY (ids) RETURNING id, epoch, wake_at, n
    )
    SELECT jsonb_agg(jsonb_build_array(id, epoch) ORDER BY wake_at, n) INTO taken FROM mine;
    IF taken IS NOT NULL THEN
        PERFORM renew(a->>'worker', (a->'seconds')::float8);
    END IF;
    PERFORM sign(a, jsonb_build_object('taken', coalesce(taken, '[]')));
END $$;


--
-- Name: tercet_write(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_write(a jsonb) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'released', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    batches jsonb := a->'batches';
    batch jsonb;
    alone boolean;
    done outcome;
    refusals text[] := '{}';
    leases jsonb := '{}';
    work boolean := false;
    freed boolean := false;
BEGIN
    IF NOT is_new(a) THEN
        RETURN;
    END IF;
    alone := lock_for(batches);
    FOR i IN 1 .. jsonb_array_length(batches) LOOP
        batch := batches->(i - 1);
        IF batch ? 'undo' THEN
            BEGIN
                done := apply(batch->'ops', alone);
                IF done.refusal IS NOT NULL THEN
                    RAISE SQLSTATE 'TC001';
                END IF;
            EXCEPTION WHEN SQLSTATE 'TC001' THEN
            END;
        ELSE
            done := apply(batch->'ops', alone);
        END IF;
        IF done.refusal IS NOT NULL THEN
            refusals := refusals || ARRAY[i::text, done.refusal];
        ELSIF batch ? 'leases' THEN
            leases := leases || (batch->'leases');
        END IF;
        work := work OR done.work;
        freed := freed OR done.freed;
    END LOOP;
    IF leases <> '{}' THEN
        PERFORM renew(key, value::float8) FROM jsonb_each(leases) WHERE value <> 'false';
    END IF;
    PERFORM sign(a, jsonb_build_object(
        'refusals', jsonb_object(refusals), 'work', work, 'freed', freed));
END $$;


--
-- Name: texts(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.texts(list jsonb) RETURNS text[]
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT ARRAY(SELECT jsonb_array_elements_text(list))
$$;


--
-- Name: dedupes; Type: TABLE; Schema: released; Owner: -
--

CREATE TABLE released.dedupes (
    run bigint NOT NULL,
    dedupe text NOT NULL COLLATE pg_catalog."C"
);


--
-- Name: documents; Type: TABLE; Schema: released; Owner: -
--

CREATE TABLE released.documents (
    name text NOT NULL COLLATE pg_catalog."C",
    text text NOT NULL,
    version bigint NOT NULL,
    run text COLLATE pg_catalog."C"
);


--
-- Name: emits; Type: TABLE; Schema: released; Owner: -
--

CREATE TABLE released.emits (
    run bigint NOT NULL,
    number bigint NOT NULL,
    text text NOT NULL
);


--
-- Name: entries; Type: TABLE; Schema: released; Owner: -
--

CREATE TABLE released.entries (
    run bigint NOT NULL,
    number bigint NOT NULL,
    text text NOT NULL
);


--
-- Name: messages; Type: TABLE; Schema: released; Owner: -
--

CREATE TABLE released.messages (
    run bigint NOT NULL,
    number bigint NOT NULL,
    text text NOT NULL
);


--
-- Name: receipts; Type: TABLE; Schema: released; Owner: -
--

CREATE TABLE released.receipts (
    writer text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    result jsonb,
    expires timestamp with time zone NOT NULL
)
WITH (fillfactor='50');


--
-- Name: runs_n_seq; Type: SEQUENCE; Schema: released; Owner: -
--

ALTER TABLE released.runs ALTER COLUMN n ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released.runs_n_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: tercet_version; Type: TABLE; Schema: released; Owner: -
--

CREATE TABLE released.tercet_version (
    version integer NOT NULL
);


--
-- Name: workers; Type: TABLE; Schema: released; Owner: -
--

CREATE TABLE released.workers (
    id text NOT NULL COLLATE pg_catalog."C",
    expires timestamp with time zone NOT NULL
);


--
-- Data for Name: dedupes; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.dedupes (run, dedupe) FROM stdin;
17	m:first
\.


--
-- Data for Name: documents; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.documents (name, text, version, run) FROM stdin;
schedule/5e1fba05333eb2959e5a5f39a2e533e6/8df04faaa51da88e	{"name":"yearly","workflow":"fragile","arguments":[[],{}],"queue":"default","cron":"0 0 1 1 *","zone":"Europe/Paris","due":1798758000.0,"fired":0}	1	\N
schedule/5e1fba05333eb2959e5a5f39a2e533e6/		1	\N
schedules		1	\N
\.


--
-- Data for Name: emits; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.emits (run, number, text) FROM stdin;
1	4294967317	[[4294967317,"question",{"id":"00000004b3d3f0c1d5007c1b71f99991","payload":"approve?"},null,null]]
4	4294967317	[[4294967317,"question",{"id":"00000008b4ae263774db48b5b4cc57f4","payload":"approve?"},null,null]]
5	4294967317	[[4294967317,"question",{"id":"00000004da7f5511d89024cc8fd19dd3","payload":"approve?"},null,null]]
8	4294967317	[[4294967317,"question",{"id":"0000000827e2fd9907267a9cd949598c","payload":"approve?"},null,null]]
9	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null]]
10	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null]]
11	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null]]
12	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null]]
13	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null]]
10	4294967321	[[4294967321,"emit","token","flaky",1]]
14	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null]]
11	4294967321	[[4294967321,"emit","token","flaky",1]]
15	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null]]
12	4294967321	[[4294967321,"emit","token","flaky",1]]
16	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null]]
10	4294967323	[[4294967323,"emit","token","flaky",2]]
11	4294967323	[[4294967323,"emit","token","flaky",2]]
12	4294967323	[[4294967323,"emit","token","flaky",2]]
13	4294967321	[[4294967321,"emit","token","flaky",1]]
17	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null]]
14	4294967321	[[4294967321,"emit","token","flaky",1]]
13	4294967323	[[4294967323,"emit","token","flaky",2]]
18	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null]]
15	4294967321	[[4294967321,"emit","token","flaky",1]]
16	4294967321	[[4294967321,"emit","token","flaky",1]]
14	4294967323	[[4294967323,"emit","token","flaky",2]]
15	4294967323	[[4294967323,"emit","token","flaky",2]]
17	4294967321	[[4294967321,"emit","token","flaky",1]]
16	4294967323	[[4294967323,"emit","token","flaky",2]]
18	4294967321	[[4294967321,"emit","token","flaky",1]]
17	4294967323	[[4294967323,"emit","token","flaky",2]]
18	4294967323	[[4294967323,"emit","token","flaky",2]]
16	4294967356	[[4294967356,"question",{"id":"ff6c2fd05e06","payload":[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}]},null,null]]
25	17179869185	[[17179869185,"task_resumed",{"call":"0:1"},"fails_while_recording",null]]
\.


--
-- Data for Name: entries; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.entries (run, number, text) FROM stdin;
1	0	08725515["created",1798231035.143754,0,1,"",[[1,1,1],"independent",[[null,{"turn":{"input":[{"ask":true}]}}],{}],"e9b72290d43f3bef","sync",{},{}]]
1	1	ae71e96c["started",1798231035.169808,0,4294967297,"",null,[["0:0","task","__start__","","","@eaf09a6507"],["0.0:0","wait","__graph__","",""]],[[["begin",0],["mark","input"]]]]
1	2	4a5cd6de["returned",1798231035.210464,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@9412931cf1"],["0.1:0","task","work","","","@b5da5c6558"]],[[["done",1,{"goto":[["work","x"],["work","y"]]}],["send",1],["fold",[1]],["mark"]]]]
1	3	c3f28112["called",1798231035.247239,0,4294967303,"@9412931cf1/15e075bd7410.0",null,[["@9412931cf1/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'"]]]
1	4	401e6a06["called",1798231035.247411,0,4294967305,"@b5da5c6558/99155848716d.0",null,[["@b5da5c6558/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'"]]]
1	5	80b04209["returned",1798231035.252132,0,4294967307,"@b5da5c6558/99155848716d.0","y"]
1	6	e984c33b["returned",1798231035.252278,0,4294967308,"@9412931cf1/15e075bd7410.0","x"]
1	7	ff6ed34e["returned",1798231035.263747,0,4294967309,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[],[[["done",2],["to",2,"sub"]]]]
1	8	4e330609["returned",1798231035.264255,0,4294967310,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[["0.1:1","task","review","","","@044786e19b"]],[[["done",3],["to",3,"sub"],["ready",4],["fold",[2,3],"log"],["mark"]],[4,["begin",0],["mark","input"]],[4,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log"],["mark"]]]]
1	9	b7b555ea["called",1798231035.284844,0,4294967312,"@044786e19b/edb569e27d61.0",null,[["@044786e19b/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'"]]]
1	10	67706e76["returned",1798231035.290522,0,4294967314,"@044786e19b/edb569e27d61.0",null]
1	11	e193027e["returned",1798231035.295629,0,4294967315,"0.1:1",{"interrupt":["approve?"]},[["0.1:2","ask","","o_qdQ4HZU84","['approve?']"]],[[4,["ask",2,"00000004b3d3f0c1d5007c1b71f99991"]]]]
1	12	bcdc5b72["received",1798231035.448492,0,12884901889,"0.0:0",[[[{"rules":{},"again":false}]],{}],[["0.0:1","wait","__graph__","",""]]]
1	13	09b38bad["received",1798231035.448816,0,12884901891,"0.1:2",[[["yes"]],{}],[["0.1:3","task","review","","","@044786e19b"]],[[4,["answered",2]]]]
1	14	963e8367["returned",1798231035.469514,0,12884901893,"0.1:3",{"updates":[{"log":["yes"]}]},[],[[4,["done",2],["fold",[2],"log"],["mark"]],[["done",4,{"updates":[{"log":["yes"]}]}],["fold",[4],"log"],["mark"]]]]
1	15	bf455287["completed",1798231035.473304,0,12884901894,"",null]
2	0	f0d62be7["created",1798231035.555633,0,1,"",[[1,1,1],"independent",[[null,{"turn":{"after":"fd1ae30b1bbc9bd95412@15","edit":{"node":"","outcome":{"updates":[{"log":["edited"],"ask":false}]},"guessed":true}}}],{}],"f81a4f72a1a2ef9b","sync",{},{}]]
2	1	7d806417["started",1798231035.575505,0,4294967297,"",null,[],[[["insert","",{"updates":[{"log":["edited"],"ask":false}]}],["fold",[5],"log"],["mark","update"]]]]
2	2	ca02a167["completed",1798231035.577328,0,4294967298,"",null]
3	0	5006da10["created",1798231035.594537,0,1,"",[[1,1,1],"independent",[[null,{"turn":{"input":[{"log":["hello"]}]}}],{}],"c245ceeda40b274e","sync",{},{}]]
3	1	7acd2ec4["started",1798231035.609655,0,4294967297,"",null,[["0:0","task","__start__","","","@b3b7966725"],["0.0:0","wait","__graph__","",""]],[[["begin",0],["mark","input"]]]]
3	2	c2bca1cd["returned",1798231035.629958,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@0de45ce5ba"],["0.1:0","task","work","","","@9d4622d147"]],[[["done",1,{"goto":[["work","x"],["work","y"]]}],["send",1],["fold",[1],"log"],["mark"]]]]
3	3	3cbd5fe6["called",1798231035.639742,0,4294967303,"@0de45ce5ba/15e075bd7410.0",null,[["@0de45ce5ba/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'"]]]
3	4	7ff03693["called",1798231035.639857,0,4294967305,"@9d4622d147/99155848716d.0",null,[["@9d4622d147/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'"]]]
3	5	421353d2["returned",1798231035.643167,0,4294967307,"@9d4622d147/99155848716d.0","y"]
3	6	365af812["returned",1798231035.643281,0,4294967308,"@0de45ce5ba/15e075bd7410.0","x"]
3	7	a9cb70bc["returned",1798231035.677477,0,4294967309,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[],[[["done",3],["to",3,"sub"]]]]
3	8	7a437575["returned",1798231035.677872,0,4294967310,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[["0:2","task","review","","","@ae6b6cc7e4"]],[[["done",2],["to",2,"sub"],["ready",4],["fold",[2,3],"log"],["mark"]],[4,["begin",0],["mark","input"]],[4,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log"],["mark"]]]]
3	9	44c79d91["called",1798231035.686173,0,4294967312,"@ae6b6cc7e4/edb569e27d61.0",null,[["@ae6b6cc7e4/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'"]]]
3	10	bd043d30["returned",1798231035.688051,0,4294967314,"@ae6b6cc7e4/edb569e27d61.0",null]
3	11	2459712c["returned",1798231035.694865,0,4294967315,"0:2",{"updates":[{"log":["unasked"]}]},[],[[4,["done",2],["fold",[2],"log"],["mark"]],[["done",4,{"updates":[{"log":["unasked"]}]}],["fold",[4],"log"],["mark"]]]]
3	12	b0ddf5b0["completed",1798231035.702173,0,4294967316,"",null]
4	0	58cfa8f2["created",1798231035.757465,0,1,"",[[1,1,1],"independent",[[null,{"turn":{"after":"bfb1e57fbb40b1860b5f@12","input":[{"ask":true}]}}],{}],"eed8b3c934b92727","sync",{},{}]]
4	1	8662eb75["started",1798231035.78401,0,4294967297,"",null,[["0:0","task","__start__","","","@81a2e67ecf"],["0.0:0","wait","__graph__","",""]],[[["begin",0],["mark","input"]]]]
4	2	1a07ef1a["returned",1798231035.800391,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@5363ec7dbc"],["0.1:0","task","work","","","@ce36c743d5"]],[[["done",5,{"goto":[["work","x"],["work","y"]]}],["send",5],["fold",[5]],["mark"]]]]
4	3	76c4a9e7["called",1798231035.816822,0,4294967303,"@5363ec7dbc/15e075bd7410.0",null,[["@5363ec7dbc/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'"]]]
4	4	2d8528e8["called",1798231035.816922,0,4294967305,"@ce36c743d5/99155848716d.0",null,[["@ce36c743d5/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'"]]]
4	5	ba394727["returned",1798231035.820729,0,4294967307,"@ce36c743d5/99155848716d.0","y"]
4	6	c79df812["returned",1798231035.820824,0,4294967308,"@5363ec7dbc/15e075bd7410.0","x"]
4	7	dee0a546["returned",1798231035.827341,0,4294967309,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[],[[["done",6],["to",6,"sub"]]]]
4	8	332f80fe["returned",1798231035.827834,0,4294967310,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[["0.1:1","task","review","","","@ba193803ce"]],[[["done",7],["to",7,"sub"],["ready",8],["fold",[6,7],"log"],["mark"]],[8,["begin",0],["mark","input"]],[8,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log"],["mark"]]]]
4	9	2665c7e2["called",1798231035.846539,0,4294967312,"@ba193803ce/edb569e27d61.0",null,[["@ba193803ce/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'"]]]
4	10	d4c457f9["returned",1798231035.85135,0,4294967314,"@ba193803ce/edb569e27d61.0",null]
4	11	dbf65ab6["returned",1798231035.867029,0,4294967315,"0.1:1",{"interrupt":["approve?"]},[["0.1:2","ask","","o_qdQ4HZU84","['approve?']"]],[[8,["ask",2,"00000008b4ae263774db48b5b4cc57f4"]]]]
5	0	fb4f4694["created",1798231035.992782,0,1,"",[[1,1,1],"superstep",[[null,{"turn":{"input":[{"ask":true}]}}],{}],"ed0483cf7fe8c7db","sync",{},{}]]
5	1	30db15ed["started",1798231036.039442,0,4294967297,"",null,[["0:0","task","__start__","","","@52188f432f"],["0.0:0","wait","__graph__","",""]],[[["begin",1],["mark","input"]]]]
5	2	0b97ce35["returned",1798231036.090323,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@5e20de8855"],["0.1:0","task","work","","","@062ddf913d"]],[[["done",1,{"goto":[["work","x"],["work","y"]]}],["send",1],["step",[1]],["mark"]]]]
5	3	f2c364a4["called",1798231036.093341,0,4294967303,"@5e20de8855/15e075bd7410.0",null,[["@5e20de8855/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'"]]]
5	4	bf9ba7e7["called",1798231036.093424,0,4294967305,"@062ddf913d/99155848716d.0",null,[["@062ddf913d/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'"]]]
5	5	937ba6bd["returned",1798231036.096379,0,4294967307,"@062ddf913d/99155848716d.0","y"]
5	6	e6936ec2["returned",1798231036.096444,0,4294967308,"@5e20de8855/15e075bd7410.0","x"]
5	7	9ce1a036["returned",1798231036.1041,0,4294967309,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[],[[["done",3]]]]
5	8	d78d9060["returned",1798231036.104424,0,4294967310,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[["0:2","task","review","","","@dc0817ada0"]],[[["done",2],["to",2,"sub"],["to",3,"sub"],["step",[2,3],"log"],["ready",4],["mark"]],[4,["begin",0],["mark","input"]],[4,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log"],["mark"]]]]
5	9	b34b8d1d["called",1798231036.113909,0,4294967312,"@dc0817ada0/edb569e27d61.0",null,[["@dc0817ada0/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'"]]]
5	10	f81c3d6b["returned",1798231036.115808,0,4294967314,"@dc0817ada0/edb569e27d61.0",null]
5	11	ff2b3e8f["returned",1798231036.119034,0,4294967315,"0:2",{"interrupt":["approve?"]},[["0:3","ask","","o_qdQ4HZU84","['approve?']"]],[[4,["ask",2,"00000004da7f5511d89024cc8fd19dd3"]]]]
5	12	d93ab584["received",1798231036.247083,1798231036.1933014,12884901889,"0.0:0",[[[{"rules":{},"again":false}]],{}],[["0.0:1","wait","__graph__","",""]]]
5	13	b75b5d36["received",1798231036.247421,1798231036.1933115,12884901891,"0:3",[[["yes"]],{}],[["0:4","task","review","","","@dc0817ada0"]],[[4,["answered",2]]]]
5	14	2ce2ab92["returned",1798231036.273255,0,12884901893,"0:4",{"updates":[{"log":["yes"]}]},[],[[4,["done",2],["fold",[2],"log"],["mark"]],[["done",4,{"updates":[{"log":["yes"]}]}],["step",[4],"log"],["mark"]]]]
5	15	030f87b7["completed",1798231036.274336,0,12884901894,"",null]
6	0	454e8ade["created",1798231036.300781,0,1,"",[[1,1,1],"superstep",[[null,{"turn":{"after":"638825c912c2f7da4d13@15","edit":{"node":"sub","outcome":{"updates":[{"log":["edited"],"ask":false}]},"guessed":true}}}],{}],"29e0dbb241376b82","sync",{},{}]]
6	1	6da96f44["started",1798231036.339586,0,4294967297,"",null,[],[[["insert","sub",{"updates":[{"log":["edited"],"ask":false}],"goto":[]}],["fold",[5],"log"],["mark","update"]]]]
6	2	13c442cc["completed",1798231036.340043,0,4294967298,"",null]
7	0	945c9620["created",1798231036.366856,0,1,"",[[1,1,1],"superstep",[[null,{"turn":{"input":[{"log":["hello"]}]}}],{}],"b42424b98f4bbf2d","sync",{},{}]]
7	1	72c264b4["started",1798231036.373421,0,4294967297,"",null,[["0:0","task","__start__","","","@94271defa9"],["0.0:0","wait","__graph__","",""]],[[["begin",1],["mark","input"]]]]
7	2	c0cddcd9["returned",1798231036.396113,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@b01e5e1bcd"],["0.1:0","task","work","","","@e5360a6bdf"]],[[["done",1,{"goto":[["work","x"],["work","y"]]}],["send",1],["step",[1],"log"],["mark"]]]]
7	3	69f29588["called",1798231036.410676,0,4294967303,"@b01e5e1bcd/15e075bd7410.0",null,[["@b01e5e1bcd/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'"]]]
7	4	5185d15a["called",1798231036.410818,0,4294967305,"@e5360a6bdf/99155848716d.0",null,[["@e5360a6bdf/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'"]]]
7	5	1f0420d5["returned",1798231036.428232,0,4294967307,"@e5360a6bdf/99155848716d.0","y"]
7	6	8ffd8a31["returned",1798231036.428346,0,4294967308,"@b01e5e1bcd/15e075bd7410.0","x"]
7	7	5e4665aa["returned",1798231036.448805,0,4294967309,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[],[[["done",2]]]]
7	8	433a79a4["returned",1798231036.450638,0,4294967310,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[["0.1:1","task","review","","","@d7f89cc6d7"]],[[["done",3],["to",2,"sub"],["to",3,"sub"],["step",[2,3],"log"],["ready",4],["mark"]],[4,["begin",0],["mark","input"]],[4,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log"],["mark"]]]]
7	9	a3ce1bcb["called",1798231036.463481,0,4294967312,"@d7f89cc6d7/edb569e27d61.0",null,[["@d7f89cc6d7/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'"]]]
7	10	bb9e34e3["returned",1798231036.465456,0,4294967314,"@d7f89cc6d7/edb569e27d61.0",null]
7	11	b0cbf905["returned",1798231036.470845,0,4294967315,"0.1:1",{"updates":[{"log":["unasked"]}]},[],[[4,["done",2],["fold",[2],"log"],["mark"]],[["done",4,{"updates":[{"log":["unasked"]}]}],["step",[4],"log"],["mark"]]]]
7	12	1d30d671["completed",1798231036.47196,0,4294967316,"",null]
8	0	4f69075a["created",1798231036.520574,0,1,"",[[1,1,1],"superstep",[[null,{"turn":{"after":"5927718a67f4041ab775@12","input":[{"ask":true}]}}],{}],"fd4a80e3312fb9fd","sync",{},{}]]
8	1	6f583769["started",1798231036.55074,0,4294967297,"",null,[["0:0","task","__start__","","","@1340a02ac5"],["0.0:0","wait","__graph__","",""]],[[["begin",1],["mark","input"]]]]
8	2	b23f9d11["returned",1798231036.569996,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@13a7f4fda9"],["0.1:0","task","work","","","@4bc2ab20bc"]],[[["done",5,{"goto":[["work","x"],["work","y"]]}],["send",5],["step",[5]],["mark"]]]]
8	3	fdf55780["called",1798231036.57714,0,4294967303,"@4bc2ab20bc/99155848716d.0",null,[["@4bc2ab20bc/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'"]]]
8	4	32c0052b["called",1798231036.577255,0,4294967305,"@13a7f4fda9/15e075bd7410.0",null,[["@13a7f4fda9/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'"]]]
8	5	7007604c["returned",1798231036.579092,0,4294967307,"@4bc2ab20bc/99155848716d.0","y"]
8	6	5bd68db9["returned",1798231036.579157,0,4294967308,"@13a7f4fda9/15e075bd7410.0","x"]
8	7	83bb45b4["returned",1798231036.583128,0,4294967309,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[],[[["done",7]]]]
8	8	83ec8ae0["returned",1798231036.583376,0,4294967310,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[["0:2","task","review","","","@dd2f1c0656"]],[[["done",6],["to",6,"sub"],["to",7,"sub"],["step",[6,7],"log"],["ready",8],["mark"]],[8,["begin",0],["mark","input"]],[8,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log"],["mark"]]]]
8	9	59fa036c["called",1798231036.587895,0,4294967312,"@dd2f1c0656/edb569e27d61.0",null,[["@dd2f1c0656/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'"]]]
8	10	9ef16d42["returned",1798231036.591495,0,4294967314,"@dd2f1c0656/edb569e27d61.0",null]
8	11	53ca9e15["returned",1798231036.593452,0,4294967315,"0:2",{"interrupt":["approve?"]},[["0:3","ask","","o_qdQ4HZU84","['approve?']"]],[[8,["ask",2,"0000000827e2fd9907267a9cd949598c"]]]]
9	0	edbe1fa1["created",1798231036.650373,0,1,"",[[1,1,1],"tour",[["task"],{}],"5d56886fe41f969d","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
10	0	a2c41db5["created",1798231036.693845,0,1,"",[[1,1,1],"tour",[["at most once"],{}],"247f50baa9d7fd50","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
9	1	092208fb["started",1798231036.694339,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
9	2	181a01a1["sent",1798231036.694615,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","blED9jhBiII","[['task', 1], {}]"]]]
9	3	b06403f0["restart_requested",1798231036.694829,0,4294967301,"",[[["task",1],{}],true]]
9	4	4f5af935["created",1798231036.70868,0,4294967302,"",[[1,1,1],"tour",[["task",1],{}],"8c0cee6233edf5c4","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
9	5	7d1b2f52["sent",1798231036.70878,0,4294967303,"kept.0",["numbers",-1]]
9	6	73a96700["started",1798231036.708847,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
9	7	007394dd["received",1798231036.710881,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
11	0	6a8b9ab5["created",1798231036.722188,0,1,"",[[1,1,1],"tour",[["nested workflow"],{}],"b816f6f0a4a94308","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
10	1	5470cd8c["started",1798231036.722425,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
10	2	98cbb123["sent",1798231036.722695,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","CntltpdYCBA","[['at most once', 1], {}]"]]]
10	3	516e3efb["restart_requested",1798231036.722882,0,4294967301,"",[[["at most once",1],{}],true]]
10	4	2effad80["created",1798231036.734948,0,4294967302,"",[[1,1,1],"tour",[["at most once",1],{}],"a226410d18c26e0e","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
10	5	e68bff37["sent",1798231036.735052,0,4294967303,"kept.0",["numbers",-1]]
10	6	31f113eb["started",1798231036.735114,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
10	7	34615368["received",1798231036.735428,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
9	8	bbf46961["returned",1798231036.751906,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
9	9	e23c2902["time",1798231036.75739,1798231036.7529058,4294967311,"",null,[["0:2","task","once","D2VcTXaM120","'scheduling', ['abcdabcdABCD', 0.5897969630698947, UUID(..."]]]
12	0	97850cb4["created",1798231036.782614,0,1,"",[[1,1,1],"tour",[["waiting task"],{}],"390ceb697a543eba","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
14	10	f19aee46["returned",1798231036.999383,0,4294967313,"0:2",["abcdabcdABCD",0.9960635572647294,{"~uuid":"98ebc168-a9bf-4d78-bbe4-354be2fe13d0"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","BRbO_bXkt20","'task', 'retry'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
14	22	c7f26417["returned",1798231037.283661,0,4294967336,"0:5/04dd2af97591.0/0:0",1]
14	23	611e6d4b["time",1798231037.285009,1798231037.2846608,4294967337,"0:5/04dd2af97591.0",null,[["0:5/04dd2af97591.0/0:1","task","gate","BHKedgm7ugw","'nested workflow', 'retry'"]]]
15	22	7c18780e["returned",1798231037.285356,0,4294967336,"0:5/52833b3cc570.0/0:0",1]
13	26	72adc24a["returned",1798231037.287637,0,4294967341,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
10	8	2488b036["returned",1798231036.783043,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
10	9	3718d25e["time",1798231036.784331,1798231036.7840428,4294967311,"",null,[["0:2","task","once","gRTYc4dwIRs","'scheduling', ['abcdabcdABCD', 0.4719695916219536, UUID(..."]]]
11	1	67405569["started",1798231036.784989,1798231036.722188,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
11	2	94bfa456["sent",1798231036.797339,1798231036.722188,4294967299,"0:0",["numbers",-1],[["0:1","restart","","YXf8bGgp-24","[['nested workflow', 1], {}]"]]]
11	3	ebd6609e["restart_requested",1798231036.797604,0,4294967301,"",[[["nested workflow",1],{}],true]]
11	4	502a2319["created",1798231036.798154,0,4294967302,"",[[1,1,1],"tour",[["nested workflow",1],{}],"1cb7760b06aecf8e","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
11	5	3a22c47d["sent",1798231036.798205,0,4294967303,"kept.0",["numbers",-1]]
11	6	a8ddd23f["started",1798231036.798273,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
11	7	5e85c0e6["received",1798231036.798431,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
9	10	3000fa09["returned",1798231036.807916,0,4294967313,"0:2",["abcdabcdABCD",0.5897969630698947,{"~uuid":"018e451c-4035-4a88-a877-6c8fe0664aa6"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","PXApl7vEeik","'task', 'task'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
13	0	e71e1d4f["created",1798231036.833594,0,1,"",[[1,1,1],"tour",[["child"],{}],"179e0ad17555f9f6","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
11	8	f2ecea33["returned",1798231036.838807,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
11	9	64e9f3ba["time",1798231036.839993,1798231036.839807,4294967311,"",null,[["0:2","task","once","cBFFaTZomOY","'scheduling', ['abcdabcdABCD', 0.10811602474321769, UUID..."]]]
10	10	b3331f14["returned",1798231036.840625,0,4294967313,"0:2",["abcdabcdABCD",0.4719695916219536,{"~uuid":"98f610d5-cd83-4e3f-858c-1016d34165aa"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","zipjlYFc1f4","'task', 'at most once'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
12	1	439b0de6["started",1798231036.840997,1798231036.782614,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
12	2	110bbe80["sent",1798231036.84978,1798231036.782614,4294967299,"0:0",["numbers",-1],[["0:1","restart","","xUs9n3HwVoA","[['waiting task', 1], {}]"]]]
12	3	c50a46c5["restart_requested",1798231036.850004,0,4294967301,"",[[["waiting task",1],{}],true]]
12	4	65e336c8["created",1798231036.850563,0,4294967302,"",[[1,1,1],"tour",[["waiting task",1],{}],"d89bf24a45029be0","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
12	5	5dd8c6c2["sent",1798231036.850608,0,4294967303,"kept.0",["numbers",-1]]
12	6	4a92cbd0["started",1798231036.850654,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
12	7	278d7d25["received",1798231036.850814,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
9	11	db35ad48["returned",1798231036.859063,0,4294967317,"0.4:0",null]
9	12	93024b7b["returned",1798231036.859234,0,4294967318,"0.6:0",null]
14	0	aa6d3d7d["created",1798231036.874425,0,1,"",[[1,1,1],"tour",[["retry"],{}],"e8d6cae31c559982","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
18	6	b7700d5a["started",1798231037.089327,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
18	7	a9273bd2["received",1798231037.089575,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
12	16	9a08a22b["attempt_started",1798231037.090316,0,4294967326,"0:4",null]
13	27	7d0a42a5["received",1798231037.287942,0,4294967344,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
12	8	f7b22773["returned",1798231036.87488,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
12	9	0b598fc3["time",1798231036.883354,1798231036.87588,4294967311,"",null,[["0:2","task","once","hQU6gDISWg0","'scheduling', ['abcdabcdABCD', 0.7339357460887184, UUID(..."]]]
10	11	ada4ca3e["returned",1798231036.884024,0,4294967317,"0.6:0",null]
10	12	75e83611["returned",1798231036.884128,0,4294967318,"0.5:0",null]
10	13	16df0111["returned",1798231036.884196,0,4294967319,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
11	10	088050a3["returned",1798231036.884481,0,4294967313,"0:2",["abcdabcdABCD",0.10811602474321769,{"~uuid":"37755edf-8e5e-436a-94e6-4ba073dd9730"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","2k91D5klLYw","'task', 'nested workflow'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
13	1	3047e234["started",1798231036.884851,1798231036.833594,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
13	2	15e579d1["sent",1798231036.887825,1798231036.833594,4294967299,"0:0",["numbers",-1],[["0:1","restart","","P-P9lEFrFjY","[['child', 1], {}]"]]]
13	3	dd2dde4d["restart_requested",1798231036.888097,0,4294967301,"",[[["child",1],{}],true]]
13	4	2a31c64e["created",1798231036.888601,0,4294967302,"",[[1,1,1],"tour",[["child",1],{}],"c62a42866ca9eba9","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
13	5	ce42bc8c["sent",1798231036.888636,0,4294967303,"kept.0",["numbers",-1]]
13	6	30139f1e["started",1798231036.888674,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
13	7	1fb5fcab["received",1798231036.88882,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
15	0	fcbc31e8["created",1798231036.906003,0,1,"",[[1,1,1],"tour",[["sleep"],{}],"f09b487897c82b33","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
13	8	e9b20935["returned",1798231036.906478,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
11	11	038153ae["returned",1798231036.907514,0,4294967317,"0.6:0",null]
11	12	6919ce2c["returned",1798231036.907631,0,4294967318,"0.5:0",null]
11	13	b9c5e996["returned",1798231036.914883,0,4294967319,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
12	10	c37a095a["returned",1798231036.915297,0,4294967313,"0:2",["abcdabcdABCD",0.7339357460887184,{"~uuid":"964acae6-53b6-4b4d-be79-fe2106c162a3"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","bQMFUsEr8Wg","'task', 'waiting task'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
14	1	f93c1ef1["started",1798231036.915745,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
14	2	6ae25b4a["sent",1798231036.915915,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","8ZOQGLIq3Co","[['retry', 1], {}]"]]]
14	3	a91feceb["restart_requested",1798231036.916088,0,4294967301,"",[[["retry",1],{}],true]]
13	9	cd546779["time",1798231036.922416,1798231036.9074779,4294967311,"",null,[["0:2","task","once","wgAPZPQo_H0","'scheduling', ['abcdabcdABCD', 0.4604599827298784, UUID(..."]]]
14	4	b789a4eb["created",1798231036.927353,0,4294967302,"",[[1,1,1],"tour",[["retry",1],{}],"fc4e410d8a7704f2","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
14	5	f7a28e0d["sent",1798231036.927442,0,4294967303,"kept.0",["numbers",-1]]
14	6	43ec2e65["started",1798231036.927498,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
14	7	8b330854["received",1798231036.927783,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
16	0	861225f0["created",1798231036.944886,0,1,"",[[1,1,1],"tour",[["question"],{}],"3dc09128c96e46cd","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
17	18	3d31b016["called",1798231037.260211,0,4294967329,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2"]]]
10	14	791c8a55["attempt_failed",1798231036.945698,0,4294967322,"0:3",[1,1798231036.9507916,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
15	1	dd18fcec["started",1798231036.946923,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
15	2	3dec45ea["sent",1798231036.947199,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","dJhmnTInXdg","[['sleep', 1], {}]"]]]
15	3	3becf305["restart_requested",1798231036.94742,0,4294967301,"",[[["sleep",1],{}],true]]
12	11	6484236d["returned",1798231036.947655,0,4294967317,"0.4:0",null]
12	12	d32930fd["returned",1798231036.947747,0,4294967318,"0.5:0",null]
12	13	e307a576["returned",1798231036.94781,0,4294967319,"0.6:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
15	4	fb2815c7["created",1798231036.956667,0,4294967302,"",[[1,1,1],"tour",[["sleep",1],{}],"81bad9ddf9e6aa23","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
15	5	140458ad["sent",1798231036.956747,0,4294967303,"kept.0",["numbers",-1]]
15	6	ec40984f["started",1798231036.956798,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
15	7	450b8fbb["received",1798231036.961125,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
14	8	f9846b2f["returned",1798231036.963265,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
14	9	07927c75["time",1798231036.967762,1798231036.9642649,4294967311,"",null,[["0:2","task","once","qJufL3gtKp4","'scheduling', ['abcdabcdABCD', 0.9960635572647294, UUID(..."]]]
13	10	12ba11b0["returned",1798231036.968466,0,4294967313,"0:2",["abcdabcdABCD",0.4604599827298784,{"~uuid":"82a68e41-d2f2-4ba3-b8ca-43e8d446ec4f"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","guQETgGzjHY","'task', 'child'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
11	14	b19b460f["attempt_failed",1798231036.973289,0,4294967322,"0:3",[1,1798231036.979496,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
17	0	563429eb["created",1798231036.977181,0,1,"",[[1,1,1],"tour",[["message"],{}],"f750f446d0e5ceb9","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
16	1	3368159f["started",1798231036.982013,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
16	2	f582259d["sent",1798231036.982307,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","NJLxEZHPa7o","[['question', 1], {}]"]]]
16	3	46d83aab["restart_requested",1798231036.982541,0,4294967301,"",[[["question",1],{}],true]]
16	4	ad002081["created",1798231036.987467,0,4294967302,"",[[1,1,1],"tour",[["question",1],{}],"0391c8ebf9fc0b17","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
16	5	91e72f51["sent",1798231036.987522,0,4294967303,"kept.0",["numbers",-1]]
16	6	d8eb70e7["started",1798231036.987561,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
16	7	a05a4bdf["received",1798231036.987781,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
13	11	2c4446a7["returned",1798231036.995601,0,4294967317,"0.6:0",null]
13	12	cdcee995["returned",1798231036.995755,0,4294967318,"0.5:0",null]
13	13	44885a80["returned",1798231036.995824,0,4294967319,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
16	18	808ca70c["called",1798231037.260417,0,4294967329,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2"]]]
15	8	98972437["returned",1798231036.999836,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
15	9	33d74c6b["time",1798231037.010042,1798231037.000836,4294967311,"",null,[["0:2","task","once","ZvP6AROjxAo","'scheduling', ['abcdabcdABCD', 0.8827803880014765, UUID(..."]]]
12	14	7c6ccc1b["attempt_failed",1798231037.000865,0,4294967322,"0:3",[1,1798231037.0037947,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
18	0	bf9c3013["created",1798231037.014007,0,1,"",[[1,1,1],"tour",[[null],{}],"530e316f896d9673","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
17	1	3b6d4760["started",1798231037.01458,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
17	2	3c7075e9["sent",1798231037.014784,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","WvLgrcON1po","[['message', 1], {}]"]]]
17	3	63c0bb47["restart_requested",1798231037.014959,0,4294967301,"",[[["message",1],{}],true]]
17	4	8da2803d["created",1798231037.027855,0,4294967302,"",[[1,1,1],"tour",[["message",1],{}],"b8846c41366f40eb","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
17	5	e050c0bf["sent",1798231037.027923,0,4294967303,"kept.0",["numbers",-1]]
17	6	eba4f980["started",1798231037.027973,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
17	7	d9f11b2a["received",1798231037.028185,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
16	8	00c3bf6f["returned",1798231037.015159,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
16	9	185811b4["time",1798231037.02566,1798231037.0161588,4294967311,"",null,[["0:2","task","once","CClTTn9gJ_Q","'scheduling', ['abcdabcdABCD', 0.6932856697973525, UUID(..."]]]
10	15	296d50e1["raised",1798231037.03542,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","jZiS98z-a8A","'at most once'"]]]
12	26	e9eb42e2["called",1798231037.260487,0,4294967341,"0:5/406c0bbfc67d.0",null,[["0:5/406c0bbfc67d.0","wait","numbers","",""]]]
14	20	30f9c8a1["called",1798231037.260615,0,4294967332,"0:5/04dd2af97591.0",null,[["0:5/04dd2af97591.0","workflow","inner","NhrT57qz2Es","'retry'"]]]
14	21	7dbe1602["started",1798231037.260775,0,4294967334,"0:5/04dd2af97591.0","69d1d468781a72a8",[["0:5/04dd2af97591.0/0:0","task","once","2jxqc8T8LvA","'inner', 1"]]]
11	15	cca35354["raised",1798231037.050683,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","bhoVlbqpyms","'nested workflow'"]]]
15	10	0f1763d8["returned",1798231037.046252,0,4294967313,"0:2",["abcdabcdABCD",0.8827803880014765,{"~uuid":"8a076ccd-cc48-40e6-bbbc-e87175d8b027"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","gDNsTz2XMOc","'task', 'sleep'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
14	11	48d30477["returned",1798231037.047005,0,4294967317,"0.6:0",null]
14	12	c935885b["returned",1798231037.047143,0,4294967318,"0.5:0",null]
14	13	9f329a84["returned",1798231037.047237,0,4294967319,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
12	15	0a874c50["raised",1798231037.062724,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","R9Fq7TqB9No","'waiting task'"]]]
13	14	f67c0acc["attempt_failed",1798231037.072475,0,4294967322,"0:3",[1,1798231037.0696766,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
16	10	7cf20896["returned",1798231037.074246,0,4294967313,"0:2",["abcdabcdABCD",0.6932856697973525,{"~uuid":"f9a0c0ef-9dc5-4e1e-8b4c-8c7d5bee4948"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","hPvn999ANz0","'task', 'question'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
17	8	5c4bb61a["returned",1798231037.074716,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
17	9	d0f965cf["time",1798231037.076,1798231037.075716,4294967311,"",null,[["0:2","task","once","60VbAOKZhMs","'scheduling', ['abcdabcdABCD', 0.6273030275762842, UUID(..."]]]
18	1	49a471de["started",1798231037.078156,1798231037.014007,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
18	2	334563a5["sent",1798231037.078443,1798231037.014007,4294967299,"0:0",["numbers",-1],[["0:1","restart","","awNX_QJhh0c","[[None, 1], {}]"]]]
18	3	07691980["restart_requested",1798231037.078601,0,4294967301,"",[[[null,1],{}],true]]
10	16	69f791ac["attempt_started",1798231037.078809,0,4294967326,"0:4",null]
11	16	aa137709["attempt_started",1798231037.078865,0,4294967326,"0:4",null]
15	11	25d1e34c["returned",1798231037.078898,0,4294967317,"0.4:0",null]
15	12	cc183be4["returned",1798231037.078979,0,4294967318,"0.5:0",null]
15	13	053dad1e["returned",1798231037.079035,0,4294967319,"0.6:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
18	4	03042821["created",1798231037.089166,0,4294967302,"",[[1,1,1],"tour",[[null,1],{}],"3f379ba32694b02a","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
18	5	d8ee9aab["sent",1798231037.089269,0,4294967303,"kept.0",["numbers",-1]]
14	14	1276cdee["attempt_failed",1798231037.106977,0,4294967322,"0:3",[1,1798231037.1157024,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
13	15	6ad0e03f["raised",1798231037.112553,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","2PJhuV0Osjk","'child'"]]]
11	17	ee133163["returned",1798231037.119715,0,4294967327,"0:4",null,[["0:5","task","outer","bhoVlbqpyms","'nested workflow'"]]]
17	10	8352bd7a["returned",1798231037.120245,0,4294967313,"0:2",["abcdabcdABCD",0.6273030275762842,{"~uuid":"257aa7fa-d6ca-4359-948e-f43b2fec2ac7"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","F1eILeRZOFk","'task', 'message'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
16	11	5728c26c["returned",1798231037.12077,0,4294967317,"0.6:0",null]
16	12	67923c89["returned",1798231037.120884,0,4294967318,"0.5:0",null]
16	13	f840e046["returned",1798231037.120952,0,4294967319,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
18	8	c2d63071["returned",1798231037.13331,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
18	9	b4059fe0["time",1798231037.134821,1798231037.13431,4294967311,"",null,[["0:2","task","once","t6NRgirn6ig","'scheduling', ['abcdabcdABCD', 0.9756392860503258, UUID(..."]]]
12	17	65343f27["returned",1798231037.134386,0,4294967327,"0:4",null,[["0:5","task","outer","R9Fq7TqB9No","'waiting task'"]]]
15	14	e7cd17b0["attempt_failed",1798231037.135983,0,4294967322,"0:3",[1,1798231037.142337,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
17	11	95f7f499["returned",1798231037.150808,0,4294967317,"0.6:0",null]
17	12	87021d59["returned",1798231037.150991,0,4294967318,"0.5:0",null]
17	13	f0c528a6["returned",1798231037.151069,0,4294967319,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
11	18	0d16f624["called",1798231037.1513,0,4294967329,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2"]]]
13	16	a8d0cae6["attempt_started",1798231037.151372,0,4294967326,"0:4",null]
12	18	6a23a624["called",1798231037.158318,0,4294967329,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2"]]]
18	10	638793da["returned",1798231037.158472,0,4294967313,"0:2",["abcdabcdABCD",0.9756392860503258,{"~uuid":"8611d6da-11ab-4b12-80ce-810af65230dc"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","U10wINOU-NY","'task', None"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
15	20	3eec6305["called",1798231037.26107,0,4294967332,"0:5/52833b3cc570.0",null,[["0:5/52833b3cc570.0","workflow","inner","hFJcNaxSzFc","'sleep'"]]]
14	32	bf8a4062["spawned",1798231037.369879,0,4294967351,"0:7",["retry.ef648a551617",false],[["0:8","wait","child","",""]]]
16	14	dd40d345["attempt_failed",1798231037.166598,0,4294967322,"0:3",[1,1798231037.175306,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
14	15	577164df["raised",1798231037.166897,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","NhrT57qz2Es","'retry'"]]]
15	15	9bf2b3d6["raised",1798231037.167317,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","hFJcNaxSzFc","'sleep'"]]]
11	19	c4cb2a12["returned",1798231037.176073,0,4294967331,"0:5/801bb6a0f292.0",2]
13	17	767c222a["returned",1798231037.176231,0,4294967327,"0:4",null,[["0:5","task","outer","2PJhuV0Osjk","'child'"]]]
17	14	d207b397["attempt_failed",1798231037.188927,0,4294967322,"0:3",[1,1798231037.1955843,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
12	19	c4d13158["returned",1798231037.192867,0,4294967331,"0:5/801bb6a0f292.0",2]
18	11	e64e3f4d["returned",1798231037.192997,0,4294967317,"0.4:0",null]
18	12	5143a657["returned",1798231037.196449,0,4294967318,"0.5:0",null]
18	13	402ea4c5["returned",1798231037.196573,0,4294967319,"0.6:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
14	16	d7e7432e["attempt_started",1798231037.196836,0,4294967326,"0:4",null]
15	16	2b1beefd["attempt_started",1798231037.196889,0,4294967326,"0:4",null]
11	20	d450c00b["called",1798231037.199886,0,4294967332,"0:5/4ba7cc659bab.0",null,[["0:5/4ba7cc659bab.0","workflow","inner","bhoVlbqpyms","'nested workflow'"]]]
11	21	e0117451["started",1798231037.200109,0,4294967334,"0:5/4ba7cc659bab.0","68dcdfc052812a9a",[["0:5/4ba7cc659bab.0/0:0","task","once","2jxqc8T8LvA","'inner', 1"]]]
13	18	021189f4["called",1798231037.200375,0,4294967329,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2"]]]
15	17	25b32400["returned",1798231037.20478,0,4294967327,"0:4",null,[["0:5","task","outer","hFJcNaxSzFc","'sleep'"]]]
14	17	ef786138["returned",1798231037.205007,0,4294967327,"0:4",null,[["0:5","task","outer","NhrT57qz2Es","'retry'"]]]
12	20	613b402c["called",1798231037.206357,0,4294967332,"0:5/196f27882e91.0",null,[["0:5/196f27882e91.0","workflow","inner","R9Fq7TqB9No","'waiting task'"]]]
12	21	25063174["started",1798231037.207364,0,4294967334,"0:5/196f27882e91.0","41c97753fd299ef4",[["0:5/196f27882e91.0/0:0","task","once","2jxqc8T8LvA","'inner', 1"]]]
15	21	aecabae7["started",1798231037.26119,0,4294967334,"0:5/52833b3cc570.0","65133d2c875b8a03",[["0:5/52833b3cc570.0/0:0","task","once","2jxqc8T8LvA","'inner', 1"]]]
13	24	42d94393["returned",1798231037.264871,0,4294967339,"0:5/2d79a47e554e.0/0:1",null]
13	25	a44e0884["returned",1798231037.267979,0,4294967340,"0:5/2d79a47e554e.0",1]
18	17	60b7c702["returned",1798231037.26811,0,4294967327,"0:4",null,[["0:5","task","outer","7ubp2NFfFwg","None"]]]
17	19	4bc56983["returned",1798231037.283485,0,4294967331,"0:5/801bb6a0f292.0",2]
16	19	590feaeb["returned",1798231037.283617,0,4294967331,"0:5/801bb6a0f292.0",2]
16	15	380be958["raised",1798231037.214018,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","KHG6H9cUSSs","'question'"]]]
18	14	e265b176["attempt_failed",1798231037.216421,0,4294967322,"0:3",[1,1798231037.2228246,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
17	15	4196f9f6["raised",1798231037.216581,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","3HaZxR0GZaM","'message'"]]]
11	22	00e894c5["returned",1798231037.219716,0,4294967336,"0:5/4ba7cc659bab.0/0:0",1]
11	23	b84ffb9c["time",1798231037.222609,1798231037.220716,4294967337,"0:5/4ba7cc659bab.0",null,[["0:5/4ba7cc659bab.0/0:1","task","gate","H4fIuug1LZo","'nested workflow', 'nested workflow'"]]]
13	19	9a2141a8["returned",1798231037.219959,0,4294967331,"0:5/801bb6a0f292.0",2]
15	18	a904f480["called",1798231037.227808,0,4294967329,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2"]]]
14	18	a9b3a983["called",1798231037.227937,0,4294967329,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2"]]]
12	22	e87f56e6["returned",1798231037.227993,0,4294967336,"0:5/196f27882e91.0/0:0",1]
12	23	0e907085["time",1798231037.233672,1798231037.228993,4294967337,"0:5/196f27882e91.0",null,[["0:5/196f27882e91.0/0:1","task","gate","xoxzlKS9bdM","'nested workflow', 'waiting task'"]]]
16	16	712096f5["attempt_started",1798231037.228242,0,4294967326,"0:4",null]
17	16	0a20501c["attempt_started",1798231037.228285,0,4294967326,"0:4",null]
13	20	6e4bfe45["called",1798231037.237778,0,4294967332,"0:5/2d79a47e554e.0",null,[["0:5/2d79a47e554e.0","workflow","inner","2PJhuV0Osjk","'child'"]]]
13	21	231527e6["started",1798231037.237948,0,4294967334,"0:5/2d79a47e554e.0","6366a9ada11d8fe3",[["0:5/2d79a47e554e.0/0:0","task","once","2jxqc8T8LvA","'inner', 1"]]]
18	15	381139af["raised",1798231037.239334,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 57, in run_body\\n    result = await _Thread(context, functools.partial(function, *args, **kwargs)).run()\\n             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 164, in run\\n    return self._outcome.unwrap()\\n           ^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 75, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","7ubp2NFfFwg","None"]]]
17	17	818928b8["returned",1798231037.241331,0,4294967327,"0:4",null,[["0:5","task","outer","3HaZxR0GZaM","'message'"]]]
16	17	36fb7ad7["returned",1798231037.241523,0,4294967327,"0:4",null,[["0:5","task","outer","KHG6H9cUSSs","'question'"]]]
12	24	f55e1108["returned",1798231037.241651,0,4294967339,"0:5/196f27882e91.0/0:1",null]
12	25	0ed6a57c["returned",1798231037.241756,0,4294967340,"0:5/196f27882e91.0",1]
14	19	5dd5fd4e["returned",1798231037.241815,0,4294967331,"0:5/801bb6a0f292.0",2]
15	19	2960de9d["returned",1798231037.24186,0,4294967331,"0:5/801bb6a0f292.0",2]
13	22	e86ec7b8["returned",1798231037.247841,0,4294967336,"0:5/2d79a47e554e.0/0:0",1]
13	23	c4db33fc["time",1798231037.249626,1798231037.2488408,4294967337,"0:5/2d79a47e554e.0",null,[["0:5/2d79a47e554e.0/0:1","task","gate","jZuQpNIGG1U","'nested workflow', 'child'"]]]
18	16	082da0dd["attempt_started",1798231037.248194,0,4294967326,"0:4",null]
13	28	cd18a39c["sent",1798231037.288071,0,4294967345,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8",""]]]
13	29	75a7cc11["closed",1798231037.288409,0,4294967347,"","pipe"]
18	18	548d5664["called",1798231037.288503,0,4294967329,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2"]]]
15	23	aae4bea7["time",1798231037.288578,1798231037.286356,4294967337,"0:5/52833b3cc570.0",null,[["0:5/52833b3cc570.0/0:1","task","gate","XrPQHw_yl20","'nested workflow', 'sleep'"]]]
14	24	209cc9cc["returned",1798231037.293648,0,4294967339,"0:5/04dd2af97591.0/0:1",null]
14	25	13a4106b["returned",1798231037.293823,0,4294967340,"0:5/04dd2af97591.0",1]
16	20	525e5dc0["called",1798231037.293913,0,4294967332,"0:5/c3fb5f37d4de.0",null,[["0:5/c3fb5f37d4de.0","workflow","inner","KHG6H9cUSSs","'question'"]]]
16	21	ab3dc964["started",1798231037.294044,0,4294967334,"0:5/c3fb5f37d4de.0","5a05f439be9109f7",[["0:5/c3fb5f37d4de.0/0:0","task","once","2jxqc8T8LvA","'inner', 1"]]]
17	20	8106e7cd["called",1798231037.29427,0,4294967332,"0:5/1633e5bbb0fc.0",null,[["0:5/1633e5bbb0fc.0","workflow","inner","3HaZxR0GZaM","'message'"]]]
17	21	674d250b["started",1798231037.294359,0,4294967334,"0:5/1633e5bbb0fc.0","58e95164ff741ccf",[["0:5/1633e5bbb0fc.0/0:0","task","once","2jxqc8T8LvA","'inner', 1"]]]
13	30	71ae18c0["time",1798231037.30153,1798231037.298071,4294967348,"",null]
13	31	ee861554["withdrawn",1798231037.302049,0,4294967349,"0:6",null,[["0:7","spawn","child","2PJhuV0Osjk","'child'"]]]
15	24	ecde51cd["returned",1798231037.301739,0,4294967339,"0:5/52833b3cc570.0/0:1",null]
15	25	f7fe8423["returned",1798231037.301854,0,4294967340,"0:5/52833b3cc570.0",1]
18	19	feaf8cfd["returned",1798231037.301909,0,4294967331,"0:5/801bb6a0f292.0",2]
14	26	cb8f1a5b["returned",1798231037.306752,0,4294967341,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
14	27	6be2ecfa["received",1798231037.307141,0,4294967344,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
14	28	ffd77bbd["sent",1798231037.307321,0,4294967345,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8",""]]]
14	29	3577029c["closed",1798231037.310066,0,4294967347,"","pipe"]
16	22	d2fc48f7["returned",1798231037.310188,0,4294967336,"0:5/c3fb5f37d4de.0/0:0",1]
16	23	ef3641be["time",1798231037.316462,1798231037.311188,4294967337,"0:5/c3fb5f37d4de.0",null,[["0:5/c3fb5f37d4de.0/0:1","task","gate","Uj0P6FdSlNU","'nested workflow', 'question'"]]]
17	22	ff078ad7["returned",1798231037.310444,0,4294967336,"0:5/1633e5bbb0fc.0/0:0",1]
17	23	d9c89182["time",1798231037.316938,1798231037.311444,4294967337,"0:5/1633e5bbb0fc.0",null,[["0:5/1633e5bbb0fc.0/0:1","task","gate","jexUwDoPYNA","'nested workflow', 'message'"]]]
19	0	20c71141["created",1798231037.317851,0,1,"",[[1,1,1],"child",[["child"],{}],"203d4ca7e628d54f","sync",{},{}]]
15	26	3c079654["returned",1798231037.319824,0,4294967341,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
15	27	e56b5c8e["received",1798231037.320198,0,4294967344,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
15	28	cb52ce1e["sent",1798231037.320371,0,4294967345,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8",""]]]
15	29	a66e4500["closed",1798231037.320721,0,4294967347,"","pipe"]
15	30	08ff40d9["time",1798231037.331413,1798231037.330371,4294967348,"",null]
15	31	26bafee5["withdrawn",1798231037.331505,0,4294967349,"0:6",null,[["0:7","spawn","child","hFJcNaxSzFc","'sleep'"]]]
18	20	0612e23d["called",1798231037.320817,0,4294967332,"0:5/4824216b1b6e.0",null,[["0:5/4824216b1b6e.0","workflow","inner","7ubp2NFfFwg","None"]]]
18	21	cf31453e["started",1798231037.320981,0,4294967334,"0:5/4824216b1b6e.0","459b0e1aa030c3ca",[["0:5/4824216b1b6e.0/0:0","task","once","2jxqc8T8LvA","'inner', 1"]]]
14	30	b5dc9110["time",1798231037.33079,1798231037.317321,4294967348,"",null]
14	31	2716b8be["withdrawn",1798231037.330947,0,4294967349,"0:6",null,[["0:7","spawn","child","NhrT57qz2Es","'retry'"]]]
17	24	ab5479b7["returned",1798231037.336129,0,4294967339,"0:5/1633e5bbb0fc.0/0:1",null]
17	25	a6306ccb["returned",1798231037.336413,0,4294967340,"0:5/1633e5bbb0fc.0",1]
16	24	db7c1b0f["returned",1798231037.336496,0,4294967339,"0:5/c3fb5f37d4de.0/0:1",null]
16	25	c7ce37c5["returned",1798231037.336625,0,4294967340,"0:5/c3fb5f37d4de.0",1]
20	0	d4f68132["created",1798231037.343902,0,1,"",[[1,1,1],"child",[["retry"],{}],"00b888c36f80f20f","sync",{},{}]]
21	0	ac8b69bc["created",1798231037.344315,0,1,"",[[1,1,1],"child",[["sleep"],{}],"3104d8919daaae50","sync",{},{}]]
18	22	4f23127a["returned",1798231037.344483,0,4294967336,"0:5/4824216b1b6e.0/0:0",1]
18	23	ad8294ec["time",1798231037.349566,1798231037.3454828,4294967337,"0:5/4824216b1b6e.0",null,[["0:5/4824216b1b6e.0/0:1","task","gate","eecpp5waGDU","'nested workflow', None"]]]
13	32	1a0b648d["spawned",1798231037.344831,0,4294967351,"0:7",["child.19535d5cc36a",false],[["0:8","wait","child","",""]]]
17	26	3304e3c3["returned",1798231037.358102,0,4294967341,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
17	27	c8756170["received",1798231037.358707,0,4294967344,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
17	28	693da51f["sent",1798231037.358922,0,4294967345,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8",""]]]
17	29	89b7bf2e["closed",1798231037.359413,0,4294967347,"","pipe"]
16	26	5b083d17["returned",1798231037.361172,0,4294967341,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
16	27	87d62b94["received",1798231037.3616,0,4294967344,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
16	28	62cdf15c["sent",1798231037.361755,0,4294967345,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8",""]]]
16	29	ee73e3e9["closed",1798231037.362249,0,4294967347,"","pipe"]
15	32	e1bbdedc["spawned",1798231037.370287,0,4294967351,"0:7",["sleep.e7c46bf71964",false],[["0:8","wait","child","",""]]]
18	24	e2859c47["returned",1798231037.37054,0,4294967339,"0:5/4824216b1b6e.0/0:1",null]
18	25	a88403e4["returned",1798231037.370674,0,4294967340,"0:5/4824216b1b6e.0",1]
17	30	89d37d84["time",1798231037.370766,1798231037.368922,4294967348,"",null]
17	31	d4c8459d["withdrawn",1798231037.370871,0,4294967349,"0:6",null,[["0:7","spawn","child","3HaZxR0GZaM","'message'"]]]
16	30	99e5a115["time",1798231037.37751,1798231037.371755,4294967348,"",null]
16	31	8cdf310a["withdrawn",1798231037.377703,0,4294967349,"0:6",null,[["0:7","spawn","child","KHG6H9cUSSs","'question'"]]]
22	0	edb08c33["created",1798231037.393957,0,1,"",[[1,1,1],"child",[["question"],{}],"bafb25d9fcc57d69","sync",{},{}]]
23	0	3b4ad284["created",1798231037.394152,0,1,"",[[1,1,1],"child",[["message"],{}],"96ce211305d63cde","sync",{},{}]]
18	26	13f7ab2a["returned",1798231037.39437,0,4294967341,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
18	27	fb2479d3["received",1798231037.394839,0,4294967344,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
18	28	ab54facf["sent",1798231037.39503,0,4294967345,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8",""]]]
18	29	4e86801d["closed",1798231037.39547,0,4294967347,"","pipe"]
16	32	218ac4b4["spawned",1798231037.404562,0,4294967351,"0:7",["question.204a536ac491",false],[["0:8","wait","child","",""]]]
17	32	23270c27["spawned",1798231037.404927,0,4294967351,"0:7",["message.a9c9ef110bdb",false],[["0:8","wait","child","",""]]]
18	30	cb2039c7["time",1798231037.410282,1798231037.40503,4294967348,"",null]
18	31	e2b2106e["withdrawn",1798231037.410902,0,4294967349,"0:6",null,[["0:7","spawn","child","7ubp2NFfFwg","None"]]]
20	1	4f5c8574["started",1798231037.429435,1798231037.343902,4294967297,"",null,[["0:0","task","gate","_DfRt1MJA8Q","'child', 'retry'"]]]
21	1	59bc57c7["started",1798231037.429782,1798231037.344315,4294967297,"",null,[["0:0","task","gate","8XnD-23MCjI","'child', 'sleep'"]]]
24	0	e52f95fa["created",1798231037.434437,0,1,"",[[1,1,1],"child",[[null],{}],"f30db70938e1309c","sync",{},{}]]
19	1	d4f021c9["started",1798231037.434611,1798231037.317851,4294967297,"",null,[["0:0","task","gate","JWJFpkzj5D8","'child', 'child'"]]]
17	35	c1693ba0["received",1798231037.673759,0,12884901889,"0.9:0",[[[["a4e683b321b937ef333ebb85","add","[[\\"item\\"],{}]"]]],{}],[["0.9:1","wait","$calls","",""],["0.10:0","task","once","jqMfnctpj3U","'update', 'item'"]]]
26	0	9ed3e9a3["created",1798231037.772711,0,1,"",[[1,1,1],"fragile",[[],{}],"2e9c06d9d943a088","sync",{},{}]]
26	1	0e4e8538["started",1798231037.795267,0,4294967297,"",null,[["0:0","task","once","q3DoN9Me8KQ","'before'"]]]
26	2	e5b66ede["returned",1798231037.810659,0,4294967299,"0:0",null,[["0:1","task","fails_while_recording","wyKPjPgRyq8",""]]]
26	3	1884041d["forked",1798231037.8992074,0,25769803778,"",{"void":[2],"carry":[2],"failed":[],"seed":"79615dc5cdac4100","source":"failed"}]
26	4	e4805e9d["returned",1798231037.916753,1798231037.810659,30064771073,"0:0",null,[["0:1","task","fails_while_recording","wyKPjPgRyq8",""]]]
27	2	f1c0820c["returned",1798231037.941667,0,4294967299,"0:0",null]
27	3	78a0b74d["held",1798231037.988003,0,4294967300,"",{"void":[2],"carry":[2],"failed":[]}]
28	0	e8a88e33["created",1798231038.007555,0,1,"",[[1,1,1],"tidy",[["cancelled"],{}],"8b5dc2f10ecae739","sync",{},{}]]
28	1	c0fc737f["started",1798231038.018113,0,4294967297,"",null]
28	3	888ef02c["returned",1798231038.036158,0,4294967300,"0:0",null]
28	4	4ccff9fc["cancelled",1798231038.036455,0,4294967301,"",null]
29	0	b2829e89["created",1798231038.028681,0,1,"",[[1,1,1],"tidy",[["clean-up"],{}],"a077a74bcf6696e1","sync",{},{}]]
29	2	bda7f19c["cancel_requested",1798231038.094563,0,4294967298,"",null,[["0:0","task","gate","KWg27XUgdBs","'clean-up', 'clean-up'"]]]
30	0	5b7e90ce["created",1798231038.082745,0,1,"",[[1,1,1],"fragile",[[],{}],"89f470d6ec58f1c1","sync",{},{}]]
20	2	ee74a940["returned",1798231037.446746,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4"]]]
21	2	70f37cd5["returned",1798231037.44719,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4"]]]
23	1	e7babb43["started",1798231037.45107,1798231037.394152,4294967297,"",null,[["0:0","task","gate","6LFZddenMwI","'child', 'message'"]]]
22	1	742910c5["started",1798231037.455463,1798231037.393957,4294967297,"",null,[["0:0","task","gate","7QWlW4dTKrE","'child', 'question'"]]]
18	32	f76280c3["spawned",1798231037.457684,0,4294967351,"0:7",["finished.644eb0ea6a03",false],[["0:8","wait","child","",""]]]
22	2	02edfefb["returned",1798231037.473832,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4"]]]
23	2	eeed8461["returned",1798231037.474118,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4"]]]
21	3	55c511af["returned",1798231037.474306,0,4294967301,"0:1",4]
21	4	2b257bad["completed",1798231037.492412,0,4294967302,"",4]
20	3	fe3e4ed2["returned",1798231037.492516,0,4294967301,"0:1",4]
20	4	8d875573["completed",1798231037.492702,0,4294967302,"",4]
24	1	aae3a26c["started",1798231037.514992,1798231037.434437,4294967297,"",null,[["0:0","task","gate","-Fnb1kI0B7Q","'child', None"]]]
22	3	1820baee["returned",1798231037.515683,0,4294967301,"0:1",4]
22	4	8f6dc883["completed",1798231037.515893,0,4294967302,"",4]
23	3	c009b3a4["returned",1798231037.515957,0,4294967301,"0:1",4]
23	4	dde93057["completed",1798231037.516077,0,4294967302,"",4]
14	33	8dc76efa["child_ended",1798231037.537727,1798231037.492702,4294967353,"",["retry.ef648a551617","completed",4]]
14	34	2817a708["received",1798231037.537849,0,4294967354,"0:8",[[true],{}],[["0:9","task","slow_to_retry","wyKPjPgRyq8",""]]]
15	33	95340413["child_ended",1798231037.553688,1798231037.492412,4294967353,"",["sleep.e7c46bf71964","completed",4]]
15	34	9067b230["received",1798231037.553786,1798231037.492412,4294967354,"0:8",[[true],{}]]
24	2	20bda865["returned",1798231037.55409,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4"]]]
17	33	c507c22b["child_ended",1798231037.558192,1798231037.516077,4294967353,"",["message.a9c9ef110bdb","completed",4]]
17	34	b793939f["received",1798231037.558297,0,4294967354,"0:8",[[true],{}],[["0:9","wait","2 on late","",""],["0.9:0","wait","$calls","",""]]]
16	33	e486f6e6["child_ended",1798231037.558823,1798231037.515893,4294967353,"",["question.204a536ac491","completed",4]]
16	34	75841ca9["received",1798231037.558864,0,4294967354,"0:8",[[true],{}],[["0:9","ask","","xe3t4zP6xeY","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342..."]]]
14	35	eae8dc93["attempt_failed",1798231037.572805,0,4294967356,"0:9",[1,1798238237.5726123,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 0"],"state":{"code":0},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 65, in run_body\\n    return await function(*args, **kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 81, in slow_to_retry\\n    raise Refused(code=0)"}},"0:9"]]
24	3	84b77ce3["returned",1798231037.572992,0,4294967301,"0:1",4]
24	4	cab040ee["completed",1798231037.577536,0,4294967302,"",4]
18	33	3010bc3c["child_ended",1798231037.602602,1798231037.577536,4294967353,"",["finished.644eb0ea6a03","completed",4]]
18	34	2433f608["received",1798231037.60396,0,4294967354,"0:8",[[true],{}]]
18	35	3798c60e["completed",1798231037.604556,0,4294967355,"",[-1,[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],true,2,false,3,"handed over",4]]
17	36	1c9454b8["returned",1798231037.692104,0,12884901892,"0.10:0","item",[["0.10:1","reply","a4e683b321b937ef333ebb85","",""]]]
17	37	fdd72e25["returned",1798231037.692482,0,12884901894,"0.10:1",null]
17	38	0277a966["rejected",1798231037.769727,0,12884901895,"",["late","of the wrong type","expected int, found str 'of the wrong type'",null]]
25	0	9ed3e9a3["created",1798231037.772711,0,1,"",[[1,1,1],"fragile",[[],{}],"2e9c06d9d943a088","sync",{},{}]]
17	39	d887b9e4["rejected",1798231037.787163,0,12884901896,"",["late","also wrong","expected int, found str 'also wrong'",null]]
25	1	0e4e8538["started",1798231037.795267,0,4294967297,"",null,[["0:0","task","once","q3DoN9Me8KQ","'before'"]]]
25	2	e5b66ede["returned",1798231037.810659,0,4294967299,"0:0",null,[["0:1","task","fails_while_recording","wyKPjPgRyq8",""]]]
25	3	6ad6c9f2["raised",1798231037.815883,0,4294967301,"0:1",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 65, in run_body\\n    return await function(*args, **kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 191, in fails_while_recording\\n    raise Refused(code=500)"}}]
25	4	27ec34e4["failed",1798231037.816314,0,4294967302,"",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 65, in run_body\\n    return await function(*args, **kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 191, in fails_while_recording\\n    raise Refused(code=500)"}}]
25	5	f3653f1f["retried",1798231037.8358238,0,8589934594,"",{"void":[3,4],"carry":[],"failed":[["0:1","0:1"]]}]
25	6	9d2c0f75["raised",1798231037.883044,0,17179869186,"0:1",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 65, in run_body\\n    return await function(*args, **kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 191, in fails_while_recording\\n    raise Refused(code=500)"}}]
25	7	2712188a["failed",1798231037.883467,0,17179869187,"",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 65, in run_body\\n    return await function(*args, **kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 191, in fails_while_recording\\n    raise Refused(code=500)"}}]
26	5	480aa1d8["raised",1798231037.925291,0,30064771075,"0:1",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 65, in run_body\\n    return await function(*args, **kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 191, in fails_while_recording\\n    raise Refused(code=500)"}}]
26	6	91780729["failed",1798231037.925656,0,30064771076,"",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 127, in _run\\n    value = await self._attempt(context)\\n            ^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/jobs.py\\", line 173, in _attempt\\n    return await run_body(context, args, kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_engine/bodies.py\\", line 65, in run_body\\n    return await function(*args, **kwargs)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 191, in fails_while_recording\\n    raise Refused(code=500)"}}]
27	0	e105edbd["created",1798231037.929158,0,1,"",[[1,1,1],"spinning",[[],{}],"8e739c86dbade19b","sync",{},{}]]
27	1	e9e4db02["started",1798231037.937612,0,4294967297,"",null,[["0:0","task","once","q3DoN9Me8KQ","'before'"]]]
28	2	b06fdee6["cancel_requested",1798231038.02983,0,4294967298,"",null,[["0:0","task","gate","KLkISdatxSc","'clean-up', 'cancelled'"]]]
29	1	6821a60a["started",1798231038.064141,0,4294967297,"",null]
\.


--
-- Data for Name: messages; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.messages (run, number, text) FROM stdin;
17	5	{"kind":"message","at":1798231037.7635522,"channel":"late","value":1}
\.


--
-- Data for Name: receipts; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.receipts (writer, number, result, expires) FROM stdin;
05aeb966d6fd48209689ecd88fc36d83	51	{"taken": [["finished.644eb0ea6a03", 1]]}	2026-12-26 21:00:00+00
ddda963633dd47cbae167ac905f83c63	40	{"work": false, "freed": false, "refusals": {}}	2026-12-26 21:00:00+00
b5212964dbfe438a8295480807824c25	40	{"work": false, "freed": false, "refusals": {}}	2026-12-26 21:00:00+00
7acff266b6904955ac7e7bd49db125ef	51	{"work": false, "freed": false, "refusals": {}}	2026-12-26 21:00:00+00
\.


--
-- Data for Name: runs; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.runs (id, n, lane, workflow, "group", fingerprint, created, updated, key, parent, status, wake_at, owner, epoch, crashes, mail, seen, detail, unread, live, blocked, due_at) FROM stdin;
fd1ae30b1bbc9bd95412	1	["default","independent","independent"]	independent	thread:independent done	fWABtMDzoJQ	1798231035.143754	1798231035.4733944	thread:independent done	\N	completed	\N	\N	4	0	2	2		0	f	t	\N
d042621599ee1ee49266	2	["default","independent","independent"]	independent	thread:independent done	1Ib3DTCUxPI	1798231035.555633	1798231035.5773582	thread:independent done	\N	completed	\N	\N	2	0	0	0		0	f	t	\N
bfb1e57fbb40b1860b5f	3	["default","independent","independent"]	independent	thread:independent paused	8Wv9jDDwOYQ	1798231035.594537	1798231035.7022638	thread:independent paused	\N	completed	\N	\N	2	0	0	0		0	f	t	\N
aa3b81b9c15c36cbdacd	4	["default","independent","independent"]	independent	thread:independent paused	xd8vvE-OoxQ	1798231035.757465	1798231035.8940628	thread:independent paused	\N	waiting	\N	\N	2	0	0	0	{"waits":["__graph__","an answer to 00000008b4ae263774db48b5b4cc57f4"],"questions":{"00000008b4ae263774db48b5b4cc57f4":["approve?",null]}}	0	t	f	\N
638825c912c2f7da4d13	5	["default","superstep","superstep"]	superstep	thread:superstep done	fWABtMDzoJQ	1798231035.992782	1798231036.2743871	thread:superstep done	\N	completed	\N	\N	4	0	2	2		0	f	t	\N
dec95ebf2dddf52d2eb7	6	["default","superstep","superstep"]	superstep	thread:superstep done	0vtls6384Ls	1798231036.300781	1798231036.3400905	thread:superstep done	\N	completed	\N	\N	2	0	0	0		0	f	t	\N
5927718a67f4041ab775	7	["default","superstep","superstep"]	superstep	thread:superstep paused	8Wv9jDDwOYQ	1798231036.366856	1798231036.4720418	thread:superstep paused	\N	completed	\N	\N	2	0	0	0		0	f	t	\N
ad8e92d388473a0dc2ee	8	["default","superstep","superstep"]	superstep	thread:superstep paused	PHNv5WcJB-0	1798231036.520574	1798231036.6056848	thread:superstep paused	\N	waiting	\N	\N	2	0	0	0	{"waits":["__graph__","an answer to 0000000827e2fd9907267a9cd949598c"],"questions":{"0000000827e2fd9907267a9cd949598c":["approve?",null]}}	0	t	f	\N
task	9	["default","tour","tour"]	tour	task	JsnxjwUValc	1798231036.650373	1798231036.711838	\N	\N	running	1798231036.650373	cccd206aec9f6f51	1	0	0	0	{"start":4}	0	t	f	\N
message.a9c9ef110bdb	23	["default","child","tour"]	child	message	3HaZxR0GZaM	1798231037.394152	1798231037.516098	\N	message	completed	\N	\N	2	0	0	0		0	f	f	\N
at most once	10	["default","tour","tour"]	tour	at most once	jZiS98z-a8A	1798231036.693845	1798231036.9736083	\N	\N	running	1798231036.693845	cccd206aec9f6f51	1	0	0	0	{"start":4}	0	t	f	\N
nested workflow	11	["default","tour","tour"]	tour	nested workflow	bhoVlbqpyms	1798231036.722188	1798231036.993956	\N	\N	running	1798231036.722188	cccd206aec9f6f51	1	0	0	0	{"start":4}	0	t	f	\N
waiting task	12	["default","tour","tour"]	tour	waiting task	R9Fq7TqB9No	1798231036.782614	1798231037.4732592	\N	\N	waiting	\N	\N	2	0	0	0	{"start":4,"waits":["numbers"]}	0	t	f	\N
child.19535d5cc36a	19	["default","child","tour"]	child	child	2PJhuV0Osjk	1798231037.317851	1798231037.4417708	\N	child	running	1798231037.317851	cccd206aec9f6f51	1	0	0	0		0	t	f	\N
sleep.e7c46bf71964	21	["default","child","tour"]	child	sleep	hFJcNaxSzFc	1798231037.344315	1798231037.4924803	\N	sleep	completed	\N	\N	2	0	0	0		0	f	f	\N
retry.ef648a551617	20	["default","child","tour"]	child	retry	NhrT57qz2Es	1798231037.343902	1798231037.4927301	\N	retry	completed	\N	\N	2	0	0	0		0	f	f	\N
finished.644eb0ea6a03	24	["default","child","tour"]	child	finished	7ubp2NFfFwg	1798231037.434437	1798231037.5776474	\N	finished	completed	\N	\N	2	0	0	0		0	f	f	\N
question.204a536ac491	22	["default","child","tour"]	child	question	KHG6H9cUSSs	1798231037.393957	1798231037.5159318	\N	question	completed	\N	\N	2	0	0	0		0	f	f	\N
sleep	15	["default","tour","tour"]	tour	sleep	hFJcNaxSzFc	1798231036.906003	1798231037.587181	\N	\N	waiting	1800823037.553786	\N	2	0	1	1	{"start":4,"waits":[],"until":1800823037.553786,"closed":["pipe"]}	0	t	f	1800823037.553786
finished	18	["default","tour","tour"]	tour	finished	7ubp2NFfFwg	1798231037.014007	1798231037.604619	\N	\N	completed	\N	\N	2	0	1	1	{"start":4}	0	f	f	\N
child	13	["default","tour","tour"]	tour	child	2PJhuV0Osjk	1798231036.833594	1798231037.5558534	\N	\N	waiting	\N	\N	2	0	0	0	{"start":4,"waits":["child"],"closed":["pipe"]}	0	t	f	\N
question	16	["default","tour","tour"]	tour	question	KHG6H9cUSSs	1798231036.944886	1798231037.6139593	\N	\N	waiting	\N	\N	2	0	1	1	{"start":4,"waits":["an answer to ff6c2fd05e06"],"questions":{"ff6c2fd05e06":[[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],"bool"]},"closed":["pipe"]}	0	t	f	\N
retry	14	["default","tour","tour"]	tour	retry	NhrT57qz2Es	1798231036.874425	1798231037.7870398	\N	\N	waiting	1798238237.5726123	\N	2	0	1	1	{"start":4,"waits":["a retry of slow_to_retry"],"until":1798238237.5726123,"closed":["pipe"]}	0	t	f	1798238237.5726123
failed	25	["default","fragile","fragile"]	fragile	failed	wyKPjPgRyq8	1798231037.772711	1798231037.8835173	\N	\N	failed	\N	\N	5	0	0	0		0	f	f	\N
message	17	["default","tour","tour"]	tour	message	3HaZxR0GZaM	1798231036.977181	1798231037.9028246	\N	\N	waiting	\N	\N	4	0	5	5	{"start":4,"waits":["2 on late"],"closed":["pipe"]}	1	t	f	\N
forked	26	["default","fragile","fragile"]	fragile	forked	wyKPjPgRyq8	1798231037.8992074	1798231037.9256995	\N	\N	failed	\N	\N	8	0	0	0		0	f	f	\N
held	27	["default","spinning","spinning"]	spinning	held	wyKPjPgRyq8	1798231037.929158	1798231037.9952924	\N	\N	held	\N	\N	2	0	0	0	{"error":{"~error":{"class":"tercet._errors:LimitExceeded","args":["Run 'held' made 5000 task switches without waiting for anything durable (limits.switches), at /srv/tercet/tests/released/programs.py:205, in spinning: await trio.sleep(0)\\nA loop that polls should use `tercet.wait_until` or a longer sleep."],"traceback":"  File \\"/srv/tercet/src/tercet/_engine/host.py\\", line 261, in record\\n    context.machine.advance(entry)\\n  File \\"/srv/tercet/src/tercet/_machine/machine.py\\", line 123, in advance\\n    self._sandbox.run(self._apply, entry)\\n  File \\"/srv/tercet/src/tercet/_machine/sandbox.py\\", line 98, in run\\n    return step(*args)\\n           ^^^^^^^^^^^\\n  File \\"/srv/tercet/src/tercet/_machine/machine.py\\", line 307, in _apply\\n    self._settle(budget)\\n  File \\"/srv/tercet/src/tercet/_machine/machine.py\\", line 340, in _settle\\n    raise LimitExceeded("}}}	0	t	f	\N
cancelled	28	["default","tidy","tidy"]	tidy	cancelled	vB2JdEAZl4A	1798231038.007555	1798231038.0364952	tidy	\N	cancelled	\N	\N	2	0	1	1		0	f	t	\N
clean-up	29	["default","tidy","tidy"]	tidy	clean-up	5pk8GDJNN1o	1798231038.028681	1798231038.094974	tidy	\N	running	1798231038.028681	cccd206aec9f6f51	1	0	1	0		0	t	f	\N
pending	30	["default","fragile","fragile"]	fragile	pending	wyKPjPgRyq8	1798231038.082745	1798231038.082745	tidy	\N	pending	1798231038.082745	\N	0	0	0	0		0	t	t	\N
\.


--
-- Data for Name: tercet_version; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.tercet_version (version) FROM stdin;
1
\.


--
-- Data for Name: workers; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.workers (id, expires) FROM stdin;
cccd206aec9f6f51	2026-12-25 20:37:33.058582+00
\.


--
-- Name: runs_n_seq; Type: SEQUENCE SET; Schema: released; Owner: -
--

SELECT pg_catalog.setval('released.runs_n_seq', 30, true);


--
-- Name: dedupes dedupes_pkey; Type: CONSTRAINT; Schema: released; Owner: -
--

ALTER TABLE ONLY released.dedupes
    ADD CONSTRAINT dedupes_pkey PRIMARY KEY (run, dedupe);


--
-- Name: documents documents_pkey; Type: CONSTRAINT; Schema: released; Owner: -
--

ALTER TABLE ONLY released.documents
    ADD CONSTRAINT documents_pkey PRIMARY KEY (name);


--
-- Name: emits emits_pkey; Type: CONSTRAINT; Schema: released; Owner: -
--

ALTER TABLE ONLY released.emits
    ADD CONSTRAINT emits_pkey PRIMARY KEY (run, number);


--
-- Name: entries entries_pkey; Type: CONSTRAINT; Schema: released; Owner: -
--

ALTER TABLE ONLY released.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (run, number);


--
-- Name: messages messages_pkey; Type: CONSTRAINT; Schema: released; Owner: -
--

ALTER TABLE ONLY released.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (run, number);


--
-- Name: receipts receipts_pkey; Type: CONSTRAINT; Schema: released; Owner: -
--

ALTER TABLE ONLY released.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (writer);


--
-- Name: runs runs_pkey; Type: CONSTRAINT; Schema: released; Owner: -
--

ALTER TABLE ONLY released.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);


--
-- Name: workers workers_pkey; Type: CONSTRAINT; Schema: released; Owner: -
--

ALTER TABLE ONLY released.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);


--
-- Name: documents_by_run; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX documents_by_run ON released.documents USING btree (run) WHERE (run IS NOT NULL);


--
-- Name: receipts_by_expiry; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX receipts_by_expiry ON released.receipts USING btree (expires);


--
-- Name: runs_by_group; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX runs_by_group ON released.runs USING btree ("group");


--
-- Name: runs_by_key; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX runs_by_key ON released.runs USING btree (key, live, n) WHERE (key IS NOT NULL);


--
-- Name: runs_by_owner; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX runs_by_owner ON released.runs USING btree (owner) WHERE (owner IS NOT NULL);


--
-- Name: runs_by_parent; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX runs_by_parent ON released.runs USING btree (parent, n) WHERE (parent IS NOT NULL);


--
-- Name: runs_by_status; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX runs_by_status ON released.runs USING btree (status, n);


--
-- Name: runs_due; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX runs_due ON released.runs USING btree (lane, due_at, n) WHERE ((due_at IS NOT NULL) AND live);


--
-- Name: runs_due_by_group; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX runs_due_by_group ON released.runs USING btree (hashtextextended("group", (0)::bigint), lane, due_at, n) WHERE (due_at IS NOT NULL);


--
-- PostgreSQL database dump complete
--

\unrestrict Fi5N7WVr1WggpZiFXi8gOPmJHgN3CzWQdY0ZFlGsyFlwbSXrdGp3bazDGZFsRhH

