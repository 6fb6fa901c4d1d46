# The header and cell aliases of a gas table, in English, Chinese, Spanish, Portuguese, French, German and Russian.
# Aliases are separated by commas, and match without regard to case, accents, spaces or punctuation.
# common/data/tables/schema.py describes the keys of `table`.

table:
  layouts:
    - [H2, CH4, C2H6, C2H4, C2H2] # wide format: one row per sample
    - [gas, value] # long format: one row per gas
  roles:
    H2:
      aliases: H2, hydrogen, 氢, 氢气, hidrógeno, hidrogênio, hydrogène, wasserstoff, водород, водорода
      type: number
      quantity: concentration
      minimum: 0
      maximum: 1000000
      variants: [detection_limit, qualifier]
      qualifiers: >-
        gas, dga, dissolved, concentration, conc, content, value, result, oil, carbon, no, dans, carbone, carbono, gaz, disuelto,
        dissolvido, dissous, gelöst, aceite, óleo, huile, öl, concentración, concentração, konzentration, contenido, teor,
        teneur, gehalt, valor, valeur, wert, messwert, resultado, résultat, ergebnis, углерода, газ, концентрация, содержание,
        значение, результат, масле, 含量, 浓度, 气体
    CH4: {like: H2, aliases: "CH4, methane, 甲烷, metano, methan, метан, метана"}
    C2H6: {like: H2, aliases: "C2H6, ethane, 乙烷, etano, ethan, äthan, aethan, этан, этана"}
    C2H4:
      like: H2
      aliases: C2H4, ethylene, ethene, 乙烯, etileno, eteno, ethylen, ethen, äthylen, aethylen, äthen, этилен, этилена
    C2H2:
      like: H2
      aliases: >-
        C2H2, acetylene, acethylene, acetylen, acetilene, ethyne, 乙炔, acetileno, etino, azetylen, ethin, äthin, ацетилен,
        ацетилена
    CO:
      like: H2
      aliases: >-
        CO, carbon monoxide, monoxide, 一氧化碳, monóxido, monoxyde, oxyde, kohlenmonoxid, kohlenstoffmonoxid, kohlenmonoxyd,
        оксид, окись, монооксид, угарный
    CO2:
      like: H2
      aliases: >-
        CO2, C02, carbon dioxide, dioxide, 二氧化碳, dióxido, bióxido, anhídrido, carbónico, dioxyde, carbonique, kohlendioxid,
        kohlenstoffdioxid, kohlendioxyd, диоксид, двуокись, углекислый
    O2: {like: H2, aliases: "O2, oxygen, oxigen, 氧, 氧气, oxígeno, oxigênio, oxygène, sauerstoff, кислород, кислорода"}
    N2: {like: H2, aliases: "N2, nitrogen, 氮, 氮气, nitrógeno, nitrogênio, azoto, azote, stickstoff, азот, азота"}
    tdcg: {type: number, quantity: concentration, multiple: true, aliases: "TDCG, TCG"} # declared only so that a column of units can follow it
    o2/n2: {type: number, aliases: "O2/N2, O2/N2 ratio", minimum: 0}

    id:
      type: name
      aliases: >-
        sample id, sample number, sample no, sample num, sample name, lab id, lab no, lab ref num, record id, 样品编号, 试样编号,
        id muestra, número de muestra, id amostra, número da amostra, probennummer, probennr, номер пробы, id, sample, 样品,
        muestra, amostra, échantillon, probe, проба, 编号, no, 序号
    date:
      type: date
      in_title: true
      aliases: >-
        sample date, sampling date, date sampled, date of sampling, sampled, sampled on, sampled at, sample dt,
        sample date time, collection date, date collected, 取样日期, 采样日期, 取样时间, 采样时间, fecha de muestreo, fecha muestreo,
        fecha de muestra, fecha muestra, fecha de toma, data da coleta, data de coleta, data coleta, data da amostragem,
        data de amostragem, data da amostra, date de prélèvement, date du prélèvement, date prélèvement,
        date d'échantillonnage, probenahmedatum, probennahmedatum, entnahmedatum, probendatum, probenahme, дата отбора,
        дата отбора пробы, дата пробы
      # In a title, a bare "Date" may be the print date.
      fallback_aliases: >-
        date, date time, dt, timestamp, reading date, 日期, 时间, fecha, fecha hora, fecha y hora, data hora, data e hora,
        date heure, date et heure, horodatage, datum, datum uhrzeit, zeitstempel, дата, дата время, дата и время, data da análise,
        data do ensaio, test date, analysis date, 试验日期, 检测日期, 分析日期, fecha de análisis, fecha de ensayo, date d'analyse,
        analysedatum, prüfdatum, дата анализа, дата испытания
      exact_aliases: data
      qualifiers: >-
        sample, sampling, taken, collected, collection, drawn, reading, muestra, muestreo, toma, prélèvement, échantillon, probe,
        entnahme, отбора, пробы, time, oil, dga, utc
    age:
      type: number
      in_title: true
      quantity: duration
      minimum: 0
      maximum: 150
      aliases: age, years in service, 年限, 运行年限, edad, idade, alter, возраст, срок эксплуатации
    built:
      in_title: true
      aliases: >-
        year of manufacture, manufacture year, manufactured, year mfg, mfr year, year built, built, installed, install year,
        install date, commissioned, commissioning date, 出厂年份, 出厂日期, 投运年份, 投运日期, 投运时间, año de fabricación,
        ano de fabricação, année de fabrication, baujahr, год выпуска, год изготовления
    kv:
      type: number
      in_title: true
      aliases: >-
        kv, voltage, rated voltage, rated kv, kv ratings, 电压等级, tensión, voltaje, tensão, spannung, nennspannung, напряжение,
        класс напряжения
    label:
      aliases: >-
        label, fault type, fault code, fault class, fault, 故障类型, 故障类别, 故障, 标签, tipo de falla, falla, tipo de falha, falha,
        type de défaut, défaut, fehlerart, fehlertyp, вид дефекта, тип дефекта, дефект, diagnosis, 诊断结果, diagnóstico,
        diagnostic, diagnose, диагноз, class, 类别

    # The roles from here to `compartment` identify a transformer together, since a name such as T1 recurs at many sites.
    site:
      type: name
      in_title: true
      multiple: true
      aliases: >-
        substation, substn, station, site, plant, 变电站, 站名, subestación, subestação, poste, poste source, umspannwerk,
        подстанция, пс, объект
      qualifiers: name, id, code, no, 名称
    # A location is a site, unless it is a compartment or a sampling point.
    location: {type: name, in_title: true, aliases: "location, ubicación, standort, sample location"}
    serial:
      type: name
      in_title: true
      multiple: true
      aliases: serial, sn, 出厂编号, serie, seriennummer, seriennr, fabriknummer, fabriknr, заводской, зав no
      qualifiers: >-
        transformer, xfmr, trafo, equipment, asset, apparatus, unit, id, no, n, n°, nr, num, number, #, número, номер
    unit:
      type: name
      in_title: true
      multiple: true
      aliases: >-
        unit, transformer, xfmr, tag, asset, equipment, equip, apparatus, 设备, 变压器, 主变, equipo, transformador, unidad,
        equipamento, unidade, équipement, transformateur, appareil, unité, repère, transformator, trafo, betriebsmittel, gerät,
        einheit, трансформатор, трансформатора, оборудование, оборудования, диспетчерское наименование, equipnum, equipno,
        equipid, unitid, unitname, unitno, unitnumber, transformerid, transformername, transformerno, xfmrid, assetid, trafonr
      qualifiers: >-
        id, no, n, n°, nr, num, number, #, name, code, ref, identifier, designation, código, nombre, número, nome, nom, kennung,
        bezeichnung, наименование, номер, 名称, 编号
    phase: {in_title: true, aliases: "phase, 相别, fase, фаза"}
    compartment:
      in_title: true
      multiple: true
      aliases: >-
        compartment, compartment type, tank, tank type, sample point, sampling point, sampled from, 取样部位, compartimento,
        compartimiento, tanque, cuba, punto de muestreo, ponto de coleta, ponto de amostragem, compartiment, cuve,
        point de prélèvement, kessel, ölraum, entnahmestelle, probenahmestelle, бак, отсек, место отбора, место отбора пробы,
        точка отбора
    equipment_type:
      in_title: true
      aliases: >-
        equipment type, equip type, apprtype, apparatus type, asset type, 设备类型, tipo de equipo, tipo de equipamento,
        type d'équipement, type d'appareil, geräteart, betriebsmittelart, вид оборудования
    fluid:
      in_title: true
      aliases: >-
        fluid, fluid type, type of fluid, insulating fluid, dielectric fluid, liquid, liquid type, insulating liquid, oil type,
        type of oil, insulating oil, 油种, 油类型, 绝缘油类型, 油品, fluido, tipo de fluido, líquido, líquido aislante,
        líquido isolante, tipo de aceite, tipo de óleo, fluide, type de fluide, liquide, liquide isolant, type d'huile,
        isolierflüssigkeit, flüssigkeit, ölsorte, öltyp, ölart, жидкость, тип масла, марка масла
    # These headers are ambiguous, so only the name of a known fluid is accepted in their cells.
    oil: {in_title: true, aliases: "oil, medium, coolant, aceite, óleo, huile, öl, масло"}
    degassed:
      multiple: true
      aliases: >-
        degassed, degassing, degassed on, degassed date, degassing date, degas date, date degassed, last degassed,
        last degassing, oil degassed, oil change, oil changed, oil change date, last oil change, oil replaced, oil processed,
        oil processing, oil treated, oil treatment, 脱气, 滤油, 换油, 脱气日期, 滤油日期, 换油日期, desgasificado, desgasificación,
        cambio de aceite, desgaseificado, desgaseificação, troca de óleo, dégazé, dégazage, entgast, entgasung, ölwechsel,
        дегазация, дата дегазации, замена масла
    remark:
      multiple: true
      aliases: >-
        remark, remarks, comment, comments, note, notes, event, events, maintenance, reason, sample reason, 备注, action taken,
        work done, history, maintenance notes, observación, observaciones, comentario, comentarios, nota, notas, observação,
        observações, remarque, remarques, commentaire, commentaires, observation, observations, bemerkung, bemerkungen,
        kommentar, anmerkung, примечание, примечания, комментарий
    detection_limit:
      type: number
      quantity: concentration
      aliases: &detection_limit >-
        detection limit, detection limits, method detection limit, lower detection limit, minimum detection limit, det limit,
        reporting limit, reporting limits, quantitation limit, quantification limit, limit of detection, limits of detection,
        limit of quantitation, limit of quantification, lod, loq, mdl, dl, rl, límite de detección, limite de detecção,
        limite de détection, límite de cuantificación, limite de quantification, nachweisgrenze, bestimmungsgrenze,
        предел обнаружения, 检出限, 检测限, 最小检测浓度

    # The roles of a long table, with one row per gas.
    gas:
      aliases: >-
        gas, parameter, param, analyte, component, compound, substance, determinand, 气体, 组分, 项目, 检测项目, parámetro,
        componente, analito, gaz, paramètre, composant, komponente, messgröße, газ, параметр, показатель, компонент, property,
        variable, measurement, test
      exact_aliases: name
      qualifiers: name, type, code
    value:
      type: number
      quantity: concentration
      aliases: >-
        result, value, concentration, conc, reading, amount, 结果, 含量, 浓度, 数值, 检测结果, resultado, valor, concentración,
        concentração, teor, résultat, valeur, teneur, ergebnis, messwert, wert, konzentration, gehalt, результат, значение,
        концентрация, содержание
      exact_aliases: ppm, µL/L, ppb, mL/L
      qualifiers: reported, measured, numeric, num, final, formatted, test, gas
    qualifier: {multiple: true, aliases: "qualifier, result qualifier, qual, flag, sign, prefix"}

  variants:
    detection_limit: *detection_limit
    qualifier: qualifier, qual
  quantities:
    concentration:
      base_unit: ppm
      factors: {ppm: 1, ppb: 0.001, mL/L: 1000, vol%: 10000}
      secondary_unit: vol% # beside another unit, a percentage is a fraction of the total gas
      aliases: >-
        gas, gases, dissolved gas, dissolved gases, dga, 气体, 溶解气体, 色谱, 油色谱, gaz, gase, газы, газов
      qualifiers: >-
        v/v, v, vol/vol, vol, volume, volumen, by, об, объем, объемн, stp, ntp, oil, transformer, analysis, test, tests, report,
        报告
      unsupported_units: >-
        mg/kg, mg/L, µg/L, µg/kg, µg/g, mg/m3, mol/L, µmol/L, mmol/L, ppt, pphm, ppmw, ppm w/w, ppm wt, ppm by weight,
        ppm by mass, wt%, % w/w, % wt, % by weight, % by mass, mass%, mol%, gew.-%, % of total, % of the total, % of TDCG,
        % of TCG, % of sum, % del total, % du total, relative %, мг/кг, мг/л, % масс, % от суммы
    duration:
      base_unit: years
      factors: {years: 1, months: 0.08333333333333333, days: 0.002737850787132101}
  unit_aliases:
    ppm: >-
      ppmv, vpm, parts per million, µL/L, uL/L, µL per L, µL·L-1, uL·L-1, mm3/L, µL/dm3, mL/m3, cm3/m3, nL/mL,
      microliters per liter, microlitres per litre, 10-6, x10-6, 1e-6, 微升/升, мкл/л, млн-1
    ppb: ppbv, parts per billion, nL/L, 10-9, x10-9, 1e-9
    mL/L: cm3/L, cc/L, mL per L, mL·L-1, mL/dm3, µL/mL, L/m3, ‰, 毫升/升, мл/л, milliliters per liter, millilitres per litre
    vol%: "%, percent, percentage, pct, mL/100 mL, 体积百分比, 体积百分数"
    years: year, yrs, yr, y, a, 年, años, anos, ans, jahre, лет
    months: month, mo, mos, mths, 月, 个月, meses, mois, monate, мес, месяцев
    days: day, 天, días, dias, jours, tage, дней
  value_aliases: >-
    nd, bdl, not detected, non detect, non detected, not detect, no detect, nil, tr, trace, traces, no detectado, no detectada,
    no detectable, não detectado, não detectável, non détecté, trazas, traços, n.n., nicht nachweisbar, spuren, отс,
    отсутствует, не обн, не обнаружен, не обнаружено, н/о, следы, 无, 未检出, 未检测到, 痕, 痕量, 微, 微量
  limit_aliases: >-
    limit, limits, threshold, thresholds, percentile, typical value, typical values, reference value, reference values, 注意值,
    标准值, 限值, 参考值, límite, límites, limite, limites, grenzwert, grenzwerte, граничные, граничная, граничное
  limit_terms: >-
    ieee, iec, typical, reference, condition, cond, status, alarm, warning, caution, action, acceptable, allowed, norm, norms,
    standard, guideline
  limit_qualifiers: "%, th, level, levels, value, values, table, upper, lower, high, company, our, gas, dga, ppm, of, the"
  limit_roles: [detection_limit]

