-- Each site's totals by the quarter of an hour, which postgresql.py fills. The figures are null where no camera was counting.
CREATE TABLE totals (
    site text,
    area text,
    start timestamptz,
    time_zone text NOT NULL,
    entries integer,
    exits integer,
    peak integer,
    visits integer,
    mean_dwell_s double precision,
    doubtful boolean,
    PRIMARY KEY (site, area, start)
);

-- A later message replaces an earlier one. A coordinator that has lost its history erases no figures here.
CREATE PROCEDURE keep(sender text, message jsonb) LANGUAGE sql AS $$
    INSERT INTO totals AS kept
    SELECT * FROM jsonb_populate_record(NULL::totals, message || jsonb_build_object('site', sender))
    ON CONFLICT (site, area, start) DO UPDATE
    SET (time_zone, entries, exits, peak, visits, mean_dwell_s, doubtful) = (
        excluded.time_zone, excluded.entries, excluded.exits, excluded.peak, excluded.visits,
        excluded.mean_dwell_s, excluded.doubtful)
    WHERE excluded.entries IS NOT NULL OR kept.entries IS NULL
$$;

-- One row for each area and day of its site's own calendar. Compare days only if their `hours_counted` agree.
CREATE VIEW days AS
SELECT site, area, (start AT TIME ZONE time_zone)::date AS day, sum(entries) AS entries, sum(exits) AS exits,
    max(peak) AS peak, sum(visits * mean_dwell_s) / nullif(sum(visits), 0) AS mean_dwell_s,
    count(entries) / 4.0 AS hours_counted, bool_or(doubtful) AS doubtful
FROM totals GROUP BY 1, 2, 3;
