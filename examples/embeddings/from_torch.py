"""A torch model's output goes in as it is: on any device, in any float dtype, with gradients."""

import torch

import facesig as fs

model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 112 * 112, 128))  # a stand-in
crops = torch.randn(3, 3, 112, 112)

signatures = fs.Signatures(model(crops), recipe="my-model-1")
gallery = fs.Gallery()
gallery.add(signatures[:2], labels=["Ada", "Bo"])
print(gallery.identify(signatures[1:], threshold=0.6))  # ['Bo', None]
