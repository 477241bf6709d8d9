"""Parsing of delimited text, as written by hand, by spreadsheets and by other programs."""

import io

import numpy as np
import pytest
from ssmamp_widgets import files

EXPECTED_TABLE = [[0.5, -1.25], [2.0, 0.003], [-4.5, 1234.5]]
PLAIN_CSV = "0.5,-1.25\n2,0.003\n-4.5,1234.5\n"
DECIMAL_COMMA_CSV = PLAIN_CSV.replace(",", ";").replace(".", ",")

DIALECTS = {
    "plain": PLAIN_CSV,
    "windows line endings": PLAIN_CSV.replace("\n", "\r\n"),
    "old mac line endings": PLAIN_CSV.replace("\n", "\r"),
    "tabs": PLAIN_CSV.replace(",", "\t"),
    "aligned with spaces": "  0.5   -1.25\n  2      3e-3\n -4.5 1234.5",
    "decimal commas": DECIMAL_COMMA_CSV,
    "excel's separator line": "sep=;\n" + DECIMAL_COMMA_CSV,
    "quoted decimal commas": '"0,5","-1,25"\n"2","0,003"\n"-4,5","1234,5"\n',
    "title and header": "Run 3 of 2024\n\nleft,right\n" + PLAIN_CSV,
    "units under the header": "left,right\n-,mV\n" + PLAIN_CSV,
    "header that looks imaginary": "i,j\n" + PLAIN_CSV,
    "comments": "# 3 2\n" + PLAIN_CSV + "% end\n",
    "empty margins": ",,,\n" + "".join(f",{line},\n" for line in PLAIN_CSV.split()) + ",,,\n",
    "Fortran's exponents": "0.5D+00 -1.25d+00\n2 3D-3\n-4.5 1.2345D+03\n",
    "Octave's dense matrix": "# name: A\n# type: matrix\n# rows: 3\n# columns: 2\n" + PLAIN_CSV,
    "typographic minus": PLAIN_CSV.replace("-", "−"),
    "pandas": ",0,1\n0,0.5,-1.25\n1,2.0,0.003\n2,-4.5,1234.5\n",
    "pandas without index": "0,1\n0.5,-1.25\n2.0,0.003\n-4.5,1234.5\n",
    "R's write.csv": '"","V1","V2"\n"1",0.5,-1.25\n"2",2,0.003\n"3",-4.5,1234.5\n',
    "R's write.table": '"V1" "V2"\n"1" 0.5 -1.25\n"2" 2 0.003\n"3" -4.5 1234.5\n',
    "named rows": "sensor,a,b\nnorth,0.5,-1.25\neast,2,0.003\nsouth,-4.5,1234.5\n",
}


def read_table(data):
    return files.parse_file("table.csv", io.BytesIO(data)).select_array("A", None).check()


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (PLAIN_CSV, ()),
        ("Run 3\nRows,3,approx.\n\nleft,right\nV,mV\n" + PLAIN_CSV, ("left", "right")),
        ("Inputs,Inputs\nleft , right\n" + PLAIN_CSV, ("left", "right")),
        (",g,g\n,a,b\nid,,\nu,0.5,-1.25\nv,2,0.003\nw,-4.5,1234.5\n", ("a", "b")),
        ("# left,right\n" + PLAIN_CSV, ("left", "right")),
        ("% fat,age\n" + PLAIN_CSV, ("% fat", "age")),
        ("# Monday, noon\nleft,right\n" + PLAIN_CSV, ("left", "right")),
        ("true,Na\n" + PLAIN_CSV, ("true", "Na")),
        ("400nm,410nm\n" + PLAIN_CSV, ("400nm", "410nm")),
        (DIALECTS["R's write.table"], ("V1", "V2")),
        ("left arm right arm\n" + PLAIN_CSV.replace(",", " "), ()),
        ("well,a,b\n1_1,0.5,-1.25\n1_2,2,0.003\n2_1,-4.5,1234.5\n", ("a", "b")),
    ],
)
def test_names_are_found_among_titles_and_units(text, names):
    table = read_table(text.encode())
    assert (table.column_names, table.values.tolist()) == (names, EXPECTED_TABLE)


