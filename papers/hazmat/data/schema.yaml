# The column schema of a table of driving records.
# Aliases are separated by commas, and match without regard to case, accents, spaces or punctuation.
# common/data/tables/schema.py describes the keys.

layouts:
  - [image, angle, throttle]
  - [image, angle]
  - [image] # enough to predict
roles:
  image:
    type: name
    aliases: image, img, picture, filename, file, path, frame
    exact_aliases: center
    qualifiers: cam, array, name
  angle: {type: number, aliases: "angle, steering, steer", qualifiers: user}
  throttle: {type: number, aliases: throttle, fallback_aliases: speed, qualifiers: user}
  mode: {aliases: mode, qualifiers: "user, drive, driving"}
