"""The interface between the Extractor and any way of making signatures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from facesig._arrays import Image
from facesig.calibration import Calibration
from facesig.faces.pipeline.locator import DetectorName
from facesig.faces.sighting import Sighting
from facesig.matcher import Matcher, named_matchers
from facesig.networks.models import Model

ORDERS = ("rgb", "bgr")  # of the channels that a network takes


class Patch(NamedTuple):
    """A patch's name, and its `(x1, y1, x2, y2)` as fractions of the recipe's picture."""

    name: str
    region: tuple[float, float, float, float]


class Encoded(NamedTuple):
    """What an encoder makes of `n` faces.

    Attributes:
        features: `(n, m, d)` patch vectors, or `(n, d)` embeddings.
        visible: `(n, m)` flags; None if all are visible.
        attributes: `(n, a)` logits.
        covered: for each face, the parts that something hides, such as "eyes".
        distinct: `(n,)` flags of occluded faces that the network is confident are real faces.
    """

    features: Any
    visible: Any = None
    attributes: Any = None
    covered: Sequence[tuple[str, ...]] | None = None
    distinct: Sequence[bool] | None = None


Encoder = Callable[[Sequence[Sighting]], Encoded]


@dataclass(frozen=True)
class AttributeModel:
    """An attribute network for any recipe. `load(device)` gives a function from faces to logits."""

    names: tuple[str, ...]
    accuracy: tuple[float, ...]
    version: str
    load: Callable[[str], Callable[[Sequence[Sighting]], Any]]


@dataclass(frozen=True)
class Recipe:
    """A way from located faces to signatures. Making one loads no network.

    Attributes:
        name: the feature space. Signatures of different names are never compared.
        load: gives the encoder on a device such as "cpu". It must pickle.
        version: all else that the output depends on, for caches. None: never cache it.
        detector: None takes each image whole, with no mesh.
        models: the pretrained files that `load` needs.
        uses_torch: whether it can run on a GPU, which it does through torch.
        concurrent: whether the encoder may be called from several threads at once.
        calibrated_on_head: whether the thresholds were fitted with the recipe's own attributes.
        picture: draws what the patches' regions refer to. None: the aligned crop.
        captions: by a patch's name, what `picture` adds to the face when that patch is visible.
        blank: why an image with no visible patch holds no face. None: it holds a hidden one.
        verifies: genuine pairs nearly always match, so a mismatch means two different people.
        takes_arrays: the encoder reads `Faces.from_sightings`, so no `Sighting` need be made.
    """

    name: str
    load: Callable[[str], Encoder]
    version: str | None = None
    patches: tuple[Patch, ...] = ()
    calibration: Calibration | None = None
    attribute_names: tuple[str, ...] = ()
    attribute_accuracy: tuple[float, ...] = ()
    detector: DetectorName | None = "yunet"
    models: tuple[Model, ...] = ()
    uses_torch: bool = True
    concurrent: bool = False
    picture: Callable[[Sighting], Image] | None = None
    calibrated_on_head: bool = False
    blank: str | None = None
    verifies: bool = False
    captions: Mapping[str, str] = field(default_factory=dict, compare=False)
    takes_arrays: bool = False

    def matchers(self) -> dict[str, Matcher]:
        """Give the four named matchers. Without attributes, they all score as `patches` does."""
        return named_matchers(self.attribute_accuracy)

    def matcher(self, name: str = "combined") -> Matcher:
        matchers = self.matchers()
        if name not in matchers:
            raise ValueError(f"there is no matcher {name!r}: choose from {', '.join(matchers)}")
        return matchers[name]
