"""The viewer's flame graph and the table beside it, in Chromium."""

import subprocess
from pathlib import Path

import pytest
from formats import cpuprofile, pprof_bytes, write
from support import pprof_path, wait_until
from viewer import both_pages, pprof_page, serving, stalling_profile, waiting_profile

pytestmark = pytest.mark.unprivileged

TREE = "std::_Rb_tree<{0}, std::pair<{0} const, int>, std::less<{0}>, std::allocator<{0}> >"


COUNT_CUT_ROWS = """
const names = [...document.querySelectorAll("#top td button")];
return names.filter((name) => name.scrollWidth > name.clientWidth).length;
"""

# How many pixels in one line of a canvas have the magenta of a match.
COUNT_MARKED = """
const [canvas, y] = arguments, copy = new OffscreenCanvas(canvas.width, 1).getContext("2d");
copy.drawImage(canvas, 0, -y);
const { data } = copy.getImageData(0, 0, canvas.width, 1);
return data.filter((red, i) => i % 4 === 0 && red > 200 && data[i + 1] < 60).length;
"""


def folded_file(weights, name="p.folded"):
    return write(name, "".join(f"{stack} {weight}\n" for stack, weight in weights.items()))


def chain(prefix, depth):
    return ";".join(f"{prefix}{n}" for n in range(depth))


def table(page):
    """Each row's self and total share."""
    shares = page.texts("#top td .share")
    return dict(zip(page.functions(), zip(shares[::2], shares[1::2])))


def test_an_inverted_tooltip_agrees_with_the_table(page):
    for url in both_pages(folded_file({"main;a;leaf": 30, "main;b;leaf": 10, "main;a": 60})):
        page.open(url + "#inverted=1")
        assert table(page)["leaf"] == ("40.0%", "40.0%")
        assert page.hover("leaf").endswith("\nSelf 40 40.0%")
        assert page.hover("b").endswith("\nSelf of leaf 10 10.0%")


def test_frames_that_are_too_narrow_to_draw_leave_no_blank(page):
    weights = {f"main;f{n}": 1 for n in range(6000)} | {"main;hot": 4000}
    for url in both_pages(folded_file(weights)):
        for inverted, weight in (("0", "Total"), ("1", "Self")):
            page.open(f"{url}#inverted={inverted}")
            assert page.share("6,000 narrow frames") == pytest.approx(0.6, abs=0.01)
            assert page.hover("6,000 narrow frames").endswith(f"{weight} 6,000 60.0%")


def test_the_graph_never_stays_scrolled_to_nothing(page):
    """Inverted, the deep stacks part at once into frames that are too narrow for a name."""
    weights = {f"{chain('f', 150)};leaf{n}": 1 for n in range(100)} | {"f0;shallow": 100}
    with serving(folded_file(weights)) as server:
        page.open(server.url)
        page.scroll_graph(1500)
        assert "f90" in page.frames_in_view()
        page.click("#inverted")
        assert page.frames_in_view()[:2] == ["root", "shallow"]


def test_a_click_on_a_row_shows_its_frames(page):
    """One is far down, one is outside the zoom, and one is spread too thin to be drawn."""
    weights = {f"main;{chain('f', 90)};deep": 3000, "main;zoomed": 4000, "main;aside": 2000}
    weights |= {f"main;g{n};thin": 1 for n in range(1000)}
    for url in both_pages(folded_file(weights)):
        page.open(url)
        page.click(page.row("deep"))
        assert "deep" in page.frames_in_view() and page.text("#matched") == "Matched 30.0% (3,000)"
        page.open(url)
        page.zoom_to("zoomed")
        page.click(page.row("aside"))
        assert "aside" in page.frames_in_view()
        page.click(page.row("thin"))
        assert page.text("#matched") == "Matched 10.0% (1,000)"
        assert page.script(COUNT_MARKED, page.find("#flame canvas"), 3 * 18 + 9) > 5


def test_a_click_on_a_row_keeps_the_rows(page):
    with serving(stalling_profile()) as server:
        page.open(server.url + "#search=h")
        for _ in range(2):
            assert page.functions() == ["launch", "hash"]
            page.click(page.row("hash"))
        page.double_click(page.point_in(page.row("hash")))
        assert page.functions() == ["launch", "hash"]
        assert page.text("#matched") == "Matched 1.6% (200 ms)"


def test_a_double_click_zooms_to_the_frame_under_it(page):
    weights = {f"{chain('f', 20)};{chain(side, 60)}": 1 for side in "ab"}
    with serving(folded_file(weights)) as server:
        page.open(server.url)
        page.double_click(page.point_in(page.frame("a2")))
        faint = page.texts("#flame-labels > .faint")
        assert faint[-1] == "a1" and "a2" in page.frames_in_view()


