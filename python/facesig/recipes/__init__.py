"""The Extractor, and the recipes by which it turns faces into signatures."""

from facesig.errors import needs_extra

with needs_extra("faces"):
    from facesig.faces.main_face import main_face
    from facesig.faces.sighting import Sighting
    from facesig.networks.models import MODELS, Model
    from facesig.recipes.extraction.extractor import Extractor
    from facesig.recipes.extraction.face import Face, Photo
    from facesig.recipes.own import own_recipe
    from facesig.recipes.recipe import Encoded, Patch, Recipe
    from facesig.recipes.registry import DEFAULT_RECIPE, find_recipe, recipe_names, register_recipe

__all__ = [
    "DEFAULT_RECIPE",
    "MODELS",
    "Encoded",
    "Extractor",
    "Face",
    "Model",
    "Patch",
    "Photo",
    "Recipe",
    "Sighting",
    "find_recipe",
    "main_face",
    "own_recipe",
    "recipe_names",
    "register_recipe",
]
