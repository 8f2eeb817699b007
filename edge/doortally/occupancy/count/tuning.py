"""The chosen numbers of the count. Those of matching stand beside their code.

docs/occupancy.md explains the method, and `benchmarks/sites.py` shows what a change to a number does.
"""

HOUR = 3600.0
DAY = 24 * HOUR

# A miss rate is the number of passages missed for each one that is counted. An area has one of the `SHARED`
# rates both ways, and one of the `EXTRA` rates on top of it one way. Under 0, its cameras count too many.
SHARED = (0.0, -0.05, -0.02, 0.005, 0.012, 0.022, 0.035, 0.05, 0.075, 0.11, 0.16, 0.24)
EXTRA = (0.002, 0.005, 0.009, 0.014, 0.019, 0.025, 0.032, 0.04, 0.05, 0.062, 0.078, 0.1, 0.13, 0.18, 0.27)
# Before any evidence, nothing is missed with this chance. Were it higher, one night that balanced by luck
# would close the range. Otherwise, each of the two rates is 0 with about the chance that follows.
PERFECT = 0.05
NO_SHARED, NO_EXTRA = 0.5, 0.45
# A rate that is not 0 is log-normal, with this median and this deviation of its log.
USUAL_RATE, RATE_SPREAD = 0.04, 0.8
# Counting too many is so many times as likely as missing the same share.
OVERCOUNTING = 0.1
# Misses come in bunches, which multiplies their variance by this much.
BUNCHING = 1.5
# The share by which the drift that two rates cause differs from day to day.
DRIFT_SPREAD = 0.1
# The chance, each time the count is checked, that the rates have changed since the last.
RATES_CHANGE = 0.02
# The chance of an error that no rate explains, such as a fire door left open, between any two checks.
MISHAP = 0.02
# The median number of people in such an error.
SOME_PEOPLE = 80.0

# The count stays that of a plain counter until the chance that nothing is missed has fallen under this.
NOTHING_MISSED = 0.015
# The count then moves from the plain count only as far as hypotheses with this total chance agree.
CAUTION = 0.62
# The rates are fully trusted until the passages since the last check are this multiple of those measured.
REACH = 2.0
# The published count follows the estimate once they differ by so many people.
SLACK = 0.8

# The odds that the open visits mislead, as when an exam keeps people for longer than anyone stayed before.
VISITS_MISLEAD = 0.3
# A face that comes in again takes its earlier visit out of the count only at these odds of being the same,
# times the area's entries for each such return so far. Every entry is a chance to meet a look-alike.
SURE_RETURN = 6.0
# The share of passages that have a face is averaged over so many.
FACES_AVERAGED = 50

# A range is too wide to act on if it spans more people than the area holds on a busy day, and more than
# this. Half as much is too wide once a day and an hour have passed with no check, since none may be coming.
WIDE_RANGE, OVERDUE = 24, DAY + HOUR
# Nobody is asked for another check sooner than this.
FRESH_CHECK = HOUR
# While a camera is blind, at least one person is taken to pass in so many seconds.
QUIETEST_DOOR = 600.0

# With no `max_dwell`, a visit ends after so long. That erases its template, and leaves the count alone.
LONGEST_VISIT = 12 * HOUR
# After a `max_dwell` that the user set, an exit may still be that person's for this share of it.
OVERSTAY = 0.5
# A passage may arrive so late and still take its place.
LATEST = 7 * DAY
