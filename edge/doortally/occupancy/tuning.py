"""Every chosen number that the count depends on. docs/occupancy.md explains the method.

`benchmarks/sites.py` shows what a change to one of them does.
"""

HOUR = 3600.0
DAY = 24 * HOUR

# The miss rates that an area may have, each way, as passages missed for each one that is seen.
RATES = (0.0, 0.003, 0.005, 0.008, 0.012, 0.016, 0.021, 0.028, 0.038, 0.051, 0.068, 0.09, 0.12, 0.16)
# Rates above this one grow rare.
HIGH_RATE = 0.06
# Before any evidence, the chance that an area misses nothing, as much each way, one way only, or else.
NONE_MISSED, EVENLY_MISSED, ONE_WAY_MISSED, UNEVENLY_MISSED = 0.4, 0.34, 0.14, 0.12
# The share by which the drift that two rates cause differs from day to day.
DRIFT_SPREAD = 0.12
# The chance, each time the count is checked, that the rates have changed since the last.
RATES_CHANGE = 0.01

# A lull lasts so long, holds at most this share of the passages of the day before it, and follows at least
# so many passages.
LULL, LULL_TRAFFIC, LULL_AFTER = 4 * HOUR, 0.02, 20
# What a lull finds: an empty area, one that is occupied for once, or one that always is. Each row gives the
# chances of these three after a lull that found the same three. A new area takes the second row.
NEXT_LULL = ((0.96, 0.036, 0.004), (0.95, 0.02, 0.03), (0.01, 0.0, 0.99))
# A lull that is less likely than this to have found the area empty did not.
SLIM_CHANCE = 0.03
# The chance of an error that no rate explains, such as a fire door left open: between any two checks, and
# after a time in which the doors were not watched.
MISHAP, MISHAP_UNWATCHED = 0.02, 0.7
# The median number of people in such an error, or in an area that is occupied in a lull.
SOME_PEOPLE = 50.0

# The chance that the open visits mislead, as when an exam keeps people for longer than anyone stayed before.
VISITS_MISLEAD = 0.1
# The variance of the number that the open visits give, for each person inside, when all faces are seen.
VISITS_VARIANCE = 0.15

# The count leaves the plain count only as far as this share of the belief agrees.
AGREEMENT = 0.7
# It takes more while the lull goes on, since people who stayed the night may yet come out.
AGREEMENT_IN_A_LULL = 0.9
# The published count follows the estimate once they differ by so many people.
SLACK = 0.8

# With no `max_dwell`, a visit ends after so long. That erases its template, and leaves the count alone.
LONGEST_VISIT = 12 * HOUR
# After a `max_dwell` that the user set, an exit may still be that person's for this share of it.
OVERSTAY = 0.5
# A passage may arrive so late and still take its place.
LATEST = 7 * DAY
