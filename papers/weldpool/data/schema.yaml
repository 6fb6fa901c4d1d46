# The column names of label tables and current traces.
# Aliases are separated by commas, and match without regard to case, accents, spaces or punctuation.
# common/data/tables/schema.py describes the keys.

labels:
  layouts:
    - [video, start, end, label]
  roles:
    video: {type: name, aliases: "video, clip, recording, file, filename, path, 视频, 文件", qualifiers: "name, 名"}
    start:
      type: number
      quantity: time
      aliases: start, begin, from, 开始
      qualifiers: time, t, 时间, clock, hh:mm:ss, h:mm:ss, hh:mm, h:mm, mm:ss, m:ss
    end: {like: start, aliases: "end, stop, to, until, 结束"}
    label: {aliases: "label, class, state, 标签, 类别, 状态"}
    recorded:
      exact_aliases: recorded, recorded at, video start, video start time, recording start, recording start time
  quantities: &quantities
    time: {base_unit: s, factors: {s: 1, ms: 0.001, µs: 0.000001, min: 60}, aliases: times}
  unit_aliases: &unit_aliases
    s: sec, secs, second, seconds, 秒
    ms: msec, millis, millisecond, milliseconds, 毫秒
    µs: us, usec, micros, microsecond, microseconds, 微秒
    min: mins, minute, minutes, 分, 分钟

current:
  layouts:
    - [time|frame, current]
  roles:
    time:
      type: number
      quantity: time
      aliases: time, timestamp, zeit, 时间
      fallback_aliases: t
      exact_aliases: s, sec, secs, second, seconds, ms, millisec, milliseconds, µs, us
      qualifiers: elapsed, stamp
    frame: {type: number, aliases: "frame, 帧", qualifiers: "no, nr, number, index, id, #, 号"}
    current:
      type: number
      aliases: current, amperage, strom, schweißstrom, 电流
      fallback_aliases: amp, amps, ampere, amperes, i
      qualifiers: weld, welding, arc, 焊接, a, ka, rms, dc
  quantities: *quantities
  unit_aliases: *unit_aliases
