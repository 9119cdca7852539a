--
-- PostgreSQL database dump
--

\restrict tYbfaVGOAW3dZMbvddTSebB8fOIlRjMQLMpzj9dUYoowlTSD5SiDai1QRDfsN5v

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
26	m:first
\.


--
-- Data for Name: documents; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.documents (name, text, version, run) FROM stdin;
code versions	{"versions":{"396e542942":1798715251.3284974},"fields":{"programs.Parcel":{"colour":1798715251.3284974,"weight":1798715251.3284974},"programs.State":{"ask":1798715251.3284974,"log":1798715251.3284974}},"channels":{"numbers":1798715251.3284974,"pipe":1798715251.3284974}}	1	\N
memory/7dfb4cf67742cb0660305e56ef816c53/fdee430d40bd57deeac186cd9790033d/!218ae6b44966c8a9913e78ef950ea5d0	[1,["users","ada"],"drink",1798715253.0432858,1798715253.0432858,null,null,{"likes":"tea"},null]	340760493276	\N
status/1c6616224336f5d2ea1e55c74768eac0	"packing"	1	first
deadline/0002698715253.846789/61cabc76cff50c62b99705bda5b99238	1	1	last
deadline/0002698715253.854542/56f7f4f53854a5305ba675f1e2cca14e	1	1	urgent
limits/waiters/ce18a2106343cbb1e6abbc94fe5f3c02/03e7000663ec07c1f305b1946b85ac260c84	"last"	1	last
limits/bounds/68a35ce844ba1d92c0ba84127b725e7bc	[1,null,[["","first",null,null]],0,true,"orders",["default","order","order"]]	528641807815	\N
limits/waiters/ce18a2106343cbb1e6abbc94fe5f3c02/03e6000663ec07c2114e51af465084268578	"urgent"	1	urgent
limits/queues/68a35ce844ba1d92c0ba84127b725e7bc/03e6000663ec07c2114e05d6f6aa56819dca	[["68a35ce844ba1d92c0ba84127b725e7bc",1,null]]	1	\N
limits/lines/ce18a2106343cbb1e6abbc94fe5f3c02	limits/queues/68a35ce844ba1d92c0ba84127b725e7bc/03e6000663ec07c2114e05d6f6aa56819dca	2	\N
worker/49daf5e2a250ce0d	{"id":"49daf5e2a250ce0d","host":"vm","pid":7696,"started":1798715253.4689405,"expires":1798715269.8985841,"queues":["default"],"workflows":{"order":"396e542942","tour":"396e542942","fragile":"396e542942","spinning":"396e542942","tidy":"396e542942"}}	5	\N
schedule/5e1fba05333eb2959e5a5f39a2e533e6/860840623395edc9	{"name":"yearly","workflow":"fragile","arguments":[[],{}],"queue":"default","cron":"0 0 1 1 *","zone":"Europe/Paris","due":1798758000.0,"version":"396e542942"}	1	\N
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
9	4294967308	[[4294967308,"question",{"id":"00000002b8e7817efc9ba2fa5a96dd51","payload":"How many?"},null,null,null]]
9	12884901900	[[12884901900,"question",{"id":"00000002c69b5efe9ba541aea6df1f5a","payload":"How many?"},null,null,null]]
10	4294967308	[[4294967308,"question",{"id":"00000004079541e70c5155926d8436ae","payload":"How many?"},null,null,null]]
10	12884901900	[[12884901900,"question",{"id":"00000004dcdec17109f477f59f9b4a63","payload":"How many?"},null,null,null]]
11	4294967304	[[4294967304,"question",{"id":"000000039dc31aa87c06622fb255c7ae","payload":"How many?"},null,null,null]]
12	4294967303	[[4294967303,"question",{"id":"00000003b7ea81d88c7ca879fceaf80e","payload":"How many?"},null,null,null]]
12	12884901898	[[12884901898,"question",{"id":"0000000383102ca52e871ece943a0972","payload":"How many more?"},null,null,null]]
13	4294967303	[[4294967303,"question",{"id":"0000000383102ca52e871ece943a0972","payload":"How many more?"},null,null,null]]
14	4294967299	[[4294967299,"emit","6c3f301e-bf73-4236-9bdd-dc191bbc9d3d","speak",1,"0:0"]]
14	4294967305	[[4294967305,"question",{"id":"go on","payload":"Go on?"},null,null,null]]
14	12884901890	[[12884901890,"emit","2ffdc6f3-3e37-4254-b4b0-08f8d2f8b146","speak",1,"0:0"]]
15	4294967306	[[4294967306,"question",{"id":"ship","payload":"Ship?"},null,null,null]]
18	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
19	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
20	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
18	4294967319	[[4294967319,"emit","521c9de91cfc0d56b51fc53df93eb794","gate",1,"0.5:0"]]
23	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
22	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
24	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
21	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
22	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
19	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
23	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
20	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
24	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
21	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
19	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
20	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
22	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
25	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
26	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
21	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
23	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
19	4294967329	[[4294967329,"emit","153f24d1a91106af1206b4f325c4b308","risky",1,"0:4"]]
24	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
25	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
26	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
27	4294967311	[[4294967311,"emit",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],null,null,null]]
25	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
26	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
27	4294967323	[[4294967323,"emit","token","flaky",1,"0:3"]]
27	4294967325	[[4294967325,"emit","token","flaky",2,"0:3"]]
20	4294967341	[[4294967341,"emit","fb93caab674d7b5f55bc582a2391689c","gate",1,"0:5/4ba7cc659bab.0/0:1"]]
25	4294967358	[[4294967358,"question",{"id":"ff6c2fd05e06","payload":[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}]},null,null,null]]
28	4294967299	[[4294967299,"emit","20be0c309228b6a3e58f3df1c7fd3a0a","gate",1,"0:0"]]
34	17179869185	[[17179869185,"task_resumed",null,"fails_while_recording",null,"0:1"]]
38	4294967300	[[4294967300,"emit","b128337f3863188303469edec36075c4","gate",1,"0:0"]]
\.


