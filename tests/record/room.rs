//! Conversations that outgrow the window.

use std::sync::Arc;

use serde_json::json;
use tierline::agent::{AgentBuilder, Excerpt, WhenFull};
use tierline::providers::{Capability, Content, Dynamic, Input, Message, ModelSpec, Reason};
use tierline::record::Method::{self, Cleared, Shortened, Summarised};
use tierline::testing::{Say, Script, Seen};
use tierline::{Agent, Chain, Context, Effect, Error, ErrorKind, Event, Record, Tool, ToolError};

use crate::desk::{Desk, Order, assert_says, calls, note, record};
use crate::place::Place;

on_stores!([memory, sqlite, postgres]: a_long_conversation_goes_on_and_loses_no_write);

const WINDOW: u32 = 4000;
const GIST: &str = "They spoke of orders.";

fn is_for_summary(seen: &Seen) -> bool {
    seen.system.contains("summaries")
}

fn bytes(seen: &Seen) -> usize {
    seen.system.len() + seen.user.concat().len() + seen.results.concat().len()
}

/// Makes the call that an input begins with, as in `page 500: …`, and refuses what does not fit.
fn model(bytes_per_token: usize, summary: Say) -> Script {
    Script::from_fn(move |seen| {
        let tokens = (bytes(seen) / bytes_per_token) as u64;
        let is_after_input = seen.body.as_array().unwrap().last().unwrap()["role"] == "user";
        let say = if tokens > WINDOW.into() {
            return Say::fail(Reason::ContextOverflow);
        } else if is_for_summary(seen) {
            summary.clone()
        } else if is_after_input && let Some((call, _)) = seen.user.last().unwrap().split_once(':')
        {
            calls([call])
        } else {
            Say::text("Noted.")
        };
        say.usage(tokens, 5)
    })
}

fn usual_model() -> Script {
    model(4, Say::text(GIST))
}

fn spec(name: &str, window: u32) -> ModelSpec {
    ModelSpec::new(name.to_owned(), window, 200)
        .with_capability(Capability::ForcedTools)
        .with_images(true)
}

fn on(chain: Chain) -> AgentBuilder<Dynamic, Desk> {
    let page = async |_: Context<Desk>, Order { order }| {
        Ok(format!("HEAD{}TAIL", "x".repeat(order.parse()?)))
    };
    let page = Tool::new("page", "Reads so many bytes.", Effect::Read, page);
    Agent::builder("desk", chain).dynamic_tools([page.erase(), note().erase()])
}

fn builder(model: &Script) -> AgentBuilder<Dynamic, Desk> {
    on(Chain::new("chain", model.dynamic(spec("small", WINDOW))))
}

fn methods(record: &Record) -> Vec<Method> {
    record.compactions().map(|made| made.method).collect()
}

fn words(bytes: usize) -> String {
    "word ".repeat(bytes / 5)
}

/// A conversation that its caller carries, with no store.
struct Chat {
    agent: Agent<Desk>,
    history: Vec<Message>,
    methods: Vec<Method>,
}

impl Chat {
    fn with(builder: AgentBuilder<Dynamic, Desk>) -> Self {
        Self {
            agent: builder.build().unwrap(),
            history: Vec::new(),
            methods: Vec::new(),
        }
    }

    async fn say(&mut self, input: impl Into<Input>) -> Result<Record, Error> {
        let turn = self.agent.turn(Desk::default(), input);
        let ended = turn.history(self.history.clone()).await;
        let ended = ended.map(|outcome| outcome.record().clone());
        let record = ended
            .as_ref()
            .unwrap_or_else(|error| error.record().unwrap());
        self.history = serde_json::from_value(json!(record.history())).unwrap();
        self.methods.extend(methods(record));
        ended
    }

    async fn repeat(&mut self, times: usize, input: &str) -> Result<(), Error> {
        for _ in 0..times {
            self.say(input).await?;
        }
        Ok(())
    }
}

