"""Networks. Any of these can be a recipe's ``net``."""

from jfault.nets.domain_cnn import DomainCNN
from jfault.nets.resnet import ResNet1D
from jfault.nets.wdcnn import WDCNN

__all__ = ["WDCNN", "DomainCNN", "ResNet1D"]
