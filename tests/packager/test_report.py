"""The report's figures, and its page in a real browser."""

import html
import re
import shutil
import subprocess

import pytest
from harness import Project, kernel

HOSTILE = """</script><img src=x onerror="document.title='ran'">|*a* _b_ `c` [d](e) <!--"""

# Run after the page's own script: uses the page, and leaves what it saw in the document.
ACTIONS = """<script>
const seen = [];
const look = () => seen.push([...document.querySelectorAll("#artifacts td:nth-child(-n+2)")]
  .map((cell) => cell.textContent).join(" "));
const search = document.getElementById("search");
search.value = "SCALE k=3 sm_";
search.dispatchEvent(new Event("input"));
look();
[...document.querySelectorAll("th button")].find((b) => b.textContent === "Unpacked").click();
document.querySelector("th[aria-sort] button").click();
look();
document.querySelector("#treemap [title^='fill/plain sm_90a']").click();
look();
document.body.replaceChildren(seen.join("\\n"));
</script>"""


def rendered(project, page):
    """The document after its scripts have run, without them."""
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("needs chromium")
    words = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    words += [f"--user-data-dir={project.home}/browser", "--host-resolver-rules=MAP * ~NOTFOUND"]
    result = subprocess.run(
        [browser, *words, project.write("page.html", page).as_uri()],
        env=project.env,
        capture_output=True,
        text=True,
        check=True,
    )
    return re.sub(r"<script.*?</script>", "", result.stdout, flags=re.DOTALL)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("hostile"))
    project.manifest(kernel([2], name=HOSTILE), name=HOSTILE)
    project.build()
    return project


def test_figures_agree_with_ls_and_select(sample):
    summary = sample.json("report", sample.archive)
    listed = sample.artifacts()
    for key in ("kernel", "target", "size", "registers"):
        assert [row[key] for row in summary["artifacts"]] == [row[key] for row in listed]
    packed = [row["packed"] for row in summary["kernels"]]
    assert packed == sorted(packed, reverse=True) and len(packed) == 6
    assert summary["size"] / 2 < sum(packed) < summary["size"] == sample.archive.stat().st_size
    for i, gpu in enumerate(summary["gpus"]):
        words = [sample.archive, "--cc", gpu["capability"], "--driver=99.0"]
        chosen = sample.json("select", *words, status=int(gpu["capability"] == "7.5"))["chosen"]
        for row in summary["coverage"]:
            kinds = [a["target"].split("_")[0] for a in chosen if a["kernel"] == row["kernel"]]
            assert (row["cubin"][i], row["ptx"][i]) == (kinds.count("sm"), kinds.count("compute"))


def test_markdown(project, sample):
    text = project.run("report", sample.archive, "--markdown").stdout
    assert (
        "| scale | none | 2 PTX | 1 PTX | 1 PTX | 2 | 2 | 2 PTX | 2 PTX | 1 PTX | 1 PTX |" in text
    )
    assert "| fill/plain | sm_90a | 1 |" in text
    project.run("report", sample.archive, "-o", "summary.md")
    assert (project.root / "summary.md").read_text() == text
    project.run("report", sample.archive, "-o", sample.archive, status=2)
    assert "not a cubinet archive" in project.run("report", "m.json", status=1).stderr


def test_names_stay_text_in_markdown(hostile):
    title = hostile.run("report", hostile.archive, "--markdown").stdout.splitlines()[0]
    assert html.unescape(title) == f"## {HOSTILE} 1.0"
    assert not re.search(r"[<|*`\[]| _", title)


def test_names_stay_text_in_the_page(project, hostile):
    page = hostile.run("report", hostile.archive).stdout
    assert page.count("</script>") == 2 and "<img" not in page and "<!--" not in page
    assert not re.search(r"https?:|<link|@import|url\(", page)
    document = rendered(project, page)
    assert html.unescape(re.search("<h1>(.*)</h1>", document)[1]) == HOSTILE + " 1.0"
    assert "<img" not in re.sub(r'title="[^"]*"', "", document)


def test_the_treemap_s_areas_follow_the_sizes(project, sample):
    document = rendered(project, sample.run("report", sample.archive).stdout)
    tiles = re.findall(r'<button[^>]*title="(\S+) (\S+):[^>]*>', document)
    sizes = re.findall(r"<button[^>]*width: ([\d.]+)px; height: ([\d.]+)px", document)
    areas = {tile: float(w) * float(h) for tile, (w, h) in zip(tiles, sizes, strict=True)}
    rows = sample.json("report", sample.archive)["kernels"]
    assert len(areas) == len(rows)
    for row in rows:
        share = row["packed"] / sum(row["packed"] for row in rows)
        area = areas[row["kernel"], row["target"]]
        assert area / sum(areas.values()) == pytest.approx(share, rel=0.01)


def test_searching_sorting_and_choosing_a_tile(project, sample):
    document = rendered(project, sample.run("report", sample.archive).stdout + ACTIONS)
    assert re.search("<body>(.*)</body>", document, re.DOTALL)[1].strip().splitlines() == [
        "scale[k=3] sm_100a scale[k=3] sm_90a",
        "scale[k=3] sm_90a scale[k=3] sm_100a",
        "fill/plain sm_90a",
    ]
