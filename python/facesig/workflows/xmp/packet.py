"""Reads and edits the face regions of an XMP packet, and leaves the rest of it as it is.

facesig marks each region that it writes with a checksum of the name, and the box. So a region that
the user renames or redraws becomes theirs. The mark is kept twice: in the region's description,
which exiftool copies, and in a property of the packet, which outlasts digiKam's rewriting of the
regions.
"""

import math
import zlib
from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from facesig.errors import FormatError, needs_extra
from facesig.faces.boxes import Box, overlap
from facesig.workflows.xmp.region import Region

with needs_extra("photos"):
    from lxml import etree

Element = Any
Fields = dict[str, Any]  # a structure's, by tag: an attribute's text, or an element

REGIONS_URI = "http://www.metadataworkinggroup.com/schemas/regions/"
_PREFIXES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "mwg-rs": REGIONS_URI,
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
    "facesig": "urn:facesig:xmp:1/",
}
_RDF, _MWG, _AREA, _DIM, _OURS = (f"{{{uri}}}" for uri in _PREFIXES.values())
_PHOTOSHOP = "{http://ns.adobe.com/photoshop/1.0/}"
_TIFF = "{http://ns.adobe.com/tiff/1.0/}"
_PARSER = etree.XMLParser(resolve_entities=False, strip_cdata=False)

