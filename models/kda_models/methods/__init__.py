"""The adaptation methods, by the names that `--method` takes."""

from kda_models.methods.adabn import AdaBn
from kda_models.methods.adversarial import Cdan, Dann, LabelledDann
from kda_models.methods.base import Method
from kda_models.methods.cjda import CJda, Dna
from kda_models.methods.cloc import Cloc
from kda_models.methods.contrastive import Contrastive
from kda_models.methods.corn import Corn
from kda_models.methods.ddc import Ddc
from kda_models.methods.distil import Distil
from kda_models.methods.fine_tune import FineTune
from kda_models.methods.joint import Joint
from kda_models.methods.mcc import Mcc
from kda_models.methods.merge import Merge
from kda_models.methods.sat_da import SatDa
from kda_models.methods.source_only import SourceOnly
from kda_models.methods.target_only import TargetOnly

ADAPTATIONS: dict[str, type[Method]] = {
    "contrastive": Contrastive,
    "joint": Joint,
    "merge": Merge,
    "fine-tune": FineTune,
    "target-only": TargetOnly,
    "source-only": SourceOnly,
    "corn": Corn,
    "cloc": Cloc,
    "dann-labelled": LabelledDann,
    "sat-da": SatDa,
    "cjda": CJda,
    "adabn": AdaBn,
    "dna": Dna,
    "dann": Dann,
    "cdan": Cdan,
    "ddc": Ddc,
    "mcc": Mcc,
}
METHODS = ADAPTATIONS | {"distil": Distil}
"""Every method that a run may have."""
