-- Writes that are part of an application's own transaction.
--
-- That transaction may stay open for long, and workers must never wait for it. So a write is only
-- tried, in a subtransaction whose rollback frees its locks, and is then kept in `tercet_joined`.
-- At the commit a deferred trigger applies all that were kept, and makes the commit fail if one is
-- refused after all. No other session ever sees a row of these two tables.
--
-- `tercet_joined_names` has the runs, keys and documents that kept writes create or change. A later
-- call of the same transaction finds by it which writes to repeat first, so as to see their effect.
-- Another application's transaction that writes the same name waits on its primary key.

-- Tells this database from any other, even from a copy of it.
CREATE FUNCTION tercet_v2_identity(a jsonb) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT to_json(current_database() || ' ' || extract(epoch FROM pg_postmaster_start_time()))
$$;

CREATE FUNCTION tercet_v2_try(a jsonb) RETURNS json LANGUAGE plpgsql AS $$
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
END $$;

-- What an application's connection calls. Its own `search_path` is back when this returns.
CREATE FUNCTION tercet_v2_join(a jsonb) RETURNS json LANGUAGE plpgsql SET search_path = pg_temp AS $$
BEGIN
    PERFORM set_config('search_path', format('%I, pg_temp', a->>'schema'), true);
    RETURN tercet_v2_try(a);
END $$;

-- All of a transaction's writes are applied together, so that their locks are taken in order.
CREATE FUNCTION tercet_v2_apply_joined() RETURNS void LANGUAGE plpgsql AS $$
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
