-- Times are milliseconds since 1970. Columns named `secrets` are sealed with the server's key.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE users (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    password TEXT NOT NULL,
    administrator INTEGER NOT NULL,
    disabled INTEGER NOT NULL DEFAULT 0,
    created INTEGER NOT NULL
);

-- Only a digest of each token is kept.
CREATE TABLE credentials (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL, -- setup, session or token
    digest TEXT NOT NULL UNIQUE,
    user INTEGER REFERENCES users ON DELETE CASCADE,
    name TEXT,
    csrf TEXT,
    created INTEGER NOT NULL,
    used INTEGER,
    expires INTEGER
);

CREATE TABLE failed_logins (name TEXT NOT NULL COLLATE NOCASE, address TEXT NOT NULL, time INTEGER NOT NULL);

CREATE TABLE workspaces (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, created INTEGER NOT NULL);

CREATE TABLE members (
    workspace INTEGER REFERENCES workspaces ON DELETE CASCADE,
    user INTEGER REFERENCES users ON DELETE CASCADE,
    role TEXT NOT NULL,
    PRIMARY KEY (workspace, user)
);

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    workspace INTEGER,
    user TEXT,
    address TEXT NOT NULL,
    action TEXT NOT NULL,
    path TEXT NOT NULL,
    subject TEXT,
    status INTEGER NOT NULL
);
CREATE INDEX audit_by_workspace ON audit (workspace);

CREATE TABLE resource_groups (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    capacity INTEGER NOT NULL,
    runs_on TEXT NOT NULL DEFAULT 'server', -- or kubernetes
    node_selector TEXT NOT NULL DEFAULT '{}'
);

-- Connections, lakes, channels, shared rules and templates.
CREATE TABLE objects (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace INTEGER NOT NULL REFERENCES workspaces,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    secrets TEXT NOT NULL,
    revision INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    author TEXT NOT NULL,
    UNIQUE (workspace, kind, name)
);

CREATE TABLE ddl_policies (
    workspace INTEGER REFERENCES workspaces ON DELETE CASCADE,
    target TEXT,
    policy TEXT NOT NULL,
    PRIMARY KEY (workspace, target)
);

CREATE TABLE tasks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace INTEGER NOT NULL REFERENCES workspaces,
    name TEXT NOT NULL,
    owner INTEGER NOT NULL REFERENCES users,
    alerts TEXT NOT NULL,
    verify TEXT NOT NULL,
    version INTEGER NOT NULL,
    production INTEGER,
    state TEXT NOT NULL,
    reason TEXT,
    since INTEGER NOT NULL,
    start_at INTEGER,
    schedule TEXT,
    verify_at INTEGER,
    resync INTEGER NOT NULL DEFAULT 0, -- the next start may replace rows that an edit has outdated
    has_run INTEGER NOT NULL DEFAULT 0,
    dropped TEXT NOT NULL DEFAULT '{}', -- connections, by label, that it no longer has and has yet to retire
    report TEXT, -- the latest from its process
    pods TEXT, -- how far their logs are read; NULL only while it is sure to have none on Kubernetes
    links_at INTEGER,
    retained_at INTEGER, -- when its source was last asked how much log it keeps, while the task had no process
    retained_log_bytes INTEGER,
    created INTEGER NOT NULL,
    UNIQUE (workspace, name)
);
CREATE INDEX tasks_by_state ON tasks (state);
CREATE INDEX tasks_by_verify_at ON tasks (verify_at) WHERE verify_at IS NOT NULL;

CREATE TABLE versions (
    task INTEGER REFERENCES tasks ON DELETE CASCADE,
    number INTEGER,
    time INTEGER NOT NULL,
    author TEXT NOT NULL,
    kind TEXT NOT NULL,
    description TEXT NOT NULL,
    units INTEGER NOT NULL, -- of each part
    parts INTEGER NOT NULL,
    resource_group INTEGER NOT NULL,
    lake INTEGER NOT NULL,
    target_name TEXT NOT NULL,
    sources TEXT NOT NULL, -- as the body has them, which a list of tasks thus need not parse
    body TEXT NOT NULL,
    secrets TEXT NOT NULL,
    PRIMARY KEY (task, number)
);
CREATE INDEX versions_by_target ON versions (lake, target_name);

