"""A wheel, and an install from git, run the demo outside the checkout with no extras and no network."""

import os
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

ROOT = Path(__file__).parents[1]
OFFLINE = """
import runpy, sys

def refuse_network(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo"), "the demo must work offline"

sys.addaudithook(refuse_network)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def link_dependencies(site):
    """Give `site` what an install with no extras would bring, from the packages that are already here."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    needed, pending = set(), [Requirement(text) for text in project["dependencies"]]
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        for extra in {"", *requirement.extras} - {extra for known, extra in needed if known == name}:
            needed.add((name, extra))
            further = map(Requirement, metadata.requires(name) or ())
            pending += [one for one in further if not one.marker or one.marker.evaluate({"extra": extra})]
    for package in map(metadata.distribution, {name for name, _ in needed}):
        for top in {line.split(",")[0].split("/")[0] for line in package.read_text("RECORD").splitlines()}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def pip(*arguments):
    run(sys.executable, "-m", "pip", *arguments, "--no-deps", "--disable-pip-version-check")


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_from_an_install(tmp_path, origin):
    if origin == "wheel":
        pip("wheel", ROOT, "--wheel-dir", tmp_path)
        (source,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        source = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is no git checkout")
    site = tmp_path / "site"
    pip("install", source, "--target", site, "--no-compile")
    weights = [{file.name for file in (top / "gsnr" / "weights").glob("*")} for top in (site, ROOT / "src")]
    assert weights[0] == weights[1]

    link_dependencies(site)
    assert not any((site / name).exists() for name in ("deepinv", "diffusers", "rawpy", "distributed"))
    # With -S, Python sees neither this environment's packages nor the checkout.
    demo = sys.executable, "-S", "-c", OFFLINE, site / "bin" / "gsnr", "demo"
    scores = run(*demo, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}).splitlines()
    gains = [float(line.split()[-2]) - float(line.split()[-5]) for line in scores if line.endswith("dB")]
    assert len(gains) == 4
    assert min(gains) > 2
    with Image.open(tmp_path / "gsnr-demo.png") as figure:
        assert figure.width > 1000
