"""What a computation runs on: devices, precision, memory and compiled programs."""
