"""Round trips and error handling for each file format, written by an independent library."""

import gzip
import io
import re
import subprocess
import sys

import h5py
import hdf5storage
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from ssmamp_widgets import files

REAL = np.array([[1.5, 0, -2], [0, 4, 0.25]])
COMPLEX = REAL + 1j * REAL[::-1]
MATRIX_MARKET_TEMPLATE = (
    b"%%%%MatrixMarket matrix coordinate real general\n%% note\n2 2 2\n2 2 7\n%b\n"
)


def write_mat73(path, variables):
    hdf5storage.savemat(path, variables, format="7.3", store_python_metadata=False)


def write_sparse_mat73(path, A):
    """Write MATLAB's sparse layout directly, since hdf5storage does not support it."""
    write_mat73(path, {"note": "text"})
    A = scipy.sparse.csc_array(A)
    with h5py.File(path, "a") as file:
        group = file.create_group("S")
        group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(A.shape[0]))
        complex_dtype = [("real", "f8"), ("imag", "f8")]
        group["data"] = A.data.view(complex_dtype) if np.iscomplexobj(A) else A.data
        group["ir"], group["jc"] = A.indices.astype("u8"), A.indptr.astype("u8")


def write_gzipped(path, A):
    with gzip.open(path, "wb") as file:
        scipy.io.mmwrite(file, scipy.sparse.coo_array(A))


WRITERS = {
    "a.npy": np.save,
    "a.npz": lambda path, A: np.savez_compressed(path, phi=A, seed=3, note="text"),
    "sparse.npz": lambda path, A: scipy.sparse.save_npz(path, scipy.sparse.csr_array(A)),
    "v4.mat": lambda path, A: scipy.io.savemat(path, {"phi": A}, format="4"),
    "V7.MAT": lambda path, A: scipy.io.savemat(path, {"phi": A, "note": "text"}, appendmat=False),
    "sparse.mat": lambda path, A: scipy.io.savemat(path, {"S": scipy.sparse.csc_array(A)}),
    "struct.mat": lambda path, A: scipy.io.savemat(path, {"run": {"phi": A, "n": 3}}),
    "v73.mat": lambda path, A: write_mat73(path, {"phi": A, "note": "text", "no": np.ones((0, 3))}),
    "struct73.mat": lambda path, A: write_mat73(path, {"run": {"phi": A}, "cell": [1.0, "a"]}),
    "sparse73.mat": write_sparse_mat73,
    "a.mtx": scipy.io.mmwrite,
    "a.mtx.gz": write_gzipped,
    "a.txt": np.savetxt,
}


