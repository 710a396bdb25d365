use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tierline_providers::internal::check_history;

use super::ledger::{Ledger, is_ledger};
use super::shorten::{SHORTEST, cap_for, head_and_tail};
use super::*;
use crate::facts;
use crate::providers::{Content, Reply, ToolResult, ToolSpec};
use crate::record::History as _;

fn offers() -> Arc<[Offer]> {
    let offer = |name: &str, effect| Offer {
        spec: ToolSpec::new(name, "", json!({})),
        effect,
        revision: None,
        wrapped: false,
    };
    Arc::new([
        offer("lookup", Effect::Read),
        offer("note", Effect::Write),
        offer("refund", Effect::Consequential),
    ])
}

/// One call and its result, which is an error if it begins as one.
fn step(tool: &str, arguments: &Value, result: &str) -> [Message; 2] {
    let reply = Reply::new().with_call(tool, arguments.to_string());
    let call = reply.calls().next().unwrap();
    let mut result = ToolResult::output(call, result);
    result.is_error = ["Refused", "Denied", "Unknown", "Failed"]
        .iter()
        .any(|word| result.text.starts_with(word));
    [reply.into(), Message::Tool(vec![result])]
}

fn ledger_lines(ledger: &str) -> Vec<Value> {
    let lines = ledger.lines().skip(1);
    lines.map(|line| line.parse().unwrap()).collect()
}

fn ledger_of(messages: &[Message], share: usize) -> Vec<Value> {
    ledger_lines(&Ledger::of(messages, &offers()).within(share).unwrap())
}

/// How many writes the conversation tells of, in whatever form.
fn writes_told(history: &[Message]) -> u64 {
    let mut writes = 0;
    for message in history {
        match message {
            Message::Assistant(reply) => {
                writes += reply.calls().filter(|call| call.name() != "lookup").count() as u64;
            }
            Message::User(content) => {
                let texts = content.iter().filter_map(Content::as_text);
                for line in texts.filter(|text| is_ledger(text)).flat_map(ledger_lines) {
                    writes += line["more_calls"].as_u64().unwrap_or(1);
                }
            }
            _ => {}
        }
    }
    writes
}

/// Takes every step as a driver would, with summaries that are too long.
fn make_room(plan: &mut Plan, window: u32) -> Vec<Compaction> {
    let mut compactions = Vec::from_iter(plan.shorten());
    compactions.extend(plan.clear());
    let text_limit = plan.text_limit(window);
    while let Some(excerpt) = plan.excerpt(text_limit) {
        assert!(excerpt.text().len() <= text_limit);
        compactions.extend(plan.summarise(&excerpt, Some(&"\"é\n".repeat(5000))));
        assert!(compactions.len() < 200, "summarising does not end");
    }
    compactions
}

