"""Networks. Any of these can be a recipe's ``net``, and `Conv` is a layer for your own."""

from jfault.nets.domain_cnn import DomainCNN
from jfault.nets.layers import Conv
from jfault.nets.resnet import ResNet1D
from jfault.nets.wdcnn import WDCNN

__all__ = ["WDCNN", "Conv", "DomainCNN", "ResNet1D"]
