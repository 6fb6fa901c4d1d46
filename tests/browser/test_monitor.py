from playwright.sync_api import expect


def test_monitor_shows_live_status_and_final_report(app):
    app.open_tabs("Welds", "Watch a weld")
    app.click_button("Use an example")
    expect(app.get_field("Source")).to_have_value("burns-through-at-4s.mp4")
    app.click_button("Watch")
    expect(app.page.get_by_alt_text("The latest frame, with its outline")).to_be_visible()
    expect(app.page.get_by_role("img", name="Pool width (px)")).to_be_visible()
    app.expect_text("200 frames")
    app.expect_report_text("width")
