"""Tables as pandas and openpyxl write them, from the files to the problem and its entries."""

import csv
import io
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.stats
from ssmamp_widgets import files

import ssmamp_core as ssm

rng = np.random.default_rng(3)
PREDICTORS = pd.DataFrame(
    {
        "treated": rng.random(41) < 0.5,
        "dose, µg": rng.normal(size=41).round(6),
        "income\n(EUR)": rng.normal(4e4, 1e4, size=41).round(2),
    }
)
NAMES = "treated", "dose, µg", "income (EUR)"
A = PREDICTORS.to_numpy(float)
Y = (A @ [2, 0, 1e-4] + 5 + 0.01 * rng.normal(size=41)).round(6)
TABLE = PREDICTORS.assign(price=Y)
SAMPLE_IDS = [f"S{row}" for row in range(41)]


def parse_csv(table, name="table.csv", **options):
    text = table if isinstance(table, str) else table.to_csv(**{"index": False} | options)
    return files.parse_file(name, io.BytesIO(text.encode()))


def pair_files(a_file, y_file=None, y_name=None):
    y = (y_file or a_file).select_array("y", y_name)
    return files.Problem.from_arrays(a_file.select_array("A", None), y)


def assert_is_sample_problem(problem):
    np.testing.assert_array_equal(problem.A, A)
    np.testing.assert_array_equal(problem.y, Y)
    assert problem.entry_names == NAMES


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.xlsx"])
def test_one_file_table_is_split_at_the_named_column(name, index, tmp_path):
    table = TABLE.iloc[:, [0, 3, 1, 2]]
    (table.to_excel if name.endswith("xlsx") else table.to_csv)(tmp_path / name, index=index)
    assert_is_sample_problem(pair_files(files.read_file(tmp_path / name), y_name="price"))


def test_workbook_sheets_are_variables_and_error_cells_are_located(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as writer:
        pd.DataFrame(["Measured by the lab"]).to_excel(writer, index=False, header=False)
        TABLE.to_excel(writer, sheet_name="run", index=False, startrow=2, startcol=1)
    assert_is_sample_problem(pair_files(files.read_file(path), y_name="PRICE"))
    workbook = openpyxl.load_workbook(path)
    workbook.copy_worksheet(workbook["run"])["C7"] = "#DIV/0!"
    workbook.save(path)
    file = files.read_file(path)
    with pytest.raises(ValueError, match="2 columns named 'price'"):
        file.select_array("y", "price")
    assert file.select_array("y", "run Copy.price").check().values[:, 0].tolist() == Y.tolist()
    with pytest.raises(ValueError, match="line 7, column 'dose, µg': '#DIV/0!' is not a number"):
        file.select_array("A", "run Copy").check()


@pytest.mark.parametrize("save_count", [2, 3])
def test_index_columns_of_repeated_saves_are_skipped_and_reported(save_count):
    table = TABLE.set_axis(rng.permutation(900)[:41])
    for _ in range(save_count - 1):
        table = pd.read_csv(io.StringIO(table.to_csv()))
    problem = pair_files(parse_csv(table, index=True), y_name="price")
    assert_is_sample_problem(problem)
    assert problem.a_input.describe().count("(row numbers)") == save_count


def test_reset_index_is_skipped_but_another_name_is_refused():
    assert_is_sample_problem(pair_files(parse_csv(TABLE.reset_index(), index=True), None, "price"))
    with pytest.raises(ValueError, match="column 'trial' looks like row numbers"):
        pair_files(parse_csv(TABLE.reset_index(names="trial"), index=True), None, "price")


@pytest.mark.parametrize("position", [0, 2])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (rng.choice(["F", "M"], 41), "column 'extra' contains repeated text"),
        ([f"{row + 0.5} %" for row in range(41)], "column 'extra': '0.5 %' is not a number"),
        ([f"1.5 to {row}" for row in range(40)] + ["7"], "line 43, .* a number among text"),
        ([f"${1000 * row:,}" for row in range(41)], r"column 'extra': '\$0' is not a number"),
    ],
)
def test_text_that_could_be_a_variable_is_refused_by_name(position, cells, message):
    table = TABLE.copy()
    table.insert(position, "extra", cells)
    with pytest.raises(ValueError, match=message):
        pair_files(parse_csv(table), y_name="price")
    assert_is_sample_problem(pair_files(parse_csv(PREDICTORS), parse_csv(table), "price"))


def test_unique_text_is_skipped_and_reported():
    table = TABLE.assign(date=pd.date_range("2024-01-30", periods=41)).set_axis(SAMPLE_IDS)
    problem = pair_files(parse_csv(table, index=True), y_name="price")
    assert_is_sample_problem(problem)
    assert "skipped column 'date' (row labels)" in problem.a_input.describe()


def test_response_left_in_the_matrix_is_not_fitted_by_itself():
    with pytest.raises(ValueError, match="y equals the column 'price'"):
        pair_files(parse_csv(TABLE), parse_csv(TABLE[["price"]], header=False))
    with pytest.raises(ValueError, match=r"--y-variable: 'treated', .* 'price'"):
        pair_files(parse_csv(TABLE))
    unnamed = pair_files(parse_csv(TABLE, header=False), parse_csv(TABLE[["price"]]))
    assert "y equals column 4 of A" in unnamed.describe()


