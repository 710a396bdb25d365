//! The decision log, and the copy that is safe to export.

use std::collections::HashSet;

use serde_json::json;
use tierline::providers::{Capability, Content, ForcedTools, ModelSpec, Reason, ToolSpec};
use tierline::record::Action;
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Decision, Deliverable, Record, store};

use crate::desk::{
    Desk, builder, calls, email, lookup, note, outcomes, record, refund, script, types,
};

#[tokio::test]
async fn the_decision_log_leaves_reads_out_and_says_who() {
    let primary = Script::new([calls(["lookup A", "note A"]), Say::fail(Reason::Quota)]);
    let backup = script([calls(["refund A"])]);
    let chain = Chain::new("chain", primary.forced("primary")).fallback(backup.forced("backup"));
    let agent = Agent::builder("support", chain)
        .tool(lookup())
        .tool(note().grant("notes"))
        .tool(refund());
    let agent = agent.build().unwrap();
    let paused = record(agent.turn(Desk::default(), "Help.").actor("customer").await);
    let call = paused.pending().remove(0);
    let done = record(
        agent
            .decide(
                Desk::default(),
                paused,
                call.call(),
                Decision::approve("supervisor"),
            )
            .await,
    );

    let expected = json!([
        {
            "call": done.actions()[1].call(), "tool": "note", "effect": "write", "arguments": {"order": "A"},
            "outcome": "refused", "cause": "not-granted", "actor": "customer", "tier": "primary",
        },
        {
            "call": call.call(), "tool": "refund", "effect": "consequential", "arguments": {"order": "A"},
            "outcome": "ran", "actor": "customer", "tier": "backup",
            "decision": {"approved": true, "by": "supervisor", "reason": null},
        },
    ]);
    assert_eq!(json!(done.decision_log()), expected);
}

/// A turn with every kind of event, in which all that a user, model, provider or tool wrote holds
/// `SECRET`.
async fn turn_full_of_secrets() -> Record {
    let primary = Script::new([Say::raw(200, "SECRET from a provider")]);
    let backup = Script::new([
        calls(["lookup SECRET", "email SECRET"])
            .and_call("SECRET_tool", "SECRET")
            .thinking("SECRET"),
        calls(["note SECRET", "refund SECRET"]),
        Say::raw(200, "SECRET outage"),
        Say::text("SECRET prose"),
        Say::call(
            "submit",
            json!({"name": "SECRET", "id": "SECRET", "SECRET": 1}),
        ),
    ]);
    let spec = |name| {
        let spec = ModelSpec::new(name, 1_000_000, 1000).with_capability(Capability::ForcedTools);
        spec.with_images(true).with_pdfs(true)
    };
    let chain = Chain::new("chain", primary.dynamic(spec("primary")))
        .fallback(backup.dynamic(spec("backup")));
    let chain = chain.retries(0).require::<ForcedTools>().unwrap();
    let submit = Deliverable::from_spec(ToolSpec::new("submit", "", json!({"type": "object"})));
    let agent = Agent::builder("support", chain)
        .prompt("SECRET")
        .store(store::memory())
        .deliverable(submit);
    let agent = agent
        .tool(lookup())
        .tool(email())
        .tool(note())
        .tool(refund())
        .build()
        .unwrap();

    let earlier = Script::new([
        calls(["lookup SECRET"]).thinking("SECRET"),
        Say::text("SECRET"),
    ]);
    let earlier = builder(&earlier, [lookup()]).build().unwrap();
    let history = record(earlier.turn(Desk::default(), "SECRET").await).history();
    let input = [
        Content::text("SECRET"),
        Content::image("image/png", "SECRET"),
        Content::pdf("SECRET"),
    ];
    let paused = record(
        agent
            .turn(Desk::default(), input)
            .history(history)
            .actor("SECRET")
            .await,
    );

    let denial = Decision::deny("SECRET", "SECRET");
    agent
        .decide(
            Desk::default(),
            paused.turn(),
            paused.pending()[1].call(),
            denial,
        )
        .await
        .unwrap_err();
    record(agent.resume(Desk::default(), paused.turn()).await)
}

#[tokio::test]
async fn redaction_leaves_no_content_and_loses_no_event() {
    let whole = turn_full_of_secrets().await;
    let kinds: HashSet<_> = types(&whole).into_iter().collect();
    assert_eq!(kinds.len(), 14, "every stored type is there: {kinds:?}");

    let redacted = whole.redacted(|_| "[redacted]".to_owned());
    let exported = format!("{} {} {redacted:?}", json!(redacted), redacted.summary());
    let in_base64 = "U0VDUkVU";
    assert!(
        !exported.contains("SECRET") && !exported.contains(in_base64),
        "{exported}"
    );

    assert_eq!(types(&redacted), types(&whole));
    assert_eq!(outcomes(&redacted), outcomes(&whole));
    assert_eq!(
        (redacted.status(), redacted.usage()),
        (whole.status(), whole.usage())
    );
    let reasons = |record: &Record| Vec::from_iter(record.attempts().map(|attempt| attempt.reason));
    assert_eq!(reasons(&redacted), reasons(&whole));
    let actions = redacted.actions();
    let tools: Vec<_> = actions.iter().map(Action::tool).collect();
    assert_eq!(
        tools,
        ["lookup", "email", "[redacted]", "note", "refund", "submit"]
    );
}

#[tokio::test]
async fn redaction_can_mask_only_what_is_private() {
    let masked = turn_full_of_secrets()
        .await
        .redacted(|text| text.replace("SECRET", "***"));
    assert_eq!(
        masked.actions()[0].arguments(),
        Some(json!({"order": "***"}))
    );
    assert_eq!(masked.actions()[0].result(), Some("did lookup ***"));
}
