-- The procedures that only read. Each is STABLE, so all its statements share one snapshot.
-- Functions named tercet_* are the ones that clients call; write.sql ends with their settings.

-- The earliest due time in each lane, at the cost of one index probe a lane.
CREATE FUNCTION lane_wakes(only_group text) RETURNS TABLE (lane text, due_at float8)
LANGUAGE plpgsql STABLE AS $$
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

CREATE FUNCTION tercet_peek(a jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN json_build_object(
        'lanes', (SELECT coalesce(json_object_agg(lane, due_at), '{}') FROM lane_wakes(a->>'group')),
        'dead', EXISTS (SELECT FROM workers WHERE id <> a->>'worker' AND expires < now())
    );
END $$;

CREATE FUNCTION tercet_get(a jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    ids text[] := texts(a->'ids');
BEGIN
    RETURN (SELECT json_build_object('rows', coalesce(json_agg(r), '[]'))
        FROM runs r WHERE id = ANY (ids));
END $$;

CREATE FUNCTION tercet_read(a jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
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

-- Matching runs created before number `below`, newest first, by way of the narrowest index.
CREATE FUNCTION matching(a jsonb, below bigint) RETURNS SETOF runs LANGUAGE plpgsql STABLE AS $$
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
END $$;

CREATE FUNCTION tercet_list(a jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    below bigint := (SELECT n FROM runs WHERE id = a->>'after');
BEGIN
    IF a ? 'after' AND below IS NULL THEN
        RETURN '{}';
    END IF;
    RETURN json_build_object('rows', ARRAY(SELECT r FROM matching(a, below) r));
END $$;

CREATE FUNCTION tercet_documents(a jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    documents json[];
BEGIN
    -- Planned afresh, since LIKE uses an index only for a pattern that the planner can see.
    EXECUTE 'SELECT ARRAY(SELECT json_build_array(name, text, version) FROM documents
        WHERE name LIKE $1 ESCAPE ''!'')'
    INTO documents
    USING replace(replace(replace(a->>'prefix', '!', '!!'), '%', '!%'), '_', '!_') || '%';
    RETURN json_build_object('documents', documents);
END $$;

