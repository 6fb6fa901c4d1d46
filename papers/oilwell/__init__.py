"""Rod-pump faults from dynamometer cards."""
