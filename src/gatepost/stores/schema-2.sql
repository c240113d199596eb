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

-- What limits with `per` have let through, in millionths. A budget's total is that of its rows, expired ones included.
CREATE TABLE budgets (name text PRIMARY KEY, total numeric NOT NULL DEFAULT 0, expires double precision NOT NULL DEFAULT 0);
CREATE INDEX budgets_by_expiry ON budgets (expires);
CREATE TABLE spending (
    id text NOT NULL,
    budget text NOT NULL REFERENCES budgets ON DELETE CASCADE,
    amount bigint NOT NULL CHECK (amount >= 0),
    expires double precision NOT NULL CHECK (expires BETWEEN 0 AND 1e11),
    created double precision NOT NULL DEFAULT epoch(),
    PRIMARY KEY (id, budget)
);
CREATE INDEX spending_by_budget ON spending (budget, expires);

-- Takes all of the amounts or none. `names` are sorted, so that two reservations lock their budgets in one order.
CREATE FUNCTION reserve(reservation text, names text[], amounts bigint[], ceilings bigint[], lifetimes float8[])
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = gatepost, pg_temp AS $$
DECLARE
    fits boolean := true;
    spent numeric;
BEGIN
    FOR i IN 1 .. cardinality(names) LOOP
        INSERT INTO budgets (name) VALUES (names[i]) ON CONFLICT (name) DO UPDATE SET total = budgets.total;
        WITH gone AS (DELETE FROM spending WHERE budget = names[i] AND expires <= epoch() RETURNING amount)
        UPDATE budgets SET total = total - (SELECT coalesce(sum(amount), 0) FROM gone) WHERE name = names[i]
        RETURNING total INTO spent;
        fits := fits AND (ceilings[i] IS NULL OR spent + amounts[i] <= ceilings[i]);
    END LOOP;
    IF EXISTS (SELECT FROM spending WHERE id = reservation) THEN RETURN true; END IF;
    IF NOT fits THEN RETURN false; END IF;
    FOR i IN 1 .. cardinality(names) LOOP
        INSERT INTO spending VALUES (reservation, names[i], amounts[i], epoch() + lifetimes[i]);
        UPDATE budgets SET total = total + amounts[i], expires = greatest(expires, epoch() + lifetimes[i])
        WHERE name = names[i];
    END LOOP;
    DELETE FROM budgets WHERE name IN (SELECT name FROM budgets WHERE expires <= epoch() LIMIT 10 FOR UPDATE SKIP LOCKED);
    RETURN true;
END $$;
REVOKE ALL ON FUNCTION reserve FROM PUBLIC;

-- For a call that is stopped between its reservation and its start, as when its event cannot be written. Only the
-- process that made a reservation knows its id, and after a minute the amount stands whatever that process says.
CREATE FUNCTION release_reservation(reservation text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = gatepost, pg_temp AS $$
BEGIN
    PERFORM FROM budgets WHERE name IN (SELECT budget FROM spending WHERE id = reservation) ORDER BY name FOR UPDATE;
    WITH gone AS (DELETE FROM spending WHERE id = reservation AND created > epoch() - 60 RETURNING budget, amount)
    UPDATE budgets SET total = total - gone.amount FROM gone WHERE name = gone.budget;
END $$;
REVOKE ALL ON FUNCTION release_reservation FROM PUBLIC;