@pytest.mark.parametrize("A", [REAL, COMPLEX], ids=["real", "complex"])
@pytest.mark.parametrize("name", WRITERS)
def test_matrix_round_trips_through_each_format(tmp_path, name, A):
    WRITERS[name](str(tmp_path / name), A)
    loaded = files.read_file(tmp_path / name).select_array("A", None).values
    assert scipy.sparse.issparse(loaded) == ("sparse" in name or name.endswith(".gz"))
    np.testing.assert_array_equal(scipy.sparse.coo_array(loaded).toarray(), A)


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "a.txt"])
def test_truncated_file_error_names_the_file(tmp_path, name):
    WRITERS[name](str(tmp_path / name), np.random.default_rng(0).normal(size=(30, 40)))
    content = (tmp_path / name).read_bytes()
    with pytest.raises(ValueError, match=f"cannot read {name}"):
        files.parse_file(name, io.BytesIO(content[: len(content) // 2]))


def test_variable_selection_by_name_and_ambiguity_errors():
    def build_file(arrays):
        variables = {name: files.LabelledArray(array) for name, array in arrays.items()}
        return files.ArrayFile("f.mat", variables)

    array_file = build_file({"run.a": REAL, "Y": REAL[:, 0], "x": REAL[0]})
    assert array_file.select_array("A", None).values is REAL
    assert array_file.select_array("y", None).values.shape == (2,)
    assert array_file.select_array("y", "x").values.shape == (3,)
    with pytest.raises(ValueError, match=r"no array named 'b': run.a \(2 × 3\)"):
        array_file.select_array("y", "b")
    with pytest.raises(ValueError, match=r"several arrays: P \(2 × 3\), Q .* --a-variable"):
        build_file({"P": REAL, "Q": REAL}).select_array("A", None)


@pytest.mark.parametrize("save", [np.save, np.savez], ids=["npy", "npz"])
def test_object_arrays_are_not_unpickled(save):
    file = io.BytesIO()
    save(file, np.array([{"A": 1}], dtype=object))
    file.seek(0)
    with pytest.raises(ValueError, match="contains pickled Python objects"):
        files.parse_file("a.npy" if save is np.save else "a.npz", file)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.ods", b"PK", "unsupported extension; ssmamp reads .npy"),
        ("a.xlsx", b"PK", "is not an Excel workbook"),
        ("a.csv.gz", b"1.5,2", "is not the gzip of"),
        ("a.csv", b"", "is empty"),
        ("a.mat", b"# Created by Octave 9.2.0", "save -v7"),
        ("a.mtx", b"1,2\n3,4\n", "is not a Matrix Market file"),
        ("a.mat", b"1 2\n3 4\n", "save -v7"),
        ("a.mat", b"1.5 2.5\n" * 50, "save -v7"),
        ("a.npy", b"1.5,2.5\n" * 50, "corrupt, or is not a file written by numpy.save$"),
        (
            "a.mtx",
            MATRIX_MARKET_TEMPLATE % b"1 1 1,5",
            "line 5: '1 1 1,5' is not an entry of a real matrix",
        ),
        ("a.mtx", MATRIX_MARKET_TEMPLATE % b"1 1 1.5 2.5", "line 5"),
        ("a.mtx", MATRIX_MARKET_TEMPLATE.replace(b"real", b"integer") % b"1 1 1.5", "line 5"),
    ],
)
def test_invalid_file_error_states_the_cause(name, content, message):
    with pytest.raises(ValueError, match=message):
        files.parse_file(name, io.BytesIO(content))


@pytest.mark.parametrize("name", ["a.mtx", "a.txt"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("entry", [b"1 1 1.5D+02", b"+1 1 +1.5e+2"])
def test_matrix_market_accepts_byte_order_marks_signs_and_fortran_exponents(name, encoding, entry):
    content = (MATRIX_MARKET_TEMPLATE % entry).decode().encode(encoding)
    A = files.parse_file(name, io.BytesIO(content)).select_array("A", None).values
    assert A.toarray().tolist() == [[150, 0], [0, 7]]


def write_corrupt_npz(path):
    np.savez(path, y=np.array([{"gain": 2}], dtype=object), phi=REAL)


def write_corrupt_mat(path):
    scipy.io.savemat(path, {"y": REAL[:, 0], "phi": REAL})
    content = bytearray(path.read_bytes())
    content[144] = 99  # The class of the first variable.
    path.write_bytes(content)


def write_corrupt_mat73(path):
    write_mat73(str(path), {"phi": REAL})
    with h5py.File(path, "a") as file:
        file.create_group("y").attrs["MATLAB_class"] = np.bytes_("double")


@pytest.mark.parametrize(
    ("name", "write"),
    [("a.npz", write_corrupt_npz), ("a.mat", write_corrupt_mat), ("a.mat", write_corrupt_mat73)],
)
def test_corrupt_variable_is_isolated_and_not_substituted(tmp_path, name, write):
    write(tmp_path / name)
    file = files.read_file(tmp_path / name)
    np.testing.assert_array_equal(file.select_array("A", None).values, REAL)
    with pytest.raises(ValueError, match=f"cannot read y in .*{name}: it"):
        file.select_array("y", None)


def test_out_of_bounds_sparse_index_is_rejected(tmp_path):
    csr_arrays = {"data": [1.0], "indices": [7], "indptr": [0, 1, 1]}
    np.savez(tmp_path / "a.npz", format="csr", shape=[2, 3], **csr_arrays)
    with pytest.raises(ValueError, match="cannot read"):
        files.read_file(tmp_path / "a.npz")


def build_problem(A, y):
    return files.Problem.from_arrays(files.LabelledArray(A), files.LabelledArray(y))


def test_one_column_matrix_is_read_from_a_mat_file(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"A": REAL.T[:, :1], "y": REAL.T[:, 1:]})
    file = files.read_file(tmp_path / "a.mat")
    problem = files.Problem.from_arrays(file.select_array("A", None), file.select_array("y", None))
    assert problem.A.tolist() == [[1.5], [0], [-2]]


@pytest.mark.parametrize(
    "y", [REAL[:, 0], REAL[:, :1], REAL[:, :1].T, scipy.sparse.coo_array(REAL[:, :1])]
)
def test_single_measurement_set_is_flattened(y):
    assert build_problem(REAL, y).y.tolist() == [1.5, 0]


@pytest.mark.parametrize(
    ("A", "y", "message"),
    [
        (np.ones((4, 9)), np.ones(9), "transposed"),
        (np.ones((4, 9)), np.ones(5), "header"),
        (np.ones((4, 9)), np.ones(3), "missing"),
        (np.ones(4), np.ones((4, 9)), "swapped"),
        (np.ones((4, 1)), np.ones((4, 9)), "swapped"),
        (np.ones((1, 4)), np.ones((4, 9)), "swapped"),
        (REAL, REAL.copy(), "same array"),
        (np.ones((4, 9)), np.ones((4, 2, 2)), "vector or a matrix"),
    ],
)
def test_shape_mismatch_error_suggests_the_cause(A, y, message):
    with pytest.raises(ValueError, match=message):
        build_problem(A, y)


SCRIPT_WITHOUT_H5PY = """
import sys
sys.modules["h5py"] = None  # Makes `import h5py` raise ModuleNotFoundError.
from ssmamp_widgets.cli import main
from ssmamp_widgets.data import YourData

for index, name in enumerate(sys.argv[1:]):
    print("exit status", main(["solve", name, "y.npy", "-o", f"x{index}.npy"]))
"""


@pytest.mark.slow
def test_only_mat73_files_require_h5py(tmp_path):
    A = np.random.default_rng(0).normal(size=(30, 10))
    np.save(tmp_path / "y.npy", A[:, 0] - 2 * A[:, 1])
    names = ["a.npy", "v4.mat", "V7.MAT", "v73.mat"]
    for name in names:
        WRITERS[name](str(tmp_path / name), A)
    command = [sys.executable, "-c", SCRIPT_WITHOUT_H5PY, *names]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert re.findall(r"exit status (\d)", result.stdout) == ["0", "0", "0", "2"], result.stderr
    assert re.search(r"cannot read v73\.mat: .*v7\.3.*`pip install h5py`", result.stderr)
