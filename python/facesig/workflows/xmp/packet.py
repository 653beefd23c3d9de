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
_STRUCT = {_RDF + "parseType": "Resource"}
_EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="facesig"><rdf:RDF xmlns:rdf="{_PREFIXES["rdf"]}"/>
</x:xmpmeta><?xpacket end="w"?>""".encode()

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
        self._rdf = _parse(content or _EMPTY)
        self._regions = self._rdf.find(f"*/{_MWG}Regions")
        self.marks = _marks(self._property(_OURS + "Named"))
        self.ours: list[Item] = []
        self.theirs: list[Item] = []
        for element in _items(self._regions):
            region = _region(element)
            described = _marks(_field(element, _MWG + "Description").removeprefix(_DESCRIPTION))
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
        size = _child(self._regions, _MWG + "AppliedToDimensions")
        width, height = _numbers(size, _DIM, "wh")
        return (width, height) if width > 0 and height > 0 else None

    @property
    def photo_suffix(self) -> str:
        """The kind of file that an Adobe sidecar says that it belongs to, such as "cr2"."""
        return self._property(_PHOTOSHOP + "SidecarForExtension").lower()

    @property
    def has_own_regions(self) -> bool:
        """Whether others wrote regions here, or edited those that `copy_regions` brought."""
        return self.regions_checksum != self._property(_OURS + "Copied")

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
        self._remove(self.theirs)
        self.theirs = [Item(deepcopy(one), region) for one, region in (source or Packet()).theirs]
        if source and self.theirs:
            self._list(source.size).extend(item.element for item in self.theirs)
        self._set_property("Copied", self.regions_checksum)

    def set_ours(
        self, regions: Sequence[Region], marks: Iterable[Mark], size: tuple[int, int]
    ) -> None:
        """Replace facesig's regions. `size` is the stored photo's width and height."""
        self._remove(self.ours)
        self.ours = [Item(_add_region(self._list(size), region), region) for region in regions]
        self._set_property("Named", "; ".join(map(str, marks)))
        if self._regions is None:
            return
        if self.ours or self.theirs:
            etree.indent(self._regions, " ", level=3)
        else:
            _detach(self._regions)
            self._regions = None

    def _remove(self, items: Iterable[Item]) -> None:
        for item in items:
            item.element.getparent().remove(item.element)

    def _list(self, size: tuple[float, float] | None) -> Element:
        """Give the region list, and add what is missing of it. Immich requires the size."""
        if self._regions is None:
            self._regions = _add(self._description(), _MWG + "Regions")
        fields = _fields(self._regions)
        if fields is self._regions:
            fields.attrib.update(_STRUCT)
        if size and fields.find(_MWG + "AppliedToDimensions") is None:
            values = {"w": f"{size[0]:.0f}", "h": f"{size[1]:.0f}", "unit": "pixel"}
            _add_struct(fields, _MWG + "AppliedToDimensions", _DIM, values)
        if (holder := fields.find(_MWG + "RegionList")) is None:
            holder = etree.SubElement(fields, _MWG + "RegionList")
        array = holder.find("*")
        return etree.SubElement(holder, _RDF + "Bag") if array is None else array

    def _description(self) -> Element:
        """Give a block for facesig's properties. All of a packet's blocks have one `about`."""
        about = ""
        for block in self._rdf.iterfind("*"):
            if block.nsmap.items() >= _PREFIXES.items():
                return block
            about = block.get(_RDF + "about", about)
        return _add(self._rdf, _RDF + "Description", {_RDF + "about": about}, _PREFIXES)

    def _property(self, tag: str) -> str:
        return next(filter(None, (_field(block, tag) for block in self._rdf.iterfind("*"))), "")

    def _set_property(self, name: str, text: str) -> None:
        tag = _OURS + name
        for block in self._rdf.iterfind("*"):
            block.attrib.pop(tag, None)
        for old in self._rdf.findall(f"*/{tag}"):
            _detach(old)
        if text:
            _add(self._description(), tag).text = text


def _parse(content: bytes) -> Element:
    parser = etree.XMLParser(resolve_entities=False, strip_cdata=False)
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        raise FormatError(f"it is not valid XML: {error.msg}") from None
    if root.getroottree().docinfo.doctype:
        raise FormatError("it has a DOCTYPE, which XMP does not allow")
    if (rdf := next(root.iter(_RDF + "RDF"), None)) is None:
        raise FormatError("it is XML, but not XMP")
    return rdf


def _fields(struct: Element) -> Element:
    """RDF lets a structure hold its fields itself, or in a nested description."""
    nested = struct.find(_RDF + "Description")
    return struct if nested is None else nested


def _child(struct: Element | None, tag: str) -> Element | None:
    return None if struct is None else _fields(struct).find(tag)


def _field(struct: Element | None, tag: str) -> str:
    """Give a field's text, which is an attribute or an element; or "" if there is none."""
    if struct is None:
        return ""
    fields = _fields(struct)
    child = fields.find(tag)
    return str(fields.get(tag, "") if child is None else "".join(child.itertext("*"))).strip()


def _numbers(struct: Element | None, namespace: str, names: str) -> list[float]:
    try:
        return [float(_field(struct, namespace + name)) for name in names]
    except ValueError:
        return [math.nan] * len(names)


def _items(regions: Element | None) -> list[Element]:
    holder = _child(regions, _MWG + "RegionList")
    return [] if holder is None else list(holder.iterfind(f"*/{_RDF}li"))


def _region(item: Element) -> Region | None:
    name, area = _field(item, _MWG + "Name"), _child(item, _MWG + "Area")
    x, y, width, height = _numbers(area, _AREA, "xywh")  # x and y are the centre
    is_face = _field(item, _MWG + "Type").lower() in ("face", "")
    if not (name and is_face and width > 0 and height > 0 and 0 <= x <= 1 and 0 <= y <= 1):
        return None
    return Region(name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))


def _marks(text: str) -> list[Mark]:
    try:
        words = [mark.split() for mark in text.split(";") if mark]
        return [Mark(name, (float(a), float(b), float(c), float(d))) for name, a, b, c, d in words]
    except ValueError:  # somebody else's description
        return []


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def _add_region(array: Element, region: Region) -> Element:
    x1, y1, x2, y2 = region.box
    texts = {"Name": region.name, "Type": "Face", "Description": f"{_DESCRIPTION}{Mark.of(region)}"}
    item = _add_struct(array, _RDF + "li", _MWG, texts)
    numbers = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
    area = {name: f"{number:.6f}" for name, number in zip("xywh", numbers, strict=True)}
    _add_struct(item, _MWG + "Area", _AREA, area | {"unit": "normalized"})
    return item


def _add_struct(parent: Element, tag: str, namespace: str, texts: dict[str, str]) -> Element:
    prefixes = {prefix: uri for prefix, uri in _PREFIXES.items() if uri == namespace[1:-1]}
    struct = etree.SubElement(parent, tag, _STRUCT, prefixes)
    for name, text in texts.items():
        etree.SubElement(struct, namespace + name).text = text
    return struct


def _add(
    parent: Element,
    tag: str,
    attributes: dict[str, str] | None = None,
    prefixes: dict[str, str] | None = None,
) -> Element:
    """Add an element on a line of its own."""
    element = etree.SubElement(parent, tag, attributes, prefixes)
    parent.text, element.tail = parent.text or "\n", "\n"
    return element


def _detach(element: Element) -> None:
    """Remove a property, and its block if that leaves it empty."""
    block = element.getparent()
    block.remove(element)
    if not len(block) and set(block.attrib) <= {_RDF + "about"}:
        block.getparent().remove(block)
