-- An agent files requests, takes their answers, reads grants and appends events.
GRANT USAGE ON SCHEMA gatepost TO {agent};
GRANT SELECT ON version, grants TO {agent};
GRANT SELECT (id, login, digest, summary, session, call_id, created, changed, expires, answer, ending, taker),
    INSERT (id, digest, call, summary, session, call_id, expires),
    UPDATE (ending, taker) ON requests TO {agent};
GRANT SELECT (request, approver, created) ON partial_approvals TO {agent};
GRANT EXECUTE ON FUNCTION append_event TO {agent};
-- It also reserves what limits count. It cannot see a reservation's id, which is what would release it.
GRANT SELECT ON budgets TO {agent};
GRANT SELECT (budget, amount, expires) ON spending TO {agent};
GRANT EXECUTE ON FUNCTION reserve, release_reservation TO {agent};
DROP POLICY IF EXISTS own ON requests;
CREATE POLICY own ON requests TO {agent} USING (login = current_user);

-- An approver is a member of the agents' role. It also sees the calls, answers them, makes and revokes grants, and reads events.
GRANT SELECT, UPDATE (answer, expires), DELETE ON requests TO {approver};
GRANT INSERT, DELETE ON grants TO {approver};
GRANT SELECT, INSERT ON partial_approvals TO {approver};
GRANT SELECT ON events TO {approver};
DROP POLICY IF EXISTS every ON requests;
CREATE POLICY every ON requests TO {approver} USING (true);
