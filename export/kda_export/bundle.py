"""Make a run the bundled model, in a checkout: python -m kda_export.bundle RUN"""

import sys

from kda.model import BUNDLED_GRADER
from kda.sealing import sealed
from kda_export.grader import export
from kda_models.runs import Run
from kda_models.weights import BUNDLED_WEIGHTS

if __name__ == "__main__":
    run = Run.open(sys.argv[1])
    # int8 and float16 keep both files, with the locator, under 40 MB.
    exported = export(run, BUNDLED_GRADER, precision="int8")
    print(exported.reason)
    # It is used at other sites, where KneeKL's 90% ranges held for seven knees in ten.
    card = exported.card.model_copy(update={"confidence": None})
    BUNDLED_GRADER.write_bytes(sealed(BUNDLED_GRADER.read_bytes(), card))
    run.trained().save(BUNDLED_WEIGHTS, half=True)