# Names of a detection limit, as in the cell "<LOD".
detection_limit_symbols: lod, loq, mdl, dl, rl, ld, lq, lc, ng, bg, nwg
# A qualifier that marks a value as a detection limit.
not_detected_flags: u, nd, bdl

# The words of a compartment, a sampling point or a type of equipment.
equipment:
  tap_changer: >-
    tap changer, tap changers, load tap changer, on-load tap changer, ltc, ltcs, oltc, oltcs, ultc, 有载分接开关, 分接开关,
    有载调压开关, 调压开关, 有载开关, cambiador, conmutador, comutador, changeur de prises, changeur de prise, régleur,
    stufenschalter, laststufenschalter, рпн
  diverter: diverter, divertor, div, commutateur, ruptor, lastumschalter, контактор, контактора, 切换开关
  selector: selector, sel, seletor, sélecteur, wähler, избиратель, избирателя
  vacuum: vacuum, vacutap, vakuum, vacío, vácuo, à vide, вакуумный, вакуумного, вакуумная, 真空
  non_vacuum: non-vacuum
  off_load: off-load, off-circuit, de-energized, de-energised, no-load, 无载, 无励磁
  with: with, without, w, w/o, no, non, con, sin, com, sem, avec, sans, mit, ohne, с, без
  apparatus: >-
    bushing, bushings, buje, boquilla, bucha, traversée, durchführung, 套管, 互感器, breaker, breakers, cable, cables,
    current transformer, voltage transformer, potential transformer, instrument transformer, transformador de corriente,
    transformador de corrente, transformador de tensión, transformador de potencial, transformateur de courant,
    transformateur de tension, transformateur de mesure, трансформатор тока, трансформатор напряжения
  transformer: >-
    transformer, transformers, autotransformer, transformador, autotransformador, transformateur, autotransformateur,
    transformator, leistungstransformator, трансформатор, автотрансформатор, трансформатора, 变压器, reactor, reactors, reator,
    réactance, drossel, drosselspule, реактор, 电抗器
  transformer_class: >-
    power, distribution, transmission, auto, pad-mount, pad-mounted, oil-filled, oil-immersed, potencia, puissance, силовой,
    电力, 油浸式
  transformer_duty: >-
    trafo, xfmr, trn, trf, tx, gsu, 主变, step-up, step-down, station service, auxiliary, rectifier, furnace, earthing, grounding
  rating: kv, kva, mva
  main: main, maintank, principal, principale, hauptkessel, haupttank, основной, основного, 本体
  tank: tank, body, mt, tanque, cuba, cuve, kessel, trafokessel, бак, бака, 油箱, 主油箱
  sampling_point: >-
    bottom, botm, btm, bot, top, middle, lower, upper, drain, valve, port, sample, sampling, point, oil, from, phase,
    compartment, inferior, superior, fondo, fundo, válvula, registro, bas, basse, haut, haute, fond, vanne, unten, oben, mitte,
    низ, верх, нижний, верхний, кран, 上部, 中部, 下部, 底部, 顶部, 取样阀, 取样口
  filler: of, the, de, del, do, da, du, a, b, c, r, s, t, u, v

