--
-- PostgreSQL database dump
--

\restrict NHpjQih71Ogb7g8gJXawj6v5Z6Qa1f9MCzgKCdoahyBAAcZdZgPvNU1hsNSSHf8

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
schedule/5e1fba05333eb2959e5a5f39a2e533e6/89058aef13ebf093	{"name":"yearly","workflow":"fragile","arguments":[[],{}],"queue":"default","cron":"0 0 1 1 *","zone":"Europe/Paris","due":1798758000.0,"fired":0}	1	\N
schedule/5e1fba05333eb2959e5a5f39a2e533e6/		1	\N
schedules		1	\N
\.


--
-- Data for Name: emits; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.emits (run, number, text) FROM stdin;
1	4294967317	[[4294967317,"question",{"id":"00000004b3d3f0c1d5007c1b71f99991","payload":"approve?"},null,null,null]]
4	4294967317	[[4294967317,"question",{"id":"00000008b4ae263774db48b5b4cc57f4","payload":"approve?"},null,null,null]]
5	4294967317	[[4294967317,"question",{"id":"00000004da7f5511d89024cc8fd19dd3","payload":"approve?"},null,null,null]]
8	4294967317	[[4294967317,"question",{"id":"0000000827e2fd9907267a9cd949598c","payload":"approve?"},null,null,null]]
9	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
10	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
11	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
9	4294967317	[[4294967317,"emit","cd42088437317a41a6068f0c84818610","gate",1,"0.5:0"]]
12	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
18	4294967323	[[4294967323,"emit","token","flaky",2,"0:3"]]
11	4294967339	[[4294967339,"emit","f667f232015061ef3d7f7171e1a2bac1","gate",1,"0:5/4ba7cc659bab.0/0:1"]]
13	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
10	4294967321	[[4294967321,"emit","token","flaky",1,"0:3"]]
14	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
11	4294967321	[[4294967321,"emit","token","flaky",1,"0:3"]]
10	4294967323	[[4294967323,"emit","token","flaky",2,"0:3"]]
15	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
12	4294967321	[[4294967321,"emit","token","flaky",1,"0:3"]]
11	4294967323	[[4294967323,"emit","token","flaky",2,"0:3"]]
16	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
13	4294967321	[[4294967321,"emit","token","flaky",1,"0:3"]]
17	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
14	4294967321	[[4294967321,"emit","token","flaky",1,"0:3"]]
12	4294967323	[[4294967323,"emit","token","flaky",2,"0:3"]]
13	4294967323	[[4294967323,"emit","token","flaky",2,"0:3"]]
18	4294967310	[[4294967310,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
15	4294967321	[[4294967321,"emit","token","flaky",1,"0:3"]]
10	4294967327	[[4294967327,"emit","7ea44e1213efee8c86a6499e468f8e7e","risky",1,"0:4"]]
16	4294967321	[[4294967321,"emit","token","flaky",1,"0:3"]]
14	4294967323	[[4294967323,"emit","token","flaky",2,"0:3"]]
15	4294967323	[[4294967323,"emit","token","flaky",2,"0:3"]]
17	4294967321	[[4294967321,"emit","token","flaky",1,"0:3"]]
16	4294967323	[[4294967323,"emit","token","flaky",2,"0:3"]]
17	4294967323	[[4294967323,"emit","token","flaky",2,"0:3"]]
18	4294967321	[[4294967321,"emit","token","flaky",1,"0:3"]]
19	4294967299	[[4294967299,"emit","7f850d2fd37031fdbbf81bcab7dc7548","gate",1,"0:0"]]
16	4294967356	[[4294967356,"question",{"id":"ff6c2fd05e06","payload":[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}]},null,null,null]]
25	17179869185	[[17179869185,"task_resumed",null,"fails_while_recording",null,"0:1"]]
29	4294967300	[[4294967300,"emit","343350341aa59a5b109db5c7c8fa38fc","gate",1,"0:0"]]
\.


--
-- Data for Name: entries; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.entries (run, number, text) FROM stdin;
1	0	b373f935["created",1798233421.48399,0,1,"",[[1,1,1],"independent",[[null,{"turn":{"input":[{"ask":true}]}}],{}],"4976a7efdc36ae1d","sync",{},{}]]
1	1	59f3981d["started",1798233421.525589,0,4294967297,"",null,[["0:0","task","__start__","","","@eaf09a6507"],["0.0:0","wait","__graph__","",""]],[[["begin",0],["mark","input"]]]]
1	2	dd60e8ea["returned",1798233421.558062,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@9412931cf1"],["0.1:0","task","work","","","@b5da5c6558"]],[[["done",1,{"goto":[["work","x"],["work","y"]]}],["send",1],["fold",[1]],["mark"]]]]
1	3	f063109e["called",1798233421.592675,0,4294967303,"@b5da5c6558/99155848716d.0",null,[["@b5da5c6558/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'"]]]
1	4	68cfe733["called",1798233421.592792,0,4294967305,"@9412931cf1/15e075bd7410.0",null,[["@9412931cf1/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'"]]]
1	5	61e6fc3f["returned",1798233421.603955,0,4294967307,"@9412931cf1/15e075bd7410.0","x"]
1	6	22d2c6ba["returned",1798233421.604079,0,4294967308,"@b5da5c6558/99155848716d.0","y"]
1	7	1e5e1140["returned",1798233421.606878,0,4294967309,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[],[[["done",3],["to",3,"sub"]]]]
1	8	a6c811a8["returned",1798233421.607333,0,4294967310,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[["0:2","task","review","","","@044786e19b"]],[[["done",2],["to",2,"sub"],["ready",4],["fold",[2,3],"log"],["mark"]],[4,["begin",0],["mark","input"]],[4,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log"],["mark"]]]]
1	9	d8bb415e["called",1798233421.61682,0,4294967312,"@044786e19b/edb569e27d61.0",null,[["@044786e19b/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'"]]]
1	10	0ba3db98["returned",1798233421.621499,0,4294967314,"@044786e19b/edb569e27d61.0",null]
1	11	c2316f24["returned",1798233421.62716,0,4294967315,"0:2",{"interrupt":["approve?"]},[["0:3","ask","","o_qdQ4HZU84","['approve?']"]],[[4,["ask",2,"00000004b3d3f0c1d5007c1b71f99991"]]]]
1	12	5a3a583b["received",1798233421.80755,1798233421.7435281,12884901889,"0.0:0",[[[{"rules":{},"again":false}]],{}],[["0.0:1","wait","__graph__","",""]]]
1	13	b76292c3["received",1798233421.808024,1798233421.7435381,12884901891,"0:3",[[["yes"]],{}],[["0:4","task","review","","","@044786e19b"]],[[4,["answered",2]]]]
1	14	faee05a6["returned",1798233421.824499,0,12884901893,"0:4",{"updates":[{"log":["yes"]}]},[],[[4,["done",2],["fold",[2],"log"],["mark"]],[["done",4,{"updates":[{"log":["yes"]}]}],["fold",[4],"log"],["mark"]]]]
1	15	21cb2dce["completed",1798233421.826824,0,12884901894,"",null]
2	0	242619f1["created",1798233421.868128,0,1,"",[[1,1,1],"independent",[[null,{"turn":{"after":"c097568f3c97f8efccd2@15","edit":{"node":"","outcome":{"updates":[{"log":["edited"],"ask":false}]},"guessed":true}}}],{}],"fe33975ec54998b2","sync",{},{}]]
2	1	4b703340["started",1798233421.893086,0,4294967297,"",null,[],[[["insert","",{"updates":[{"log":["edited"],"ask":false}]}],["fold",[5],"log"],["mark","update"]]]]
2	2	195c0559["completed",1798233421.893572,0,4294967298,"",null]
3	0	76109019["created",1798233421.928268,0,1,"",[[1,1,1],"independent",[[null,{"turn":{"input":[{"log":["hello"]}]}}],{}],"3a942c55cd4b6f44","sync",{},{}]]
3	1	9fd84e4e["started",1798233421.944907,0,4294967297,"",null,[["0:0","task","__start__","","","@b3b7966725"],["0.0:0","wait","__graph__","",""]],[[["begin",0],["mark","input"]]]]
3	2	6949e347["returned",1798233421.969066,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@0de45ce5ba"],["0.1:0","task","work","","","@9d4622d147"]],[[["done",1,{"goto":[["work","x"],["work","y"]]}],["send",1],["fold",[1],"log"],["mark"]]]]
3	3	68268079["called",1798233421.979901,0,4294967303,"@9d4622d147/99155848716d.0",null,[["@9d4622d147/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'"]]]
3	4	b92671c4["called",1798233421.979991,0,4294967305,"@0de45ce5ba/15e075bd7410.0",null,[["@0de45ce5ba/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'"]]]
3	5	a5a614e2["returned",1798233421.982768,0,4294967307,"@9d4622d147/99155848716d.0","y"]
3	6	91fcb31b["returned",1798233421.982846,0,4294967308,"@0de45ce5ba/15e075bd7410.0","x"]
3	7	5aff629e["returned",1798233421.989501,0,4294967309,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[],[[["done",2],["to",2,"sub"]]]]
3	8	88ac5544["returned",1798233421.989864,0,4294967310,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[["0.1:1","task","review","","","@ae6b6cc7e4"]],[[["done",3],["to",3,"sub"],["ready",4],["fold",[2,3],"log"],["mark"]],[4,["begin",0],["mark","input"]],[4,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log"],["mark"]]]]
3	9	7683d0b4["called",1798233421.995524,0,4294967312,"@ae6b6cc7e4/edb569e27d61.0",null,[["@ae6b6cc7e4/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'"]]]
3	10	aa888ab4["returned",1798233422.001578,0,4294967314,"@ae6b6cc7e4/edb569e27d61.0",null]
3	11	5dff8f73["returned",1798233422.010099,0,4294967315,"0.1:1",{"updates":[{"log":["unasked"]}]},[],[[4,["done",2],["fold",[2],"log"],["mark"]],[["done",4,{"updates":[{"log":["unasked"]}]}],["fold",[4],"log"],["mark"]]]]
3	12	e1e63f13["completed",1798233422.011952,0,4294967316,"",null]
4	0	f499554a["created",1798233422.041372,0,1,"",[[1,1,1],"independent",[[null,{"turn":{"after":"2c4e53ade75ce34be66b@12","input":[{"ask":true}]}}],{}],"a4378c161998df17","sync",{},{}]]
4	1	42c5c3e1["started",1798233422.066929,0,4294967297,"",null,[["0:0","task","__start__","","","@81a2e67ecf"],["0.0:0","wait","__graph__","",""]],[[["begin",0],["mark","input"]]]]
4	2	8c484974["returned",1798233422.087509,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@5363ec7dbc"],["0.1:0","task","work","","","@ce36c743d5"]],[[["done",5,{"goto":[["work","x"],["work","y"]]}],["send",5],["fold",[5]],["mark"]]]]
4	3	00676598["called",1798233422.092999,0,4294967303,"@5363ec7dbc/15e075bd7410.0",null,[["@5363ec7dbc/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'"]]]
4	4	50a4a828["called",1798233422.093119,0,4294967305,"@ce36c743d5/99155848716d.0",null,[["@ce36c743d5/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'"]]]
4	5	f7d836e7["returned",1798233422.094705,0,4294967307,"@5363ec7dbc/15e075bd7410.0","x"]
4	6	82084578["returned",1798233422.094762,0,4294967308,"@ce36c743d5/99155848716d.0","y"]
4	7	fc6b51c7["returned",1798233422.09811,0,4294967309,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[],[[["done",6],["to",6,"sub"]]]]
4	8	016aa8f5["returned",1798233422.098378,0,4294967310,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[["0.1:1","task","review","","","@ba193803ce"]],[[["done",7],["to",7,"sub"],["ready",8],["fold",[6,7],"log"],["mark"]],[8,["begin",0],["mark","input"]],[8,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log"],["mark"]]]]
4	9	3d4664fe["called",1798233422.101343,0,4294967312,"@ba193803ce/edb569e27d61.0",null,[["@ba193803ce/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'"]]]
4	10	1ee8490b["returned",1798233422.107572,0,4294967314,"@ba193803ce/edb569e27d61.0",null]
4	11	b4f635f9["returned",1798233422.109833,0,4294967315,"0.1:1",{"interrupt":["approve?"]},[["0.1:2","ask","","o_qdQ4HZU84","['approve?']"]],[[8,["ask",2,"00000008b4ae263774db48b5b4cc57f4"]]]]
5	0	c09cf70c["created",1798233422.177533,0,1,"",[[1,1,1],"superstep",[[null,{"turn":{"input":[{"ask":true}]}}],{}],"7517eb3aa359e296","sync",{},{}]]
5	1	7577dbf4["started",1798233422.233187,1798233422.177533,4294967297,"",null,[["0:0","task","__start__","","","@52188f432f"],["0.0:0","wait","__graph__","",""]],[[["begin",1],["mark","input"]]]]
5	2	cd94f645["returned",1798233422.282581,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@5e20de8855"],["0.1:0","task","work","","","@062ddf913d"]],[[["done",1,{"goto":[["work","x"],["work","y"]]}],["send",1],["step",[1]],["mark"]]]]
5	3	aa9d14e2["called",1798233422.321355,0,4294967303,"@5e20de8855/15e075bd7410.0",null,[["@5e20de8855/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'"]]]
5	4	b9090d88["called",1798233422.321442,0,4294967305,"@062ddf913d/99155848716d.0",null,[["@062ddf913d/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'"]]]
5	5	c232ef4a["returned",1798233422.323904,0,4294967307,"@5e20de8855/15e075bd7410.0","x"]
5	6	5b597645["returned",1798233422.32398,0,4294967308,"@062ddf913d/99155848716d.0","y"]
5	7	bc88cde3["returned",1798233422.329629,0,4294967309,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[],[[["done",3]]]]
5	8	011ebb9c["returned",1798233422.329892,0,4294967310,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[["0:2","task","review","","","@dc0817ada0"]],[[["done",2],["to",2,"sub"],["to",3,"sub"],["step",[2,3],"log"],["ready",4],["mark"]],[4,["begin",0],["mark","input"]],[4,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log"],["mark"]]]]
5	9	19d18ba9["called",1798233422.337334,0,4294967312,"@dc0817ada0/edb569e27d61.0",null,[["@dc0817ada0/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'"]]]
5	10	303b6421["returned",1798233422.343597,0,4294967314,"@dc0817ada0/edb569e27d61.0",null]
5	11	90be6406["returned",1798233422.350483,0,4294967315,"0:2",{"interrupt":["approve?"]},[["0:3","ask","","o_qdQ4HZU84","['approve?']"]],[[4,["ask",2,"00000004da7f5511d89024cc8fd19dd3"]]]]
5	12	77a925f8["received",1798233422.477321,0,12884901889,"0.0:0",[[[{"rules":{},"again":false}]],{}],[["0.0:1","wait","__graph__","",""]]]
5	13	7ae2e984["received",1798233422.477596,0,12884901891,"0:3",[[["yes"]],{}],[["0:4","task","review","","","@dc0817ada0"]],[[4,["answered",2]]]]
5	14	14720932["returned",1798233422.491111,0,12884901893,"0:4",{"updates":[{"log":["yes"]}]},[],[[4,["done",2],["fold",[2],"log"],["mark"]],[["done",4,{"updates":[{"log":["yes"]}]}],["step",[4],"log"],["mark"]]]]
5	15	9c1ba36b["completed",1798233422.491917,0,12884901894,"",null]
6	0	0e8a1bd3["created",1798233422.544401,0,1,"",[[1,1,1],"superstep",[[null,{"turn":{"after":"d15c1070efe160818b20@15","edit":{"node":"sub","outcome":{"updates":[{"log":["edited"],"ask":false}]},"guessed":true}}}],{}],"57bf21f530cb25fd","sync",{},{}]]
6	1	e7ffabfc["started",1798233422.592677,0,4294967297,"",null,[],[[["insert","sub",{"updates":[{"log":["edited"],"ask":false}],"goto":[]}],["fold",[5],"log"],["mark","update"]]]]
6	2	1ca393f8["completed",1798233422.59442,0,4294967298,"",null]
7	0	7d5d5465["created",1798233422.629829,0,1,"",[[1,1,1],"superstep",[[null,{"turn":{"input":[{"log":["hello"]}]}}],{}],"d3dcc1d20f5cf99b","sync",{},{}]]
7	1	fedbf253["started",1798233422.66427,0,4294967297,"",null,[["0:0","task","__start__","","","@94271defa9"],["0.0:0","wait","__graph__","",""]],[[["begin",1],["mark","input"]]]]
7	2	b60a3415["returned",1798233422.683094,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@b01e5e1bcd"],["0.1:0","task","work","","","@e5360a6bdf"]],[[["done",1,{"goto":[["work","x"],["work","y"]]}],["send",1],["step",[1],"log"],["mark"]]]]
7	3	472d9550["called",1798233422.722447,0,4294967303,"@b01e5e1bcd/15e075bd7410.0",null,[["@b01e5e1bcd/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'"]]]
7	4	7a0d9cb0["called",1798233422.722525,0,4294967305,"@e5360a6bdf/99155848716d.0",null,[["@e5360a6bdf/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'"]]]
7	5	da3e37be["returned",1798233422.735611,0,4294967307,"@e5360a6bdf/99155848716d.0","y"]
7	6	e0b8dab5["returned",1798233422.735712,0,4294967308,"@b01e5e1bcd/15e075bd7410.0","x"]
7	7	8acc81a9["returned",1798233422.744878,0,4294967309,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[],[[["done",2]]]]
7	8	db16ac6d["returned",1798233422.745137,0,4294967310,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[["0.1:1","task","review","","","@d7f89cc6d7"]],[[["done",3],["to",2,"sub"],["to",3,"sub"],["step",[2,3],"log"],["ready",4],["mark"]],[4,["begin",0],["mark","input"]],[4,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log"],["mark"]]]]
7	9	5f6a2c13["called",1798233422.753785,0,4294967312,"@d7f89cc6d7/edb569e27d61.0",null,[["@d7f89cc6d7/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'"]]]
7	10	eac5b394["returned",1798233422.757241,0,4294967314,"@d7f89cc6d7/edb569e27d61.0",null]
7	11	2c225342["returned",1798233422.764716,0,4294967315,"0.1:1",{"updates":[{"log":["unasked"]}]},[],[[4,["done",2],["fold",[2],"log"],["mark"]],[["done",4,{"updates":[{"log":["unasked"]}]}],["step",[4],"log"],["mark"]]]]
7	12	7b51b4d7["completed",1798233422.76543,0,4294967316,"",null]
8	0	139a7405["created",1798233422.835752,0,1,"",[[1,1,1],"superstep",[[null,{"turn":{"after":"8ec0478517b76d592c17@12","input":[{"ask":true}]}}],{}],"8d022afec549824a","sync",{},{}]]
8	1	c20b6d91["started",1798233422.86384,0,4294967297,"",null,[["0:0","task","__start__","","","@1340a02ac5"],["0.0:0","wait","__graph__","",""]],[[["begin",1],["mark","input"]]]]
8	2	2ba5f2a1["returned",1798233422.878385,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@13a7f4fda9"],["0.1:0","task","work","","","@4bc2ab20bc"]],[[["done",5,{"goto":[["work","x"],["work","y"]]}],["send",5],["step",[5]],["mark"]]]]
8	3	5026ecba["called",1798233422.89376,0,4294967303,"@13a7f4fda9/15e075bd7410.0",null,[["@13a7f4fda9/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'"]]]
8	4	371fba72["called",1798233422.893847,0,4294967305,"@4bc2ab20bc/99155848716d.0",null,[["@4bc2ab20bc/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'"]]]
8	5	75f1eb2c["returned",1798233422.902004,0,4294967307,"@4bc2ab20bc/99155848716d.0","y"]
8	6	cc309cc3["returned",1798233422.902082,0,4294967308,"@13a7f4fda9/15e075bd7410.0","x"]
8	7	b88c7e95["returned",1798233422.910667,0,4294967309,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[],[[["done",7]]]]
8	8	fcc44530["returned",1798233422.910922,0,4294967310,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[["0:2","task","review","","","@dd2f1c0656"]],[[["done",6],["to",6,"sub"],["to",7,"sub"],["step",[6,7],"log"],["ready",8],["mark"]],[8,["begin",0],["mark","input"]],[8,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log"],["mark"]]]]
8	9	6e8a766c["called",1798233422.930497,0,4294967312,"@dd2f1c0656/edb569e27d61.0",null,[["@dd2f1c0656/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'"]]]
8	10	62b0069a["returned",1798233422.94556,0,4294967314,"@dd2f1c0656/edb569e27d61.0",null]
8	11	065b4e0d["returned",1798233422.948604,0,4294967315,"0:2",{"interrupt":["approve?"]},[["0:3","ask","","o_qdQ4HZU84","['approve?']"]],[[8,["ask",2,"0000000827e2fd9907267a9cd949598c"]]]]
9	0	06afe595["created",1798233423.038425,0,1,"",[[1,1,1],"tour",[["task"],{}],"1b3355a2c3dd5740","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
10	0	a358b0b9["created",1798233423.085867,0,1,"",[[1,1,1],"tour",[["at most once"],{}],"5c35f2cf97f034a4","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
9	1	bbb305f5["started",1798233423.086168,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
9	2	5f6463c5["sent",1798233423.086481,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","blED9jhBiII","[['task', 1], {}]"]]]
9	3	ec1a09dd["restart_requested",1798233423.086741,0,4294967301,"",[[["task",1],{}],true]]
9	4	64e3b3dd["created",1798233423.100102,0,4294967302,"",[[1,1,1],"tour",[["task",1],{}],"cb2e0efc37860377","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
9	5	77433bc9["sent",1798233423.100182,0,4294967303,"kept.0",["numbers",-1]]
9	6	4b292367["started",1798233423.100231,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
9	7	f557639e["received",1798233423.100456,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
11	0	c76714dd["created",1798233423.118404,0,1,"",[[1,1,1],"tour",[["nested workflow"],{}],"0335bde5cec7abe6","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
10	1	c2c57d1f["started",1798233423.121285,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
10	2	095709f3["sent",1798233423.121534,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","CntltpdYCBA","[['at most once', 1], {}]"]]]
10	3	c4e896b6["restart_requested",1798233423.121742,0,4294967301,"",[[["at most once",1],{}],true]]
10	4	8392eab7["created",1798233423.125567,0,4294967302,"",[[1,1,1],"tour",[["at most once",1],{}],"22c59f8669d897e8","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
10	5	5a9b88d0["sent",1798233423.125633,0,4294967303,"kept.0",["numbers",-1]]
10	6	fce63ee7["started",1798233423.12571,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
10	7	4b05d83e["received",1798233423.125917,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
9	8	52f531a4["returned",1798233423.156704,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
9	9	12578850["time",1798233423.161807,1798233423.1577039,4294967311,"",null,[["0:2","task","once","540sJorGjqc","'scheduling', ['abcdabcdABCD', 0.6973518296197895, UUID(..."]]]
13	10	e50b6ffa["returned",1798233423.345707,0,4294967313,"0:2",["abcdabcdABCD",0.37358081738407833,{"~uuid":"824bc2a0-936a-4723-9857-2a6b2e5d695a"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","guQETgGzjHY","'task', 'child'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
16	14	c8b622e7["attempt_failed",1798233423.50822,0,4294967322,"0:3",[1,1798233423.512489,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
10	8	53cd13c6["returned",1798233423.172031,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
10	9	1c8f1808["time",1798233423.175881,1798233423.1730309,4294967311,"",null,[["0:2","task","once","fLQZves6pW0","'scheduling', ['abcdabcdABCD', 0.958979685416643, UUID('..."]]]
12	0	810d54e1["created",1798233423.176994,0,1,"",[[1,1,1],"tour",[["waiting task"],{}],"4baaefbd0444e77f","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
11	1	786034ea["started",1798233423.180828,1798233423.118404,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
11	2	014cf942["sent",1798233423.185108,1798233423.118404,4294967299,"0:0",["numbers",-1],[["0:1","restart","","YXf8bGgp-24","[['nested workflow', 1], {}]"]]]
11	3	0757d23c["restart_requested",1798233423.185474,0,4294967301,"",[[["nested workflow",1],{}],true]]
11	4	0f36a46f["created",1798233423.189917,0,4294967302,"",[[1,1,1],"tour",[["nested workflow",1],{}],"de6de115851b5f05","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
11	5	a866c454["sent",1798233423.19,0,4294967303,"kept.0",["numbers",-1]]
11	6	e59d1e8c["started",1798233423.190064,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
11	7	f78c06e9["received",1798233423.190386,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
9	10	43316243["returned",1798233423.199355,0,4294967313,"0:2",["abcdabcdABCD",0.6973518296197895,{"~uuid":"10f5bf4a-2b26-469d-a161-27186871d5b6"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","PXApl7vEeik","'task', 'task'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
13	0	c38f5a5f["created",1798233423.220284,0,1,"",[[1,1,1],"tour",[["child"],{}],"0b5643eb0735a9f9","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
11	8	4ee0e5a0["returned",1798233423.225946,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
11	9	a007ed5e["time",1798233423.229589,1798233423.2269459,4294967311,"",null,[["0:2","task","once","btMaHQdw3EQ","'scheduling', ['abcdabcdABCD', 0.8794440794675801, UUID(..."]]]
12	1	0772a00b["started",1798233423.230332,1798233423.176994,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
12	2	587c0446["sent",1798233423.230547,1798233423.176994,4294967299,"0:0",["numbers",-1],[["0:1","restart","","xUs9n3HwVoA","[['waiting task', 1], {}]"]]]
12	3	34e3e76e["restart_requested",1798233423.236908,0,4294967301,"",[[["waiting task",1],{}],true]]
12	4	0cf2cfdd["created",1798233423.249978,0,4294967302,"",[[1,1,1],"tour",[["waiting task",1],{}],"e1701a9e8f0c1ca4","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
12	5	1d46f72f["sent",1798233423.250084,0,4294967303,"kept.0",["numbers",-1]]
12	6	5ef718bb["started",1798233423.250146,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
12	7	bf796509["received",1798233423.250438,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
10	10	a60705ac["returned",1798233423.237594,0,4294967313,"0:2",["abcdabcdABCD",0.958979685416643,{"~uuid":"71b5ddbc-8e07-46fb-81b6-56c11900be38"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","zipjlYFc1f4","'task', 'at most once'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
9	11	9fe614cb["returned",1798233423.253414,0,4294967318,"0.4:0",null]
9	12	831429e7["returned",1798233423.253538,0,4294967319,"0.6:0",null]
14	0	f904ce00["created",1798233423.26976,0,1,"",[[1,1,1],"tour",[["retry"],{}],"7de5befca9bf88bc","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
10	11	7666a7f5["returned",1798233423.270528,0,4294967317,"0.6:0",null]
10	12	2fef36b0["returned",1798233423.270706,0,4294967318,"0.5:0",null]
10	13	941d874a["returned",1798233423.270786,0,4294967319,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
12	8	b1bb96d8["returned",1798233423.271043,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
11	10	2654d1ef["returned",1798233423.272082,0,4294967313,"0:2",["abcdabcdABCD",0.8794440794675801,{"~uuid":"fda6fec2-2b3c-484d-a9d4-7f32b7eacc3b"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","2k91D5klLYw","'task', 'nested workflow'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
13	1	0a692cda["started",1798233423.272414,1798233423.220284,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
13	2	669787e2["sent",1798233423.272566,1798233423.220284,4294967299,"0:0",["numbers",-1],[["0:1","restart","","P-P9lEFrFjY","[['child', 1], {}]"]]]
13	3	16d462e0["restart_requested",1798233423.27273,0,4294967301,"",[[["child",1],{}],true]]
13	4	11b5ba8f["created",1798233423.286215,0,4294967302,"",[[1,1,1],"tour",[["child",1],{}],"90a90f609f597f7b","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
13	5	3300222f["sent",1798233423.286274,0,4294967303,"kept.0",["numbers",-1]]
13	6	c1360989["started",1798233423.286313,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
13	7	27e577d1["received",1798233423.286507,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
12	9	96ba1c6b["time",1798233423.289,1798233423.272043,4294967311,"",null,[["0:2","task","once","iaPSmksj1w4","'scheduling', ['abcdabcdABCD', 0.4696416098187123, UUID(..."]]]
15	0	81ab3bd2["created",1798233423.303594,0,1,"",[[1,1,1],"tour",[["sleep"],{}],"53b5f73af79f9bde","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
14	1	9cb3b0a0["started",1798233423.304607,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
14	2	8ee61830["sent",1798233423.304884,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","8ZOQGLIq3Co","[['retry', 1], {}]"]]]
14	3	0519248d["restart_requested",1798233423.314489,0,4294967301,"",[[["retry",1],{}],true]]
14	4	8bb9992e["created",1798233423.320599,0,4294967302,"",[[1,1,1],"tour",[["retry",1],{}],"9189594281adab51","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
14	5	f71d7c13["sent",1798233423.320687,0,4294967303,"kept.0",["numbers",-1]]
14	6	0f9baae4["started",1798233423.320741,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
14	7	b5f9e566["received",1798233423.320971,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
11	11	03e6da0e["returned",1798233423.314952,0,4294967317,"0.4:0",null]
11	12	43b7846f["returned",1798233423.315065,0,4294967318,"0.5:0",null]
11	13	9b6fbde6["returned",1798233423.315136,0,4294967319,"0.6:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
13	8	2443e565["returned",1798233423.315344,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
13	9	d08dbfd1["time",1798233423.322553,1798233423.316344,4294967311,"",null,[["0:2","task","once","uJSVqCNV4F4","'scheduling', ['abcdabcdABCD', 0.37358081738407833, UUID..."]]]
10	14	920916ba["attempt_failed",1798233423.323145,0,4294967322,"0:3",[1,1798233423.3276577,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
12	10	4ba58195["returned",1798233423.333183,0,4294967313,"0:2",["abcdabcdABCD",0.4696416098187123,{"~uuid":"606e05cc-0f00-4266-b8b7-d7479f503722"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","bQMFUsEr8Wg","'task', 'waiting task'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
16	0	187bdba1["created",1798233423.343115,0,1,"",[[1,1,1],"tour",[["question"],{}],"5f2fc9f67e60ab75","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
14	8	445386a0["returned",1798233423.34611,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
14	9	c5d13c1b["time",1798233423.347218,1798233423.34711,4294967311,"",null,[["0:2","task","once","0JQYo0-yUtA","'scheduling', ['abcdabcdABCD', 0.7542504258267568, UUID(..."]]]
15	1	8dddcc42["started",1798233423.355926,1798233423.303594,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
15	2	ec8b016d["sent",1798233423.356204,1798233423.303594,4294967299,"0:0",["numbers",-1],[["0:1","restart","","dJhmnTInXdg","[['sleep', 1], {}]"]]]
15	3	a0a06f46["restart_requested",1798233423.356379,0,4294967301,"",[[["sleep",1],{}],true]]
15	4	445f90e8["created",1798233423.362624,0,4294967302,"",[[1,1,1],"tour",[["sleep",1],{}],"15e0b0bff60c5e0f","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
15	5	d5fe209f["sent",1798233423.362694,0,4294967303,"kept.0",["numbers",-1]]
15	6	30d18f2a["started",1798233423.362733,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
15	7	f34e664e["received",1798233423.362904,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
11	14	534b3c72["attempt_failed",1798233423.363303,0,4294967322,"0:3",[1,1798233423.3677258,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
10	15	ca0784ab["raised",1798233423.363393,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","jZiS98z-a8A","'at most once'"]]]
12	11	1447ba4f["returned",1798233423.363701,0,4294967317,"0.4:0",null]
12	12	019a7581["returned",1798233423.363778,0,4294967318,"0.5:0",null]
12	13	946ca0e0["returned",1798233423.363831,0,4294967319,"0.6:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
17	0	f6ead650["created",1798233423.378999,0,1,"",[[1,1,1],"tour",[["message"],{}],"2d321d4aded9f293","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
14	10	cc6eab9a["returned",1798233423.379294,0,4294967313,"0:2",["abcdabcdABCD",0.7542504258267568,{"~uuid":"f4b9cd0e-5f87-4cdf-8bd4-803facd6b6cb"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","BRbO_bXkt20","'task', 'retry'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
13	11	e6418d5f["returned",1798233423.379645,0,4294967317,"0.6:0",null]
13	12	35756dec["returned",1798233423.379745,0,4294967318,"0.5:0",null]
13	13	cf76032e["returned",1798233423.379797,0,4294967319,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
16	1	b7da759b["started",1798233423.379929,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
16	2	9bc16618["sent",1798233423.38005,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","NJLxEZHPa7o","[['question', 1], {}]"]]]
16	3	835372a0["restart_requested",1798233423.380174,0,4294967301,"",[[["question",1],{}],true]]
16	4	50d7aa1f["created",1798233423.380463,0,4294967302,"",[[1,1,1],"tour",[["question",1],{}],"4c72d22e256ef625","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
16	5	0c7d6868["sent",1798233423.380488,0,4294967303,"kept.0",["numbers",-1]]
16	6	68546a2d["started",1798233423.380512,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
16	7	5adf6b32["received",1798233423.380638,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
10	16	ee05fdeb["attempt_started",1798233423.398275,0,4294967326,"0:4",null]
18	9	d16f3467["time",1798233423.489542,1798233423.4845119,4294967311,"",null,[["0:2","task","once","PkUuRl7aY0o","'scheduling', ['abcdabcdABCD', 0.9278192577416258, UUID(..."]]]
15	14	b507bae0["attempt_failed",1798233423.496035,0,4294967322,"0:3",[1,1798233423.505533,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
13	16	a91334c6["attempt_started",1798233423.499025,0,4294967326,"0:4",null]
11	18	4c0a8e35["called",1798233423.499135,0,4294967329,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2"]]]
17	11	a3a8ccf5["returned",1798233423.499229,0,4294967317,"0.4:0",null]
17	12	07526462["returned",1798233423.49938,0,4294967318,"0.5:0",null]
17	13	8e9ff2f0["returned",1798233423.499458,0,4294967319,"0.6:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
15	8	82289602["returned",1798233423.39836,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
15	9	de10cba7["time",1798233423.401319,1798233423.39936,4294967311,"",null,[["0:2","task","once","YY3AtnZW3-c","'scheduling', ['abcdabcdABCD', 0.48034318482485183, UUID..."]]]
12	14	76bde8c8["attempt_failed",1798233423.402913,0,4294967322,"0:3",[1,1798233423.4092374,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
11	15	73c47ca4["raised",1798233423.411091,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","bhoVlbqpyms","'nested workflow'"]]]
18	0	48bf1172["created",1798233423.415554,0,1,"",[[1,1,1],"tour",[[null],{}],"4b31ec302b08be3b","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
16	8	5e939abb["returned",1798233423.423751,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
16	9	35034c2a["time",1798233423.424923,1798233423.424751,4294967311,"",null,[["0:2","task","once","ZUTOdI683Zc","'scheduling', ['abcdabcdABCD', 0.023315419574772234, UUI..."]]]
14	11	a9028be7["returned",1798233423.433851,0,4294967317,"0.6:0",null]
14	12	7d54623d["returned",1798233423.433954,0,4294967318,"0.5:0",null]
14	13	70898f93["returned",1798233423.434007,0,4294967319,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
17	1	75299fe3["started",1798233423.434161,1798233423.378999,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
17	2	32851d46["sent",1798233423.434336,1798233423.378999,4294967299,"0:0",["numbers",-1],[["0:1","restart","","WvLgrcON1po","[['message', 1], {}]"]]]
17	3	ecce4ff4["restart_requested",1798233423.434466,0,4294967301,"",[[["message",1],{}],true]]
17	4	2f648f3e["created",1798233423.44209,0,4294967302,"",[[1,1,1],"tour",[["message",1],{}],"f6e83f50cbb51008","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
17	5	d29eeec8["sent",1798233423.442141,0,4294967303,"kept.0",["numbers",-1]]
17	6	cec90ce5["started",1798233423.442172,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
17	7	94a45bfc["received",1798233423.442351,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
13	14	2e5104f7["attempt_failed",1798233423.441926,0,4294967322,"0:3",[1,1798233423.449827,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
15	10	c174d3d9["returned",1798233423.448151,0,4294967313,"0:2",["abcdabcdABCD",0.48034318482485183,{"~uuid":"3f24de30-1216-4b0c-86d0-ca2fcc0006e2"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","gDNsTz2XMOc","'task', 'sleep'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
18	10	eb59d423["returned",1798233423.507531,0,4294967313,"0:2",["abcdabcdABCD",0.9278192577416258,{"~uuid":"48d95bbe-d929-44b4-9864-adeb0bdd49ac"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","U10wINOU-NY","'task', None"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
12	17	0b74b0c3["returned",1798233423.508044,0,4294967327,"0:4",null,[["0:5","task","outer","R9Fq7TqB9No","'waiting task'"]]]
11	23	e37a2d92["time",1798233423.562635,1798233423.556505,4294967337,"0:5/4ba7cc659bab.0",null,[["0:5/4ba7cc659bab.0/0:1","task","gate","H4fIuug1LZo","'nested workflow', 'nested workflow'"]]]
17	8	6bda2f53["returned",1798233423.456989,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
17	9	8ddaf32d["time",1798233423.460108,1798233423.457989,4294967311,"",null,[["0:2","task","once","qR5h71gFJao","'scheduling', ['abcdabcdABCD', 0.45312792666731605, UUID..."]]]
16	10	58cc5a25["returned",1798233423.461404,0,4294967313,"0:2",["abcdabcdABCD",0.023315419574772234,{"~uuid":"b0bb10f4-4c9c-4333-a851-44e2cee691c9"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","hPvn999ANz0","'task', 'question'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
18	1	b195bf3f["started",1798233423.461705,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
18	2	3a2386b4["sent",1798233423.461813,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","awNX_QJhh0c","[[None, 1], {}]"]]]
18	3	e5c70c59["restart_requested",1798233423.461942,0,4294967301,"",[[[null,1],{}],true]]
11	16	01690b56["attempt_started",1798233423.462106,0,4294967326,"0:4",null]
14	14	4ec585bb["attempt_failed",1798233423.469161,0,4294967322,"0:3",[1,1798233423.4740317,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
12	15	933c6715["raised",1798233423.469367,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","R9Fq7TqB9No","'waiting task'"]]]
18	4	dfc2bcba["created",1798233423.469755,0,4294967302,"",[[1,1,1],"tour",[[null,1],{}],"6bd478cf88cf2a71","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}]]
18	5	e8c723c1["sent",1798233423.469786,0,4294967303,"kept.0",["numbers",-1]]
18	6	32591725["started",1798233423.469818,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
18	7	686d5bee["received",1798233423.469995,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","RbpLd09-I0U","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207..."]]]
15	11	48eee3ce["returned",1798233423.470392,0,4294967317,"0.4:0",null]
15	12	2dd97f18["returned",1798233423.470475,0,4294967318,"0.5:0",null]
15	13	5f2e70eb["returned",1798233423.470529,0,4294967319,"0.6:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
13	15	846cccb3["raised",1798233423.474401,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","2PJhuV0Osjk","'child'"]]]
11	17	ad9623ed["returned",1798233423.474981,0,4294967327,"0:4",null,[["0:5","task","outer","bhoVlbqpyms","'nested workflow'"]]]
16	11	3e1fab4d["returned",1798233423.475172,0,4294967317,"0.6:0",null]
16	12	cdf500f0["returned",1798233423.475239,0,4294967318,"0.5:0",null]
16	13	96bdcdf7["returned",1798233423.475297,0,4294967319,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
17	10	dc99b782["returned",1798233423.475418,0,4294967313,"0:2",["abcdabcdABCD",0.45312792666731605,{"~uuid":"e6c55f34-ab0e-4836-9924-394884f48cb2"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'"],["0.5:0","task","gate","F1eILeRZOFk","'task', 'message'"],["0.6:0","task","once","lp0skSLsfC0","'right'"]]]
12	16	773da422["attempt_started",1798233423.483413,0,4294967326,"0:4",null]
18	8	dc49431b["returned",1798233423.483512,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""]],["a note"]]
26	0	d881a112["created",1798233423.991835,0,1,"",[[1,1,1],"fragile",[[],{}],"01431fff408e4e99","sync",{},{}]]
14	15	d52a264d["raised",1798233423.508345,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","NhrT57qz2Es","'retry'"]]]
15	15	847a38c5["raised",1798233423.51624,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","hFJcNaxSzFc","'sleep'"]]]
11	19	da609e14["returned",1798233423.520821,0,4294967331,"0:5/801bb6a0f292.0",2]
13	17	c94f6508["returned",1798233423.520929,0,4294967327,"0:4",null,[["0:5","task","outer","2PJhuV0Osjk","'child'"]]]
17	14	55667de3["attempt_failed",1798233423.523617,0,4294967322,"0:3",[1,1798233423.5318322,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
18	11	49e87cde["returned",1798233423.531455,0,4294967317,"0.4:0",null]
18	12	4d3e4da5["returned",1798233423.531631,0,4294967318,"0.5:0",null]
18	13	082c1951["returned",1798233423.531744,0,4294967319,"0.6:0",null,[["0:3","task","flaky","wyKPjPgRyq8",""]]]
12	18	af322c08["called",1798233423.531971,0,4294967329,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2"]]]
14	16	a2991af7["attempt_started",1798233423.532046,0,4294967326,"0:4",null]
15	16	9ce761ae["attempt_started",1798233423.532079,0,4294967326,"0:4",null]
16	15	dc2f3a3d["raised",1798233423.537286,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","KHG6H9cUSSs","'question'"]]]
13	18	f4389ae4["called",1798233423.538951,0,4294967329,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2"]]]
11	20	c08c5bce["called",1798233423.539047,0,4294967332,"0:5/4ba7cc659bab.0",null,[["0:5/4ba7cc659bab.0","workflow","inner","bhoVlbqpyms","'nested workflow'"]]]
11	21	c971ca50["started",1798233423.539221,0,4294967334,"0:5/4ba7cc659bab.0","f5143ecf1df72a51",[["0:5/4ba7cc659bab.0/0:0","task","once","2jxqc8T8LvA","'inner', 1"]]]
16	16	e0999f07["attempt_started",1798233423.55068,0,4294967326,"0:4",null]
15	17	d84fbbbb["returned",1798233423.550768,0,4294967327,"0:4",null,[["0:5","task","outer","hFJcNaxSzFc","'sleep'"]]]
14	17	86c94c3c["returned",1798233423.550984,0,4294967327,"0:4",null,[["0:5","task","outer","NhrT57qz2Es","'retry'"]]]
12	19	356f84cb["returned",1798233423.551132,0,4294967331,"0:5/801bb6a0f292.0",2]
17	15	4bff715c["raised",1798233423.555029,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","3HaZxR0GZaM","'message'"]]]
18	14	cd4a744c["attempt_failed",1798233423.555349,0,4294967322,"0:3",[1,1798233423.5627246,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
13	19	dad8de13["returned",1798233423.555459,0,4294967331,"0:5/801bb6a0f292.0",2]
11	22	acb6a800["returned",1798233423.555505,0,4294967336,"0:5/4ba7cc659bab.0/0:0",1]
17	26	7384d586["returned",1798233423.663488,0,4294967341,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
17	27	404c0a2b["received",1798233423.663787,0,4294967344,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
17	28	6bb2b7cf["sent",1798233423.663904,0,4294967345,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8",""]]]
17	29	4e971dd2["closed",1798233423.66992,0,4294967347,"","pipe"]
13	32	97e8ce47["spawned",1798233423.67003,0,4294967351,"0:7",["child.b231fa06fa24",false],[["0:8","wait","child","",""]]]
22	0	a61a4e67["created",1798233423.671221,0,1,"",[[1,1,1],"child",[["question"],{}],"ebff00d116c15c72","sync",{},{}]]
15	32	c2b79b0f["spawned",1798233423.672422,0,4294967351,"0:7",["sleep.9bfd1b5c57f6",false],[["0:8","wait","child","",""]]]
14	32	adb26b86["spawned",1798233423.672614,0,4294967351,"0:7",["retry.f8f409c4d231",false],[["0:8","wait","child","",""]]]
18	24	2dcc0562["returned",1798233423.672778,0,4294967339,"0:5/4824216b1b6e.0/0:1",null]
18	25	95092d53["returned",1798233423.672874,0,4294967340,"0:5/4824216b1b6e.0",1]
17	30	0282ef64["time",1798233423.675839,1798233423.673904,4294967348,"",null]
19	1	d007a939["started",1798233423.680402,0,4294967297,"",null,[["0:0","task","gate","JWJFpkzj5D8","'child', 'child'"]]]
17	31	95fdc3a4["withdrawn",1798233423.68079,0,4294967349,"0:6",null,[["0:7","spawn","child","3HaZxR0GZaM","'message'"]]]
16	32	79ed08fb["spawned",1798233423.686811,0,4294967351,"0:7",["question.35451b35d54b",false],[["0:8","wait","child","",""]]]
18	26	a8742b4c["returned",1798233423.687062,0,4294967341,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
18	27	861a54dd["received",1798233423.687318,0,4294967344,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
12	20	e5a790e0["called",1798233423.5635,0,4294967332,"0:5/196f27882e91.0",null,[["0:5/196f27882e91.0","workflow","inner","R9Fq7TqB9No","'waiting task'"]]]
12	21	29b23634["started",1798233423.563642,0,4294967334,"0:5/196f27882e91.0","60262db85c75f05a",[["0:5/196f27882e91.0/0:0","task","once","2jxqc8T8LvA","'inner', 1"]]]
14	18	8ee504d4["called",1798233423.563893,0,4294967329,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2"]]]
15	18	23f58566["called",1798233423.563946,0,4294967329,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2"]]]
16	17	c48d935d["returned",1798233423.56398,0,4294967327,"0:4",null,[["0:5","task","outer","KHG6H9cUSSs","'question'"]]]
17	16	788f73cc["attempt_started",1798233423.572689,0,4294967326,"0:4",null]
13	20	8e536ea3["called",1798233423.572793,0,4294967332,"0:5/2d79a47e554e.0",null,[["0:5/2d79a47e554e.0","workflow","inner","2PJhuV0Osjk","'child'"]]]
13	21	10f5d9d2["started",1798233423.572993,0,4294967334,"0:5/2d79a47e554e.0","2c1e452890b76046",[["0:5/2d79a47e554e.0/0:0","task","once","2jxqc8T8LvA","'inner', 1"]]]
16	18	bad754a3["called",1798233423.580821,0,4294967329,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2"]]]
15	19	37d814d8["returned",1798233423.580899,0,4294967331,"0:5/801bb6a0f292.0",2]
14	19	c24af585["returned",1798233423.580945,0,4294967331,"0:5/801bb6a0f292.0",2]
12	22	2a7e5357["returned",1798233423.580977,0,4294967336,"0:5/196f27882e91.0/0:0",1]
12	23	0aaa563e["time",1798233423.582882,1798233423.581977,4294967337,"0:5/196f27882e91.0",null,[["0:5/196f27882e91.0/0:1","task","gate","xoxzlKS9bdM","'nested workflow', 'waiting task'"]]]
18	15	ad11008e["raised",1798233423.583118,0,4294967324,"0:3",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/.venv/lib/python3.11/site-packages/outcome/_impl.py\\", line 213, in unwrap\\n    raise captured_error\\n  File \\"/srv/tercet/tests/released/programs.py\\", line 77, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","7ubp2NFfFwg","None"]]]
13	22	d00d4ac9["returned",1798233423.586974,0,4294967336,"0:5/2d79a47e554e.0/0:0",1]
17	17	2237b142["returned",1798233423.587189,0,4294967327,"0:4",null,[["0:5","task","outer","3HaZxR0GZaM","'message'"]]]
16	19	31ef2cbb["returned",1798233423.591017,0,4294967331,"0:5/801bb6a0f292.0",2]
15	20	80e63f26["called",1798233423.591127,0,4294967332,"0:5/52833b3cc570.0",null,[["0:5/52833b3cc570.0","workflow","inner","hFJcNaxSzFc","'sleep'"]]]
15	21	246eb637["started",1798233423.591258,0,4294967334,"0:5/52833b3cc570.0","4b336cb92d14a87d",[["0:5/52833b3cc570.0/0:0","task","once","2jxqc8T8LvA","'inner', 1"]]]
14	20	12c2c079["called",1798233423.591473,0,4294967332,"0:5/04dd2af97591.0",null,[["0:5/04dd2af97591.0","workflow","inner","NhrT57qz2Es","'retry'"]]]
14	21	e2952cc3["started",1798233423.591561,0,4294967334,"0:5/04dd2af97591.0","8a3b909d79a1c011",[["0:5/04dd2af97591.0/0:0","task","once","2jxqc8T8LvA","'inner', 1"]]]
12	24	13d3935b["returned",1798233423.591722,0,4294967339,"0:5/196f27882e91.0/0:1",null]
12	25	bc474eec["returned",1798233423.591823,0,4294967340,"0:5/196f27882e91.0",1]
18	16	82db3c8f["attempt_started",1798233423.591864,0,4294967326,"0:4",null]
13	23	76063cf9["time",1798233423.591902,1798233423.5879738,4294967337,"0:5/2d79a47e554e.0",null,[["0:5/2d79a47e554e.0/0:1","task","gate","jZuQpNIGG1U","'nested workflow', 'child'"]]]
17	18	6fa46b76["called",1798233423.596774,0,4294967329,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2"]]]
13	24	7e494fda["returned",1798233423.598535,0,4294967339,"0:5/2d79a47e554e.0/0:1",null]
13	25	02fefb2c["returned",1798233423.5987,0,4294967340,"0:5/2d79a47e554e.0",1]
18	17	84e31c96["returned",1798233423.598748,0,4294967327,"0:4",null,[["0:5","task","outer","7ubp2NFfFwg","None"]]]
12	26	e34344ce["called",1798233423.598874,0,4294967341,"0:5/406c0bbfc67d.0",null,[["0:5/406c0bbfc67d.0","wait","numbers","",""]]]
14	22	dcb1e9e2["returned",1798233423.598971,0,4294967336,"0:5/04dd2af97591.0/0:0",1]
14	23	e21bc380["time",1798233423.609622,1798233423.5999708,4294967337,"0:5/04dd2af97591.0",null,[["0:5/04dd2af97591.0/0:1","task","gate","BHKedgm7ugw","'nested workflow', 'retry'"]]]
15	22	aacc18ed["returned",1798233423.599114,0,4294967336,"0:5/52833b3cc570.0/0:0",1]
15	23	7a26ace6["time",1798233423.609997,1798233423.6001139,4294967337,"0:5/52833b3cc570.0",null,[["0:5/52833b3cc570.0/0:1","task","gate","XrPQHw_yl20","'nested workflow', 'sleep'"]]]
16	20	eebdd296["called",1798233423.599241,0,4294967332,"0:5/c3fb5f37d4de.0",null,[["0:5/c3fb5f37d4de.0","workflow","inner","KHG6H9cUSSs","'question'"]]]
16	21	abd5192f["started",1798233423.599346,0,4294967334,"0:5/c3fb5f37d4de.0","6111ce1e51749956",[["0:5/c3fb5f37d4de.0/0:0","task","once","2jxqc8T8LvA","'inner', 1"]]]
17	19	4e992d3d["returned",1798233423.615442,0,4294967331,"0:5/801bb6a0f292.0",2]
16	22	f82d66ab["returned",1798233423.620787,0,4294967336,"0:5/c3fb5f37d4de.0/0:0",1]
16	23	c11cb8c8["time",1798233423.622613,1798233423.6217868,4294967337,"0:5/c3fb5f37d4de.0",null,[["0:5/c3fb5f37d4de.0/0:1","task","gate","Uj0P6FdSlNU","'nested workflow', 'question'"]]]
15	24	b36b7c94["returned",1798233423.62112,0,4294967339,"0:5/52833b3cc570.0/0:1",null]
15	25	88aec1d5["returned",1798233423.621254,0,4294967340,"0:5/52833b3cc570.0",1]
14	24	414b533c["returned",1798233423.621304,0,4294967339,"0:5/04dd2af97591.0/0:1",null]
14	25	9a1eea18["returned",1798233423.621399,0,4294967340,"0:5/04dd2af97591.0",1]
18	18	19d07a33["called",1798233423.621467,0,4294967329,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2"]]]
13	26	e0b9a1e7["returned",1798233423.621527,0,4294967341,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
13	27	e33b66a0["received",1798233423.621882,0,4294967344,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
13	28	76c099a8["sent",1798233423.622028,0,4294967345,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8",""]]]
13	29	489e1c09["closed",1798233423.622383,0,4294967347,"","pipe"]
17	20	24b89174["called",1798233423.624515,0,4294967332,"0:5/1633e5bbb0fc.0",null,[["0:5/1633e5bbb0fc.0","workflow","inner","3HaZxR0GZaM","'message'"]]]
17	21	e35f2aa7["started",1798233423.624652,0,4294967334,"0:5/1633e5bbb0fc.0","74de3ca659a3e580",[["0:5/1633e5bbb0fc.0/0:0","task","once","2jxqc8T8LvA","'inner', 1"]]]
18	19	820bdb27["returned",1798233423.628843,0,4294967331,"0:5/801bb6a0f292.0",2]
14	26	2b0e88c5["returned",1798233423.628906,0,4294967341,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
14	27	afef1361["received",1798233423.629222,0,4294967344,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
14	28	2d70ed65["sent",1798233423.629348,0,4294967345,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8",""]]]
14	29	ae71d39a["closed",1798233423.62964,0,4294967347,"","pipe"]
15	26	d648cd5c["returned",1798233423.629735,0,4294967341,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
15	27	19f809ac["received",1798233423.630812,0,4294967344,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
15	28	86ecb345["sent",1798233423.630927,0,4294967345,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8",""]]]
15	29	f45ff488["closed",1798233423.631183,0,4294967347,"","pipe"]
16	24	6a36c485["returned",1798233423.634842,0,4294967339,"0:5/c3fb5f37d4de.0/0:1",null]
16	25	11ae3669["returned",1798233423.634987,0,4294967340,"0:5/c3fb5f37d4de.0",1]
13	30	04c22e99["time",1798233423.635445,1798233423.632028,4294967348,"",null]
13	31	e480f543["withdrawn",1798233423.636069,0,4294967349,"0:6",null,[["0:7","spawn","child","2PJhuV0Osjk","'child'"]]]
17	22	be765372["returned",1798233423.636346,0,4294967336,"0:5/1633e5bbb0fc.0/0:0",1]
17	23	823563f8["time",1798233423.642348,1798233423.637346,4294967337,"0:5/1633e5bbb0fc.0",null,[["0:5/1633e5bbb0fc.0/0:1","task","gate","jexUwDoPYNA","'nested workflow', 'message'"]]]
14	30	c4ffc260["time",1798233423.642586,1798233423.639348,4294967348,"",null]
15	30	54bda780["time",1798233423.642703,1798233423.640927,4294967348,"",null]
18	20	13470f12["called",1798233423.643265,0,4294967332,"0:5/4824216b1b6e.0",null,[["0:5/4824216b1b6e.0","workflow","inner","7ubp2NFfFwg","None"]]]
18	21	933eb317["started",1798233423.643384,0,4294967334,"0:5/4824216b1b6e.0","56ef0ab56bcd9182",[["0:5/4824216b1b6e.0/0:0","task","once","2jxqc8T8LvA","'inner', 1"]]]
16	26	193aeb2b["returned",1798233423.643551,0,4294967341,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
16	27	d59e442f["received",1798233423.644145,0,4294967344,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
16	28	84ce5170["sent",1798233423.644258,0,4294967345,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8",""]]]
16	29	5a856a0a["closed",1798233423.64453,0,4294967347,"","pipe"]
14	31	fdc16109["withdrawn",1798233423.644808,0,4294967349,"0:6",null,[["0:7","spawn","child","NhrT57qz2Es","'retry'"]]]
15	31	18000ebd["withdrawn",1798233423.64499,0,4294967349,"0:6",null,[["0:7","spawn","child","hFJcNaxSzFc","'sleep'"]]]
19	0	cdf2e6fc["created",1798233423.651787,0,1,"",[[1,1,1],"child",[["child"],{}],"71ded47ffa0deac5","sync",{},{}]]
17	24	35462836["returned",1798233423.651933,0,4294967339,"0:5/1633e5bbb0fc.0/0:1",null]
17	25	a67fbde3["returned",1798233423.652043,0,4294967340,"0:5/1633e5bbb0fc.0",1]
16	30	3a98068e["time",1798233423.655057,1798233423.654258,4294967348,"",null]
20	0	00483a6c["created",1798233423.657211,0,1,"",[[1,1,1],"child",[["sleep"],{}],"30adeea71ae6fcd2","sync",{},{}]]
21	0	6dc78ebc["created",1798233423.657313,0,1,"",[[1,1,1],"child",[["retry"],{}],"e359b768766d7235","sync",{},{}]]
18	22	832419fa["returned",1798233423.657449,0,4294967336,"0:5/4824216b1b6e.0/0:0",1]
18	23	e3b89b1f["time",1798233423.660504,1798233423.658449,4294967337,"0:5/4824216b1b6e.0",null,[["0:5/4824216b1b6e.0/0:1","task","gate","eecpp5waGDU","'nested workflow', None"]]]
16	31	50dd01b2["withdrawn",1798233423.657761,0,4294967349,"0:6",null,[["0:7","spawn","child","KHG6H9cUSSs","'question'"]]]
23	0	5767a2ee["created",1798233423.697258,0,1,"",[[1,1,1],"child",[["message"],{}],"80a759d2704aa98a","sync",{},{}]]
18	30	bb96414a["time",1798233423.697578,1798233423.69743,4294967348,"",null]
18	31	0fc7fbe4["withdrawn",1798233423.697702,0,4294967349,"0:6",null,[["0:7","spawn","child","7ubp2NFfFwg","None"]]]
21	1	c1faf04a["started",1798233423.712444,1798233423.657313,4294967297,"",null,[["0:0","task","gate","_DfRt1MJA8Q","'child', 'retry'"]]]
20	1	48283d76["started",1798233423.712887,1798233423.657211,4294967297,"",null,[["0:0","task","gate","8XnD-23MCjI","'child', 'sleep'"]]]
22	1	e7673779["started",1798233423.714095,0,4294967297,"",null,[["0:0","task","gate","7QWlW4dTKrE","'child', 'question'"]]]
24	0	fb8c5de5["created",1798233423.722609,0,1,"",[[1,1,1],"child",[[null],{}],"f15775c4e8c2b675","sync",{},{}]]
17	32	8d448d7f["spawned",1798233423.722822,0,4294967351,"0:7",["message.2faeb355fc27",false],[["0:8","wait","child","",""]]]
21	2	aec44e5f["returned",1798233423.731458,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4"]]]
20	2	057ae9c2["returned",1798233423.731649,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4"]]]
22	2	02c7d2ad["returned",1798233423.731776,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4"]]]
18	32	c9a4cd2d["spawned",1798233423.735702,0,4294967351,"0:7",["finished.5a07dc6e5ecd",false],[["0:8","wait","child","",""]]]
24	1	8480239a["started",1798233423.744578,0,4294967297,"",null,[["0:0","task","gate","-Fnb1kI0B7Q","'child', None"]]]
18	28	14839acd["sent",1798233423.68743,0,4294967345,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8",""]]]
18	29	e110c98b["closed",1798233423.687733,0,4294967347,"","pipe"]
21	3	1ff4d57f["returned",1798233423.752383,0,4294967301,"0:1",4]
21	4	108d1390["completed",1798233423.752588,0,4294967302,"",4]
20	3	7becc84c["returned",1798233423.752653,0,4294967301,"0:1",4]
20	4	27259177["completed",1798233423.752786,0,4294967302,"",4]
22	3	b8f0db78["returned",1798233423.752815,0,4294967301,"0:1",4]
22	4	010231ef["completed",1798233423.752897,0,4294967302,"",4]
24	2	bcdfb0fa["returned",1798233423.761187,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4"]]]
14	33	b284415d["child_ended",1798233423.772992,1798233423.752588,4294967353,"",["retry.f8f409c4d231","completed",4]]
14	34	4d6914af["received",1798233423.773098,0,4294967354,"0:8",[[true],{}],[["0:9","task","slow_to_retry","wyKPjPgRyq8",""]]]
23	1	1c35188e["started",1798233423.774251,1798233423.697258,4294967297,"",null,[["0:0","task","gate","6LFZddenMwI","'child', 'message'"]]]
24	3	3c7e0678["returned",1798233423.776492,0,4294967301,"0:1",4]
24	4	f5eb45f9["completed",1798233423.776643,0,4294967302,"",4]
14	35	95492ba3["attempt_failed",1798233423.782792,0,4294967356,"0:9",[1,1798240623.782489,{"~error":{"class":"tests.released.programs:Refused","args":["refused with 0"],"state":{"code":0},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 83, in slow_to_retry\\n    raise Refused(code=0)"}},"0:9"]]
23	2	cbcf7e98["returned",1798233423.78292,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4"]]]
16	33	c9d96fce["child_ended",1798233423.789515,1798233423.752897,4294967353,"",["question.35451b35d54b","completed",4]]
16	34	03731b64["received",1798233423.789601,0,4294967354,"0:8",[[true],{}],[["0:9","ask","","xe3t4zP6xeY","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342..."]]]
15	33	10e429aa["child_ended",1798233423.801752,1798233423.752786,4294967353,"",["sleep.9bfd1b5c57f6","completed",4]]
15	34	de19a7c5["received",1798233423.801831,0,4294967354,"0:8",[[true],{}]]
18	33	d62c08d7["child_ended",1798233423.802137,1798233423.776643,4294967353,"",["finished.5a07dc6e5ecd","completed",4]]
18	34	89748dc1["received",1798233423.802166,0,4294967354,"0:8",[[true],{}]]
18	35	3cbcb263["completed",1798233423.802474,0,4294967355,"",[-1,[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],true,2,false,3,"handed over",4]]
23	3	f10c763e["returned",1798233423.812957,0,4294967301,"0:1",4]
23	4	22658f52["completed",1798233423.813173,0,4294967302,"",4]
17	33	3b2246f5["child_ended",1798233423.860912,1798233423.813173,4294967353,"",["message.2faeb355fc27","completed",4]]
17	34	01f59811["received",1798233423.860984,0,4294967354,"0:8",[[true],{}],[["0:9","wait","2 on late","",""],["0.9:0","wait","$calls","",""]]]
17	35	cecd9639["received",1798233423.879347,0,4294967357,"0.9:0",[[[["a8047c910e3e42c96c520266","add","[[\\"item\\"],{}]"]]],{}],[["0.9:1","wait","$calls","",""],["0.10:0","task","once","jqMfnctpj3U","'update', 'item'"]]]
17	36	59897774["returned",1798233423.89309,0,4294967360,"0.10:0","item",[["0.10:1","reply","a8047c910e3e42c96c520266","",""]]]
17	37	5a44773c["returned",1798233423.893323,0,4294967362,"0.10:1",null]
17	38	3f5784e2["rejected",1798233423.978548,0,4294967363,"",["late","of the wrong type","expected int, found str 'of the wrong type'",null]]
25	0	d881a112["created",1798233423.991835,0,1,"",[[1,1,1],"fragile",[[],{}],"01431fff408e4e99","sync",{},{}]]
17	39	3f3a9191["rejected",1798233423.999064,0,4294967364,"",["late","also wrong","expected int, found str 'also wrong'",null]]
25	1	76c772de["started",1798233424.012507,0,4294967297,"",null,[["0:0","task","once","q3DoN9Me8KQ","'before'"]]]
25	2	2e171278["returned",1798233424.016636,0,4294967299,"0:0",null,[["0:1","task","fails_while_recording","wyKPjPgRyq8",""]]]
25	3	866d6334["raised",1798233424.021757,0,4294967301,"0:1",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 193, in fails_while_recording\\n    raise Refused(code=500)"}}]
25	4	9892b5bc["failed",1798233424.022047,0,4294967302,"",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 193, in fails_while_recording\\n    raise Refused(code=500)"}}]
25	5	8c194fcc["retried",1798233424.0371833,0,8589934594,"",{"void":[3,4],"carry":[],"failed":[["0:1","0:1"]]}]
25	6	e79661f9["raised",1798233424.060809,0,17179869186,"0:1",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 193, in fails_while_recording\\n    raise Refused(code=500)"}}]
25	7	b4171ccd["failed",1798233424.061163,0,17179869187,"",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 193, in fails_while_recording\\n    raise Refused(code=500)"}}]
27	0	8c137486["created",1798233424.111188,0,1,"",[[1,1,1],"spinning",[[],{}],"546b5ba8f95fa803","sync",{},{}]]
28	0	fe6be760["created",1798233424.195745,0,1,"",[[1,1,1],"tidy",[["cancelled"],{}],"269028bf3e2e7d48","sync",{},{}]]
29	2	08e3a0c2["cancel_requested",1798233424.282331,0,4294967298,"",null,[["0:0","task","gate","KWg27XUgdBs","'clean-up', 'clean-up'"]]]
30	0	924c1f73["created",1798233424.284278,0,1,"",[[1,1,1],"fragile",[[],{}],"90c8c66c54385488","sync",{},{}]]
26	1	76c772de["started",1798233424.012507,0,4294967297,"",null,[["0:0","task","once","q3DoN9Me8KQ","'before'"]]]
26	2	2e171278["returned",1798233424.016636,0,4294967299,"0:0",null,[["0:1","task","fails_while_recording","wyKPjPgRyq8",""]]]
26	3	237ecf90["forked",1798233424.0713573,0,25769803778,"",{"void":[2],"carry":[2],"failed":[],"seed":"0f9b90dc10bd7b89","source":"failed"}]
26	4	4fbb60f9["returned",1798233424.090925,1798233424.016636,30064771073,"0:0",null,[["0:1","task","fails_while_recording","wyKPjPgRyq8",""]]]
26	5	fdbaf180["raised",1798233424.100492,0,30064771075,"0:1",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 193, in fails_while_recording\\n    raise Refused(code=500)"}}]
26	6	e3bcc693["failed",1798233424.100881,0,30064771076,"",{"~error":{"class":"tests.released.programs:Refused","args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 193, in fails_while_recording\\n    raise Refused(code=500)"}}]
27	1	4b2e2093["started",1798233424.114125,0,4294967297,"",null,[["0:0","task","once","q3DoN9Me8KQ","'before'"]]]
27	2	b2a5593b["returned",1798233424.121857,0,4294967299,"0:0",null]
27	3	814872f5["held",1798233424.168493,0,4294967300,"",{"void":[2],"carry":[2],"failed":[]}]
28	1	a74c028c["started",1798233424.222369,0,4294967297,"",null]
28	2	1cf89cdc["cancel_requested",1798233424.23674,0,4294967298,"",null,[["0:0","task","gate","KLkISdatxSc","'clean-up', 'cancelled'"]]]
29	0	6979584b["created",1798233424.239032,0,1,"",[[1,1,1],"tidy",[["clean-up"],{}],"ab80ae72c34a388c","sync",{},{}]]
28	3	1212c78f["returned",1798233424.246066,0,4294967300,"0:0",null]
28	4	6f9f4e01["cancelled",1798233424.246274,0,4294967301,"",null]
29	1	5c9f5fb0["started",1798233424.267224,0,4294967297,"",null]
\.


--
-- Data for Name: messages; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.messages (run, number, text) FROM stdin;
17	5	{"kind":"message","at":1798233423.9841738,"channel":"late","value":1}
\.


--
-- Data for Name: receipts; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.receipts (writer, number, result, expires) FROM stdin;
6feb3904eb534519b42f38858be48994	10	{"work": false, "freed": false, "refusals": {}}	2026-12-26 22:00:00+00
f9168fff2349424386156ba02a8b6cb6	94	{"work": true, "freed": false, "refusals": {}}	2026-12-26 22:00:00+00
ad9243a796f942a58c2b969d2c4cb21c	40	{"work": false, "freed": false, "refusals": {}}	2026-12-26 22:00:00+00
267e8be7cb2c4ce59a7a2c7b1d784478	40	{"work": false, "freed": false, "refusals": {}}	2026-12-26 22:00:00+00
\.


--
-- Data for Name: runs; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.runs (id, n, lane, workflow, "group", fingerprint, created, updated, key, parent, status, wake_at, owner, epoch, crashes, mail, seen, detail, unread, live, blocked, due_at) FROM stdin;
c097568f3c97f8efccd2	1	["default","independent","independent"]	independent	thread:independent done	fWABtMDzoJQ	1798233421.48399	1798233421.8268933	thread:independent done	\N	completed	\N	\N	4	0	2	2		0	f	t	\N
1eda27233ea45398d850	2	["default","independent","independent"]	independent	thread:independent done	vFVGxtsOa30	1798233421.868128	1798233421.8936079	thread:independent done	\N	completed	\N	\N	2	0	0	0		0	f	t	\N
2c4e53ade75ce34be66b	3	["default","independent","independent"]	independent	thread:independent paused	8Wv9jDDwOYQ	1798233421.928268	1798233422.012005	thread:independent paused	\N	completed	\N	\N	2	0	0	0		0	f	t	\N
2024cc95cf295df4e761	4	["default","independent","independent"]	independent	thread:independent paused	h5JsiHNi7xc	1798233422.041372	1798233422.1291473	thread:independent paused	\N	waiting	\N	\N	2	0	0	0	{"waits":["__graph__","an answer to 00000008b4ae263774db48b5b4cc57f4"],"questions":{"00000008b4ae263774db48b5b4cc57f4":["approve?",null]}}	0	t	f	\N
d15c1070efe160818b20	5	["default","superstep","superstep"]	superstep	thread:superstep done	fWABtMDzoJQ	1798233422.177533	1798233422.491964	thread:superstep done	\N	completed	\N	\N	4	0	2	2		0	f	t	\N
157c86c7d0c7dd1e83b7	6	["default","superstep","superstep"]	superstep	thread:superstep done	doU68k6hRMc	1798233422.544401	1798233422.5944734	thread:superstep done	\N	completed	\N	\N	2	0	0	0		0	f	t	\N
8ec0478517b76d592c17	7	["default","superstep","superstep"]	superstep	thread:superstep paused	8Wv9jDDwOYQ	1798233422.629829	1798233422.7654707	thread:superstep paused	\N	completed	\N	\N	2	0	0	0		0	f	t	\N
60f693e9e321ef55cbc5	8	["default","superstep","superstep"]	superstep	thread:superstep paused	psDTPa6fZQ0	1798233422.835752	1798233422.9803865	thread:superstep paused	\N	waiting	\N	\N	2	0	0	0	{"waits":["__graph__","an answer to 0000000827e2fd9907267a9cd949598c"],"questions":{"0000000827e2fd9907267a9cd949598c":["approve?",null]}}	0	t	f	\N
task	9	["default","tour","tour"]	tour	task	JsnxjwUValc	1798233423.038425	1798233423.1181865	\N	\N	running	1798233423.038425	a6ead99193472777	1	0	0	0	{"start":4}	0	t	f	\N
at most once	10	["default","tour","tour"]	tour	at most once	jZiS98z-a8A	1798233423.085867	1798233423.141992	\N	\N	running	1798233423.085867	a6ead99193472777	1	0	0	0	{"start":4}	0	t	f	\N
nested workflow	11	["default","tour","tour"]	tour	nested workflow	bhoVlbqpyms	1798233423.118404	1798233423.5663927	\N	\N	running	1798233423.118404	a6ead99193472777	1	0	0	0	{"start":4}	0	t	f	\N
child.b231fa06fa24	19	["default","child","tour"]	child	child	2PJhuV0Osjk	1798233423.651787	1798233423.6864522	\N	child	running	1798233423.651787	a6ead99193472777	1	0	0	0		0	t	f	\N
retry.f8f409c4d231	21	["default","child","tour"]	child	retry	NhrT57qz2Es	1798233423.657313	1798233423.752629	\N	retry	completed	\N	\N	2	0	0	0		0	f	f	\N
child	13	["default","tour","tour"]	tour	child	2PJhuV0Osjk	1798233423.220284	1798233423.879247	\N	\N	waiting	\N	\N	2	0	0	0	{"start":4,"waits":["child"],"closed":["pipe"]}	0	t	f	\N
message.2faeb355fc27	23	["default","child","tour"]	child	message	3HaZxR0GZaM	1798233423.697258	1798233423.8131955	\N	message	completed	\N	\N	2	0	0	0		0	f	f	\N
sleep.9bfd1b5c57f6	20	["default","child","tour"]	child	sleep	hFJcNaxSzFc	1798233423.657211	1798233423.7528045	\N	sleep	completed	\N	\N	2	0	0	0		0	f	f	\N
waiting task	12	["default","tour","tour"]	tour	waiting task	R9Fq7TqB9No	1798233423.176994	1798233423.8135004	\N	\N	waiting	\N	\N	2	0	0	0	{"start":4,"waits":["numbers"]}	0	t	f	\N
retry	14	["default","tour","tour"]	tour	retry	NhrT57qz2Es	1798233423.26976	1798233423.9904552	\N	\N	waiting	1798240623.782489	\N	2	0	1	1	{"start":4,"waits":["a retry of slow_to_retry"],"until":1798240623.782489,"closed":["pipe"]}	0	t	f	1798240623.782489
finished.5a07dc6e5ecd	24	["default","child","tour"]	child	finished	7ubp2NFfFwg	1798233423.722609	1798233423.7766933	\N	finished	completed	\N	\N	2	0	0	0		0	f	f	\N
message	17	["default","tour","tour"]	tour	message	3HaZxR0GZaM	1798233423.378999	1798233424.1053693	\N	\N	waiting	\N	\N	2	0	5	5	{"start":4,"waits":["2 on late"],"closed":["pipe"]}	1	t	f	\N
finished	18	["default","tour","tour"]	tour	finished	7ubp2NFfFwg	1798233423.415554	1798233423.8123972	\N	\N	completed	\N	\N	2	0	1	1	{"start":4}	0	f	f	\N
sleep	15	["default","tour","tour"]	tour	sleep	hFJcNaxSzFc	1798233423.303594	1798233423.8841708	\N	\N	waiting	1800825423.801831	\N	2	0	1	1	{"start":4,"waits":[],"until":1800825423.801831,"closed":["pipe"]}	0	t	f	1800825423.801831
question	16	["default","tour","tour"]	tour	question	KHG6H9cUSSs	1798233423.343115	1798233423.8937852	\N	\N	waiting	\N	\N	2	0	1	1	{"start":4,"waits":["an answer to ff6c2fd05e06"],"questions":{"ff6c2fd05e06":[[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],"bool"]},"closed":["pipe"]}	0	t	f	\N
question.35451b35d54b	22	["default","child","tour"]	child	question	KHG6H9cUSSs	1798233423.671221	1798233423.7529123	\N	question	completed	\N	\N	2	0	0	0		0	f	f	\N
failed	25	["default","fragile","fragile"]	fragile	failed	wyKPjPgRyq8	1798233423.991835	1798233424.0612054	\N	\N	failed	\N	\N	5	0	0	0		0	f	f	\N
forked	26	["default","fragile","fragile"]	fragile	forked	wyKPjPgRyq8	1798233424.0713573	1798233424.10093	\N	\N	failed	\N	\N	8	0	0	0		0	f	f	\N
held	27	["default","spinning","spinning"]	spinning	held	wyKPjPgRyq8	1798233424.111188	1798233424.177717	\N	\N	held	\N	\N	2	0	0	0	{"error":{"~error":{"class":"tercet._errors:LimitExceeded","args":["Run 'held' made 5000 task switches without waiting for anything durable (limits.switches), at /srv/tercet/tests/released/programs.py:207, in spinning: await trio.sleep(0)\\nA loop that polls should use `tercet.wait_until` or a longer sleep."],"traceback":"  File \\"/srv/tercet/src/tercet/_machine/machine.py\\", line 334, in _settle\\n    raise LimitExceeded("}}}	0	t	f	\N
clean-up	29	["default","tidy","tidy"]	tidy	clean-up	5pk8GDJNN1o	1798233424.239032	1798233424.2827728	tidy	\N	running	1798233424.239032	a6ead99193472777	1	0	1	0		0	t	f	\N
pending	30	["default","fragile","fragile"]	fragile	pending	wyKPjPgRyq8	1798233424.284278	1798233424.284278	tidy	\N	pending	1798233424.284278	\N	0	0	0	0		0	t	t	\N
cancelled	28	["default","tidy","tidy"]	tidy	cancelled	vB2JdEAZl4A	1798233424.195745	1798233424.24631	tidy	\N	cancelled	\N	\N	2	0	1	1		0	f	t	\N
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
a6ead99193472777	2026-12-25 21:17:19.258168+00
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

\unrestrict NHpjQih71Ogb7g8gJXawj6v5Z6Qa1f9MCzgKCdoahyBAAcZdZgPvNU1hsNSSHf8

