-- A dump of a shared store that release 0.1.0 wrote, in the database `sample`. This file never changes.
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
CREATE SCHEMA gatepost;
CREATE FUNCTION gatepost.announce() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'gatepost', 'pg_temp'
    AS $$
BEGIN
    PERFORM pg_notify('gatepost', CASE TG_TABLE_NAME WHEN 'grants' THEN 'grants' ELSE NEW.id END);
    RETURN NULL;
END $$;
CREATE FUNCTION gatepost.append_event(event_key text, event text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'gatepost', 'pg_temp'
    AS $$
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
CREATE FUNCTION gatepost.epoch() RETURNS double precision
    LANGUAGE sql STABLE
    AS $$ SELECT pg_catalog.date_part('epoch', pg_catalog.statement_timestamp()) $$;
CREATE FUNCTION gatepost.settle() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'gatepost', 'pg_temp'
    AS $$
BEGIN
    IF OLD.ending IS NOT NULL OR (OLD.answer IS NOT NULL AND NEW.answer IS DISTINCT FROM OLD.answer) THEN
        RAISE EXCEPTION 'the request is settled' USING ERRCODE = 'integrity_constraint_violation';
    END IF;
    NEW.call := NULL;
    IF NEW.ending IS NOT NULL THEN NEW.digest := NULL; END IF;
    IF OLD.answer IS NULL THEN NEW.changed := epoch(); END IF;
    RETURN NEW;
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE gatepost.events (
    seq bigint NOT NULL,
    key text NOT NULL,
    login text NOT NULL,
    hash text NOT NULL,
    line text NOT NULL
);
CREATE TABLE gatepost.grants (
    id text NOT NULL,
    project text NOT NULL,
    session text NOT NULL,
    request text,
    body text NOT NULL,
    created double precision NOT NULL,
    expires double precision
);
CREATE TABLE gatepost.requests (
    id text NOT NULL,
    login text DEFAULT CURRENT_USER NOT NULL,
    digest text,
    call text,
    summary text NOT NULL,
    session text NOT NULL,
    call_id text NOT NULL,
    created double precision DEFAULT gatepost.epoch() NOT NULL,
    changed double precision DEFAULT gatepost.epoch() NOT NULL,
    expires double precision,
    answer text,
    ending text,
    taker text,
    CONSTRAINT requests_ending_check CHECK ((ending = ANY (ARRAY['spent'::text, 'withdrawn'::text, 'expired'::text, 'lifted'::text]))),
    CONSTRAINT requests_expires_check CHECK (((expires >= (0)::double precision) AND (expires <= ('100000000000'::numeric)::double precision))),
    CONSTRAINT requests_id_check CHECK ((id ~ '^[0-9a-f]{12}$'::text)),
    CONSTRAINT shown_is_bound CHECK (((answer IS NOT NULL) OR (ending IS NOT NULL) OR COALESCE((digest = encode(sha256(convert_to(call, 'UTF8'::name)), 'hex'::text)), false))),
    CONSTRAINT spent_is_answered CHECK ((((NOT (ending IS DISTINCT FROM 'spent'::text)) = (taker IS NOT NULL)) AND ((taker IS NULL) OR (answer IS NOT NULL))))
);
CREATE TABLE gatepost.version (
    number integer NOT NULL
);
INSERT INTO gatepost.events VALUES (1, 'ca0a129e8ea7e94106b18665d67ec3f7', 'sample_agent', '71da826b75116f97825a19cf2d110270f5a00ec8f41e685f5c486e47b3da3c1a', '{"v":1,"type":"permission_decision","time":"2026-12-27T13:15:41.216420Z","session":"s1","agent":"main","call_id":"b17adc7ec522b8fb","tool":"bash","input":{"command":"npm test"},"cwd":"/srv/app","decision":"ask","by":"user","outcome":"allowed","reason":"a person approved it: run `npm test`: no rule matches, and the default is ask","rules":[],"mode":"default","simulated":false,"approver":"ada","workspace":"/srv/app", "seq": 1, "prev": "0000000000000000000000000000000000000000000000000000000000000000", "hash": "71da826b75116f97825a19cf2d110270f5a00ec8f41e685f5c486e47b3da3c1a"}');
INSERT INTO gatepost.events VALUES (2, 'fff8dd60d89948d239ddaa243fde76a6', 'sample_agent', '9efa6f39a7e6bb88a2472ce1d8b37db4f3c07822a08ba6c6dc8e4ac2b03a17cc', '{"v":1,"type":"permission_decision","time":"2026-12-27T13:15:44.186392Z","session":"s1","agent":"main","call_id":"530c361f463468e7","tool":"bash","input":{"command":"cargo build"},"cwd":"/srv/app","decision":"ask","by":"user","outcome":"allowed","reason":"a person approved it: run `cargo build`: no rule matches, and the default is ask","rules":[],"mode":"default","simulated":false,"approver":"ada","workspace":"/srv/app", "seq": 2, "prev": "71da826b75116f97825a19cf2d110270f5a00ec8f41e685f5c486e47b3da3c1a", "hash": "9efa6f39a7e6bb88a2472ce1d8b37db4f3c07822a08ba6c6dc8e4ac2b03a17cc"}');
INSERT INTO gatepost.events VALUES (3, 'a2a677b9aa459b0aaf29d2b51a614198', 'sample_agent', 'c3022f23a8c7bc113365ff0ccbf98e31caf45be25e5b987cd523c661c50a1042', '{"v":1,"type":"permission_decision","time":"2026-12-27T13:15:45.972334Z","session":"s1","agent":"main","call_id":"17e4466b7fc4d819","tool":"bash","input":{"command":"git push origin docs"},"cwd":"/srv/app","decision":"ask","by":"user","outcome":"allowed","reason":"a person approved it: run `git push origin docs`: held for approval by rule `Bash(git push *)`","rules":["Bash(git push *)"],"mode":"default","simulated":false,"approver":"ada","workspace":"/srv/app", "seq": 3, "prev": "9efa6f39a7e6bb88a2472ce1d8b37db4f3c07822a08ba6c6dc8e4ac2b03a17cc", "hash": "c3022f23a8c7bc113365ff0ccbf98e31caf45be25e5b987cd523c661c50a1042"}');
INSERT INTO gatepost.events VALUES (4, '63e3fefb91569899610a1cb321b1dea2', 'sample_agent', 'e39e07977b9bec606b6657267058cde1c796f3310c14e53d47949ef70cff03ad', '{"v":1,"type":"permission_decision","time":"2026-12-27T13:15:48.215182Z","session":"s1","agent":"main","call_id":"96cb75b3ba222b1b","tool":"bash","input":{"command":"make clean"},"cwd":"/srv/app","decision":"ask","by":"user","outcome":"denied","reason":"a person refused it: run `make clean`: no rule matches, and the default is ask","rules":[],"mode":"default","simulated":false,"approver":"ada","note":"Not today.","workspace":"/srv/app", "seq": 4, "prev": "c3022f23a8c7bc113365ff0ccbf98e31caf45be25e5b987cd523c661c50a1042", "hash": "e39e07977b9bec606b6657267058cde1c796f3310c14e53d47949ef70cff03ad"}');
INSERT INTO gatepost.grants VALUES ('98f6506756a5', '', '', '774359bc4b60', '{"id":"98f6506756a5","scope":"always","rules":["Bash(npm test *)"],"fingerprint":"","summary":"npm test","project":"","session":"","approver":"ada","created":0,"expires":null}', 1798377341.16327, NULL);
INSERT INTO gatepost.grants VALUES ('4f721bebcd42', '/srv/app', '', '25c608ee7a32', '{"id":"4f721bebcd42","scope":"project","rules":["Bash(cargo build)"],"fingerprint":"","summary":"cargo build","project":"/srv/app","session":"","approver":"ada","created":0,"expires":null}', 1798377344.141013, NULL);
INSERT INTO gatepost.grants VALUES ('418257991da0', '/srv/app', 's1', '08204e646159', '{"id":"418257991da0","scope":"session","rules":[],"fingerprint":"a7870d27d31421df22da29e925b692774313102c02aae65c29575e9fc5737b35","summary":"git push origin docs","project":"/srv/app","session":"s1","approver":"ada","created":0,"expires":null}', 1798377345.921931, 4951977345.921931);
INSERT INTO gatepost.requests VALUES ('774359bc4b60', 'sample_agent', NULL, NULL, '{"tool":"bash","text":"npm test","agent":"main","requester":"ci@runner","workspace":"/srv/app"}', 's1', 'b17adc7ec522b8fb', 1798377341.022748, 1798377341.141973, 4951977341.1419735, '{"decision":"allow","approver":"ada","scope":"always","note":"","id":"206a6f22f976"}', 'spent', '78f17cfa9e48');
INSERT INTO gatepost.requests VALUES ('25c608ee7a32', 'sample_agent', NULL, NULL, '{"tool":"bash","text":"cargo build","agent":"main","requester":"ci@runner","workspace":"/srv/app"}', 's1', '530c361f463468e7', 1798377344.062044, 1798377344.117251, 4951977344.11725, '{"decision":"allow","approver":"ada","scope":"project","note":"","id":"d74ef9affc5b"}', 'spent', 'fadd437406fb');
INSERT INTO gatepost.requests VALUES ('08204e646159', 'sample_agent', NULL, NULL, '{"tool":"bash","text":"git push origin docs","agent":"main","requester":"ci@runner","workspace":"/srv/app"}', 's1', '17e4466b7fc4d819', 1798377345.864709, 1798377345.919199, 4951977345.919199, '{"decision":"allow","approver":"ada","scope":"session","note":"","id":"03a1cad8b00c"}', 'spent', '0cca80ca7620');
INSERT INTO gatepost.requests VALUES ('f71ffa7b9dff', 'sample_agent', NULL, NULL, '{"tool":"bash","text":"make clean","agent":"main","requester":"ci@runner","workspace":"/srv/app"}', 's1', '96cb75b3ba222b1b', 1798377348.108136, 1798377348.167387, 4951977348.167387, '{"decision":"deny","approver":"ada","scope":"once","note":"Not today.","id":"f279740b9838"}', 'spent', 'f1ad934d538e');
INSERT INTO gatepost.requests VALUES ('eb52a0afd336', 'sample_agent', 'a0867983a9f4fccc01f2acfbc02e352cf84bdf54336fd3cc7fdd02790249abeb', NULL, '{"tool":"bash","text":"make release","agent":"main","requester":"ci@runner","workspace":"/srv/app"}', 's1', 'e45da5f22729591b', 1798377350.295683, 1798377350.387324, 4951977350.387324, '{"decision":"allow","approver":"ada","scope":"once","note":"Go ahead.","id":"ecbd56529e27"}', NULL, NULL);
INSERT INTO gatepost.requests VALUES ('eeb697eb659b', 'sample_agent', '4ee6e05244911ff03cc82f7ab503b1c9a3164a3657aaa266f9dc4c551f0d3762', '{"agent":"main","command_field":"command","cwd":"/srv/app","diff":null,"findings":[{"action":"run","decision":"ask","reason":"no rule matches, and the default is ask","rule":null,"source":"default","span":[0,11],"subject":"make deploy"}],"fingerprint":"862575a92f6205b15b1e672319c441874c0a26b085676da36035abbcd037360f","host":null,"input":{"command":"make deploy"},"outline":{"commands":[{"argv":["make","deploy"],"env":[],"known":false,"must_spell":[],"parent":null,"plain":null,"text":"make deploy"}],"home":"/home/ci","roots":["/srv/app"],"steps":[{"command":0,"kind":"run","option":[],"subject":"make deploy"}]},"project":"/srv/app","reason":"run `make deploy`: no rule matches, and the default is ask","requester":"ci@runner","rules":["Bash(make deploy)"],"scopes":["once","session","project","always"],"scopes_with_rule":["once","session","project","always"],"tool":"bash","v":1,"workspace":"/srv/app"}', '{"tool":"bash","text":"make deploy","agent":"main","requester":"ci@runner","workspace":"/srv/app"}', 's1', '45c5dbdf30e32e26', 1798377351.914281, 1798377351.914281, NULL, NULL, NULL, NULL);
INSERT INTO gatepost.requests VALUES ('56ba0569d951', 'sample_agent', '1e5d1328a659b2a4a6b7ab93816ea782d0b70e18f166481c8cd1a8afe0faad93', '{"agent":"main","command_field":"command","cwd":"/srv/app","diff":null,"findings":[{"action":"run","decision":"ask","reason":"held for approval by rule `Bash(git push *)`","rule":"Bash(git push *)","source":"policy","span":[0,20],"subject":"git push origin main"}],"fingerprint":"dadaac9da463c543559a023e6440a1a89a679e102c55b937c810503684018828","host":null,"input":{"command":"git push origin main"},"outline":{"commands":[],"home":"","roots":[],"steps":[]},"project":"/srv/app","reason":"run `git push origin main`: held for approval by rule `Bash(git push *)`","requester":"ci@runner","rules":[],"scopes":["once","session"],"scopes_with_rule":[],"tool":"bash","v":1,"workspace":"/srv/app"}', '{"tool":"bash","text":"git push origin main","agent":"main","requester":"ci@runner","workspace":"/srv/app"}', 's1', 'ff6b196b08dac886', 1798377353.231905, 1798377353.231905, NULL, NULL, NULL, NULL);
INSERT INTO gatepost.requests VALUES ('5cb70de879c7', 'sample_agent', '0aa686be5fedfbc9d7408e6f0769360c999ab84a7bcd3c823af76c93c806fd44', '{"agent":"main","command_field":null,"cwd":"/srv/app","diff":"--- a/notes.txt\n+++ b/notes.txt\n@@ -0,0 +1 @@\n+één\n","findings":[{"action":"write","decision":"ask","reason":"no rule matches, and the default is ask","rule":null,"source":"default","span":[0,0],"subject":"notes.txt"}],"fingerprint":"144fe78e84b5234208ad58717a7cd11f0a5000ff1e3ce462907ba2fad02741bc","host":null,"input":{"content":"één\n","path":"notes.txt"},"outline":{"commands":[],"home":"/home/ci","roots":["/srv/app"],"steps":[{"command":null,"kind":"write","option":[],"subject":"/srv/app/notes.txt"}]},"project":"/srv/app","reason":"write `notes.txt`: no rule matches, and the default is ask","requester":"ci@runner","rules":["Edit(./notes.txt)"],"scopes":["once","session","project","always"],"scopes_with_rule":["once","session","project","always"],"tool":"write_file","v":1,"workspace":"/srv/app"}', '{"tool":"write_file","text":"{\"path\":\"notes.txt\",\"content\":\"één\\n\"}","agent":"main","requester":"ci@runner","workspace":"/srv/app"}', 's1', 'f847e4af4ef653a1', 1798377354.111245, 1798377354.111245, NULL, NULL, NULL, NULL);
INSERT INTO gatepost.requests VALUES ('c02d7bb33e76', 'sample_agent', '164754313c8d9a6cff5c0e3ab9b03b537e465a22a81b774d667eb237d0ca6124', '{"agent":"main","command_field":null,"cwd":"/srv/app","diff":null,"findings":[{"action":"use","decision":"ask","reason":"no rule matches, and the default is ask","rule":null,"source":"default","span":[0,0],"subject":"refund"}],"fingerprint":"d6e8ffc17fabeb14ce2a81b4a75eff86006d87cc774292d665e67f9a03cba0ee","host":null,"input":{"amount":1200,"order":"A-17"},"outline":{"commands":[],"home":"/home/ci","roots":["/srv/app"],"steps":[{"command":null,"kind":"use","option":[],"subject":"refund"}]},"project":"/srv/app","reason":"use `refund`: no rule matches, and the default is ask","requester":"ci@runner","rules":["refund"],"scopes":["once","session","project","always"],"scopes_with_rule":["once","session","project","always"],"tool":"refund","v":1,"workspace":"/srv/app"}', '{"tool":"refund","text":"{\"order\":\"A-17\",\"amount\":1200}","agent":"main","requester":"ci@runner","workspace":"/srv/app"}', 's1', '3abd5e65b54e83ba', 1798377355.204377, 1798377355.204377, NULL, NULL, NULL, NULL);
INSERT INTO gatepost.version VALUES (1);
ALTER TABLE ONLY gatepost.events
    ADD CONSTRAINT events_key_key UNIQUE (key);
ALTER TABLE ONLY gatepost.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY gatepost.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (id);
ALTER TABLE ONLY gatepost.requests
    ADD CONSTRAINT requests_pkey PRIMARY KEY (id);
CREATE INDEX grants_by_place ON gatepost.grants USING btree (project, session);
CREATE INDEX requests_by_change ON gatepost.requests USING btree (changed);
CREATE INDEX requests_by_digest ON gatepost.requests USING btree (digest) WHERE (digest IS NOT NULL);
CREATE INDEX requests_open ON gatepost.requests USING btree (created) WHERE (ending IS NULL);
CREATE TRIGGER announce AFTER INSERT OR DELETE ON gatepost.grants FOR EACH ROW EXECUTE FUNCTION gatepost.announce();
CREATE TRIGGER announce AFTER INSERT OR UPDATE ON gatepost.requests FOR EACH ROW EXECUTE FUNCTION gatepost.announce();
CREATE TRIGGER settle BEFORE UPDATE ON gatepost.requests FOR EACH ROW EXECUTE FUNCTION gatepost.settle();
CREATE POLICY every ON gatepost.requests TO sample_approver USING (true);
CREATE POLICY own ON gatepost.requests TO sample_agent USING ((login = CURRENT_USER));
ALTER TABLE gatepost.requests ENABLE ROW LEVEL SECURITY;
GRANT USAGE ON SCHEMA gatepost TO sample_agent;
REVOKE ALL ON FUNCTION gatepost.append_event(event_key text, event text) FROM PUBLIC;
GRANT ALL ON FUNCTION gatepost.append_event(event_key text, event text) TO sample_agent;
GRANT SELECT ON TABLE gatepost.events TO sample_approver;
GRANT SELECT ON TABLE gatepost.grants TO sample_agent;
GRANT INSERT,DELETE ON TABLE gatepost.grants TO sample_approver;
GRANT SELECT,DELETE ON TABLE gatepost.requests TO sample_approver;
GRANT SELECT(id),INSERT(id) ON TABLE gatepost.requests TO sample_agent;
GRANT SELECT(login) ON TABLE gatepost.requests TO sample_agent;
GRANT SELECT(digest),INSERT(digest) ON TABLE gatepost.requests TO sample_agent;
GRANT INSERT(call) ON TABLE gatepost.requests TO sample_agent;
GRANT SELECT(summary),INSERT(summary) ON TABLE gatepost.requests TO sample_agent;
GRANT SELECT(session),INSERT(session) ON TABLE gatepost.requests TO sample_agent;
GRANT SELECT(call_id),INSERT(call_id) ON TABLE gatepost.requests TO sample_agent;
GRANT SELECT(created) ON TABLE gatepost.requests TO sample_agent;
GRANT SELECT(changed) ON TABLE gatepost.requests TO sample_agent;
GRANT SELECT(expires),INSERT(expires) ON TABLE gatepost.requests TO sample_agent;
GRANT UPDATE(expires) ON TABLE gatepost.requests TO sample_approver;
GRANT SELECT(answer) ON TABLE gatepost.requests TO sample_agent;
GRANT UPDATE(answer) ON TABLE gatepost.requests TO sample_approver;
GRANT SELECT(ending),UPDATE(ending) ON TABLE gatepost.requests TO sample_agent;
GRANT SELECT(taker),UPDATE(taker) ON TABLE gatepost.requests TO sample_agent;
GRANT SELECT ON TABLE gatepost.version TO sample_agent;
