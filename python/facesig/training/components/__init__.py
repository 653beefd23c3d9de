"""Trains the components recipe: into a folder, or in memory for an evaluation."""

from facesig.training.components.run import fit_recipe, train_components

__all__ = ["fit_recipe", "train_components"]