-- What a task's latest and production versions refer to, which therefore cannot be deleted.
CREATE TABLE uses (
    task INTEGER REFERENCES tasks ON DELETE CASCADE,
    object INTEGER REFERENCES objects,
    in_production INTEGER NOT NULL,
    PRIMARY KEY (task, object)
);
CREATE INDEX uses_by_object ON uses (object);

-- What a task has run with. Its log and its target keep rows from these, so their lists of users go on guarding it.
CREATE TABLE past_uses (
    task INTEGER REFERENCES tasks ON DELETE CASCADE,
    object INTEGER REFERENCES objects ON DELETE CASCADE,
    PRIMARY KEY (task, object)
);
CREATE INDEX past_uses_by_object ON past_uses (object);
CREATE VIEW guards AS SELECT task, object FROM uses UNION ALL SELECT task, object FROM past_uses;

CREATE TABLE task_rules (
    task INTEGER REFERENCES tasks ON DELETE CASCADE,
    rule INTEGER REFERENCES objects ON DELETE CASCADE,
    paused INTEGER NOT NULL,
    PRIMARY KEY (task, rule)
);
CREATE INDEX task_rules_by_rule ON task_rules (rule);

CREATE TABLE links (
    task INTEGER REFERENCES tasks ON DELETE CASCADE,
    name TEXT,
    state TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (task, name)
);
CREATE INDEX links_by_state ON links (task, state, name);

-- Sums over `step` seconds from `time` on, and the highest lag and memory.
CREATE TABLE samples (
    task INTEGER REFERENCES tasks ON DELETE CASCADE,
    step INTEGER,
    time INTEGER,
    seconds REAL, reads REAL, inserts REAL, updates REAL, deletes REAL, bytes REAL,
    bad_rows INTEGER, checkpoints INTEGER, checkpoint_seconds REAL, restarts INTEGER, cpu_seconds REAL,
    lag_seconds REAL, memory_bytes INTEGER, retained_log_bytes INTEGER,
    PRIMARY KEY (task, step, time)
) WITHOUT ROWID;

-- Log lines and events are numbered within their task, so that the oldest are cheap to drop.
CREATE TABLE logs (
    task INTEGER REFERENCES tasks ON DELETE CASCADE,
    id INTEGER,
    time INTEGER NOT NULL,
    level TEXT NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (task, id)
) WITHOUT ROWID;

CREATE TABLE events (
    task INTEGER REFERENCES tasks ON DELETE CASCADE,
    id INTEGER,
    time INTEGER NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT,
    change TEXT,
    message TEXT NOT NULL,
    PRIMARY KEY (task, id)
) WITHOUT ROWID;

CREATE TABLE verifications (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    state TEXT NOT NULL,
    request TEXT NOT NULL,
    author TEXT,
    created INTEGER NOT NULL,
    ended INTEGER,
    error TEXT,
    summary TEXT
);
CREATE INDEX verifications_by_task ON verifications (task);
CREATE INDEX verifications_by_state ON verifications (state);
CREATE INDEX verifications_by_end ON verifications (ended);

CREATE TABLE verified_tables (
    verification INTEGER NOT NULL REFERENCES verifications ON DELETE CASCADE,
    name TEXT NOT NULL,
    result TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX verified_tables_by_verification ON verified_tables (verification);

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    rule_key TEXT NOT NULL,
    rule TEXT NOT NULL,
    message TEXT NOT NULL,
    fired INTEGER NOT NULL,
    recovered INTEGER
);
CREATE INDEX alerts_by_task ON alerts (task);
CREATE INDEX open_alerts ON alerts (task) WHERE recovered IS NULL;

CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    channel INTEGER NOT NULL REFERENCES objects ON DELETE CASCADE,
    notice TEXT NOT NULL,
    state TEXT NOT NULL, -- waiting, sent or failed
    attempts INTEGER NOT NULL DEFAULT 0,
    error TEXT,
    created INTEGER NOT NULL,
    tried INTEGER,
    due INTEGER NOT NULL
);
CREATE INDEX deliveries_by_channel ON deliveries (channel, tried);
CREATE INDEX waiting_deliveries ON deliveries (channel) WHERE state = 'waiting';
