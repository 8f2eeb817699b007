-- Totals by the quarter of an hour, which every time zone's hours and days are made of. They are kept for ever,
-- and filed by when people passed. `start` is a Unix time.
--
-- `peak` is the highest count after any change in the quarter, and `closing` the count at its end. Both are
-- NULL if nothing changed. `visits` were matched to an exit in it, and `dwell_s` is their total dwell.
CREATE TABLE quarters (
    area TEXT NOT NULL,
    start INTEGER NOT NULL,
    entries INTEGER NOT NULL DEFAULT 0,
    exits INTEGER NOT NULL DEFAULT 0,
    peak INTEGER,
    closing INTEGER,
    visits INTEGER NOT NULL DEFAULT 0,
    dwell_s REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (area, start)
) WITHOUT ROWID;

-- `door` is empty for the passages of which version 1 kept only the hour.
CREATE TABLE door_quarters (
    area TEXT NOT NULL,
    door TEXT NOT NULL,
    start INTEGER NOT NULL,
    entries INTEGER NOT NULL,
    exits INTEGER NOT NULL,
    PRIMARY KEY (area, door, start)
) WITHOUT ROWID;

-- Each change of a count, in the order in which it happened. It is erased with its `event`. A change either
-- adds `step` to the count or `sets` it. `count` is the result, as far as the passages heard so far tell.
CREATE TABLE changes (
    area TEXT NOT NULL,
    time REAL NOT NULL,
    event INTEGER NOT NULL,
    step INTEGER NOT NULL,
    sets INTEGER,
    count INTEGER NOT NULL,
    PRIMARY KEY (area, time, event)
) WITHOUT ROWID;

-- The changes from `since` up to, but without, the one at (`until`, `event`) are still to be counted again.
CREATE TABLE recounts (
    area TEXT PRIMARY KEY,
    since REAL NOT NULL,
    until REAL NOT NULL,
    event INTEGER NOT NULL
) WITHOUT ROWID;

-- When each count was doubtful; kept for ever. `until` is NULL while it still is. Version 1 kept no such
-- record, so its time is one row that is not `known`.
CREATE TABLE doubts (area TEXT NOT NULL, since REAL NOT NULL, until REAL, known INTEGER NOT NULL DEFAULT 1);

-- When the latest event that retention has erased was recorded.
ALTER TABLE erased ADD COLUMN until REAL NOT NULL DEFAULT 0;

-- From version 1: the events that are still kept give their quarters and doors.
CREATE TEMP TABLE kept AS
SELECT id, area, count, json_extract(json, '$.event_type') AS kind, json_extract(json, '$.reason') AS reason,
    json_extract(json, '$.door') AS door, json_extract(json, '$.delta') AS delta,
    iif(json_extract(json, '$.final'), json_extract(json, '$.dwell_s'), NULL) AS dwell_s,
    round((julianday(json_extract(json, '$.time')) - julianday('1970-01-01')) * 86400, 3) AS time
FROM (SELECT id, area, count, CAST(payload AS TEXT) AS json FROM events);

INSERT INTO changes
SELECT area, time, id, CASE kind WHEN 'entered' THEN 1 WHEN 'exited' THEN -1 ELSE delta END,
    CASE WHEN reason = 'set_count' THEN count WHEN reason IN ('reset', 'schedule') THEN 0 END, count
FROM kept WHERE time NOT NULL AND (kind IN ('entered', 'exited', 'corrected') OR delta != 0);

INSERT INTO door_quarters
SELECT area, door, CAST(time / 900 AS INTEGER) * 900, sum(kind = 'entered'), sum(kind = 'exited')
FROM kept WHERE time NOT NULL AND kind IN ('entered', 'exited') GROUP BY 1, 2, 3;

INSERT INTO quarters (area, start, entries, exits, visits, dwell_s)
SELECT area, CAST(time / 900 AS INTEGER) * 900, sum(kind = 'entered'), sum(kind = 'exited'), count(dwell_s),
    total(dwell_s)
FROM kept WHERE time NOT NULL GROUP BY 1, 2;

UPDATE quarters SET (peak, closing) = (
    (SELECT max(count) FROM changes c WHERE c.area = quarters.area AND time >= start AND time < start + 900),
    (SELECT count FROM changes c WHERE c.area = quarters.area AND time >= start AND time < start + 900
        ORDER BY event DESC LIMIT 1)
);

-- Whatever else an hour held goes to its first quarter, and to no door.
CREATE TEMP TABLE rest AS
SELECT h.area, hour, h.entries - coalesce(sum(q.entries), 0) AS entries,
    h.exits - coalesce(sum(q.exits), 0) AS exits, h.peak, h.visits - coalesce(sum(q.visits), 0) AS visits,
    h.dwell_s - total(q.dwell_s) AS dwell_s, count(q.start) AS quarters
FROM hours h LEFT JOIN quarters q ON q.area = h.area AND start >= hour AND start < hour + 3600
GROUP BY h.area, hour;

INSERT INTO quarters
SELECT area, hour, entries, exits, peak, 0, visits, dwell_s FROM rest
WHERE entries OR exits OR visits OR NOT quarters
ON CONFLICT DO UPDATE SET entries = entries + excluded.entries, exits = exits + excluded.exits,
    peak = max(coalesce(peak, 0), excluded.peak), visits = visits + excluded.visits,
    dwell_s = dwell_s + excluded.dwell_s;

INSERT INTO door_quarters SELECT area, '', hour, entries, exits FROM rest WHERE entries OR exits;

INSERT INTO doubts SELECT area, min(start), max(start) + 900, 0 FROM quarters GROUP BY area;

UPDATE erased SET until = coalesce((SELECT min(recorded_at) FROM events e WHERE e.area = erased.area), 0);

DROP TABLE kept;
DROP TABLE rest;
DROP TABLE hours;
DROP INDEX events_by_time
