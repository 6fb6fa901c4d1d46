# The column names of card tables and well sheets, in English, Chinese, Russian and Spanish.
# Aliases are separated by commas, and match without regard to case, accents, spaces or punctuation.
# common/data/tables/schema.py describes the keys.

cards:
  layouts:
    - [position, load]
    - [pump_position, pump_load]
    - [upstroke_position|position, upstroke_load, downstroke_load]
    - [position|pump_position, load|pump_load] # only by --columns
  max_row_count: 1000000000 # the size of the file is the limit
  roles:
    position:
      type: number
      quantity: length
      numbered: true
      variants: [pump, upstroke, downstroke]
      aliases: >-
        position, positions, displacement, displacements, pos, disp, 位移, weiyi, перемещение, перемещения, перем, положение,
        позиция, Lx, posición, posiciones, desplazamiento, desplazamientos, recorrido
      fallback_aliases: x, wy, stroke, travel, 冲程, ход, хода, длина хода, carrera
      qualifiers: >-
        surface, polish, polished, rod, pr, card, curve, data, value, values, 悬点, 光杆, 地面, 功图, 示功图, 数据, 曲线, 序列,
        полированного, полированный, полированном, шток, штока, штоке, устьевого, устьевой, устьевая, устьевое, superficie,
        vástago, varilla, pulido, pulida
    load:
      like: position
      quantity: force
      aliases: >-
        load, loads, force, forces, prl, 载荷, 负荷, 荷载, zaihe, нагрузка, нагрузки, нагр, усилие, сила, carga, cargas, fuerza
      fallback_aliases: y, zh
    card_id:
      type: name
      aliases: >-
        card, dyna card, dyno card, dynagraph, dynograph, dynagram, dynogram, graph, diagram, curve, cycle, stroke id, stroke no,
        stroke nr, stroke num, stroke number, stroke index, stroke idx, stroke #, 功图编号, 示功图编号, 功图id, 示功图id, 功图号,
        示功图号, динамограмма, динамограммы, замер, замера, цикл, цикла, carta, dinagrama, dinamograma, ciclo
      qualifiers: &name_words >-
        id, no, n, n°, nr, nro, num, number, name, code, index, idx, #, номер, número, nombre
    id: {type: name, exact_aliases: "id, record, record id, 编号, номер"}
    label:
      aliases: >-
        label, class, condition, diagnosis, fault, fault type, 工况, 工况类型, 工况名称, 故障, 故障类型, 诊断结果, 标签, 类别, класс,
        метка, диагноз, неисправность, состояние, etiqueta, clase, diagnóstico, condición, falla
    # These four identify a well together: every lease has its well 1.
    well:
      type: name
      in_title: true
      multiple: true # the first is the well's name, and the others distinguish equal names
      aliases: &well_aliases well, 井号, 油井号, 井名, 油井名, 井名称, 油井名称, jh, скважина, скважины, скв, pozo, uwi
      qualifiers: *name_words
    api: &api
      type: name
      in_title: true
      exact_aliases: "api, api no, api number, api num, api #, api 10, api 12, api 14, node id"
      title_aliases: "api no, api number, api #"
    lease: &lease
      type: name
      in_title: true
      aliases: lease, site, pad, battery, 区块, куст, участок, bloque, batería
      qualifiers: *name_words
    field: &field
      type: name
      in_title: true
      aliases: field, oilfield, 油田, месторождение, campo, yacimiento
      qualifiers: *name_words
    point:
      type: number
      aliases: point, pt, sample, 点号, точка, точки, punto, muestra
      exact_aliases: index, idx, seq, sequence, step, n, no, 序号, № п/п
      qualifiers: *name_words
    time:
      type: number
      in_title: true
      aliases: card time, time, elapsed, t, 采集时间, 时间, время, tiempo, hora, 测试时间
      qualifiers: s, sec, seconds, ms, мс, сек
    date:
      type: date
      in_title: true
      aliases: >-
        card date, card timestamp, acq date, acquisition date, reading date, survey date, date, timestamp, datetime, 采集日期, 日期,
        cjsj, дата, fecha, sample date
      fallback_aliases: test date, 测试日期
      title_aliases: card, динамограмма, замер, carta, test date, 测试日期
      qualifiers: time, utc, 时间, время, замера, hora, carta, medición
    strokes_per_min: &strokes_per_min
      type: number
      in_title: true
      minimum: 0.2
      maximum: 30
      aliases: >-
        spm, strokes per min, strokes per minute, stroke per min, strokes min, strokes minute, pumping speed, pumping rate,
        stroke speed, stroke rate, speed spm, 冲次, 冲数, число качаний, частота качаний, число ходов, частота ходов,
        golpes por minuto, golpes por min, golpes min, emboladas por minuto, emboladas por min
      qualifiers: 1/min, 1/мин, кач/мин, об/мин, в минуту, мин-1, 次/分, 次/分钟, 次/min
    card_type: {aliases: "card type, card kind, type, kind, 功图类型, тип динамограммы, тип, tipo de carta, tipo"}
  variants:
    pump: &pump >-
      pump, downhole, plunger, subsurface, 泵, 井下, 柱塞, плунжер, плунжера, плунжере, плунжерная, насос, насоса, насосе,
      глубинная, глубинный, глубинной, глубинное, fondo, bomba
    upstroke: upstroke, up, 上冲程, ход вверх, вверх, ascendente
    downstroke: downstroke, down, 下冲程, ход вниз, вниз, descendente
  quantities:
    length:
      base_unit: m
      factors: {m: 1, cm: 0.01, mm: 0.001, in: 0.0254, ft: 0.3048}
      aliases: card, cards, surface card, pump card, dynamometer card, 示功图, 功图, динамограмма, carta
      unsupported_units: yard, yards, yd, dm, imperial, metric
    force:
      base_unit: kN
      factors: {kN: 1, N: 0.001, daN: 0.01, lbf: 0.004448221615260499, klbf: 4.4482216152605, kgf: 0.00980665, tf: 9.80665}
      unsupported_units: ton, tons, MN, psi, Pa, kPa, MPa, bar, V, mV, volt, volts, mA, counts, percent, %
  unit_aliases:
    m: &metres meter, meters, metre, metres, 米, м, метр, метры, метрах, metro, metros, mts
    cm: &centimetres 厘米, см
    mm: &millimetres 毫米, мм
    in: &inches 'ins, inch, inches, ", 英寸, дюйм, дюймы, дюймах, pulg, plg, pulgada, pulgadas'
    ft: &feet feet, foot, 英尺, фут, футы, футах, pie, pies
    kN: kilonewton, kilonewtons, 千牛, 千牛顿, кН
    N: newton, newtons, 牛, 牛顿, Н
    daN: даН
    lbf: lb, lbs, pound, pounds, 磅, фунт, фунты, фунтах, libra, libras
    klbf: klb, klbs, kip, kips, kilolibra, kilolibras
    kgf: kg, kgs, 千克, 千克力, 公斤, 公斤力, кг, кгс, kilo, kilos, kilogramo, kilogramos
    tf: t, tonne, tonnes, 吨, т, тс, тонн, тонны, тоннах, tonelada, toneladas

