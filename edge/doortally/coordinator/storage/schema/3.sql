-- When a camera at each door was counting, in whole quarters of an hour; kept for ever. The spans of one door
-- neither overlap nor touch. Outside them, totals are unknown rather than 0.
CREATE TABLE watched (
    area TEXT NOT NULL,
    door TEXT NOT NULL,
    since INTEGER NOT NULL,
    until INTEGER NOT NULL,
    PRIMARY KEY (area, door, since)
) WITHOUT ROWID;

-- Version 2 kept no such record, so each door is taken as watched from its first passage to its area's last.
INSERT INTO watched
SELECT area, door, min(start), (SELECT max(start) + 900 FROM door_quarters d WHERE d.area = door_quarters.area)
FROM door_quarters GROUP BY area, door
