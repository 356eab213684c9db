"""An mdBook preprocessor that brings the files outside `docs/` into the book, under `repository/`.

The pages link to such files by relative paths, as a git host needs, but a book holds only what is in its own folder.
"""

import json
import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Item = dict[str, Any]

ROOT = Path(__file__).parents[1]
# The path of a relative link, up to its anchor.
LINK = re.compile(r"(?<=\]\()[^():#\s]+(?=[#)])")


def chapters(items: list[Item]) -> Iterator[Item]:
    for item in items:
        if "Chapter" in item:
            yield item["Chapter"]
            yield from chapters(item["Chapter"]["sub_items"])


def in_book(file: str) -> str:
    """Where the book has a file of the repository."""
    if file.startswith("docs/"):
        return file.removeprefix("docs/")
    return f"repository/{file.removesuffix('.md')}.md"


def relocate(chapter: Item) -> set[str]:
    """Gives a chapter and its links their places in the book, and returns the files that it links to."""
    file = posixpath.normpath(f"docs/{chapter['path']}")
    linked = set()

    def follow(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(file), link[0]))
        linked.add(target)
        return posixpath.relpath(in_book(target), posixpath.dirname(in_book(file)) or ".")

    chapter.update(path=in_book(file), source_path=in_book(file), content=LINK.sub(follow, chapter["content"]))
    return linked


def new_chapter(name: str, path: str | None, content: str, number: list[int], sub_items: list[Item]) -> Item:
    """Numbers are not shown, but their length is a chapter's depth in the table of contents."""
    chapter = {"name": name, "path": path, "source_path": path, "content": content}
    return {"Chapter": {**chapter, "number": number, "sub_items": sub_items, "parent_names": []}}


def listing(file: str) -> Item:
    source = ROOT / file
    language = {".rs": "rust", ".py": "python"}.get(source.suffix, "text")
    content = f"# `{file}`\n\n````{language}\n{source.read_text('utf-8')}````\n"
    return new_chapter(file.removeprefix("crates/"), in_book(file), content, [0, 0], [])


def main() -> None:
    _context, book = json.load(sys.stdin.buffer)
    pages = [chapter for chapter in chapters(book["items"]) if chapter["path"]]
    linked = set().union(*map(relocate, pages))
    sources = sorted(file for file in linked if not file.startswith("docs/") and not file.endswith(".md"))
    book["items"].append(new_chapter("Source files", None, "", [0], [listing(file) for file in sources]))
    json.dump(book, sys.stdout)


# mdBook first asks whether a renderer is supported, and takes success for yes.
if __name__ == "__main__" and sys.argv[1:2] != ["supports"]:
    main()
