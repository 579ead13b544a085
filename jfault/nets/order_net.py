"""The network of the pretrained model."""

from flax import linen as nn
from flax.core import FrozenDict
from jax import Array

from jfault.registry import register


@register("jfault.order-net")
class OrderNet(nn.Module):
    """Judges every candidate family with the same weights, then keeps the best case for each fault.

    Attributes:
        classes: the number of logits.
        layout: the faults, the candidates for each, and the length of the character that ends an example. That differs
            between machines, and is left out.
    """

    classes: int
    layout: tuple[int, int, int]
    width: int = 64
    per_fault: int = 8

    depths = FrozenDict[str, int](role=1, fault=1, read=8, weigh=8, rivals=8, judge=8, embed=8, head=11)

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> dict[str, Array]:
        faults, candidates, tail = self.layout
        readings = x[:, :-tail].reshape(len(x), faults, candidates, -1)
        role = self.param("role", nn.initializers.normal(0.3), (faults, candidates, self.width))
        each = nn.relu(nn.Dense(self.width, name="read")(readings / 2 - 0.75) + role)
        each = nn.relu(nn.Dense(self.width, name="weigh")(each))
        cases = each.max(2)
        rivals = nn.Dense(self.width, name="rivals")(cases.reshape(len(x), -1))
        fault = self.param("fault", nn.initializers.normal(0.3), (faults, self.width))
        judged = nn.relu(nn.Dense(self.width, name="judge")(cases) + rivals[:, None] + fault)
        features = nn.tanh(nn.Dense(self.per_fault, name="embed")(judged)).reshape(len(x), -1)
        return {"cases": cases, "features": features, "logits": nn.Dense(self.classes, name="head")(features)}