#[derive(Clone, Debug)]
struct Turn {
    input_bytes: usize,
    has_image: bool,
    steps: Vec<(&'static str, usize)>,
}

fn turns() -> impl Strategy<Value = Vec<Turn>> {
    let tool = prop::sample::select(&["lookup", "note", "refund", "retired"][..]);
    let result_bytes =
        prop_oneof![5 => 1..300_usize, 3 => 300..6000_usize, 1 => 6000..90_000_usize];
    let steps = prop::collection::vec((tool, result_bytes), 0..8);
    let turn = (1..1500_usize, prop::bool::weighted(0.1), steps);
    let turn = turn.prop_map(|(input_bytes, has_image, steps)| Turn {
        input_bytes,
        has_image,
        steps,
    });
    prop::collection::vec(turn, 1..25)
}

struct Conversation {
    history: Vec<Message>,
    input_at: usize,
    window: u32,
}

impl Conversation {
    /// Makes room for as long as the model, at four bytes to a token, would refuse the request.
    fn fit(&mut self) {
        while size::tokens(size::of_all(&self.history)) > self.window.into() {
            let request = Request::from_history(self.history.clone());
            let pressure = Pressure::Overflow {
                window: self.window,
            };
            let mut plan = Plan::new(&request, self.input_at, &offers(), pressure).unwrap();
            let compactions = make_room(&mut plan, self.window);
            assert!(compactions.is_sorted_by_key(|compaction| compaction.method as u8));

            let before = self.history.clone();
            let input = before[self.input_at].clone();
            for compaction in compactions {
                let stored: Compaction = serde_json::from_value(json!(compaction)).unwrap();
                self.history.edit(&stored.edits);
                self.input_at = stored.moved(self.input_at);
            }
            assert_eq!(self.history, plan.history);
            assert_eq!(self.history[self.input_at], input);
            assert_eq!(check_history(&self.history), Ok(()));
            assert_eq!(writes_told(&self.history), writes_told(&before));
            assert!(size::of_all(&self.history) < size::of_all(&before));
            if let Some(Message::Tool(results)) = self.history.last() {
                assert!(
                    results[0].text.starts_with('r'),
                    "the newest result is gone"
                );
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_conversation_comes_to_fit_and_loses_no_write(turns in turns(), window in 3000..20_000_u32) {
        let mut conversation = Conversation { history: Vec::new(), input_at: 0, window };
        for (number, turn) in turns.into_iter().enumerate() {
            let mut input = vec![Content::text("i".repeat(turn.input_bytes))];
            input.extend(turn.has_image.then(|| Content::image("image/png", [0])));
            conversation.input_at = conversation.history.len();
            conversation.history.push(Message::user(input));
            conversation.fit();
            for (tool, bytes) in turn.steps {
                conversation.history.extend(step(tool, &json!({"n": number}), &"r".repeat(bytes)));
                conversation.fit();
            }
            conversation.history.push(Message::assistant("Done."));
        }
    }

    #[test]
    fn shortened_text_keeps_its_cap_and_both_ends(text in "[aé€😀]{0,600}", cap in 0..1200_usize) {
        let short = head_and_tail(&text, cap);
        prop_assert!(short.len() <= cap.max(SHORTEST));
        prop_assert_eq!(short.chars().next(), text.chars().next());
        prop_assert_eq!(short.chars().last(), text.chars().last());
    }
}

#[test]
fn a_result_that_is_shortened_twice_says_all_that_is_missing() {
    let twice = head_and_tail(&head_and_tail(&"x".repeat(100_000), 5000), 1000).into_owned();
    let left_out = facts::read_middle_left_out(&twice).unwrap();
    assert_eq!(left_out + twice.matches('x').count(), 100_000);
}

#[test]
fn the_cap_takes_from_the_longest_alone() {
    assert_eq!(cap_for(100, vec![10, 500, 30, 200]), 30);
    assert_eq!(cap_for(240, vec![10, 500, 30, 200]), 100);
    assert_eq!(cap_for(740, vec![10, 500, 30, 200]), usize::MAX);
}

#[test]
fn the_ledger_has_the_writes_of_a_child_that_failed() {
    let refund = json!({"tool": "refund", "arguments": {"id": "A"}, "outcome": "ran"});
    let why = facts::with_child_writes(&"long ".repeat(100), &json!([refund]).to_string());
    let lines = ledger_of(&step("billing", &json!({}), &facts::failed(&why)), 10_000);
    assert_eq!(lines.len(), 2);
    for field in ["tool", "arguments", "outcome"] {
        assert_eq!(lines[1][field], refund[field]);
    }
}

#[test]
fn the_ledger_has_each_writes_outcome_and_no_read_or_refusal() {
    let order = |id: &str| json!({"id": id});
    let mut messages = [
        step("lookup", &order("A"), "found"),
        step("refund", &order("B"), "paid"),
        step("refund", &order("C"), &facts::invalid("why")),
        step("refund", &order("D"), facts::EXPIRED),
        step("refund", &order("E"), facts::INTERRUPTED),
        step("note", &order("F"), &facts::failed("Refused (by the bank)")),
        step("refund", &order("G"), facts::DRAFTED),
        step("refund", &order("H"), facts::DRAFTED),
        step("refund", &order("I"), facts::DRAFTED),
    ]
    .concat();
    for (id, ran, result) in [
        ("G", true, "paid"),
        ("H", false, facts::EXPIRED),
        ("Z", true, ""),
    ] {
        let notice = facts::draft_settled("refund", &order(id).to_string(), ran, result);
        messages.push(Message::user(notice));
    }
    let lines = ledger_of(&messages, usize::MAX);
    let told = lines
        .iter()
        .map(|line| format!("{} {}", line["arguments"]["id"], line["outcome"]).replace('"', ""));
    let expected = [
        "B ran",
        "D denied",
        "E unknown",
        "F failed",
        "G ran",
        "H denied",
        "I held",
    ];
    assert_eq!(told.collect::<Vec<_>>(), expected);
}

#[test]
fn the_ledger_has_the_arguments_that_ran_even_after_shortening() {
    let ran = json!({"a": "x".repeat(2000), "cents": 40});
    let told = facts::arguments_replaced(&ran.to_string(), &"r".repeat(90_000));
    let mut messages = vec![Message::user("Hi")];
    messages.extend(step("refund", &json!({"cents": 9000}), &told));
    let pressure = Pressure::Overflow { window: 1000 };
    let mut plan = Plan::new(&Request::from_history(messages), 0, &offers(), pressure).unwrap();
    plan.shorten().unwrap();
    assert_eq!(ledger_of(&plan.history, 1000)[0]["arguments"]["cents"], 40);
}

#[test]
fn a_full_ledger_keeps_the_consequential_and_the_newest_and_counts_the_rest() {
    let mut messages = Vec::new();
    for number in 0..100 {
        let tool = if number < 5 { "refund" } else { "note" };
        messages.extend(step(tool, &json!({"n": number}), "done"));
    }
    let lines = ledger_of(&messages, 800);
    let listed: HashSet<u64> = lines
        .iter()
        .filter_map(|line| line["arguments"]["n"].as_u64())
        .collect();
    assert!([0, 1, 2, 3, 4, 98, 99].iter().all(|n| listed.contains(n)));
    let counted = json!({"tool": "note", "more_calls": 100 - listed.len()});
    assert_eq!((listed.len() < 15, lines.last()), (true, Some(&counted)));
}

#[test]
fn long_arguments_keep_their_ids_and_amounts() {
    let arguments =
        json!({"a": "x".repeat(9000), "cents": 700, "id": "A-1", "z": "x".repeat(9000)});
    let lines = ledger_of(&step("refund", &arguments, "paid"), 1000);
    let kept = &lines[0]["arguments"];
    assert_eq!((&kept["cents"], &kept["id"]), (&json!(700), &json!("A-1")));
}

#[test]
fn a_damaged_edit_is_no_panic() {
    let edit = Edit {
        at: 7,
        removed: usize::MAX,
        with: Vec::new(),
    };
    let mut history = vec![Message::user("Hi")];
    edit.apply(&mut history);
    assert_eq!((history.len(), edit.moved(0)), (1, 0));
}
