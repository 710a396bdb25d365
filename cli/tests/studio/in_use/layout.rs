//! Where things are on the screen, and whether they can be read.

use serde_json::json;
use tierline::providers::Reason;
use tierline::testing::{Say, Script};

use super::VIEWS;
use super::desk::{Desk, obliging};
use super::tab::Tab;

/// The tabs, filters, buttons and bars that are not wholly within the screen's width.
const OFF_SCREEN: &str = "all('.top a, .filters a, button, input, .track, .card')
    .filter((it) => it.getBoundingClientRect().right > document.documentElement.clientWidth)
    .map((it) => it.outerHTML)";

const OVERPRINTED_LABELS: &str = "all('.axis, .times').flatMap((axis) => {
    const labels = [...axis.children].filter((label) => label.offsetWidth);
    const box = (at) => labels[at].getBoundingClientRect();
    return labels.filter((_, at) => at && box(at - 1).right > box(at).left).map((it) => it.textContent);
})";

/// The badges whose contrast, as WCAG defines it, is under 4.5.
const FAINT_BADGES: &str = "
    const canvas = new OffscreenCanvas(1, 1).getContext('2d');
    const luminance = (colour) => {
        canvas.fillStyle = colour;
        canvas.fillRect(0, 0, 1, 1);
        const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data]
            .map((byte) => byte / 255)
            .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    all('.badge').filter((badge) => {
        const style = getComputedStyle(badge);
        const ratio = luminance(style.color) / luminance(style.backgroundColor);
        return Math.max(ratio, 1 / ratio) < 4.5;
    }).map((badge) => badge.className)";

/// A desk whose every turn falls back.
async fn troubled_desk() -> Desk {
    let down = Script::new([Say::fail(Reason::Unavailable)]);
    let settings = "[chain]\nretries = 0\n[[budget]]\nid = 'all'\nmax_cost = 50.0";
    Desk::with(settings, &[("primary", &down), ("backup", &obliging())]).await
}

#[tokio::test(flavor = "multi_thread")]
async fn everything_is_within_reach_on_a_phone() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = troubled_desk().await;
    let id = "a-long-id-".repeat(8);
    desk.ask_for_refund(&id);
    let studio = desk.studio(&["--decide"]);

    tab.resize(390, 800);
    for view in VIEWS {
        tab.open(&studio.page(view, &[("turn", &id)]));
        assert!(tab.texts(".notice").is_empty(), "{view}");
        assert_eq!(tab.run(OFF_SCREEN), json!([]), "{view}");
        assert_eq!(tab.run(OVERPRINTED_LABELS), json!([]), "{view}");
        assert_eq!(
            tab.run("document.documentElement.scrollWidth <= 390"),
            true,
            "{view}"
        );
    }
    tab.open(&studio.page("turn", &[("turn", &id)]));
    assert_eq!(tab.run("one('.step .track').offsetWidth > 300"), true);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_right_to_left_reply_keeps_its_order_around_an_order_id() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    let studio = desk.studio(&[]);

    for (id, words) in [
        ("hebrew", ["ההזמנה", "A-1042", "נשלחה"]),
        ("arabic", ["الطلب", "A-1042", "وصل"]),
        ("id-first", ["A-1042", "נשלחה", "אתמול"]),
    ] {
        desk.run(id, &words.join(" "));
        tab.open(&studio.page("turn", &[("turn", id)]));
        for selector in ["h1", ".exchange > :nth-child(2) .prose", ".answer pre"] {
            let lefts = tab.run(&format!(
                "const text = document.createTreeWalker(one({selector:?}), NodeFilter.SHOW_TEXT).nextNode();
                {}.map((word) => {{
                    const range = new Range();
                    range.setStart(text, text.data.indexOf(word));
                    range.setEnd(text, text.data.indexOf(word) + word.length);
                    return range.getBoundingClientRect().left;
                }})",
                json!(words)
            ));
            let lefts: Vec<f64> = serde_json::from_value(lefts).unwrap();
            assert!(
                lefts.is_sorted_by(|a, b| a > b),
                "{id}, {selector}: {lefts:?}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_argument_of_several_lines_is_shown_as_lines() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    let note = "Dear customer,\nwe are sorry.\nThe desk";
    desk.run(
        "t",
        &format!("Call refund {}", json!({"order": "A-1", "note": note})),
    );
    let studio = desk.studio(&[]);

    tab.open(&studio.page("approvals", &[]));
    assert_eq!(tab.run("one('pre.lines').innerText"), note);
    tab.click(".approval a", "Call refund");
    tab.wait_for(".inspector pre.lines", note);
}

#[tokio::test(flavor = "multi_thread")]
async fn badges_of_every_colour_have_enough_contrast() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = troubled_desk().await;
    desk.run("good", "Hello.");
    desk.run("bad", "Call hold_seat {}");
    desk.ask_for_refund("accent");
    desk.ask_for_refund("plain");
    desk.json(&["cancel", "plain"]);
    let studio = desk.studio(&[]);

    tab.open(&studio.page("turns", &[]));
    tab.wait_until("new Set(all('.badge').map((it) => it.className)).size === 5");
    for scheme in ["light", "dark"] {
        tab.prefer(scheme);
        assert_eq!(tab.run(FAINT_BADGES), json!([]), "{scheme}");
    }
}
