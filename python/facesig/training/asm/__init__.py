"""Trains an Active Shape Model, from landmark files or from the mesh."""

from facesig.training.asm.examples import (
    Example,
    examples_from_files,
    examples_from_mesh,
    gather_examples,
)
from facesig.training.asm.train import train_asm

__all__ = ["Example", "examples_from_files", "examples_from_mesh", "gather_examples", "train_asm"]
