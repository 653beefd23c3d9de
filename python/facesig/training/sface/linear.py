"""Fits the linear heads: the patch projection for bare faces, and the attributes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from facesig.recipes.sface.heads import with_context
from facesig.training.sface.modules import PatchHead, conditioning

MISLABELLED = 0.25  # a photo with a lower cosine to its person's other photos is mislabelled


def others_mean(vectors: Tensor, people: Tensor) -> Tensor:
    """Give for each row the mean of the same person's other rows."""
    sums = vectors.new_zeros(int(people.max()) + 1, vectors.shape[1]).index_add_(0, people, vectors)
    others = (torch.bincount(people)[people] - 1).clamp(min=1)
    return (sums[people] - vectors) / others[:, None]


@torch.no_grad()
def bare_patches(head: PatchHead, shares: Tensor, yaw: Tensor) -> Tensor:
    """Give `(n, 5, 128)`: each face's patches, averaged over its two crops."""
    parts = []
    for some, given in zip(
        torch.split(shares, 1024), torch.split(conditioning(yaw), 1024), strict=True
    ):
        plain, mirrored = (head(some[:, crop].float(), given) for crop in (0, 1))
        parts.append((plain + mirrored[:, [0, 1, 2, 4, 3]]) / 2)
    vectors = torch.cat(parts)
    patches: Tensor = with_context(vectors, vectors[:, 0])
    return patches


@torch.no_grad()
def fit_patch_head(shares: Tensor, yaw: Tensor, people: Tensor) -> PatchHead:
    """Centre the patches for each yaw, and damp what varies among photos of one person."""
    head = PatchHead()
    given = conditioning(yaw)
    sums = torch.cat(
        [
            head(part.float().mean(1), given[:1].expand(len(part), -1))
            for part in torch.split(shares, 1024)
        ]
    )
    fit = torch.linalg.lstsq(given[:, :3], sums.flatten(1)).solution
    head.offset[:3] = fit.reshape(3, 5, -1)
    whole = functional.normalize(bare_patches(head, shares, yaw)[:, 0])
    others = others_mean(whole, people)
    spread = (whole - others)[functional.cosine_similarity(whole, others) > MISLABELLED]
    variances, axes = torch.linalg.eigh(spread.T @ spread)
    head.projection[:] = axes * (variances / variances.mean() + 0.05) ** -0.5 @ axes.T
    return head


@torch.enable_grad()
def fit_attribute_head(features: Tensor, labels: Tensor, epochs: int = 20) -> nn.Linear:
    """Fit a logistic regression for each attribute."""
    torch.manual_seed(0)
    features, labels = features.float(), labels.float()
    mean, scale = features.mean(0), 1 / (features.std(0) + 1e-3)
    features = (features - mean) * scale
    head = nn.Linear(features.shape[1], labels.shape[1])
    nn.init.zeros_(head.weight)
    head.bias.data = labels.mean(0).logit(1e-3)
    optimiser = torch.optim.Adam(head.parameters())
    batches = [
        rows for _ in range(epochs) for rows in torch.split(torch.randperm(len(labels)), 256)
    ]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, len(batches), pct_start=0.1)
    for rows in batches:
        loss = functional.binary_cross_entropy_with_logits(head(features[rows]), labels[rows])
        optimiser.zero_grad()
        loss += 400 / len(labels) * head.weight.square().sum(1).mean()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
    head.weight.data *= scale
    head.bias.data -= head.weight.data @ mean
    return head.requires_grad_(False)
