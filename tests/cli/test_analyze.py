import json
import re
from pathlib import Path

import numpy as np
from photos import photo
from PIL import Image

QUICK = "--denoiser tv --model none --graph 4nn"


def save(name, side=(33, 41), grey=True):
    pixels = np.rint(255 * photo(side=side, grey=grey)).astype(np.uint8)
    Image.fromarray(pixels if grey else np.moveaxis(pixels, 0, -1)).save(name)


def test_a_folder_gives_one_page_and_its_numbers(command):
    Path("in").mkdir()
    name = "<img src=x onerror=alert(1)> é & {{7}}.png"
    save(f"in/{name}")
    save("in/tall.png", (50, 30))
    out = command(f"analyze in --scale 4 -o report.html {QUICK}")
    page, numbers = Path("report.html").read_text("utf-8"), json.loads(Path("report.json").read_text())
    assert numbers["instrument"]["shape"] == [1, 32, 28]
    assert numbers["studied"]["pictures"] == [name, "tall.png"]
    assert "cannot see 94%" in out
    assert page.index("cannot see 94%") < page.index("<img")
    assert "&lt;img src=x onerror=alert(1)&gt; é &amp; {{7}}.png" in page
    assert page.count("image/svg+xml") == 8
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))


def test_without_pictures_it_needs_a_size(command):
    command.refuses("analyze --bayer RGGB -o report.html", "--shape")
    assert "no pictures were given" in command(f"analyze --bayer RGGB --shape 16x24 -o report.html {QUICK}")
    assert json.loads(Path("report.json").read_text())["instrument"]["shape"] == [3, 16, 24]


def test_mistakes_leave_no_file_and_replace_none(command):
    Path("in").mkdir()
    save("in/grey.png")
    save("in/colour.png", grey=False)
    Path("old.json").write_text("mine")
    command.refuses("analyze in --scale 2 -o old.html", "old.json", "--overwrite")
    command.refuses("analyze in --scale 2 -o report.json", "report.html")
    command.refuses("analyze in --scale 2 -o report.html", "channels")
    command.refuses("analyze in/grey.png -o report.html", "--scale")
    command.refuses("analyze in/grey.png --scale 2 --graph 5nn -o report.html", "4nn")