fluids:
  natural ester: >-
    natural ester, natural esters, ester natural, ester naturel, ester vegetal, natürlicher ester, natürliche ester, FR3,
    Envirotemp FR3, Biotemp, MIDEL eN, vegetable, vegetal, végétale, soy, soybean, rapeseed, pflanzenöl, растительное,
    натуральный эфир, натуральный сложный эфир, природный эфир, 天然酯, 植物油, 植物绝缘油
  synthetic ester: >-
    synthetic ester, synthetic esters, synth ester, ester synthetic, éster sintético, ester synthétique, synthetischer ester,
    synthetische ester, Midel 7131, Envirotemp 200, Nycodiel, синтетический эфир, синтетический сложный эфир, 合成酯
  silicone: silicone, silicon, silicona, silikon, silikonöl, sil, pdms, силикон, силиконовое, силиконовая, кремнийорганическая, 硅油
  mineral: >-
    mineral, minérale, mineralöl, mnrl, min oil, naphthenic, nafténico, paraffinic, parafínico, nytro, diala, voltesso, hyvolt,
    univolt, минеральное, нефтяное, 矿物
  # Any of these words makes a fluid's name ambiguous.
  other: ester, esters, midel, envirotemp, askarel, pyralene, r-temp, эфир, 酯
  mixed: non, not, mix, mixed, mixture, blend, blended, mezcla, mistura, mélange
  # Alone, these mean mineral oil.
  oil: >-
    oil, mo, transformer, insulating, inhibited, uninhibited, type i, type ii, type 1, type 2, aceite, dieléctrico, aislante,
    óleo, isolante, huile, öl, isolieröl, trafoöl, transformatorenöl, масло, трансформаторное, гк, вг, ткп, T-1500, Т-1500,
    Т-1500У, 变压器油, 25#, 45#, 25号, 45号, 绝缘油