# Copying these is much faster than building them anew for each photo.
_DECLARATIONS = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in _PREFIXES.items())
_EMPTY = etree.fromstring(f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="facesig">
<rdf:RDF xmlns:rdf="{_PREFIXES["rdf"]}">
</rdf:RDF>
</x:xmpmeta><?xpacket end="w"?>""").getroottree()
_BLOCK = etree.fromstring(f"<rdf:Description {_DECLARATIONS}>\n</rdf:Description>")
_SIZE = etree.fromstring(f"""
<mwg-rs:AppliedToDimensions {_DECLARATIONS} rdf:parseType="Resource">
 <stDim:w/><stDim:h/><stDim:unit>pixel</stDim:unit>
</mwg-rs:AppliedToDimensions>""")
_FACE = etree.fromstring(f"""
<rdf:li {_DECLARATIONS} rdf:parseType="Resource">
 <mwg-rs:Name/><mwg-rs:Description/><mwg-rs:Type>Face</mwg-rs:Type>
 <mwg-rs:Area rdf:parseType="Resource">
  <stArea:x/><stArea:y/><stArea:w/><stArea:h/><stArea:unit>normalized</stArea:unit>
 </mwg-rs:Area>
</rdf:li>""")

_DESCRIPTION = "Named by facesig: "
_UNMOVED = 0.85  # overlap with a mark's box, which other programs round to whole pixels


class Mark(NamedTuple):
    """Identifies a region that facesig wrote. It holds no name, which `forget` would leave."""

    checksum: str
    box: Box

    @classmethod
    def of(cls, region: Region) -> "Mark":
        return cls(_checksum(region.name), region.box)

    def fits(self, region: Region) -> bool:
        return self.checksum == _checksum(region.name) and overlap(self.box, region.box) > _UNMOVED

    def __str__(self) -> str:
        return " ".join([self.checksum, *(f"{edge:.5f}" for edge in self.box)])


class Item(NamedTuple):
    """An item of the region list. `region` is None unless it is a named face with a valid box."""

    element: Element
    region: Region | None


class Packet:
    """An XMP document, by default an empty one.

    Attributes:
        ours: the regions that facesig wrote, and that nobody has edited since.
        theirs: all other regions, of any type.
        marks: those of facesig's last run, which include regions that were deleted since.

    Raises:
        FormatError: the content is not XMP.
    """

    def __init__(self, content: bytes = b"") -> None:
        self._rdf = _parse(content) if content else deepcopy(_EMPTY).getroot()[0]
        self._properties: Fields = {}
        for block in self._rdf.iterchildren("*"):
            if _MWG + "Regions" in (fields := _fields(block)).keys() & self._properties.keys():
                raise FormatError("it has two lists of regions")
            self._properties |= fields
        self.marks = _marks(_text(self._properties, _OURS + "Named"))
        self.ours: list[Item] = []
        self.theirs: list[Item] = []
        for element in _items(self._regions().get(_MWG + "RegionList")):
            region = _region(fields := _fields(element))
            described = _marks(_text(fields, _MWG + "Description").removeprefix(_DESCRIPTION))
            marked = region and any(mark.fits(region) for mark in self.marks + described)
            (self.ours if marked else self.theirs).append(Item(element, region))

    def __bytes__(self) -> bytes:
        return bytes(etree.tostring(self._rdf.getroottree(), encoding="utf-8")) + b"\n"

    @property
    def faces(self) -> list[Region]:
        """The faces that others have named."""
        return [item.region for item in self.theirs if item.region]

    @property
    def size(self) -> tuple[float, float] | None:
        """The width and height of the picture on which the regions were drawn, if it says."""
        width, height = _numbers(self._regions().get(_MWG + "AppliedToDimensions"), _DIM, "wh")
        return (width, height) if width > 0 and height > 0 else None

    @property
    def is_sideways(self) -> bool:
        """Whether it states an orientation that swaps the photo's width and height."""
        return _text(self._properties, _TIFF + "Orientation") in ("5", "6", "7", "8")

    @property
    def photo_suffix(self) -> str:
        """The kind of file that an Adobe sidecar says that it belongs to, such as "cr2"."""
        return _text(self._properties, _PHOTOSHOP + "SidecarForExtension").lower()

    @property
    def has_own_regions(self) -> bool:
        """Whether others wrote regions here, or edited those that `copy_regions` brought."""
        return self.regions_checksum != _text(self._properties, _OURS + "Copied")

    @property
    def regions_checksum(self) -> str:
        """A checksum of `theirs`, or "" if there are none."""
        return _checksum(ascii([item.region for item in self.theirs])) if self.theirs else ""

    @property
    def is_disposable(self) -> bool:
        """Whether facesig made this packet, and nothing is left in it."""
        toolkit = self._rdf.getroottree().getroot().get("{adobe:ns:meta/}xmptk")
        return toolkit == "facesig" and not len(self._rdf)

    def copy_regions(self, source: "Packet | None") -> None:
        """Replace others' regions with those of `source`, or with none."""
        _remove(self.theirs)
        self.theirs = []
        if source:
            self.theirs = [Item(deepcopy(element), region) for element, region in source.theirs]
            self._list(source.size).extend(item.element for item in self.theirs)
        self._set_property(_OURS + "Copied", self.regions_checksum)

    def set_ours(
        self, regions: Sequence[Region], marks: Iterable[Mark], size: tuple[int, int]
    ) -> None:
        """Replace facesig's regions. `size` is the stored photo's width and height."""
        _remove(self.ours)
        self.ours = [Item(_face(region), region) for region in regions]
        if self.ours:
            self._list(size).extend(item.element for item in self.ours)
            etree.indent(self._properties[_MWG + "Regions"], " ")
        elif not self.theirs:
            self._set_property(_MWG + "Regions", "")
        self._set_property(_OURS + "Named", "; ".join(map(str, marks)))

    def _regions(self) -> Fields:
        return _fields(self._properties.get(_MWG + "Regions"))

    def _list(self, size: tuple[float, float] | None) -> Element:
        """Give the region list, and add what is missing of it. Immich requires the size."""
        if not (fields := self._regions()).keys() - {_RDF + "parseType"}:
            self._set_property(_MWG + "Regions", "\n")
            self._properties[_MWG + "Regions"].set(_RDF + "parseType", "Resource")
        struct = self._properties[_MWG + "Regions"]
        struct = next(struct.iterchildren(_RDF + "Description"), struct)
        if size and _MWG + "AppliedToDimensions" not in fields:
            struct.append(added := deepcopy(_SIZE))
            added[0].text, added[1].text = (f"{side:.0f}" for side in size)
        if (holder := next(struct.iterchildren(_MWG + "RegionList"), None)) is None:
            holder = etree.SubElement(struct, _MWG + "RegionList")
        array = next(holder.iterchildren("*"), None)
        return etree.SubElement(holder, _RDF + "Bag") if array is None else array

    def _set_property(self, tag: str, text: str) -> None:
        """Replace a property, or without a text remove it, and its block if that is left empty."""
        if self._properties.pop(tag, None) is not None:
            for block in list(self._rdf.iterchildren("*")):
                if tag in _fields(block):
                    block.attrib.pop(tag, None)
                    etree.strip_elements(block, tag)
                    if not len(block) and set(block.attrib) <= {_RDF + "about"}:
                        self._rdf.remove(block)
        if text:
            element = self._properties[tag] = etree.SubElement(self._block(), tag)
            element.text, element.tail = text, "\n"

    def _block(self) -> Element:
        """Give a block for facesig's properties. All of a packet's blocks have one `about`."""
        about = ""
        for block in self._rdf.iterchildren("*"):
            if "facesig" in block.nsmap:
                return block
            about = block.get(_RDF + "about", about)
        self._rdf.append(block := deepcopy(_BLOCK))
        block.set(_RDF + "about", about)
        block.tail = "\n"
        return block


def _parse(content: bytes) -> Element:
    try:
        root = etree.fromstring(content, _PARSER)
    except etree.XMLSyntaxError as error:
        raise FormatError(f"it is not valid XML: {error.msg}") from None
    if root.getroottree().docinfo.doctype:
        raise FormatError("it has a DOCTYPE, which XMP does not allow")
    if (rdf := next(root.iter(_RDF + "RDF"), None)) is None:
        raise FormatError("it is XML, but not XMP")
    return rdf


def _fields(struct: Element | str | None) -> Fields:
    """RDF writes a field as an attribute or an element, of a structure or a nested description."""
    if struct is None or isinstance(struct, str):
        return {}
    fields = dict(struct.items()) | {child.tag: child for child in struct}
    return _fields(fields[_RDF + "Description"]) if _RDF + "Description" in fields else fields


def _text(fields: Fields, tag: str) -> str:
    if isinstance(value := fields.get(tag, ""), str):
        return value.strip()
    return str("".join(value.itertext("*")) if len(value) else value.text or "").strip()


def _numbers(struct: Element | None, namespace: str, names: str) -> list[float]:
    fields = _fields(struct)
    try:
        return [float(_text(fields, namespace + name)) for name in names]
    except ValueError:
        return [math.nan] * len(names)


def _items(holder: Element | str | None) -> list[Element]:
    return (
        []
        if holder is None or isinstance(holder, str)
        else [item for array in holder for item in array.iterchildren(_RDF + "li")]
    )


def _region(fields: Fields) -> Region | None:
    name = _text(fields, _MWG + "Name")
    x, y, width, height = _numbers(fields.get(_MWG + "Area"), _AREA, "xywh")  # x, y: the centre
    is_face = _text(fields, _MWG + "Type").lower() in ("face", "")
    if not (name and is_face and width > 0 and height > 0 and 0 <= x <= 1 and 0 <= y <= 1):
        return None
    return Region(name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))


def _face(region: Region) -> Element:
    x1, y1, x2, y2 = region.box
    name, description, _, area = item = deepcopy(_FACE)
    name.text, description.text = region.name, f"{_DESCRIPTION}{Mark.of(region)}"
    for field, number in zip(area, ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1), strict=False):
        field.text = f"{number:.6f}"
    return item


def _remove(items: Iterable[Item]) -> None:
    for item in items:
        item.element.getparent().remove(item.element)


def _marks(text: str) -> list[Mark]:
    try:
        words = [mark.split() for mark in text.split(";") if mark]
        return [Mark(name, (float(a), float(b), float(c), float(d))) for name, a, b, c, d in words]
    except ValueError:  # somebody else's description
        return []


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"
