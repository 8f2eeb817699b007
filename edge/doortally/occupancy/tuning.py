"""The chosen numbers of the count. Those of matching stand beside their code.

docs/occupancy.md explains the method, and `benchmarks/sites.py` shows what a change to a number does.
"""

HOUR = 3600.0
DAY = 24 * HOUR

# The miss rates that an area may have, each way, as passages missed for each one that is seen.
RATES = (0.0, 0.003, 0.005, 0.008, 0.012, 0.016, 0.021, 0.028, 0.038, 0.051, 0.068, 0.09, 0.12, 0.16)
# Before any evidence, the higher of the two is log-normal, with this median and this deviation of its log.
USUAL_RATE, RATE_SPREAD = 0.035, 0.8
# The chance that an area misses as much each way, one way only, or unevenly. Otherwise it misses nothing.
EVENLY_MISSED, ONE_WAY_MISSED, UNEVENLY_MISSED = 0.3, 0.18, 0.08
# Misses come in bunches, which multiplies their variance by this much.
BUNCHING = 1.6
# The share by which the drift that two rates cause differs from day to day.
DRIFT_SPREAD = 0.12
# The chance, each time the count is checked, that the rates have changed since the last.
RATES_CHANGE = 0.001

# A lull lasts so long, holds at most this share of the passages of the day before it, and follows at least
# so many passages.
LULL, LULL_TRAFFIC, LULL_AFTER = 4 * HOUR, 0.02, 20
# What a lull finds: an empty area, one that is occupied for once, or one that always is. Each row gives the
# chances of these three after a lull that found the same three. A new area takes the second row.
NEXT_LULL = ((0.92, 0.076, 0.004), (0.95, 0.02, 0.03), (0.01, 0.0, 0.99))
# The chance that people who stayed through a lull for once do not come out before the next visitors come.
STAY_ON = 0.3
# A lull that is less likely than this to have found the area empty did not.
SLIM_CHANCE = 0.1
# The chance of an error that no rate explains, such as a fire door left open: between any two checks, and
# after a time in which the doors were not watched.
MISHAP, MISHAP_UNWATCHED = 0.02, 0.5
# The median number of people in such an error, or in an area that is occupied in a lull.
SOME_PEOPLE = 80.0
# The median change in their number from one lull to the next.
FEW_PEOPLE = 10.0

# The chance that a face which seems to have stayed through a lull is a wrong match.
FALSE_STAY = 0.01

# The odds that the open visits mislead, as when an exam keeps people for longer than anyone stayed before.
VISITS_MISLEAD = 0.3
# Poor likenesses leave visits open when an area drains. This many people of doubt are added for each time
# that those who remain fit into the fall of the count during the last `LULL` seconds.
DRAIN_DOUBT = 3.0
# A face that comes in again takes its earlier visit out of the count only at these odds of being the same,
# times the area's entries for each such return so far. Every entry is a chance to meet a look-alike.
SURE_RETURN = 6.0
# The share of passages that have a face is averaged over so many.
FACES_AVERAGED = 50

# It takes this much chance to conclude that passages are missed, that a lull was empty or that a face stayed.
AGREEMENT = 0.62
# The count then leaves the plain count only as far as this share of the belief agrees.
CAUTION = 0.72
# The published count follows the estimate once they differ by so many people.
SLACK = 0.8

# With no `max_dwell`, a visit ends after so long. That erases its template, and leaves the count alone.
LONGEST_VISIT = 12 * HOUR
# After a `max_dwell` that the user set, an exit may still be that person's for this share of it.
OVERSTAY = 0.5
# A passage may arrive so late and still take its place.
LATEST = 7 * DAY
