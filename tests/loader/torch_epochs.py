"""Print what PyTorch's workers make of the databases `lmdb` and `leveldb` in two epochs."""

import json
import sys

import caffetools


def main():
    transformer = caffetools.DataTransformer(crop_size=4, mirror=True, phase="train", seed=1)
    datasets = [caffetools.Dataset(backend, transformer) for backend in ("lmdb", "leveldb")]
    for dataset in datasets:
        dataset[0]  # so that the workers inherit databases in use
    assert "torch" not in sys.modules

    import torch

    def epoch(loader, seed=None):
        if seed is not None:
            torch.manual_seed(seed)
        data, labels = map(torch.cat, zip(*loader, strict=True))
        return {"crops": data.sum((1, 2, 3)).tolist(), "labels": labels.tolist()}

    runs = {}
    for method in "fork", "spawn":
        loader = torch.utils.data.DataLoader(
            torch.utils.data.ConcatDataset(datasets),
            batch_size=4,
            num_workers=2,
            multiprocessing_context=method,
        )
        runs[method] = [epoch(loader, seed=0), epoch(loader)]
    print(json.dumps(runs))


if __name__ == "__main__":
    main()
