"""Saying what a file is when it is not a model that mltool reads."""

from __future__ import annotations

import re

from mltool.formats.protobuf import fields_in_text
from mltool.formats.signs import PADDLE_PARAMETERS
from mltool.support.wording import listed

_ARCHIVE = "it is {} archive; unpack it first"
_SMALLEST_MODEL = 64  # In bytes. A binary file that is shorter was probably cut off.
_SIGNATURES = {
    rb"\Z": "the file is empty; did a download or a save fail?",
    rb"version https://git-lfs": "it is a Git LFS pointer, not the model; run `git lfs pull`",
    rb"/annex/objects/": "it is a git-annex pointer, not the model; run `git annex get`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)": "it is an HTML page; download the raw file instead",
    rb"(\xef\xbb\xbf)?\s*<\?xml": "it is XML, not a format that mltool reads; did a download save an error message?",
    rb"\xff\xfe|\xfe\xff|([\t-~]\x00){8}|(\x00[\t-~]){8}": "it is UTF-16 text; save it as UTF-8",
    rb"\x1f\x8b\x08": _ARCHIVE.format("a gzip"),
    rb"BZh[1-9]": _ARCHIVE.format("a bzip2"),
    rb"\xfd7zXZ": _ARCHIVE.format("an xz"),
    rb"\x28\xb5\x2f\xfd": _ARCHIVE.format("a zstd"),
    rb"7z\xbc\xaf": _ARCHIVE.format("a 7z"),
    rb"Rar!\x1a": _ARCHIVE.format("a RAR"),
    rb".{257}ustar": _ARCHIVE.format("a tar"),
    rb".{4}ORTM": "it is in onnxruntime's own format, which mltool does not read; give the .onnx file it came from",
    rb".{4}\x02\0{59}\xef\xbe\xad\xde": "it holds Core ML weights, which have no names; give the .mlpackage",
    rb"\s*\{\s*\"fileFormatVersion\"": "it is a Core ML manifest that names no model; is it truncated?",
    rb"lmgg|fmgg|tjgg": "it is in the old GGML format; convert it to GGUF",
    rb".{8}\{\"": "its safetensors header is longer than the file; is it truncated, or the header corrupt?",
    PADDLE_PARAMETERS.pattern: "it holds Paddle parameters, which have no names of their own; give the program",
    rb"(\xef\xbb\xbf)?\s*[\[{]\s*[\"{\[]": "it is JSON, but in no format that mltool reads: no model config or index",
    rb"(\xef\xbb\xbf)?\s*\Z": "the file is empty but for white space",
}
_NAMES = {
    r"(fingerprint|keras_metadata)\.pb": "it is only a part of a SavedModel; give the folder",
    r"saved_model\.cpb": "it is a SavedModel in chunks, which mltool does not read; give its variables folder",
    r"coremldata\.bin|model\.mil": "it is a part of a compiled Core ML model; give the .mlpackage or the .mlmodel",
    r".*\.index\.json": "it does not begin as an index of shards does, with { and a key; JSON has no comments",
    r".*\.index": "it does not end as a checkpoint index does; is it truncated?",
}


def describe(head: bytes, is_text: bool, file_name: str, size: int) -> str:
    for sign, cause in _SIGNATURES.items():
        if re.match(sign, head, re.DOTALL):
            return cause
    for name, cause in _NAMES.items():
        if re.fullmatch(name, file_name, re.DOTALL):
            return cause
    if not head.strip(b"\0"):
        return "it begins with nothing but zero bytes; did a download stop half way?"
    if is_text and (message := _describe_text_message(head)):
        return message
    if size < _SMALLEST_MODEL and not is_text:
        return "its content is in no format that mltool reads; is it truncated?"
    return "its content is in no format that mltool reads; --format names one, if it is a damaged model"


def _describe_text_message(head: bytes) -> str | None:
    """None unless the text looks like protobuf's text format."""
    fields = list(dict.fromkeys(fields_in_text.top_level(head.decode("utf-8-sig", "replace"))))
    if not fields:
        return None
    if "ir_version" in fields:
        return 'it is ONNX in text format; save it as binary with onnx.save(onnx.load(path), "model.onnx")'
    return f"it is text with the fields {listed(fields, 3)}, so no TensorFlow graph, node or tensor in text format"
