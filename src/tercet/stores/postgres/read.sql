-- The procedures that only read. Each is STABLE, so all its statements share one snapshot.
-- Functions named tercet_v2_* are the ones that clients call; write.sql ends with their settings.
-- None of them knows its schema's name, which may change: the client sets `search_path`.

-- A level is the ready runs with one lane, priority and status. This gives the earliest due time in
-- each, at the cost of one index probe a level.
CREATE FUNCTION tercet_levels(only_group text)
RETURNS TABLE (lane text, priority integer, status text, due_at float8) LANGUAGE plpgsql STABLE AS $$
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

CREATE FUNCTION tercet_v2_peek(a jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN json_build_object(
        'levels', ARRAY(SELECT to_json(level) FROM tercet_levels(a->>'group') level),
        'dead', EXISTS (SELECT FROM workers WHERE id <> a->>'worker' AND expires < now())
    );
END $$;

-- A level's fair keys from `start` on, each with its earliest due time.
CREATE FUNCTION tercet_v2_fair_keys(a jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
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

CREATE FUNCTION tercet_v2_oldest_pending(a jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN json_build_object('row', (
        SELECT r FROM tercet_levels(NULL) level, LATERAL (
            SELECT * FROM runs WHERE due_at IS NOT NULL AND live
                AND (lane, priority, status) = (level.lane, level.priority, level.status)
            ORDER BY due_at, n LIMIT 1
        ) r WHERE level.status = 'pending' AND level.due_at <= (a->>'now')::float8
        ORDER BY r.due_at, r.n LIMIT 1));
END $$;

-- These may be very large, so a list of rows ends with the one that brings them to `size`.
CREATE FUNCTION tercet_size(r runs) RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT octet_length(r.detail) + coalesce(octet_length(r.attributes), 0)
$$;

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
        room := room - tercet_size(r);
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

