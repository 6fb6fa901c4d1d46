# How soon a condition needs attention, and what to check on the well. Oil fields name conditions
# differently, so each is identified by a regular expression on its label. The first match is used.
# `condition` is the bundled model's name for it.
'\b(delay|late|slow|lag).*(standing|\bsv\b)|(standing|\bsv\b).*\b(delay|late|lag)|固定.*(迟|滞后)':
  urgency: act soon
  check: "The standing valve closes late. Flush the pump to free its ball; if that fails, check its ball, seat and cage."
'\b(delay|late|slow|lag).*(valve|\btv\b)|(valve|\btv\b).*\b(delay|late|lag)|迟缓|迟关|滞后':
  condition: delayed travelling valve
  urgency: act soon
  check: "The valve closes late. Flush the pump to free its ball; if that fails, check the ball, seat and cage, and the viscosity."
'(double|both) valve|双(凡尔|阀)':
  urgency: act soon
  check: "Run both valve checks; flush the pump, and pull it if they still leak."
'travell?ing|\btv\b|游动|viajera|нагнетательн':
  condition: travelling-valve leak
  urgency: act soon
  check: "Stop on the upstroke: a falling load confirms a worn travelling valve or plunger."
'standing|static valve|\bsv\b|固定|válvula (fija|de pie)|всасывающ|при[её]мн':
  condition: standing-valve leak
  urgency: act soon
  check: "Stop on the downstroke: a rising load confirms a leaking standing valve."
'tubing (leak|part)|parted tubing|oil rod leak|油管漏':
  condition: tubing leak
  urgency: act now
  check: "Pressure-test the tubing, and compare production with the pump's displacement."
'part(ed|ing)|rod (part|br)|broken rod|断脱|杆断|varillas? (rota|partida)|обрыв':
  condition: parted rod
  urgency: act now
  check: "Stop the unit. Weigh the rods to find the depth of the break."
'gas lock|气锁|(bloqueo|candado) (de|por) gas':
  condition: gas lock
  urgency: act now
  check: "Lower the plunger's spacing, vent the casing, and check the gas separator."
'sand|出砂|arena|песо?к':
  condition: sand
  urgency: act soon
  check: "Sample the fluid for sand, flush the pump, and avoid long stops."
'\bgas|气体?影响|газ':
  condition: gas interference
  urgency: review
  check: "Check the casing pressure, the gas separator and the pump's depth below the perforations."
'insufficient|not enough|fluid pound|pump(ed)? off|供液不足|golpe de fluido|незаполнен':
  condition: insufficient liquid
  urgency: review
  check: "Shoot the fluid level. If it is at the pump, slow the unit or shorten its run time; if not, check the intake."
'(top|up) (bump|bang|tag|hit)|(bump|tag|hit)\w* (top|up)|上碰':
  condition: top bump
  urgency: act soon
  check: "Check the spacing, and lower the rods."
'(bottom|down) (bump|bang|tag|hit)|(bump|tag|hit)\w* (bottom|down)|下碰':
  condition: bottom bump
  urgency: act soon
  check: "Check the spacing, and raise the rods."
'out of (the )?barrel|脱出':
  condition: plunger out of barrel
  urgency: act soon
  check: "Lower the rods or shorten the stroke, so that the plunger stays in the barrel."
'dense|rod float|viscous|heavy oil|稠':
  condition: heavy oil
  urgency: review
  check: "Check viscosity and wax; consider heat, a diluent or a slower stroke."
'wax|paraffin|蜡':
  urgency: review
  check: "Check for wax, and hot-wash the tubing."
'(?<!rod )float|flowing|连抽带喷':
  condition: flowing well
  urgency: review
  check: "Compare production with displacement: the well may be flowing through the pump."
'^(normal|regular|full pump|healthy|ok$|正常|норма)':
  condition: normal
  urgency: sound
  check: "Nothing."
