-- The procedures that only read. Each is STABLE, so all its statements share one snapshot.
-- Functions named tercet_v2_* are the ones that clients call; write.sql ends with their settings.
-- None of them knows its schema's name, which may change: the client sets `search_path`.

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

CREATE FUNCTION tercet_v2_peek(a jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN json_build_object(
        'lanes', (SELECT coalesce(json_object_agg(lane, due_at), '{}') FROM lane_wakes(a->>'group')),
        'dead', EXISTS (SELECT FROM workers WHERE id <> a->>'worker' AND expires < now())
    );
END $$;

-- A run's `detail` may be very large, so a list of rows ends with the one that brings it to `size`.
CREATE FUNCTION tercet_v2_get(a jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
DECLARE
    ids text[] := texts(a->'ids');
    room bigint := a->>'size';
    r runs;
    page json[] := '{}';
BEGIN
    FOR r IN SELECT * FROM runs WHERE id = ANY (ids) LOOP
        EXIT WHEN room <= 0;
        page := page || to_json(r);
        room := room - octet_length(r.detail);
    END LOOP;
    RETURN json_build_object('rows', page, 'cut', room <= 0);
END $$;

-- A page of a run's entries, emits or messages.
CREATE FUNCTION tercet_page(list text, run_n bigint, first bigint, a jsonb) RETURNS json[]
LANGUAGE plpgsql STABLE AS $$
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

CREATE FUNCTION tercet_v2_read(a jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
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

CREATE FUNCTION tercet_v2_message_ids(a jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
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

CREATE FUNCTION tercet_v2_list(a jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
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
        EXIT WHEN room <= 0;
        page := page || to_json(r);
        room := room - octet_length(r.detail);
    END LOOP;
    RETURN json_build_object('rows', page, 'cut', room <= 0);
END $$;

CREATE FUNCTION tercet_v2_documents(a jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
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