--
-- Data for Name: entries; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.entries (run, number, text) FROM stdin;
1	0	ad45886a["created",1798715251.352388,0,1,"",[[2,2,2],"independent",[[null,{"turn":{"input":[{"ask":true}]}}],{}],"b30e6e3711168ea0","sync",{},{}],[],[],"396e542942"]
1	1	150e72ee["started",1798715251.3669,0,4294967297,"",null,[["0.0:0","wait","__graph__","",""],["0:0","task","__start__","","","@eaf09a6507"]],[[["begin",0],["mark","input"]]]]
1	2	ea0709ee["returned",1798715251.391655,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@9412931cf1"],["0.1:0","task","work","","","@b5da5c6558"]],[[["done",1,{"goto":[["work","x"],["work","y"]]}],["send",1],["fold",[1],{}],["mark"]]]]
1	3	0b80072c["called",1798715251.399842,0,4294967303,"@b5da5c6558/99155848716d.0",null,[["@b5da5c6558/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'","","f89d78"]]]
1	4	778a7785["called",1798715251.400144,0,4294967305,"@9412931cf1/15e075bd7410.0",null,[["@9412931cf1/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'","","f89d78"]]]
1	5	6e456921["returned",1798715251.403835,0,4294967307,"@9412931cf1/15e075bd7410.0","x"]
1	6	efb4c5ae["returned",1798715251.404103,0,4294967308,"@b5da5c6558/99155848716d.0","y"]
1	7	ea076916["returned",1798715251.407472,0,4294967309,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[],[[["done",2],["to",2,"sub"]]]]
1	8	9aa0efb3["returned",1798715251.408479,0,4294967310,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[["0.1:1","task","review","","","@044786e19b"]],[[["done",3],["to",3,"sub"],["ready",4],["fold",[2,3],"log",{}],["mark"]],[4,["begin",0],["mark","input"]],[4,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log",{}],["mark"]]]]
1	9	c8bb6914["called",1798715251.414323,0,4294967312,"@044786e19b/edb569e27d61.0",null,[["@044786e19b/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'","","f89d78"]]]
1	10	132528fe["returned",1798715251.416335,0,4294967314,"@044786e19b/edb569e27d61.0",null]
1	11	8eac23be["returned",1798715251.418089,0,4294967315,"0.1:1",{"interrupt":["approve?"]},[["0.1:2","ask","","o_qdQ4HZU84","['approve?']"]],[[4,["ask",2,"00000004b3d3f0c1d5007c1b71f99991"]]]]
1	12	ab9a0489["received",1798715251.48963,0,12884901889,"0.0:0",[[[{"rules":{},"again":false}]],{}],[["0.0:1","wait","__graph__","",""]],[[["renew",{}]]]]
1	13	8447ad47["received",1798715251.490173,0,12884901891,"0.1:2",[[["yes"]],{}],[["0.1:3","task","review","","","@044786e19b"]],[[4,["answered",2,1]]]]
1	14	91f561ee["returned",1798715251.590568,0,12884901893,"0.1:3",{"updates":[{"log":["yes"]}]},[],[[4,["done",2],["fold",[2],"log",{}],["mark"]],[["done",4,{"updates":[{"log":["yes"]}]}],["fold",[4],"log",{}],["mark"]]]]
1	15	098c0861["completed",1798715251.592439,0,12884901894,"",null]
2	0	f5388f2b["created",1798715251.623753,0,1,"",[[2,2,2],"independent",[[null,{"turn":{"after":"6fcf7aa2fc59a7d4ef03@15","notes":[[["insert","",{"updates":[{"log":["edited"],"ask":false}],"goto":[]}],["fold",[5],"log",{}],["mark","update"]]],"afresh":[]}}],{}],"72f7c6343e63374b","sync",{},{}],[],[],"396e542942"]
2	1	6d793e76["started",1798715251.627442,0,4294967297,"",null,[],[[["insert","",{"updates":[{"log":["edited"],"ask":false}],"goto":[]}],["fold",[5],"log",{}],["mark","update"]]]]
2	2	8642c1dd["completed",1798715251.628015,0,4294967298,"",null]
3	0	be25010f["created",1798715251.646818,0,1,"",[[2,2,2],"independent",[[null,{"turn":{"input":[{"log":["hello"]}]}}],{}],"b40e786adc3a2d39","sync",{},{}],[],[],"396e542942"]
3	1	b6a0bc01["started",1798715251.648633,0,4294967297,"",null,[["0.0:0","wait","__graph__","",""],["0:0","task","__start__","","","@b3b7966725"]],[[["begin",0],["mark","input"]]]]
3	2	3f45b661["returned",1798715251.662331,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@0de45ce5ba"],["0.1:0","task","work","","","@9d4622d147"]],[[["done",1,{"goto":[["work","x"],["work","y"]]}],["send",1],["fold",[1],"log",{}],["mark"]]]]
3	3	6c374465["called",1798715251.667302,0,4294967303,"@0de45ce5ba/15e075bd7410.0",null,[["@0de45ce5ba/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'","","f89d78"]]]
3	4	b836e1ff["called",1798715251.66745,0,4294967305,"@9d4622d147/99155848716d.0",null,[["@9d4622d147/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'","","f89d78"]]]
3	5	8288c450["returned",1798715251.66942,0,4294967307,"@0de45ce5ba/15e075bd7410.0","x"]
3	6	939e6656["returned",1798715251.669528,0,4294967308,"@9d4622d147/99155848716d.0","y"]
3	7	4bfba3fc["returned",1798715251.671274,0,4294967309,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[],[[["done",3],["to",3,"sub"]]]]
3	8	8a87cf97["returned",1798715251.671764,0,4294967310,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[["0:2","task","review","","","@ae6b6cc7e4"]],[[["done",2],["to",2,"sub"],["ready",4],["fold",[2,3],"log",{}],["mark"]],[4,["begin",0],["mark","input"]],[4,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log",{}],["mark"]]]]
3	9	f4eda85f["called",1798715251.677091,0,4294967312,"@ae6b6cc7e4/edb569e27d61.0",null,[["@ae6b6cc7e4/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'","","f89d78"]]]
3	10	912e8fb3["returned",1798715251.680252,0,4294967314,"@ae6b6cc7e4/edb569e27d61.0",null]
3	11	b527fa12["returned",1798715251.682359,0,4294967315,"0:2",{"updates":[{"log":["unasked"]}]},[],[[4,["done",2],["fold",[2],"log",{}],["mark"]],[["done",4,{"updates":[{"log":["unasked"]}]}],["fold",[4],"log",{}],["mark"]]]]
3	12	aafc2f4b["completed",1798715251.68352,0,4294967316,"",null]
4	0	c7a741b1["created",1798715251.701038,0,1,"",[[2,2,2],"independent",[[null,{"turn":{"after":"c0fff13f9af1aefb8968@12","input":[{"ask":true}]}}],{}],"179e46e691b8429d","sync",{},{}],[],[],"396e542942"]
4	1	bda8a334["started",1798715251.703233,0,4294967297,"",null,[["0.0:0","wait","__graph__","",""],["0:0","task","__start__","","","@81a2e67ecf"]],[[["begin",0],["mark","input"]]]]
4	2	c63b9db8["returned",1798715251.72927,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@5363ec7dbc"],["0.1:0","task","work","","","@ce36c743d5"]],[[["done",5,{"goto":[["work","x"],["work","y"]]}],["send",5],["fold",[5],{}],["mark"]]]]
4	3	bdf4a43e["called",1798715251.736652,0,4294967303,"@ce36c743d5/99155848716d.0",null,[["@ce36c743d5/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'","","f89d78"]]]
7	10	ab8e6fc3["returned",1798715252.151607,0,4294967314,"@d7f89cc6d7/edb569e27d61.0",null]
4	4	96b13025["called",1798715251.736786,0,4294967305,"@5363ec7dbc/15e075bd7410.0",null,[["@5363ec7dbc/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'","","f89d78"]]]
4	5	090ccad2["returned",1798715251.743508,0,4294967307,"@5363ec7dbc/15e075bd7410.0","x"]
4	6	df12c538["returned",1798715251.743683,0,4294967308,"@ce36c743d5/99155848716d.0","y"]
4	7	c740c386["returned",1798715251.747157,0,4294967309,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[],[[["done",7],["to",7,"sub"]]]]
4	8	4cdbdb06["returned",1798715251.747661,0,4294967310,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[["0:2","task","review","","","@ba193803ce"]],[[["done",6],["to",6,"sub"],["ready",8],["fold",[6,7],"log",{}],["mark"]],[8,["begin",0],["mark","input"]],[8,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log",{}],["mark"]]]]
4	9	bc5cef1b["called",1798715251.753297,0,4294967312,"@ba193803ce/edb569e27d61.0",null,[["@ba193803ce/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'","","f89d78"]]]
4	10	ba5aa42e["returned",1798715251.756121,0,4294967314,"@ba193803ce/edb569e27d61.0",null]
4	11	3859a04f["returned",1798715251.758382,0,4294967315,"0:2",{"interrupt":["approve?"]},[["0:3","ask","","o_qdQ4HZU84","['approve?']"]],[[8,["ask",2,"00000008b4ae263774db48b5b4cc57f4"]]]]
5	0	ef26f28e["created",1798715251.81601,0,1,"",[[2,2,2],"superstep",[[null,{"turn":{"input":[{"ask":true}]}}],{}],"997d75b91718a41b","sync",{},{}],[],[],"396e542942"]
5	1	bf7e9565["started",1798715251.821479,0,4294967297,"",null,[["0.0:0","wait","__graph__","",""],["0:0","task","__start__","","","@52188f432f"]],[[["begin",1],["mark","input"]]]]
5	2	a9e81e32["returned",1798715251.844787,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@5e20de8855"],["0.1:0","task","work","","","@062ddf913d"]],[[["done",1,{"goto":[["work","x"],["work","y"]]}],["send",1],["step",[1],{}],["mark"]]]]
5	3	d43708ae["called",1798715251.856637,0,4294967303,"@062ddf913d/99155848716d.0",null,[["@062ddf913d/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'","","f89d78"]]]
5	4	68d2bf6b["called",1798715251.85682,0,4294967305,"@5e20de8855/15e075bd7410.0",null,[["@5e20de8855/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'","","f89d78"]]]
5	5	fa56f01c["returned",1798715251.865024,0,4294967307,"@062ddf913d/99155848716d.0","y"]
5	6	bdace105["returned",1798715251.865198,0,4294967308,"@5e20de8855/15e075bd7410.0","x"]
5	7	c06b4503["returned",1798715251.86908,0,4294967309,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[],[[["done",2]]]]
5	8	c6090a26["returned",1798715251.869515,0,4294967310,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[["0.1:1","task","review","","","@dc0817ada0"]],[[["done",3],["to",2,"sub"],["to",3,"sub"],["step",[2,3],"log",{}],["ready",4],["mark"]],[4,["begin",0],["mark","input"]],[4,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log",{}],["mark"]]]]
5	9	cf8fb1bd["called",1798715251.874765,0,4294967312,"@dc0817ada0/edb569e27d61.0",null,[["@dc0817ada0/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'","","f89d78"]]]
5	10	6e8ad7e2["returned",1798715251.877085,0,4294967314,"@dc0817ada0/edb569e27d61.0",null]
5	11	dea98b6e["returned",1798715251.878842,0,4294967315,"0.1:1",{"interrupt":["approve?"]},[["0.1:2","ask","","o_qdQ4HZU84","['approve?']"]],[[4,["ask",2,"00000004da7f5511d89024cc8fd19dd3"]]]]
5	12	ff0061fe["received",1798715251.956329,0,12884901889,"0.0:0",[[[{"rules":{},"again":false}]],{}],[["0.0:1","wait","__graph__","",""]],[[["renew",{}]]]]
5	13	e6b7737f["received",1798715251.956953,0,12884901891,"0.1:2",[[["yes"]],{}],[["0.1:3","task","review","","","@dc0817ada0"]],[[4,["answered",2,1]]]]
5	14	209b3284["returned",1798715251.978727,0,12884901893,"0.1:3",{"updates":[{"log":["yes"]}]},[],[[4,["done",2],["fold",[2],"log",{}],["mark"]],[["done",4,{"updates":[{"log":["yes"]}]}],["step",[4],"log",{}],["mark"]]]]
5	15	67a5afd9["completed",1798715251.980382,0,12884901894,"",null]
6	0	d596a5fb["created",1798715252.023484,0,1,"",[[2,2,2],"superstep",[[null,{"turn":{"after":"674d78828abb558c2009@15","notes":[[["insert","sub",{"updates":[{"log":["edited"],"ask":false}],"goto":[]}],["fold",[5],"log",{}],["mark","update"]]],"afresh":[]}}],{}],"d55a9330fa734684","sync",{},{}],[],[],"396e542942"]
6	1	45c1f71b["started",1798715252.033744,0,4294967297,"",null,[],[[["insert","sub",{"updates":[{"log":["edited"],"ask":false}],"goto":[]}],["fold",[5],"log",{}],["mark","update"]]]]
6	2	e165fcf5["completed",1798715252.035478,0,4294967298,"",null]
7	0	16028141["created",1798715252.07425,0,1,"",[[2,2,2],"superstep",[[null,{"turn":{"input":[{"log":["hello"]}]}}],{}],"b2840905c8779114","sync",{},{}],[],[],"396e542942"]
7	1	8057b871["started",1798715252.079468,0,4294967297,"",null,[["0.0:0","wait","__graph__","",""],["0:0","task","__start__","","","@94271defa9"]],[[["begin",1],["mark","input"]]]]
7	2	0ab46dd4["returned",1798715252.117953,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@b01e5e1bcd"],["0.1:0","task","work","","","@e5360a6bdf"]],[[["done",1,{"goto":[["work","x"],["work","y"]]}],["send",1],["step",[1],"log",{}],["mark"]]]]
7	3	07f1ec62["called",1798715252.134497,0,4294967303,"@e5360a6bdf/99155848716d.0",null,[["@e5360a6bdf/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'","","f89d78"]]]
7	4	943268ce["called",1798715252.134617,0,4294967305,"@b01e5e1bcd/15e075bd7410.0",null,[["@b01e5e1bcd/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'","","f89d78"]]]
7	5	18d7b0cc["returned",1798715252.139329,0,4294967307,"@e5360a6bdf/99155848716d.0","y"]
7	6	459f1f14["returned",1798715252.139439,0,4294967308,"@b01e5e1bcd/15e075bd7410.0","x"]
7	7	72ff9aff["returned",1798715252.143677,0,4294967309,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[],[[["done",2]]]]
7	8	fcf3c1c1["returned",1798715252.144089,0,4294967310,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[["0.1:1","task","review","","","@d7f89cc6d7"]],[[["done",3],["to",2,"sub"],["to",3,"sub"],["step",[2,3],"log",{}],["ready",4],["mark"]],[4,["begin",0],["mark","input"]],[4,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log",{}],["mark"]]]]
7	9	fede5022["called",1798715252.147455,0,4294967312,"@d7f89cc6d7/edb569e27d61.0",null,[["@d7f89cc6d7/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'","","f89d78"]]]
7	11	4776a7eb["returned",1798715252.16029,0,4294967315,"0.1:1",{"updates":[{"log":["unasked"]}]},[],[[4,["done",2],["fold",[2],"log",{}],["mark"]],[["done",4,{"updates":[{"log":["unasked"]}]}],["step",[4],"log",{}],["mark"]]]]
7	12	ad78982e["completed",1798715252.161478,0,4294967316,"",null]
8	0	6a0e613b["created",1798715252.179762,0,1,"",[[2,2,2],"superstep",[[null,{"turn":{"after":"a9b074761742d3743eb7@12","input":[{"ask":true}]}}],{}],"5b93168f5d646203","sync",{},{}],[],[],"396e542942"]
8	1	cbb788eb["started",1798715252.182517,0,4294967297,"",null,[["0.0:0","wait","__graph__","",""],["0:0","task","__start__","","","@1340a02ac5"]],[[["begin",1],["mark","input"]]]]
8	2	9a0ebfd1["returned",1798715252.195331,0,4294967300,"0:0",{"goto":[["work","x"],["work","y"]]},[["0:1","task","work","","","@13a7f4fda9"],["0.1:0","task","work","","","@4bc2ab20bc"]],[[["done",5,{"goto":[["work","x"],["work","y"]]}],["send",5],["step",[5],{}],["mark"]]]]
8	3	6d3af463["called",1798715252.201205,0,4294967303,"@13a7f4fda9/15e075bd7410.0",null,[["@13a7f4fda9/15e075bd7410.0","task","once","FKSYfdWoz6E","'x', 'x'","","f89d78"]]]
8	4	3e7c90a4["called",1798715252.201321,0,4294967305,"@4bc2ab20bc/99155848716d.0",null,[["@4bc2ab20bc/99155848716d.0","task","once","tX1Aq6J3vhY","'y', 'y'","","f89d78"]]]
8	5	d610d968["returned",1798715252.203077,0,4294967307,"@13a7f4fda9/15e075bd7410.0","x"]
8	6	84890e72["returned",1798715252.203158,0,4294967308,"@4bc2ab20bc/99155848716d.0","y"]
8	7	1328d7c8["returned",1798715252.20468,0,4294967309,"0.1:0",{"updates":[{"log":["y"]}],"goto":["sub"]},[],[[["done",7]]]]
8	8	f797d40b["returned",1798715252.204941,0,4294967310,"0:1",{"updates":[{"log":["x"]}],"goto":["sub"]},[["0:2","task","review","","","@dd2f1c0656"]],[[["done",6],["to",6,"sub"],["to",7,"sub"],["step",[6,7],"log",{}],["ready",8],["mark"]],[8,["begin",0],["mark","input"]],[8,["done",1,{"goto":["review"]}],["to",1,"review"],["ready",2],["fold",[1],"log",{}],["mark"]]]]
8	9	258be7e9["called",1798715252.206864,0,4294967312,"@dd2f1c0656/edb569e27d61.0",null,[["@dd2f1c0656/edb569e27d61.0","task","once","pzQ7j9Fowvk","'review'","","f89d78"]]]
8	10	5af38b38["returned",1798715252.210887,0,4294967314,"@dd2f1c0656/edb569e27d61.0",null]
8	11	b6e61dfc["returned",1798715252.215081,0,4294967315,"0:2",{"interrupt":["approve?"]},[["0:3","ask","","o_qdQ4HZU84","['approve?']"]],[[8,["ask",2,"0000000827e2fd9907267a9cd949598c"]]]]
9	0	1a6becb7["created",1798715252.285119,0,1,"",[[2,2,2],"tally",[[null,{"turn":{"input":[{"total":1}],"entry":["call"]}}],{}],"051a37b0d410c3d8","sync",{},{}],[],[],"396e542942"]
9	1	b5792fcc["started",1798715252.289278,0,4294967297,"",null,[["0.0:0","wait","__graph__","",""],["0:0","task","call","","","@c58de0c541"]],[[["begin",0],["mark","input"]],[["done",1,{"goto":["call"]}],["to",1,"call"],["ready",2],["fold",[1],{"total":["value",1]}],["mark"]]]]
9	2	9a64c74c["called",1798715252.318235,0,4294967300,"@c58de0c541/b50ed59e0866.0",null,[["@c58de0c541/b50ed59e0866.0","workflow","graph-first.invoke","wyKPjPgRyq8","","","","","rAee3IP9WbVM+7iunCMU2TPI"]]]
9	3	ed25b9cc["started",1798715252.318741,0,4294967302,"@c58de0c541/b50ed59e0866.0","098f45e749824c3c",[["@c58de0c541/b50ed59e0866.0/0:0","task","__input__","",""]]]
9	4	949f0d53["returned",1798715252.326378,0,4294967304,"@c58de0c541/b50ed59e0866.0/0:0",{"key":"thread:tally/2/fc6f07cebc1c","caller":"thread:tally/2","node_run":"thread:tally/2","name":"graph-first","graph":"6fd5994a5246d23d","ids":"ff097bcb-dc48-4320-bf74-f4750c67ac0d","input":[{}],"saved":null,"state":null},[["@c58de0c541/b50ed59e0866.0/0:1","task","first","","","@c58de0c541/b50ed59e0866.0/@e8690af745"]],[["$called",2,"thread:tally/2/fc6f07cebc1c",0],["$called",2,"thread:tally/2/fc6f07cebc1c",1,["begin",0],["mark","input"]],["$called",2,"thread:tally/2/fc6f07cebc1c",2,["done",1,{"goto":["first"]}],["to",1,"first"],["ready",2],["fold",[1],{}],["mark"]]]]
9	5	eb7cfe85["returned",1798715252.331534,0,4294967306,"@c58de0c541/b50ed59e0866.0/0:1",{"interrupt":["How many?"]},[["@c58de0c541/b50ed59e0866.0/0:2","ask","","dBUyOs-jSQY","['How many?']"]],[["$called",2,"thread:tally/2/fc6f07cebc1c",3,["ask",2,"00000002b8e7817efc9ba2fa5a96dd51"]]]]
9	6	52722d0b["received",1798715252.433542,1798715252.37579,12884901889,"0.0:0",[[[{"rules":{},"again":false}]],{}],[["0.0:1","wait","__graph__","",""]],[[["renew",{}]]]]
9	7	fc71b3ff["received",1798715252.434271,1798715252.3758001,12884901891,"@c58de0c541/b50ed59e0866.0/0:2",[[[2]],{}],[["@c58de0c541/b50ed59e0866.0/0:3","task","first","","","@c58de0c541/b50ed59e0866.0/@e8690af745"]],[["$called",2,"thread:tally/2/fc6f07cebc1c",4,["answered",2,1]]]]
9	8	8418bd73["called",1798715252.440487,0,12884901893,"@c58de0c541/b50ed59e0866.0/@e8690af745/71fc18c39b02.0",null,[["@c58de0c541/b50ed59e0866.0/@e8690af745/71fc18c39b02.0","task","once","oXe5YULf774","'count', 2","","f89d78"]]]
9	9	19c656e6["returned",1798715252.443896,0,12884901895,"@c58de0c541/b50ed59e0866.0/@e8690af745/71fc18c39b02.0",2]
9	10	a7157522["returned",1798715252.446946,0,12884901896,"@c58de0c541/b50ed59e0866.0/0:3",{"updates":[{"total":2,"seen":{"2":true},"latest":[2]}],"stamp":[1798715252.446842,"ca8b1fa10d8c8a0b"],"goto":["second"]},[["@c58de0c541/b50ed59e0866.0/0:4","task","second","","","@c58de0c541/b50ed59e0866.0/@5a56e40d3b"]],[["$called",2,"thread:tally/2/fc6f07cebc1c",5,["next",2,"second","latest",{"seen":["dict",[[0,1]],{}],"total":["value",2]}],["mark"]]]]
9	11	dc1cea88["returned",1798715252.454058,0,12884901898,"@c58de0c541/b50ed59e0866.0/0:4",{"interrupt":["How many?"]},[["@c58de0c541/b50ed59e0866.0/0:5","ask","","dBUyOs-jSQY","['How many?']"]],[["$called",2,"thread:tally/2/fc6f07cebc1c",6,["ask",3,"00000002c69b5efe9ba541aea6df1f5a"]]]]
9	12	17dadd4f["received",1798715252.541746,0,21474836481,"0.0:1",[[[{"rules":{},"again":false}]],{}],[["0.0:2","wait","__graph__","",""]],[[["renew",{}]]]]
9	13	f5f900eb["received",1798715252.542186,0,21474836483,"@c58de0c541/b50ed59e0866.0/0:5",[[[3]],{}],[["@c58de0c541/b50ed59e0866.0/0:6","task","second","","","@c58de0c541/b50ed59e0866.0/@5a56e40d3b"]],[["$called",2,"thread:tally/2/fc6f07cebc1c",7,["answered",3,1]]]]
9	14	a8bcf5d4["called",1798715252.546906,0,21474836485,"@c58de0c541/b50ed59e0866.0/@5a56e40d3b/2f50dab580d0.0",null,[["@c58de0c541/b50ed59e0866.0/@5a56e40d3b/2f50dab580d0.0","task","once","DOSigYZY97o","'count', 3","","f89d78"]]]
9	15	2ca50d40["returned",1798715252.548726,0,21474836487,"@c58de0c541/b50ed59e0866.0/@5a56e40d3b/2f50dab580d0.0",3]
9	16	6bdc5857["returned",1798715252.55069,0,21474836488,"@c58de0c541/b50ed59e0866.0/0:6",{"updates":[{"total":3,"seen":{"3":true},"latest":[3]}],"stamp":[1798715252.550586,"87e675f434040d96"]},[],[["$called",2,"thread:tally/2/fc6f07cebc1c",8,["done",3],["fold",[3],"latest",{"seen":["dict",[[0,2]],{}],"total":["value",5]}],["mark"]]]]
9	17	b7adc4a1["returned",1798715252.551419,0,21474836489,"@c58de0c541/b50ed59e0866.0",{"values":{"total":5,"seen":{"2":true,"3":true},"latest":[2,3]}}]
9	18	70c52285["returned",1798715252.555125,0,21474836490,"0:0",{"updates":[{"total":5,"seen":{"2":true,"3":true},"latest":[2,3]}],"stamp":[1798715252.555063,"ee22e02d9b22f479"]},[],[[["done",2],["fold",[2],"latest",{"seen":["dict",[[0,2]],{}],"total":["value",6]}],["mark"]]]]
9	19	f623cca2["completed",1798715252.555714,0,21474836491,"",null]
10	0	bed0f4ca["created",1798715252.578518,0,1,"",[[2,2,2],"tally",[[null,{"turn":{"after":"5230c1f01fd9012a1436@19","input":[{}],"entry":["call"]}}],{}],"f6421c70d75a7d46","sync",{},{}],[],[],"396e542942"]
10	1	eeba935b["started",1798715252.587968,0,4294967297,"",null,[["0.0:0","wait","__graph__","",""],["0:0","task","call","","","@c3ef82aeb5"]],[[["snapshot",{"graph":{"values":{"total":6,"seen":{"2":true,"3":true},"latest":[2,3]},"barriers":{},"step":1,"next_id":3,"last":["call"],"activations":[]},"position":["5230c1f01fd9012a1436",19],"checkpoint":{"id":"5230c1f01fd9012a1436:1","parent":"5230c1f01fd9012a1436:0","step":1,"source":"loop","at":1798715252.555125,"metadata":{}}}]],[["begin",0],["mark","input"]],[["done",3,{"goto":["call"]}],["to",3,"call"],["ready",4],["fold",[3],{}],["mark"]]]]
10	2	abc297f3["called",1798715252.59497,0,4294967300,"@c3ef82aeb5/b50ed59e0866.0",null,[["@c3ef82aeb5/b50ed59e0866.0","workflow","graph-first.invoke","wyKPjPgRyq8","","","","","rAee3IP9WbVM+7iunCMU2TPI"]]]
10	3	4e6588e2["started",1798715252.595248,0,4294967302,"@c3ef82aeb5/b50ed59e0866.0","1db460c242713df8",[["@c3ef82aeb5/b50ed59e0866.0/0:0","task","__input__","",""]]]
10	4	59423532["returned",1798715252.599883,0,4294967304,"@c3ef82aeb5/b50ed59e0866.0/0:0",{"key":"thread:tally/4/2a95c92d6079","caller":"thread:tally/4","node_run":"thread:tally/4","name":"graph-first","graph":"6fd5994a5246d23d","ids":"8fc45d22-9f1e-4806-8b78-4e81ef4918de","input":[{}],"saved":null,"state":null},[["@c3ef82aeb5/b50ed59e0866.0/0:1","task","first","","","@c3ef82aeb5/b50ed59e0866.0/@40cb72e6da"]],[["$called",4,"thread:tally/4/2a95c92d6079",0],["$called",4,"thread:tally/4/2a95c92d6079",1,["begin",0],["mark","input"]],["$called",4,"thread:tally/4/2a95c92d6079",2,["done",1,{"goto":["first"]}],["to",1,"first"],["ready",2],["fold",[1],{}],["mark"]]]]
10	5	ddb3ac27["returned",1798715252.602151,0,4294967306,"@c3ef82aeb5/b50ed59e0866.0/0:1",{"interrupt":["How many?"]},[["@c3ef82aeb5/b50ed59e0866.0/0:2","ask","","dBUyOs-jSQY","['How many?']"]],[["$called",4,"thread:tally/4/2a95c92d6079",3,["ask",2,"00000004079541e70c5155926d8436ae"]]]]
10	6	ded5135f["received",1798715252.663199,0,12884901889,"0.0:0",[[[{"rules":{},"again":false}]],{}],[["0.0:1","wait","__graph__","",""]],[[["renew",{}]]]]
10	7	a8f71e7b["received",1798715252.663531,0,12884901891,"@c3ef82aeb5/b50ed59e0866.0/0:2",[[[4]],{}],[["@c3ef82aeb5/b50ed59e0866.0/0:3","task","first","","","@c3ef82aeb5/b50ed59e0866.0/@40cb72e6da"]],[["$called",4,"thread:tally/4/2a95c92d6079",4,["answered",2,1]]]]
10	8	0329dda2["called",1798715252.668834,0,12884901893,"@c3ef82aeb5/b50ed59e0866.0/@40cb72e6da/56ceb7223d7b.0",null,[["@c3ef82aeb5/b50ed59e0866.0/@40cb72e6da/56ceb7223d7b.0","task","once","IJHQSAcqerQ","'count', 4","","f89d78"]]]
10	9	72bc94d1["returned",1798715252.670705,0,12884901895,"@c3ef82aeb5/b50ed59e0866.0/@40cb72e6da/56ceb7223d7b.0",4]
10	10	f94dca7d["returned",1798715252.672241,0,12884901896,"@c3ef82aeb5/b50ed59e0866.0/0:3",{"updates":[{"total":4,"seen":{"4":true},"latest":[4]}],"stamp":[1798715252.672182,"ac875bdcea13100b"],"goto":["second"]},[["@c3ef82aeb5/b50ed59e0866.0/0:4","task","second","","","@c3ef82aeb5/b50ed59e0866.0/@7df56635eb"]],[["$called",4,"thread:tally/4/2a95c92d6079",5,["next",2,"second","latest",{"seen":["dict",[[0,1]],{}],"total":["value",4]}],["mark"]]]]
10	11	7539e11a["returned",1798715252.673959,0,12884901898,"@c3ef82aeb5/b50ed59e0866.0/0:4",{"interrupt":["How many?"]},[["@c3ef82aeb5/b50ed59e0866.0/0:5","ask","","dBUyOs-jSQY","['How many?']"]],[["$called",4,"thread:tally/4/2a95c92d6079",6,["ask",3,"00000004dcdec17109f477f59f9b4a63"]]]]
11	0	421442f8["created",1798715252.716563,0,1,"",[[2,2,2],"uneven",[[null,{"turn":{"input":[{"total":5}],"entry":["quick","slow"]}}],{}],"d9aebbd5817a9bf4","sync",{},{}],[],[],"396e542942"]
11	1	e38cda27["started",1798715252.717925,0,4294967297,"",null,[["0.0:0","wait","__graph__","",""],["0:0","task","quick","","","@e5cb89ee43"],["0.1:0","task","slow","","","@1d74ee5ced"]],[[["begin",0],["mark","input"]],[["done",1,{"goto":["quick","slow"]}],["to",1,"quick"],["to",1,"slow"],["ready",2],["ready",3],["fold",[1],{"total":["value",5]}],["mark"]]]]
11	2	b1a33ebc["returned",1798715252.734063,0,4294967301,"0:0",{"updates":[{"total":3}]},[],[[["done",2]]]]
11	3	28910f82["returned",1798715252.734463,0,4294967302,"0.1:0",{"interrupt":["How many?"]},[["0.1:1","ask","","dBUyOs-jSQY","['How many?']"]],[[["ask",3,"000000039dc31aa87c06622fb255c7ae"]]]]
11	4	46aa2411["noted",1798715252.73727,0,4294967305,"",null,[],[[["preview",0,1,"04e42a6ee7a9",{"total":["value",8]}]]]]
12	0	0257dcdb["created",1798715252.780504,0,1,"",[[2,2,2],"uneven",[[null,{"turn":{"input":[{"total":5}],"entry":["quick","slow"]}}],{}],"ae5b478a3b7d4bae","sync",{},{}],[],[],"396e542942"]
12	1	f69fb389["started",1798715252.783308,0,4294967297,"",null,[["0.0:0","wait","__graph__","",""],["0:0","task","quick","","","@a1ed0c7f9d"],["0.1:0","task","slow","","","@a677a0203a"]],[[["begin",0],["mark","input"]],[["done",1,{"goto":["quick","slow"]}],["to",1,"quick"],["to",1,"slow"],["ready",2],["ready",3],["fold",[1],{"total":["value",5]}],["mark"]]]]
12	2	750f40a1["returned",1798715252.792654,0,4294967301,"0.1:0",{"interrupt":["How many?"]},[["0.1:1","ask","","dBUyOs-jSQY","['How many?']"]],[[["ask",3,"00000003b7ea81d88c7ca879fceaf80e"]]]]
12	3	575030f7["returned",1798715252.793118,0,4294967304,"0:0",{"updates":[{"total":3}]},[],[[["done",2]]]]
12	4	717b7ab5["noted",1798715252.793386,0,4294967305,"",null,[],[[["preview",0,1,"04e42a6ee7a9",{"total":["value",8]}]]]]
12	5	d36396e0["received",1798715252.849242,0,12884901889,"0.0:0",[[[{"rules":{},"again":false}]],{}],[["0.0:1","wait","__graph__","",""]],[[["renew",{}]]]]
12	6	f74d8ebd["received",1798715252.849633,0,12884901891,"0.1:1",[[[10]],{}],[["0.1:2","task","slow","","","@a677a0203a"]],[[["answered",3,1],["fold",[2],{"total":["value",8]}],["mark"]]]]
12	7	91c69c2d["called",1798715252.856201,0,12884901893,"@a677a0203a/c0960c9038a6.0",null,[["@a677a0203a/c0960c9038a6.0","task","once","VYxz3e5vAwg","'slow', 10","","f89d78"]]]
12	8	ccd452e2["returned",1798715252.862491,0,12884901895,"@a677a0203a/c0960c9038a6.0",10]
12	9	bb3fcd8e["returned",1798715252.864488,0,12884901896,"0.1:2",{"interrupt":["How many more?"]},[["0.1:3","ask","","f3osfFepJPs","['How many more?']"]],[[["ask",3,"0000000383102ca52e871ece943a0972"]]]]
12	10	d3b6e0a8["cancel_requested",1798715252.927905,0,21474836481,"",null]
12	11	bac74484["cancelled",1798715252.928965,0,21474836482,"",null]
13	0	b840a0c6["created",1798715252.968616,0,1,"",[[2,2,2],"uneven",[[null,{"turn":{"after":"7d1733cbc1611b33605f@11","afresh":[],"answers":{"thread:cancelled/3":[10]}}}],{}],"00021d87af42ffb5","sync",{},{},[-1,{"@a677a0203a":[{"@a677a0203a/c0960c9038a6.0":[["@a677a0203a/c0960c9038a6.0","task","once","VYxz3e5vAwg","'slow', 10","","f89d78","",""],[-6,"called",1798715252.856201,1798715252.856201,null,null],[-5,"returned",1798715252.862491,1798715252.862491,10,null],1,0,false,[]]},-4,false]},{"seeds":{"@a677a0203a/":"ae5b478a3b7d4bae","@a677a0203a":"ae5b478a3b7d4bae"}}]],[],[],"396e542942"]
13	1	62a1b3d7["started",1798715252.975105,0,4294967297,"",null,[["","patch","keep answers","",""],["0.0:0","wait","__graph__","",""],["0:0","task","slow","","","@a677a0203a"]]]
13	2	b0819a1c["returned",1798715252.986036,0,4294967301,"0:0",{"interrupt":["How many more?"]},[["0:1","ask","","f3osfFepJPs","['How many more?']"]],[[["ask",3,"0000000383102ca52e871ece943a0972"]]]]
14	0	42edaea8["created",1798715253.097554,0,1,"",[[2,2,2],"speech",[[],{}],"06a11f38d2f29a34","sync",{},{}],[],[],"396e542942"]
14	1	f35408bf["started",1798715253.146088,0,4294967297,"",null,[["0:0","task","speak","wyKPjPgRyq8","","","03a7f2"]]]
14	2	0ad1ef32["called",1798715253.159901,0,4294967300,"0:0/ed6e63af51f6.0",null,[["0:0/ed6e63af51f6.0","task","once","KvPAmol7Fzs","'spoken'","","f89d78"]],[{"$emitted":[1,"203b9730de38afee"]}]]
14	3	2d7e1463["returned",1798715253.170068,0,4294967302,"0:0/ed6e63af51f6.0",null]
14	4	cf43dab5["called",1798715253.190569,0,4294967303,"0:0/7696e5887c85.0",null,[["0:0/7696e5887c85.0","ask","","HUcU8wV9E0o","['Go on?']"]],[{"$emitted":[1,"203b9730de38afee"]}]]
14	5	617a1309["emits_replaced",1798715253.416575,0,12884901889,"",["0:0","0:0"]]
14	6	8a9f4f41["received",1798715253.424557,1798715253.3428884,12884901891,"0:0/7696e5887c85.0",[[[true]],{}]]
14	7	b4b1f455["returned",1798715253.430321,1798715253.3486001,12884901892,"0:0",null]
14	8	29e8c2b8["completed",1798715253.431056,0,12884901893,"",null]
15	0	7c205351["created",1798715253.469818,0,1,"",[[2,2,2],"order",[["acme"],{}],"e16c9e4a44a48cd2","sync",{},{}],[],[{"$published":{"attributes":{"tenant":"acme"}}}],"396e542942"]
15	1	2d74635a["started",1798715253.521949,1798715253.469818,4294967297,"",null,[["","patch","$draws","1",""],["0:0","task","once","rI2Opb458X0.","'made', [UUID('9e4e0ffc-eeb3-443e-84f8-1fc07c6e50cb'), d...","","f89d78","12:43e394a0a07c094192cd"]]]
15	2	f1205633["returned",1798715253.528178,0,4294967300,"0:0",[{"~uuid":"9e4e0ffc-eeb3-443e-84f8-1fc07c6e50cb"},{"~datetime":"2026-12-31T11:07:33.521949+00:00"}],[["0:1","task","pack","wyKPjPgRyq8","","","de4d1c"]],[{"$published":{"attributes":{"stage":"packed"}}}]]
15	3	ba0d72aa["published",1798715253.736339,0,4294967302,"",null,[],[{"$published":{"status":"packing"}}]]
15	4	400e9345["returned",1798715253.836482,0,4294967303,"0:1",null,[["","shown","bcec837008d9","HhagGaFreKU","['ship']"],["0:2","ask","","8ZTgRPbU5Zw","['Ship?']"]]]
16	0	bc1a04a4["created",1798715253.846789,0,1,"",[[2,2,2],"order",[["acme"],{}],"9b4770d6ea82dbdc","sync",{},{}],[],[{"$published":{"attributes":{"tenant":"acme"}}}],"396e542942"]
17	0	568d5b5a["created",1798715253.854542,0,1,"",[[2,2,2],"order",[["acme"],{}],"75ccae3371f9566c","sync",{},{}],[],[{"$published":{"attributes":{"tenant":"acme"}}}],"396e542942"]
18	0	896e4000["created",1798715253.863367,0,1,"",[[2,2,2],"tour",[["task"],{}],"04a9e425bbbe330d","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
19	0	416fadf4["created",1798715253.873334,0,1,"",[[2,2,2],"tour",[["at most once"],{}],"c4531ba0f905c512","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
18	1	41ca9f49["started",1798715253.87443,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
18	2	b186836e["sent",1798715253.875187,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","blED9jhBiII","[['task', 1], {}]"]]]
18	3	8fabd694["restart_requested",1798715253.876193,0,4294967301,"",[[["task",1],{}],true]]
18	4	2b395e77["created",1798715253.877132,0,4294967302,"",[[2,2,2],"tour",[["task",1],{}],"9fbd3d13b6987700","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
18	5	1140b614["sent",1798715253.877305,0,4294967303,"kept.0",["numbers",-1]]
18	6	d6e38686["started",1798715253.877466,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
18	7	809c07ca["received",1798715253.877856,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
20	0	e35003d8["created",1798715253.898341,0,1,"",[[2,2,2],"tour",[["nested workflow"],{}],"f60d6f0185e3b7ee","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
19	1	478680c8["started",1798715253.899753,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
19	2	334d4af9["sent",1798715253.900379,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","CntltpdYCBA","[['at most once', 1], {}]"]]]
19	3	8bd57219["restart_requested",1798715253.900868,0,4294967301,"",[[["at most once",1],{}],true]]
18	8	6e5c9c2f["returned",1798715253.901474,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","e56f71e9bd59","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
18	9	38c29362["time",1798715253.911353,1798715253.902474,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","a9NQq9mtSNY.","'scheduling', ['abcdabcdABCD', 0.3589870000326769, UUID(...","","f89d78","12:15fdb8a388d018794b"]]]
19	4	dd0ab2e6["created",1798715253.929755,0,4294967302,"",[[2,2,2],"tour",[["at most once",1],{}],"480e18b05dc0b782","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
19	5	62f5f09e["sent",1798715253.929973,0,4294967303,"kept.0",["numbers",-1]]
19	6	6042a3a3["started",1798715253.930156,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
19	7	7cfb65e4["received",1798715253.930769,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
21	0	ba57719f["created",1798715253.937348,0,1,"",[[2,2,2],"tour",[["waiting task"],{}],"3b05d2fdc9ea3c31","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
18	10	92b8927a["returned",1798715253.941413,0,4294967315,"0:2",["abcdabcdABCD",0.3589870000326769,{"~uuid":"30094547-98c7-47ce-8bed-2e53e53b6842"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","PXApl7vEeik","'task', 'task'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
20	1	fc9eeab7["started",1798715253.944362,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
22	12	18f6eec9["returned",1798715254.09992,0,4294967320,"0.5:0",null]
20	2	df31db72["sent",1798715253.945314,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","YXf8bGgp-24","[['nested workflow', 1], {}]"]]]
20	3	85f29cc1["restart_requested",1798715253.945803,0,4294967301,"",[[["nested workflow",1],{}],true]]
20	4	57accd34["created",1798715253.947107,0,4294967302,"",[[2,2,2],"tour",[["nested workflow",1],{}],"1c3355907847989f","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
20	5	816dacc0["sent",1798715253.947281,0,4294967303,"kept.0",["numbers",-1]]
20	6	76aa3057["started",1798715253.947424,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
20	7	4f229c1b["received",1798715253.947797,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
23	0	c60d357c["created",1798715254.00704,0,1,"",[[2,2,2],"tour",[["retry"],{}],"87f141dbb3a31306","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
22	1	bb7d5777["started",1798715254.014445,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
22	2	b2914a70["sent",1798715254.015798,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","P-P9lEFrFjY","[['child', 1], {}]"]]]
22	3	d90f1da1["restart_requested",1798715254.016267,0,4294967301,"",[[["child",1],{}],true]]
22	4	42c4714f["created",1798715254.023363,0,4294967302,"",[[2,2,2],"tour",[["child",1],{}],"5566b56135a52079","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
22	5	34023d4d["sent",1798715254.023555,0,4294967303,"kept.0",["numbers",-1]]
22	6	faf781de["started",1798715254.023718,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
22	7	88c1851b["received",1798715254.024181,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
20	10	91f750db["returned",1798715254.016741,0,4294967315,"0:2",["abcdabcdABCD",0.9322619867177792,{"~uuid":"4970487e-875b-4376-a617-fc38aee0c243"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","2k91D5klLYw","'task', 'nested workflow'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
21	8	927049ee["returned",1798715254.018296,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","e56f71e9bd59","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
21	9	8328e9b4["time",1798715254.021368,1798715254.019296,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","wzFLGPZte0s.","'scheduling', ['abcdabcdABCD', 0.05399725751601514, UUID...","","f89d78","12:15fd69df4319e6a124"]]]
19	11	b9ec1515["returned",1798715254.025918,0,4294967319,"0.4:0",null]
19	12	9f92da60["returned",1798715254.026221,0,4294967320,"0.5:0",null]
19	13	d9768ae4["returned",1798715254.02637,0,4294967321,"0.6:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
24	0	3fb2289a["created",1798715254.03586,0,1,"",[[2,2,2],"tour",[["sleep"],{}],"368f5e5a2f82c38c","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
20	11	657f148e["returned",1798715254.037816,0,4294967319,"0.6:0",null]
20	12	10ceaba5["returned",1798715254.037994,0,4294967320,"0.5:0",null]
20	13	6ee9247f["returned",1798715254.038096,0,4294967321,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
21	10	f78e4941["returned",1798715254.036744,0,4294967315,"0:2",["abcdabcdABCD",0.05399725751601514,{"~uuid":"a4998c59-9bdb-483b-a78f-2902d58bccb1"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","bQMFUsEr8Wg","'task', 'waiting task'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
20	14	f915a715["attempt_failed",1798715254.074799,0,4294967324,"0:3",[1,1798715254.081124,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
26	0	d3a4abcb["created",1798715254.088495,0,1,"",[[2,2,2],"tour",[["message"],{}],"bdb4f36442a01415","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
25	1	049176d4["started",1798715254.095783,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
25	2	d47d5ad3["sent",1798715254.096686,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","NJLxEZHPa7o","[['question', 1], {}]"]]]
25	3	1eeca2c5["restart_requested",1798715254.097263,0,4294967301,"",[[["question",1],{}],true]]
23	10	10a7b7b4["returned",1798715254.097874,0,4294967315,"0:2",["abcdabcdABCD",0.9219494888256069,{"~uuid":"aa2a4def-faa7-4433-a078-c077e91e3785"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","BRbO_bXkt20","'task', 'retry'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
22	11	d5221816["returned",1798715254.098534,0,4294967319,"0.4:0",null]
19	8	a0537602["returned",1798715253.955817,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","e56f71e9bd59","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
19	9	0d64a57a["time",1798715253.959249,1798715253.956817,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","WsK-Zck-4F4.","'scheduling', ['abcdabcdABCD', 0.6122386535425538, UUID(...","","f89d78","12:15fd495601306a3c3f"]]]
22	0	969e3e33["created",1798715253.974709,0,1,"",[[2,2,2],"tour",[["child"],{}],"1032e704ca35d466","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
20	8	fe398044["returned",1798715253.981216,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","e56f71e9bd59","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
20	9	30a1af79["time",1798715253.984524,1798715253.982216,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","mVqjY8UkcgM.","'scheduling', ['abcdabcdABCD', 0.9322619867177792, UUID(...","","f89d78","12:15fdf6f2be49b03dba"]]]
18	11	8de977a3["returned",1798715253.986414,0,4294967320,"0.6:0",null]
18	12	6a4a2974["returned",1798715253.986832,0,4294967321,"0.4:0",null]
21	1	c20d881a["started",1798715253.987253,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
21	2	942c1d8d["sent",1798715253.987861,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","xUs9n3HwVoA","[['waiting task', 1], {}]"]]]
21	3	96abdaae["restart_requested",1798715253.988247,0,4294967301,"",[[["waiting task",1],{}],true]]
21	4	5cf9e279["created",1798715253.989793,0,4294967302,"",[[2,2,2],"tour",[["waiting task",1],{}],"b4c1cb9d2c3d355c","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
21	5	27b41282["sent",1798715253.990002,0,4294967303,"kept.0",["numbers",-1]]
21	6	5e3e8143["started",1798715253.990178,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
21	7	063c2914["received",1798715253.990965,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
19	10	5b40c0c6["returned",1798715253.998301,0,4294967315,"0:2",["abcdabcdABCD",0.6122386535425538,{"~uuid":"f3db3c41-95b2-48b5-b29c-be57404e2607"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","zipjlYFc1f4","'task', 'at most once'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
21	15	04cbd764["raised",1798715254.191796,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","R9Fq7TqB9No","'waiting task'","","c46b43"]]]
23	14	a273337f["attempt_failed",1798715254.192687,0,4294967324,"0:3",[1,1798715254.1992145,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
25	10	97859ba5["returned",1798715254.194858,0,4294967315,"0:2",["abcdabcdABCD",0.25813113527638354,{"~uuid":"40b3722a-a589-4e00-b9fc-16ad60661272"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","hPvn999ANz0","'task', 'question'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
20	17	a621f146["returned",1798715254.194143,0,4294967329,"0:4",null,[["0:5","task","outer","bhoVlbqpyms","'nested workflow'","","7bf074"]]]
21	17	15345c16["returned",1798715254.273268,0,4294967329,"0:4",null,[["0:5","task","outer","R9Fq7TqB9No","'waiting task'","","7bf074"]]]
20	19	99bd62cc["returned",1798715254.275663,0,4294967333,"0:5/801bb6a0f292.0",2]
22	8	3c319955["returned",1798715254.038333,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","e56f71e9bd59","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
22	9	e2f06a00["time",1798715254.039789,1798715254.0393329,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","fa3znGZ1hQ8.","'scheduling', ['abcdabcdABCD', 0.20540405610403445, UUID...","","f89d78","12:15fd779da110e7728f"]]]
23	1	64380979["started",1798715254.040681,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
23	2	f570a7b7["sent",1798715254.040945,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","8ZOQGLIq3Co","[['retry', 1], {}]"]]]
23	3	860d8b8b["restart_requested",1798715254.041384,0,4294967301,"",[[["retry",1],{}],true]]
23	4	62b7cb07["created",1798715254.042775,0,4294967302,"",[[2,2,2],"tour",[["retry",1],{}],"d616e94145946f8a","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
23	5	06b37317["sent",1798715254.042951,0,4294967303,"kept.0",["numbers",-1]]
23	6	ca947988["started",1798715254.043065,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
23	7	c4edf905["received",1798715254.043383,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
19	14	25bca26f["attempt_failed",1798715254.050156,0,4294967324,"0:3",[1,1798715254.058987,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
25	0	f1348cbd["created",1798715254.055258,0,1,"",[[2,2,2],"tour",[["question"],{}],"4711b66a0f4ef6bc","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
23	8	570f7bcb["returned",1798715254.056396,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","e56f71e9bd59","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
23	9	bb2c091b["time",1798715254.060272,1798715254.057396,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","wHjcBaRNiLw.","'scheduling', ['abcdabcdABCD', 0.9219494888256069, UUID(...","","f89d78","12:15fd0d945c542f4e5a"]]]
22	10	95f5bf2c["returned",1798715254.06175,0,4294967315,"0:2",["abcdabcdABCD",0.20540405610403445,{"~uuid":"09a3f165-d061-4bdd-b784-37334633a567"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","guQETgGzjHY","'task', 'child'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
21	11	b3f8ac1a["returned",1798715254.063427,0,4294967319,"0.6:0",null]
21	12	1c54bb2d["returned",1798715254.063672,0,4294967320,"0.5:0",null]
21	13	00e589ac["returned",1798715254.063799,0,4294967321,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
24	1	921dc2bb["started",1798715254.065335,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
24	2	1fb820a2["sent",1798715254.065873,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","dJhmnTInXdg","[['sleep', 1], {}]"]]]
24	3	5e0c5f01["restart_requested",1798715254.066289,0,4294967301,"",[[["sleep",1],{}],true]]
24	4	f3d3af3e["created",1798715254.068246,0,4294967302,"",[[2,2,2],"tour",[["sleep",1],{}],"e4ead9d776aba7b7","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
24	5	5dc4acd0["sent",1798715254.06847,0,4294967303,"kept.0",["numbers",-1]]
24	6	5ea0f091["started",1798715254.068629,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
24	7	36022c7a["received",1798715254.069074,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
22	13	5818f34c["returned",1798715254.100131,0,4294967321,"0.6:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
24	8	483e22c6["returned",1798715254.10091,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","e56f71e9bd59","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
24	9	437942f3["time",1798715254.104089,1798715254.1019099,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","VjIIg1bBo38.","'scheduling', ['abcdabcdABCD', 0.41547780312006055, UUID...","","f89d78","12:15fd842918908fbe82"]]]
21	14	20a1f9a7["attempt_failed",1798715254.111982,0,4294967324,"0:3",[1,1798715254.1176763,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
19	15	12891ea7["raised",1798715254.11244,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","jZiS98z-a8A","'at most once'","","c46b43"]]]
20	15	20a4a175["raised",1798715254.113323,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","bhoVlbqpyms","'nested workflow'","","c46b43"]]]
25	4	1d8a1675["created",1798715254.113992,0,4294967302,"",[[2,2,2],"tour",[["question",1],{}],"ea9e20fb052287b4","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
25	5	5b4b28e9["sent",1798715254.114191,0,4294967303,"kept.0",["numbers",-1]]
25	6	1a07c9b5["started",1798715254.114339,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
25	7	44e730de["received",1798715254.11484,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
26	1	3ce12612["started",1798715254.118129,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
26	2	4905b8a4["sent",1798715254.118857,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","WvLgrcON1po","[['message', 1], {}]"]]]
26	3	9b8c4b7c["restart_requested",1798715254.119244,0,4294967301,"",[[["message",1],{}],true]]
26	4	e7e54f91["created",1798715254.126546,0,4294967302,"",[[2,2,2],"tour",[["message",1],{}],"2246cd67c1fc98a8","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
26	5	e85a687f["sent",1798715254.126975,0,4294967303,"kept.0",["numbers",-1]]
26	6	18e4ae01["started",1798715254.127172,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
26	7	c1b59480["received",1798715254.128039,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
23	11	ba20c1b9["returned",1798715254.119719,0,4294967319,"0.4:0",null]
23	12	122f3f26["returned",1798715254.119887,0,4294967320,"0.5:0",null]
23	13	ea16ee75["returned",1798715254.119999,0,4294967321,"0.6:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
24	10	4ce60dfe["returned",1798715254.120314,0,4294967315,"0:2",["abcdabcdABCD",0.41547780312006055,{"~uuid":"5f51eb18-dbcc-499d-be2b-adeb88a97eef"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","gDNsTz2XMOc","'task', 'sleep'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
22	14	1087de47["attempt_failed",1798715254.129444,0,4294967324,"0:3",[1,1798715254.1340218,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
22	15	e0537d83["raised",1798715254.210476,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","2PJhuV0Osjk","'child'","","c46b43"]]]
26	10	fda1404f["returned",1798715254.220664,0,4294967315,"0:2",["abcdabcdABCD",0.556641053936167,{"~uuid":"e9d783b3-cf39-4b8b-8948-cca91efac6d9"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","F1eILeRZOFk","'task', 'message'","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
22	17	720832b5["returned",1798715254.275788,0,4294967329,"0:4",null,[["0:5","task","outer","2PJhuV0Osjk","'child'","","7bf074"]]]
23	27	7c151b22["received",1798715254.419591,0,4294967346,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
25	8	25f8bd62["returned",1798715254.131869,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","e56f71e9bd59","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
25	9	0ce1eb1f["time",1798715254.140653,1798715254.132869,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","ZyeWj-J4awk.","'scheduling', ['abcdabcdABCD', 0.25813113527638354, UUID...","","f89d78","12:15fd8f86e4b1e94ea2"]]]
20	16	c0a8727e["attempt_started",1798715254.142618,0,4294967328,"0:4",null]
19	16	cd758289["attempt_started",1798715254.142906,0,4294967328,"0:4",null]
24	11	ed4535d0["returned",1798715254.166146,0,4294967319,"0.6:0",null]
24	12	8e5d618c["returned",1798715254.17124,0,4294967320,"0.5:0",null]
24	13	eeeb8c2d["returned",1798715254.171711,0,4294967321,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
26	8	981e2a68["returned",1798715254.176616,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","e56f71e9bd59","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
26	9	3feec081["time",1798715254.183348,1798715254.177616,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","9XkB9FkBCKE.","'scheduling', ['abcdabcdABCD', 0.556641053936167, UUID('...","","f89d78","12:15fd0d2478fe14c001"]]]
22	16	1da11260["attempt_started",1798715254.23298,0,4294967328,"0:4",null]
20	18	ea71195b["called",1798715254.233175,0,4294967331,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2","","f89d78"]]]
25	11	dbb97feb["returned",1798715254.233292,0,4294967319,"0.6:0",null]
25	12	b9ecb9af["returned",1798715254.233499,0,4294967320,"0.5:0",null]
25	13	407e2fd5["returned",1798715254.233568,0,4294967321,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
21	16	eaab7b20["attempt_started",1798715254.233819,0,4294967328,"0:4",null]
27	0	1a350fad["created",1798715254.234353,0,1,"",[[2,2,2],"tour",[[null],{}],"09af8755b4b17be4","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
23	15	9bf7a8f9["raised",1798715254.246506,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","NhrT57qz2Es","'retry'","","c46b43"]]]
26	11	56ebe62d["returned",1798715254.254116,0,4294967319,"0.6:0",null]
26	12	45d9fdc2["returned",1798715254.254512,0,4294967320,"0.5:0",null]
26	13	6419b645["returned",1798715254.257225,0,4294967321,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
23	16	2ed00e58["attempt_started",1798715254.271823,0,4294967328,"0:4",null]
27	1	eeb0508b["started",1798715254.272014,0,4294967297,"",null,[["0:0","send","numbers","szsNNxOviM0","[-1]"]]]
27	2	4e246e3e["sent",1798715254.272545,0,4294967299,"0:0",["numbers",-1],[["0:1","restart","","awNX_QJhh0c","[[None, 1], {}]"]]]
27	3	2558d23b["restart_requested",1798715254.272837,0,4294967301,"",[[[null,1],{}],true]]
27	4	20e22d91["created",1798715254.278395,0,4294967302,"",[[2,2,2],"tour",[[null,1],{}],"1a059222159f4c2d","sync",{"numbers":[null,"int"],"pipe":[0,"str"]},{}],[],[],"396e542942"]
27	5	118bdf44["sent",1798715254.283595,0,4294967303,"kept.0",["numbers",-1]]
27	6	624cfe4d["started",1798715254.283951,0,4294967304,"",null,[["0:0","wait","numbers","",""]]]
27	7	666ac3ad["received",1798715254.284574,0,4294967306,"0:0",[[[-1]],{"kept.0":"numbers"}],[["0:1","task","once","ZDJXPOuD5gA.","'values', [{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 11805916207...","","f89d78","45:9167ff5e6829238300613cf81af6aba8b8dae4aeffb712c677fd88c0a30d6db1"]]]
24	14	f9402f12["attempt_failed",1798715254.225831,0,4294967324,"0:3",[1,1798715254.2321568,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
31	0	8c45f67a["created",1798715254.495733,0,1,"",[[2,2,2],"child",[["question"],{}],"2cb1893710c8c50a","sync",{},{}],[],[],"396e542942"]
26	30	fcab3a9e["time",1798715254.496338,1798715254.49282,4294967350,"",null]
27	22	44729c0f["returned",1798715254.498201,0,4294967338,"0:5/4824216b1b6e.0/0:0",1]
27	23	2a1c2056["time",1798715254.505225,1798715254.4992008,4294967339,"0:5/4824216b1b6e.0",null,[["0:5/4824216b1b6e.0/0:1","task","gate","eecpp5waGDU","'nested workflow', None","","8fbe24"]]]
26	31	9ac8a0f2["withdrawn",1798715254.501307,0,4294967351,"0:6",null,[["0:7","spawn","child","3HaZxR0GZaM","'message'","","b19a03"]]]
25	32	2aa05155["spawned",1798715254.522169,0,4294967353,"0:7",["question.4ea80d070cbc",false],[["0:8","wait","child","",""]]]
33	0	a32069a4["created",1798715254.609706,0,1,"",[[2,2,2],"child",[[null],{}],"a161a1b7118802c4","sync",{},{}],[],[],"396e542942"]
31	3	aef4ab74["returned",1798715254.611632,0,4294967301,"0:1",4]
31	4	172607ef["completed",1798715254.612068,0,4294967302,"",4]
23	35	c9a90b54["attempt_failed",1798715254.652377,0,4294967358,"0:9",[1,1798722454.6522028,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 0"],"state":{"code":0},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 84, in slow_to_retry\\n    raise Refused(code=0)"}},"0:9"]]
32	3	4eb2c494["returned",1798715254.656789,0,4294967301,"0:1",4]
32	4	e2d49e44["completed",1798715254.657275,0,4294967302,"",4]
33	1	85a57e14["started",1798715254.665799,1798715254.609706,4294967297,"",null,[["0:0","task","gate","-Fnb1kI0B7Q","'child', None","","8fbe24"]]]
33	2	ff060f8f["returned",1798715254.672278,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4","","f89d78"]]]
26	36	61fe6bad["received",1798715254.713598,0,4294967360,"0.9:0",[[[["6aa19a7d4000f6e9933503a2","add",{"~hidden":"[[\\"item\\"],{}]"}]]],{}],[["0.9:1","wait","$calls","",""],["0.10:0","task","once","jqMfnctpj3U","'update', 'item'","","f89d78"]]]
26	37	841b2794["returned",1798715254.724537,0,4294967363,"0.10:0","item",[["0.10:1","reply","6aa19a7d4000f6e9933503a2","",""]]]
26	38	af5d92c5["returned",1798715254.725114,0,4294967365,"0.10:1",null]
34	0	5cb04f9c["created",1798715254.738126,0,1,"",[[2,2,2],"fragile",[[],{}],"7b13fddb7c8e3e47","sync",{},{}],[],[],"396e542942"]
34	1	22e197e5["started",1798715254.745638,0,4294967297,"",null,[["0:0","task","once","q3DoN9Me8KQ","'before'","","f89d78"]]]
34	2	32f38ed8["returned",1798715254.750925,0,4294967299,"0:0",null,[["0:1","task","fails_while_recording","wyKPjPgRyq8","","","fcc9a7"]]]
34	3	392e4a72["raised",1798715254.753077,0,4294967301,"0:1",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 194, in fails_while_recording\\n    raise Refused(code=500)"}}]
34	4	77e8b7ee["failed",1798715254.753498,0,4294967302,"",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 194, in fails_while_recording\\n    raise Refused(code=500)"}}]
35	0	5cb04f9c["created",1798715254.738126,0,1,"",[[2,2,2],"fragile",[[],{}],"7b13fddb7c8e3e47","sync",{},{}],[],[],"396e542942"]
35	1	22e197e5["started",1798715254.745638,0,4294967297,"",null,[["0:0","task","once","q3DoN9Me8KQ","'before'","","f89d78"]]]
35	2	32f38ed8["returned",1798715254.750925,0,4294967299,"0:0",null,[["0:1","task","fails_while_recording","wyKPjPgRyq8","","","fcc9a7"]]]
35	3	13a8a081["forked",1798715254.790387,0,25769803778,"",{"void":[2],"carry":[2],"failed":[],"seed":"db7d52c3f437706d","source":"failed"}]
35	4	bdcaa479["returned",1798715254.806966,1798715254.750925,30064771073,"0:0",null,[["0:1","task","fails_while_recording","wyKPjPgRyq8","","","fcc9a7"]],[],"396e542942"]
35	5	08038c0c["raised",1798715254.813201,0,30064771075,"0:1",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 194, in fails_while_recording\\n    raise Refused(code=500)"}}]
35	6	33b0ca88["failed",1798715254.813746,0,30064771076,"",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 194, in fails_while_recording\\n    raise Refused(code=500)"}}]
36	0	28030212["created",1798715254.819271,0,1,"",[[2,2,2],"spinning",[[],{}],"06ebe13feb0a2e5a","sync",{},{}],[],[],"396e542942"]
37	1	82ce3936["started",1798715254.901317,0,4294967297,"",null]
37	2	6adca13e["cancel_requested",1798715254.913427,0,4294967298,"",null,[["0:0","task","gate","KLkISdatxSc","'clean-up', 'cancelled'","","8fbe24"]]]
37	3	c0f8ae1a["returned",1798715254.930138,0,4294967300,"0:0",null]
37	4	63e795c2["cancelled",1798715254.930738,0,4294967301,"",null]
38	1	59296e79["started",1798715254.952895,0,4294967297,"",null]
38	2	9ff89d42["cancel_requested",1798715254.961266,0,4294967298,"",null,[["0:0","task","gate","KWg27XUgdBs","'clean-up', 'clean-up'","","8fbe24"]]]
24	15	efaf651b["raised",1798715254.288079,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","hFJcNaxSzFc","'sleep'","","c46b43"]]]
25	14	99174846["attempt_failed",1798715254.290783,0,4294967324,"0:3",[1,1798715254.2978613,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
26	14	6c091880["attempt_failed",1798715254.293956,0,4294967324,"0:3",[1,1798715254.3031092,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
23	17	686998ca["returned",1798715254.305173,0,4294967329,"0:4",null,[["0:5","task","outer","NhrT57qz2Es","'retry'","","7bf074"]]]
27	8	0efadcb8["returned",1798715254.305627,0,4294967308,"0:1",[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],[["","patch","a change","",""],["","shown","e56f71e9bd59","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]],["a note"]]
27	9	ba664c12["time",1798715254.30804,1798715254.306627,4294967312,"",null,[["","patch","$draws","2",""],["0:2","task","once","N0mEFXZr5rw.","'scheduling', ['abcdabcdABCD', 0.6724123379297987, UUID(...","","f89d78","12:15fdcfe34a219d509d"]]]
21	18	e4f2a267["called",1798715254.314348,0,4294967331,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2","","f89d78"]]]
20	20	b513abd8["called",1798715254.315875,0,4294967334,"0:5/4ba7cc659bab.0",null,[["0:5/4ba7cc659bab.0","workflow","inner","bhoVlbqpyms","'nested workflow'","","003dfe"]]]
20	21	28d0ffc1["started",1798715254.317319,0,4294967336,"0:5/4ba7cc659bab.0","f23026e1056e868f",[["0:5/4ba7cc659bab.0/0:0","task","once","2jxqc8T8LvA","'inner', 1","","f89d78"]]]
22	18	1a8d1ef2["called",1798715254.31814,0,4294967331,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2","","f89d78"]]]
24	16	a6566fb9["attempt_started",1798715254.318326,0,4294967328,"0:4",null]
25	15	29e2c347["raised",1798715254.32141,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","KHG6H9cUSSs","'question'","","c46b43"]]]
23	18	91876ca3["called",1798715254.330833,0,4294967331,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2","","f89d78"]]]
27	10	97bb6c19["returned",1798715254.331262,0,4294967315,"0:2",["abcdabcdABCD",0.6724123379297987,{"~uuid":"2dbaa565-eea1-499b-b835-9d82efc73070"}],[["0.4:0","task","once","yXnOwOHL-WA","'left'","","f89d78"],["0.5:0","task","gate","U10wINOU-NY","'task', None","","8fbe24"],["0.6:0","task","once","lp0skSLsfC0","'right'","","f89d78"]]]
21	19	0c841049["returned",1798715254.333084,0,4294967333,"0:5/801bb6a0f292.0",2]
20	22	799862d9["returned",1798715254.333255,0,4294967338,"0:5/4ba7cc659bab.0/0:0",1]
20	23	7d3b9820["time",1798715254.336919,1798715254.334255,4294967339,"0:5/4ba7cc659bab.0",null,[["0:5/4ba7cc659bab.0/0:1","task","gate","H4fIuug1LZo","'nested workflow', 'nested workflow'","","8fbe24"]]]
22	19	945b0396["returned",1798715254.333987,0,4294967333,"0:5/801bb6a0f292.0",2]
24	17	924cb217["returned",1798715254.334108,0,4294967329,"0:4",null,[["0:5","task","outer","hFJcNaxSzFc","'sleep'","","7bf074"]]]
26	15	184f11ef["raised",1798715254.33606,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","3HaZxR0GZaM","'message'","","c46b43"]]]
25	16	a520a491["attempt_started",1798715254.343054,0,4294967328,"0:4",null]
26	16	cefbe1cb["attempt_started",1798715254.347252,0,4294967328,"0:4",null]
24	18	afc00242["called",1798715254.349144,0,4294967331,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2","","f89d78"]]]
22	20	03b40e72["called",1798715254.349439,0,4294967334,"0:5/2d79a47e554e.0",null,[["0:5/2d79a47e554e.0","workflow","inner","2PJhuV0Osjk","'child'","","003dfe"]]]
22	21	bd92c0ec["started",1798715254.349675,0,4294967336,"0:5/2d79a47e554e.0","dc599a4f4446a1b6",[["0:5/2d79a47e554e.0/0:0","task","once","2jxqc8T8LvA","'inner', 1","","f89d78"]]]
21	20	a5cbb370["called",1798715254.350447,0,4294967334,"0:5/196f27882e91.0",null,[["0:5/196f27882e91.0","workflow","inner","R9Fq7TqB9No","'waiting task'","","003dfe"]]]
23	26	5046b555["returned",1798715254.41905,0,4294967343,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
21	21	fa1fba05["started",1798715254.350607,0,4294967336,"0:5/196f27882e91.0","41522b5b8d297b96",[["0:5/196f27882e91.0/0:0","task","once","2jxqc8T8LvA","'inner', 1","","f89d78"]]]
27	11	154794a7["returned",1798715254.351663,0,4294967319,"0.6:0",null]
27	12	7a14b858["returned",1798715254.351885,0,4294967320,"0.5:0",null]
27	13	d235b720["returned",1798715254.351979,0,4294967321,"0.4:0",null,[["0:3","task","flaky","wyKPjPgRyq8","","","0d4d84"]]]
23	19	0543cc72["returned",1798715254.352248,0,4294967333,"0:5/801bb6a0f292.0",2]
25	17	2a1c342a["returned",1798715254.354392,0,4294967329,"0:4",null,[["0:5","task","outer","KHG6H9cUSSs","'question'","","7bf074"]]]
26	17	19abc5de["returned",1798715254.367408,0,4294967329,"0:4",null,[["0:5","task","outer","3HaZxR0GZaM","'message'","","7bf074"]]]
24	19	cd0f49c8["returned",1798715254.367979,0,4294967333,"0:5/801bb6a0f292.0",2]
22	22	9bde0921["returned",1798715254.368133,0,4294967338,"0:5/2d79a47e554e.0/0:0",1]
22	23	04c8bd2b["time",1798715254.376926,1798715254.369133,4294967339,"0:5/2d79a47e554e.0",null,[["0:5/2d79a47e554e.0/0:1","task","gate","jZuQpNIGG1U","'nested workflow', 'child'","","8fbe24"]]]
21	22	bf0a66b4["returned",1798715254.369069,0,4294967338,"0:5/196f27882e91.0/0:0",1]
21	23	4537079b["time",1798715254.379538,1798715254.370069,4294967339,"0:5/196f27882e91.0",null,[["0:5/196f27882e91.0/0:1","task","gate","xoxzlKS9bdM","'nested workflow', 'waiting task'","","8fbe24"]]]
23	20	4e7de42c["called",1798715254.370754,0,4294967334,"0:5/04dd2af97591.0",null,[["0:5/04dd2af97591.0","workflow","inner","NhrT57qz2Es","'retry'","","003dfe"]]]
23	21	3b67a816["started",1798715254.371087,0,4294967336,"0:5/04dd2af97591.0","a7ba4e3e5706c883",[["0:5/04dd2af97591.0/0:0","task","once","2jxqc8T8LvA","'inner', 1","","f89d78"]]]
27	14	73feb1bf["attempt_failed",1798715254.376393,0,4294967324,"0:3",[1,1798715254.3814259,{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 1"],"state":{"code":1},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},"0:3"]]
25	18	fa68ea09["called",1798715254.384474,0,4294967331,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2","","f89d78"]]]
23	22	bc874fe7["returned",1798715254.386981,0,4294967338,"0:5/04dd2af97591.0/0:0",1]
23	23	fc5eab78["time",1798715254.390045,1798715254.387981,4294967339,"0:5/04dd2af97591.0",null,[["0:5/04dd2af97591.0/0:1","task","gate","BHKedgm7ugw","'nested workflow', 'retry'","","8fbe24"]]]
21	24	95dc21b0["returned",1798715254.387768,0,4294967341,"0:5/196f27882e91.0/0:1",null]
21	25	ecdaf255["returned",1798715254.388051,0,4294967342,"0:5/196f27882e91.0",1]
22	24	b407c5c7["returned",1798715254.388176,0,4294967341,"0:5/2d79a47e554e.0/0:1",null]
22	25	9437aed5["returned",1798715254.388408,0,4294967342,"0:5/2d79a47e554e.0",1]
24	20	1e11279f["called",1798715254.388598,0,4294967334,"0:5/52833b3cc570.0",null,[["0:5/52833b3cc570.0","workflow","inner","hFJcNaxSzFc","'sleep'","","003dfe"]]]
24	21	dde7eb9f["started",1798715254.388758,0,4294967336,"0:5/52833b3cc570.0","2d21f3fc6b7715cf",[["0:5/52833b3cc570.0/0:0","task","once","2jxqc8T8LvA","'inner', 1","","f89d78"]]]
26	18	f3c46601["called",1798715254.389225,0,4294967331,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2","","f89d78"]]]
25	19	655e9a96["returned",1798715254.395289,0,4294967333,"0:5/801bb6a0f292.0",2]
27	15	13bba831["raised",1798715254.396913,0,4294967326,"0:3",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 2"],"state":{"code":2},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 78, in flaky\\n    raise Refused(code=tercet.info().attempt)"}},[["0:4","task","risky","7ubp2NFfFwg","None","","c46b43"]]]
26	19	d20c6aba["returned",1798715254.398692,0,4294967333,"0:5/801bb6a0f292.0",2]
24	22	afdf888a["returned",1798715254.398845,0,4294967338,"0:5/52833b3cc570.0/0:0",1]
24	23	ff2f0092["time",1798715254.408116,1798715254.399845,4294967339,"0:5/52833b3cc570.0",null,[["0:5/52833b3cc570.0/0:1","task","gate","XrPQHw_yl20","'nested workflow', 'sleep'","","8fbe24"]]]
22	26	3ec3d7e2["returned",1798715254.39929,0,4294967343,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
22	27	30cce034["received",1798715254.399756,0,4294967346,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
22	28	a444d4f6["sent",1798715254.40198,0,4294967347,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8","","","51569c"]]]
22	29	c45052cb["closed",1798715254.403622,0,4294967349,"","pipe"]
21	26	cf9556d6["called",1798715254.404543,0,4294967343,"0:5/406c0bbfc67d.0",null,[["0:5/406c0bbfc67d.0","wait","numbers","",""]]]
23	24	b570ac19["returned",1798715254.407452,0,4294967341,"0:5/04dd2af97591.0/0:1",null]
23	25	835cc871["returned",1798715254.407704,0,4294967342,"0:5/04dd2af97591.0",1]
27	16	35efce05["attempt_started",1798715254.411064,0,4294967328,"0:4",null]
25	20	d70220d3["called",1798715254.411262,0,4294967334,"0:5/c3fb5f37d4de.0",null,[["0:5/c3fb5f37d4de.0","workflow","inner","KHG6H9cUSSs","'question'","","003dfe"]]]
25	21	553d9348["started",1798715254.411393,0,4294967336,"0:5/c3fb5f37d4de.0","98a80a582ed4f7df",[["0:5/c3fb5f37d4de.0/0:0","task","once","2jxqc8T8LvA","'inner', 1","","f89d78"]]]
22	30	4863c385["time",1798715254.413965,1798715254.41198,4294967350,"",null]
22	31	d46e44bf["withdrawn",1798715254.414265,0,4294967351,"0:6",null,[["0:7","spawn","child","2PJhuV0Osjk","'child'","","b19a03"]]]
26	20	1ed27a2a["called",1798715254.41648,0,4294967334,"0:5/1633e5bbb0fc.0",null,[["0:5/1633e5bbb0fc.0","workflow","inner","3HaZxR0GZaM","'message'","","003dfe"]]]
26	21	9fa80290["started",1798715254.416618,0,4294967336,"0:5/1633e5bbb0fc.0","8555d2968b4705b4",[["0:5/1633e5bbb0fc.0/0:0","task","once","2jxqc8T8LvA","'inner', 1","","f89d78"]]]
24	24	6c18b027["returned",1798715254.418453,0,4294967341,"0:5/52833b3cc570.0/0:1",null]
24	25	baebe2f8["returned",1798715254.418921,0,4294967342,"0:5/52833b3cc570.0",1]
23	28	5c4d62e5["sent",1798715254.419837,0,4294967347,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8","","","51569c"]]]
23	29	256a37a5["closed",1798715254.422335,0,4294967349,"","pipe"]
28	0	3fbe8f26["created",1798715254.425635,0,1,"",[[2,2,2],"child",[["child"],{}],"4eb85e4e65d2bcdb","sync",{},{}],[],[],"396e542942"]
25	22	b9fb0759["returned",1798715254.426239,0,4294967338,"0:5/c3fb5f37d4de.0/0:0",1]
25	23	7ec54eae["time",1798715254.427471,1798715254.427239,4294967339,"0:5/c3fb5f37d4de.0",null,[["0:5/c3fb5f37d4de.0/0:1","task","gate","Uj0P6FdSlNU","'nested workflow', 'question'","","8fbe24"]]]
27	17	65b20ccf["returned",1798715254.42689,0,4294967329,"0:4",null,[["0:5","task","outer","7ubp2NFfFwg","None","","7bf074"]]]
23	30	38062011["time",1798715254.431066,1798715254.429837,4294967350,"",null]
23	31	8c26f6d0["withdrawn",1798715254.431508,0,4294967351,"0:6",null,[["0:7","spawn","child","NhrT57qz2Es","'retry'","","b19a03"]]]
24	26	98c376f1["returned",1798715254.43564,0,4294967343,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
24	27	9972937b["received",1798715254.436602,0,4294967346,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
24	28	76ee5b1d["sent",1798715254.437094,0,4294967347,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8","","","51569c"]]]
24	29	e7978db8["closed",1798715254.43896,0,4294967349,"","pipe"]
24	30	ca4dde83["time",1798715254.448635,1798715254.447094,4294967350,"",null]
24	31	c25d17cc["withdrawn",1798715254.449625,0,4294967351,"0:6",null,[["0:7","spawn","child","hFJcNaxSzFc","'sleep'","","b19a03"]]]
26	22	076527aa["returned",1798715254.43926,0,4294967338,"0:5/1633e5bbb0fc.0/0:0",1]
26	23	ebce272e["time",1798715254.442224,1798715254.44026,4294967339,"0:5/1633e5bbb0fc.0",null,[["0:5/1633e5bbb0fc.0/0:1","task","gate","jexUwDoPYNA","'nested workflow', 'message'","","8fbe24"]]]
29	0	4128bfd0["created",1798715254.456129,0,1,"",[[2,2,2],"child",[["retry"],{}],"4c4db649f2fe2744","sync",{},{}],[],[],"396e542942"]
22	32	e30e4990["spawned",1798715254.456803,0,4294967353,"0:7",["child.48089be26724",false],[["0:8","wait","child","",""]]]
25	24	8e2b41e9["returned",1798715254.458135,0,4294967341,"0:5/c3fb5f37d4de.0/0:1",null]
25	25	4424c6b4["returned",1798715254.458502,0,4294967342,"0:5/c3fb5f37d4de.0",1]
27	18	f41665a4["called",1798715254.458788,0,4294967331,"0:5/801bb6a0f292.0",null,[["0:5/801bb6a0f292.0","task","once","-4zZNXWI4kA","'outer', 2","","f89d78"]]]
30	0	f2c09145["created",1798715254.461603,0,1,"",[[2,2,2],"child",[["sleep"],{}],"cc12436b55033f2a","sync",{},{}],[],[],"396e542942"]
26	24	3b44fb09["returned",1798715254.462518,0,4294967341,"0:5/1633e5bbb0fc.0/0:1",null]
26	25	b15cc530["returned",1798715254.463021,0,4294967342,"0:5/1633e5bbb0fc.0",1]
27	19	b2b74d00["returned",1798715254.471552,0,4294967333,"0:5/801bb6a0f292.0",2]
25	26	c38042b1["returned",1798715254.471792,0,4294967343,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
25	27	28a85a7c["received",1798715254.472668,0,4294967346,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
25	28	a6ffc3f1["sent",1798715254.473172,0,4294967347,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8","","","51569c"]]]
25	29	f0f7d22b["closed",1798715254.474004,0,4294967349,"","pipe"]
23	32	a175660e["spawned",1798715254.474247,0,4294967353,"0:7",["retry.8519e04bd760",false],[["0:8","wait","child","",""]]]
26	26	a51b6116["returned",1798715254.481436,0,4294967343,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
26	27	3705ac43["received",1798715254.482381,0,4294967346,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
26	28	de16ce55["sent",1798715254.48282,0,4294967347,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8","","","51569c"]]]
26	29	703f442f["closed",1798715254.483508,0,4294967349,"","pipe"]
24	32	b5b19537["spawned",1798715254.483703,0,4294967353,"0:7",["sleep.0ff04bcc3b5d",false],[["0:8","wait","child","",""]]]
25	30	63e81639["time",1798715254.484457,1798715254.483172,4294967350,"",null]
25	31	33f69e3d["withdrawn",1798715254.4846,0,4294967351,"0:6",null,[["0:7","spawn","child","KHG6H9cUSSs","'question'","","b19a03"]]]
27	20	92fd72a7["called",1798715254.490881,0,4294967334,"0:5/4824216b1b6e.0",null,[["0:5/4824216b1b6e.0","workflow","inner","7ubp2NFfFwg","None","","003dfe"]]]
27	21	f822be45["started",1798715254.491173,0,4294967336,"0:5/4824216b1b6e.0","dea63cb8ae0a21c0",[["0:5/4824216b1b6e.0/0:0","task","once","2jxqc8T8LvA","'inner', 1","","f89d78"]]]
32	0	8184f6c3["created",1798715254.567573,0,1,"",[[2,2,2],"child",[["message"],{}],"e77b3f8ef73102c7","sync",{},{}],[],[],"396e542942"]
29	1	c6c41890["started",1798715254.56822,1798715254.456129,4294967297,"",null,[["0:0","task","gate","_DfRt1MJA8Q","'child', 'retry'","","8fbe24"]]]
28	1	4bab17c2["started",1798715254.569078,1798715254.425635,4294967297,"",null,[["0:0","task","gate","JWJFpkzj5D8","'child', 'child'","","8fbe24"]]]
27	24	3ddd0fbe["returned",1798715254.569521,0,4294967341,"0:5/4824216b1b6e.0/0:1",null]
27	25	06c29955["returned",1798715254.569926,0,4294967342,"0:5/4824216b1b6e.0",1]
30	1	a585232e["started",1798715254.571558,1798715254.461603,4294967297,"",null,[["0:0","task","gate","8XnD-23MCjI","'child', 'sleep'","","8fbe24"]]]
31	1	de642b27["started",1798715254.580736,1798715254.495733,4294967297,"",null,[["0:0","task","gate","7QWlW4dTKrE","'child', 'question'","","8fbe24"]]]
30	2	54c3f0d9["returned",1798715254.586729,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4","","f89d78"]]]
27	26	ecc304e9["returned",1798715254.587765,0,4294967343,"0:5",3,[["0.7:0","send","pipe","iSPsIq_Jf3U","['handed over']"],["0.8:0","wait","pipe","",""]]]
27	27	244a4a05["received",1798715254.588775,0,4294967346,"0.8:0",[[["handed over"]],{"0.7:0":"pipe"}]]
27	28	46c040cd["sent",1798715254.589127,0,4294967347,"0.7:0",["pipe","handed over"],[["0:6","task","sleep_forever","wyKPjPgRyq8","","","51569c"]]]
27	29	df6946b2["closed",1798715254.590044,0,4294967349,"","pipe"]
29	2	ba5448cf["returned",1798715254.590389,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4","","f89d78"]]]
26	32	5befab52["spawned",1798715254.590883,0,4294967353,"0:7",["message.d0672d00589e",false],[["0:8","wait","child","",""]]]
31	2	c439eb01["returned",1798715254.595811,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4","","f89d78"]]]
27	30	1748c4bb["time",1798715254.600518,1798715254.599127,4294967350,"",null]
27	31	9f8c6b73["withdrawn",1798715254.600889,0,4294967351,"0:6",null,[["0:7","spawn","child","7ubp2NFfFwg","None","","b19a03"]]]
29	3	8258ada2["returned",1798715254.603908,0,4294967301,"0:1",4]
29	4	40e12f4b["completed",1798715254.604217,0,4294967302,"",4]
30	3	3f284dd4["returned",1798715254.604324,0,4294967301,"0:1",4]
30	4	151a18ca["completed",1798715254.604463,0,4294967302,"",4]
32	1	d04cbc39["started",1798715254.621512,1798715254.567573,4294967297,"",null,[["0:0","task","gate","6LFZddenMwI","'child', 'message'","","8fbe24"]]]
24	33	e2d63e36["child_ended",1798715254.631854,1798715254.604463,4294967355,"",["sleep.0ff04bcc3b5d","completed",4]]
24	34	7c6387db["received",1798715254.632043,0,4294967356,"0:8",[[true],{}]]
23	33	1b8046f8["child_ended",1798715254.634452,1798715254.604217,4294967355,"",["retry.8519e04bd760","completed",4]]
23	34	9fc22b45["received",1798715254.634712,0,4294967356,"0:8",[[true],{}],[["0:9","task","slow_to_retry","wyKPjPgRyq8","","","412603"]]]
27	32	0e9f7fb1["spawned",1798715254.635624,0,4294967353,"0:7",["finished.b6793458e959",false],[["0:8","wait","child","",""]]]
25	33	c36508a7["child_ended",1798715254.639475,1798715254.612068,4294967355,"",["question.4ea80d070cbc","completed",4]]
25	34	9ee9e78f["received",1798715254.639815,0,4294967356,"0:8",[[true],{}],[["0:9","ask","","znlWkMwbjtA.","[[{(1, 2)}, {1: 'a', '1': b'\\\\x00'}, 118059162071741130342...","","","45:cc2b4577d0894295af067b9efb0688afdb8b1cb605b94d55bb1275b86de5e7db"]]]
32	2	b4d470e5["returned",1798715254.644181,0,4294967299,"0:0",null,[["0:1","task","once","yTvGWdHBcI8","'child', 4","","f89d78"]]]
26	33	8163b3e1["child_ended",1798715254.676105,1798715254.657275,4294967355,"",["message.d0672d00589e","completed",4]]
26	34	6f4c7a69["received",1798715254.676623,0,4294967356,"0:8",[[true],{}],[["0:9","wait","2 on late","",""],["0.9:0","wait","$calls","",""]]]
26	35	fca6e159["rejected",1798715254.678341,1798715254.1480603,4294967359,"",["late","of the wrong type","expected int, found str 'of the wrong type'",null]]
33	3	f5c9dbbc["returned",1798715254.680973,0,4294967301,"0:1",4]
33	4	4241d696["completed",1798715254.681452,0,4294967302,"",4]
27	33	451a32fa["child_ended",1798715254.697488,1798715254.681452,4294967355,"",["finished.b6793458e959","completed",4]]
27	34	a1e4d964["received",1798715254.6977,0,4294967356,"0:8",[[true],{}]]
27	35	fe1e6832["completed",1798715254.698907,0,4294967357,"",[-1,[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],true,2,false,3,"handed over",4]]
26	39	0460a3f6["rejected",1798715254.742614,1798715254.2045996,4294967366,"",["late","also wrong","expected int, found str 'also wrong'",null]]
34	5	49fa69f8["retried",1798715254.7668943,0,8589934594,"",{"void":[3,4],"carry":[],"failed":[["0:1","0:1"]]}]
34	6	abe9f808["raised",1798715254.784453,0,17179869186,"0:1",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 194, in fails_while_recording\\n    raise Refused(code=500)"}}]
34	7	a460fd25["failed",1798715254.785068,0,17179869187,"",{"~error":{"class":"tests.released.programs:Refused","bases":["builtins:Exception","builtins:BaseException"],"unique":true,"args":["refused with 500"],"state":{"code":500},"traceback":"  File \\"/srv/tercet/tests/released/programs.py\\", line 194, in fails_while_recording\\n    raise Refused(code=500)"}}]
36	1	706dc38e["started",1798715254.824019,0,4294967297,"",null,[["0:0","task","once","q3DoN9Me8KQ","'before'","","f89d78"]]]
36	2	c897b22c["returned",1798715254.828601,0,4294967299,"0:0",null]
36	3	2283a89b["held",1798715254.86738,0,4294967300,"",{"void":[2],"carry":[2],"failed":[]}]
37	0	ee5c3923["created",1798715254.884391,0,1,"",[[2,2,2],"tidy",[["cancelled"],{}],"ca56a7d6e7f04170","sync",{},{}],[],[],"396e542942"]
38	0	bcf2f91f["created",1798715254.923514,0,1,"",[[2,2,2],"tidy",[["clean-up"],{}],"31cf828c49b7e73a","sync",{},{}],[],[],"396e542942"]
39	0	e496dfac["created",1798715254.962166,0,1,"",[[2,2,2],"fragile",[[],{}],"c8536c9f5e0a5c6d","sync",{},{}],[],[],"396e542942"]
\.


--
-- Data for Name: messages; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.messages (run, number, text) FROM stdin;
26	5	{"kind":"message","at":1798715254.7331495,"channel":"late","value":1}
\.


--
-- Data for Name: receipts; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.receipts (writer, number, result, expires) FROM stdin;
8e40f2784c084756a7165b613a5ebe9b	35	{"work": false, "freed": false, "batches": 1, "refusals": {}}	2027-01-01 12:00:00+00
1a0af5745f7c42db91e430025e799b35	23	{"work": false, "freed": false, "batches": 1, "refusals": {}}	2027-01-01 12:00:00+00
a8336c251d3945b68a0a0ae9426d9341	1	{"work": false, "freed": false, "batches": 1, "refusals": {}}	2027-01-01 12:00:00+00
c59104348e0e44eab04dbd3c0800610c	106	{"work": false, "freed": false, "batches": 1, "refusals": {}}	2027-01-01 12:00:00+00
c56268df4b664dc3a7275319b8ceb7f6	8	{"work": false, "freed": false, "batches": 2, "refusals": {}}	2027-01-01 12:00:00+00
51d969c44bc8461ebc544efab981ddb9	7	{"work": false, "freed": false, "batches": 1, "refusals": {}}	2027-01-01 12:00:00+00
bec69d66bdce421db9354704a37da0a1	42	{"work": false, "freed": false, "batches": 1, "refusals": {}}	2027-01-01 12:00:00+00
506dc8d1ad5847fd8fd2ab12b0ba99f0	36	{"work": false, "freed": false, "batches": 1, "refusals": {}}	2027-01-01 12:00:00+00
0819500c8d33495da839d636d7484b80	13	{"work": false, "freed": false, "batches": 1, "refusals": {}}	2027-01-01 12:00:00+00
\.


--
-- Data for Name: runs; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.runs (id, n, lane, workflow, "group", fingerprint, created, updated, key, parent, status, wake_at, owner, epoch, crashes, mail, seen, detail, unread, live, blocked, due_at, priority, attributes, terms, fair_key) FROM stdin;
6fcf7aa2fc59a7d4ef03	1	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	independent	thread:independent done	fWABtMDzoJQ	1798715251.352388	1798715251.5925357	thread:independent done	\N	completed	\N	\N	4	0	2	2	{"started":1798715251.352388}	0	f	t	\N	0	\N	\N	
013286f25e63ffb482d1	2	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	independent	thread:independent done	YWpLD0DPoos	1798715251.623753	1798715251.6280687	thread:independent done	\N	completed	\N	\N	2	0	0	0	{"started":1798715251.623753}	0	f	t	\N	0	\N	\N	
c0fff13f9af1aefb8968	3	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	independent	thread:independent paused	8Wv9jDDwOYQ	1798715251.646818	1798715251.6836145	thread:independent paused	\N	completed	\N	\N	2	0	0	0	{"started":1798715251.646818}	0	f	t	\N	0	\N	\N	
task	18	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	tour	task	JsnxjwUValc	1798715253.863367	1798715253.883972	\N	\N	running	1798715253.863367	49daf5e2a250ce0d	1	0	0	0	{"start":4,"started":1798715253.863367}	0	t	f	\N	0	\N	\N	
3598d5a7e7c435353703	4	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	independent	thread:independent paused	jy_cysklURQ	1798715251.701038	1798715251.767801	thread:independent paused	\N	waiting	\N	\N	2	0	0	0	{"waits":["__graph__","an answer to 00000008b4ae263774db48b5b4cc57f4"],"questions":{"00000008b4ae263774db48b5b4cc57f4":["approve?",null]},"resting":true,"childless":true,"started":1798715251.701038}	0	t	f	\N	0	\N	\N	
a9b074761742d3743eb7	7	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	superstep	thread:superstep paused	8Wv9jDDwOYQ	1798715252.07425	1798715252.1615689	thread:superstep paused	\N	completed	\N	\N	2	0	0	0	{"started":1798715252.07425}	0	f	t	\N	0	\N	\N	
674d78828abb558c2009	5	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	superstep	thread:superstep done	fWABtMDzoJQ	1798715251.81601	1798715251.980558	thread:superstep done	\N	completed	\N	\N	4	0	2	2	{"started":1798715251.81601}	0	f	t	\N	0	\N	\N	
0c4c9428d43b8a58a474	6	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	superstep	thread:superstep done	CRJUoc5pY5E	1798715252.023484	1798715252.0355804	thread:superstep done	\N	completed	\N	\N	2	0	0	0	{"started":1798715252.023484}	0	f	t	\N	0	\N	\N	
d872bcda0064d15b8130	8	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	superstep	thread:superstep paused	0n0ITf9ZOQ8	1798715252.179762	1798715252.227198	thread:superstep paused	\N	waiting	\N	\N	2	0	0	0	{"waits":["__graph__","an answer to 0000000827e2fd9907267a9cd949598c"],"questions":{"0000000827e2fd9907267a9cd949598c":["approve?",null]},"resting":true,"childless":true,"started":1798715252.179762}	0	t	f	\N	0	\N	\N	
0f36b185435fec0c47dc	10	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	tally	thread:tally	Gv94D9QkzFc	1798715252.578518	1798715252.685977	thread:tally	\N	waiting	\N	\N	4	0	2	2	{"waits":["__graph__","an answer to 00000004dcdec17109f477f59f9b4a63"],"questions":{"00000004dcdec17109f477f59f9b4a63":["How many?",null]},"started":1798715252.578518}	0	t	f	\N	0	\N	\N	
5230c1f01fd9012a1436	9	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	tally	thread:tally	V1N1bT0VqiA	1798715252.285119	1798715252.555774	thread:tally	\N	completed	\N	\N	6	0	4	4	{"started":1798715252.285119}	0	f	t	\N	0	\N	\N	
22b1ad2d94a0eb0627aa	11	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	uneven	thread:unfolded	jL42NfmMH3M	1798715252.716563	1798715252.755088	thread:unfolded	\N	waiting	\N	\N	2	0	0	0	{"waits":["__graph__","an answer to 000000039dc31aa87c06622fb255c7ae"],"questions":{"000000039dc31aa87c06622fb255c7ae":["How many?",null]},"resting":true,"childless":true,"started":1798715252.716563}	0	t	f	\N	0	\N	\N	
7d1733cbc1611b33605f	12	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	uneven	thread:cancelled	jL42NfmMH3M	1798715252.780504	1798715252.9295287	thread:cancelled	\N	cancelled	\N	\N	6	0	3	3	{"started":1798715252.780504}	0	f	t	\N	0	\N	\N	
14d1496bea17526fd13d	13	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	uneven	thread:cancelled	ee39Ar3GIyk	1798715252.968616	1798715253.00752	thread:cancelled	\N	waiting	\N	\N	2	0	0	0	{"waits":["__graph__","an answer to 0000000383102ca52e871ece943a0972"],"questions":{"0000000383102ca52e871ece943a0972":["How many more?",null]},"resting":true,"childless":true,"started":1798715252.968616}	0	t	f	\N	0	\N	\N	
urgent	17	["default","order","order","{\\"version\\":\\"396e542942\\"}"]	order	urgent	hyNZ4oVv6Wk	1798715253.854542	1798715253.969697	\N	\N	pending	2698715253.854542	\N	2	0	0	0	{"waits":["the limit 'orders'"],"line":["68a35ce844ba1d92c0ba84127b725e7bc"],"deadline":2698715253.854542}	0	t	f	2698715253.854542	2	{"tenant":"acme"}	{3d696cf2-653d-7ce0-cb65-21b232c1a587}	f91b182eb6040c0a
first	15	["default","order","order","{\\"version\\":\\"396e542942\\"}"]	order	first	hyNZ4oVv6Wk	1798715253.469818	1798715254.042373	\N	\N	waiting	2698715253.469818	\N	2	0	0	0	{"waits":["an answer to ship"],"until":2698715253.469818,"questions":{"ship":["Ship?","bool"]},"started":1798715253.469818,"deadline":2698715253.469818}	0	t	f	2698715253.469818	0	{"tenant":"acme","stage":"packed"}	{3d696cf2-653d-7ce0-cb65-21b232c1a587,db030f2e-dcbf-0c51-ca30-5aaa1bd113fc}	f91b182eb6040c0a
speech	14	["default","speech","speech","{\\"version\\":\\"396e542942\\"}"]	speech	speech	wyKPjPgRyq8	1798715253.097554	1798715253.4312243	\N	\N	completed	\N	\N	4	0	1	1	{"started":1798715253.097554}	0	f	f	\N	0	\N	\N	
last	16	["default","order","order","{\\"version\\":\\"396e542942\\"}"]	order	last	hyNZ4oVv6Wk	1798715253.846789	1798715253.891753	\N	\N	pending	2698715253.846789	\N	2	0	0	0	{"waits":["the limit 'orders'"],"line":["68a35ce844ba1d92c0ba84127b725e7bc"],"deadline":2698715253.846789}	0	t	f	2698715253.846789	1	{"tenant":"acme"}	{3d696cf2-653d-7ce0-cb65-21b232c1a587}	f91b182eb6040c0a
at most once	19	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	tour	at most once	jZiS98z-a8A	1798715253.873334	1798715254.0761116	\N	\N	running	1798715253.873334	49daf5e2a250ce0d	1	0	0	0	{"start":4,"started":1798715253.873334}	0	t	f	\N	0	\N	\N	
waiting task	21	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	tour	waiting task	R9Fq7TqB9No	1798715253.937348	1798715254.4097168	\N	\N	waiting	1798715253.937348	49daf5e2a250ce0d	1	0	0	0	{"start":4,"waits":["numbers"],"started":1798715253.937348}	0	t	f	\N	0	\N	\N	
retry.8519e04bd760	29	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	child	retry	NhrT57qz2Es	1798715254.456129	1798715254.604283	\N	retry	completed	\N	\N	2	0	0	0	{"started":1798715254.568124}	0	f	f	\N	0	\N	\N	
child.48089be26724	28	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	child	child	2PJhuV0Osjk	1798715254.425635	1798715254.5737245	\N	child	running	1798715254.425635	49daf5e2a250ce0d	1	0	0	0	{"started":1798715254.569023}	0	t	f	\N	0	\N	\N	
retry	23	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	tour	retry	NhrT57qz2Es	1798715254.00704	1798715254.872232	\N	\N	waiting	1798722454.6522028	\N	2	0	1	1	{"start":4,"waits":["a retry of slow_to_retry"],"until":1798722454.6522028,"closed":["pipe"],"started":1798715254.00704}	0	t	f	1798722454.6522028	0	\N	\N	
sleep.0ff04bcc3b5d	30	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	child	sleep	hFJcNaxSzFc	1798715254.461603	1798715254.6044874	\N	sleep	completed	\N	\N	2	0	0	0	{"started":1798715254.571472}	0	f	f	\N	0	\N	\N	
sleep	24	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	tour	sleep	hFJcNaxSzFc	1798715254.03586	1798715254.693168	\N	\N	waiting	1801307254.632043	\N	2	0	1	1	{"start":4,"waits":[],"until":1801307254.632043,"closed":["pipe"],"started":1798715254.03586}	0	t	f	1801307254.632043	0	\N	\N	
message	26	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	tour	message	3HaZxR0GZaM	1798715254.088495	1798715254.935953	\N	\N	waiting	\N	\N	2	0	5	5	{"start":4,"waits":["2 on late"],"closed":["pipe"],"channels":{"late":[null,"int"]},"resting":true,"started":1798715254.088495}	1	t	f	\N	0	\N	\N	
finished	27	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	tour	finished	7ubp2NFfFwg	1798715254.234353	1798715254.699077	\N	\N	completed	\N	\N	2	0	1	1	{"start":4,"started":1798715254.234353}	0	f	f	\N	0	\N	\N	
question	25	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	tour	question	KHG6H9cUSSs	1798715254.055258	1798715254.756532	\N	\N	waiting	\N	\N	2	0	1	1	{"start":4,"waits":["an answer to ff6c2fd05e06"],"questions":{"ff6c2fd05e06":[[{"~set":[{"~tuple":[1,2]}]},{"~dict":[[1,"a"],["1",{"~bytes":"AA=="}]]},{"~int":"1180591620717411303424"},"\\ud800long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed long enough to be compressed ",{"~datetime":"2030-01-01T00:00:00+00:00"},{"~object":["tests.released.programs:Parcel",{"weight":{"~decimal":"1.50"},"colour":{"~enum":["tests.released.programs:Colour","RED",1]}}]}],"bool"]},"closed":["pipe"],"resting":true,"started":1798715254.055258}	0	t	f	\N	0	\N	\N	
finished.b6793458e959	33	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	child	finished	7ubp2NFfFwg	1798715254.609706	1798715254.6815314	\N	finished	completed	\N	\N	2	0	0	0	{"started":1798715254.665666}	0	f	f	\N	0	\N	\N	
nested workflow	20	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	tour	nested workflow	bhoVlbqpyms	1798715253.898341	1798715254.084833	\N	\N	running	1798715253.898341	49daf5e2a250ce0d	1	0	0	0	{"start":4,"started":1798715253.898341}	0	t	f	\N	0	\N	\N	
question.4ea80d070cbc	31	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	child	question	KHG6H9cUSSs	1798715254.495733	1798715254.6121545	\N	question	completed	\N	\N	2	0	0	0	{"started":1798715254.580656}	0	f	f	\N	0	\N	\N	
message.d0672d00589e	32	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	child	message	3HaZxR0GZaM	1798715254.567573	1798715254.657358	\N	message	completed	\N	\N	2	0	0	0	{"started":1798715254.621393}	0	f	f	\N	0	\N	\N	
child	22	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	tour	child	2PJhuV0Osjk	1798715253.974709	1798715254.667655	\N	\N	waiting	\N	\N	2	0	0	0	{"start":4,"waits":["child"],"children":["child.48089be26724"],"closed":["pipe"],"resting":true,"started":1798715253.974709}	0	t	f	\N	0	\N	\N	
failed	34	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	fragile	failed	wyKPjPgRyq8	1798715254.738126	1798715254.7851355	\N	\N	failed	\N	\N	5	0	0	0	{"started":1798715254.738126}	0	f	f	\N	0	\N	\N	
forked	35	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	fragile	forked	wyKPjPgRyq8	1798715254.790387	1798715254.8138072	\N	\N	failed	\N	\N	8	0	0	0	{"started":1798715254.790387}	0	f	f	\N	0	\N	\N	
held	36	["default","spinning","spinning","{\\"version\\":\\"396e542942\\"}"]	spinning	held	wyKPjPgRyq8	1798715254.819271	1798715254.870855	\N	\N	held	\N	\N	2	0	0	0	{"error":{"~error":{"class":"tercet._errors:LimitExceeded","args":["Run 'held' made 5000 task switches without waiting for anything durable (limits.switches), at /srv/tercet/tests/released/programs.py:208, in spinning: await trio.sleep(0)\\nA loop that polls should use `tercet.wait_until` or a longer sleep."],"traceback":"  File \\"/srv/tercet/src/tercet/_machine/machine.py\\", line 520, in _settle\\n    raise LimitExceeded("}},"started":1798715254.819271}	0	t	f	\N	0	\N	\N	
cancelled	37	["default","tidy","tidy","{\\"version\\":\\"396e542942\\"}"]	tidy	cancelled	vB2JdEAZl4A	1798715254.884391	1798715254.930831	tidy	\N	cancelled	\N	\N	2	0	1	1	{"started":1798715254.884391}	0	f	t	\N	0	\N	\N	
clean-up	38	["default","tidy","tidy","{\\"version\\":\\"396e542942\\"}"]	tidy	clean-up	5pk8GDJNN1o	1798715254.923514	1798715254.9619627	tidy	\N	running	1798715254.923514	49daf5e2a250ce0d	1	0	1	0	{"started":1798715254.952834}	0	t	f	\N	0	\N	\N	
pending	39	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	fragile	pending	wyKPjPgRyq8	1798715254.962166	1798715254.962166	tidy	\N	pending	1798715254.962166	\N	0	0	0	0		0	t	t	\N	0	\N	\N	
\.


--
-- Data for Name: tercet_counts; Type: TABLE DATA; Schema: released; Owner: -
--

COPY released.tercet_counts (n, lane, status, change) FROM stdin;
1	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	running	1
2	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	running	-1
3	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	waiting	1
4	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
5	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	running	1
6	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	running	-1
7	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	completed	1
8	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	running	1
9	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	running	-1
10	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	completed	1
11	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	running	1
12	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	running	-1
13	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	completed	1
14	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	running	1
15	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	running	-1
16	["default","independent","independent","{\\"version\\":\\"396e542942\\"}"]	waiting	1
17	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	running	1
18	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	running	-1
19	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	waiting	1
20	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
21	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	running	1
22	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	running	-1
23	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	completed	1
24	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	running	1
25	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	running	-1
26	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	completed	1
27	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	running	1
28	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	running	-1
29	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	completed	1
30	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	running	1
31	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	running	-1
32	["default","superstep","superstep","{\\"version\\":\\"396e542942\\"}"]	waiting	1
33	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	running	1
34	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	running	-1
35	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	waiting	1
36	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
37	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	running	1
38	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	running	-1
39	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	waiting	1
40	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
41	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	running	1
42	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	running	-1
43	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	completed	1
44	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	running	1
45	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	running	-1
46	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	waiting	1
47	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
48	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	running	1
49	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	running	-1
50	["default","tally","tally","{\\"version\\":\\"396e542942\\"}"]	waiting	1
51	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	running	1
52	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	running	-1
53	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	waiting	1
54	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	running	1
55	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	running	-1
56	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	waiting	1
57	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
58	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	running	1
59	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	running	-1
60	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	waiting	1
61	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
62	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	cancelled	1
63	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	running	1
64	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	running	-1
65	["default","uneven","uneven","{\\"version\\":\\"396e542942\\"}"]	waiting	1
66	["default","speech","speech","{\\"version\\":\\"396e542942\\"}"]	running	1
67	["default","speech","speech","{\\"version\\":\\"396e542942\\"}"]	running	-1
68	["default","speech","speech","{\\"version\\":\\"396e542942\\"}"]	waiting	1
69	["default","speech","speech","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
70	["default","speech","speech","{\\"version\\":\\"396e542942\\"}"]	running	1
71	["default","speech","speech","{\\"version\\":\\"396e542942\\"}"]	running	-1
72	["default","speech","speech","{\\"version\\":\\"396e542942\\"}"]	completed	1
73	["default","order","order","{\\"version\\":\\"396e542942\\"}"]	running	1
74	["default","order","order","{\\"version\\":\\"396e542942\\"}"]	running	-1
75	["default","order","order","{\\"version\\":\\"396e542942\\"}"]	waiting	1
76	["default","order","order","{\\"version\\":\\"396e542942\\"}"]	running	1
77	["default","order","order","{\\"version\\":\\"396e542942\\"}"]	running	1
78	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
79	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
80	["default","order","order","{\\"version\\":\\"396e542942\\"}"]	running	-1
81	["default","order","order","{\\"version\\":\\"396e542942\\"}"]	pending	1
82	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
83	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
84	["default","order","order","{\\"version\\":\\"396e542942\\"}"]	running	-1
85	["default","order","order","{\\"version\\":\\"396e542942\\"}"]	pending	1
86	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
87	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
88	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
89	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
90	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	1
91	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
92	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
93	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
94	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
95	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	1
96	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
97	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
98	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
99	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
100	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	1
101	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
102	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
103	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
104	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	1
105	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
106	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
107	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
108	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	1
109	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
110	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
111	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
112	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
113	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	1
114	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
115	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
116	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
117	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	1
118	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
119	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
120	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
121	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	1
122	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	pending	1
123	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	pending	1
124	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
125	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	1
126	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	pending	1
127	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
128	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	1
129	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
130	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	1
131	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	pending	1
132	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
133	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	1
134	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	pending	1
135	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	pending	-1
136	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
137	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	pending	-1
138	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
139	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	pending	-1
140	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
141	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	pending	-1
142	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
143	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
144	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	1
145	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
146	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	completed	1
147	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
148	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	completed	1
152	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	pending	-1
153	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
154	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
155	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
156	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
157	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	1
164	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
165	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	completed	1
166	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
167	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	completed	1
175	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	failed	-1
176	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	pending	1
177	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	pending	-1
178	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	running	1
179	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	running	-1
180	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	failed	1
189	["default","spinning","spinning","{\\"version\\":\\"396e542942\\"}"]	running	-1
190	["default","spinning","spinning","{\\"version\\":\\"396e542942\\"}"]	held	1
191	["default","tidy","tidy","{\\"version\\":\\"396e542942\\"}"]	running	1
198	["default","tidy","tidy","{\\"version\\":\\"396e542942\\"}"]	pending	1
203	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	pending	1
149	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	pending	1
150	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
151	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	completed	1
158	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
159	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	1
160	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
161	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	completed	1
162	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	pending	-1
163	["default","child","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
168	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
169	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	1
170	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	running	-1
171	["default","tour","tour","{\\"version\\":\\"396e542942\\"}"]	waiting	1
172	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	running	1
173	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	running	-1
174	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	failed	1
181	["default","fragile","fragile"]	pending	1
182	["default","fragile","fragile"]	pending	-1
183	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	pending	1
184	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	pending	-1
185	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	running	1
186	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	running	-1
187	["default","fragile","fragile","{\\"version\\":\\"396e542942\\"}"]	failed	1
188	["default","spinning","spinning","{\\"version\\":\\"396e542942\\"}"]	running	1
192	["default","tidy","tidy","{\\"version\\":\\"396e542942\\"}"]	running	-1
193	["default","tidy","tidy","{\\"version\\":\\"396e542942\\"}"]	waiting	1
194	["default","tidy","tidy","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
195	["default","tidy","tidy","{\\"version\\":\\"396e542942\\"}"]	running	1
196	["default","tidy","tidy","{\\"version\\":\\"396e542942\\"}"]	running	-1
197	["default","tidy","tidy","{\\"version\\":\\"396e542942\\"}"]	cancelled	1
199	["default","tidy","tidy","{\\"version\\":\\"396e542942\\"}"]	pending	-1
200	["default","tidy","tidy","{\\"version\\":\\"396e542942\\"}"]	waiting	1
201	["default","tidy","tidy","{\\"version\\":\\"396e542942\\"}"]	waiting	-1
202	["default","tidy","tidy","{\\"version\\":\\"396e542942\\"}"]	running	1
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
3d696cf2-653d-7ce0-cb65-21b232c1a587	15	first
db030f2e-dcbf-0c51-ca30-5aaa1bd113fc	15	first
3d696cf2-653d-7ce0-cb65-21b232c1a587	16	last
3d696cf2-653d-7ce0-cb65-21b232c1a587	17	urgent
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
49daf5e2a250ce0d	2026-12-31 11:07:49.948475+00
\.


--
-- Name: runs_n_seq; Type: SEQUENCE SET; Schema: released; Owner: -
--

SELECT pg_catalog.setval('released.runs_n_seq', 39, true);


--
-- Name: tercet_counts_n_seq; Type: SEQUENCE SET; Schema: released; Owner: -
--

SELECT pg_catalog.setval('released.tercet_counts_n_seq', 203, true);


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

\unrestrict tYbfaVGOAW3dZMbvddTSebB8fOIlRjMQLMpzj9dUYoowlTSD5SiDai1QRDfsN5v

