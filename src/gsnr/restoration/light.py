def light_of(y, operator, sensor):
    return "coded"