# The words of a remark that records a degassing. A remark with any other word, such as "OLTC oil changed", records none.
degassing:
  done: >-
    degassed, degased, degasified, retrofilled, oil changed, oil replaced, oil processed, oil reprocessed, oil treated,
    oil reclaimed, oil regenerated, oil reconditioned, oil purified, oil was changed, oil was replaced, oil was processed,
    oil was treated, oil has been changed, oil has been replaced, fluid changed, fluid replaced, changed oil, changed the oil,
    replaced oil, replaced the oil, desgasificado, desgaseificado, aceite cambiado, aceite tratado, aceite reemplazado,
    óleo trocado, óleo tratado, óleo substituído, dégazé, dégazée, huile changée, huile remplacée, huile traitée, entgast,
    öl gewechselt, öl aufbereitet, öl getauscht, дегазирован, дегазировано, масло заменено
  work: >-
    degassing, degasing, degasification, oil change, oil replacement, oil processing, oil reprocessing, oil treatment,
    oil reclamation, oil regeneration, oil reconditioning, oil purification, retrofill, retrofilling, desgasificación,
    desgaseificação, cambio de aceite, cambio del aceite, tratamiento de aceite, tratamiento del aceite, troca de óleo,
    troca do óleo, tratamento de óleo, tratamento do óleo, termovacío, dégazage, changement d'huile, remplacement d'huile,
    remplacement de l'huile, traitement d'huile, traitement de l'huile, entgasung, ölwechsel, ölaufbereitung, дегазация,
    дегазации, дегазацией, замена масла, замены масла, заменой масла, 脱气, 滤油, 换油
  before: before, pre, prior to, antes, avant, vor, до, перед, 前
  filler: >-
    after, post, following, tras, después, após, après, nach, после, 后, 已, 处理, done, complete, completed, performed,
    carried out, realizado, realizada, effectué, durchgeführt, проведена, выполнена, before sampling, sample, sampled, taken,
    first, oil, vacuum, transformer, unit, main tank, was, has been, on, on site, in, the, de, del, la, le, der, dem, aceite,
    óleo, huile, öl, масло
