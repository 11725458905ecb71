from pathlib import Path

from scripts.reference import pages

for path, text in pages().items():
    (Path(__file__).parents[2] / path).write_text(text, encoding="utf-8", newline="\n")
    print(f"Wrote {path}")