def test_tables_in_different_row_orders_are_refused():
    table = TABLE.set_axis(SAMPLE_IDS)
    a_file = parse_csv(table.iloc[:, :3], index=True)
    with pytest.raises(ValueError, match=r"row 1 is 'S0' in .* but 'S40'"):
        pair_files(a_file, parse_csv(table[["price"]][::-1], index=True))


@pytest.mark.parametrize("label", ["Total", ""])
def test_row_of_totals_is_refused(label):
    table = TABLE.astype(float).set_axis(SAMPLE_IDS)
    table.loc[label] = table.sum()
    with pytest.raises(ValueError, match="line 44 looks like a total"):
        parse_csv(table, index=bool(label))


NUMERIC_HEADERS = {
    "wavelengths": (np.arange(400, 450, 10), rng.random((23, 5))),
    "wavenumbers within the range of counts": (
        np.linspace(900.5, 700.5, 11),
        rng.integers(0, 4000, (23, 11)),
    ),
    "unordered gene numbers": ([7157, 672, 1956], rng.poisson(9, (23, 3))),
    "default labels over genotypes": (range(4), rng.integers(0, 3, (23, 4))),
}


@pytest.mark.parametrize(("labels", "values"), NUMERIC_HEADERS.values(), ids=NUMERIC_HEADERS)
def test_numeric_header_is_never_a_measurement(labels, values):
    table, y = pd.DataFrame(values, columns=labels), pd.Series(values.sum(axis=1))
    with pytest.raises(ValueError, match="could be headers or a measurement"):
        pair_files(parse_csv(table), parse_csv(y))
    for problem in (
        pair_files(parse_csv(table), parse_csv(y.rename("y"))),
        pair_files(parse_csv(table, index=True), parse_csv(y)),
        pair_files(parse_csv(table.assign(protein=y)), y_name="protein"),
    ):
        np.testing.assert_array_equal(problem.A, values)
        np.testing.assert_array_equal(problem.y, y)
        assert problem.entry_names == tuple(map(str, labels))


def test_regular_first_row_is_data_where_y_confirms_it():
    blur = np.exp(-(np.subtract.outer(range(12), range(12)) ** 2) / 20)
    y_file = parse_csv(pd.Series(blur.sum(axis=1)), header=False)
    problem = pair_files(parse_csv(pd.DataFrame(blur), header=False), y_file)
    np.testing.assert_array_equal(problem.A, blur)


@pytest.mark.parametrize("empty_cell", ["", '""'])
def test_empty_cell_in_one_column_is_located(empty_cell):
    lines = ["price", *map(str, Y)]
    lines[17] = empty_cell
    with pytest.raises(ValueError, match=r"Line 18 of y\.csv is empty"):
        pair_files(parse_csv(PREDICTORS), parse_csv("\n".join(lines), "y.csv"))


@pytest.fixture(scope="module")
def solved_table():
    problem = pair_files(parse_csv(TABLE), y_name="price")
    return problem, ssm.solve(problem.A, problem.y, intercept=True)


def test_entries_agree_with_least_squares_on_the_true_support(solved_table):
    entries = pd.read_csv(io.BytesIO(files.encode_entries(*solved_table)), index_col="name")
    assert entries.index.tolist() == ["(intercept)", *NAMES]
    assert (entries.nonzero_probability > 0.5).tolist() == [False, True, False, True]
    design = np.column_stack([A[:, [0, 2]], np.ones(41)])
    estimate, (residual_sum,), *_ = np.linalg.lstsq(design, Y)
    errors = np.sqrt(residual_sum / 38 * np.diag(np.linalg.inv(design.T @ design)))
    fitted = entries.iloc[[1, 3, 0]]
    for column, limit in zip(
        ["lower_95", "upper_95"], scipy.stats.norm.interval(0.95), strict=True
    ):
        np.testing.assert_allclose((fitted[column] - estimate) / errors, limit, atol=0.4)


def test_names_stay_text_in_a_spreadsheet(solved_table):
    problem, solution = solved_table
    for names, expected in [
        (("=1+1", "@a", "-b"), ["'=1+1", "'@a", "'-b"]),
        (("a;=b", "007", "1-2"), ["a;'=b", "'007", "'1-2"]),
        (("632.8", 'a-"b"', "0"), ["632.8", 'a-"b"', "0"]),
    ]:
        renamed = replace(problem, a_input=replace(problem.a_input, column_names=names))
        text = files.encode_entries(renamed, solution).decode("utf-8-sig")
        assert [row[0] for row in csv.reader(io.StringIO(text))][2:] == expected


def test_long_listing_keeps_the_clearest_entries_whatever_their_units(solved_table):
    solution = replace(
        solved_table[1],
        x=np.array([9e3, 1e-9j, 0, 5]),
        variance=np.array([1e7, 2e-22, 1, 1e-2]),
        nonzero_probability=np.array([0.9, 1, 0.1, 1]),
    )
    listing = files.list_entries(solution, (), 2)
    assert [row[0] for row in listing.rows] == ["(intercept)", "2", "4"]
    assert listing.rows[1][1:4] == ["0+1e-09i", "-1.96e-11+9.804e-10i", "1.96e-11+1.0196e-09i"]
    assert listing.caption.startswith("3 of 4 entries")
