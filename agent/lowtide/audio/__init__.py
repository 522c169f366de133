"""Sources of sound. Each delivers 16 kHz mono samples between -1 and 1."""

import numpy as np
from numpy.typing import NDArray

RATE = 16_000

Floats = NDArray[np.float32]
