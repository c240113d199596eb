-- From version 1 of the shared store to version 2. It only adds, since a release also works with version 1 until the
-- database's owner has migrated it. roles.sql says who may use what is added.

-- The approvals that a request with a quorum has gathered before its answer.
CREATE TABLE partial_approvals (
    request text NOT NULL REFERENCES requests ON DELETE CASCADE,
    approver text NOT NULL,
    body text NOT NULL,
    created double precision NOT NULL DEFAULT epoch(),
    PRIMARY KEY (request, approver)
);
CREATE FUNCTION announce_approval() RETURNS trigger LANGUAGE plpgsql SET search_path = gatepost, pg_temp AS $$
BEGIN
    PERFORM pg_notify('gatepost', NEW.request);
    RETURN NULL;
END $$;
CREATE TRIGGER announce AFTER INSERT ON partial_approvals FOR EACH ROW EXECUTE FUNCTION announce_approval();

CREATE INDEX requests_by_expiry ON requests (expires) WHERE ending IS NULL;
