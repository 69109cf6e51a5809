"""Writes the code blocks of Markdown pages as sources: extract.py FOLDER PAGE...

A block that starts with the comment `// NAME.cpp` is that file. A page's other blocks of one
language follow each other in one function, each in a scope inside the last one's.
"""

import re
import sys
from pathlib import Path

BLOCK = re.compile(r"^```(cpp|c|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
INCLUDE = re.compile(r"^#include.*", re.MULTILINE)


def blocks_of(page):
    text = page.read_text()
    for found in BLOCK.finditer(text):
        yield found[1], text.count("\n", 0, found.start(2)) + 1, found[2]


def sources_of(pages):
    files = {"pages.cpp": '#include "context.hpp"\n', "pages.c": '#include "context.h"\n'}
    files["pages.py"] = ""
    for page in pages:
        bodies = {"cpp": [], "c": []}
        for language, line, code in blocks_of(page):
            place = f'#line {line} "{page}"\n'
            if language == "python":
                files["pages.py"] += code
            elif whole := re.match(r"// (\w+\.cpp)", code):
                files[whole[1]] = place + code
            else:
                files[f"pages.{language}"] += "".join(f"{x}\n" for x in INCLUDE.findall(code))
                bodies[language].append("{\n" + place + INCLUDE.sub("", code))
        name = re.sub(r"\W", "_", page.stem)
        for language, blocks in bodies.items():
            if blocks:
                body = "".join(blocks) + "}" * len(blocks)
                files[f"pages.{language}"] += f"void page_{name}(void) {body}\n"
    return files


if __name__ == "__main__":
    for file, source in sources_of(map(Path, sys.argv[2:])).items():
        Path(sys.argv[1], file).write_text(source)
