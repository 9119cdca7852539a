--
-- PostgreSQL database dump
--

\restrict CXXv2WuF0n6hAS82RVvXYdBIV4KUrJwuOvFQb37d9gOkffmwEGXbTqEiRBpwmda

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
-- Name: tercet_due; Type: TYPE; Schema: released; Owner: -
--

CREATE TYPE released.tercet_due AS (
	id text COLLATE pg_catalog."C",
	due_at double precision,
	n bigint
);


--
-- Name: tercet_filter; Type: TYPE; Schema: released; Owner: -
--

CREATE TYPE released.tercet_filter AS (
	test text,
	ranges text,
	source text,
	within text,
	number text,
	by_block boolean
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
                r.detail, 0, r.live, r.blocked, due_at(r), r.priority, r.attributes, r.terms,
                r.fair_key
            ) ON CONFLICT (id) DO NOTHING RETURNING * INTO r;
            IF NOT FOUND THEN
                RETURN ('exists'::text, false, false);
            END IF;
            PERFORM tercet_recount(r.lane, r.status, 1);
            IF r.terms IS NOT NULL THEN
                INSERT INTO tercet_terms SELECT unnest(r.terms), r.n, r.id;
            END IF;
            done.work := done.work OR r.due_at IS NOT NULL;

        WHEN 'ExpectMail' THEN
            IF r.mail IS DISTINCT FROM (op->'mail')::bigint THEN
                done.refusal := 'changed';
            END IF;

        WHEN 'Update' THEN
            IF r.status <> op->>'status' THEN
                PERFORM tercet_recount(r.lane, r.status, -1), tercet_recount(r.lane, op->>'status', 1);
            END IF;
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

        WHEN 'Take' THEN
            r.owner := op->>'owner';
            r.epoch := r.epoch + 1;
            PERFORM save(r);
            r := NULL;

        WHEN 'Move' THEN
            PERFORM tercet_recount(r.lane, r.status, -1), tercet_recount(op->>'lane', r.status, 1);
            UPDATE runs SET lane = op->>'lane' WHERE id = r.id RETURNING * INTO r;
            done.work := done.work OR r.due_at IS NOT NULL;

        WHEN 'SetAttributes' THEN
            DELETE FROM tercet_terms WHERE term = ANY (r.terms) AND run = r.n;
            UPDATE runs SET attributes = op->>'attributes', terms = texts(op->'terms')::uuid[]
            WHERE id = r.id RETURNING * INTO r;
            INSERT INTO tercet_terms SELECT unnest(r.terms), r.n, r.id;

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

        WHEN 'Remember' THEN
            INSERT INTO dedupes SELECT r.n, jsonb_array_elements_text(op->'ids')
            ON CONFLICT DO NOTHING;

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
    due_at double precision,
    priority integer DEFAULT 0 NOT NULL,
    attributes text,
    terms uuid[],
    fair_key text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C"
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
            PERFORM tercet_recount(r.lane, 'running', -1), tercet_recount(r.lane, 'pending', 1);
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
        DELETE FROM tercet_staged WHERE batch = (SELECT batch FROM tercet_staged
            WHERE expires < now() LIMIT 1 FOR UPDATE SKIP LOCKED);
    END IF;
    IF (a->'number')::bigint % 200 = 1 THEN
        PERFORM tercet_v2_end_stuck_listeners(a);
    END IF;
    RETURN true;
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
    AS $$
DECLARE
    bound bigint := coalesce(below, 9223372036854775807);
    filters tercet_filter[] := tercet_filters(a, bound);
    chosen integer := coalesce(tercet_narrowest(a, filters, bound, '{300, 10000}'), 1);
    most text := format('LIMIT %L', a->>'limit');
BEGIN
    RETURN QUERY EXECUTE format('SELECT * FROM (SELECT r.* FROM %s %s) r ORDER BY n DESC %s',
        tercet_through(filters, chosen, bound,
            format('ORDER BY %s DESC %s', (filters[chosen]).number, most)),
        CASE WHEN (filters[chosen]).by_block THEN most END, most);
END $$;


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
        INSERT INTO documents
        VALUES (op->>'name', op->>'text', (op->'first')::bigint, op->>'under')
        ON CONFLICT (name) DO UPDATE
            SET text = excluded.text, version = has + 1, run = excluded.run;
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
-- Name: tercet_apply_staged(text, integer, boolean); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_apply_staged(name text, parts integer, alone boolean) RETURNS released.outcome
    LANGUAGE plpgsql
    AS $$
DECLARE
    done outcome := (NULL, false, false);
    step outcome;
    part_ops jsonb;
BEGIN
    FOR i IN 1 .. parts LOOP
        -- `||` fetches the value once. Otherwise each look at an operation would fetch all of it.
        SELECT ops || '[]' INTO part_ops FROM tercet_staged WHERE batch = name AND part = i;
        IF NOT FOUND THEN
            RAISE 'a part of a large write was lost before the commit, so nothing was written';
        END IF;
        step := apply(part_ops, alone);
        IF step.refusal IS NOT NULL THEN
            RETURN step;
        END IF;
        done := (NULL, done.work OR step.work, done.freed OR step.freed);
    END LOOP;
    RETURN done;
END $$;


--
-- Name: tercet_filters(jsonb, bigint); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_filters(a jsonb, below bigint) RETURNS released.tercet_filter[]
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    statuses text[] := texts(a->'statuses');
    has_status text := format('status = ANY (%L)', statuses);
    -- Each block that has runs, newest first. A purge may leave long gaps.
    blocks text := format('(WITH RECURSIVE blocks (block) AS (VALUES (%L::bigint >> 10) UNION ALL
        SELECT (SELECT n >> 10 FROM runs WHERE n >> 10 < block ORDER BY n >> 10 DESC LIMIT 1)
        FROM blocks WHERE block IS NOT NULL) TABLE blocks)', below);
    filters tercet_filter[] := '{}';
    test text;
    terms jsonb;
BEGIN
    IF a ? 'key' THEN
        test := format('key = %L', a->>'key');
        filters := filters || (test,
            format('(SELECT DISTINCT is_live(s) FROM unnest(%L::text[]) s)', statuses),
            'runs', test || ' AND live = value', 'n', false)::tercet_filter;
    END IF;
    IF a ? 'parent' THEN
        test := format('parent = %L', a->>'parent');
        filters := filters || (test, '(VALUES (0))', 'runs', test, 'n', false)::tercet_filter;
    END IF;
    FOREACH test IN ARRAY array_remove(ARRAY[
        nullif(concat_ws(' AND ', 'created >= ' || quote_literal(a->>'since'),
            'created < ' || quote_literal(a->>'until')), ''),
        'id LIKE ' || quote_literal(regexp_replace(a->>'prefix', E'[%_\\\\]', E'\\\\\\&', 'g') || '%')
    ], NULL) LOOP
        filters := filters
            || (test, blocks, 'runs', 'n >> 10 = value AND ' || test, 'n', true)::tercet_filter;
    END LOOP;
    FOR terms IN SELECT jsonb_array_elements(a->'terms') LOOP
        -- The planner leaves the join out if nothing needs it.
        filters := filters || (format('terms && %L', texts(terms)),
            format('unnest(%L::uuid[])', texts(terms)),
            'tercet_terms LEFT JOIN runs ON id = run_id', 'term = value', 'run', false)::tercet_filter;
    END LOOP;
    IF a ? 'workflow' THEN
        filters := filters || (format('workflow = %L AND %s', a->>'workflow', has_status),
            format('unnest(%L::text[])', statuses), 'runs',
            format('status || '' '' || workflow = value || '' '' || %L', a->>'workflow'),
            'n', false)::tercet_filter;
    ELSIF cardinality(statuses) < 7 OR cardinality(filters) = 0 THEN
        filters := filters || (has_status, format('unnest(%L::text[])', statuses),
            'runs', 'status = value', 'n', false)::tercet_filter;
    END IF;
    RETURN filters;
END $$;


--
-- Name: tercet_levels(text); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_levels(only_group text) RETURNS TABLE(lane text, priority integer, status text, due_at double precision)
    LANGUAGE plpgsql STABLE
    AS $$
#variable_conflict use_variable
BEGIN
    lane := '';
    priority := 0;
    status := '';
    LOOP
        IF only_group IS NULL THEN
            SELECT r.lane, r.priority, r.status, r.due_at INTO lane, priority, status, due_at
            FROM runs r WHERE r.due_at IS NOT NULL AND r.live
                AND (r.lane, r.priority, r.status) > (lane, priority, status)
            ORDER BY r.lane, r.priority, r.status, r.due_at LIMIT 1;
        ELSE
            -- IS NOT DISTINCT FROM keeps the planner off the index of all the group's runs.
            SELECT r.lane, r.priority, r.status, r.due_at INTO lane, priority, status, due_at
            FROM runs r WHERE r.due_at IS NOT NULL
                AND (r.lane, r.priority, r.status) > (lane, priority, status)
                AND hashtextextended(r."group", 0) = hashtextextended(only_group, 0)
                AND r."group" IS NOT DISTINCT FROM only_group
            ORDER BY r.lane, r.priority, r.status, r.due_at LIMIT 1;
        END IF;
        EXIT WHEN NOT FOUND;
        RETURN NEXT;
    END LOOP;
END $$;


--
-- Name: tercet_lock_due(jsonb, double precision, bigint, text); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_lock_due(level jsonb, until double precision, most bigint, only_group text) RETURNS SETOF released.tercet_due
    LANGUAGE plpgsql
    AS $$
DECLARE
    its_lane text := level->>'lane';
    its_priority integer := level->>'priority';
    its_status text := level->>'status';
    its_key text := level->>'fair_key';
BEGIN
    IF its_key IS NOT NULL THEN
        RETURN QUERY SELECT id, due_at, n FROM runs WHERE due_at <= until AND NOT blocked
            AND (lane, priority, status) = (its_lane, its_priority, its_status)
            AND CASE epoch WHEN 0 THEN fair_key ELSE '' END = its_key
        ORDER BY due_at, n LIMIT (level->'most')::bigint FOR UPDATE SKIP LOCKED;
    ELSIF only_group IS NULL THEN
        RETURN QUERY SELECT id, due_at, n FROM runs WHERE due_at <= until AND live
            AND (lane, priority, status) = (its_lane, its_priority, its_status)
        ORDER BY due_at, n LIMIT most FOR UPDATE SKIP LOCKED;
    ELSE
        RETURN QUERY SELECT id, due_at, n FROM runs WHERE due_at <= until
            AND (lane, priority, status) = (its_lane, its_priority, its_status)
            AND hashtextextended("group", 0) = hashtextextended(only_group, 0)
            AND "group" IS NOT DISTINCT FROM only_group
        ORDER BY due_at, n LIMIT most FOR UPDATE SKIP LOCKED;
    END IF;
END $$;


--
-- Name: tercet_narrowest(jsonb, released.tercet_filter[], bigint, bigint[]); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_narrowest(a jsonb, filters released.tercet_filter[], below bigint, caps bigint[]) RETURNS integer
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    most bigint;
    size bigint;
    chosen integer;
BEGIN
    -- Runs are looked up by key all the time, and few have the same one.
    IF a ? 'key' OR cardinality(filters) = 1 THEN
        RETURN 1;
    END IF;
    FOREACH most IN ARRAY caps LOOP
        FOR i IN 1 .. cardinality(filters) LOOP
            EXECUTE format('SELECT count(*) FROM (SELECT FROM %s LIMIT %s) found',
                tercet_through(ARRAY[filters[i]], 1, below, 'OFFSET 0'), most) INTO size;
            IF size < most THEN
                most := size;
                chosen := i;
            END IF;
        END LOOP;
        EXIT WHEN chosen IS NOT NULL;
    END LOOP;
    RETURN chosen;
END $$;


--
-- Name: tercet_on_commit(); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_on_commit() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    PERFORM set_config('search_path', format('%I, pg_temp', TG_TABLE_SCHEMA), true);
    IF EXISTS (SELECT FROM tercet_joined WHERE n = NEW.n) THEN
        PERFORM tercet_v2_apply_joined();
    END IF;
    RETURN NULL;
END $$;


--
-- Name: tercet_outline(text); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_outline(name text) RETURNS jsonb
    LANGUAGE sql
    AS $$
    SELECT jsonb_build_array(jsonb_build_object('ops', ARRAY(
        SELECT DISTINCT jsonb_strip_nulls(jsonb_build_object(
            'run', op->'run', 'status', op->'status', 'worker', op->'worker',
            'key', coalesce(op->'key', op->'name', op->'row'->'key')))
        FROM tercet_staged, LATERAL (SELECT jsonb_array_elements(ops) AS op) listed
        WHERE batch = name)))
$$;


--
-- Name: tercet_page(text, bigint, bigint, jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_page(list text, run_n bigint, first bigint, a jsonb) RETURNS json[]
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    room bigint := a->>'size';
    most bigint := a->>'limit';
    items refcursor;
    item record;
    page json[] := '{}';
BEGIN
    IF first IS NULL THEN
        RETURN page;
    ELSIF list = 'entries' THEN
        OPEN items FOR SELECT number, text FROM entries
            WHERE run = run_n AND number >= first ORDER BY number LIMIT most;
    ELSIF list = 'emits' THEN
        OPEN items FOR SELECT number, text FROM emits
            WHERE run = run_n AND number >= first ORDER BY number LIMIT most;
    ELSE
        OPEN items FOR SELECT number, text FROM messages
            WHERE run = run_n AND number >= first ORDER BY number LIMIT most;
    END IF;
    WHILE room > 0 LOOP
        FETCH items INTO item;
        EXIT WHEN NOT FOUND;
        page := page || json_build_array(item.number, item.text);
        room := room - octet_length(item.text);
    END LOOP;
    CLOSE items;
    RETURN page;
END $$;


--
-- Name: tercet_recount(text, text, bigint); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_recount(of_lane text, of_status text, more bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    newest bigint;
BEGIN
    INSERT INTO tercet_counts VALUES (DEFAULT, of_lane, of_status, more) RETURNING n INTO newest;
    -- An application's own transaction may be stricter, and would fail on rows that others deleted.
    IF newest % 1000 = 0 AND current_setting('transaction_isolation') = 'read committed' THEN
        WITH gone AS (
            DELETE FROM tercet_counts WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM tercet_counts
                -- Not all each time: while vacuum is held back, the deleted ones are still there.
                WHERE n >= CASE WHEN newest % 100000 = 0 THEN 0 ELSE newest - 3000 END
                FOR UPDATE SKIP LOCKED))
            RETURNING *
        )
        INSERT INTO tercet_counts SELECT max(n), lane, status, sum(change) FROM gone
        GROUP BY lane, status HAVING sum(change) <> 0;
    END IF;
END $$;


