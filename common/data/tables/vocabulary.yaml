# Aliases that every table schema shares. Aliases are separated by commas. They match without regard to case, accents,
# spaces or punctuation.

# Placeholders for a value that is not known.
missing: >-
  ?, na, n/a, #n/a, nan, null, \n, none, nm, not measured, not tested, 未测, 未检, 未检测, no medido, não medido, non mesuré,
  nicht gemessen, k.a., нет данных, н/д

# Words that may stand in any header or unit statement without changing its meaning.
filler: >-
  of, the, and, in, at, de, del, du, d, l, la, do, da, der, des, en, em, im, et, und, y, и, в, на, 和

# Words that may also stand in a unit statement, such as "Note: all values are given in ppm".
statement_filler: >-
  note, notes, all, other, is, are, as, given, shown, stated, expressed, reported, measured, unless, otherwise, noted, table,
  nota, todos, todas, los, las, os, tous, toutes, les, alle, sind, angaben, все, указаны, приведены, примечание, 注, 均为, 为, 所有

# Subjects of a unit statement that could also be another table's values.
generic_subject: >-
  value, values, result, results, concentration, concentrations, data, 浓度, 数据, valores, valeurs, werte, konzentration,
  konzentrationen, concentraciones, concentrações, resultados, résultats, ergebnisse, значения, концентрации, концентрация,
  результаты

# The headers of a column that holds units of measure.
units: >-
  units, uom, unit of measure, units of measure, unit of measurement, units of measurement, 计量单位, 浓度单位, unidades,
  unidad de medida, unidade de medida, unités, unité de mesure, einheiten, maßeinheit, единицы, единицы измерения,
  единица измерения, ед. изм.
# These headers can also name equipment, so they count only above units of measure.
ambiguous_units: unit, 单位, unidad, unidade, unité, einheit

# The label of a row that summarizes other rows.
total: >-
  total, totals, grand total, subtotal, sum, average, avg, mean, median, min, minimum, max, maximum, 合计, 总计, 小计, 汇总, 平均,
  平均值, 最大值, 最小值, итог, итого, всего, сумма, среднее, мин, минимум, макс, максимум, totales, total general, suma, promedio,
  std dev, stdev, standard deviation, max value, min value, maximum value, minimum value, change, difference,
  media, mínimo, máximo, moyenne, mittelwert, summe

# A header with one of these in brackets is a measurement, and not a name: "Tank (°C)".
measurement_unit: >-
  °c, °f, c, l, liters, litres, gal, gallons, kg, lb, lbs, %, ppm, ppb, mm, m, ft, kv, kva, mva, v, hz, bar, psi, kpa, years

# A sheet whose name has only these words and numbers names a period or a kind of content, and no equipment or site.
generic_sheet: >-
  sheet, hoja, planilha, folha, feuil, feuille, tabelle, blatt, лист, 工作表, page, part, data, datos, dados, données, daten,
  данные, 数据, table, results, samples, tests, readings, export, report, lab, laboratory, old, new, archive, current, latest,
  dga, gas, gases, oil, before, after, retest, repeat, day, monday, tuesday, wednesday, thursday, friday, saturday, sunday,
  previous, history, copy, to, of, and, fy, q, quarter, week, year, spring, summer, autumn, fall, winter, 年, 月, 季度, 第, год, г, квартал

months:
  jan: january, ene, enero, janeiro, janv, janvier, januar, jän, jänner, янв, январь, января
  feb: february, febrero, fev, fevereiro, fév, févr, février, februar, фев, февр, февраль, февраля
  mar: march, marzo, março, mars, mär, märz, mrz, мар, март, марта
  apr: april, abr, abril, avr, avril, апр, апрель, апреля
  may: mayo, mai, maio, май, мая
  jun: june, junio, junho, juin, juni, июн, июнь, июня
  jul: july, julio, julho, juil, juillet, juli, июл, июль, июля
  aug: august, ago, agosto, août, авг, август, августа
  sep: sept, september, septiembre, setiembre, set, setembro, septembre, сен, сент, сентябрь, сентября
  oct: october, octubre, out, outubro, octobre, okt, oktober, окт, октябрь, октября
  nov: november, noviembre, novembro, novembre, ноя, нояб, ноябрь, ноября
  dec: december, dic, diciembre, dez, dezembro, déc, décembre, dezember, дек, декабрь, декабря
# The words around a month, as in "3 de mayo de 2024".
date_filler: de, del, г, года
