import highbar

hb = highbar.Highbar()  # off until HIGHBAR_TRACES_URL names a file