@pytest.mark.parametrize("text", DIALECTS.values(), ids=DIALECTS)
def test_dialects_parse_to_the_same_table(text):
    assert read_table(text.encode()).values.tolist() == EXPECTED_TABLE


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encoding_is_detected(encoding):
    assert read_table(f"µV,°C\n{PLAIN_CSV}".encode(encoding)).values.tolist() == EXPECTED_TABLE


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y\n0,5\n-1,25\n2\n0,003", [[0.5], [-1.25], [2], [0.003]]),
        ("True,0.5\nFALSE,1.5\ntrue,2", [[1, 0.5], [0, 1.5], [1, 2]]),
        ("0,1,2\n3,4,5", [[0, 1, 2], [3, 4, 5]]),
        ("1.0,0.5\n2,0.25\n3,0.75", [[1, 0.5], [2, 0.25], [3, 0.75]]),
        ("1+i\n-i\n2-3.5im", [[1 + 1j], [-1j], [2 - 3.5j]]),
        ("1-j,2\n3,4.5", [[1 - 1j, 2], [3, 4.5]]),
        ("0\n1.5\n2.5", [[0], [1.5], [2.5]]),
        ("1+2i,-3.5i\n4,5e-1 - 6i", [[1 + 2j, -3.5j], [4, 0.5 - 6j]]),
        (" (1.0e+00+2.0e+00j)  (0.0e+00-3.5e+00j)", [[1 + 2j, -3.5j]]),
    ],
)
def test_single_columns_integers_and_complex_numbers_are_parsed(text, expected):
    np.testing.assert_array_equal(read_table(text.encode()).values, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.5,2\n3\n4,5.5\n6,7.5", "line 2 has 1 cells"),
        ("1.5,2,3\n4,,6\n7,8,9", "line 2, column 2: the cell is empty"),
        ("a,b\nn/a,2\n3.5,4\n5.5,6", "line 2, column 'a': 'n/a' is not a number"),
        ("y\n#DIV/0!\n1.5\n2.5", "line 2, column 'y': '#DIV/0!'"),
        ("1.5\n(2.5)\n3.5", r"'\(2.5\)' is not a number"),
        ('"1,234.5",2\n3.5,4', "'1,234.5' is not a number"),
        ("1,234\t5\n6\t7,890", "'1,234' has a comma that could mark decimals or thousands"),
        ("1.234;0,5\n2;3", "decimals or thousands"),
        (
            "1,5\n2,25\n3,5",
            "a decimal comma, or two integers. Save the file with decimal points, as",
        ),
        ("id,y\na,1.5\nb,2.5\nc,3.5\nd,?", r"line 5, column 'y': '\?' is not a number"),
        ("id,y\na,\nb,2.5\nc,3.5\nd,1", "line 2, column 'y': the cell is empty"),
        ("a,b\n1.5,EUR 2.50\n2.5,EUR 3.10", "line 2, column 'b': 'EUR 2.50' is not a number"),
        ("a,b,c\n1.5,NA,2\n2.5,NA,3", "column 'b' contains no numbers"),
        (",a\nF,1.5\nM,2\nF,3\nM,0", "column 1 contains repeated text"),
        ("a,,c\n1.5,5%,2\n2.5,7%,3", "line 2, column 2: '5%' is not a number"),
        ('a,note\n1.5,x\n2.5,y\n3.5,"z\n4.5,w', "line 4 has a quote that is never closed"),
        ("a,b\noops,5\n1.5,2.5\n3.5,4.5", "line 2, column 'a': 'oops'"),
        ("a,b\n1.5,2.5\n1,234.5,3\n3.5,4.5\n5.5,6.5", "line 3 has 3 cells"),
        ("1.5,2\n3.5,nan\n4.5,1", "line 2, column 2: 'nan' is not a number"),
        ("sample,y\n1,0.5\n2,0.7\n3,0.1", "row numbers"),
        ("0,0.5\n1,0.7\n2,0.1", "row numbers.*index=False"),
        ("".join(f"{row},0.5\n" for row in (12, 3, 0, 7, 15, 4, 9, 1)), "row numbers"),
        ("# name: A\n# type: sparse matrix\n# nnz: 2\n1 1 0.5\n5 2 1.5", "Octave.*save -v7"),
        ("# name: A\r\n# type: matrix\r\n1 2\r\n# name: B\r\n# type: matrix\r\n3 4", "Octave"),
        ("PK\3\4\24\0\6\0\n1.5", "not text"),
        ("a,b,c\n1.5,2,\n3.5,4,", "column 'c' contains no numbers"),
        ("a,b\nc,d", "no row of numbers"),
        ("\n,,\n", "no row of numbers"),
    ],
)
def test_invalid_or_ambiguous_table_error_states_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        read_table(text.encode())
