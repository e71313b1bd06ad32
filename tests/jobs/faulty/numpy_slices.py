import numpy as np
from parts import FIXED

rows = {}
for index in range(30):
    spectrum = np.full((1024, 1024), float(index))
    rows[index] = spectrum[0].copy() if FIXED else spectrum[0]  # change this
