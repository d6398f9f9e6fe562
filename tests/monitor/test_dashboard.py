"""The dashboard in Chromium."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from mpcloop import Problem
from mpcloop.solver.settings import Tokens
from mpcloop.store import End, Source
from mpcloop_client import connect
from tests.monitor.samples import episode
from tests.replicas import PATIENT, replica
from tests.servers import PATIENCE, require
from tests.store.samples import publish, steps

MARKUP = "<img src=x onerror=alert(1)> & #?"
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"))


@pytest.fixture
def page(browser):
    """A page that may have no error in its scripts or its drawing, nor ask any other host."""
    with browser.new_context() as context:
        page, errors, hosts = context.new_page(), [], set()
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda line: "Failed to load" in line.text or errors.append(line.text))
        page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        yield page
        assert (errors, len(hosts)) == ([], 1)


def test_it_fills_in_as_a_plant_runs(page, served, group):
    page.goto(served.url)
    expect(page.locator("#cost")).to_contain_text("No steps yet")
    expect(page.locator("#rollback")).to_be_disabled()
    with connect(served.address, timeout=PATIENT) as client:
        plant = client.plant("tank", id=MARKUP, deadline=PATIENT)
        while plant.step([1, 0], forecast=[[0.0]], cost=4.0).number < 10:
            pass
        publish(group, 2)
        group.reject(MARKUP, {MARKUP: MARKUP})
        while plant.step([1, 0], forecast=[[0.0]], cost=4.0).theta_version == 0:
            pass
        plant.step([1, 0], forecast=[[0.0]], cost=4.0)
    expect(page.locator("#cost .version")).to_have_text(["v0", "v1"])
    expect(page.locator("#traces .planned").first).to_have_attribute("points", re.compile(","))
    expect(page.locator("#traces h3")).to_contain_text(["level", "heat", "pump"])
    expect(page.locator("#traces figure").first).to_contain_text("brim")
    expect(page.locator("#legend span")).to_contain_text(["error", "effort", "brim"])
    expect(page.locator("#theta tr").nth(1).locator("td")).to_have_text(["gain", "1", "2", "+100%"])
    expect(page.locator("#latency polygon").first).to_be_visible()
    expect(page.locator("#plant option")).to_have_text(MARKUP)
    expect(page.locator("#decisions summary p")).to_have_text([MARKUP, "gain 2"])
    assert page.locator("main img").count() == 0
    expect(page.locator("#episodes")).to_be_hidden()
    expect(page.locator("#tiles")).not_to_contain_text("Exploration")


def test_it_shows_what_episodes_cost_once_they_end(page, served, group):
    for number, (version, cost) in enumerate([(-1, 9), (0, 2), (0, 4), (1, 1)]):
        run = episode(group.schema, number, 10, MARKUP, End.TERMINAL if version else End.TRUNCATED)
        run.records["version"], run.records["previous_cost"] = version, cost
        run.records["source"] = Source.EXPLORATION if number == 1 else Source.MPC
        group.append(run)
    page.goto(served.url)
    expect(page.locator("#episodes .version")).to_have_text(["v0", "v1"])
    expect(page.locator("#episodes .episode")).to_have_count(3)
    expect(page.locator("#episodes .episode").last).to_contain_text("10 in 10 steps, terminal")
    expect(page.locator("#episode-versions tr").last.locator("td")).to_have_text(
        ["v0", "2", "30", "10", "0%"]
    )
    expect(page.locator("#tiles")).to_contain_text("Cost per episode10−67% from 30 under v0")
    expect(page.locator("#tiles")).to_contain_text("Exploration25%")


def test_it_draws_a_large_problem_with_revenues_no_theta_and_wild_data(page):
    problem = Problem("wide", horizon=1)
    x, u, price = problem.state("x", size=30), problem.action("u"), problem.constant("price")
    problem.step(x=x + u)
    problem.cost(effort=u**2, sales=-(price**2))
    with replica(problems=[problem]) as served:
        run = steps(problem.build().schema, 40)
        run.records["time"], run.records["version"], run.records["source"] = 0, -1, 2
        run.records["state"][:, :3] = [1e20, np.nan, 0]
        run.records["previous_cost"][20:30], run.records["action"][-1] = 1.7e308, np.nan
        served.store.group(problem.build().schema).append(run)
        page.goto(served.url)
        expect(page.locator("#plant-note")).to_contain_text("7 more not shown")
        expect(page.locator("#legend span").last).to_contain_text("sales−")
        expect(page.locator("#latency")).to_contain_text("No steps answered")


def test_a_reload_keeps_the_chosen_problem(page):
    with replica() as served:
        page.goto(served.url)
        page.locator("#problem").select_option("tank")
        expect(page).to_have_url(re.compile("problem=tank"))
        page.reload()
        expect(page.locator("#problem")).to_have_value("tank")


def test_an_operator_signs_in_approves_pauses_and_rolls_back(page, model):
    with replica(problems=[model], tokens=Tokens("plant-token", "operator-token")) as served:
        group = served.store.group(model.schema, MARKUP)
        group.append(steps(model.schema, 1))
        publish(group, 2, pending=True)
        page.goto(served.url)
        for token in ("plant-token", "operator-token"):
            assert group.head().pending
            page.get_by_label("Operator token").fill(token)
            page.get_by_text("Sign in").click()
            page.get_by_role("button", name="Approve v1").click()
        page.get_by_role("button", name="Pause learning").click()
        expect(page.locator("#learner")).to_have_text("learning paused")
        expect(page.locator("#tiles")).to_contain_text("Stable θv1")
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Roll back").click()
        expect(page.locator("#tiles")).to_contain_text("Stable θv2")
        assert (group.head().paused, group.head().stable.theta[0]) == (True, 1)
    expect(page.locator("#trouble")).to_contain_text("Not up to date")
