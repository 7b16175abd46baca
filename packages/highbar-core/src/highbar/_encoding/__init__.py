"""Any value as strict JSON, with a note of each part that could not be kept exactly."""
