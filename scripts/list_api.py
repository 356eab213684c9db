"""Lists what einloom promises to keep, a line for each item, so that a change to it shows as a change to a file.

    python scripts/list_api.py rust target/doc              > tests/api/rust.txt
    python scripts/list_api.py command target/debug/einloom > tests/api/command.txt
    python scripts/list_api.py python                       > tests/api/python.txt

`rust` reads the pages of `cargo doc --no-deps --all-features`, since only those spell out re-exported items.
"""

import argparse
import html
import importlib
import inspect
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

CRATES = ("einloom", "einloom_models", "einloom_onnx")
# Their members are listed under another path, or are another crate's.
ELSEWHERE = ("prelude::", "f16", "bf16")
# Other auto traits come and go with Rust's version.
AUTO_TRAITS = re.compile(r"impl(<.*?>)? (Send|Sync) for ")
# What an `impl` of a trait holds follows from the trait, but for its types.
HEADER = re.compile(r'<section id="[^"]*" class="([^"]*)">(?:(?!</section>).)*?class="code-header">(.*?)</h[34]>', re.S)


def plain(markup: str) -> str:
    """The text of some code, on one line."""
    markup = re.sub(r'<summary.*?</summary>|<a href="#" class="tooltip".*?</a>', "", markup, flags=re.S)
    text = html.unescape(re.sub(r"<[^>]*>", "", re.sub("</?div", " <div", markup)))
    text = " ".join(re.sub(r"^\s*// .*$", "", text, flags=re.M).split())
    return re.sub(r",? ([)>])(?=[ ,;]|$)", r"\1", text.replace("( ", "(")).replace(" ,", ",").rstrip(",")


def declarations(page: str) -> Iterator[str]:
    """An item's own declaration, then its methods and the traits that it implements."""
    page = page[page.index("<main>") :].partition('id="blanket-implementations"')[0]
    page, _, automatic = page.partition('id="synthetic-implementations"')
    page = re.sub(r'<h2 id="deref-methods.*?(?=<h2 id="trait-implementations")', "", page, flags=re.S)
    yield from map(plain, re.findall(r'<pre class="rust item-decl">(.*?)</pre>', page, re.S))
    is_trait = 'id="implementors"' in page
    for kind, header in HEADER.findall(page):
        is_inherent = kind in ("method", "associatedconstant") and not is_trait
        if is_inherent or (kind == "impl" and " for " in plain(header)):
            yield plain(header)
    yield from filter(AUTO_TRAITS.match, (plain(header) for _, header in HEADER.findall(automatic)))


def rust(pages: Path) -> Iterator[str]:
    for crate in CRATES:
        index = (pages / crate / "all.html").read_text("utf-8")
        for link, name in re.findall(r'<li><a href="([^"#]*\.html)">([^<]*)</a>', index):
            lines = list(declarations((pages / crate / link).read_text("utf-8")))
            yield from (f"{crate}::{name}  {line}" for line in (lines[:1] if name.startswith(ELSEWHERE) else lines))
        for module in (pages / crate).rglob("index.html"):
            path = "::".join(module.parent.relative_to(pages).parts)
            reexports = re.findall(r"<code>(pub use .*?)</code>", module.read_text("utf-8"))
            yield from (f"{path}  {plain(line)}" for line in reexports)


def command(binary: Path, *names: str) -> Iterator[str]:
    text = subprocess.run([binary, *names, "-h"], check=True, capture_output=True, text=True).stdout
    commands, path = re.search(r"^Commands:\n((?:  .*\n)*)", text, re.M), " ".join(["einloom", *names])
    yield path
    for flag, rest in re.findall(r"^ {2,6}((?:-\w, )?--[\w-]+(?: \S*<\S+)?|[<\[]\S+)(.*)", text, re.M):
        yield " ".join([path, flag, *re.findall(r"\[possible values: .*?\]", rest)])
    for name in re.findall(r"^  (\S+)", commands[1] if commands else "", re.M):
        if name != "help":
            yield from command(binary, *names, name)


def python(name: str, item: object) -> Iterator[str]:
    if inspect.isroutine(item):
        signature = inspect.signature(item)
        parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        yield f"{name}{inspect.Signature(parameters)}"
        return
    yield name
    if inspect.ismodule(item) or (inspect.isclass(item) and item.__module__.startswith("einloom")):
        # An array has its subscripts from a base class in Rust.
        subscripts = [key for key in ("__getitem__", "__setitem__") if name == "einloom.Array"]
        # And NumPy's methods from one in Python.
        methods = vars(item.__bases__[0]) if name == "einloom.Array" and inspect.isclass(item) else ()
        for key in [*getattr(item, "__all__", vars(item)), *subscripts, *methods]:
            member = getattr(item, key)
            is_operator = inspect.isclass(item) and key.endswith("__") and inspect.isfunction(member)
            is_operator |= key in subscripts
            is_foreign = inspect.ismodule(member) and not member.__name__.startswith(name)
            if is_operator or (not key.startswith("_") and not is_foreign):
                yield from python(f"{name}.{key}", member)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("surface", choices=["rust", "command", "python"])
    parser.add_argument("path", type=Path, nargs="?", help="the pages, or the binary")
    arguments = parser.parse_args()
    if arguments.surface == "python":
        for part in ("jax", "onnx", "torch"):
            importlib.import_module(f"einloom.{part}")
        lines = python("einloom", importlib.import_module("einloom"))
    else:
        lines = (rust if arguments.surface == "rust" else command)(arguments.path)
    print(*sorted(set(lines)), sep="\n")


if __name__ == "__main__":
    main()