--
-- Name: tercet_sign(jsonb, jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_sign(a jsonb, outcome jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE receipts SET result = outcome WHERE writer = a->>'writer';
END $$;


--
-- Name: tercet_size(released.runs); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_size(r released.runs) RETURNS integer
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT octet_length(r.detail) + coalesce(octet_length(r.attributes), 0)
$$;


--
-- Name: tercet_through(released.tercet_filter[], integer, bigint, text); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_through(filters released.tercet_filter[], chosen integer, below bigint, ending text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE
    AS $$
DECLARE
    f tercet_filter := filters[chosen];
    query text := format('%s AS ranges (value), LATERAL (SELECT runs.* FROM %s WHERE %s AND %s < %s',
        f.ranges, f.source, f.within, f.number, below);
BEGIN
    FOR i IN 1 .. cardinality(filters) LOOP
        CONTINUE WHEN i = chosen;
        query := format('%s AND (%s) IS TRUE', query, (filters[i]).test);
    END LOOP;
    RETURN format('%s %s) r', query, ending);
END $$;


--
-- Name: tercet_v2_answer(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_answer(a jsonb) RETURNS json
    LANGUAGE plpgsql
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
        notices := notices || (a->>'work');
    END IF;
    PERFORM pg_notify(current_schema(), (a->>'origin') || ' ' || notice) FROM unnest(notices) notice;
    IF outcome ? 'taken' THEN
        -- A repeated claim leaves out the runs that the worker has lost since.
        RETURN json_build_object(
            'rows', ARRAY(
                SELECT r FROM jsonb_array_elements(outcome->'taken') WITH ORDINALITY t (pair, place),
                    LATERAL (SELECT * FROM runs WHERE id = pair->>0 LIMIT 1) r
                WHERE r.epoch = (pair->1)::bigint AND r.owner = a->>'worker' ORDER BY place),
            'next_wake', (SELECT min(due_at) FROM tercet_levels(a->>'group') WHERE a->'lanes' ? lane)
        );
    END IF;
    RETURN outcome::json;
END $$;


--
-- Name: tercet_v2_apply_joined(); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_apply_joined() RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    alone boolean := lock_for(
        (SELECT jsonb_agg(batch) FROM tercet_joined WHERE xact = txid_current()));
    kept record;
    done outcome;
BEGIN
    FOR kept IN SELECT * FROM tercet_joined WHERE xact = txid_current() ORDER BY n LOOP
        done := apply(kept.batch->'ops', alone);
        -- A duplicate is a message that has been sent, which is all that was asked.
        IF done.refusal <> 'duplicate' THEN
            RAISE serialization_failure USING
                MESSAGE = 'tercet: ' || CASE done.refusal
                    WHEN 'exists' THEN 'another run has taken the id of one that this transaction starts'
                    WHEN 'ended' THEN 'a run that this transaction sends to has ended'
                    WHEN 'missing' THEN 'a run that this transaction sends to has been purged'
                    WHEN 'full' THEN 'a run that this transaction sends to has too many unread messages'
                    ELSE 'a run or a key that this transaction uses has changed'
                END || ', so nothing was committed',
                HINT = 'Try the transaction again.';
        END IF;
        PERFORM pg_notify(current_schema(), 'joined ' || notice)
        -- The last notice is the one that tells of work.
        FROM unnest(kept.notices[:cardinality(kept.notices) - (NOT done.work)::integer]) notice;
        DELETE FROM tercet_joined_names WHERE name = ANY (kept.names);
        DELETE FROM tercet_joined WHERE n = kept.n;
    END LOOP;
END $$;


--
-- Name: tercet_v2_count(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_count(a jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    bound bigint := 9223372036854775807;
    filters tercet_filter[] := tercet_filters(a, bound);
    -- For more runs than this, reading the table is quicker than looking each one up.
    most bigint := (SELECT greatest(reltuples / 16, 10000) FROM pg_class WHERE oid = 'runs'::regclass);
    chosen integer := tercet_narrowest(a, filters, bound, ARRAY[300, most]);
    total bigint;
BEGIN
    EXECUTE 'SELECT count(*) FROM ' || CASE
        WHEN chosen IS NOT NULL THEN tercet_through(filters, chosen, bound, 'OFFSET 0')
        ELSE (SELECT format('runs WHERE (%s) IS TRUE', string_agg(test, ' AND ')) FROM unnest(filters))
    END INTO total;
    RETURN json_build_object('count', total);
END $$;


--
-- Name: tercet_v2_counts(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_counts(a jsonb) RETURNS json
    LANGUAGE sql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
    SELECT coalesce(json_agg(counted), '[]') FROM (
        SELECT lane, status, sum(change) AS runs FROM tercet_counts
        GROUP BY lane, status HAVING sum(change) <> 0
    ) counted
$$;


--
-- Name: tercet_v2_documents(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_documents(a jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    prefix text := a->>'prefix';
    after text := a->>'after';
    room bigint := a->>'size';
    d record;
    page json[] := '{}';
BEGIN
    FOR d IN SELECT * FROM documents
        WHERE name >= coalesce(after, prefix) AND name IS DISTINCT FROM after ORDER BY name
    LOOP
        EXIT WHEN room <= 0 OR NOT starts_with(d.name, prefix);
        page := page || json_build_array(d.name, d.text, d.version, d.run);
        room := room - octet_length(d.text);
    END LOOP;
    RETURN json_build_object('documents', page);
END $$;


--
-- Name: tercet_v2_end_stuck_listeners(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_end_stuck_listeners(a jsonb) RETURNS json
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    PERFORM pg_terminate_backend(pid) FROM pg_stat_get_activity(NULL)
    WHERE starts_with(query, format('LISTEN "%s";', current_schema())) AND wait_event = 'ClientWrite'
        AND datid = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND state_change < now() - interval '4 seconds';
    RETURN '{}';
EXCEPTION WHEN insufficient_privilege THEN
    RETURN '{}';
END $$;


--
-- Name: tercet_v2_fair_keys(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_fair_keys(a jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    its_lane text := a->'level'->>'lane';
    its_priority integer := a->'level'->>'priority';
    its_status text := a->'level'->>'status';
    start text := a->>'start';
    first record;
    keys json[] := '{}';
BEGIN
    FOR i IN 1 .. (a->'limit')::integer LOOP
        SELECT CASE epoch WHEN 0 THEN fair_key ELSE '' END AS key, due_at INTO first FROM runs
        WHERE due_at IS NOT NULL AND NOT blocked
            AND (lane, priority, status) = (its_lane, its_priority, its_status)
            AND CASE epoch WHEN 0 THEN fair_key ELSE '' END >= start
        ORDER BY 1, 2 LIMIT 1;
        EXIT WHEN NOT FOUND;
        keys := keys || json_build_array(first.key, first.due_at);
        start := first.key || ' ';
    END LOOP;
    RETURN json_build_object('keys', keys);
END $$;


--
-- Name: tercet_v2_get(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_get(a jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    ids text[] := texts(a->'ids');
    room bigint := a->>'size';
    r runs;
    page json[] := '{}';
BEGIN
    FOR r IN SELECT * FROM runs WHERE id = ANY (ids) LOOP
        EXIT WHEN room <= 0;
        page := page || to_json(r);
        room := room - tercet_size(r);
    END LOOP;
    RETURN json_build_object('rows', page, 'cut', room <= 0);
END $$;


--
-- Name: tercet_v2_identity(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_identity(a jsonb) RETURNS json
    LANGUAGE sql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
    SELECT to_json(current_database() || ' ' || extract(epoch FROM pg_postmaster_start_time()))
$$;


--
-- Name: tercet_v2_join(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_join(a jsonb) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    PERFORM set_config('search_path', format('%I, pg_temp', a->>'schema'), true);
    RETURN tercet_v2_try(a);
END $$;


--
-- Name: tercet_v2_list(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_list(a jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    -- A list that was cut goes on from a number, since its last run may have been purged since.
    below bigint := coalesce((a->'below')::bigint, (SELECT n FROM runs WHERE id = a->>'after'));
    room bigint := a->>'size';
    r runs;
    page json[] := '{}';
BEGIN
    IF a ? 'after' AND below IS NULL THEN
        RETURN '{}';
    END IF;
    FOR r IN SELECT * FROM matching(a, below) LOOP
        page := page || to_json(r);
        room := room - tercet_size(r);
        EXIT WHEN room <= 0;
    END LOOP;
    RETURN json_build_object('rows', page, 'below', CASE WHEN room <= 0 THEN r.n END);
END $$;


--
-- Name: tercet_v2_message_ids(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_message_ids(a jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    after text := a->>'cursor';
    most integer := a->>'limit';
    ids text[] := ARRAY(
        SELECT dedupe FROM dedupes WHERE run = (SELECT n FROM runs WHERE id = a->>'run')
            AND dedupe >= coalesce(after, '') AND dedupe IS DISTINCT FROM after
        ORDER BY dedupe LIMIT most);
BEGIN
    RETURN json_build_object('ids', ids, 'cursor', ids[most]);
END $$;


--
-- Name: tercet_v2_oldest_pending(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_oldest_pending(a jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    RETURN json_build_object('row', (
        SELECT r FROM tercet_levels(NULL) level, LATERAL (
            SELECT * FROM runs WHERE due_at IS NOT NULL AND live
                AND (lane, priority, status) = (level.lane, level.priority, level.status)
            ORDER BY due_at, n LIMIT 1
        ) r WHERE level.status = 'pending' AND level.due_at <= (a->>'now')::float8
        ORDER BY r.due_at, r.n LIMIT 1));
END $$;


--
-- Name: tercet_v2_peek(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_peek(a jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    RETURN json_build_object(
        'levels', ARRAY(SELECT to_json(level) FROM tercet_levels(a->>'group') level),
        'dead', EXISTS (SELECT FROM workers WHERE id <> a->>'worker' AND expires < now())
    );
END $$;


--
-- Name: tercet_v2_purge(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_purge(a jsonb) RETURNS void
    LANGUAGE plpgsql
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
    r runs;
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
        -- Deleting a large journal takes seconds, so it is done before writers are shut out.
        ns := ARRAY(SELECT n FROM runs WHERE "group" = ANY (groups));
        DELETE FROM entries WHERE run = ANY (ns);
        DELETE FROM emits WHERE run = ANY (ns);
        PERFORM pass_gate(true);
        IF purgeable(groups, before) <> groups THEN
            -- This restores the journals, and the client tries again.
            RAISE serialization_failure USING MESSAGE = 'a run went on while it was being purged';
        END IF;
        PERFORM tercet_recount(lane, status, -count(*)) FROM runs WHERE "group" = ANY (groups)
        GROUP BY lane, status;
        FOR r IN SELECT * FROM runs WHERE "group" = ANY (groups) AND terms IS NOT NULL LOOP
            DELETE FROM tercet_terms WHERE term = ANY (r.terms) AND run = r.n;
        END LOOP;
        WITH gone AS (DELETE FROM runs WHERE "group" = ANY (groups) RETURNING id, n)
        SELECT array_agg(id), array_agg(n) INTO ids, ns FROM gone;
        DELETE FROM entries WHERE run = ANY (ns);
        DELETE FROM emits WHERE run = ANY (ns);
        DELETE FROM messages WHERE run = ANY (ns);
        DELETE FROM dedupes WHERE run = ANY (ns);
        DELETE FROM documents WHERE run = ANY (ids);
    END IF;
    PERFORM tercet_sign(a, jsonb_build_object('count', coalesce(cardinality(ids), 0), 'cursor', next));
END $$;


--
-- Name: tercet_v2_read(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_read(a jsonb) RETURNS json
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    r runs;
    first_entry bigint := a->>'entries';
BEGIN
    SELECT * INTO r FROM runs WHERE id = a->>'run';
    IF NOT FOUND THEN
        RETURN '{}';
    END IF;
    IF first_entry = -1 THEN
        SELECT number INTO first_entry FROM entries WHERE run = r.n ORDER BY number DESC LIMIT 1;
    END IF;
    RETURN json_build_object(
        'row', r,
        'entries', tercet_page('entries', r.n, first_entry, a),
        'emits', tercet_page('emits', r.n, (a->>'emits')::bigint, a),
        'messages', tercet_page('messages', r.n, (a->>'messages')::bigint, a),
        'first_seq', (SELECT number FROM entries WHERE run = r.n AND a ? 'kept'
            ORDER BY number LIMIT 1),
        'unread', ARRAY(SELECT number FROM messages WHERE run = r.n AND a ? 'kept')
    );
END $$;


--
-- Name: tercet_v2_reap(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_reap(a jsonb) RETURNS void
    LANGUAGE plpgsql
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
    PERFORM tercet_sign(a, jsonb_build_object('freed', freed));
END $$;


--
-- Name: tercet_v2_stage(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_stage(a jsonb) RETURNS json
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    INSERT INTO tercet_staged
    VALUES (a->>'staged', (a->'part')::integer, now() + interval '1 day', a->'ops')
    ON CONFLICT DO NOTHING;
    RETURN '{}';
END $$;


--
-- Name: tercet_v2_take(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_take(a jsonb) RETURNS void
    LANGUAGE plpgsql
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
    peers jsonb;
    ids text[] := '{}';
    taken jsonb;
BEGIN
    IF NOT is_new(a) THEN
        RETURN;
    END IF;
    PERFORM pass_gate(false);
    -- The levels that have due runs, in a list for each priority, from the highest.
    FOR peers IN SELECT jsonb_array_elements(a->'levels') LOOP
        ids := ids || ARRAY(SELECT r.id FROM jsonb_array_elements(peers) level,
            tercet_lock_due(level, until, most - cardinality(ids), only_group) r
            ORDER BY r.due_at, r.n LIMIT most - cardinality(ids));
        EXIT WHEN cardinality(ids) = most;
    END LOOP;
    -- The rows must fit in one reply. The runs that are left out stay due.
    ids := ARRAY(SELECT id FROM (
        SELECT id, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM unnest(ids) wanted,
            LATERAL (SELECT id, octet_length(detail) AS size FROM runs WHERE id = wanted LIMIT 1) r
    ) sized WHERE before < (a->'size')::bigint);
    WITH mine AS (
        UPDATE runs SET owner = a->>'worker', epoch = epoch + 1, due_at = NULL
        WHERE id = ANY (ids) RETURNING id, epoch, priority, wake_at, n
    )
    SELECT jsonb_agg(jsonb_build_array(id, epoch) ORDER BY priority DESC, wake_at, n)
    INTO taken FROM mine;
    IF taken IS NOT NULL THEN
        PERFORM renew(a->>'worker', (a->'seconds')::float8);
    END IF;
    PERFORM tercet_sign(a, jsonb_build_object('taken', coalesce(taken, '[]')));
END $$;


--
-- Name: tercet_v2_try(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_try(a jsonb) RETURNS json
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $_$
DECLARE
    written text[] := texts(a->'writes');
    batch jsonb := a->'batch';
    earlier jsonb;
    alone boolean;
    refusal text;
    reply json;
    kept bigint;
BEGIN
    -- A stricter level hides what others have done with a key since the transaction began.
    IF a ? 'keyed' AND current_setting('transaction_isolation') NOT LIKE 'read %' THEN
        RETURN json_build_object('isolation', current_setting('transaction_isolation'));
    END IF;
    IF batch IS NOT NULL THEN
        INSERT INTO tercet_joined_names SELECT name, '{}' FROM unnest(written) name ORDER BY name
        ON CONFLICT DO NOTHING;
    END IF;
    SELECT coalesce(jsonb_agg(j.batch ORDER BY n), '[]') INTO earlier FROM tercet_joined j
    WHERE n = ANY (ARRAY(
        SELECT unnest(batches) FROM tercet_joined_names WHERE name = ANY (texts(a->'reads'))));
    BEGIN
        IF batch IS NOT NULL OR earlier <> '[]' THEN
            alone := lock_for(earlier || coalesce(batch, '[]'));
            -- Their guards have been checked, and may depend on writes that are left out here.
            PERFORM apply(jsonb_path_query_array(one, 'strict $.ops[*] ? (@.op != "ExpectHead")'), alone)
            FROM jsonb_array_elements(earlier) one;
        END IF;
        IF batch IS NULL THEN
            EXECUTE format('SELECT %I($1)', 'tercet_v2_' || (a->>'procedure'))
            INTO reply USING a->'arguments';
        ELSE
            refusal := (apply(batch->'ops', alone)).refusal;
            reply := json_build_object('refusal', refusal);
        END IF;
        RAISE SQLSTATE 'TC001';
    EXCEPTION WHEN SQLSTATE 'TC001' THEN
    END;
    IF refusal IS NOT NULL THEN
        DELETE FROM tercet_joined_names WHERE name = ANY (written) AND batches = '{}';
    ELSIF batch IS NOT NULL THEN
        SET CONSTRAINTS tercet_on_commit DEFERRED;
        INSERT INTO tercet_joined (batch, names, notices)
        VALUES (batch, written, texts(a->'notices')) RETURNING n INTO kept;
        UPDATE tercet_joined_names SET batches = batches || kept WHERE name = ANY (written);
    END IF;
    RETURN reply;
END $_$;


--
-- Name: tercet_v2_unstage(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_unstage(a jsonb) RETURNS json
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
BEGIN
    DELETE FROM tercet_staged WHERE batch = a->>'staged';
    RETURN '{}';
END $$;


--
-- Name: tercet_v2_write(jsonb); Type: FUNCTION; Schema: released; Owner: -
--

CREATE FUNCTION released.tercet_v2_write(a jsonb) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET extra_float_digits TO '1'
    AS $$
DECLARE
    batches jsonb := a->'batches';
    -- A staged batch comes alone.
    staged text := batches->0->>'staged';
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
    IF staged IS NULL THEN
        alone := lock_for(batches);
    ELSE
        alone := lock_for(tercet_outline(staged));
    END IF;
    FOR i IN 1 .. jsonb_array_length(batches) LOOP
        batch := batches->(i - 1);
        IF batch ? 'undo' THEN
            BEGIN
                IF staged IS NULL THEN
                    done := apply(batch->'ops', alone);
                ELSE
                    done := tercet_apply_staged(staged, (batch->'parts')::integer, alone);
                END IF;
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
    IF staged IS NOT NULL THEN
        PERFORM tercet_v2_unstage(batches->0);
    END IF;
    IF leases <> '{}' THEN
        PERFORM renew(key, value::float8) FROM jsonb_each(leases) WHERE value <> 'false';
    END IF;
    PERFORM tercet_sign(a, jsonb_build_object(
        'batches', jsonb_array_length(batches), 'refusals', jsonb_object(refusals),
        'work', work, 'freed', freed));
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
-- Name: tercet_counts; Type: TABLE; Schema: released; Owner: -
--

CREATE TABLE released.tercet_counts (
    n bigint NOT NULL,
    lane text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    change bigint NOT NULL
);


--
-- Name: tercet_counts_n_seq; Type: SEQUENCE; Schema: released; Owner: -
--

ALTER TABLE released.tercet_counts ALTER COLUMN n ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME released.tercet_counts_n_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: tercet_joined; Type: TABLE; Schema: released; Owner: -
--

CREATE TABLE released.tercet_joined (
    n bigint NOT NULL,
    xact bigint DEFAULT txid_current() NOT NULL,
    batch jsonb NOT NULL,
    names text[] NOT NULL,
    notices text[] NOT NULL
);


--
-- Name: tercet_joined_n_seq; Type: SEQUENCE; Schema: released; Owner: -
--

ALTER TABLE released.tercet_joined ALTER COLUMN n ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released.tercet_joined_n_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: tercet_joined_names; Type: TABLE; Schema: released; Owner: -
--

CREATE TABLE released.tercet_joined_names (
    name text NOT NULL COLLATE pg_catalog."C",
    batches bigint[] NOT NULL
);


--
-- Name: tercet_staged; Type: TABLE; Schema: released; Owner: -
--

CREATE TABLE released.tercet_staged (
    batch text NOT NULL COLLATE pg_catalog."C",
    part integer NOT NULL,
    expires timestamp with time zone NOT NULL,
    ops jsonb NOT NULL
);
ALTER TABLE ONLY released.tercet_staged ALTER COLUMN ops SET STORAGE EXTERNAL;


--
-- Name: tercet_terms; Type: TABLE; Schema: released; Owner: -
--

CREATE TABLE released.tercet_terms (
    term uuid NOT NULL,
    run bigint NOT NULL,
    run_id text NOT NULL COLLATE pg_catalog."C"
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
22	m:first
\.


--
-- Data for Name: documents; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.documents (name, text, version, run) FROM stdin;
code versions	{"versions":{"5ea8a182ba":1798703697.8429396},"fields":{"programs.Parcel":{"colour":1798703697.8429396,"weight":1798703697.8429396},"programs.State":{"ask":1798703697.8429396,"log":1798703697.8429396}},"channels":{"numbers":1798703697.8429396,"pipe":1798703697.8429396}}	1	\N
memory/7dfb4cf67742cb0660305e56ef816c53/fdee430d40bd57deeac186cd9790033d/!218ae6b44966c8a9913e78ef950ea5d0	[1,["users","ada"],"drink",1798703699.9436643,1798703699.9436643,null,null,{"likes":"tea"},null]	273986739771	\N
status/1c6616224336f5d2ea1e55c74768eac0	"packing"	1	first
deadline/0002698703700.429018/61cabc76cff50c62b99705bda5b99238	1	1	last
deadline/0002698703700.445828/56f7f4f53854a5305ba675f1e2cca14e	1	1	urgent
limits/waiters/ce18a2106343cbb1e6abbc94fe5f3c02/03e7000663e9571ec8dab1946b85ac260c84	"last"	1	last
limits/bounds/68a35ce844ba1d92c0ba84127b725e7bc	[1,null,[["","first",null,null]],0,true,"orders",["default","order","order"]]	367370689950	\N
limits/waiters/ce18a2106343cbb1e6abbc94fe5f3c02/03e6000663e9571f0a8451af465084268578	"urgent"	1	urgent
limits/queues/68a35ce844ba1d92c0ba84127b725e7bc/03e6000663e9571f0a8405d6f6aa56819dca	[["68a35ce844ba1d92c0ba84127b725e7bc",1,null]]	1	\N
limits/lines/ce18a2106343cbb1e6abbc94fe5f3c02	limits/queues/68a35ce844ba1d92c0ba84127b725e7bc/03e6000663e9571f0a8405d6f6aa56819dca	2	\N
worker/34178e5e2b32b6b1	{"id":"34178e5e2b32b6b1","host":"vm","pid":11716,"started":1798703700.0032544,"expires":1798703716.6233733,"queues":["default"],"workflows":{"order":"5ea8a182ba","tour":"5ea8a182ba","fragile":"5ea8a182ba","spinning":"5ea8a182ba","tidy":"5ea8a182ba"}}	4	\N
schedule/5e1fba05333eb2959e5a5f39a2e533e6/6df4741566f8de72	{"name":"yearly","workflow":"fragile","arguments":[[],{}],"queue":"default","cron":"0 0 1 1 *","zone":"Europe/Paris","due":1798758000.0,"version":"5ea8a182ba"}	1	\N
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
9	4294967308	[[4294967308,"question",{"id":"00000002630f99219b55422651864f07","payload":"How many?"},null,null,null]]
9	12884901900	[[12884901900,"question",{"id":"000000021138c07efa73405ba27c512d","payload":"How many?"},null,null,null]]
10	4294967308	[[4294967308,"question",{"id":"000000040f37b819b8a5755747849fec","payload":"How many?"},null,null,null]]
10	12884901900	[[12884901900,"question",{"id":"00000004382e36f818d85db36f83ffab","payload":"How many?"},null,null,null]]
11	4294967306	[[4294967306,"question",{"id":"ship","payload":"Ship?"},null,null,null]]
14	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
15	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
16	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
14	4294967319	[[4294967319,"emit","0d981c5e6372c96fe56e33b63b68f4cb","gate",1,"0.5:0"]]
17	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
15	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
34	4294967300	[[4294967300,"emit","4c7c2a9d5be3610a54a64f2821c88285","gate",1,"0:0"]]
18	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
16	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
18	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
17	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
21	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
22	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
18	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
17	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
19	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
20	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
19	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
20	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
15	4294967329	[[4294967329,"emit","605859a1fae3766c75350f9023cb6642","risky",1,"0:4"]]
21	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
22	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
23	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
21	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
22	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
23	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
30	17179869185	[[17179869185,"task_resumed",null,"fails_while_recording",null,"0:1"]]
19	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
16	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
15	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
20	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
23	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
16	4294967341	[[4294967341,"emit","8ca9efb763812c001fc860659abe5aa9","gate",1,"0:5/4ba7cc659bab.0/0:1"]]
24	4294967299	[[4294967299,"emit","238932aa883b84df337d6e83150b72e5","gate",1,"0:0"]]
21	4294967358	[[4294967358,"question",{"id":"ff6c2fd05e06","payload":[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}]},null,null,null]]
\.


--
-- Data for Name: entries; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.entries (run, number, text) FROM stdin;
1	0	d407de67["created",1798703697.867955,0,1,"",[[2,2,2],"independent",[[null,{"turn":{"input":[{"ask":true}]}}],{}],"c3e129f7489b22b8","sync",{},{}],[],[],"5ea8a182ba"]
1	1	60acb503["started",1798703697.889077,0,4294967297,"",null,[["0:0","task","__start__","","","@eaf09a6507"],["0.0:0","wait","__graph__","",""]],[[["begin",0],["mark","input"]]]]
1	2	dbf25230["returned",1798703697.915225,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@9412931cf1"],["0.1:0","task","work","","","@b5da5c6558"]],[[["done",1,{"goto":[["work","x"],["work","y"]]}],["send",1],["fold",[1],{}],["mark"]]]]
1	3	447776ba["called",1798703697.925749,0,4294967303,"@9412931cf1/15e075bd7410.0",null,[["@9412931cf1/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'","","f89d78"]]]
1	4	213d6226["called",1798703697.92594,0,4294967305,"@b5da5c6558/99155848716d.0",null,[["@b5da5c6558/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'","","f89d78"]]]
1	5	ac029208["returned",1798703697.931955,0,4294967307,"@9412931cf1/15e075bd7410.0","x"]
1	6	396ce273["returned",1798703697.932146,0,4294967308,"@b5da5c6558/99155848716d.0","y"]
1	7	8da59bed["returned",1798703697.935093,0,4294967309,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[],[[["done",3],["to",3,"sub"]]]]
1	8	4b8ff164["returned",1798703697.935849,0,4294967310,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[["0:2","task","review","","","@044786e19b"]],[[["done",2],["to",2,"sub"],["ready",4],["fold",[2,3],"log",{}],["mark"]],[4,["begin",0],["mark","input"]],[4,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log",{}],["mark"]]]]
1	9	c80d715d["called",1798703697.94683,0,4294967312,"@044786e19b/edb569e27d61.0",null,[["@044786e19b/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'","","f89d78"]]]
1	10	e88b1aa5["returned",1798703697.950846,0,4294967314,"@044786e19b/edb569e27d61.0",null]
1	11	fe06b58e["returned",1798703697.952796,0,4294967315,"0:2",{"interrupt":["approve?"]},[["0:3","ask","","o_qdQ4HZU84","['approve?']"]],[[4,["ask",2,"00000004b3d3f0c1d5007c1b71f99991"]]]]
1	12	dbaba8ca["received",1798703698.112105,1798703698.0005584,12884901889,"0.0:0",[[[{"rules":{},"again":false}]],{}],[["0.0:1","wait","__graph__","",""]],[[["renew",{}]]]]
1	13	91b7923c["received",1798703698.118064,1798703698.0005684,12884901891,"0:3",[[["yes"]],{}],[["0:4","task","review","","","@044786e19b"]],[[4,["answered",2]]]]
1	14	cf06bcfd["returned",1798703698.134533,0,12884901893,"0:4",{"updates":[{"log":["yes"]}]},[],[[4,["done",2],["fold",[2],"log",{}],["mark"]],[["done",4,{"updates":[{"log":["yes"]}]}],["fold",[4],"log",{}],["mark"]]]]
1	15	f8dbe411["completed",1798703698.14287,0,12884901894,"",null]
2	0	8510014f["created",1798703698.173888,0,1,"",[[2,2,2],"independent",[[null,{"turn":{"after":"7dd31a09cdac6bee03d9@15","notes":[[["insert","",{"updates":[{"log":["edited"],"ask":false}],"goto":[]}],["fold",[5],"log",{}],["mark","update"]]]}}],{}],"df3631bda6368cb0","sync",{},{}],[],[],"5ea8a182ba"]
2	1	29b56892["started",1798703698.186216,0,4294967297,"",null,[],[[["insert","",{"updates":[{"log":["edited"],"ask":false}],"goto":[]}],["fold",[5],"log",{}],["mark","update"]]]]
2	2	9c41ebb1["completed",1798703698.191012,0,4294967298,"",null]
3	0	c52fea91["created",1798703698.229965,0,1,"",[[2,2,2],"independent",[[null,{"turn":{"input":[{"log":["hello"]}]}}],{}],"b614f311278821e9","sync",{},{}],[],[],"5ea8a182ba"]
3	1	0865d61f["started",1798703698.232271,0,4294967297,"",null,[["0:0","task","__start__","","","@b3b7966725"],["0.0:0","wait","__graph__","",""]],[[["begin",0],["mark","input"]]]]
3	2	554b2be8["returned",1798703698.259072,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@0de45ce5ba"],["0.1:0","task","work","","","@9d4622d147"]],[[["done",1,{"goto":[["work","x"],["work","y"]]}],["send",1],["fold",[1],"log",{}],["mark"]]]]
3	3	19c2ff47["called",1798703698.268725,0,4294967303,"@9d4622d147/99155848716d.0",null,[["@9d4622d147/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'","","f89d78"]]]
3	4	0d37894c["called",1798703698.268877,0,4294967305,"@0de45ce5ba/15e075bd7410.0",null,[["@0de45ce5ba/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'","","f89d78"]]]
3	5	0f850fd5["returned",1798703698.272341,0,4294967307,"@0de45ce5ba/15e075bd7410.0","x"]
3	6	8588a411["returned",1798703698.272484,0,4294967308,"@9d4622d147/99155848716d.0","y"]
3	7	23de7608["returned",1798703698.275282,0,4294967309,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[],[[["done",3],["to",3,"sub"]]]]
3	8	b832207c["returned",1798703698.276684,0,4294967310,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[["0:2","task","review","","","@ae6b6cc7e4"]],[[["done",2],["to",2,"sub"],["ready",4],["fold",[2,3],"log",{}],["mark"]],[4,["begin",0],["mark","input"]],[4,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log",{}],["mark"]]]]
3	9	7add39a6["called",1798703698.281407,0,4294967312,"@ae6b6cc7e4/edb569e27d61.0",null,[["@ae6b6cc7e4/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'","","f89d78"]]]
3	10	be623acc["returned",1798703698.285001,0,4294967314,"@ae6b6cc7e4/edb569e27d61.0",null]
3	11	e085c669["returned",1798703698.287429,0,4294967315,"0:2",{"updates":[{"log":["unasked"]}]},[],[[4,["done",2],["fold",[2],"log",{}],["mark"]],[["done",4,{"updates":[{"log":["unasked"]}]}],["fold",[4],"log",{}],["mark"]]]]
3	12	082f18bf["completed",1798703698.288697,0,4294967316,"",null]
4	0	5fd6c458["created",1798703698.302121,0,1,"",[[2,2,2],"independent",[[null,{"turn":{"after":"850fee2ace641577509b@12","input":[{"ask":true}]}}],{}],"b24031068e6926f4","sync",{},{}],[],[],"5ea8a182ba"]
4	1	ff576683["started",1798703698.307913,0,4294967297,"",null,[["0:0","task","__start__","","","@81a2e67ecf"],["0.0:0","wait","__graph__","",""]],[[["begin",0],["mark","input"]]]]
4	2	97387479["returned",1798703698.4583,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@5363ec7dbc"],["0.1:0","task","work","","","@ce36c743d5"]],[[["done",5,{"goto":[["work","x"],["work","y"]]}],["send",5],["fold",[5],{}],["mark"]]]]
4	3	8ce79f53["called",1798703698.465498,0,4294967303,"@5363ec7dbc/15e075bd7410.0",null,[["@5363ec7dbc/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'","","f89d78"]]]
19	2	4050522f["sent",1798703700.66912,1798703700.613076,4294967299,"0:0",["numbers",-1],[["0:1","restart","","8ZOQGLIq3Co","[['retry', 1], {}]"]]]
4	4	1789319b["called",1798703698.465648,0,4294967305,"@ce36c743d5/99155848716d.0",null,[["@ce36c743d5/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'","","f89d78"]]]
4	5	fcaa4d97["returned",1798703698.470872,0,4294967307,"@5363ec7dbc/15e075bd7410.0","x"]
4	6	f18f253a["returned",1798703698.471033,0,4294967308,"@ce36c743d5/99155848716d.0","y"]
4	7	ec95978a["returned",1798703698.47415,0,4294967309,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[],[[["done",7],["to",7,"sub"]]]]
4	8	acdb736d["returned",1798703698.474608,0,4294967310,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[["0:2","task","review","","","@ba193803ce"]],[[["done",6],["to",6,"sub"],["ready",8],["fold",[6,7],"log",{}],["mark"]],[8,["begin",0],["mark","input"]],[8,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log",{}],["mark"]]]]
4	9	12dd9f8e["called",1798703698.480013,0,4294967312,"@ba193803ce/edb569e27d61.0",null,[["@ba193803ce/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'","","f89d78"]]]
4	10	762afb9a["returned",1798703698.487936,0,4294967314,"@ba193803ce/edb569e27d61.0",null]
4	11	25b36921["returned",1798703698.489705,0,4294967315,"0:2",{"interrupt":["approve?"]},[["0:3","ask","","o_qdQ4HZU84","['approve?']"]],[[8,["ask",2,"00000008b4ae263774db48b5b4cc57f4"]]]]
5	0	29ec4f37["created",1798703698.603702,0,1,"",[[2,2,2],"superstep",[[null,{"turn":{"input":[{"ask":true}]}}],{}],"ff117ca992cf9bc4","sync",{},{}],[],[],"5ea8a182ba"]
5	1	bd3e7b78["started",1798703698.617268,0,4294967297,"",null,[["0:0","task","__start__","","","@52188f432f"],["0.0:0","wait","__graph__","",""]],[[["begin",1],["mark","input"]]]]
5	2	e7d07bc8["returned",1798703698.663476,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@5e20de8855"],["0.1:0","task","work","","","@062ddf913d"]],[[["done",1,{"goto":[["work","x"],["work","y"]]}],["send",1],["step",[1],{}],["mark"]]]]
5	3	1b5d9cc7["called",1798703698.675318,0,4294967303,"@062ddf913d/99155848716d.0",null,[["@062ddf913d/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'","","f89d78"]]]
5	4	e87ebba2["called",1798703698.675464,0,4294967305,"@5e20de8855/15e075bd7410.0",null,[["@5e20de8855/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'","","f89d78"]]]
5	5	34b5691a["returned",1798703698.679876,0,4294967307,"@062ddf913d/99155848716d.0","y"]
5	6	21a4dab1["returned",1798703698.680023,0,4294967308,"@5e20de8855/15e075bd7410.0","x"]
5	7	bd3db3ed["returned",1798703698.683407,0,4294967309,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[],[[["done",2]]]]
5	8	a0509f3b["returned",1798703698.683842,0,4294967310,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[["0.1:1","task","review","","","@dc0817ada0"]],[[["done",3],["to",2,"sub"],["to",3,"sub"],["step",[2,3],"log",{}],["ready",4],["mark"]],[4,["begin",0],["mark","input"]],[4,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log",{}],["mark"]]]]
5	9	0305e383["called",1798703698.691772,0,4294967312,"@dc0817ada0/edb569e27d61.0",null,[["@dc0817ada0/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'","","f89d78"]]]
5	10	aaa8c4ab["returned",1798703698.694378,0,4294967314,"@dc0817ada0/edb569e27d61.0",null]
5	11	001a2336["returned",1798703698.700201,0,4294967315,"0.1:1",{"interrupt":["approve?"]},[["0.1:2","ask","","o_qdQ4HZU84","['approve?']"]],[[4,["ask",2,"00000004da7f5511d89024cc8fd19dd3"]]]]
5	12	8e578350["received",1798703698.792862,0,12884901889,"0.0:0",[[[{"rules":{},"again":false}]],{}],[["0.0:1","wait","__graph__","",""]],[[["renew",{}]]]]
5	13	c11ba26d["received",1798703698.793646,1798703698.7430367,12884901891,"0.1:2",[[["yes"]],{}],[["0.1:3","task","review","","","@dc0817ada0"]],[[4,["answered",2]]]]
5	14	8eabcada["returned",1798703698.828581,0,12884901893,"0.1:3",{"updates":[{"log":["yes"]}]},[],[[4,["done",2],["fold",[2],"log",{}],["mark"]],[["done",4,{"updates":[{"log":["yes"]}]}],["step",[4],"log",{}],["mark"]]]]
5	15	b2589c81["completed",1798703698.831353,0,12884901894,"",null]
6	0	1726d667["created",1798703698.907749,0,1,"",[[2,2,2],"superstep",[[null,{"turn":{"after":"fbcaab1206aa741833fe@15","notes":[[["insert","sub",{"updates":[{"log":["edited"],"ask":false}],"goto":[]}],["fold",[5],"log",{}],["mark","update"]]]}}],{}],"9c19c3113fe9134b","sync",{},{}],[],[],"5ea8a182ba"]
6	1	e1c8664c["started",1798703698.923565,0,4294967297,"",null,[],[[["insert","sub",{"updates":[{"log":["edited"],"ask":false}],"goto":[]}],["fold",[5],"log",{}],["mark","update"]]]]
6	2	92f07637["completed",1798703698.924107,0,4294967298,"",null]
7	0	ad651f36["created",1798703698.979658,0,1,"",[[2,2,2],"superstep",[[null,{"turn":{"input":[{"log":["hello"]}]}}],{}],"80af8d816dbc71e9","sync",{},{}],[],[],"5ea8a182ba"]
7	1	fb729b32["started",1798703698.983084,0,4294967297,"",null,[["0:0","task","__start__","","","@94271defa9"],["0.0:0","wait","__graph__","",""]],[[["begin",1],["mark","input"]]]]
7	2	8beb7421["returned",1798703699.009181,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@b01e5e1bcd"],["0.1:0","task","work","","","@e5360a6bdf"]],[[["done",1,{"goto":[["work","x"],["work","y"]]}],["send",1],["step",[1],"log",{}],["mark"]]]]
7	3	97e22e8b["called",1798703699.014402,0,4294967303,"@b01e5e1bcd/15e075bd7410.0",null,[["@b01e5e1bcd/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'","","f89d78"]]]
7	4	a7fcb55a["called",1798703699.014497,0,4294967305,"@e5360a6bdf/99155848716d.0",null,[["@e5360a6bdf/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'","","f89d78"]]]
7	5	06b5df94["returned",1798703699.017118,0,4294967307,"@b01e5e1bcd/15e075bd7410.0","x"]
7	6	a041fbfe["returned",1798703699.017207,0,4294967308,"@e5360a6bdf/99155848716d.0","y"]
7	7	44b29b19["returned",1798703699.028525,0,4294967309,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[],[[["done",3]]]]
7	8	4f17455b["returned",1798703699.028841,0,4294967310,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[["0:2","task","review","","","@d7f89cc6d7"]],[[["done",2],["to",2,"sub"],["to",3,"sub"],["step",[2,3],"log",{}],["ready",4],["mark"]],[4,["begin",0],["mark","input"]],[4,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log",{}],["mark"]]]]
7	9	a71bbcd5["called",1798703699.035115,0,4294967312,"@d7f89cc6d7/edb569e27d61.0",null,[["@d7f89cc6d7/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'","","f89d78"]]]
7	10	b82f2943["returned",1798703699.039034,0,4294967314,"@d7f89cc6d7/edb569e27d61.0",null]
7	11	74799306["returned",1798703699.04274,0,4294967315,"0:2",{"updates":[{"log":["unasked"]}]},[],[[4,["done",2],["fold",[2],"log",{}],["mark"]],[["done",4,{"updates":[{"log":["unasked"]}]}],["step",[4],"log",{}],["mark"]]]]
7	12	41aaf827["completed",1798703699.043745,0,4294967316,"",null]
8	0	20e84299["created",1798703699.073772,0,1,"",[[2,2,2],"superstep",[[null,{"turn":{"after":"8487a42828201c74b931@12","input":[{"ask":true}]}}],{}],"03ff5ee050d8677c","sync",{},{}],[],[],"5ea8a182ba"]
8	1	1060b904["started",1798703699.085602,0,4294967297,"",null,[["0:0","task","__start__","","","@1340a02ac5"],["0.0:0","wait","__graph__","",""]],[[["begin",1],["mark","input"]]]]
19	3	4a9127a0["restart_requested",1798703700.669266,0,4294967301,"",[[["retry",1],{}],true]]
8	2	79dc8ab8["returned",1798703699.108088,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@13a7f4fda9"],["0.1:0","task","work","","","@4bc2ab20bc"]],[[["done",5,{"goto":[["work","x"],["work","y"]]}],["send",5],["step",[5],{}],["mark"]]]]
8	3	0a48cd51["called",1798703699.119371,0,4294967303,"@4bc2ab20bc/99155848716d.0",null,[["@4bc2ab20bc/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'","","f89d78"]]]
8	4	a33d3dab["called",1798703699.119493,0,4294967305,"@13a7f4fda9/15e075bd7410.0",null,[["@13a7f4fda9/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'","","f89d78"]]]
8	5	98a802a7["returned",1798703699.126616,0,4294967307,"@4bc2ab20bc/99155848716d.0","y"]
8	6	154deaad["returned",1798703699.126797,0,4294967308,"@13a7f4fda9/15e075bd7410.0","x"]
8	7	fccd69d0["returned",1798703699.130862,0,4294967309,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[],[[["done",6]]]]
8	8	d27f45b0["returned",1798703699.131254,0,4294967310,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[["0.1:1","task","review","","","@dd2f1c0656"]],[[["done",7],["to",6,"sub"],["to",7,"sub"],["step",[6,7],"log",{}],["ready",8],["mark"]],[8,["begin",0],["mark","input"]],[8,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log",{}],["mark"]]]]
8	9	2525848e["called",1798703699.139583,0,4294967312,"@dd2f1c0656/edb569e27d61.0",null,[["@dd2f1c0656/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'","","f89d78"]]]
8	10	3fdfd18c["returned",1798703699.145843,0,4294967314,"@dd2f1c0656/edb569e27d61.0",null]
8	11	a1e6d983["returned",1798703699.148105,0,4294967315,"0.1:1",{"interrupt":["approve?"]},[["0.1:2","ask","","o_qdQ4HZU84","['approve?']"]],[[8,["ask",2,"0000000827e2fd9907267a9cd949598c"]]]]
9	0	e3b1648f["created",1798703699.246517,0,1,"",[[2,2,2],"tally",[[null,{"turn":{"input":[{"total":1}],"entry":["call"]}}],{}],"b6ec9ac337a767e4","sync",{},{}],[],[],"5ea8a182ba"]
9	1	64b1ec53["started",1798703699.259914,0,4294967297,"",null,[["0:0","task","call","","","@c58de0c541"],["0.0:0","wait","__graph__","",""]],[[["begin",0],["mark","input"]],[["done",1,{"goto":["call"]}],["to",1,"call"],["ready",2],["fold",[1],{"total":["value",1]}],["mark"]]]]
9	2	93af5367["called",1798703699.296059,0,4294967300,"@c58de0c541/b50ed59e0866.0",null,[["@c58de0c541/b50ed59e0866.0","workflow","graph-first.invoke","wyKPjPgRyq8","","","","","rAee3IP9WbVM+7iunCMU2TPI"]]]
9	3	eeee271f["started",1798703699.30383,0,4294967302,"@c58de0c541/b50ed59e0866.0","00ea64a59d44edba",[["@c58de0c541/b50ed59e0866.0/0:0","task","__input__","",""]]]
9	4	99711187["returned",1798703699.312536,0,4294967304,"@c58de0c541/b50ed59e0866.0/0:0",{"key":"thread:tally/2/9f93530d13f6","caller":"thread:tally/2","node_run":"thread:tally/2","name":"graph-first","graph":"6fd5994a5246d23d","ids":"5e5abd3a-f8c5-4da3-96a1-fab78672869d","input":[{}],"saved":null,"state":null},[["@c58de0c541/b50ed59e0866.0/0:1","task","first","","","@c58de0c541/b50ed59e0866.0/@6f52c8f730"]],[["$called",2,"thread:tally/2/9f93530d13f6",0],["$called",2,"thread:tally/2/9f93530d13f6",1,["begin",0],["mark","input"]],["$called",2,"thread:tally/2/9f93530d13f6",2,["done",1,{"goto":["first"]}],["to",1,"first"],["ready",2],["fold",[1],{}],["mark"]]]]
9	5	00972de8["returned",1798703699.320185,0,4294967306,"@c58de0c541/b50ed59e0866.0/0:1",{"interrupt":["How many?"]},[["@c58de0c541/b50ed59e0866.0/0:2","ask","","dBUyOs-jSQY","['How many?']"]],[["$called",2,"thread:tally/2/9f93530d13f6",3,["ask",2,"00000002630f99219b55422651864f07"]]]]
9	6	fe76d898["received",1798703699.436946,1798703699.3697844,12884901889,"0.0:0",[[[{"rules":{},"again":false}]],{}],[["0.0:1","wait","__graph__","",""]],[[["renew",{}]]]]
9	7	8ef592b3["received",1798703699.43788,1798703699.3697944,12884901891,"@c58de0c541/b50ed59e0866.0/0:2",[[[2]],{}],[["@c58de0c541/b50ed59e0866.0/0:3","task","first","","","@c58de0c541/b50ed59e0866.0/@6f52c8f730"]],[["$called",2,"thread:tally/2/9f93530d13f6",4,["answered",2]]]]
9	8	3249d9a9["called",1798703699.449427,0,12884901893,"@c58de0c541/b50ed59e0866.0/@6f52c8f730/71fc18c39b02.0",null,[["@c58de0c541/b50ed59e0866.0/@6f52c8f730/71fc18c39b02.0","task","once","oXe5YULf774","'count', 2","","f89d78"]]]
9	9	31d78e18["returned",1798703699.453305,0,12884901895,"@c58de0c541/b50ed59e0866.0/@6f52c8f730/71fc18c39b02.0",2]
9	10	24431447["returned",1798703699.457282,0,12884901896,"@c58de0c541/b50ed59e0866.0/0:3",{"updates":[{"total":2,"seen":{"2":true},"latest":[2]}],"stamp":[1798703699.457185,"9cf851d26564b964"],"goto":["second"]},[["@c58de0c541/b50ed59e0866.0/0:4","task","second","","","@c58de0c541/b50ed59e0866.0/@052b4a2efa"]],[["$called",2,"thread:tally/2/9f93530d13f6",5,["next",2,"second","latest",{"seen":["dict",[[0,1]],{}],"total":["value",2]}],["mark"]]]]
9	11	f6c918af["returned",1798703699.463781,0,12884901898,"@c58de0c541/b50ed59e0866.0/0:4",{"interrupt":["How many?"]},[["@c58de0c541/b50ed59e0866.0/0:5","ask","","dBUyOs-jSQY","['How many?']"]],[["$called",2,"thread:tally/2/9f93530d13f6",6,["ask",3,"000000021138c07efa73405ba27c512d"]]]]
9	12	18ec0693["received",1798703699.60677,1798703699.524574,21474836481,"0.0:1",[[[{"rules":{},"again":false}]],{}],[["0.0:2","wait","__graph__","",""]],[[["renew",{}]]]]
9	13	4d202cc8["received",1798703699.607258,1798703699.524584,21474836483,"@c58de0c541/b50ed59e0866.0/0:5",[[[3]],{}],[["@c58de0c541/b50ed59e0866.0/0:6","task","second","","","@c58de0c541/b50ed59e0866.0/@052b4a2efa"]],[["$called",2,"thread:tally/2/9f93530d13f6",7,["answered",3]]]]
9	14	0fd76844["called",1798703699.623186,0,21474836485,"@c58de0c541/b50ed59e0866.0/@052b4a2efa/2f50dab580d0.0",null,[["@c58de0c541/b50ed59e0866.0/@052b4a2efa/2f50dab580d0.0","task","once","DOSigYZY97o","'count', 3","","f89d78"]]]
9	15	0230d612["returned",1798703699.628687,0,21474836487,"@c58de0c541/b50ed59e0866.0/@052b4a2efa/2f50dab580d0.0",3]
9	16	722c9387["returned",1798703699.630989,0,21474836488,"@c58de0c541/b50ed59e0866.0/0:6",{"updates":[{"total":3,"seen":{"3":true},"latest":[3]}],"stamp":[1798703699.630899,"0a4578e2f4ceb402"]},[],[["$called",2,"thread:tally/2/9f93530d13f6",8,["done",3],["fold",[3],"latest",{"seen":["dict",[[0,2]],{}],"total":["value",5]}],["mark"]]]]
9	17	c2f6914a["returned",1798703699.631899,0,21474836489,"@c58de0c541/b50ed59e0866.0",{"values":{"total":5,"seen":{"2":true,"3":true},"latest":[2,3]}}]
9	18	0e138134["returned",1798703699.639766,0,21474836490,"0:0",{"updates":[{"total":5,"seen":{"2":true,"3":true},"latest":[2,3]}],"stamp":[1798703699.639646,"92ef48b4c932943c"]},[],[[["done",2],["fold",[2],"latest",{"seen":["dict",[[0,2]],{}],"total":["value",6]}],["mark"]]]]
9	19	dbe23e20["completed",1798703699.640888,0,21474836491,"",null]
10	0	3d209f9b["created",1798703699.693463,0,1,"",[[2,2,2],"tally",[[null,{"turn":{"after":"2e8288f53f9c01a3c175@19","input":[{}],"entry":["call"]}}],{}],"d2578773242e5359","sync",{},{}],[],[],"5ea8a182ba"]
16	16	5f3aa79e["attempt_started",1798703700.824015,0,4294967328,"0:4",null]
10	1	51a8ceb1["started",1798703699.703303,0,4294967297,"",null,[["0:0","task","call","","","@c3ef82aeb5"],["0.0:0","wait","__graph__","",""]],[[["snapshot",{"graph":{"values":{"total":6,"seen":{"2":true,"3":true},"latest":[2,3]},"barriers":{},"step":1,"next_id":3,"last":["call"],"activations":[]},"position":["2e8288f53f9c01a3c175",19],"checkpoint":{"id":"2e8288f53f9c01a3c175:1","parent":"2e8288f53f9c01a3c175:0","step":1,"source":"loop","at":1798703699.639766,"metadata":{}}}]],[["begin",0],["mark","input"]],[["done",3,{"goto":["call"]}],["to",3,"call"],["ready",4],["fold",[3],{}],["mark"]]]]
10	2	75550342["called",1798703699.734217,0,4294967300,"@c3ef82aeb5/b50ed59e0866.0",null,[["@c3ef82aeb5/b50ed59e0866.0","workflow","graph-first.invoke","wyKPjPgRyq8","","","","","rAee3IP9WbVM+7iunCMU2TPI"]]]
10	3	c82e9d79["started",1798703699.734512,0,4294967302,"@c3ef82aeb5/b50ed59e0866.0","4d533f832f93b3c4",[["@c3ef82aeb5/b50ed59e0866.0/0:0","task","__input__","",""]]]
10	4	27e6b441["returned",1798703699.746745,0,4294967304,"@c3ef82aeb5/b50ed59e0866.0/0:0",{"key":"thread:tally/4/bd3ce789a668","caller":"thread:tally/4","node_run":"thread:tally/4","name":"graph-first","graph":"6fd5994a5246d23d","ids":"20ebbdd4-8d88-429a-825e-df2b45ef4dce","input":[{}],"saved":null,"state":null},[["@c3ef82aeb5/b50ed59e0866.0/0:1","task","first","","","@c3ef82aeb5/b50ed59e0866.0/@db00aa7b58"]],[["$called",4,"thread:tally/4/bd3ce789a668",0],["$called",4,"thread:tally/4/bd3ce789a668",1,["begin",0],["mark","input"]],["$called",4,"thread:tally/4/bd3ce789a668",2,["done",1,{"goto":["first"]}],["to",1,"first"],["ready",2],["fold",[1],{}],["mark"]]]]
10	5	1a55ca1f["returned",1798703699.754944,0,4294967306,"@c3ef82aeb5/b50ed59e0866.0/0:1",{"interrupt":["How many?"]},[["@c3ef82aeb5/b50ed59e0866.0/0:2","ask","","dBUyOs-jSQY","['How many?']"]],[["$called",4,"thread:tally/4/bd3ce789a668",3,["ask",2,"000000040f37b819b8a5755747849fec"]]]]
10	6	91f7807e["received",1798703699.855071,1798703699.8029866,12884901889,"0.0:0",[[[{"rules":{},"again":false}]],{}],[["0.0:1","wait","__graph__","",""]],[[["renew",{}]]]]
10	7	5a03dc44["received",1798703699.858947,1798703699.8029966,12884901891,"@c3ef82aeb5/b50ed59e0866.0/0:2",[[[4]],{}],[["@c3ef82aeb5/b50ed59e0866.0/0:3","task","first","","","@c3ef82aeb5/b50ed59e0866.0/@db00aa7b58"]],[["$called",4,"thread:tally/4/bd3ce789a668",4,["answered",2]]]]
10	8	f67df7a8["called",1798703699.865539,0,12884901893,"@c3ef82aeb5/b50ed59e0866.0/@db00aa7b58/56ceb7223d7b.0",null,[["@c3ef82aeb5/b50ed59e0866.0/@db00aa7b58/56ceb7223d7b.0","task","once","IJHQSAcqerQ","'count', 4","","f89d78"]]]
10	9	8c7441cd["returned",1798703699.870137,0,12884901895,"@c3ef82aeb5/b50ed59e0866.0/@db00aa7b58/56ceb7223d7b.0",4]
10	10	5167f555["returned",1798703699.873564,0,12884901896,"@c3ef82aeb5/b50ed59e0866.0/0:3",{"updates":[{"total":4,"seen":{"4":true},"latest":[4]}],"stamp":[1798703699.873462,"9eba578fa58f0871"],"goto":["second"]},[["@c3ef82aeb5/b50ed59e0866.0/0:4","task","second","","","@c3ef82aeb5/b50ed59e0866.0/@232e241931"]],[["$called",4,"thread:tally/4/bd3ce789a668",5,["next",2,"second","latest",{"seen":["dict",[[0,1]],{}],"total":["value",4]}],["mark"]]]]
10	11	898c7b12["returned",1798703699.878958,0,12884901898,"@c3ef82aeb5/b50ed59e0866.0/0:4",{"interrupt":["How many?"]},[["@c3ef82aeb5/b50ed59e0866.0/0:5","ask","","dBUyOs-jSQY","['How many?']"]],[["$called",4,"thread:tally/4/bd3ce789a668",6,["ask",3,"00000004382e36f818d85db36f83ffab"]]]]
11	0	0f4c74ae["created",1798703700.004013,0,1,"",[[2,2,2],"order",[["acme"],{}],"bbfd44be6621f0d0","sync",{},{}],[],[{"$published":{"attributes":{"tenant":"acme"}}}],"5ea8a182ba"]
11	1	e8eaf20e["started",1798703700.067132,1798703700.004013,4294967297,"",null,[["","patch","$draws","1",""],["0:0","task","once","8Jv6FiEIEbo.","'made', [UUID('454d4b42-c960-4631-9043-d71590b9f262'), d...","","f89d78","12:4318b8b4e817d44b5ada"]]]
11	2	844c3693["returned",1798703700.092077,0,4294967300,"0:0",[{"~uuid":"454d4b42-c960-4631-9043-d71590b9f262"},{"~datetime":"2026-12-31T07:55:00.067132+00:00"}],[["0:1","task","pack","wyKPjPgRyq8","","","de4d1c"]],[{"$published":{"attributes":{"stage":"packed"}}}]]
11	3	88b5272a["published",1798703700.302104,0,4294967302,"",null,[],[{"$published":{"status":"packing"}}]]
11	4	b09829b6["returned",1798703700.404733,0,4294967303,"0:1",null,[["","shown","3ae2a6cd7039","HhagGaFreKU","['ship']"],["0:2","ask","","8ZTgRPbU5Zw","['Ship?']"]]]
12	0	8986f52b["created",1798703700.429018,0,1,"",[[2,2,2],"order",[["acme"],{}],"c8305db32e40553d","sync",{},{}],[],[{"$published":{"attributes":{"tenant":"acme"}}}],"5ea8a182ba"]
13	0	f1bfa8d1["created",1798703700.445828,0,1,"",[[2,2,2],"order",[["acme"],{}],"b2a2e2ecd8a55071","sync",{},{}],[],[{"$published":{"attributes":{"tenant":"acme"}}}],"5ea8a182ba"]
14	0	bfd56888["created",1798703700.462702,0,1,"",[[2,2,2],"tour",[["task"],{}],"e621fb8a5d5eb670","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
15	0	8ae62ae0["created",1798703700.469314,0,1,"",[[2,2,2],"tour",[["at most once"],{}],"fd66cae488e8971b","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
14	1	268e2aa2["started",1798703700.475082,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
14	2	71887766["sent",1798703700.47568,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","blED9jhBiII","[['task', 1], {}]"]]]
14	3	82273aa1["restart_requested",1798703700.47596,0,4294967301,"",[[["task",1],{}],true]]
14	4	9542a7a7["created",1798703700.479412,0,4294967302,"",[[2,2,2],"tour",[["task",1],{}],"ea12865e64518c88","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
14	5	4e625c5a["sent",1798703700.479622,0,4294967303,"kept.0",["numbers",-1]]
14	6	699b413a["started",1798703700.479737,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
14	7	1ee16edb["received",1798703700.480156,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
16	0	761f2868["created",1798703700.493659,0,1,"",[[2,2,2],"tour",[["nested workflow"],{}],"0b8493489ef68ad6","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
15	1	c04abce7["started",1798703700.494286,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
15	2	9068deaa["sent",1798703700.494774,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","CntltpdYCBA","[['at most once', 1], {}]"]]]
15	3	e359c95f["restart_requested",1798703700.495061,0,4294967301,"",[[["at most once",1],{}],true]]
15	4	d9ea37ff["created",1798703700.495571,0,4294967302,"",[[2,2,2],"tour",[["at most once",1],{}],"e28fd70653bc7a49","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
15	5	7fdc6bf8["sent",1798703700.495685,0,4294967303,"kept.0",["numbers",-1]]
15	6	f8ee0ef1["started",1798703700.495806,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
15	7	2c7ce815["received",1798703700.496111,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
16	9	efb9595d["time",1798703700.572158,1798703700.5658839,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","M5MeBraQcOQ.","'scheduling', ['abcdabcdABCD', 0.655732325266525, UUID('...","","f89d78","12:15fdeedddd37a980f8"]]]
17	1	daa07b4d["started",1798703700.573589,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
17	2	55a395cb["sent",1798703700.57386,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","xUs9n3HwVoA","[['waiting task', 1], {}]"]]]
17	3	f05907ae["restart_requested",1798703700.574045,0,4294967301,"",[[["waiting task",1],{}],true]]
15	10	3a3824ea["returned",1798703700.574258,0,4294967315,"0:2",["abcdabcdABCD",0.66100257524557,{"~uuid":"4d348405-cc24-4e31-bd19-f2bc7080b7c4"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","zipjlYFc1f4","'task', 'at most once'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
14	11	a5859bf4["returned",1798703700.57747,0,4294967320,"0.4:0",null]
14	12	0a6eff27["returned",1798703700.577596,0,4294967321,"0.6:0",null]
14	8	a57e43ad["returned",1798703700.507627,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","dcc0c431ed9a","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
14	9	6e3317ea["time",1798703700.509694,1798703700.508627,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","oJkzHRZIo1w.","'scheduling', ['abcdabcdABCD', 0.31197196272937167, UUID...","","f89d78","12:15fd1865d0b1604a9b"]]]
15	8	35d376f1["returned",1798703700.531275,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","dcc0c431ed9a","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
15	9	5aa2bf46["time",1798703700.532328,1798703700.532275,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","URW4ep8RMQo.","'scheduling', ['abcdabcdABCD', 0.66100257524557, UUID('4...","","f89d78","12:15fd34fb24e3efe660"]]]
17	0	c0cbf267["created",1798703700.533086,0,1,"",[[2,2,2],"tour",[["waiting task"],{}],"764e466b24bf838b","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
16	1	2427d7a6["started",1798703700.539307,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
16	2	35cfaf73["sent",1798703700.539617,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","YXf8bGgp-24","[['nested workflow', 1], {}]"]]]
16	3	8251144b["restart_requested",1798703700.539786,0,4294967301,"",[[["nested workflow",1],{}],true]]
16	4	91579a42["created",1798703700.541552,0,4294967302,"",[[2,2,2],"tour",[["nested workflow",1],{}],"6ee14bb03846cc86","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
16	5	c1e192b5["sent",1798703700.541639,0,4294967303,"kept.0",["numbers",-1]]
16	6	fc52e85d["started",1798703700.541719,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
16	7	d75b485b["received",1798703700.541915,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
14	10	8e4bf537["returned",1798703700.551378,0,4294967315,"0:2",["abcdabcdABCD",0.31197196272937167,{"~uuid":"6fc32fe4-b4d9-49ed-8401-bb46d16a0ae7"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","PXApl7vEeik","'task', 'task'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
18	0	dc40aa7a["created",1798703700.564033,0,1,"",[[2,2,2],"tour",[["child"],{}],"5267d46a3e5a1432","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
16	8	b0a54b8a["returned",1798703700.564884,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","dcc0c431ed9a","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
17	4	c150c3fd["created",1798703700.57772,0,4294967302,"",[[2,2,2],"tour",[["waiting task",1],{}],"553f0d4b2fc4b5b9","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
17	5	7845d270["sent",1798703700.577842,0,4294967303,"kept.0",["numbers",-1]]
17	6	ed52beb9["started",1798703700.577948,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
17	7	6e867649["received",1798703700.578204,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
19	0	81c71dca["created",1798703700.613076,0,1,"",[[2,2,2],"tour",[["retry"],{}],"08ada0c05ffee541","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
15	11	e97dc053["returned",1798703700.613673,0,4294967319,"0.6:0",null]
15	12	c3e1994c["returned",1798703700.618364,0,4294967320,"0.5:0",null]
15	13	1d04a506["returned",1798703700.618465,0,4294967321,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
16	10	1e15a2ad["returned",1798703700.619859,0,4294967315,"0:2",["abcdabcdABCD",0.655732325266525,{"~uuid":"6925e233-c66a-4a44-b7ad-73218901b5d4"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","2k91D5klLYw","'task', 'nested workflow'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
18	1	3f22342f["started",1798703700.620456,1798703700.564033,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
18	2	6054bba0["sent",1798703700.620784,1798703700.564033,4294967299,"0:0",["numbers",-1],[["0:1","restart","","P-P9lEFrFjY","[['child', 1], {}]"]]]
18	3	bb28a8a7["restart_requested",1798703700.620963,0,4294967301,"",[[["child",1],{}],true]]
18	4	dc0652ef["created",1798703700.628063,0,4294967302,"",[[2,2,2],"tour",[["child",1],{}],"12275edfbbe28f89","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
18	5	ee008f1f["sent",1798703700.628338,0,4294967303,"kept.0",["numbers",-1]]
18	6	376f0bd8["started",1798703700.628474,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
18	7	8324ca92["received",1798703700.62896,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
17	8	133dabc0["returned",1798703700.635832,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","dcc0c431ed9a","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
17	9	e8c6ada9["time",1798703700.642022,1798703700.636832,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","IZjPmU4qxO0.","'scheduling', ['abcdabcdABCD', 0.35146957997493133, UUID...","","f89d78","12:15fd1cdb78bc8949e9"]]]
20	0	0cecd857["created",1798703700.657006,0,1,"",[[2,2,2],"tour",[["sleep"],{}],"23cf08e397c5bed5","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
18	8	c5e2bbc8["returned",1798703700.660367,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","dcc0c431ed9a","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
18	9	99f02a74["time",1798703700.667336,1798703700.661367,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","KIw2NKdKcSU.","'scheduling', ['abcdabcdABCD', 0.6464409920732336, UUID(...","","f89d78","12:15fd151590cd4d5254"]]]
16	11	3a1a830e["returned",1798703700.668354,0,4294967319,"0.6:0",null]
16	12	61891657["returned",1798703700.668507,0,4294967320,"0.5:0",null]
16	13	bebaced1["returned",1798703700.668556,0,4294967321,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
19	1	5d1a3381["started",1798703700.668825,1798703700.613076,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
15	14	66c486fb["attempt_failed",1798703700.684123,0,4294967324,"0:3",[1,1798703700.6908557,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
19	4	6f7c93f8["created",1798703700.684601,0,4294967302,"",[[2,2,2],"tour",[["retry",1],{}],"18b42c3e90e276a7","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
19	5	58508e97["sent",1798703700.686751,0,4294967303,"kept.0",["numbers",-1]]
19	6	4bdf956f["started",1798703700.686913,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
19	7	7878fc2e["received",1798703700.687691,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
17	10	23da845b["returned",1798703700.688384,0,4294967315,"0:2",["abcdabcdABCD",0.35146957997493133,{"~uuid":"eac3c589-c131-40f9-a017-96c0aca111b1"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","bQMFUsEr8Wg","'task', 'waiting task'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
21	0	6d85ae02["created",1798703700.695559,0,1,"",[[2,2,2],"tour",[["question"],{}],"04fc8518d7de3810","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
18	10	e881e220["returned",1798703700.701583,0,4294967315,"0:2",["abcdabcdABCD",0.6464409920732336,{"~uuid":"9982385a-705b-44a6-b32d-82d461a08eef"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","guQETgGzjHY","'task', 'child'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
20	1	af3ba6d7["started",1798703700.702321,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
20	2	ff9eface["sent",1798703700.709089,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","dJhmnTInXdg","[['sleep', 1], {}]"]]]
20	3	c5fcf187["restart_requested",1798703700.71246,0,4294967301,"",[[["sleep",1],{}],true]]
20	4	50b4bbbd["created",1798703700.719285,0,4294967302,"",[[2,2,2],"tour",[["sleep",1],{}],"adb5d0ad6760c05c","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
20	5	4796ebe4["sent",1798703700.719489,0,4294967303,"kept.0",["numbers",-1]]
20	6	b50c0bd3["started",1798703700.719679,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
20	7	366dcaaa["received",1798703700.720098,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
22	0	08410b96["created",1798703700.729987,0,1,"",[[2,2,2],"tour",[["message"],{}],"b05d3f8a3a4f98ce","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
17	11	e0526343["returned",1798703700.734433,0,4294967319,"0.6:0",null]
17	12	b74f2213["returned",1798703700.734745,0,4294967320,"0.5:0",null]
17	13	5fb8562c["returned",1798703700.734819,0,4294967321,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
19	8	afdff928["returned",1798703700.735099,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","dcc0c431ed9a","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
19	9	ca792f40["time",1798703700.736277,1798703700.736099,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","29-TwlyIwMs.","'scheduling', ['abcdabcdABCD', 0.8883624029725973, UUID(...","","f89d78","12:15fd14496c22bcac2a"]]]
16	14	6954565f["attempt_failed",1798703700.736951,0,4294967324,"0:3",[1,1798703700.7350123,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
21	1	2243b687["started",1798703700.737094,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
21	2	bf63461d["sent",1798703700.737307,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","NJLxEZHPa7o","[['question', 1], {}]"]]]
21	3	d4fe0938["restart_requested",1798703700.737464,0,4294967301,"",[[["question",1],{}],true]]
18	11	bdf0039c["returned",1798703700.737667,0,4294967319,"0.4:0",null]
18	12	57b4efc0["returned",1798703700.737734,0,4294967320,"0.5:0",null]
18	13	1d0b60ac["returned",1798703700.737775,0,4294967321,"0.6:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
21	4	1c5223a0["created",1798703700.744816,0,4294967302,"",[[2,2,2],"tour",[["question",1],{}],"45bf3304227d7618","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
21	5	5241750c["sent",1798703700.745001,0,4294967303,"kept.0",["numbers",-1]]
21	6	9443c46b["started",1798703700.745127,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
20	11	3ace0a7c["returned",1798703700.824185,0,4294967319,"0.4:0",null]
21	7	4c8ef07d["received",1798703700.74552,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
20	8	3dc24cbb["returned",1798703700.752363,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","dcc0c431ed9a","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
20	9	f682d1cc["time",1798703700.754184,1798703700.753363,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","HsRs7AH3TRc.","'scheduling', ['abcdabcdABCD', 0.30555376456078953, UUID...","","f89d78","12:15fd40308fbf16760f"]]]
15	15	5834a663["raised",1798703700.758735,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","jZiS98z-a8A","'at most once'","","c46b43"]]]
21	17	ceb40ee8["returned",1798703700.992003,0,4294967329,"0:4",null,[["0:5","task","outer","KHG6H9cUSSs","'question'","","7bf074"]]]
22	17	f21dd0b1["returned",1798703700.992523,0,4294967329,"0:4",null,[["0:5","task","outer","3HaZxR0GZaM","'message'","","7bf074"]]]
21	18	9b42fa84["called",1798703701.01439,0,4294967331,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2","","f89d78"]]]
22	18	6ba3a92c["called",1798703701.014558,0,4294967331,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2","","f89d78"]]]
18	24	90e86dae["returned",1798703701.022132,0,4294967341,"0:5/2d79a47e554e.0/0:1",null]
18	25	d944305f["returned",1798703701.022427,0,4294967342,"0:5/2d79a47e554e.0",1]
17	24	799684b4["returned",1798703701.022514,0,4294967341,"0:5/196f27882e91.0/0:1",null]
17	25	644635a5["returned",1798703701.022612,0,4294967342,"0:5/196f27882e91.0",1]
19	22	2ea2e778["returned",1798703701.027673,0,4294967338,"0:5/04dd2af97591.0/0:0",1]
19	23	e97f0372["time",1798703701.029544,1798703701.028673,4294967339,"0:5/04dd2af97591.0",null,[["0:5/04dd2af97591.0/0:1","task","gate","BHKedgm7ugw","'nested workflow', 'retry'","","8fbe24"]]]
20	20	c5074ce6["called",1798703701.028667,0,4294967334,"0:5/52833b3cc570.0",null,[["0:5/52833b3cc570.0","workflow","inner","hFJcNaxSzFc","'sleep'","","003dfe"]]]
20	21	915e49d9["started",1798703701.028826,0,4294967336,"0:5/52833b3cc570.0","efaabb0e335b7805",[["0:5/52833b3cc570.0/0:0","task","once","2jxqc8T8LvA","'inner', 1","","f89d78"]]]
21	19	45a2033b["returned",1798703701.036358,0,4294967333,"0:5/801bb6a0f292.0",2]
22	19	56755ae8["returned",1798703701.036531,0,4294967333,"0:5/801bb6a0f292.0",2]
23	15	57475318["raised",1798703701.042963,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","7ubp2NFfFwg","None","","c46b43"]]]
18	26	32e4c8f5["returned",1798703701.053303,0,4294967343,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
18	27	04faa288["received",1798703701.053831,0,4294967346,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
18	28	02e935c1["sent",1798703701.054089,0,4294967347,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8","","","51569c"]]]
18	29	b5deb781["closed",1798703701.05454,0,4294967349,"","pipe"]
17	26	6cfc6b57["called",1798703701.056262,0,4294967343,"0:5/406c0bbfc67d.0",null,[["0:5/406c0bbfc67d.0","wait","numbers","",""]]]
19	24	a61da832["returned",1798703701.056509,0,4294967341,"0:5/04dd2af97591.0/0:1",null]
19	25	0e1c3915["returned",1798703701.056771,0,4294967342,"0:5/04dd2af97591.0",1]
20	22	c64933e0["returned",1798703701.056833,0,4294967338,"0:5/52833b3cc570.0/0:0",1]
20	23	1a4d3750["time",1798703701.062878,1798703701.057833,4294967339,"0:5/52833b3cc570.0",null,[["0:5/52833b3cc570.0/0:1","task","gate","XrPQHw_yl20","'nested workflow', 'sleep'","","8fbe24"]]]
23	16	aad98d47["attempt_started",1798703701.064101,0,4294967328,"0:4",null]
22	20	dbde3ed8["called",1798703701.064276,0,4294967334,"0:5/1633e5bbb0fc.0",null,[["0:5/1633e5bbb0fc.0","workflow","inner","3HaZxR0GZaM","'message'","","003dfe"]]]
22	21	e12b3a7b["started",1798703701.064369,0,4294967336,"0:5/1633e5bbb0fc.0","279d8d17cd9c35f1",[["0:5/1633e5bbb0fc.0/0:0","task","once","2jxqc8T8LvA","'inner', 1","","f89d78"]]]
21	20	9ae23c3c["called",1798703701.064719,0,4294967334,"0:5/c3fb5f37d4de.0",null,[["0:5/c3fb5f37d4de.0","workflow","inner","KHG6H9cUSSs","'question'","","003dfe"]]]
21	21	e68dcb93["started",1798703701.065287,0,4294967336,"0:5/c3fb5f37d4de.0","0f8d1b1749fb83ef",[["0:5/c3fb5f37d4de.0/0:0","task","once","2jxqc8T8LvA","'inner', 1","","f89d78"]]]
19	10	fbcce45a["returned",1798703700.764527,0,4294967315,"0:2",["abcdabcdABCD",0.8883624029725973,{"~uuid":"01627389-6e9c-4066-829d-42a927253f3b"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","BRbO_bXkt20","'task', 'retry'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
22	1	48052564["started",1798703700.767045,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
22	2	f95cdcfa["sent",1798703700.767726,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","WvLgrcON1po","[['message', 1], {}]"]]]
22	3	47700580["restart_requested",1798703700.768007,0,4294967301,"",[[["message",1],{}],true]]
22	4	360c486d["created",1798703700.773422,0,4294967302,"",[[2,2,2],"tour",[["message",1],{}],"5aac56c0fda5a7b4","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
22	5	73808226["sent",1798703700.773634,0,4294967303,"kept.0",["numbers",-1]]
22	6	f5f643e6["started",1798703700.77377,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
22	7	10cd1b57["received",1798703700.774259,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
18	14	79f948ba["attempt_failed",1798703700.784638,0,4294967324,"0:3",[1,1798703700.7900226,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
16	15	db6ca94f["raised",1798703700.784928,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","bhoVlbqpyms","'nested workflow'","","c46b43"]]]
17	14	3c7fa189["attempt_failed",1798703700.785469,0,4294967324,"0:3",[1,1798703700.7910306,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
15	16	cdc43a89["attempt_started",1798703700.790733,0,4294967328,"0:4",null]
20	10	b67f95ac["returned",1798703700.790883,0,4294967315,"0:2",["abcdabcdABCD",0.30555376456078953,{"~uuid":"63f39ae2-2633-4e6e-b789-c29963452682"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","gDNsTz2XMOc","'task', 'sleep'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
21	8	8e829996["returned",1798703700.791625,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","dcc0c431ed9a","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
21	9	c7572f41["time",1798703700.804169,1798703700.792625,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","fHlykXr_JtU.","'scheduling', ['abcdabcdABCD', 0.6456473492438967, UUID(...","","f89d78","12:15fdaf80f0766a11e5"]]]
19	11	cbfb615f["returned",1798703700.812393,0,4294967319,"0.4:0",null]
19	12	7b5ccacf["returned",1798703700.812646,0,4294967320,"0.5:0",null]
19	13	fba7f96b["returned",1798703700.812694,0,4294967321,"0.6:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
22	8	17d71c2c["returned",1798703700.812949,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","dcc0c431ed9a","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
22	9	5c35c47c["time",1798703700.814011,1798703700.8139489,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","7fynAT-SleQ.","'scheduling', ['abcdabcdABCD', 0.45490212477223835, UUID...","","f89d78","12:15fd16c95439883c18"]]]
20	12	45035843["returned",1798703700.82436,0,4294967320,"0.5:0",null]
20	13	7e3a94c9["returned",1798703700.824406,0,4294967321,"0.6:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
21	10	dbaa5b68["returned",1798703700.824619,0,4294967315,"0:2",["abcdabcdABCD",0.6456473492438967,{"~uuid":"29470e1c-7caa-4e4e-b12f-74cedd33adf0"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","hPvn999ANz0","'task', 'question'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
18	15	0ea123a6["raised",1798703700.841204,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","2PJhuV0Osjk","'child'","","c46b43"]]]
17	15	c837486a["raised",1798703700.841672,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","R9Fq7TqB9No","'waiting task'","","c46b43"]]]
22	10	a0418044["returned",1798703700.844675,0,4294967315,"0:2",["abcdabcdABCD",0.45490212477223835,{"~uuid":"16ff5fcf-d33b-4dec-95f7-4ae7c76bc23f"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","F1eILeRZOFk","'task', 'message'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
19	14	008fc0dc["attempt_failed",1798703700.852509,0,4294967324,"0:3",[1,1798703700.860844,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
16	17	2e803c7e["returned",1798703700.855284,0,4294967329,"0:4",null,[["0:5","task","outer","bhoVlbqpyms","'nested workflow'","","7bf074"]]]
21	11	044b4715["returned",1798703700.855784,0,4294967319,"0.4:0",null]
21	12	325486dc["returned",1798703700.855871,0,4294967320,"0.5:0",null]
21	13	1d6ae2e0["returned",1798703700.855914,0,4294967321,"0.6:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
20	14	6f4a400e["attempt_failed",1798703700.865137,0,4294967324,"0:3",[1,1798703700.873104,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
18	16	e8eae602["attempt_started",1798703700.868399,0,4294967328,"0:4",null]
17	16	d74623ac["attempt_started",1798703700.868481,0,4294967328,"0:4",null]
22	11	53c3a084["returned",1798703700.868509,0,4294967319,"0.4:0",null]
22	12	ce376507["returned",1798703700.868651,0,4294967320,"0.5:0",null]
22	13	0a25d6b0["returned",1798703700.868695,0,4294967321,"0.6:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
23	0	52321e04["created",1798703700.869066,0,1,"",[[2,2,2],"tour",[[null],{}],"ddeeac4a7d95098c","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
19	15	11f15207["raised",1798703700.873358,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","NhrT57qz2Es","'retry'","","c46b43"]]]
16	18	b0016ed6["called",1798703700.877706,0,4294967331,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2","","f89d78"]]]
20	15	94e6b4b5["raised",1798703700.88858,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","hFJcNaxSzFc","'sleep'","","c46b43"]]]
21	14	18aa9039["attempt_failed",1798703700.891817,0,4294967324,"0:3",[1,1798703700.895462,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
19	16	cf536f90["attempt_started",1798703700.892849,0,4294967328,"0:4",null]
23	1	12708c72["started",1798703700.89298,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
23	2	41d53a67["sent",1798703700.90074,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","awNX_QJhh0c","[[None, 1], {}]"]]]
23	3	6e3398e3["restart_requested",1798703700.901318,0,4294967301,"",[[[null,1],{}],true]]
23	4	ae263b08["created",1798703700.908549,0,4294967302,"",[[2,2,2],"tour",[[null,1],{}],"53f98449a544fb73","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"5ea8a182ba"]
23	5	d2658ef5["sent",1798703700.908721,0,4294967303,"kept.0",["numbers",-1]]
23	6	35a50776["started",1798703700.908817,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
23	7	c9bb11f8["received",1798703700.909212,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
17	17	fb67007b["returned",1798703700.902852,0,4294967329,"0:4",null,[["0:5","task","outer","R9Fq7TqB9No","'waiting task'","","7bf074"]]]
18	17	3e3842ff["returned",1798703700.90694,0,4294967329,"0:4",null,[["0:5","task","outer","2PJhuV0Osjk","'child'","","7bf074"]]]
22	14	3f297c6b["attempt_failed",1798703700.915685,0,4294967324,"0:3",[1,1798703700.9216187,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
16	19	0b86fd07["returned",1798703700.920727,0,4294967333,"0:5/801bb6a0f292.0",2]
18	18	6eec1622["called",1798703700.930831,0,4294967331,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2","","f89d78"]]]
17	18	a95ad3a0["called",1798703700.931058,0,4294967331,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2","","f89d78"]]]
23	8	69196150["returned",1798703700.931174,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","dcc0c431ed9a","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
23	9	ef953bae["time",1798703700.934216,1798703700.932174,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","6xz9IMWOtGU.","'scheduling', ['abcdabcdABCD', 0.4879194727842644, UUID(...","","f89d78","12:15fde11965a189c178"]]]
19	17	4d6059a8["returned",1798703700.935694,0,4294967329,"0:4",null,[["0:5","task","outer","NhrT57qz2Es","'retry'","","7bf074"]]]
20	16	eb03dddf["attempt_started",1798703700.935891,0,4294967328,"0:4",null]
21	15	8bc1df68["raised",1798703700.944354,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","KHG6H9cUSSs","'question'","","c46b43"]]]
16	20	19de7b32["called",1798703700.947825,0,4294967334,"0:5/4ba7cc659bab.0",null,[["0:5/4ba7cc659bab.0","workflow","inner","bhoVlbqpyms","'nested workflow'","","003dfe"]]]
16	21	ef5547fe["started",1798703700.948356,0,4294967336,"0:5/4ba7cc659bab.0","249436b99e14f0bc",[["0:5/4ba7cc659bab.0/0:0","task","once","2jxqc8T8LvA","'inner', 1","","f89d78"]]]
22	15	bf146109["raised",1798703700.950862,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","3HaZxR0GZaM","'message'","","c46b43"]]]
18	19	d97f6826["returned",1798703700.961717,0,4294967333,"0:5/801bb6a0f292.0",2]
17	19	751851dd["returned",1798703700.961949,0,4294967333,"0:5/801bb6a0f292.0",2]
23	10	c1a60758["returned",1798703700.962006,0,4294967315,"0:2",["abcdabcdABCD",0.4879194727842644,{"~uuid":"14dc9c47-5556-4925-873f-832f9e7a3205"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","U10wINOU-NY","'task', None","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
19	18	16157abd["called",1798703700.962846,0,4294967331,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2","","f89d78"]]]
20	17	c4971352["returned",1798703700.964552,0,4294967329,"0:4",null,[["0:5","task","outer","hFJcNaxSzFc","'sleep'","","7bf074"]]]
22	16	177a6165["attempt_started",1798703700.969336,0,4294967328,"0:4",null]
16	22	9a4ab26b["returned",1798703700.96947,0,4294967338,"0:5/4ba7cc659bab.0/0:0",1]
16	23	5072cfa5["time",1798703700.975582,1798703700.97047,4294967339,"0:5/4ba7cc659bab.0",null,[["0:5/4ba7cc659bab.0/0:1","task","gate","H4fIuug1LZo","'nested workflow', 'nested workflow'","","8fbe24"]]]
21	16	73739c0c["attempt_started",1798703700.973909,0,4294967328,"0:4",null]
20	18	cca90c6a["called",1798703700.984613,0,4294967331,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2","","f89d78"]]]
19	19	46c7ed78["returned",1798703700.984802,0,4294967333,"0:5/801bb6a0f292.0",2]
23	11	80cc5e79["returned",1798703700.984879,0,4294967319,"0.6:0",null]
23	12	523bcb12["returned",1798703700.985079,0,4294967320,"0.5:0",null]
23	13	1840415a["returned",1798703700.985126,0,4294967321,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
17	20	92cf55a4["called",1798703700.985396,0,4294967334,"0:5/196f27882e91.0",null,[["0:5/196f27882e91.0","workflow","inner","R9Fq7TqB9No","'waiting task'","","003dfe"]]]
17	21	38e69ffe["started",1798703700.985499,0,4294967336,"0:5/196f27882e91.0","c613f211165d04ae",[["0:5/196f27882e91.0/0:0","task","once","2jxqc8T8LvA","'inner', 1","","f89d78"]]]
18	20	dbb98ced["called",1798703700.985736,0,4294967334,"0:5/2d79a47e554e.0",null,[["0:5/2d79a47e554e.0","workflow","inner","2PJhuV0Osjk","'child'","","003dfe"]]]
18	21	30fbaffe["started",1798703700.985792,0,4294967336,"0:5/2d79a47e554e.0","d68c5d1d9eb2567c",[["0:5/2d79a47e554e.0/0:0","task","once","2jxqc8T8LvA","'inner', 1","","f89d78"]]]
18	22	da478ece["returned",1798703700.996923,0,4294967338,"0:5/2d79a47e554e.0/0:0",1]
18	23	ba3808d6["time",1798703700.998264,1798703700.997923,4294967339,"0:5/2d79a47e554e.0",null,[["0:5/2d79a47e554e.0/0:1","task","gate","jZuQpNIGG1U","'nested workflow', 'child'","","8fbe24"]]]
17	22	607da8d3["returned",1798703700.997382,0,4294967338,"0:5/196f27882e91.0/0:0",1]
18	30	893eb7f9["time",1798703701.065991,1798703701.064089,4294967350,"",null]
17	23	a3c8182e["time",1798703701.003208,1798703700.9983819,4294967339,"0:5/196f27882e91.0",null,[["0:5/196f27882e91.0/0:1","task","gate","xoxzlKS9bdM","'nested workflow', 'waiting task'","","8fbe24"]]]
19	20	33e0b88f["called",1798703700.997593,0,4294967334,"0:5/04dd2af97591.0",null,[["0:5/04dd2af97591.0","workflow","inner","NhrT57qz2Es","'retry'","","003dfe"]]]
19	21	442db741["started",1798703700.997684,0,4294967336,"0:5/04dd2af97591.0","9a5d5ddb51bff13f",[["0:5/04dd2af97591.0/0:0","task","once","2jxqc8T8LvA","'inner', 1","","f89d78"]]]
20	19	82e1aa79["returned",1798703700.997939,0,4294967333,"0:5/801bb6a0f292.0",2]
23	14	f0c94d97["attempt_failed",1798703701.013465,0,4294967324,"0:3",[1,1798703701.0192611,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
20	24	48e107d0["returned",1798703701.078537,0,4294967341,"0:5/52833b3cc570.0/0:1",null]
20	25	86def271["returned",1798703701.078959,0,4294967342,"0:5/52833b3cc570.0",1]
19	26	6af77409["returned",1798703701.079037,0,4294967343,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
19	27	c7c163fd["received",1798703701.079449,0,4294967346,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
19	28	8c3f5779["sent",1798703701.079606,0,4294967347,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8","","","51569c"]]]
19	29	b9998a38["closed",1798703701.080087,0,4294967349,"","pipe"]
24	0	4e0a2311["created",1798703701.086264,0,1,"",[[2,2,2],"child",[["child"],{}],"3d25830beff0099a","sync",{},{}],[],[],"5ea8a182ba"]
23	17	53133ebf["returned",1798703701.090462,0,4294967329,"0:4",null,[["0:5","task","outer","7ubp2NFfFwg","None","","7bf074"]]]
22	22	2463ce1c["returned",1798703701.091084,0,4294967338,"0:5/1633e5bbb0fc.0/0:0",1]
22	23	7695cc9f["time",1798703701.102905,1798703701.092084,4294967339,"0:5/1633e5bbb0fc.0",null,[["0:5/1633e5bbb0fc.0/0:1","task","gate","jexUwDoPYNA","'nested workflow', 'message'","","8fbe24"]]]
21	22	288ca384["returned",1798703701.091519,0,4294967338,"0:5/c3fb5f37d4de.0/0:0",1]
21	23	1fba3d2c["time",1798703701.103499,1798703701.092519,4294967339,"0:5/c3fb5f37d4de.0",null,[["0:5/c3fb5f37d4de.0/0:1","task","gate","Uj0P6FdSlNU","'nested workflow', 'question'","","8fbe24"]]]
19	30	97198a39["time",1798703701.092005,1798703701.089606,4294967350,"",null]
19	31	4046e602["withdrawn",1798703701.092177,0,4294967351,"0:6",null,[["0:7","spawn","child","NhrT57qz2Es","'retry'","","b19a03"]]]
20	26	0dde56d8["returned",1798703701.105126,0,4294967343,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
20	27	30eb3f81["received",1798703701.105625,0,4294967346,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
20	28	8bf2f98a["sent",1798703701.105784,0,4294967347,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8","","","51569c"]]]
20	29	b5f1cda7["closed",1798703701.106119,0,4294967349,"","pipe"]
25	0	2b3ce43d["created",1798703701.114379,0,1,"",[[2,2,2],"child",[["retry"],{}],"3e31a98358379bbe","sync",{},{}],[],[],"5ea8a182ba"]
18	32	e2c8551d["spawned",1798703701.117868,0,4294967353,"0:7",["child.bbafb6c00c48",false],[["0:8","wait","child","",""]]]
23	18	fea21fc2["called",1798703701.12103,0,4294967331,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2","","f89d78"]]]
22	24	4618d2e2["returned",1798703701.121319,0,4294967341,"0:5/1633e5bbb0fc.0/0:1",null]
22	25	8d53b816["returned",1798703701.121614,0,4294967342,"0:5/1633e5bbb0fc.0",1]
21	24	6a35af30["returned",1798703701.121687,0,4294967341,"0:5/c3fb5f37d4de.0/0:1",null]
21	25	cf50eeab["returned",1798703701.121783,0,4294967342,"0:5/c3fb5f37d4de.0",1]
20	30	d176f89e["time",1798703701.123959,1798703701.115784,4294967350,"",null]
20	31	91061ed0["withdrawn",1798703701.124131,0,4294967351,"0:6",null,[["0:7","spawn","child","hFJcNaxSzFc","'sleep'","","b19a03"]]]
26	0	b6779254["created",1798703701.135046,0,1,"",[[2,2,2],"child",[["sleep"],{}],"87b756ebf89777dc","sync",{},{}],[],[],"5ea8a182ba"]
21	26	2be452fa["returned",1798703701.135573,0,4294967343,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
21	27	6ae0ce5e["received",1798703701.135994,0,4294967346,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
21	28	d51bc9b8["sent",1798703701.136146,0,4294967347,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8","","","51569c"]]]
21	29	504b8c9c["closed",1798703701.13651,0,4294967349,"","pipe"]
22	26	5666cab8["returned",1798703701.140331,0,4294967343,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
22	27	3c83500a["received",1798703701.140997,0,4294967346,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
22	28	7f657f4e["sent",1798703701.141252,0,4294967347,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8","","","51569c"]]]
22	29	45a79f00["closed",1798703701.141643,0,4294967349,"","pipe"]
23	19	44493b77["returned",1798703701.141765,0,4294967333,"0:5/801bb6a0f292.0",2]
19	32	ae954f3b["spawned",1798703701.141822,0,4294967353,"0:7",["retry.a12fd2df4708",false],[["0:8","wait","child","",""]]]
21	30	67a50598["time",1798703701.146514,1798703701.146146,4294967350,"",null]
21	31	0b5d6516["withdrawn",1798703701.147801,0,4294967351,"0:6",null,[["0:7","spawn","child","KHG6H9cUSSs","'question'","","b19a03"]]]
22	30	f7aa3f7a["time",1798703701.153685,1798703701.151252,4294967350,"",null]
22	31	33d8de0c["withdrawn",1798703701.154024,0,4294967351,"0:6",null,[["0:7","spawn","child","3HaZxR0GZaM","'message'","","b19a03"]]]
23	20	a8168e14["called",1798703701.160221,0,4294967334,"0:5/4824216b1b6e.0",null,[["0:5/4824216b1b6e.0","workflow","inner","7ubp2NFfFwg","None","","003dfe"]]]
18	31	8076de36["withdrawn",1798703701.066133,0,4294967351,"0:6",null,[["0:7","spawn","child","2PJhuV0Osjk","'child'","","b19a03"]]]
27	0	7ab2f028["created",1798703701.162828,0,1,"",[[2,2,2],"child",[["message"],{}],"0e16f3fb6c4a0402","sync",{},{}],[],[],"5ea8a182ba"]
28	0	073e6e15["created",1798703701.163016,0,1,"",[[2,2,2],"child",[["question"],{}],"a804b36a852ddb29","sync",{},{}],[],[],"5ea8a182ba"]
24	1	eab58794["started",1798703701.17246,1798703701.086264,4294967297,"",null,[["0:0","task","gate","JWJFpkzj5D8","'child', 'child'","","8fbe24"]]]
23	22	0798901c["returned",1798703701.175174,0,4294967338,"0:5/4824216b1b6e.0/0:0",1]
23	23	37e07a8d["time",1798703701.178509,1798703701.176174,4294967339,"0:5/4824216b1b6e.0",null,[["0:5/4824216b1b6e.0/0:1","task","gate","eecpp5waGDU","'nested workflow', None","","8fbe24"]]]
26	1	3c1c8bf1["started",1798703701.181392,0,4294967297,"",null,[["0:0","task","gate","8XnD-23MCjI","'child', 'sleep'","","8fbe24"]]]
25	1	cdfef0ec["started",1798703701.181837,1798703701.114379,4294967297,"",null,[["0:0","task","gate","_DfRt1MJA8Q","'child', 'retry'","","8fbe24"]]]
22	32	f65ac5e4["spawned",1798703701.186087,0,4294967353,"0:7",["message.c26cc3474103",false],[["0:8","wait","child","",""]]]
21	32	21c95615["spawned",1798703701.18653,0,4294967353,"0:7",["question.cbd33609fce5",false],[["0:8","wait","child","",""]]]
23	24	3eb968a0["returned",1798703701.192034,0,4294967341,"0:5/4824216b1b6e.0/0:1",null]
23	25	26407f93["returned",1798703701.192326,0,4294967342,"0:5/4824216b1b6e.0",1]
26	2	59a6fd65["returned",1798703701.192392,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4","","f89d78"]]]
25	2	3fdc74e2["returned",1798703701.192569,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4","","f89d78"]]]
25	3	385874ef["returned",1798703701.200559,0,4294967301,"0:1",4]
25	4	4f4739ed["completed",1798703701.200855,0,4294967302,"",4]
26	3	c4a01527["returned",1798703701.200938,0,4294967301,"0:1",4]
26	4	fe2dcbb9["completed",1798703701.201034,0,4294967302,"",4]
23	26	36aebc8f["returned",1798703701.201059,0,4294967343,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
23	27	71b334a9["received",1798703701.201462,0,4294967346,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
23	28	bc1768bf["sent",1798703701.201608,0,4294967347,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8","","","51569c"]]]
23	29	ff1434a7["closed",1798703701.201956,0,4294967349,"","pipe"]
28	1	ad1145e3["started",1798703701.218332,1798703701.163016,4294967297,"",null,[["0:0","task","gate","7QWlW4dTKrE","'child', 'question'","","8fbe24"]]]
23	31	a173b3b8["withdrawn",1798703701.223551,0,4294967351,"0:6",null,[["0:7","spawn","child","7ubp2NFfFwg","None","","b19a03"]]]
27	2	e8e09daf["returned",1798703701.228847,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4","","f89d78"]]]
19	33	6d099772["child_ended",1798703701.229345,1798703701.200855,4294967355,"",["retry.a12fd2df4708","completed",4]]
19	34	e0ed1bf8["received",1798703701.229438,0,4294967356,"0:8",[[true],{}],[["0:9","task","slow_to_retry","wyKPjPgRyq8","","","412603"]]]
20	33	a8f58f4a["child_ended",1798703701.230894,1798703701.201034,4294967355,"",["sleep.64c6614eae08","completed",4]]
20	34	5d09a893["received",1798703701.230953,0,4294967356,"0:8",[[true],{}]]
29	0	f7a93476["created",1798703701.237128,0,1,"",[[2,2,2],"child",[[null],{}],"af20ad798ce347bd","sync",{},{}],[],[],"5ea8a182ba"]
28	2	617f88dc["returned",1798703701.237486,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4","","f89d78"]]]
19	35	e3fec185["attempt_failed",1798703701.248053,0,4294967358,"0:9",[1,1798710901.2478335,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 0"],"state":{"code":0},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 84, in slow_to_retry\\n    raise Refused(code=0)"}},"0:9"]]
27	3	be35700a["returned",1798703701.248375,0,4294967301,"0:1",4]
27	4	5ecafec2["completed",1798703701.248718,0,4294967302,"",4]
28	3	6f8af079["returned",1798703701.257663,0,4294967301,"0:1",4]
28	4	f6da1bd0["completed",1798703701.258004,0,4294967302,"",4]
23	32	4894c3cb["spawned",1798703701.260176,0,4294967353,"0:7",["finished.9f60294362f3",false],[["0:8","wait","child","",""]]]
22	33	ad1599dc["child_ended",1798703701.273095,1798703701.248718,4294967355,"",["message.c26cc3474103","completed",4]]
22	34	77075478["received",1798703701.27324,0,4294967356,"0:8",[[true],{}],[["0:9","wait","2 on late","",""],["0.9:0","wait","$calls","",""]]]
22	35	2aef02bf["rejected",1798703701.27412,1798703700.7844558,4294967359,"",["late","of the wrong type","expected int, found str 'of the wrong type'",null]]
21	33	e1988288["child_ended",1798703701.288711,1798703701.258004,4294967355,"",["question.cbd33609fce5","completed",4]]
21	34	945e0969["received",1798703701.288799,0,4294967356,"0:8",[[true],{}],[["0:9","ask","","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]]]
29	1	386e37d3["started",1798703701.289658,1798703701.237128,4294967297,"",null,[["0:0","task","gate","-Fnb1kI0B7Q","'child', None","","8fbe24"]]]
29	2	c734ade4["returned",1798703701.298315,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4","","f89d78"]]]
29	3	b64bcc04["returned",1798703701.304451,0,4294967301,"0:1",4]
29	4	d2372016["completed",1798703701.304799,0,4294967302,"",4]
23	33	11fbbce6["child_ended",1798703701.317044,1798703701.304799,4294967355,"",["finished.9f60294362f3","completed",4]]
23	34	a595e2f0["received",1798703701.31717,0,4294967356,"0:8",[[true],{}]]
22	37	919a8327["returned",1798703701.364039,0,4294967363,"0.10:0","item",[["0.10:1","reply","70a2f639c2aa70bfac1c5fdc","",""]]]
22	38	ed2db747["returned",1798703701.364387,0,4294967365,"0.10:1",null]
23	21	b1445eff["started",1798703701.160406,0,4294967336,"0:5/4824216b1b6e.0","7e45c2c4c082669d",[["0:5/4824216b1b6e.0/0:0","task","once","2jxqc8T8LvA","'inner', 1","","f89d78"]]]
20	32	e8300eb9["spawned",1798703701.160883,0,4294967353,"0:7",["sleep.64c6614eae08",false],[["0:8","wait","child","",""]]]
23	30	47148bcc["time",1798703701.213949,1798703701.211608,4294967350,"",null]
27	1	5bfc5d16["started",1798703701.214318,1798703701.162828,4294967297,"",null,[["0:0","task","gate","6LFZddenMwI","'child', 'message'","","8fbe24"]]]
22	36	b0cfec9c["received",1798703701.35557,0,4294967360,"0.9:0",[[[["70a2f639c2aa70bfac1c5fdc","add",{"~hidden":"[[\\"item\\"],{}]"}]]],{}],[["0.9:1","wait","$calls","",""],["0.10:0","task","once","jqMfnctpj3U","'update', 'item'","","f89d78"]]]
30	6	bcf24bae["raised",1798703701.491847,0,17179869186,"0:1",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 194, in fails_while_recording\\n    raise Refused(code=500)"}}]
30	7	5687ea8c["failed",1798703701.492421,0,17179869187,"",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 194, in fails_while_recording\\n    raise Refused(code=500)"}}]
31	4	976dd0b2["returned",1798703701.527057,1798703701.431249,30064771073,"0:0",null,[["0:1","task","fails_while_recording","wyKPjPgRyq8","","","fcc9a7"]],[],"5ea8a182ba"]
32	0	3ae3f5e1["created",1798703701.544236,0,1,"",[[2,2,2],"spinning",[[],{}],"536f613a058c84e7","sync",{},{}],[],[],"5ea8a182ba"]
33	1	0fad5c6f["started",1798703701.668716,0,4294967297,"",null]
34	0	47c257f1["created",1798703701.708778,0,1,"",[[2,2,2],"tidy",[["clean-up"],{}],"591e4619906a927c","sync",{},{}],[],[],"5ea8a182ba"]
23	35	818d3e3a["completed",1798703701.317741,0,4294967357,"",[-1,[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],true,2,false,3,"handed over",4]]
30	0	7eeed1c9["created",1798703701.400643,0,1,"",[[2,2,2],"fragile",[[],{}],"53faeb5c6c3d1cc5","sync",{},{}],[],[],"5ea8a182ba"]
22	39	5411afbe["rejected",1798703701.409921,1798703700.8405387,4294967366,"",["late","also wrong","expected int, found str 'also wrong'",null]]
30	1	656ec0d5["started",1798703701.420967,0,4294967297,"",null,[["0:0","task","once","q3DoN9Me8KQ","'before'","","f89d78"]]]
30	2	ed176b9a["returned",1798703701.431249,0,4294967299,"0:0",null,[["0:1","task","fails_while_recording","wyKPjPgRyq8","","","fcc9a7"]]]
30	3	e4704265["raised",1798703701.434297,0,4294967301,"0:1",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 194, in fails_while_recording\\n    raise Refused(code=500)"}}]
30	4	37770409["failed",1798703701.434753,0,4294967302,"",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 194, in fails_while_recording\\n    raise Refused(code=500)"}}]
30	5	32fdf0df["retried",1798703701.4510536,0,8589934594,"",{"void":[3,4],"carry":[],"failed":[["0:1","0:1"]]}]
31	0	7eeed1c9["created",1798703701.400643,0,1,"",[[2,2,2],"fragile",[[],{}],"53faeb5c6c3d1cc5","sync",{},{}],[],[],"5ea8a182ba"]
31	1	656ec0d5["started",1798703701.420967,0,4294967297,"",null,[["0:0","task","once","q3DoN9Me8KQ","'before'","","f89d78"]]]
31	2	ed176b9a["returned",1798703701.431249,0,4294967299,"0:0",null,[["0:1","task","fails_while_recording","wyKPjPgRyq8","","","fcc9a7"]]]
31	3	3275a570["forked",1798703701.508884,0,25769803778,"",{"void":[2],"carry":[2],"failed":[],"seed":"fd7ad1ee7a0e6ded","source":"failed"}]
31	5	8b5e94ca["raised",1798703701.536077,0,30064771075,"0:1",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 194, in fails_while_recording\\n    raise Refused(code=500)"}}]
31	6	a0f01cae["failed",1798703701.536595,0,30064771076,"",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 194, in fails_while_recording\\n    raise Refused(code=500)"}}]
32	1	3ef68166["started",1798703701.551168,0,4294967297,"",null,[["0:0","task","once","q3DoN9Me8KQ","'before'","","f89d78"]]]
32	2	b97bb422["returned",1798703701.560982,0,4294967299,"0:0",null]
32	3	f9d66282["held",1798703701.607275,0,4294967300,"",{"void":[2],"carry":[2],"failed":[]}]
33	0	422d169d["created",1798703701.622935,0,1,"",[[2,2,2],"tidy",[["cancelled"],{}],"6484519520e58d88","sync",{},{}],[],[],"5ea8a182ba"]
33	2	35dde2b8["cancel_requested",1798703701.694126,0,4294967298,"",null,[["0:0","task","gate","KLkISdatxSc","'clean-up', 'cancelled'","","8fbe24"]]]
33	3	319666d8["returned",1798703701.725052,0,4294967300,"0:0",null]
33	4	06a3da7a["cancelled",1798703701.725481,0,4294967301,"",null]
34	1	51abd19a["started",1798703701.74251,0,4294967297,"",null]
34	2	674bd4e5["cancel_requested",1798703701.773989,0,4294967298,"",null,[["0:0","task","gate","KWg27XUgdBs","'clean-up', 'clean-up'","","8fbe24"]]]
35	0	df8a7060["created",1798703701.775036,0,1,"",[[2,2,2],"fragile",[[],{}],"f2b695e5465e6dcf","sync",{},{}],[],[],"5ea8a182ba"]
\.


--
-- Data for Name: messages; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.messages (run, number, text) FROM stdin;
22	5	{"kind":"message","at":1798703701.38555,"channel":"late","value":1}
\.


--
-- Data for Name: receipts; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.receipts (writer, number, result, expires) FROM stdin;
0e59b7d7932747909b71936d7cd41973	35	{"work": false, "freed": false, "batches": 1, "refusals": {}}	2027-01-01 08:00:00+00
6415c0f8c700469385268ae969411ccd	86	{"work": true, "freed": false, "batches": 1, "refusals": {}}	2027-01-01 08:00:00+00
f357df10a45c4fca89527769b97c2ee9	27	{"work": false, "freed": false, "batches": 1, "refusals": {}}	2027-01-01 08:00:00+00
af959d47e56d4d9181ba9e029a555f06	42	{"work": false, "freed": false, "batches": 1, "refusals": {}}	2027-01-01 08:00:00+00
6c699246f8d64113b58b664217079910	36	{"work": false, "freed": false, "batches": 1, "refusals": {}}	2027-01-01 08:00:00+00
6d8a2475cd764b4cb454125e2765a3a6	1	{"work": false, "freed": false, "batches": 1, "refusals": {}}	2027-01-01 08:00:00+00
\.


--
-- Data for Name: runs; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.runs (id, n, lane, workflow, "group", fingerprint, created, updated, key, parent, status, wake_at, owner, epoch, crashes, mail, seen, detail, unread, live, blocked, due_at, priority, attributes, terms, fair_key) FROM stdin;
child	18	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	tour	child	2PJhuV0Osjk	1798703700.564033	1798703701.327619	\N	\N	waiting	\N	\N	2	0	0	0	{"start":4,"waits":["child"],"children":["child.bbafb6c00c48"],"closed":["pipe"],"resting":true,"started":1798703700.564033}	0	t	f	\N	0	\N	\N	
7dd31a09cdac6bee03d9	1	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	independent	thread:independent done	fWABtMDzoJQ	1798703697.867955	1798703698.1430457	thread:independent done	\N	completed	\N	\N	4	0	2	2	{"started":1798703697.867955}	0	f	t	\N	0	\N	\N	
7bd7962ce29c0a824897	2	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	independent	thread:independent done	A6s0MrHnKNc	1798703698.173888	1798703698.1911552	thread:independent done	\N	completed	\N	\N	2	0	0	0	{"started":1798703698.173888}	0	f	t	\N	0	\N	\N	
850fee2ace641577509b	3	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	independent	thread:independent paused	8Wv9jDDwOYQ	1798703698.229965	1798703698.2887807	thread:independent paused	\N	completed	\N	\N	2	0	0	0	{"started":1798703698.229965}	0	f	t	\N	0	\N	\N	
e927a6d6160dc44ee479	4	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	independent	thread:independent paused	LgudMZYryWA	1798703698.302121	1798703698.506026	thread:independent paused	\N	waiting	\N	\N	2	0	0	0	{"waits":["__graph__","an answer to 00000008b4ae263774db48b5b4cc57f4"],"questions":{"00000008b4ae263774db48b5b4cc57f4":["approve?",null]},"resting":true,"childless":true,"started":1798703698.302121}	0	t	f	\N	0	\N	\N	
8487a42828201c74b931	7	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	superstep	thread:superstep paused	8Wv9jDDwOYQ	1798703698.979658	1798703699.0438113	thread:superstep paused	\N	completed	\N	\N	2	0	0	0	{"started":1798703698.979658}	0	f	t	\N	0	\N	\N	
fbcaab1206aa741833fe	5	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	superstep	thread:superstep done	fWABtMDzoJQ	1798703698.603702	1798703698.8314445	thread:superstep done	\N	completed	\N	\N	4	0	2	2	{"started":1798703698.603702}	0	f	t	\N	0	\N	\N	
7ab68145b32e9113995d	6	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	superstep	thread:superstep done	0_z6rCj2uBE	1798703698.907749	1798703698.9241488	thread:superstep done	\N	completed	\N	\N	2	0	0	0	{"started":1798703698.907749}	0	f	t	\N	0	\N	\N	
2e08b132e3733bf6e531	8	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	superstep	thread:superstep paused	WOCwUIZLcEc	1798703699.073772	1798703699.16474	thread:superstep paused	\N	waiting	\N	\N	2	0	0	0	{"waits":["__graph__","an answer to 0000000827e2fd9907267a9cd949598c"],"questions":{"0000000827e2fd9907267a9cd949598c":["approve?",null]},"resting":true,"childless":true,"started":1798703699.073772}	0	t	f	\N	0	\N	\N	
3d7d665618135c3fe2f0	10	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	tally	thread:tally	qqfDP6T1VvU	1798703699.693463	1798703699.906818	thread:tally	\N	waiting	\N	\N	4	0	2	2	{"waits":["__graph__","an answer to 00000004382e36f818d85db36f83ffab"],"questions":{"00000004382e36f818d85db36f83ffab":["How many?",null]},"started":1798703699.693463}	0	t	f	\N	0	\N	\N	
2e8288f53f9c01a3c175	9	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	tally	thread:tally	V1N1bT0VqiA	1798703699.246517	1798703699.6409595	thread:tally	\N	completed	\N	\N	6	0	4	4	{"started":1798703699.246517}	0	f	t	\N	0	\N	\N	
waiting task	17	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	tour	waiting task	R9Fq7TqB9No	1798703700.533086	1798703701.063552	\N	\N	waiting	1798703700.533086	34178e5e2b32b6b1	1	0	0	0	{"start":4,"waits":["numbers"],"started":1798703700.533086}	0	t	f	\N	0	\N	\N	
last	12	["default","order","order","{\\"version\\":\\"5ea8a182ba\\"}"]	order	last	hyNZ4oVv6Wk	1798703700.429018	1798703700.476434	\N	\N	pending	2698703700.429018	\N	2	0	0	0	{"waits":["the limit 'orders'"],"line":["68a35ce844ba1d92c0ba84127b725e7bc"],"deadline":2698703700.429018}	0	t	f	2698703700.429018	1	{"tenant":"acme"}	{3d696cf2-653d-7ce0-cb65-21b232c1a587}	f91b182eb6040c0a
task	14	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	tour	task	JsnxjwUValc	1798703700.462702	1798703700.4933302	\N	\N	running	1798703700.462702	34178e5e2b32b6b1	1	0	0	0	{"start":4,"started":1798703700.462702}	0	t	f	\N	0	\N	\N	
urgent	13	["default","order","order","{\\"version\\":\\"5ea8a182ba\\"}"]	order	urgent	hyNZ4oVv6Wk	1798703700.445828	1798703700.530278	\N	\N	pending	2698703700.445828	\N	2	0	0	0	{"waits":["the limit 'orders'"],"line":["68a35ce844ba1d92c0ba84127b725e7bc"],"deadline":2698703700.445828}	0	t	f	2698703700.445828	2	{"tenant":"acme"}	{3d696cf2-653d-7ce0-cb65-21b232c1a587}	f91b182eb6040c0a
nested workflow	16	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	tour	nested workflow	bhoVlbqpyms	1798703700.493659	1798703700.550995	\N	\N	running	1798703700.493659	34178e5e2b32b6b1	1	0	0	0	{"start":4,"started":1798703700.493659}	0	t	f	\N	0	\N	\N	
first	11	["default","order","order","{\\"version\\":\\"5ea8a182ba\\"}"]	order	first	hyNZ4oVv6Wk	1798703700.004013	1798703700.612481	\N	\N	waiting	2698703700.004013	\N	2	0	0	0	{"waits":["an answer to ship"],"until":2698703700.004013,"questions":{"ship":["Ship?","bool"]},"started":1798703700.004013,"deadline":2698703700.004013}	0	t	f	2698703700.004013	0	{"tenant":"acme","stage":"packed"}	{3d696cf2-653d-7ce0-cb65-21b232c1a587,db030f2e-dcbf-0c51-ca30-5aaa1bd113fc}	f91b182eb6040c0a
at most once	15	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	tour	at most once	jZiS98z-a8A	1798703700.469314	1798703700.7133	\N	\N	running	1798703700.469314	34178e5e2b32b6b1	1	0	0	0	{"start":4,"started":1798703700.469314}	0	t	f	\N	0	\N	\N	
failed	30	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	fragile	failed	wyKPjPgRyq8	1798703701.400643	1798703701.492484	\N	\N	failed	\N	\N	5	0	0	0	{"started":1798703701.400643}	0	f	f	\N	0	\N	\N	
forked	31	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	fragile	forked	wyKPjPgRyq8	1798703701.508884	1798703701.536646	\N	\N	failed	\N	\N	8	0	0	0	{"started":1798703701.508884}	0	f	f	\N	0	\N	\N	
child.bbafb6c00c48	24	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	child	child	2PJhuV0Osjk	1798703701.086264	1798703701.1728365	\N	child	running	1798703701.086264	34178e5e2b32b6b1	1	0	0	0	{"started":1798703701.172407}	0	t	f	\N	0	\N	\N	
retry.a12fd2df4708	25	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	child	retry	NhrT57qz2Es	1798703701.114379	1798703701.2009077	\N	retry	completed	\N	\N	2	0	0	0	{"started":1798703701.181811}	0	f	f	\N	0	\N	\N	
sleep.64c6614eae08	26	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	child	sleep	hFJcNaxSzFc	1798703701.135046	1798703701.2010481	\N	sleep	completed	\N	\N	2	0	0	0	{"started":1798703701.181361}	0	f	f	\N	0	\N	\N	
finished	23	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	tour	finished	7ubp2NFfFwg	1798703700.869066	1798703701.3178127	\N	\N	completed	\N	\N	2	0	1	1	{"start":4,"started":1798703700.869066}	0	f	f	\N	0	\N	\N	
sleep	20	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	tour	sleep	hFJcNaxSzFc	1798703700.657006	1798703701.373225	\N	\N	waiting	1801295701.230953	\N	2	0	1	1	{"start":4,"waits":[],"until":1801295701.230953,"closed":["pipe"],"started":1798703700.657006}	0	t	f	1801295701.230953	0	\N	\N	
retry	19	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	tour	retry	NhrT57qz2Es	1798703700.613076	1798703701.463775	\N	\N	waiting	1798710901.2478335	\N	2	0	1	1	{"start":4,"waits":["a retry of slow_to_retry"],"until":1798710901.2478335,"closed":["pipe"],"started":1798703700.613076}	0	t	f	1798710901.2478335	0	\N	\N	
held	32	["default","spinning","spinning","{\\"version\\":\\"5ea8a182ba\\"}"]	spinning	held	wyKPjPgRyq8	1798703701.544236	1798703701.608472	\N	\N	held	\N	\N	2	0	0	0	{"error":{"~error":{"class":"tercet._errors:LimitExceeded","args":["Run 'held' made 5000 task switches without waiting for anything durable (limits.switches), at /srv/tercet/tests/released/programs.py:208, in spinning: await trio.sleep(0)\\nA loop that polls should use `tercet.wait_until` or a longer sleep."],"traceback":"  File \\"/srv/tercet/src/tercet/_machine/machine.py\\", line 476, in _settle\\n    raise LimitExceeded("}},"started":1798703701.544236}	0	t	f	\N	0	\N	\N	
clean-up	34	["default","tidy","tidy","{\\"version\\":\\"5ea8a182ba\\"}"]	tidy	clean-up	5pk8GDJNN1o	1798703701.708778	1798703701.7747378	tidy	\N	running	1798703701.708778	34178e5e2b32b6b1	1	0	1	0	{"started":1798703701.708778}	0	t	f	\N	0	\N	\N	
question.cbd33609fce5	28	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	child	question	KHG6H9cUSSs	1798703701.163016	1798703701.2580547	\N	question	completed	\N	\N	2	0	0	0	{"started":1798703701.218282}	0	f	f	\N	0	\N	\N	
message	22	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	tour	message	3HaZxR0GZaM	1798703700.729987	1798703701.615741	\N	\N	waiting	\N	\N	2	0	5	5	{"start":4,"waits":["2 on late"],"closed":["pipe"],"channels":{"late":[null,"int"]},"resting":true,"started":1798703700.729987}	1	t	f	\N	0	\N	\N	
message.c26cc3474103	27	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	child	message	3HaZxR0GZaM	1798703701.162828	1798703701.248758	\N	message	completed	\N	\N	2	0	0	0	{"started":1798703701.21428}	0	f	f	\N	0	\N	\N	
finished.9f60294362f3	29	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	child	finished	7ubp2NFfFwg	1798703701.237128	1798703701.3048527	\N	finished	completed	\N	\N	2	0	0	0	{"started":1798703701.289626}	0	f	f	\N	0	\N	\N	
question	21	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	tour	question	KHG6H9cUSSs	1798703700.695559	1798703701.399723	\N	\N	waiting	\N	\N	2	0	1	1	{"start":4,"waits":["an answer to ff6c2fd05e06"],"questions":{"ff6c2fd05e06":[[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],"bool"]},"closed":["pipe"],"resting":true,"started":1798703700.695559}	0	t	f	\N	0	\N	\N	
cancelled	33	["default","tidy","tidy","{\\"version\\":\\"5ea8a182ba\\"}"]	tidy	cancelled	vB2JdEAZl4A	1798703701.622935	1798703701.7255466	tidy	\N	cancelled	\N	\N	2	0	1	1	{"started":1798703701.622935}	0	f	t	\N	0	\N	\N	
pending	35	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	fragile	pending	wyKPjPgRyq8	1798703701.775036	1798703701.775036	tidy	\N	pending	1798703701.775036	\N	0	0	0	0		0	t	t	\N	0	\N	\N	
\.


--
-- Data for Name: tercet_counts; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.tercet_counts (n, lane, status, change) FROM stdin;
1	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
2	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
3	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
4	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	-1
5	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
6	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
7	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	completed	1
8	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
9	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
10	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	completed	1
11	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
12	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
13	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	completed	1
14	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
15	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
16	["default","independent","independent","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
17	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
18	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
19	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
20	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	-1
21	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
22	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
23	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	completed	1
24	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
25	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
26	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	completed	1
27	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
28	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
29	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	completed	1
30	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
31	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
32	["default","superstep","superstep","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
33	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
34	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
35	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
36	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	-1
37	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
38	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
39	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
40	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	-1
41	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
42	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
43	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	completed	1
44	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
45	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
46	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
47	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	-1
48	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
49	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
50	["default","tally","tally","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
51	["default","order","order","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
52	["default","order","order","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
53	["default","order","order","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
54	["default","order","order","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
55	["default","order","order","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
56	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
57	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
58	["default","order","order","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
59	["default","order","order","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	1
60	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
61	["default","order","order","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
62	["default","order","order","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	1
63	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
64	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
65	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
66	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
67	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
68	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
69	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	-1
70	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
71	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
72	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
88	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	-1
89	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
90	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
91	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
101	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	1
102	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	1
103	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	-1
104	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
105	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	-1
106	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
107	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	-1
108	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
109	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
110	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
111	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
112	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
113	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
114	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	completed	1
115	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
116	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	completed	1
119	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	-1
120	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
121	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	-1
122	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
123	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	1
124	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
125	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
126	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
127	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	completed	1
128	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
129	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	completed	1
130	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
131	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
132	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	-1
133	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
134	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
135	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	completed	1
136	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	-1
137	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	completed	1
73	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
74	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
75	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
76	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
77	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	-1
78	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
79	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
80	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	-1
81	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
82	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
83	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
84	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	-1
85	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
86	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
87	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
92	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	1
93	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	1
94	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
95	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
96	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	1
97	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
98	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
99	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
100	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
117	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	-1
118	["default","child","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
138	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	-1
139	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
147	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	-1
148	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
149	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
150	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	failed	1
152	["default","fragile","fragile"]	pending	-1
153	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	1
154	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	-1
155	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
158	["default","spinning","spinning","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
162	["default","tidy","tidy","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
163	["default","tidy","tidy","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
168	["default","tidy","tidy","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
140	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
141	["default","tour","tour","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
142	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
143	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
144	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	failed	1
145	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	failed	-1
146	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	1
151	["default","fragile","fragile"]	pending	1
156	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
157	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	failed	1
159	["default","spinning","spinning","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
160	["default","spinning","spinning","{\\"version\\":\\"5ea8a182ba\\"}"]	held	1
161	["default","tidy","tidy","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
164	["default","tidy","tidy","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	-1
165	["default","tidy","tidy","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
166	["default","tidy","tidy","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
167	["default","tidy","tidy","{\\"version\\":\\"5ea8a182ba\\"}"]	cancelled	1
169	["default","tidy","tidy","{\\"version\\":\\"5ea8a182ba\\"}"]	running	-1
170	["default","tidy","tidy","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	1
171	["default","tidy","tidy","{\\"version\\":\\"5ea8a182ba\\"}"]	waiting	-1
172	["default","tidy","tidy","{\\"version\\":\\"5ea8a182ba\\"}"]	running	1
173	["default","fragile","fragile","{\\"version\\":\\"5ea8a182ba\\"}"]	pending	1
\.


--
-- Data for Name: tercet_joined; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.tercet_joined (n, xact, batch, names, notices) FROM stdin;
\.


--
-- Data for Name: tercet_joined_names; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.tercet_joined_names (name, batches) FROM stdin;
\.


--
-- Data for Name: tercet_staged; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.tercet_staged (batch, part, expires, ops) FROM stdin;
\.


--
-- Data for Name: tercet_terms; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.tercet_terms (term, run, run_id) FROM stdin;
3d696cf2-653d-7ce0-cb65-21b232c1a587	11	first
db030f2e-dcbf-0c51-ca30-5aaa1bd113fc	11	first
3d696cf2-653d-7ce0-cb65-21b232c1a587	12	last
3d696cf2-653d-7ce0-cb65-21b232c1a587	13	urgent
\.


--
-- Data for Name: tercet_version; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.tercet_version (version) FROM stdin;
2
\.


--
-- Data for Name: workers; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.workers (id, expires) FROM stdin;
34178e5e2b32b6b1	2026-12-31 07:55:16.736367+00
\.


--
-- Name: runs_n_seq; Type: SEQUENCE SET; Schema: released; Owner: -
--

SELECT pg_catalog.setval('released.runs_n_seq', 35, true);


--
-- Name: tercet_counts_n_seq; Type: SEQUENCE SET; Schema: released; Owner: -
--

SELECT pg_catalog.setval('released.tercet_counts_n_seq', 173, true);


--
-- Name: tercet_joined_n_seq; Type: SEQUENCE SET; Schema: released; Owner: -
--

SELECT pg_catalog.setval('released.tercet_joined_n_seq', 1, false);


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
-- Name: tercet_joined_names tercet_joined_names_pkey; Type: CONSTRAINT; Schema: released; Owner: -
--

ALTER TABLE ONLY released.tercet_joined_names
    ADD CONSTRAINT tercet_joined_names_pkey PRIMARY KEY (name);


--
-- Name: tercet_joined tercet_joined_pkey; Type: CONSTRAINT; Schema: released; Owner: -
--

ALTER TABLE ONLY released.tercet_joined
    ADD CONSTRAINT tercet_joined_pkey PRIMARY KEY (n);


--
-- Name: tercet_staged tercet_staged_pkey; Type: CONSTRAINT; Schema: released; Owner: -
--

ALTER TABLE ONLY released.tercet_staged
    ADD CONSTRAINT tercet_staged_pkey PRIMARY KEY (batch, part);


--
-- Name: tercet_terms tercet_terms_pkey; Type: CONSTRAINT; Schema: released; Owner: -
--

ALTER TABLE ONLY released.tercet_terms
    ADD CONSTRAINT tercet_terms_pkey PRIMARY KEY (term, run);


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
-- Name: runs_by_prefix; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX runs_by_prefix ON released.runs USING btree (((n >> 10)), id) INCLUDE (n);


--
-- Name: runs_by_status; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX runs_by_status ON released.runs USING btree (status, n);


--
-- Name: runs_by_time; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX runs_by_time ON released.runs USING btree (((n >> 10)), created) INCLUDE (n);


--
-- Name: runs_by_workflow; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX runs_by_workflow ON released.runs USING btree ((((status || ' '::text) || workflow)), n);


--
-- Name: runs_due; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX runs_due ON released.runs USING btree (lane, priority, status, due_at, n) WHERE ((due_at IS NOT NULL) AND live);


--
-- Name: runs_due_by_fair_key; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX runs_due_by_fair_key ON released.runs USING btree (lane, priority, status, (
CASE epoch
    WHEN 0 THEN fair_key
    ELSE ''::text
END), due_at, n) WHERE ((due_at IS NOT NULL) AND (NOT blocked));


--
-- Name: runs_due_by_group; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX runs_due_by_group ON released.runs USING btree (hashtextextended("group", (0)::bigint), lane, priority, status, due_at, n) WHERE (due_at IS NOT NULL);


--
-- Name: tercet_counts_by_age; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX tercet_counts_by_age ON released.tercet_counts USING btree (n);


--
-- Name: tercet_joined_by_xact; Type: INDEX; Schema: released; Owner: -
--

CREATE INDEX tercet_joined_by_xact ON released.tercet_joined USING btree (xact, n);


--
-- Name: tercet_joined tercet_on_commit; Type: TRIGGER; Schema: released; Owner: -
--

CREATE CONSTRAINT TRIGGER tercet_on_commit AFTER INSERT ON released.tercet_joined DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION released.tercet_on_commit();

ALTER TABLE released.tercet_joined ENABLE ALWAYS TRIGGER tercet_on_commit;


--
-- PostgreSQL database dump complete
--

\unrestrict CXXv2WuF0n6hAS82RVvXYdBIV4KUrJwuOvFQb37d9gOkffmwEGXbTqEiRBpwmda

