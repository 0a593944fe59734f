"""A peer for ResNet-50: its batch norms are folded, and cuDNN fuses each convolution with its add and ReLU."""

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval as fold


def conv_relu(conv: nn.Conv2d, x: Tensor) -> Tensor:
    return torch.cudnn_convolution_relu(x, conv.weight, conv.bias, conv.stride, conv.padding, conv.dilation, 1)


def conv_add_relu(conv: nn.Conv2d, x: Tensor, skip: Tensor) -> Tensor:
    window = conv.stride, conv.padding, conv.dilation
    return torch.cudnn_convolution_add_relu(x, conv.weight, skip, 1.0, conv.bias, *window, 1)


class FusedResNet(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        net.conv1 = fold(net.conv1, net.bn1)
        self.net, self.blocks = net, [*net.layer1, *net.layer2, *net.layer3, *net.layer4]
        for block in self.blocks:
            block.conv1 = fold(block.conv1, block.bn1)
            block.conv2 = fold(block.conv2, block.bn2)
            block.conv3 = fold(block.conv3, block.bn3)
            if block.downsample is not None:  # Its bias moves into conv3, which saves a pass.
                block.downsample = fold(*block.downsample)
                block.conv3.bias.data += block.downsample.bias.data
                block.downsample.bias = None

    def forward(self, x: Tensor) -> Tensor:
        x = self.net.maxpool(conv_relu(self.net.conv1, x))
        for block in self.blocks:
            skip = x if block.downsample is None else block.downsample(x)
            x = conv_add_relu(block.conv3, conv_relu(block.conv2, conv_relu(block.conv1, x)), skip)
        return self.net.fc(x.mean((2, 3)))
