"""The rule `unsafe-pickle`: what a framework would import, and so might call, when it loads the file."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mltool.checks.findings import Finding, Severity
from mltool.model.model import Model


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


# What rebuilds arrays, containers and plain values. Each is a whole name: a module also leads to all that it imports.
_HARMLESS = _any_of(
    r"builtins\.(set|frozenset|dict|list|tuple|int|long|float|complex|bool|str|unicode|bytes|bytearray)",
    r"builtins\.(slice|range|xrange|object)",
    r"collections\.(OrderedDict|defaultdict|Counter|deque)",
    r"_codecs\.encode|copyreg\._reconstructor|argparse\.Namespace|types\.SimpleNamespace",
    r"pathlib\.(_local\.)?(Pure)?(Posix|Windows)?Path|datetime\.(datetime|date|time|timedelta|timezone)",
    r"(os|posix|nt)\.(stat_result|terminal_size|uname_result)|torch\.torch_version\.TorchVersion",
    r"numpy\.(ndarray|dtype)|numpy\._core\.multiarray\.(_reconstruct|scalar)|numpy\._core\.numeric\._frombuffer",
    r"(torch|ml_dtypes)\.(bool|bfloat16|(q?u?int|float|complex|bits)\d\w*)",
    r"torch\.((cuda\.)?[A-Z]\w*(Storage|Tensor)|Tensor|Size|device|storage\.(Unt|T)ypedStorage)",
    r"torch\.(per_(tensor|channel)_(affine|symmetric|affine_float_qparams)|strided|serialization\._get_layout)",
    r"torch\._utils\._rebuild_(tensor(_v[23])?|parameter(_with_state)?|qtensor|(sparse|nested|xla)_tensor)",
    r"torch\._utils\._rebuild_(meta_tensor_no_storage|wrapper_subclass|device_tensor_from_(numpy|cpu_tensor))",
    r"torch\._tensor\._rebuild_from_type(_v2)?|torch\.nn\.parameter\.(Parameter|Buffer)",
    r"torch\.(nn\.modules|optim)\.[a-z_]+\.[A-Z]\w*",
    r"torch\.jit\._pickle\.(build_(int|double|bool|tensor)list|restore_type_tag)|__torch__(\.\w+)+",
)
# By what they can do. A word of a name is enough, as in torch.serialization.os.system.
_MODULES = {
    "run programs or change files": "os posix nt subprocess _posixsubprocess popen2 pty shutil",
    "run any code": "sys runpy importlib imp pkgutil ctypes _ctypes marshal pickle _pickle cPickle dill cloudpickle "
    "pdb bdb timeit cProfile pydoc pip ensurepip __builtins__ __globals__ __subclasses__",
    "use the network": "socket _socket ssl urllib urllib2 urllib3 requests httplib httpx aiohttp ftplib smtplib "
    "telnetlib webbrowser",
}
_POWER_OF_WORD = {word: power for power, words in _MODULES.items() for word in words.split()}
# These words are too common to count anywhere but in their place.
_FUNCTIONS = {
    "run any code": _any_of(
        r"(.*\.)?builtins\.(eval|exec|execfile|compile|__import__|apply|breakpoint|globals|input)(\..*)?",
        r"(code|codeop|profile|trace|doctest|asyncio|multiprocessing|venv)\..*",
        r"types\.(CodeType|FunctionType|LambdaType)|_?operator\.(attrgetter|methodcaller)",
        r"torch\.(serialization\.|jit\.)?load|torch\.hub\..*|torch\.utils\.(cpp_extension|collect_env)\..*",
        r"numpy\.(load|testing\..*|f2py\..*)|joblib\.(\w+\.)?load|pandas\.(\w+\.)*read_pickle",
    ),
    "run programs or change files": _any_of(
        r"(.*\.)?builtins\.(open|file)(\..*)?|_?io\.(open|FileIO)|codecs\.open|platform\.popen",
        r"pathlib\.(\w+\.)+(write_text|write_bytes|unlink|open|rename|replace|chmod)",
        r"torch\.(serialization\.)?save|numpy\.(save\w*|memmap)",
    ),
    "use the network": _any_of(r"http\..*"),
}


def pickle_findings(model: Model) -> Iterator[Finding]:
    for name, shard in model.pickled_names:
        if _HARMLESS.fullmatch(name):
            continue
        severity: Severity
        if power := _power_of(name):
            severity = "error"
            cause = f"can {power} when a framework loads this pickle"
        else:
            severity = "warning"
            cause = "is imported when a framework loads this pickle, and mltool does not know it"
        message = cause
        if shard:
            message += f"; it is in {shard}"
        yield Finding(model.path, "unsafe-pickle", severity, name, message, cause)


def _power_of(name: str) -> str | None:
    for word in name.split("."):
        if word in _POWER_OF_WORD:
            return _POWER_OF_WORD[word]
    for power, functions in _FUNCTIONS.items():
        if functions.fullmatch(name):
            return power
    return None
