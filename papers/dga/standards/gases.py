"""The gases and the fault classes."""

# The fault gases are in the paper's order.
FAULT_GASES = ("H2", "CH4", "C2H6", "C2H4", "C2H2")
STATUS_GASES = (*FAULT_GASES, "CO", "CO2")
GASES = (*STATUS_GASES, "O2", "N2")
NORMAL = "normal"
CLASSES = {
    NORMAL: "no fault",
    "PD": "partial discharge",
    "D1": "low-energy discharge",
    "D2": "high-energy discharge",
    "T12": "thermal fault below 700 °C",
    "T3": "thermal fault above 700 °C",
}
