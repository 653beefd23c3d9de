"""Evaluate a torch module and a plain function as recipes, on faces with the eyes covered.

    python examples/evaluate_module.py FOLDER_OF_PEOPLE

facesig finds and aligns each face. The models here are toys: put your own in their place.
"""

import sys

import numpy as np
from torch import nn

from facesig import datasets
from facesig.evaluation import Condition, compare, evaluate

# A module gets (n, 3, 112, 112) RGB in -1..1, and gives (n, d).
module = nn.Sequential(nn.AvgPool2d(8), nn.InstanceNorm2d(3), nn.Flatten())


def strips(crops: np.ndarray) -> np.ndarray:
    """A function gets (n, 112, 112, 3) uint8 RGB. This one gives (n, m, d): seven patches."""
    patches = crops.mean(axis=3)[:, ::4, ::4].reshape(len(crops), 7, -1)
    return patches - patches.mean(axis=2, keepdims=True)


dataset = datasets.read_folder(sys.argv[1])
covered = Condition(occlude="eyes", margin=0.25)
results = [
    evaluate(dataset, recipe=model, condition=covered, name=name)
    for name, model in (("module", module), ("strips", strips))
]
for result in results:
    print(f"{result.method}, rank-1: {result.metrics['rank1']}")
print(f"p of the difference: {compare(results).paired[0].p:.2g}")
