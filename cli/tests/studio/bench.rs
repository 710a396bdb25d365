//! `bench`, against simulated providers. They run on the runtime's workers while the test waits for
//! the command.

use std::fs;
use std::process::Output;

use serde_json::{Value, json};
use tempfile::TempDir;
use tierline::providers::Reason;
use tierline::testing::{Say, Script, Server};

use crate::browser::{Browser, assert_markup_is_inert, between};
use crate::studio::{column, tierline};
use crate::turns::MARKUP;

const TOOLS: &str = r#"
[[tool]]
id = "refund"
description = "Refund an order."
effect = "consequential"
grant = "refunds"
input = { type = "object" }
command = ["TIERLINE", "init", "--config", "refunded.toml"]

[deliverable]
id = "submit"
description = "Submit the answer."
input = { type = "object" }
"#;

struct Project {
    folder: TempDir,
    _servers: Vec<Server>,
}

impl Project {
    /// A file with these tiers, and a tool that leaves a file behind. The tier `small` is
    /// text-only.
    async fn new(tiers: &[(&str, &Script)]) -> Self {
        let mut file = TOOLS.replace(
            r#""TIERLINE""#,
            &json!(env!("CARGO_BIN_EXE_tierline")).to_string(),
        );
        let mut servers = Vec::new();
        for (id, script) in tiers {
            let url = servers.push_mut(script.serve().await.unwrap()).url();
            let tools = *id != "small";
            file += &format!(
                "[[tier]]\nid = '{id}'\nprovider = 'openai-chat'\nmodel = 'm'\n\
                base_url = '{url}'\nsupports_tools = {tools}\ncan_force_tool = {tools}\n\
                window_tokens = 8000\nmax_output_tokens = 100\n"
            );
        }
        let project = Self {
            folder: TempDir::new().unwrap(),
            _servers: servers,
        };
        project.write("tierline.toml", file);
        project
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), bytes).unwrap();
    }

    fn batch(&self, prompts: impl IntoIterator<Item = String>) {
        let lines = prompts.into_iter().enumerate();
        let jobs = lines.map(|(id, prompt)| json!({"id": id, "prompt": prompt}).to_string() + "\n");
        self.write("jobs.jsonl", jobs.collect::<String>());
        let jobs = fs::File::open(self.folder.path().join("jobs.jsonl")).unwrap();
        let mut batch = tierline(self.folder.path());
        let output = batch.arg("batch").stdin(jobs).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    /// The document of `report.html`, once its scripts have run.
    fn report_in(&self, browser: &Browser) -> String {
        let url = reqwest::Url::from_file_path(self.folder.path().join("report.html")).unwrap();
        browser.document(url.as_str())
    }

    fn bench(&self, args: &[&str]) -> Output {
        tierline(self.folder.path())
            .arg("bench")
            .args(args)
            .output()
            .unwrap()
    }

    fn bench_json(&self, args: &[&str]) -> (Option<i32>, Value) {
        let output = self.bench(&[args, &["--json"]].concat());
        (
            output.status.code(),
            serde_json::from_slice(&output.stdout).unwrap(),
        )
    }
}

fn hello() -> Script {
    Script::new([Say::text("Hello.")])
}

