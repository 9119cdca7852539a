-- Lists and counts runs, by way of the index that has the fewest to offer. See `_search.py`.

-- The parts of a search. When all match many runs, the first is the one to go through.
CREATE FUNCTION tercet_filters(a jsonb, below bigint) RETURNS tercet_filter[]
LANGUAGE plpgsql STABLE AS $$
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

-- What follows FROM in a query for the runs that filter number `chosen` finds and all the others
-- pass. `ending` applies to each of its ranges. IS TRUE keeps the others' indexes out of the plan.
CREATE FUNCTION tercet_through(filters tercet_filter[], chosen integer, below bigint, ending text)
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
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

-- The number of the filter that has the fewest runs. Each is counted up to the first of `caps`, and
-- then to the next. NULL if all have more.
CREATE FUNCTION tercet_narrowest(a jsonb, filters tercet_filter[], below bigint, caps bigint[])
RETURNS integer LANGUAGE plpgsql STABLE AS $$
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

-- Matching runs created before number `below`, newest first.
CREATE FUNCTION matching(a jsonb, below bigint) RETURNS SETOF runs LANGUAGE plpgsql STABLE AS $$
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
        page := page || to_json(r);
        room := room - tercet_size(r);
        EXIT WHEN room <= 0;
    END LOOP;
    RETURN json_build_object('rows', page, 'below', CASE WHEN room <= 0 THEN r.n END);
END $$;

CREATE FUNCTION tercet_v2_count(a jsonb) RETURNS json LANGUAGE plpgsql STABLE AS $$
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

CREATE FUNCTION tercet_v2_counts(a jsonb) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT coalesce(json_agg(counted), '[]') FROM (
        SELECT lane, status, sum(change) AS runs FROM tercet_counts
        GROUP BY lane, status HAVING sum(change) <> 0
    ) counted
$$;

