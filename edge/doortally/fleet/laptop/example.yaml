# One site. Make its devices' cards with `doortally site make`, and keep this folder: it will hold the secrets.
site: library                 # part of each device's name: library-hub.local
name: Town library
time_zone: Europe/Lisbon
pack: fused                   # how faces are matched; lbp needs less of a board, and makes more mistakes

wifi:                         # leave out if every device has a cable
  country: PT
  ssid: 'Library staff'
  password: 'put the password here'

areas:
  hall: {name: Reading hall, capacity: 40, alert_at: 35, daily_reset: '03:00'}   # a time at which it is always empty

doors:
  front: {to: hall}           # from outside; between two areas: {from: hall, to: lab}
  # Where two cameras count the same way through a door, add views: same, or views: side_by_side.

devices:
  hub:
    coordinator: true
    cameras:
      front-in: {door: front, direction: in, source: /dev/video0}
  exit:
    cameras:
      front-out: {door: front, direction: out, source: 'picamera:0'}
      # One camera can also count both ways. Draw its floor line on its page, or give it here:
      # side: {door: side, direction: both, source: /dev/video0, floor_line: [[0, 0.7], [1, 0.7]], inside: [0.5, 0.9]}

subscribers:
  home-assistant: {access: events, commands: true}
  sign: {access: counts}

# webhooks:                   # where to post alerts
#   - {url: 'https://example.org/hook', on: [near_full, node_offline]}
