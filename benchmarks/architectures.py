"""Prototxts in the shapes of the well-known nets, for benchmarks and tests."""

from collections.abc import Sequence


class Prototxt:
    """Adds layers that read the latest top, unless they name their bottoms."""

    def __init__(self, batch: int, side: int, channels: int = 3) -> None:
        self.text = f'input: "data" input_shape {{ dim: {[batch, channels, side, side]} }}\n'
        self.top = "data"

    def add(
        self, kind: str, settings: str = "", bottoms: Sequence[str] = (), in_place: bool = False
    ) -> str:
        name = f"{kind.lower()}{self.text.count('layer')}"
        wiring = " ".join(f'bottom: "{bottom}"' for bottom in bottoms or [self.top])
        self.top = self.top if in_place else name
        self.text += (
            f'layer {{ name: "{name}" type: "{kind}" {wiring} top: "{self.top}" {settings} }}\n'
        )
        return self.top

    def convolve(
        self,
        outputs: int,
        kernel: int,
        more: str = "",
        *,
        bottom: str = "",
        normalise: bool = False,
        rectify: bool = True,
    ) -> str:
        pad = 0 if kernel == 11 else kernel // 2
        settings = f"num_output: {outputs} kernel_size: {kernel} pad: {pad} {more}"
        bias = "bias_term: false" if normalise else ""
        self.add("Convolution", f"convolution_param {{ {settings} {bias} }}", [bottom or self.top])
        if normalise:
            self.add("BatchNorm", in_place=True)
            self.add("Scale", "scale_param { bias_term: true }", in_place=True)
        return self.add("ReLU", in_place=True) if rectify else self.top

    def pool(self, settings: str = "kernel_size: 3 stride: 2", bottom: str = "") -> str:
        return self.add("Pooling", f"pooling_param {{ {settings} }}", [bottom or self.top])

    def classify(self, classes: int = 1000) -> str:
        self.add("InnerProduct", f"inner_product_param {{ num_output: {classes} }}")
        self.add("Softmax")
        return self.text


_LRN = "lrn_param { local_size: 5 alpha: 0.0001 beta: 0.75 }"


def alexnet(batch: int = 10, hidden: int = 4096) -> str:
    net = Prototxt(batch, 227)
    for outputs, kernel, more in ((96, 11, "stride: 4"), (256, 5, "group: 2")):
        net.convolve(outputs, kernel, more)
        net.add("LRN", _LRN)
        net.pool()
    for outputs, more in ((384, ""), (384, "group: 2"), (256, "group: 2")):
        net.convolve(outputs, 3, more)
    net.pool()
    for _ in range(2):
        net.add("InnerProduct", f"inner_product_param {{ num_output: {hidden} }}")
        net.add("ReLU", in_place=True)
        net.add("Dropout", in_place=True)
    return net.classify()


def googlenet(batch: int = 10) -> str:
    net = Prototxt(batch, 224)
    net.convolve(64, 7, "stride: 2")
    net.pool()
    net.add("LRN", _LRN)
    net.convolve(64, 1)
    net.convolve(192, 3)
    net.add("LRN", _LRN)
    for widths in ((64, 128), (192, 160, 128, 112, 256), (256, 384)):
        net.pool()
        for width in widths:
            stem = net.top
            branches = [
                net.convolve(width, 1, bottom=stem),
                net.convolve(width, 3, bottom=net.convolve(width // 2, 1, bottom=stem)),
                net.convolve(width // 4, 5, bottom=net.convolve(width // 8, 1, bottom=stem)),
                net.convolve(width // 2, 1, bottom=net.pool("kernel_size: 3 pad: 1", stem)),
            ]
            net.add("Concat", bottoms=branches)
    net.pool("pool: AVE kernel_size: 7")
    net.add("Dropout", in_place=True)
    return net.classify()


def resnet(batch: int = 10, blocks: Sequence[int] = (3, 4, 6, 3)) -> str:
    net = Prototxt(batch, 224)
    net.convolve(64, 7, "stride: 2", normalise=True)
    net.pool()
    for stage, count in enumerate(blocks):
        width = 64 << stage
        for block in range(count):
            stem = shortcut = net.top
            stride = "stride: 2" if stage and not block else ""
            if not block:
                shortcut = net.convolve(4 * width, 1, stride, normalise=True, rectify=False)
            net.convolve(width, 1, stride, bottom=stem, normalise=True)
            net.convolve(width, 3, normalise=True)
            net.convolve(4 * width, 1, normalise=True, rectify=False)
            net.add("Eltwise", bottoms=[shortcut, net.top])
            net.add("ReLU", in_place=True)
    net.pool("pool: AVE kernel_size: 7")
    return net.classify()


def mobilenet(batch: int = 10) -> str:
    net, channels = Prototxt(batch, 224), 32
    net.convolve(channels, 3, "stride: 2", normalise=True)
    for width in (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024):
        stride = 2 if channels < width > 64 else 1
        net.convolve(channels, 3, f"group: {channels} stride: {stride}", normalise=True)
        net.convolve(channels := width, 1, normalise=True)
    net.pool("pool: AVE global_pooling: true")
    net.add("Convolution", "convolution_param { num_output: 1000 kernel_size: 1 }")
    net.add("Softmax")
    return net.text


def lenet(batch: int = 64) -> str:
    net = Prototxt(batch, 28, channels=1)
    for outputs in (20, 50):
        net.add("Convolution", f"convolution_param {{ num_output: {outputs} kernel_size: 5 }}")
        net.pool("kernel_size: 2 stride: 2")
    net.add("InnerProduct", "inner_product_param { num_output: 500 }")
    net.add("ReLU", in_place=True)
    return net.classify(10)


def squeezenet(batch: int = 10) -> str:
    """Version 1.1."""
    net = Prototxt(batch, 227)
    net.add("Convolution", "convolution_param { num_output: 64 kernel_size: 3 stride: 2 }")
    net.add("ReLU", in_place=True)
    for widths in ((16, 16), (32, 32), (48, 48, 64, 64)):
        net.pool()
        for width in widths:
            squeezed = net.convolve(width, 1)
            branches = [net.convolve(4 * width, kernel, bottom=squeezed) for kernel in (1, 3)]
            net.add("Concat", bottoms=branches)
    net.convolve(1000, 1)
    net.pool("pool: AVE global_pooling: true")
    net.add("Softmax")
    return net.text