#[tokio::test(flavor = "multi_thread")]
async fn each_tier_of_a_mixed_chain_gets_exactly_its_requests() {
    let limited = Script::new([
        Say::fail(Reason::RateLimited).retry_after(std::time::Duration::from_hours(1))
    ]);
    let project = Project::new(&[("limited", &limited), ("small", &hello())]).await;
    let (code, report) = project.bench_json(&["--requests", "5", "--concurrency", "2"]);

    let tiers = &report["tiers"];
    assert_eq!((code, limited.requests().len()), (Some(0), 5));
    assert_eq!(
        (column(tiers, "requests"), column(tiers, "errors")),
        (json!([5, 5]), json!([5, 0]))
    );
    for (time, at) in [
        ("first_output_ms", "p50"),
        ("first_output_ms", "p95"),
        ("total_ms", "p99"),
    ] {
        assert!(
            tiers[0][time][at].is_null() && tiers[1][time][at].is_number(),
            "{report}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_table_suggests_timeouts_only_from_a_sample_that_is_large_enough() {
    let project = Project::new(&[("only", &hello())]).await;
    let printed = |args: &[&str]| String::from_utf8(project.bench(args).stdout).unwrap();
    let few = printed(&["--requests", "3"]);
    let enough = printed(&[]);
    assert!(
        few.contains("too small") && !few.contains("first_output_timeout"),
        "{few}"
    );
    assert!(
        enough.contains("first_output_timeout = \"") && !enough.contains("too small"),
        "{enough}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replay_runs_no_write_and_leaves_no_store() {
    let script = Script::from_fn(|seen| {
        Say::call(
            if seen.results.is_empty() {
                "refund"
            } else {
                "submit"
            },
            "{}",
        )
    });
    let project = Project::new(&[("only", &script)]).await;
    project.write(
        "prompts.jsonl",
        "{\"prompt\": \"One.\"}\n{\"prompt\": \"Two.\"}\n",
    );
    let (code, report) = project.bench_json(&["--prompts", "prompts.jsonl", "--grant", "refunds"]);

    assert_eq!(
        (code, &report["tiers"][0]["conduct"]["delivered_first_try"]),
        (Some(0), &json!(2))
    );
    assert_eq!(script.requests()[1].results, ["The call succeeded."]);
    assert_eq!(
        fs::read_dir(project.folder.path()).unwrap().count(),
        2,
        "the file and the prompts"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn prompts_are_read_as_editors_and_shells_save_them() {
    let text = "\u{feff}{\"id\": 1, \"prompt\": \"Café\"}\r\n\r\n  {\"prompt\": \"注文\"}";
    let script = Script::new([Say::call("submit", "{}")]);
    let project = Project::new(&[("only", &script)]).await;
    project.write("prompts.jsonl", text);
    project.bench(&["--prompts", "prompts.jsonl"]);
    assert_eq!(
        Vec::from_iter(script.requests().into_iter().flat_map(|seen| seen.user)),
        ["Café", "注文"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn bad_input_is_refused_before_any_request() {
    let script = hello();
    let project = Project::new(&[("only", &script)]).await;
    project.write("broken.jsonl", "{\"prompt\": \"Fine.\"}\n{\"prompt\": ");
    project.write("blank.jsonl", "\n\n");
    for (args, words) in [
        (["--prompts", "broken.jsonl"], "broken.jsonl: line 2"),
        (["--prompts", "blank.jsonl"], "no prompts"),
        (["--prompts", "absent.jsonl"], "absent.jsonl"),
        (["--html", "absent/report.html"], "cannot be written"),
        (["--requests", "0"], "--requests"),
        (["--concurrency", "0"], "--concurrency"),
    ] {
        let (code, result) = project.bench_json(&args);
        assert_eq!(code, Some(2), "{args:?}");
        assert!(
            result["error"]["message"].as_str().unwrap().contains(words),
            "{result}"
        );
    }
    assert!(script.requests().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bench_that_gets_no_answer_fails() {
    let project = Project::new(&[("down", &Script::new([Say::fail(Reason::Auth)]))]).await;
    let (code, report) = project.bench_json(&["--requests", "2"]);
    assert_eq!(
        (code, column(&report["tiers"][0]["failures"], "reason")),
        (Some(1), json!(["auth"]))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_html_report_draws_its_plots_by_itself_and_runs_no_providers_markup() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let rude = Script::new([Say::raw(
        500,
        json!({"error": {"message": MARKUP}}).to_string(),
    )]);
    let project = Project::new(&[("rude", &rude), ("polite", &hello())]).await;
    project.bench(&["--requests", "2", "--html", "report.html"]);

    let page = project.report_in(&browser);
    assert_eq!(
        page.matches(r#"<i class="median" style"#).count(),
        2,
        "{page}"
    );
    assert_markup_is_inert(&page);
}

/// A model that submits `answer`. The deliverable's schema takes any object.
fn submitting(answer: &Value) -> Script {
    Script::new([Say::call("submit", answer)])
}

#[tokio::test(flavor = "multi_thread")]
async fn the_report_of_a_replay_shows_a_diverged_turn_side_by_side_as_text() {
    let Some(browser) = Browser::find() else {
        return;
    };
    let primary = submitting(&json!({"currency": "EUR", "total": 7}));
    let strays = Script::new([
        Say::call("refund", json!({"note": MARKUP, "why": "הזמנה A-1 אבדה"})),
        Say::text(MARKUP).and_call("submit", json!({"currency": "EUR", "total": 8})),
    ]);
    let project = Project::new(&[("primary", &primary), ("strays", &strays)]).await;
    project.batch([MARKUP.to_owned()]);
    project.bench(&["--replay", "--html", "report.html"]);

    let page = project.report_in(&browser);
    assert_markup_is_inert(&page);
    let main = between(&page, "<main>", "</main>");
    for shown in [
        "As recorded",
        "<strong>100%</strong>",
        "<strong>0%</strong>",
        "Where strays diverged",
        "Recorded, on primary",
        "Replayed on strays",
        r#"<li class="differs"><p><strong>refund</strong>"#,
        "<span>  \"currency\": \"EUR\",\n</span><mark>  \"total\": 7\n</mark>",
        "<mark>  \"total\": 8\n</mark>",
        "<bdi>\"הזמנה A-1 אבדה\"</bdi>",
    ] {
        assert!(main.contains(shown), "there is no {shown} in {main}");
    }
    assert!(!main.contains("Where primary diverged"), "{main}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_report_of_a_replay_is_bounded_and_still_shows_where_long_deliverables_differ() {
    let long = |last_words: &str| json!({"text": "é".repeat(5000) + last_words});
    let (primary, other) = (submitting(&long("then")), submitting(&long("now")));
    let project = Project::new(&[("primary", &primary), ("other", &other)]).await;
    project.batch((0..53).map(|number| format!("{number} {}", "注".repeat(2000))));
    project.bench(&["--replay", "--concurrency", "4", "--html", "report.html"]);

    let page = fs::read_to_string(project.folder.path().join("report.html")).unwrap();
    let data = between(&page, r#"type="application/json">"#, "</script>");
    let data: Value = serde_json::from_str(data).unwrap();
    let length = |list: &Value| list.as_array().unwrap().len();
    assert_eq!(
        length(&data["report"]["tiers"][1]["replay"]["diverged"]),
        53
    );
    assert_eq!(length(&data["divergences"]), 50);
    let first = &data["divergences"][0];
    assert!(first.to_string().len() < 6000, "{first}");
    for (side, end) in [("recorded", "éthen"), ("replayed", "énow")] {
        assert!(
            first[side]["deliverable"].to_string().contains(end),
            "{first}"
        );
    }
}
