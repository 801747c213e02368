"""The XML of a model, parsed without ever expanding an entity or a DTD."""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.parsers.expat import errors

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from mltool import limits
from mltool.errors import ModelError
from mltool.files.sources import Source
from mltool.support.wording import byte_size

INTEGER = re.compile(r"[-+]?[0-9]{1,20}")
_ENDS_TOO_SOON = {
    errors.codes[message]
    for message in (errors.XML_ERROR_NO_ELEMENTS, errors.XML_ERROR_UNCLOSED_TOKEN, errors.XML_ERROR_PARTIAL_CHAR)
}


def parse(source: Source) -> Element:
    if source.size > limits.TEXT_BYTES:
        raise ModelError(f"its XML is past the limit of {byte_size(limits.TEXT_BYTES)} for text")
    parser = DefusedXMLParser(target=TreeBuilder(), forbid_dtd=True)
    try:
        # All at once: in pieces, older versions of expat take quadratic time over one long token.
        parser.feed(source.read(0, source.size))
        root: Element = parser.close()
    except DefusedXmlException:
        raise ModelError("its XML has a DTD, which OpenVINO never writes and mltool never expands") from None
    except ParseError as error:
        cause = f"it is not valid XML: {error}"
        if error.code in _ENDS_TOO_SOON:
            cause += "; is it truncated?"
        raise ModelError(cause) from None
    except (LookupError, ValueError) as error:
        raise ModelError(f"its XML has an encoding that cannot be read: {error}") from None
    return root


def children(element: Element, group: str, tag: str) -> list[Element]:
    """Such as each `port` of the `input`. As in the runtime, only the first group counts."""
    found = element.find(group)
    if found is None:
        return []
    return found.findall(tag)


def split_list(text: str) -> list[str]:
    """The items of an attribute such as `1, 3, 224`."""
    if not text.strip():
        return []
    return [item.strip() for item in text.split(",")]


def required_text(element: Element, name: str, owner: str) -> str:
    """`owner` is what an error calls the element."""
    text = element.get(name)
    if text is None:
        raise ModelError(f"{owner} has no {name}")
    return text


def required_integer(element: Element, name: str, owner: str) -> int:
    text = required_text(element, name, owner)
    if not INTEGER.fullmatch(text.strip()):
        raise ModelError(f"{owner} has the {name} {text[:40]!r}, where an integer is expected")
    return int(text)
