"""Print what PyTorch and torchvision make of the databases that test_pytorch.py writes."""

import json
import sys

import caffetools

BACKENDS = ("lmdb", "leveldb")


def epochs(datasets):
    import torch
    from torchvision.transforms import v2

    steps = v2.Compose(
        [v2.RandomCrop(4), v2.ToImage(), v2.ToDtype(torch.float32), v2.ToPureTensor()]
    )
    datasets += [caffetools.Dataset(backend, steps, as_pil=True) for backend in BACKENDS]

    def epoch(method, workers, seed=None):
        if seed is not None:
            torch.manual_seed(seed)
        joined = torch.utils.data.ConcatDataset(datasets)
        loader = torch.utils.data.DataLoader(
            joined, batch_size=4, num_workers=workers, multiprocessing_context=method
        )
        data, labels = map(torch.cat, zip(*loader, strict=True))
        return {"crops": data.sum((1, 2, 3)).tolist(), "labels": labels.tolist()}

    # Each spawned worker takes seconds to import torchvision, so there is only one.
    alone = {method: epoch(method, 1, seed=0) for method in ("fork", "spawn")}
    return {**alone, "two_workers": [epoch("fork", 2, seed=0), epoch("fork", 2)]}


def targets():
    """Under torchvision's transforms, with the extent of each image's white box."""
    import torch
    from torchvision import ops, transforms
    from torchvision.transforms import v2

    steps = v2.Compose([v2.RandomCrop((30, 60)), v2.RandomHorizontalFlip(), v2.ToImage()])
    boxed = caffetools.Dataset("boxes", steps, as_pil=True, boxes=True)
    masked = caffetools.Dataset("lmdb", steps, as_pil=True, label_db="masks")
    still = caffetools.Dataset("boxes", transforms.ToTensor(), as_pil=True, boxes=True)
    items = [boxed[0] for _ in range(8)]
    caffetools.Dataset("lmdb", transforms.ToTensor())  # a slip
    return {
        "boxes": [target["boxes"][0].round().tolist() for _, target in items],
        "white": [ops.masks_to_boxes(image[:1] > 127)[0].tolist() for image, _ in items],
        "still": still[0][1]["boxes"][0].round().tolist(),
        "masks_follow": all(torch.equal(image[2:], mask) for image, mask in masked),
    }


def detection_losses():
    import torch
    from torchvision.models import detection

    backbone = torch.nn.Conv2d(3, 4, 8, stride=8)
    backbone.out_channels = 4
    anchors = detection.rpn.AnchorGenerator([(16, 32)], [(1,)])
    model = detection.FasterRCNN(backbone, 6, 40, 80, rpn_anchor_generator=anchors)
    augmenter = caffetools.create_augmenter((3, 32, 64), rand_crop=True, std=255)
    dataset = caffetools.Dataset("boxes", augmenter, boxes=True)
    [(images, found)] = torch.utils.data.DataLoader(dataset, 2, collate_fn=dataset.collate)
    return {name: loss.item() for name, loss in model(images, found).items()}


if __name__ == "__main__":
    transformer = caffetools.DataTransformer(crop_size=4, mirror=True, phase="train", seed=1)
    ours = [caffetools.Dataset(backend, transformer) for backend in BACKENDS]
    for dataset in ours:
        dataset[0]  # so that the workers inherit databases in use
    assert "torch" not in sys.modules
    print(json.dumps({**epochs(ours), **targets(), "losses": detection_losses()}))
