from . import (
    alignments as alignments,
    augmentations as augmentations,
    benchmarks as benchmarks,
    errors as errors,
    frontends as frontends,
    nets as nets,
    recipes as recipes,
)
from .benchmarks.running import benchmark as benchmark
from .data.bearings import Orders as Orders
from .data.descriptions import Descriptions as Descriptions, read_descriptions as read_descriptions
from .data.read import read as read
from .data.recording import Recording as Recording
from .diagnosis import Diagnosis as Diagnosis, Failure as Failure
from .errors import JfaultError as JfaultError
from .fitting import Sweep as Sweep, Training as Training, fit as fit
from .frontends import FrontEnd as FrontEnd
from .judges import Judge as Judge
from .methods.base import (
    Domain as Domain,
    Method as Method,
    Prediction as Prediction,
    Problem as Problem,
    State as State,
)
from .metrics import Evaluation as Evaluation
from .model import Model as Model, load as load
from .ops.closure import lambda_cut as lambda_cut, transitive_closure as transitive_closure
from .ops.mmd import mmd as mmd
from .recipes import Recipe as Recipe
from .registry import register as register
from .training.settings import static as static
from .workflows.batch import diagnose_many as diagnose_many
from .workflows.evaluation import evaluate as evaluate
from .workflows.rounds import Point as Point, route as route
from .workflows.training import prepare as prepare, sweep as sweep, train as train
from .workflows.transfer_check import check_transfer as check_transfer

__version__: str
