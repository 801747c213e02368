"""Draw the README's picture from real output: python -m docs.make_picture"""

import contextlib
import io
import shlex

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from tests.commands import EXAMPLES, ROOT, on_terminal

COMMANDS = ("diff-const net.safetensors net_int8.onnx --allow-converted", "match 'Add(MatMul, Const)' net.onnx")
# rich's own template loads a font from the network.
TEMPLATE = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg" xml:space="preserve">
<style>.{unique_id}-matrix {{ font: {char_height}px "DejaVu Sans Mono", Menlo, Consolas, monospace }} {styles}</style>
<defs>{lines}</defs>{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""

if __name__ == "__main__":
    console = Console(record=True, width=80, file=io.StringIO())
    with contextlib.chdir(EXAMPLES):
        for command in COMMANDS:
            console.print(Text(f"$ mltool {command}", "bold"))
            console.print(Text.from_ansi(on_terminal(*shlex.split(command), styled=True).out))
    picture = console.export_svg(title="", theme=MONOKAI, code_format=TEMPLATE, unique_id="mltool")
    (ROOT / "docs/picture.svg").write_text(picture, encoding="utf-8")
