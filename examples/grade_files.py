"""Grade files and folders: python examples/grade_files.py MODEL.onnx PATH..."""

import sys

import kda
from kda.reading import walk

if len(sys.argv) < 3:
    sys.exit(__doc__)
grader = kda.Grader(sys.argv[1])
for result in grader.grade_many(walk(sys.argv[2:])):
    if result.status != "graded":
        print(f"{result.input}: {result.status}: {result.reason}")
        continue
    for knee in result.knees:
        # One knee of two can be refused, for instance for a prosthesis.
        outcome = knee.reason if knee.grade is None else f"KL {knee.grade}"
        print(f"{result.input}: {knee.side} knee: {outcome}")