def test_a_shortened_template_keeps_its_own_name(page):
    members = ["_M_erase(Node*)", "_M_get_insert_unique_pos(int const&)", "operator<<(int)"]
    weights = {f"{TREE.format('Key')}::{member}": 9 - n for n, member in enumerate(members)}
    weights[f"void {TREE.format('Key')}::_M_insert<Key&&, Alloc>(Key&&)"] = 6
    weights |= {f"{TREE.format(key)}::find({key} const&) const": 5 for key in ("Key", "long")}
    own = ["_M_erase", "_M_get_insert_unique_pos", "operator<<", "_M_insert", "find", "find"]
    for url in both_pages(folded_file(weights)):
        page.open(url)
        assert all(name in row for name, row in zip(own, page.functions(), strict=True))
        assert page.texts("#top td small") == [" Key", " long"]
        assert page.script(COUNT_CUT_ROWS) == 0
        assert all(any(name in label for label in page.frames()) for name in own)


def namesakes():
    stacks = {
        (("main", "/app/main.py"), ("load", "/app/net/util.py")): 60,
        (("main", "/app/main.py"), ("load", "/app/disk/util.py")): 30,
        (("main", "/app/main.py"), ("save", "/app/disk/util.py")): 10,
    }
    return write("p.pb.gz", pprof_bytes([(stack, [n], {}) for stack, n in stacks.items()]))


def test_functions_of_one_name_in_two_files_have_a_row_each(page):
    for url in both_pages(namesakes()):
        page.open(url)
        assert page.functions() == ["load net/util.py", "load disk/util.py", "save", "main"]
        page.click(page.row("load disk/util.py"))
        assert page.text("#matched") == "Matched 30.0% (30)"


def test_a_search_finds_files(page):
    for url in both_pages(namesakes()):
        page.open(url)
        page.press("DISK/", on="#search")
        assert page.text("#matched") == "Matched 40.0% (40)"
        assert page.functions() == ["load disk/util.py", "save util.py"]


def test_a_row_without_a_symbol_names_its_caller(page):
    for url in both_pages(folded_file({"main;pack;libz.so+0x10;libz.so+0x20": 3})):
        page.open(url)
        assert page.functions()[0] == "libz.so+0x20 under pack"


def test_the_table_beside_the_elided_graph_has_what_is_gone(page):
    before = {"main;keep;hash": 50, "main;old;hash": 30, "main;old": 20}
    arguments = [folded_file({"main;keep;hash": 7, "main;new": 3}), "--base"]
    for url in both_pages(*arguments, folded_file(before, "base.folded")):
        page.open(url + "#graph=elided")
        for _ in ("upright", "inverted"):
            gone = {"hash": ("30.0%", "30.0%"), "old": ("20.0%", "50.0%"), "main": ("0%", "50.0%")}
            assert table(page) == gone
            page.click("#inverted")
        page.click(page.row("old"))
        assert page.text("#matched") == "Matched 50.0% (50)"


def test_pprof_gets_the_comparison_or_the_page_says_why_not(page, folder):
    where = {"behavior": "allow", "downloadPath": str(folder)}
    page.driver.execute_cdp_cmd("Browser.setDownloadBehavior", where)
    for url in both_pages(stalling_profile()):
        page.open(url + "#start=4.2&end=4.4&base_start=1&base_end=1.4&graph=differential")
        page.click("#open-pprof")
        assert not page.text("#pprof-caveat")
        if url.startswith("http"):
            assert "-200000000" in pprof_page(
                page.find("#pprof-address").get_attribute("href"), "top"
            )
            continue
        *_, base, selection = page.text("#pprof-command").split()
        for button, name in (("#pprof-base", base.split("=")[1]), ("#pprof-selection", selection)):
            page.click(button)
            wait_until(Path(name).exists, "the download")
        top = subprocess.check_output([pprof_path(), "-top", base, selection], text=True)
        rows = {row[-1]: row[0] for row in map(str.split, top.splitlines()) if row}
        assert (rows["hash"], rows["parse"]) == ("200ms", "-200ms")


@pytest.mark.parametrize("case", ["two counts", "other types"])
def test_the_page_says_when_pprof_will_not_compare(page, case):
    arguments, state, reason = {
        "two counts": ([write("in", "a;old 9 1\na;new 1 9\n")], "", "another sample type"),
        "other types": (
            [waiting_profile(), "--base", stalling_profile()],
            "#type=off_cpu",
            "the base has no off-CPU time",
        ),
    }[case]
    for url in both_pages(*arguments):
        page.open(url + state)
        page.click("#open-pprof")
        assert reason in page.text("#pprof-caveat")


def test_a_v8_profile_offers_time(page):
    for url in both_pages(write("in.cpuprofile", cpuprofile())):
        page.open(url)
        assert any(option.startswith("CPU time") for option in page.texts("#type option"))


def test_mangled_names_from_perf_script_are_demangled(page):
    text = "app 1/1 1.5: 1 cpu-clock:\n\t1200 _Z4betav+0x4 (/bin/app)\n\t1100 main (/bin/app)\n\n"
    for url in both_pages(write("perf.txt", text)):
        page.open(url)
        assert page.frames()[-1] == page.functions()[0] == "beta"
