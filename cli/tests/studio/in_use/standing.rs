//! Turns that are running, have crashed, or have waited too long.

use tierline::testing::{Say, Script};

use super::desk::{Desk, obliging};
use super::tab::Tab;

const SHORT_LEASE: &str = "[agent]\nlease = '3s'";
const TIME: &str = ".overview [data-key='Time'] dd";

#[tokio::test(flavor = "multi_thread")]
async fn time_moves_while_a_reply_streams() {
    let Some(mut tab) = Tab::new() else { return };
    let script = Script::new([Say::text("Let me see").then_stall()]);
    let desk = Desk::with("[chain]\nidle_timeout = '10m'", &[("primary", &script)]).await;
    let _owner = desk.start("live", "Hello.");
    let studio = desk.studio(&[]);

    tab.open(&studio.page("turn", &[("turn", "live")]));
    tab.wait_for(".step.is-attempt", "running");
    let first = tab.text(TIME);
    tab.wait_until(&format!("one({TIME:?}).textContent !== {first:?}"));
    assert!(tab.text(TIME).ends_with('s'));
    assert_eq!(tab.text(".headline .badge"), "running");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_is_running_until_its_owner_dies() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::with(SHORT_LEASE, &[("primary", &obliging())]).await;
    let studio = desk.studio(&[]);

    for (tool, once_dead) in [("slow_read", "interrupted"), ("slow_write", "unknown")] {
        let owner = desk.start(tool, &format!("Call {tool} {{}}"));
        tab.open(&studio.page("turn", &[("turn", tool)]));
        tab.wait_for(".action .badge", "running");
        assert_eq!(tab.texts(".headline .badge"), ["running"]);

        drop(owner);
        tab.wait_for(".action .badge", once_dead);
        assert_eq!(tab.texts(".headline .badge")[0], "no owner");
        assert_eq!(tab.text(TIME), "–");
        assert!(
            tab.text(".ownerless pre")
                .starts_with("tierline resume slow_")
        );
    }
    tab.click(".action", "slow_write");
    tab.wait_for(".inspector", "nothing says whether it took effect");

    tab.open(&studio.page("turns", &[("filter", "orphaned")]));
    assert_eq!(tab.texts("tbody code"), ["slow_write", "slow_read"]);
    tab.open(&studio.page("turns", &[("filter", "unknown")]));
    assert_eq!(tab.texts("tbody code"), ["slow_write"]);
    assert!(tab.text("tbody").contains("1 unknown write"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_expired_call_says_so_and_offers_no_approval() {
    let Some(mut tab) = Tab::new() else { return };
    let desk = Desk::new().await;
    desk.run("late", "Call hold_seat {}");
    let studio = desk.studio(&["--decide"]);

    tab.open(&studio.page("approvals", &[]));
    tab.wait_for(".standing", "cannot be approved");
    assert_eq!(tab.texts(".decide button:enabled"), ["Deny…"]);
    assert!(!tab.text(".command").contains("tierline approve"));
    for view in ["turns", "turn", "decisions"] {
        tab.open(&studio.page(view, &[("turn", "late")]));
        assert!(tab.text(".badge").contains("expired"), "{view}");
    }
}
