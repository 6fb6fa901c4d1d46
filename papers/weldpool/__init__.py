"""CO2 weld-pool state recognition with CNN-M."""
