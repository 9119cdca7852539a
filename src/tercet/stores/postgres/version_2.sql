-- The parts of a batch that is too large for one call, until the write that applies them.
CREATE TABLE tercet_staged (
    batch text COLLATE "C",
    part integer,
    expires timestamptz NOT NULL,
    ops jsonb NOT NULL,
    PRIMARY KEY (batch, part)
);
-- A part is read once or twice and then deleted, which does not repay compressing it.
ALTER TABLE tercet_staged ALTER ops SET STORAGE EXTERNAL;

DO $$
DECLARE
    granted record;
    entry_point regprocedure;
BEGIN
    -- Whoever may write a journal may stage its entries.
    FOR granted IN SELECT (aclexplode(relacl)).* FROM pg_class WHERE oid = 'entries'::regclass LOOP
        EXECUTE format('GRANT %s ON tercet_staged TO %s', granted.privilege_type,
            coalesce(nullif(granted.grantee, 0)::regrole::text, 'PUBLIC'));
    END LOOP;
    -- Workers that are still running call the entry points of version 1. Those have a schema's
    -- name built in, which is another store's if this schema has been renamed.
    FOR entry_point IN SELECT p.oid FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
        WHERE nspname = current_schema()
            AND proname ~ '^tercet_(peek|get|read|list|documents|answer|write|reap|take|purge)$'
    LOOP
        EXECUTE format('ALTER FUNCTION %s SET search_path FROM CURRENT', entry_point);
    END LOOP;
END $$;
