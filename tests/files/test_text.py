import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from gsnr.errors import InputError
from gsnr.files import read_array

TABLE = [[0.5, -2, 0.001], [4, 0.25, 6]]


def read(folder, text):
    (folder / "a.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_array(folder / "a.csv")


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-2,1e-3\n4,0.25,6",
        "\ufeff0.5, -2, 1e-3\r\n\r\n4, .25, 6\r\n,,\r\n",
        "0.5,−2,1e-3,\r4,0.25,6,\r",
        "0,5;-2;0,001\n4;0,25;6\n",
        "0,5\t-2\t1,0E-03\n4\t0,25\t6\n",
        "  0,5   -2  0,001\n    4  0,25  6\n",
        '"0,5",-2,"0,001"\n4,"0,25",6\n',
        "0.5, -2, 1e-3;\n4, 0.25, 6;\n",
        "# 1 2 3\n0.5 -2 1e-3\n% note\n4 0.25 6\n",
        "PSF of 2 x 3, measured 2024\n\na;b;c\n0.5;-2;1e-3\n4;0.25;6\n",
        "PSF,,\n0.5,-2,1e-3\n4,0.25,6\n",
        ",0.5,-2,1e-3\n,4,0.25,6\n",
        ",0,1,2\n0,0.5,-2,1e-3\n1,4,0.25,6\n",
        "\t0\t1\t2\n0\t0.5\t-2\t1e-3\n1\t4\t0.25\t6\n",
        '"","V1","V2","V3"\n"1",0.5,-2,1e-3\n"2",4,0.25,6\n',
    ],
)
def test_spellings_of_one_table(tmp_path, text):
    assert_array_equal(read(tmp_path, text), TABLE, strict=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2,3\n4,5,6", [[1, 2, 3], [4, 5, 6]]),
        ("0,1,0\n1,1,1", [[0, 1, 0], [1, 1, 1]]),
        ("0.25,0.5,0.25", [[0.25, 0.5, 0.25]]),
        ("y\n0\n0.5\n0", [[0], [0.5], [0]]),
        ("TRUE,FALSE\nFALSE,TRUE", [[1, 0], [0, 1]]),
        ("nan,nan\n0.5,inf", [[np.nan, np.nan], [0.5, np.inf]]),
        ("1+2i,3-1i\n(0+1j),2", [[1 + 2j, 3 - 1j], [1j, 2]]),
    ],
)
def test_data_is_not_taken_for_labels(tmp_path, text, expected):
    assert_array_equal(read(tmp_path, text), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,1,2\n0.5,0.1,0.2\n0.5,0.1,0.2", "line 1 could be column numbers"),
        ("0\n0.5\n0.1", "line 1 could be column numbers"),
        ("0,0.5,0.1\n1,0.5,0.1", "could be row numbers"),
        ("0,25\n0,5\n0,25", "decimal marks or separators"),
        ("0,05,0,9,0,05", "decimal marks or separators"),
        ("1,024;512\n3;4", "thousands"),
        ("1.024;512\n3;4", "thousands"),
        ("0,5;0.5\n3;4", "one decimal mark"),
        ("0.5,O.1,0.2\n0.5,0.1,0.2", "line 1: 'O.1' is not a number"),
        ("NA,NA,NA\n0.5,0.1,0.2", "line 1: 'NA'"),
        ("0.5\n#DIV/0!\n0.2", "line 2: '#DIV/0!'"),
        ("0.5,0.1,0.2\n0.5,,0.2", "line 2: an empty cell"),
        ("0.5,0.1\n0.5,0.1,0.2", "line 1 has 2 values and line 2 has 3"),
        ("0.5,0.1\nTotal,0.6", "line 2: 'Total'"),
        ("0.5,(3)\n0.5,0.1", r"line 1: '\(3\)'"),
        ("y\nabout 0.5\n0.1", "line 2: 'about 0.5'"),
        ('y\n""\n0.1', "line 2 holds an empty cell"),
        ("a,b\n", "no numbers"),
        ("\n", "no numbers"),
        ("0.5,0.1".encode("utf-16"), "UTF-8"),
    ],
)
def test_doubtful_text_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    table=arrays(float, st.tuples(st.integers(1, 4), st.integers(2, 4)), elements=st.floats(-1e9, 1e9)),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
    title=st.sampled_from(["", "Kernel\n", "# sigma 1.6\n\n"]),
)
def test_any_table_in_any_dialect(tmp_path_factory, table, marks, title):
    lines = (marks[0].join(f"{value:.17e}".replace(".", marks[1]) for value in row) for row in table)
    assert_array_equal(read(tmp_path_factory.mktemp("text"), title + "\n".join(lines)), table)