yes: y, yes, true, 1, x, ✓, done, sí, sim, oui, ja, да, 是
no: n, no, false, 0, never, não, non, nein, нет, 否, 无

classes:
  normal: >-
    normal, n, nf, no fault, no fault found, healthy, ok, good, 正常, 无故障, 合格, sin falla, sem falha, sans défaut, kein fehler,
    норма
  PD: >-
    PD, partial discharge, partial discharges, 局部放电, 局放, DP, descarga parcial, descargas parciales, descargas parciais,
    décharge partielle, décharges partielles, teilentladung, teilentladungen, ЧР, частичные разряды
  D1: >-
    D1, low-energy discharge, discharge of low energy, discharges of low energy, sparking, 低能放电, 低能量放电, 火花放电,
    descarga de baja energía, descarga de baixa energia, décharge de faible énergie, entladung niedriger energie,
    разряды малой энергии
  D2: >-
    D2, high-energy discharge, discharge of high energy, discharges of high energy, arcing, 高能放电, 高能量放电, 电弧放电,
    descarga de alta energía, décharge de forte énergie, entladung hoher energie, разряды большой энергии
  T12: >-
    T12, T1, T2, Т1, Т2, Т12, T1/T2, low-temperature overheating, medium-temperature overheating, 低温过热, 中温过热, 中低温过热,
    低中温过热
  T3: T3, Т3, high-temperature overheating, 高温过热
