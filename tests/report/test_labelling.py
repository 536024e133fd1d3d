"""Labelling in the page, in real browsers, from the first click to `everselect label`."""

import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from planted import known, planted

from everselect import ContinualFeatureSelector, load
from everselect.cli import main
from everselect.report import write_report

NAMES = {"idle": "=idle()", "busy": '</script><img class="intruder" src="x">', "hot": "熱い, 1-2", "leak": '-leak; "é"'}
# Firefox cannot be told to emulate these.
AS_IT_IS = dict.fromkeys(["color_scheme", "reduced_motion", "forced_colors", "contrast"], "null")


def run(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture
def truths(tmp_path, monkeypatch):
    """Write 'my plant.kb', which has a class without a name, and its report. Return the true class of each question."""
    monkeypatch.chdir(tmp_path)
    (X, y), (week, truth) = planted(), planted(known(60, leak=60), seed=1)
    selector = ContinualFeatureSelector().fit(X.assign(site="@home"), [NAMES[name] for name in y])
    selector.partial_fit(week.assign(site="@home")).save("my plant.kb")
    run("report", "my plant.kb")
    return {query.row: NAMES[truth[query.position]] for query in selector.suggest()}


def opened(context):
    page, errors = context.new_page(), []
    page.on("pageerror", lambda event: errors.append(event))
    page.goto(Path("report.html").resolve().as_uri())
    return page, errors


def pressed(page):
    script = """(cards) => cards.map((card) => card.querySelector("[aria-pressed=true]")?.value
      ?? (card.querySelector("select").value || card.querySelector("input").value || null))"""
    return page.locator(".es-question").evaluate_all(script)


def saved(page, press):
    if page.context.browser.browser_type.name == "chromium":
        with page.expect_download() as download:
            press()
        download.value.save_as(download.value.suggested_filename)
    else:  # Playwright gets no download from this Firefox, so the file is taken from the link that would start it.
        page.evaluate("""() => {
          URL.createObjectURL = (blob) => { window.sheet = blob; return "#"; };
          HTMLAnchorElement.prototype.click = function () { window.link = this; };
        }""")
        press()
        name, text = page.evaluate("async () => [link.download, await sheet.text()]")
        Path(name).write_text(text, encoding="utf-8", newline="")
    return page.locator(".es-saved code").text_content()


def given():
    return dict(load("my plant.kb").export().filter(source="given", period=1).select("row", "label").rows())


@pytest.mark.parametrize("engine", ["browser", "firefox"])
def test_by_mouse_answers_outlast_a_reload_and_reach_the_knowledge_base(request, engine, truths):
    with request.getfixturevalue(engine).new_context(**AS_IT_IS) as context:
        page, errors = opened(context)
        assert page.locator(".es-save").is_disabled()
        *answered, skipped, _ = page.locator(".es-question").all()
        expected = list(truths.values())[:8]
        for card, name in zip(answered, expected, strict=True):
            card.locator("p").first.click()
            if (button := card.locator("button", has_text=name)).count():
                button.click()
            elif card.locator("option", has_text=name).count():
                card.locator("select").select_option(name)
            else:
                card.locator("input").fill(name)
        skipped.locator(".es-skip").click()
        page.reload()
        assert pressed(page) == [*expected, "", None]
        assert page.locator(".es-progress").text_content().startswith("8 of 10 answered, 1 skipped.")
        command = saved(page, page.locator(".es-save").click)
        assert (errors, page.locator(".intruder").count()) == ([], 0)
    assert not run(*shlex.split(command)[1:]).stderr
    assert given() == dict(list(truths.items())[:8])
    assert sorted(load("my plant.kb").classes_) == sorted(NAMES.values())


@pytest.mark.parametrize("engine", ["browser", "firefox"])
def test_by_keyboard_alone(request, engine, truths):
    with request.getfixturevalue(engine).new_context(**AS_IT_IS) as context:
        page, errors = opened(context)
        cards = page.locator(".es-question")
        while not page.evaluate("document.activeElement.matches('.es-question')"):
            page.keyboard.press("Tab")
        for i, name in enumerate(truths.values()):
            offered = cards.nth(i).locator("button bdi").all_text_contents()
            if name in offered:
                page.keyboard.press(str(offered.index(name) + 1))
            else:
                page.keyboard.press("n")
                page.keyboard.type(name)
                page.keyboard.press("Enter")
        command = saved(page, lambda: page.keyboard.press("Enter"))
        assert errors == []
    run(*shlex.split(command)[1:])
    assert given() == truths


def test_a_click_that_leaves_a_field_is_not_lost_and_a_change_takes_the_old_command_away(browser, truths):
    with browser.new_context(offline=True, viewport={"width": 390, "height": 800}) as context:
        page, _ = opened(context)
        page.locator(".es-question input").last.fill("a name that is long enough to need a line of its own")
        saved(page, lambda: page.locator(".es-save").click(delay=50))
        page.locator(".es-question button").first.click()
        assert page.locator(".es-saved").is_hidden()
        page.locator(".es-question button").first.click()
        assert pressed(page)[0] is None
        for _ in ("unanswered", "answered"):
            page.locator(".es-question button").first.dblclick()
            assert pressed(page)[0] is not None


def test_from_python_the_page_shows_the_call_with_the_answers(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (X, y), (week, truth) = planted(), planted(known(60, leak=60), seed=1)
    numbers = {"idle": 0, "busy": 1, "hot": 2, "leak": 7}
    selector = ContinualFeatureSelector().fit(X, [numbers[name] for name in y]).partial_fit(week)
    write_report(selector, "report.html")
    with browser.new_context(offline=True) as context:
        context.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw new Error(); }})")
        page, errors = opened(context)
        for field, query in zip(page.locator(".es-question input").all(), selector.suggest(), strict=True):
            field.fill(str(numbers[truth[query.position]]))
        assert "Save them before you leave" in page.locator(".es-progress").text_content()
        call = saved(page, page.locator(".es-save").click)
    assert (eval(call).classes_.tolist(), errors) == ([0, 1, 2, 7], [])


def test_without_scripts_the_questions_read_well_and_offer_the_sheet(browser, truths):
    with browser.new_context(offline=True, java_script_enabled=False) as context:
        page, _ = opened(context)
        assert page.locator(".es-row:visible").all_text_contents() == list(truths)
        assert page.locator(":is(button, input, select, kbd, .es-saved):visible").count() == 0
        assert page.locator("code", has_text="everselect suggest").is_visible()
    run("report", "my plant.kb", "--no-rows")
    assert "<script" not in Path("report.html").read_text(encoding="utf-8")
