def check_sensors(kb, values, accepted):
    return [], []
