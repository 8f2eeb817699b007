-- What the site's logic, and the service around it, need to carry on. Each value has its own format.
CREATE TABLE site (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE service (key TEXT PRIMARY KEY, value BLOB NOT NULL);
-- Templates and private keys, encrypted under coordinator.key. No other table holds either.
CREATE TABLE secrets (key TEXT PRIMARY KEY, value BLOB NOT NULL);

-- `stored` is on the steady timeline, so that a wrong clock cannot erase history. Other times are Unix times.
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    stored REAL NOT NULL,
    area TEXT NOT NULL,
    seq INTEGER NOT NULL,
    recorded_at REAL NOT NULL,
    count INTEGER NOT NULL,
    payload BLOB NOT NULL
);
CREATE INDEX events_by_seq ON events (area, seq);
CREATE INDEX events_by_time ON events (area, recorded_at, seq, count);

-- The highest seq of each area that retention has erased.
CREATE TABLE erased (area TEXT PRIMARY KEY, seq INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE visits (
    id INTEGER PRIMARY KEY,
    stored REAL NOT NULL,
    area TEXT NOT NULL,
    visit TEXT NOT NULL,
    entered_at REAL NOT NULL,
    entry_door TEXT NOT NULL,
    -- NULL while open; then exit, or the reason of its expired event.
    ended TEXT,
    exit_event TEXT,
    exit_door TEXT,
    dwell_s REAL,
    confidence REAL,
    final INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX visits_by_time ON visits (area, entered_at);
-- Random ids scatter writes over an index, so these two hold only the rows that can still change.
CREATE INDEX visits_open ON visits (visit) WHERE NOT final;
CREATE INDEX visits_by_exit ON visits (exit_event) WHERE NOT final AND exit_event IS NOT NULL;

-- Kept for ever. `hour` is the Unix time of its start. Dwell is that of the visits that ended in it.
CREATE TABLE hours (
    area TEXT NOT NULL,
    hour INTEGER NOT NULL,
    entries INTEGER NOT NULL,
    exits INTEGER NOT NULL,
    peak INTEGER NOT NULL,
    visits INTEGER NOT NULL,
    dwell_s REAL NOT NULL,
    PRIMARY KEY (area, hour)
) WITHOUT ROWID
