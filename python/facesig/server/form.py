"""Reads and checks a request's form."""

import asyncio
import math
import unicodedata
from collections.abc import AsyncGenerator

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData, Headers
from starlette.exceptions import HTTPException
from starlette.formparsers import FormParser, MultiPartException, MultiPartParser

from facesig.server import limits

MULTIPART, URL_ENCODED = "multipart/form-data", "application/x-www-form-urlencoded"
MAX_NAME = 200  # characters


class _InMemoryParser(MultiPartParser):
    spool_max_size = limits.MAX_BODY  # so that no photo goes to a temporary file


class Form:
    """A request's fields. Each property raises a 400 if its field is missing or malformed."""

    def __init__(self, data: FormData) -> None:
        self._texts: dict[str, str] = {}
        self._files: list[tuple[str, bytes]] = []
        for field, value in data.multi_items():
            if isinstance(value, str):
                self._texts[field] = value
                continue
            with value.file as file:
                content = file.read()
            if content or value.filename:  # a browser sends an empty part for an unused input
                self._files.append((field, content))

    @classmethod
    async def read(cls, headers: Headers, body: AsyncGenerator[bytes, None]) -> "Form":
        try:
            async with asyncio.timeout(limits.SEND_SECONDS):
                return cls(await _parse(headers, body))
        except (MultiPartException, FormParserError) as error:
            raise HTTPException(400, f"the form is malformed: {error}") from error
        except TimeoutError as error:
            cause = f"the request took over {limits.SEND_SECONDS} s to arrive"
            raise HTTPException(408, cause, {"Connection": "close"}) from error

    @property
    def api_key(self) -> str:
        return self._texts.get("api_key", "")

    @property
    def image(self) -> bytes:
        images = [content for field, content in self._files if field == "image"]
        if len(images) != 1:
            raise HTTPException(400, f"send one file as the field image, not {len(images)}")
        return images[0]

    @property
    def images(self) -> list[bytes]:
        """Every file, whatever its field is called."""
        if not self._files:
            raise HTTPException(400, "the request has no image file")
        return [content for _, content in self._files]

    @property
    def image_pair(self) -> list[bytes]:
        if len(self._files) != 2:
            raise HTTPException(400, f"send two image files, not {len(self._files)}")
        return self.images

    @property
    def userid(self) -> str:
        name = unicodedata.normalize("NFC", self._texts.get("userid", ""))
        if not name.strip():
            raise HTTPException(400, "userid is missing: give the person's name")
        return name

    @property
    def new_userid(self) -> str:
        """A name that may be stored."""
        name = self.userid
        if len(name) > MAX_NAME:
            raise HTTPException(400, f"userid is over the limit of {MAX_NAME} characters")
        if any(unicodedata.category(letter) == "Cc" for letter in name):
            raise HTTPException(400, "userid has a control character")
        return name

    @property
    def min_confidence(self) -> float:
        try:
            least = float(self._texts.get("min_confidence") or 0)
        except ValueError:
            least = math.nan
        if not 0 <= least <= 1:
            raise HTTPException(400, "min_confidence must be a number from 0 to 1")
        return least


async def _parse(headers: Headers, body: AsyncGenerator[bytes, None]) -> FormData:
    """Parse as `Request.form` does, which can neither count the bytes nor keep files in memory."""
    kind = parse_options_header(headers.get("content-type"))[0].decode("latin-1").lower()
    if kind == MULTIPART:
        return await _InMemoryParser(headers, body, max_files=limits.MAX_PHOTOS).parse()
    if kind == URL_ENCODED:
        return await FormParser(headers, body).parse()
    async for chunk in body:
        if chunk:
            raise HTTPException(400, f"send the fields as {MULTIPART} or {URL_ENCODED}")
    return FormData()
