//! What a newcomer tries first.

use serde_json::json;
use tierline::testing::{Say, Script};

use crate::desk::{Desk, REFUND, Ran};

#[tokio::test]
async fn the_demo_fits_one_screen_and_leaves_its_turns() {
    let desk = Desk::empty();
    let demo = desk.run(&["demo"]).await;
    assert!(
        demo.code == 0 && demo.stdout.lines().count() <= 30,
        "{}{}",
        demo.stdout,
        demo.stderr
    );
    for shown in [
        "simulated",
        "cannot call tools: `small`",
        "(no-tool-support)",
        "past primary",
        "recovery round 1",
    ] {
        assert!(demo.stdout.contains(shown), "{shown}");
    }
    assert_eq!(
        desk.run(&["turns", "--json"])
            .await
            .json()
            .as_array()
            .unwrap()
            .len(),
        3
    );
}

#[tokio::test]
async fn without_a_file_the_keys_that_are_set_make_the_chain() {
    let desk = Desk::empty();
    let nothing = desk.run(&["run", "Hi"]).await;
    assert!(
        nothing.code == 2
            && nothing.stderr.contains("OPENAI_API_KEY")
            && nothing.stderr.contains("tierline init")
    );
    let keys = [
        ("GOOGLE_API_KEY", "key-1"),
        ("ANTHROPIC_API_KEY", "key-2"),
        ("OPENAI_API_KEY", ""),
    ];
    let checked = Ran::of(desk.command(&["check"]).envs(keys), b"").await;
    assert!(
        checked
            .stderr
            .contains("anthropic (claude-sonnet-5-5), then gemini"),
        "{}",
        checked.stderr
    );
}

#[tokio::test]
async fn init_writes_a_file_that_checks_and_never_overwrites_one() {
    let desk = Desk::empty();
    assert_eq!(
        (
            desk.run(&["init"]).await.code,
            desk.run(&["init"]).await.code
        ),
        (0, 2)
    );
    let keys = [("OPENAI_API_KEY", "key-1"), ("ANTHROPIC_API_KEY", "key-2")];
    let inventory = Ran::of(desk.command(&["check", "--json"]).envs(keys), b"")
        .await
        .json();
    assert_eq!(
        [
            &inventory["tiers"][1]["can_force_tool"],
            &inventory["tools"][0]["effect"]
        ],
        [&json!(false), &json!("read")]
    );
}

#[tokio::test]
async fn check_shows_the_chains_settings_as_the_file_has_them() {
    let desk = Desk::new(&[&Script::new([])], "").await;
    let file = desk.read("tierline.toml");
    desk.write(
        "tierline.toml",
        file.replace("[chain]", "[chain]\nreader_timeout = '9s'"),
    );
    let chain = &desk.run(&["check", "--json"]).await.json()["chain"];
    assert_eq!(
        (&chain["reader_timeout"], &chain["retries"]),
        (&json!("9s"), &json!(0))
    );
}

#[tokio::test]
async fn bad_usage_is_json_too_when_json_is_asked_for() {
    let ran = Desk::empty().run(&["run", "--json"]).await;
    assert_eq!(
        (ran.code, &ran.json()["error"]["kind"]),
        (2, &json!("config"))
    );
}

#[tokio::test]
async fn a_probe_reports_what_it_observed() {
    let desk = Desk::new(
        &[
            &Script::obedient(),
            &Script::new([Say::text("I called it.")]),
        ],
        REFUND,
    )
    .await;
    let probed = desk.run(&["check", "--probe", "--json"]).await;
    let observed = [0, 1].map(|at| probed.json()["tiers"][at]["supports_tools"].clone());
    assert_eq!((probed.code, observed), (1, [json!(true), json!(false)]));
}

#[tokio::test]
async fn a_window_is_tested_once_its_cost_is_stated_and_allowed() {
    let server = |keeps_start: bool, counted: u64| {
        Script::from_fn(move |seen| {
            let start = seen.user[0].chars().take(400).collect::<String>();
            Say::text(if keeps_start { &start } else { "Hm." }).usage(counted, 1)
        })
    };
    let scripts = [server(true, 1), server(false, 900_000), server(false, 4096)];
    let desk = Desk::new(&scripts.each_ref(), "").await;
    let flags = ["check", "--probe", "--window", "--json", "--max-cost"];

    let refused = desk.run(&[&flags[..], &["0.1"]].concat()).await;
    assert_eq!((refused.code, scripts[0].requests().len()), (2, 0));
    let cost = "`t2` takes about 806750 tokens, at about $0.16";
    assert!(refused.stderr.contains(cost), "{}", refused.stderr);

    let probed = desk.run(&flags[..4]).await.json();
    let failures = [0, 1, 2].map(|at| {
        let checks = probed["tiers"][at]["checks"].as_array().unwrap();
        let window = checks.iter().find(|check| check["name"] == "window");
        window.unwrap()["failure"].as_str()
    });
    assert_eq!(failures[..2], [None, None]);
    assert!(failures[2].unwrap().contains("counted 4096"));
}

#[tokio::test]
async fn a_tier_without_a_price_has_only_a_small_window_tested_unasked() {
    for (window, is_sent) in [(4096, true), (1_000_000, false)] {
        let script = Script::obedient();
        let server = script.serve().await.unwrap();
        let desk = Desk::empty();
        let file = format!(
            "[[tier]]\nid = 't'\nprovider = 'vllm'\nmodel = 'gpt-6-luna'\nbase_url = '{}'\n\
             window_tokens = {window}\nmax_output_tokens = 100",
            server.url()
        );
        desk.write("tierline.toml", file);
        let ran = desk.run(&["check", "--probe", "--window"]).await;
        assert!(ran.stderr.contains("no price"), "{}", ran.stderr);
        assert_eq!(!script.requests().is_empty(), is_sent);
    }
}

#[tokio::test]
async fn a_models_text_cannot_command_the_terminal() {
    let desk = Desk::new(&[&Script::new([Say::text("a\x1b[2Jb\u{202e}c")])], "").await;
    assert_eq!(
        desk.run(&["run", "Hi"]).await.stdout,
        "a\\u{1b}[2Jb\\u{202e}c\n"
    );
}