async fn a_long_conversation_goes_on_and_loses_no_write(place: &Place) {
    let model = usual_model();
    let store = place.open().await.unwrap();
    let agent = builder(&model).store(store.clone()).build().unwrap();
    let mut last = record(agent.turn(Desk::default(), "note ZEBRA: now").await);
    let mut summaries = 0;
    for number in 0..30 {
        let input = format!("page 1500: number {number} {}", words(1200));
        last = record(agent.turn(Desk::default(), &input).after(last.turn()).await);
        summaries += methods(&last).iter().filter(|m| **m == Summarised).count();
        let sent = model.requests().pop().unwrap();
        assert_says(&sent.body, "ZEBRA");
        assert_eq!(sent.user.last(), Some(&input));
        assert_eq!(store.load(last.turn()).await.unwrap().unwrap(), last);
    }
    assert!((2..=8).contains(&summaries), "{summaries} summaries");
    assert_says(&model.requests().pop().unwrap().user[0], GIST);
}

#[tokio::test]
async fn an_oversized_result_keeps_its_ends_and_the_record_keeps_it_all() {
    let model = usual_model();
    let done = Chat::with(builder(&model))
        .say("page 90000: go")
        .await
        .unwrap();
    assert_eq!((methods(&done), done.format()), (vec![Shortened], 2));
    assert_eq!(done.actions()[0].result().unwrap().len(), 90_008);
    let sent = model.requests().pop().unwrap().results.remove(0);
    assert!(sent.starts_with("HEAD") && sent.ends_with("TAIL"));
    assert_says(&sent, &(90_000 - sent.matches('x').count()).to_string());

    let redacted = done.redacted(|_| "gone".to_owned());
    assert_eq!(methods(&redacted), [Shortened]);
    assert!(!json!(redacted).to_string().contains("HEAD"));
}

#[tokio::test]
async fn a_tier_with_room_comes_first_and_one_that_is_down_does_not_count() {
    for (large, expected) in [
        (Say::text("Read."), vec![]),
        (Say::fail(Reason::Unavailable), vec![Shortened]),
    ] {
        let small = usual_model().dynamic(spec("small", WINDOW));
        let large = Script::new([large]).dynamic(spec("large", 100_000));
        let chain = Chain::new("chain", small).fallback(large).retries(0);
        let done = Chat::with(on(chain)).say("page 90000: go").await.unwrap();
        assert_eq!(methods(&done), expected);
    }
}

#[tokio::test]
async fn old_reads_and_files_are_cleared_and_writes_are_not() {
    let model = usual_model();
    let mut chat = Chat::with(builder(&model));
    let scan = [
        Content::text("note A: see"),
        Content::image("image/png", [1]),
    ];
    chat.say(scan).await.unwrap();
    chat.repeat(14, "page 1400: go").await.unwrap();
    assert_eq!(chat.methods, [Cleared]);
    let sent = model.requests().pop().unwrap();
    assert_says(&sent.user[0], "image/png was left out");
    assert_eq!(sent.results[0], "did note A");
    assert_says(&sent.results[1], "left out");
    assert_says(sent.results.last().unwrap(), "TAIL");
}

#[tokio::test]
async fn a_summary_is_recorded_and_billed_and_never_shown_as_a_reply() {
    let model = usual_model();
    let mut chat = Chat::with(builder(&model));
    chat.repeat(3, &words(5000)).await.unwrap();
    let turn = chat.agent.turn(Desk::default(), words(5000));
    let mut events = turn.history(chat.history).stream();
    let mut shown = String::new();
    let mut asked_for_summary = false;
    while let Some(event) = events.next().await {
        match event {
            Event::Text { text, .. } => shown += &text,
            Event::Requested { for_summary, .. } => asked_for_summary |= for_summary,
            _ => {}
        }
    }
    let done = record(events.finish().await);
    assert_eq!((&*shown, asked_for_summary), ("Noted.", true));
    let requests = &model.requests()[3..];
    assert_eq!(done.attempts().count(), requests.len());
    let answered = requests.iter().map(|seen| bytes(seen) as u64 / 4);
    let billed = answered.filter(|tokens| *tokens <= WINDOW.into()).sum();
    assert_eq!(done.usage().input_tokens, Some(billed));
}

#[tokio::test]
async fn text_that_is_denser_than_the_estimate_still_comes_to_fit() {
    let mut chat = Chat::with(builder(&model(1, Say::text(GIST))));
    chat.say("page 90000: go").await.unwrap();
    chat.repeat(20, &words(600)).await.unwrap();
    assert!(chat.methods.contains(&Summarised));
}

