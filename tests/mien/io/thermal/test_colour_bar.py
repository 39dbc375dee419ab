import subprocess
import sys

from mien.io.thermal.colour_bar import find_colour_bar, has_colour_bar_suffix


def test_only_an_existing_file_with_an_extension_is_a_colour_bar(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "iron").touch()
    (tmp_path / "bar.png").touch()
    (tmp_path / "directory.png").mkdir()
    assert find_colour_bar("bar.png").samefile(tmp_path / "bar.png")
    assert find_colour_bar(tmp_path / "bar.png") == tmp_path / "bar.png"
    for palette in (None, "", "iron", "missing.png", "directory.png"):
        assert find_colour_bar(palette) is None


def test_the_suffix_check_ignores_letter_case_and_the_file_system():
    assert has_colour_bar_suffix("bars\\missing.PNG")
    assert not has_colour_bar_suffix("iron")


def test_the_module_imports_without_numpy():
    code = "import sys, mien.io.thermal.colour_bar; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
