-- Version 1 of the shared store, which never changes: a new store starts with it, and then takes each later step.
-- roles.sql says who may do what with it.
CREATE SCHEMA gatepost;
SET LOCAL search_path = gatepost, pg_temp;

CREATE TABLE version (number integer NOT NULL);
INSERT INTO version VALUES (1);

-- It is declared stable, so that a comparison with it can use an index.
CREATE FUNCTION epoch() RETURNS double precision LANGUAGE sql STABLE
    AS $$ SELECT pg_catalog.date_part('epoch', pg_catalog.statement_timestamp()) $$;

CREATE TABLE requests (
    id text PRIMARY KEY CHECK (id ~ '^[0-9a-f]{12}$'),
    login text NOT NULL DEFAULT current_user,
    digest text,
    call text,
    summary text NOT NULL,
    session text NOT NULL,
    call_id text NOT NULL,
    created double precision NOT NULL DEFAULT epoch(),
    changed double precision NOT NULL DEFAULT epoch(),
    expires double precision CHECK (expires BETWEEN 0 AND 1e11),
    answer text,
    ending text CHECK (ending IN ('spent', 'withdrawn', 'expired', 'lifted')),
    taker text,
    -- An agent finds its answer by the digest, which must therefore be of the text that the approver saw.
    CONSTRAINT shown_is_bound CHECK (
        answer IS NOT NULL OR ending IS NOT NULL
        OR coalesce(digest = encode(sha256(convert_to(call, 'UTF8')), 'hex'), false)
    ),
    CONSTRAINT spent_is_answered CHECK (
        (ending IS NOT DISTINCT FROM 'spent') = (taker IS NOT NULL) AND (taker IS NULL OR answer IS NOT NULL)
    )
);
CREATE INDEX requests_by_digest ON requests (digest) WHERE digest IS NOT NULL;
CREATE INDEX requests_open ON requests (created) WHERE ending IS NULL;
CREATE INDEX requests_by_change ON requests (changed);
ALTER TABLE requests ENABLE ROW LEVEL SECURITY;

CREATE FUNCTION settle() RETURNS trigger LANGUAGE plpgsql SET search_path = gatepost, pg_temp AS $$
BEGIN
    IF OLD.ending IS NOT NULL OR (OLD.answer IS NOT NULL AND NEW.answer IS DISTINCT FROM OLD.answer) THEN
        RAISE EXCEPTION 'the request is settled' USING ERRCODE = 'integrity_constraint_violation';
    END IF;
    NEW.call := NULL;
    IF NEW.ending IS NOT NULL THEN NEW.digest := NULL; END IF;
    IF OLD.answer IS NULL THEN NEW.changed := epoch(); END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER settle BEFORE UPDATE ON requests FOR EACH ROW EXECUTE FUNCTION settle();

CREATE TABLE grants (
    id text PRIMARY KEY,
    project text NOT NULL,
    session text NOT NULL,
    request text,
    body text NOT NULL,
    created double precision NOT NULL,
    expires double precision
);
CREATE INDEX grants_by_place ON grants (project, session);

CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql SET search_path = gatepost, pg_temp AS $$
BEGIN
    PERFORM pg_notify('gatepost', CASE TG_TABLE_NAME WHEN 'grants' THEN 'grants' ELSE NEW.id END);
    RETURN NULL;
END $$;
CREATE TRIGGER announce AFTER INSERT OR UPDATE ON requests FOR EACH ROW EXECUTE FUNCTION announce();
CREATE TRIGGER announce AFTER INSERT OR DELETE ON grants FOR EACH ROW EXECUTE FUNCTION announce();

CREATE TABLE events (
    seq bigint PRIMARY KEY,
    key text NOT NULL UNIQUE,
    login text NOT NULL,
    hash text NOT NULL,
    line text NOT NULL
);

-- Seals a line as audit/chain.py does. The server does it, so no client can break the chain or die holding its lock.
CREATE FUNCTION append_event(event_key text, event text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = gatepost, pg_temp AS $$
DECLARE
    last events;
    body text;
    digest text;
BEGIN
    IF event !~ '^\{"' OR right(event, 1) <> '}' OR event ~ '[\r\n]' OR json_typeof(event::json) <> 'object' THEN
        RAISE EXCEPTION 'an event is a JSON object on one line' USING ERRCODE = 'invalid_parameter_value';
    END IF;
    PERFORM FROM version FOR UPDATE;
    IF EXISTS (SELECT FROM events WHERE key = event_key) THEN RETURN; END IF;
    SELECT * INTO last FROM events ORDER BY seq DESC LIMIT 1;
    body := format(
        '%s, "seq": %s, "prev": "%s"', left(event, -1), coalesce(last.seq, 0) + 1, coalesce(last.hash, repeat('0', 64))
    );
    digest := encode(sha256(convert_to(body, 'UTF8')), 'hex');
    INSERT INTO events
    VALUES (coalesce(last.seq, 0) + 1, event_key, session_user, digest, format('%s, "hash": "%s"}', body, digest));
END $$;
REVOKE ALL ON FUNCTION append_event FROM PUBLIC;
