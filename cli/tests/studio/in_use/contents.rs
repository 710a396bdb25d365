//! Compactions, sub-agents, files and budgets.

use std::fs;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use reqwest::Method;
use serde_json::json;
use tierline::providers::host::LlamaCpp;
use tierline::providers::{Capability, Content, ModelSpec, Provider};
use tierline::testing::{Say, Script, Server};
use tierline::{Agent, Chain, Context, Effect, Tool};

use super::desk::{Desk, obliging};
use super::tab::Tab;
use crate::studio::Studio;
use crate::turns;

/// A PNG of one pixel.
const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

fn chain_on(server: &Server) -> Chain {
    let model = ModelSpec::new("model", 100_000, 100)
        .with_capability(Capability::ForcedTools)
        .with_images(true);
    let tier = Provider::new(LlamaCpp).base_url(server.url()).model(model);
    Chain::new("chain", tier)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_compaction_is_a_step_and_later_attempts_show_what_it_left() {
    let Some(mut tab) = Tab::new() else { return };
    let script = Script::new([Say::call("dump", "{}"), Say::text("Done.")]);
    let server = script.serve().await.unwrap();
    let studio = Studio::start();
    let agent = Agent::builder("agent", chain_on(&server))
        .dynamic_tools([turns::tool(
            "dump",
            Effect::Read,
            "A line of the log.\n".repeat(900),
        )])
        .compact_at_tokens(2000)
        .store(studio.create_store().await);
    agent
        .build()
        .unwrap()
        .turn((), "Go.")
        .id("t")
        .await
        .unwrap();

    tab.open(&studio.page("turn", &[("turn", "t")]));
    assert!(tab.text(".headline").contains("made room"));
    let received = script.requests().pop().unwrap().results;
    assert_eq!(tab.texts(".replayed pre"), received);
    tab.click(".step.is-room", "");
    tab.wait_for(".inspector", "Tokens after");
    assert_eq!(tab.texts(".changed pre"), received);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sub_agent_is_linked_both_ways_and_its_call_waits_once_on_its_caller() {
    let Some(mut tab) = Tab::new() else { return };
    let server = obliging().serve().await.unwrap();
    let studio = Studio::start();
    let billing = Agent::builder("billing", chain_on(&server)).dynamic_tools([turns::tool(
        "refund",
        Effect::Consequential,
        "Paid.",
    )]);
    let billing = billing.build().unwrap();
    let hand_over = move |_: Context, (): ()| billing.turn((), "Call refund {}");
    let desk = Agent::builder("desk", chain_on(&server))
        .dynamic_tools([Tool::agent("billing", "Hand over.", Effect::Write, hand_over).erase()])
        .store(studio.create_store().await);
    let desk = desk.build().unwrap();
    desk.turn((), "Call billing {}").id("ticket").await.unwrap();

    tab.open(&studio.page("turn", &[("turn", "ticket")]));
    tab.click(".step.is-agent", "billing");
    tab.click(".inspector a", "Open its turn");
    tab.wait_for("h1", "Call refund");
    tab.click(".overview a", "Open in Approvals");
    tab.wait_for(".command", "tierline approve ticket ");
    tab.run("history.back()");
    tab.click(".overview a", "Open the caller");
    tab.wait_for("h1", "Call billing");

    tab.open(&studio.page("approvals", &[]));
    assert_eq!(tab.texts(".approval h2"), ["refund"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_attached_image_and_one_from_a_tool_are_drawn() {
    let Some(mut tab) = Tab::new() else { return };
    let camera = r#"[[tool]]
        id = "photo"
        description = "Take a photo."
        effect = "read"
        output = "content"
        input = { type = "object" }
        command = ["echo", '[{"image": "pixel.png"}]']"#;
    let script = Script::new([Say::call("photo", "{}"), Say::text("It is green.")]);
    let desk = Desk::with(camera, &[("primary", &script)]).await;
    fs::write(desk.path("pixel.png"), BASE64.decode(PIXEL).unwrap()).unwrap();
    desk.json(&["run", "Compare.", "--id", "t", "--attach", "pixel.png"]);
    let studio = desk.studio(&[]);

    tab.open(&studio.page("turn", &[("turn", "t")]));
    tab.wait_until("one('.exchange img').naturalWidth === 1");
    tab.click(".action", "photo");
    tab.wait_until("one('section.result img').naturalWidth === 1");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_could_run_a_script_is_only_offered_to_save() {
    let studio = Studio::start();
    let server = obliging().serve().await.unwrap();
    let agent = Agent::builder("agent", chain_on(&server)).store(studio.create_store().await);
    let input = vec![
        Content::text("Look."),
        Content::image("image/svg+xml", "<svg/>"),
    ];
    agent
        .build()
        .unwrap()
        .turn((), input)
        .id("t")
        .await
        .unwrap();

    let file = studio.api("turn", &[("turn", "t")]).await["input"]["files"][0].take();
    assert_eq!(file["is_image"], json!(false));
    let path = format!("/api/file?turn=t&file={}", file["id"].as_str().unwrap());
    let response = studio.request(Method::GET, &path).send().await.unwrap();
    assert_eq!(
        response.headers()["content-type"],
        "application/octet-stream"
    );
    assert_eq!(response.text().await.unwrap(), "<svg/>");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_budget_shows_its_spending_against_the_limit_that_the_file_has_now() {
    let Some(mut tab) = Tab::new() else { return };
    let budget = "[[budget]]\nid = 'acme'\nmax_cost = 50.0";
    let desk = Desk::with(budget, &[("primary", &obliging())]).await;
    desk.json(&["run", "Hello.", "--id", "t", "--budget", "acme"]);
    let studio = desk.studio(&[]);

    tab.open(&studio.page("turn", &[("turn", "t")]));
    tab.click(".overview a", "acme");
    tab.wait_for(".meter", "$0.020 of $50.000");
    desk.edit_file("50.0", "0.01");
    tab.wait_for(".badge", "used up");
}
