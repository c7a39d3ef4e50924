"""The viewer's page in headless Chromium, worked as a person would."""

import os
import shutil
from urllib.parse import parse_qsl, urlsplit

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --disable-dev-shm-usage""".split()

# Two frames pass first, so that the page has seen the last event, and then one for painting.
UNTIL_SETTLED = """
const done = arguments[0];
const check = () => requestAnimationFrame(document.body.ariaBusy === "false" ? done : check);
requestAnimationFrame(() => requestAnimationFrame(check));
"""


class Page:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
        service = Service(shutil.which("chromedriver"))
        self.driver = webdriver.Chrome(service=service, options=options)
        self.driver.set_script_timeout(60)
        self.emulate()

    def emulate(self, width=1400, height=900, scheme="light", scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def open(self, url):
        # A change of the fragment alone would not load the page.
        self.driver.get("about:blank")
        self.driver.get(url)
        self.settle()

    def settle(self):
        self.driver.execute_async_script(UNTIL_SETTLED)

    def script(self, source, *arguments):
        return self.driver.execute_script(source, *arguments)

    def complaints(self):
        """What the console has had since the last call: exceptions, and breaches of the policy."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.find(selector).text

    def texts(self, selector):
        source = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.script(source, selector)

    def with_text(self, selector, text):
        index = self.texts(selector).index(text)
        return self.driver.find_elements(By.CSS_SELECTOR, selector)[index]

    def click(self, target):
        (self.find(target) if isinstance(target, str) else target).click()
        self.settle()

    def choose(self, menu, start):
        options = f"{menu} option"
        self.click(
            self.with_text(options, next(t for t in self.texts(options) if t.startswith(start)))
        )

    def press(self, *keys, on=None):
        target = self.find(on) if on else self.driver.switch_to.active_element
        for key in keys:
            target.send_keys(key)
            self.settle()

    def replace_text(self, selector, text):
        self.press(Keys.CONTROL + "a", text, Keys.ENTER, on=selector)

    def point_in(self, element, across=0.5, up=0.5):
        box = self.script("return arguments[0].getBoundingClientRect().toJSON()", element)
        return box["left"] + across * box["width"], box["bottom"] - up * box["height"]

    def mouse(self, kind, point, shift=False, held=False, clicks=1):
        event = {"type": f"mouse{kind}", "x": point[0], "y": point[1], "modifiers": 8 * shift}
        if kind != "Moved" or held:
            event |= {"button": "left", "clickCount": clicks}
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)

    def drag(self, start, end, shift=False):
        self.mouse("Pressed", start, shift)
        self.mouse("Moved", end, shift, held=True)
        self.mouse("Released", end, shift)
        self.settle()

    def double_click(self, point):
        """The page has time to answer the first click, as it does with a person's."""
        for clicks in (1, 2):
            self.mouse("Pressed", point, clicks=clicks)
            self.mouse("Released", point, clicks=clicks)
            self.settle()

    def cell(self, seconds, columns, column=1.0):
        """Where a time is on a heat map of `columns` columns, each `column` seconds long."""
        index, within = divmod(seconds / column, 1)
        return self.point_in(self.find("#heat-map"), (index + 0.5) / columns, within)

    def frames(self):
        return self.texts("#flame-labels > *")

    def frames_in_view(self):
        """Those that are not scrolled away."""
        source = """
        const view = document.getElementById("flame").getBoundingClientRect();
        return [...document.getElementById("flame-labels").children].flatMap((label) => {
          const { top, bottom } = label.getBoundingClientRect();
          return top >= view.top && bottom <= view.bottom ? [label.textContent] : [];
        });
        """
        return self.script(source)

    def scroll_graph(self, pixels):
        self.script("arguments[0].scrollTop = arguments[1]", self.find("#flame"), pixels)
        self.settle()

    def frame(self, name):
        return self.with_text("#flame-labels > *", name)

    def share(self, name):
        """The part of the graph's width that a frame has."""
        return self.frame(name).rect["width"] / self.find("#flame-sheet").rect["width"]

    def hover(self, name):
        self.mouse("Moved", self.point_in(self.frame(name)))
        self.settle()
        return self.text("#tooltip")

    def zoom_to(self, name):
        point = self.point_in(self.frame(name))
        self.drag(point, point)

    def color_at(self, canvas, point):
        """The red, green and blue that a canvas has at a point of the window."""
        source = """
        const [canvas, x, y] = arguments, box = canvas.getBoundingClientRect();
        const copy = new OffscreenCanvas(1, 1).getContext("2d");
        copy.drawImage(canvas, Math.round(box.left - x), Math.round(box.top - y));
        return [...copy.getImageData(0, 0, 1, 1).data.slice(0, 3)];
        """
        return self.script(source, self.find(canvas), *point)

    def color_of(self, name):
        return self.color_at("#flame canvas", self.point_in(self.frame(name)))

    def functions(self):
        return self.texts("#top td button")

    def row(self, name):
        return self.with_text("#top td button", name)

    def lanes(self):
        return self.texts(".lane .name")

    def lane_shares(self):
        return dict(zip(self.lanes(), self.texts("#lanes .gutter .muted")))

    def state(self):
        return dict(parse_qsl(urlsplit(self.driver.current_url).fragment))
