"""Named recipes. Each is a value, and calling one gives a changed copy: ``recipes.ftnn(steps=300)``.

A name means one algorithm. ``ftnn``, ``bncnn``, ``fuzzy`` and ``fdat`` are the papers', as are FTNN's baselines; the
others are jfault's own. `adapt` and `finetune` are plain starts for parts of your own.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

from jaxtyping import PyTree

from jfault import alignments, frontends
from jfault.alignments import MMD, ClassMMD
from jfault.augmentations import Stretch
from jfault.frontends import FrontEnd
from jfault.frontends.densenet import TrunkMaps
from jfault.frontends.residuals import Residuals
from jfault.frontends.rows import Rows
from jfault.frontends.signature import LINES
from jfault.judges import Judge
from jfault.methods.adabn import AdaBN
from jfault.methods.adapt import Adapt
from jfault.methods.attributes import AttributeTransfer
from jfault.methods.base import Method
from jfault.methods.classifier import Spheres
from jfault.methods.finetune import FineTune
from jfault.methods.landmarks.method import Landmarks
from jfault.methods.library.method import References
from jfault.methods.matching.method import Matching
from jfault.methods.monitor import Monitor
from jfault.methods.prototypes import Prototypes
from jfault.nets.bncnn import BNCNN
from jfault.nets.densenet_weights import Weights
from jfault.nets.domain_cnn import DomainCNN
from jfault.nets.wdcnn import WDCNN
from jfault.process.fading import Fading
from jfault.process.limits import ControlLimits
from jfault.process.monitor import MonitorJudge
from jfault.training.settings import is_plain, override


@dataclass(frozen=True)
class Recipe:
    """All that is needed to train a model on recordings. Give one to `jfault.train` or `jfault.sweep`.

    Attributes:
        name: what models and results record as having run.
        method: the algorithm, with its parts and settings.
        front_end: a name, an instance or a function; by default ``spectrum``, or ``dynamics`` for process tables.
        judge: by default the one that suits the front end.
        summary: the algorithm in a few words.
        published: whether the name is a paper's. Changing one of its parts then adds ``-variant`` to the name.
    """

    name: str
    method: Method = field(repr=False)
    front_end: FrontEnd | str | None = None
    judge: Judge | None = None
    summary: str = ""
    published: bool = False

    def __post_init__(self) -> None:
        if self.front_end is not None:
            object.__setattr__(self, "front_end", frontends.get(self.front_end))

    def __call__(self, **changes: PyTree) -> Recipe:
        """A copy with another ``name``, ``front_end`` or ``judge``, or with other settings and parts of the method."""
        own: PyTree = {name: changes.pop(name) for name in ("name", "front_end", "judge") if name in changes}
        if self.published and not all(map(is_plain, changes.values())):
            own = {"name": f"{self.name}-variant", "summary": "", "published": False} | own
        return replace(self, method=override(self.method, changes), **own)


_SMALL_CNN = partial(DomainCNN, channels=12, hidden=128, regions=64)
# A few labelled recordings show one speed and load, so the classes of a fine-tuned network reach a tenth further.
WIDE_SPHERES = Spheres(spreads=2.75, share_of_gap=0.66)

adapt = Recipe("adapt", Adapt(net=_SMALL_CNN), summary="a network whose features of the two domains are aligned")
finetune = Recipe(
    "finetune",
    FineTune(net=partial(BNCNN, stride=0), boundary=WIDE_SPHERES),
    summary="a network trained on the source and fine-tuned on the target's labels",
)

ftnn = Recipe(
    "ftnn",
    Adapt(
        net=DomainCNN,
        alignment=MMD("linear", dynamic=True),
        layers=("C1", "C2", "F1", "F2"),
        alpha=0.01,
        beta=5.0,
        steps=1500,
    ),
    "raw",
    summary="FTNN (Yang, Lei, Jia and Xing, 2019)",
    published=True,
)
macnn = replace(ftnn(alpha=0), name="macnn", summary="FTNN without pseudo labels")
ddc = replace(macnn(layers="F2"), name="ddc", summary="MMD on the last hidden layer alone")
cnn = replace(macnn(beta=0, layers=()), name="cnn", summary="FTNN's network without adaptation")
class_mmd = Recipe(
    "class-mmd",
    Adapt(
        net=_SMALL_CNN,
        alignment=ClassMMD(dynamic=True),
        layers=("F1", "F2"),
        augment=Stretch(),
        alpha=0.5,
        warm_up=0.4,
        by_recording=True,
        confidence=0.4,
        smoothing=0.1,
        decay=True,
        batch=32,
    ),
    "spectrum",
    summary="a network that aligns each class with itself, by one pseudo label for each recording",
)
# The usual alignments of the literature share one small network and one training, so that only their losses differ.
SPECTRAL_WDCNN = partial(WDCNN, channels=(16, 16), width=8, stride=4, hidden=64)
_PLAIN: PyTree = {"net": SPECTRAL_WDCNN, "alignment": None, "beta": 0.0, "decay": True, "batch": 32, "steps": 400}
_PLAIN |= {"learning_rate": 3e-3, "warm_up": 0.1}


def _aligned(name: str, alignment: alignments.Alignment, summary: str, beta: float = 1.0) -> Recipe:
    return Recipe(name, Adapt(**_PLAIN | {"alignment": alignment, "beta": beta}), "spectrum", summary=summary)


dan = _aligned("dan", alignments.MultiKernelMMD(), "multi-kernel MMD (Long et al., 2015)")
jan = _aligned("jan", alignments.JointMMD(), "joint MMD of features and probabilities (Long et al., 2017)")
coral = _aligned("coral", alignments.Coral(), "Deep CORAL (Sun and Saenko, 2016)", beta=10.0)
dann = _aligned("dann", alignments.DANN(), "a domain discriminator (Ganin et al., 2016)")
cdan = _aligned("cdan", alignments.CDAN(), "a discriminator conditioned on the class (Long et al., 2018)")
mcc = _aligned("mcc", alignments.MinimumClassConfusion(), "minimum class confusion (Jin et al., 2020)")
sinkhorn = _aligned("sinkhorn", alignments.OptimalTransport(), "balanced optimal transport between batches")
adabn = Recipe("adabn", AdaBN(**_PLAIN), "spectrum", summary="the target's statistics in batch norm (Li et al., 2018)")

matching = Recipe(
    "matching",
    Matching(),
    "fingerprint",
    summary="the target's recordings are matched to the source's by unbalanced transport, across a common shift",
)

landmarks = Recipe(
    "landmarks",
    Landmarks(),
    "orders",
    summary="the pretrained network reads the fault lines, and stored recordings decide between classes",
)
# The pretrained network has seen thousands of machines and the source is one, so it is moved gently: at three times
# this rate it forgets faults unlike the source's. Without smoothing it loses weak ones.
_GENTLE = class_mmd(layers="features", augment=None, alpha=0.1, beta=0.1, learning_rate=3e-5, warm_up=0, steps=100)
adapted_landmarks = Recipe(
    "adapted-landmarks",
    Landmarks(tuning=_GENTLE(confidence=0.9, smoothing=0.01).method),
    "orders",
    summary="the pretrained network, adapted by class-mmd; recordings whose class is clear are then stored",
)

bncnn = Recipe(
    "bncnn",
    FineTune(
        net=BNCNN, boundary=WIDE_SPHERES, learning_rate=3e-3, tuning_rate=3e-3, frozen=7, transferred=34, distance="kl"
    ),
    "rows",
    summary="Transfer BN-CNN (Ou, Tian, Xiang and Song, 2023)",
    published=True,
)
rehearsal = Recipe(
    "rehearsal",
    FineTune(
        net=partial(BNCNN, channels=(16, 8), width=1, level=True),
        augment=Fading(),
        boundary=ControlLimits(),
        learning_rate=0.015,
        tuning_rate=0.015,
        weight_decay=3.0,
        smoothing=0.2,
        target_share=0.6,
        normal_weight=2.0,
        neighbours=12,
        rehearse=True,
        pretrain_steps=400,
        tune_steps=600,
        relabel_steps=400,
    ),
    "dynamics",
    summary="a network fine-tuned on the target's labels while it rehearses the whole source",
)

fuzzy = Recipe(
    "fuzzy",
    References(weights=Weights(), scaling="range", references=1),
    TrunkMaps(),
    summary="DenseNet with fuzzy clustering (Wei, Zhang and Yang, 2024)",
    published=True,
)
nearest_reference = Recipe(
    "nearest-reference",
    References(manhattan=True, share=1.0, drift=0.26, watched=LINES, rise=0.045, sharpness=8.0),
    "signature",
    summary="the nearest of a few k-means references of each class",
)

fdat = Recipe("fdat", AttributeTransfer(), Rows("none"), summary="FDAT (Feng and Zhao, 2021)", published=True)
prototypes = Recipe(
    "prototypes", Prototypes(), "symptoms", summary="prototypes of the seen faults, and a signature for each attribute"
)

monitor = Recipe(
    "monitor",
    Monitor(),
    Residuals(),
    MonitorJudge(),
    summary="control charts of what each tag's neighbours and its past do not explain",
)