#[tokio::test]
async fn a_ceiling_makes_room_early_by_the_providers_own_count() {
    for bytes_per_token in [4, 2] {
        let model = model(bytes_per_token, Say::text(GIST));
        let mut chat = Chat::with(builder(&model).compact_at_tokens(2000));
        chat.repeat(30, "page 400: go").await.unwrap();
        let largest = model.requests().iter().map(bytes).max().unwrap() / bytes_per_token;
        assert!((1200..2200).contains(&largest), "{largest} tokens");
    }
}

#[tokio::test]
async fn when_full_says_how_far_to_go() {
    let mut chat = Chat::with(builder(&usual_model()).when_full(WhenFull::Fail));
    let error = chat.say("page 90000: go").await.unwrap_err();
    assert_eq!((error.kind(), chat.methods), (ErrorKind::Exhausted, vec![]));

    let mut chat = Chat::with(builder(&usual_model()).when_full(WhenFull::Clear));
    chat.say("page 90000: go").await.unwrap();
    chat.repeat(10, &words(3000)).await.unwrap_err();
    assert!(chat.methods.contains(&Cleared) && !chat.methods.contains(&Summarised));
}

#[tokio::test]
async fn an_input_that_cannot_fit_costs_nothing_and_the_next_turn_goes_on() {
    let model = usual_model();
    let mut chat = Chat::with(builder(&model));
    chat.say("page 3000: go").await.unwrap();
    let error = chat.say(words(90_000)).await.unwrap_err();
    assert_eq!(
        (error.kind(), &*chat.methods),
        (ErrorKind::Exhausted, &[][..])
    );
    chat.say("Never mind.").await.unwrap();
}

#[tokio::test]
async fn one_long_turn_is_summarised_around_its_input() {
    let mut notes = 0;
    let model = Script::from_fn(move |seen| {
        if seen.body.to_string().len() > 4 * WINDOW as usize {
            Say::fail(Reason::ContextOverflow)
        } else if is_for_summary(seen) {
            Say::text(GIST)
        } else if notes < 40 {
            notes += 1;
            Say::text(words(800)).and_call("note", json!({"order": format!("N{notes}")}))
        } else {
            Say::text("Done.")
        }
    });
    let done = Chat::with(builder(&model)).say("Note all.").await.unwrap();
    assert_eq!(done.actions().len(), 40);
    let sent = model.requests().pop().unwrap().user;
    assert_says(&sent[0], "the first steps");
    assert_eq!(sent[1..], ["Note all."]);
}

#[tokio::test]
async fn a_summary_that_fails_fails_the_turn_and_one_that_is_refused_does_not() {
    let mut chat = Chat::with(builder(&model(4, Say::fail(Reason::BadRequest))));
    let error = chat.repeat(4, &words(5000)).await.unwrap_err();
    assert_says(error, "while making room");
    assert_eq!(chat.methods, []);

    let mut chat = Chat::with(builder(&model(4, Say::fail(Reason::ContentFilter))));
    chat.say("note ZEBRA: now").await.unwrap();
    chat.repeat(4, &words(5000)).await.unwrap();
    assert_says(json!(chat.history[0]), "content filter");
    assert_says(json!(chat.history[0]), "ZEBRA");
}

#[tokio::test]
async fn a_caller_can_write_the_summaries() {
    let model = usual_model();
    let own =
        async |_: Arc<Desk>, excerpt: Excerpt| Ok(format!("{} messages", excerpt.messages().len()));
    let mut chat = Chat::with(builder(&model).summariser(own));
    chat.say("note ZEBRA: now").await.unwrap();
    chat.repeat(4, &words(5000)).await.unwrap();
    assert_says(json!(chat.history[0]), "9 messages");
    assert_says(json!(chat.history[0]), "ZEBRA");
    assert!(!model.requests().iter().any(is_for_summary));

    let failing = async |_: Arc<Desk>, _| Err(ToolError::from("out of ink"));
    let mut chat = Chat::with(builder(&model).summariser(failing));
    assert_says(
        chat.repeat(4, &words(5000)).await.unwrap_err(),
        "out of ink",
    );
}

#[test]
fn settings_that_contradict_each_other_are_errors() {
    let failing = || builder(&usual_model()).when_full(WhenFull::Fail);
    let own = async |_: Arc<Desk>, _| Ok(String::new());
    for (builder, culprit) in [
        (failing().compact_at_tokens(1000), "compact_at_tokens"),
        (failing().summariser(own), "summariser"),
        (builder(&usual_model()).compact_at_tokens(0), "above zero"),
    ] {
        assert_says(builder.build().unwrap_err(), culprit);
    }
}
