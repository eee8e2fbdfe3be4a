"""The dta reader agrees with pandas and pyreadstat, which write these files."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from dagwright.errors import DataError
from dagwright.tables.io import stata
from dagwright.tables.io.read import read_data

FRAME = pd.DataFrame(
    {
        "tiny": pd.array([-127, 100, None, 0], "Int8"),
        "small": pd.array([-32_767, None, 32_740, 1], "Int16"),
        "large": pd.array([None, 2_147_483_620, -5, 2], "Int32"),
        "single": np.array([0.5, np.nan, -1e38, 3], np.float32),
        "number": [np.pi, -1e300, np.nan, 4],
        "text": ["a", "", "three words here", "Genève"],
        "essay": ["x" * 200, "y", "", "x" * 200],
        "party": pd.Categorical(["left", "right", "left", "centre"]),
    }
)


@pytest.mark.parametrize("byte_order", ["<", ">"])
@pytest.mark.parametrize("version", [114, 117, 118, 119])
def test_every_type_is_read_across_buffers(tmp_path, monkeypatch, version, byte_order):
    monkeypatch.setattr(stata, "_BUFFER_BYTES", 1)
    options = {"convert_strl": ["essay"]} if version > 114 else {}
    FRAME.to_stata(tmp_path / "a.dta", version=version, byteorder=byte_order, write_index=False, **options)
    file = stata.StataFile(tmp_path / "a.dta")
    columns = dict(zip(file.headers, file.read_columns(range(FRAME.shape[1])).values(), strict=True))
    for name in ("tiny", "small", "large", "single", "number"):
        np.testing.assert_array_equal(columns[name], FRAME[name].to_numpy(float, na_value=np.nan))
    assert (columns["text"], columns["essay"]) == (list(FRAME.text), list(FRAME.essay))
    assert [file.value_labels[-1][code] for code in columns["party"]] == list(FRAME.party)


@pytest.mark.parametrize("version", [8, 10, 12, 13, 14, 15])
def test_extended_missing_values_are_missing(tmp_path, version):
    frame = pd.DataFrame({"x": [1.5, "a", "z", 2.0]})
    pyreadstat.write_dta(frame, tmp_path / "a.dta", version=version, missing_user_values={"x": ["a", "z"]})
    np.testing.assert_array_equal(stata.StataFile(tmp_path / "a.dta").read_columns([0])[0], [1.5, np.nan, np.nan, 2])


@pytest.mark.parametrize("version", [114, 118])
def test_a_truncated_file_is_refused(tmp_path, version):
    FRAME.to_stata(tmp_path / "a.dta", version=version, write_index=False)
    content = (tmp_path / "a.dta").read_bytes()
    for size in range(20, len(content) - 40, 131):
        (tmp_path / "b.dta").write_bytes(content[:size])
        with pytest.raises(DataError, match="truncated"):
            read_data(tmp_path / "b.dta", expected=["tiny"])