# The words of a `card_type` that marks a pump card.
card_type:
  pump: *pump
  filler: card, 功图, carta, de
# A sheet whose name has only these words and numbers names no well.
card_sheet: card, cards, dyno, dynagraph, stroke, surface, pump, downhole, 功图, 示功图, динамограмма, замер, carta, cartas

# The key of a well file is a role and one of its units, such as length_ft. Factors and ranges are in SI.
wells:
  layouts:
    - [diameter, length]
    - - well|api|strokes_per_min
      - plunger_diameter|pump_depth|water_cut|oil_gravity|tubing_pressure|tubing_gradient|damping|max_inclination|water_specific_gravity|fluid_specific_gravity|service_factor
    - [plunger_diameter, pump_depth|water_cut|tubing_pressure]
  roles:
    well:
      type: name
      in_title: true
      multiple: true
      aliases: *well_aliases
      exact_aliases: name
      qualifiers: *name_words
    api: *api
    lease: *lease
    field: *field
    date:
      type: date
      aliases: date, installed, install date, installation date, run date, date run, 日期, 下井日期, дата, fecha
    strokes_per_min: *strokes_per_min
    damping: {type: number, quantity: damping, minimum: 0, maximum: 5, aliases: damping}
    pump_depth:
      type: number
      quantity: depth
      minimum: 10
      maximum: 7000
      aliases: >-
        pump depth, pump setting depth, pump intake depth, 泵深, 泵挂, 泵挂深度, 下泵深度, глубина спуска, глубина подвески,
        profundidad bomba, profundidad de bomba, profundidad de la bomba
      qualifiers: насоса
    plunger_diameter:
      type: number
      quantity: diameter
      fractions: true
      minimum: 0.015
      maximum: 0.2
      aliases: >-
        plunger diameter, plunger diam, plunger dia, plunger size, plunger bore, pump diameter, pump diam, pump dia, pump size,
        pump bore, 泵径, 柱塞直径, диаметр плунжера, диаметр насоса, diámetro bomba, diámetro de bomba, diámetro de la bomba,
        diámetro de pistón, diámetro del pistón, diámetro de émbolo, diámetro del émbolo
    water_cut:
      type: number
      quantity: fraction
      minimum: 0
      maximum: 100
      aliases: water cut, 含水, 含水率, обводненность, corte de agua
    oil_gravity: {type: number, quantity: gravity, minimum: 5, maximum: 80, aliases: "oil gravity, gravedad"}
    water_specific_gravity: {type: number, minimum: 0.9, maximum: 1.5, aliases: water specific gravity}
    max_inclination: {type: number, quantity: angle, minimum: 0, maximum: 120, aliases: max inclination}
    tubing_pressure:
      type: number
      quantity: pressure
      minimum: -1e5
      maximum: 1e8
      aliases: tubing pressure, 油压, буферное давление, presión de tubería, presión de tubing
    tubing_gradient: {type: number, quantity: gradient, minimum: 2000, maximum: 16000, aliases: tubing gradient}
    fluid_specific_gravity: {type: number, minimum: 0.2, maximum: 1.6, aliases: fluid specific gravity}
    service_factor: {type: number, minimum: 0.3, maximum: 1.5, aliases: service factor}

    # The roles of a taper are numbered.
    diameter:
      type: number
      quantity: diameter
      numbered: true
      fractions: true
      minimum: 0.008
      maximum: 0.08
      aliases: diameter, diam, dia, size, od, 直径, 径, диаметр, diámetro
      qualifiers: &rod_words >-
        rod, rods, sucker rod, sucker rods, taper, section, 抽油杆, 杆, штанг, штанги, ступень, ступени, секция, секции, tramo,
        varilla, varillas, las
    length:
      like: diameter
      quantity: depth
      fractions: false
      minimum: 0.1
      maximum: 7000
      aliases: length, 长, 长度, длина, longitud, largo
    weight: {like: length, quantity: weight, minimum: 0.1, maximum: 40, aliases: weight}
    modulus: {like: length, quantity: modulus, minimum: 2e10, maximum: 3e11, aliases: modulus}
    sound_speed: {like: length, quantity: speed, minimum: 2000, maximum: 12000, aliases: sound speed}
    tensile_strength: {like: length, quantity: strength, minimum: 4e8, maximum: 1.6e9, aliases: tensile strength}
    rod_count:
      type: number
      numbered: true
      aliases: "count, qty, quantity, number of rods, no of rods, # of rods, # rods, joints, 根数, 数量, количество, cantidad"
      qualifiers: *rod_words
    grade: {numbered: true, aliases: "grade, 级别, 钢级, марка, класс, grado", qualifiers: *rod_words}
    material: {numbered: true, aliases: "material, 材质, материал", qualifiers: *rod_words}
    taper:
      type: number
      aliases: taper, section, rod, 级数, ступень, ступени, секция, tramo
      qualifiers: no, number, id, номер
  ordinals: {1: "一级, 第一级", 2: "二级, 第二级", 3: "三级, 第三级", 4: "四级, 第四级", 5: "五级, 第五级"}
  quantities:
    depth: {base_unit: m, factors: {ft: 0.3048, m: 1}}
    diameter: {base_unit: m, factors: {in: 0.0254, mm: 0.001, cm: 0.01, m: 1}}
    damping: {base_unit: per_s, factors: {per_s: 1}}
    fraction: {base_unit: pct, factors: {pct: 1}}
    gravity: {base_unit: api, factors: {api: 1}}
    angle: {base_unit: deg, factors: {deg: 1}}
    pressure: {base_unit: Pa, factors: {psi: 6894.757293168361, kpa: 1e3, mpa: 1e6, bar: 1e5}}
    gradient: {base_unit: Pa/m, factors: {psi_per_ft: 22620.59479385945, kpa_per_m: 1e3}}
    weight: {base_unit: kg/m, factors: {lb_per_ft: 1.4881639435695537, kg_per_m: 1, n_per_m: 0.10197162129779283}}
    modulus: {base_unit: Pa, factors: {psi: 6894.757293168361, pa: 1, kpa: 1e3, mpa: 1e6, gpa: 1e9}}
    speed: {base_unit: m/s, factors: {ft_per_s: 0.3048, m_per_s: 1}}
    strength: {base_unit: Pa, factors: {psi: 6894.757293168361, ksi: 6894757.29316836, mpa: 1e6}}
  unit_aliases:
    m: *metres
    cm: *centimetres
    mm: *millimetres
    in: *inches
    ft: *feet
    per_s: 1/s, /s
    pct: "%, percent"
    api: °API
    deg: °, degrees
    psi: psig
    kpa: кПа
    mpa: МПа
    bar: бар
    psi_per_ft: psi/ft
    kpa_per_m: kPa/m
    lb_per_ft: lb/ft, lbs/ft, lbs per ft
    kg_per_m: kg/m
    n_per_m: N/m
    ft_per_s: ft/s
    m_per_s: m/s

# A header or a sheet's name with one of these says that a diameter and a length are those of rods.
rods: rod, rods, taper, tapers, 杆, штанг, штанги, varilla, varillas
