"""Grade detector frames from several threads: python examples/embed_in_device.py MODEL.onnx"""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import kda
from kda.synthetic import draw_knee

if len(sys.argv) != 2:
    sys.exit(__doc__)
try:
    # Load once at start-up. This also runs the model's self-test on this hardware.
    grader = kda.Grader(sys.argv[1], provider="cpu", threads=1)
except kda.KdaError as error:
    sys.exit(f"Grading is unavailable: {error}")

# Synthetic 12-bit frames stand in for a detector, and the last exposure has failed. A model that
# locates knees may refuse the drawings as prostheses; the one from `kda demo` grades them.
rng = np.random.default_rng(0)
frames = [draw_knee(grade, "b", rng).astype(np.uint16) * 16 for grade in (0, 4)]
frames.append(np.zeros((160, 160), np.uint16))

with ThreadPoolExecutor() as pool:
    for result in pool.map(grader.grade, frames):
        print(result.status, [knee.grade for knee in result.knees], result.reason or "")
