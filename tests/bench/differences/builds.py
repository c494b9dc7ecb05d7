"""Five real programs, from the upstream tarballs in Debian's source packages."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
SHARED_SEEDS = HERE.parents[1] / "subjects/seeds"
CMARK_HEADERS = r"""cd src
sed 's/#cmakedefine/#define/' config.h.in > config.h
sed -E 's/@[A-Z_]+@/0/g' cmark_version.h.in > cmark_version.h
echo '#define CMARK_EXPORT' > cmark_export.h"""
YAML_VERSION = "-DYAML_VERSION_MAJOR=0 -DYAML_VERSION_MINOR=2 -DYAML_VERSION_PATCH=5 '-DYAML_VERSION_STRING=\"0\"'"


@dataclass(frozen=True)
class Subject:
    name: str
    package: str
    sources: str
    seeds: Path
    flags: str = ""
    prepare: str = ":"

    def tree(self, root: Path) -> Path:
        return root / self.name / "src"

    def unpack(self, root: Path) -> None:
        if self.tree(root).exists():
            return
        subprocess.run([HERE.parent / "fetch.sh", root / "apt", self.package], check=True)
        draft = root / self.name / "unpacking"
        draft.mkdir(parents=True, exist_ok=True)
        tarball = next((root / "apt").glob(f"{self.package}_*.orig.tar.?z"))
        subprocess.run(["tar", "-xf", tarball, "--strip-components=1", "--no-same-owner"], cwd=draft, check=True)
        subprocess.run(["sh", "-ec", self.prepare], cwd=draft, check=True, capture_output=True)
        draft.rename(self.tree(root))

    def files(self, root: Path) -> list[Path]:
        return sorted(path for pattern in self.sources.split() for path in self.tree(root).glob(pattern))

    def compile(self, root: Path, source: Path, text: bytes, level: str, output: Path) -> bool:
        """Compiles `text` as if the source file held it."""
        output.parent.mkdir(parents=True, exist_ok=True)
        command = ["gcc", level, "-g", "-w", f"-I{source.parent}", *shlex.split(self.flags), "-xc", "-c", "-"]
        named = f'#line 1 "{source}"\n'.encode() + text
        ended = subprocess.run([*command, "-o", output], input=named, cwd=self.tree(root), capture_output=True)
        return ended.returncode == 0

    def objects(self, root: Path, level: str) -> dict[Path, Path]:
        objects = {source: root / self.name / level / f"{source.stem}.o" for source in self.files(root)}
        for source, output in objects.items():
            if not output.exists() and not self.compile(root, source, source.read_bytes(), level, output):
                raise SystemExit(f"{source} does not compile")
        return objects

    def build(self, root: Path, level: str) -> Path:
        self.unpack(root)
        return link(list(self.objects(root, level).values()), root / self.name / level / self.name)


def link(objects: list[Path], program: Path) -> Path:
    if not program.exists():
        subprocess.run(["gcc", *objects, "-lm", "-o", program], check=True)
    return program


SUBJECTS = (
    Subject(
        "bc",
        "bc",
        "bc/*.c lib/number.c",
        SHARED_SEEDS / "bc",
        "-DHAVE_CONFIG_H -I. -Ih -Ibc",
        "./configure && make -C lib && make -C bc",
    ),
    Subject("ed", "ed", "*.c", SHARED_SEEDS / "ed", "'-DPROGVERSION=\"0\"'"),
    Subject("cmark", "cmark", "src/*.c", HERE / "seeds/cmark", prepare=CMARK_HEADERS),
    Subject("yaml", "libyaml", "src/*.c tests/example-reformatter.c", HERE / "seeds/yaml", f"-Iinclude {YAML_VERSION}"),
    Subject("cjson", "cjson", "cJSON.c reprint_json.c", HERE / "seeds/cjson", prepare=f"cp '{HERE}/reprint_json.c' ."),
)
