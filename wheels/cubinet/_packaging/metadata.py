"""What a kernel wheel tells an index and an installer about itself."""

import re
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from cubinet._loader.errors import Error

_NAME = r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*"
_CONTENT_TYPES = {".md": "text/markdown", ".markdown": "text/markdown", ".rst": "text/x-rst"}


@dataclass(frozen=True)
class Description:
    """The text of the project's page on an index."""

    text: str
    content_type: str = "text/markdown"

    @staticmethod
    def read(path: Path) -> "Description":
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise Error(f"{path} is not UTF-8 text. Save it as that.") from None
        return Description(text, _CONTENT_TYPES.get(path.suffix.lower(), "text/plain"))


def parse_url(given: str) -> tuple[str, str]:
    """The label and the address in LABEL=URL, or in a URL alone."""
    found = re.fullmatch(r"(?:([\w][\w .&'-]{0,31})=)?(https?://\S+)", given.strip())
    if found is None:
        raise Error(
            f"'{given}' is no link. Give --url as Source=https://example.org/kernels, with a "
            "label of up to 32 characters."
        )
    return found[1] or "Homepage", found[2]


def _is_version(text: str) -> bool:
    """Only the normal form can stand in a wheel's file name."""
    try:
        return str(Version(text)) == text
    except InvalidVersion:
        return False


def _is_requirement(text: str) -> bool:
    """Indexes refuse a direct URL."""
    try:
        return text.isprintable() and Requirement(text).url is None
    except InvalidRequirement:
        return False


@dataclass(frozen=True)
class Metadata:
    name: str
    version: str
    summary: str
    description: Description
    urls: tuple[tuple[str, str], ...] = ()
    requirements: tuple[str, ...] = ()
    licenses: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(_NAME, self.name):
            raise Error(
                f"'{self.name}' cannot name a wheel. Give --name, as letters and digits "
                "joined by single hyphens."
            )
        if not _is_version(self.version):
            raise Error(
                f"'{self.version}' is no version of a wheel. Give --version, "
                "such as 1.2.0, 1.2.0rc1 or 1.2.0+cu130."
            )
        if not self.summary.isprintable() or len(self.summary) > 512:
            raise Error(
                "the summary is too long. Give --summary as one line of up to 512 characters, "
                "and put the rest in --description."
            )
        for requirement in self.requirements:
            if not _is_requirement(requirement):
                raise Error(
                    f"'{requirement}' is no requirement. Give --requires once for each, such as "
                    "'cubinet>=0.2,<0.3'."
                )
        if len(dict(self.urls)) < len(self.urls):
            raise Error("two links have one label. Give --url as LABEL=URL, each with its own.")
        if len(self.license_files()) < len(self.licenses):
            raise Error("two licences would have one name. Give --license a renamed copy.")

    @property
    def identifier(self) -> str:
        return re.sub("[.-]", "_", self.name).lower()

    @property
    def stem(self) -> str:
        return f"{self.identifier}-{self.version}"

    def license_files(self) -> dict[str, Path]:
        """By their names in the wheel. A single one is LICENSE, whatever its file is called."""
        if len(self.licenses) == 1:
            return {"LICENSE": self.licenses[0]}
        return {re.sub(r"[^\w.+-]", "_", path.name): path for path in self.licenses}

    def text(self) -> str:
        fields = [
            ("Metadata-Version", "2.4"),
            ("Name", self.name),
            ("Version", self.version),
            ("Summary", self.summary),
            *(("Project-URL", f"{label}, {url}") for label, url in self.urls),
            *(("Requires-Dist", requirement) for requirement in self.requirements),
            *(("License-File", name) for name in self.license_files()),
            ("Description-Content-Type", self.description.content_type),
        ]
        return "".join(f"{key}: {value}\n" for key, value in fields) + f"\n{self.description.text}"
