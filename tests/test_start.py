"""What a plain restoration loads."""

import subprocess
import sys


def test_a_restoration_loads_no_slow_library_that_it_does_not_use():
    script = (
        "import sys, numpy, gsnr\n"
        "gsnr.restore(numpy.random.default_rng(0).random((16, 16)))\n"
        "print(*{'sympy', 'torch._dynamo', 'matplotlib', 'scipy.ndimage'} & sys.modules.keys())"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8", check=True)
    assert done.stdout.split() == []
