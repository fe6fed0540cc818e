"""scripts/notices.py leaves out nothing that is linked into the engine."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from headrace._engine import _executable
from support import cli

ROOT = Path(__file__).parents[1]
SCRIPT = ROOT / "scripts" / "notices.py"


def go(*arguments):
    return subprocess.check_output(["go", *arguments], cwd=ROOT, text=True)


def linked_modules(engine):
    return [f"{path}@{version}" for path, version in re.findall(r"\tdep\t(\S+)\t(\S+)", go("version", "-m", engine))]


def texts_by_part(notices):
    pieces = notices.split("=" * 100 + "\n")[1:]
    pairs = zip(pieces[::2], pieces[1::2], strict=True)
    return {part: text.strip() for parts, text in pairs for part in parts.splitlines()}


def require_modules(texts, engine):
    """Each module that the binary names has its licence there, and any NOTICE of its own, word for word."""
    modules = linked_modules(engine)
    assert len(modules) > 30
    assert {part.partition(": ")[0] for part in texts if "@" in part} == set(modules)
    folders = go("list", "-m", "-f", "{{.Dir}}", *(module.partition("@")[0] for module in modules)).splitlines()
    for module, folder in zip(modules, folders, strict=True):
        names = [path.name for path in Path(folder).iterdir() if path.is_file()]
        files = [name for name in names if name.upper().startswith(("LICEN", "COPYING", "NOTICE"))]
        assert files, module
        for name in files:
            assert texts[f"{module}: {name}"] == Path(folder, name).read_text().strip()
    assert any("The Go Authors" in text for part, text in texts.items() if part.startswith("Go's runtime"))


def native_libraries(texts):
    return {part.split()[0] for part in texts} & {"libjpeg-turbo", "glibc"}


@pytest.fixture(scope="module")
def texts():
    return texts_by_part(subprocess.check_output([sys.executable, SCRIPT, _executable()], encoding="utf-8"))


def test_every_module_has_its_terms(texts):
    require_modules(texts, _executable())


def test_code_that_a_module_borrowed_has_its_own_licence(texts):
    (text,) = [text for part, text in texts.items() if part.endswith(": zstd/internal/xxhash/LICENSE.txt")]
    assert "Caleb Spare" in text


def test_native_libraries_are_named_where_they_are_linked(texts):
    turbo = "(libjpeg-turbo" in cli("--version").stdout
    assert native_libraries(texts) == ({"libjpeg-turbo"} if turbo else set())


def test_a_module_without_a_licence_stops_the_build(tmp_path):
    (tmp_path / "NOTICE").write_text("not a licence")
    (tmp_path / "license.go").write_text("package bare")
    module_terms = runpy.run_path(str(SCRIPT))["module_terms"]
    with pytest.raises(SystemExit, match=r"no licence was found for example\.com/bare@v1"):
        list(module_terms("example.com/bare@v1", {Path(): tmp_path}))
