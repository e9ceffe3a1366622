"""How light became numbers: the sensor's model, and what can be read of it from the numbers."""
