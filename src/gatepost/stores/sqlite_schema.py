"""The local store's tables, as the statements that lead from each version to the next.

A new store takes every step, so it is the same as one that was migrated. A released step never changes.
"""

_NOW = "((julianday('now') - 2440587.5) * 86400)"
_CHANGES_KEPT = 10_000

_VERSION_1 = (
    f"""CREATE TABLE requests (
        id TEXT PRIMARY KEY, digest TEXT, call TEXT, summary TEXT NOT NULL, session TEXT NOT NULL,
        call_id TEXT NOT NULL, created REAL NOT NULL DEFAULT {_NOW}, changed REAL NOT NULL DEFAULT {_NOW},
        expires REAL, answer TEXT, ending TEXT, taker TEXT)""",
    "CREATE INDEX requests_by_digest ON requests (digest) WHERE digest IS NOT NULL",
    "CREATE INDEX requests_open ON requests (created) WHERE ending IS NULL",
    "CREATE INDEX requests_by_change ON requests (changed)",
    f"""CREATE TRIGGER erase AFTER UPDATE OF answer, ending ON requests BEGIN
        UPDATE requests SET call = NULL, digest = CASE WHEN NEW.ending IS NULL THEN digest END,
            changed = CASE WHEN OLD.answer IS NULL THEN {_NOW} ELSE changed END WHERE id = NEW.id; END""",
    """CREATE TABLE grants (
        id TEXT PRIMARY KEY, project TEXT NOT NULL, session TEXT NOT NULL, request TEXT, body TEXT NOT NULL,
        created REAL NOT NULL, expires REAL)""",
    "CREATE TABLE changes (count INTEGER NOT NULL)",
    "INSERT INTO changes VALUES (0)",
    *(
        f"CREATE TRIGGER {table}_{event.lower()} AFTER {event} ON {table}"
        " BEGIN UPDATE changes SET count = count + 1; END"
        for table, event in (("requests", "INSERT"), ("requests", "UPDATE"), ("grants", "INSERT"), ("grants", "DELETE"))
    ),
)

_VERSION_2 = (
    # The latest changes, each with its topic, so that only the call which an answer is for need be woken.
    *(f"DROP TRIGGER {name}" for name in ("requests_insert", "requests_update", "grants_insert", "grants_delete")),
    "DROP TABLE changes",
    "CREATE TABLE changes (number INTEGER PRIMARY KEY, topic TEXT NOT NULL)",
    "INSERT INTO changes VALUES (0, '')",
    f"""CREATE TRIGGER trim_changes AFTER INSERT ON changes BEGIN
        DELETE FROM changes WHERE number <= NEW.number - {_CHANGES_KEPT}; END""",
    # The approvals that a request with a quorum has gathered before its answer.
    f"""CREATE TABLE partial_approvals (
        request TEXT NOT NULL, approver TEXT NOT NULL, body TEXT NOT NULL, created REAL NOT NULL DEFAULT {_NOW},
        PRIMARY KEY (request, approver))""",
    """CREATE TRIGGER delete_approvals AFTER DELETE ON requests BEGIN
        DELETE FROM partial_approvals WHERE request = OLD.id; END""",
    *(
        f"CREATE TRIGGER {name} AFTER {event} BEGIN INSERT INTO changes (topic) VALUES ({topic}); END"
        for name, event, topic in (
            ("request_filed", "INSERT ON requests", "NEW.id"),
            ("request_settled", "UPDATE OF answer, ending ON requests", "NEW.id"),
            ("approval_added", "INSERT ON partial_approvals", "NEW.request"),
            ("grant_made", "INSERT ON grants", "'grants'"),
            ("grant_ended", "DELETE ON grants", "'grants'"),
        )
    ),
    "CREATE INDEX requests_by_expiry ON requests (expires) WHERE ending IS NULL",
    # What limits with `per` have let through, in millionths. A budget's total includes its expired rows.
    "CREATE TABLE budgets (name TEXT PRIMARY KEY, total INTEGER NOT NULL)",
    """CREATE TABLE spending (
        id TEXT NOT NULL, budget TEXT NOT NULL, amount INTEGER NOT NULL, expires REAL NOT NULL,
        PRIMARY KEY (id, budget))""",
    "CREATE INDEX spending_by_budget ON spending (budget, expires)",
    "CREATE INDEX spending_by_expiry ON spending (expires)",
    """CREATE TRIGGER amount_spent AFTER INSERT ON spending BEGIN
        INSERT OR IGNORE INTO budgets VALUES (NEW.budget, 0);
        UPDATE budgets SET total = total + NEW.amount WHERE name = NEW.budget; END""",
    """CREATE TRIGGER amount_dropped AFTER DELETE ON spending BEGIN
        UPDATE budgets SET total = total - OLD.amount WHERE name = OLD.budget;
        DELETE FROM budgets WHERE name = OLD.budget AND NOT EXISTS (SELECT 1 FROM spending WHERE budget = name); END""",
)

MIGRATIONS = (_VERSION_1, _VERSION_2)
"""The step at position `n` takes a store from version `n` to the next. An empty file has version 0."""
