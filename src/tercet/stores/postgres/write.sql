-- The procedures that write. Locks last until the commit, and are taken in this order:
--
--   1. the caller's receipt;
--   2. the gate: shared by writes and claims, and held alone to free or purge runs;
--   3. keys and document names, which may not have a row to lock;
--   4. rows of runs; an operation reads a run only under this lock;
--   5. rows of workers.
--
-- A deadlock is then left only to writers that create the same runs, and to a purge, which deletes
-- journals before it takes the gate. The client retries it.

CREATE FUNCTION pass_gate(alone boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF alone THEN
        PERFORM pg_advisory_xact_lock(hashtext(current_schema()), 0);
    ELSE
        PERFORM pg_advisory_xact_lock_shared(hashtext(current_schema()), 0);
    END IF;
END $$;

CREATE FUNCTION lock_id(name text) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT hashtextextended(current_schema() || '/' || name, 0)
$$;

-- A listener that is frozen reads nothing. Once its socket is full, its server process waits inside
-- a transaction, which holds back vacuum and the queue of notifications, and heeds no timeout of
-- the server's. A listener that is well asks again every two seconds, and reconnects if it is ended.
CREATE FUNCTION tercet_v2_end_stuck_listeners(a jsonb) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_terminate_backend(pid) FROM pg_stat_get_activity(NULL)
    WHERE starts_with(query, format('LISTEN "%s";', current_schema())) AND wait_event = 'ClientWrite'
        AND datid = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND state_change < now() - interval '4 seconds';
    RETURN '{}';
EXCEPTION WHEN insufficient_privilege THEN
    RETURN '{}';
END $$;

-- Whether this call is yet to be applied. If so, the caller ends with `tercet_sign`.
CREATE FUNCTION is_new(a jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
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

CREATE FUNCTION tercet_sign(a jsonb, outcome jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE receipts SET result = outcome WHERE writer = a->>'writer';
END $$;

-- Runs after the commit: tells the listeners, and gives the caller its result.
CREATE FUNCTION tercet_v2_answer(a jsonb) RETURNS json LANGUAGE plpgsql AS $$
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

-- Changes the number of runs with a lane and a status. Writers would queue for a row that they all
-- updated, so each adds a row, and every thousandth sums up the recent ones.
CREATE FUNCTION tercet_recount(of_lane text, of_status text, more bigint) RETURNS void
LANGUAGE plpgsql AS $$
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

-- Writes back a locked row. True if the run now has a due time that it had not.
CREATE FUNCTION save(r runs) RETURNS boolean LANGUAGE plpgsql AS $$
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

-- After a run with this key ends or comes back to life, only the oldest live one is unblocked.
CREATE FUNCTION reorder(name text) RETURNS boolean LANGUAGE plpgsql AS $$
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

-- Forgets a worker, and says whether it had runs. The caller holds the gate alone.
CREATE FUNCTION forget(worker text, crashed boolean) RETURNS boolean LANGUAGE plpgsql AS $$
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

CREATE FUNCTION renew(worker text, seconds float8) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO workers VALUES (worker, clock_timestamp() + make_interval(secs => seconds))
    ON CONFLICT (id) DO UPDATE SET expires = excluded.expires;
END $$;

-- Returns the refusal, if there is one.
CREATE FUNCTION put(op jsonb) RETURNS text LANGUAGE plpgsql AS $$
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

-- Applies one batch, stopping at a refusal. Undoing what came before that is the caller's job.
CREATE FUNCTION apply(ops jsonb, alone boolean) RETURNS outcome LANGUAGE plpgsql AS $$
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

-- Takes a write's locks in order, and says whether it holds the gate alone.
CREATE FUNCTION lock_for(batches jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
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
END $$;

CREATE FUNCTION tercet_v2_stage(a jsonb) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tercet_staged
    VALUES (a->>'staged', (a->'part')::integer, now() + interval '1 day', a->'ops')
    ON CONFLICT DO NOTHING;
    RETURN '{}';
END $$;

CREATE FUNCTION tercet_v2_unstage(a jsonb) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM tercet_staged WHERE batch = a->>'staged';
    RETURN '{}';
END $$;

-- A small stand-in for a staged batch, with all that `lock_for` looks at.
CREATE FUNCTION tercet_outline(name text) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_array(jsonb_build_object('ops', ARRAY(
        SELECT DISTINCT jsonb_strip_nulls(jsonb_build_object(
            'run', op->'run', 'status', op->'status', 'worker', op->'worker',
            'key', coalesce(op->'key', op->'name', op->'row'->'key')))
        FROM tercet_staged, LATERAL (SELECT jsonb_array_elements(ops) AS op) listed
        WHERE batch = name)))
$$;

-- Like `apply`, for a batch that was sent ahead in parts.
CREATE FUNCTION tercet_apply_staged(name text, parts integer, alone boolean) RETURNS outcome
LANGUAGE plpgsql AS $$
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

CREATE FUNCTION tercet_v2_write(a jsonb) RETURNS void LANGUAGE plpgsql AS $$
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

CREATE FUNCTION tercet_v2_reap(a jsonb) RETURNS void LANGUAGE plpgsql AS $$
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

-- Locks up to `most` of a level's due runs. The query is written out for each index, so that it is
-- planned only once.
CREATE FUNCTION tercet_lock_due(level jsonb, until float8, most bigint, only_group text)
RETURNS SETOF tercet_due LANGUAGE plpgsql AS $$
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

CREATE FUNCTION tercet_v2_take(a jsonb) RETURNS void LANGUAGE plpgsql AS $$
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

CREATE FUNCTION purgeable(groups text[], before float8) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT name FROM unnest(groups) name WHERE (
        SELECT 1 FROM runs WHERE "group" = name AND (live OR updated >= before) LIMIT 1) IS NULL);
END $$;

-- One step of a purge: the given group, or the groups of the next few ended runs.
CREATE FUNCTION tercet_v2_purge(a jsonb) RETURNS void LANGUAGE plpgsql AS $$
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

-- A connection keeps its plans, and one made while the tables were empty would scan them for good.
-- Every statement here has an index made for it, so the planner is told to use that.
DO $$
DECLARE
    entry_point regprocedure;
BEGIN
    FOR entry_point IN SELECT p.oid FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
        WHERE nspname = current_schema() AND starts_with(proname, 'tercet_v2_')
    LOOP
        EXECUTE format(
            'ALTER FUNCTION %s SET enable_seqscan = off SET enable_bitmapscan = off
                SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan
                SET extra_float_digits = 1',
            entry_point);
    END LOOP;
END $$;
