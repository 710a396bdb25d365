//! The guard, retries, fallback and policy, on direct calls.

use std::time::Duration;

use tierline::chain::{Handling, Policy};
use tierline::providers::{
    Capability, Content, Failure, ForcedTools, Message, Reason, Reply, Request, Tools,
};
use tierline::testing::{Say, Script};
use tierline::{Advice, Chain, ErrorKind};
use tokio::time::Instant;

use crate::support::*;

#[tokio::test]
async fn the_guard_skips_a_tier_that_cannot_serve_the_request() {
    let with_tools = || Request::new("Hi").tools([lookup_spec()]);
    let cases = [
        (Capability::TextOnly, with_tools(), Reason::NoToolSupport),
        (
            Capability::UnforcedTools,
            with_tools().force("lookup"),
            Reason::CannotForce,
        ),
        (
            Capability::ForcedTools,
            Request::new([Content::image("image/png", b"png")]),
            Reason::NoImageSupport,
        ),
        (
            Capability::ForcedTools,
            Request::new([Content::pdf(b"pdf")]),
            Reason::NoPdfSupport,
        ),
        (
            Capability::ForcedTools,
            Request::new("word ".repeat(2000)),
            Reason::ContextOverflow,
        ),
    ];
    for (capability, request, reason) in cases {
        let weak = says("weak");
        let able = says("able");
        let chain = Chain::new(
            "c",
            weak.dynamic(spec("weak", capability).with_limits(1000, 100)),
        )
        .fallback(
            able.dynamic(
                spec("able", Capability::ForcedTools)
                    .with_images(true)
                    .with_pdfs(true),
            ),
        );
        let answer = chain.call(request).await.unwrap();
        assert_eq!(fallbacks(&answer.record), [("weak", reason)]);
        assert_eq!(skips(&answer.record), ["weak"]);
        assert_eq!(
            (weak.requests().len(), answer.reply.text().as_str()),
            (0, "able")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn each_reason_is_retried_or_not_as_documented() {
    use Reason::*;
    let retried = [RateLimited, Unavailable, BadResponse].map(|reason| (reason, 3));
    let not = [
        Timeout,
        Quota,
        Auth,
        ModelNotFound,
        BadRequest,
        ContextOverflow,
    ]
    .map(|reason| (reason, 1));
    for (reason, requests) in retried.into_iter().chain(not) {
        let failing = fails(reason);
        let answer = pair(&failing, &says("b"))
            .retries(2)
            .call("Hi")
            .await
            .unwrap();
        assert_eq!(
            (failing.requests().len(), fallbacks(&answer.record)),
            (requests, vec![("a", reason)])
        );
        assert_eq!(answer.record.attempts().count(), requests + 1);
        assert!(skips(&answer.record).is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn backoff_doubles_with_jitter() {
    let started = Instant::now();
    pair(&fails(Reason::Unavailable), &says("b"))
        .retries(3)
        .backoff(secs(1))
        .call("Hi")
        .await
        .unwrap();
    assert!(
        (Duration::from_millis(5250)..=Duration::from_millis(7003)).contains(&started.elapsed())
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_failure_is_retried_only_when_no_later_tier_is_ready() {
    let slow = Script::new([Say::fail(Reason::Unavailable).after(secs(6))]);
    let backup = Script::new([Say::text("b"), Say::fail(Reason::Quota)]);
    let chain = pair(&slow, &backup).retries(1).breaker_failures(100);
    let a = ("a", Some(Reason::Unavailable));

    let answer = chain.call("Hi").await.unwrap();
    assert_eq!(attempts(&answer.record), [a, ("b", None)]);
    let error = chain.call("Hi").await.unwrap_err();
    assert_eq!(
        attempts(error.record().unwrap()),
        [a, ("b", Some(Reason::Quota)), a]
    );
    let error = chain.call("Hi").await.unwrap_err();
    assert_eq!(attempts(error.record().unwrap()), [a, a]);
    assert_eq!(skips(error.record().unwrap()), ["b"]);
}

#[tokio::test]
async fn total_failure_names_every_cause_and_says_what_to_do() {
    let cases = [
        (Reason::Auth, Reason::Timeout, Advice::TryLater),
        (Reason::BadRequest, Reason::Quota, Advice::FixSetup),
        (
            Reason::ContextOverflow,
            Reason::BadRequest,
            Advice::FixInput,
        ),
    ];
    for (first, second, advice) in cases {
        let error = pair(&fails(first), &fails(second))
            .call("Hi")
            .await
            .unwrap_err();
        assert_eq!(
            (error.kind(), error.advice()),
            (ErrorKind::Exhausted, advice)
        );
        assert_eq!(
            attempts(error.record().unwrap()),
            [("a", Some(first)), ("b", Some(second))]
        );
        assert_mentions(
            error,
            &["`a`", &first.to_string(), "`b`", &second.to_string()],
        );
    }
}

#[tokio::test]
async fn a_content_filter_is_routed_around_only_by_choice() {
    let chain = pair(&fails(Reason::ContentFilter), &says("b"));
    let error = chain.call("Hi").await.unwrap_err();
    assert_eq!(
        (error.kind(), error.record().unwrap().attempts().count()),
        (ErrorKind::Refused, 1)
    );
    assert_eq!(
        chain
            .fall_back_on_content_filter(true)
            .call("Hi")
            .await
            .unwrap()
            .reply
            .text(),
        "b"
    );
}

#[tokio::test]
async fn an_empty_reply_is_no_answer() {
    let answer = pair(&says(" \n"), &says("b")).call("Hi").await.unwrap();
    assert_eq!(fallbacks(&answer.record), [("a", Reason::BadResponse)]);
}

#[tokio::test(start_paused = true)]
async fn a_policy_rejects_replies_reclassifies_and_overrides() {
    struct Strict;
    impl Policy for Strict {
        fn accept(&self, _: &str, reply: &Reply) -> Result<(), Failure> {
            if reply.text() == "sorry" {
                Err(Failure::new(Reason::BadResponse, "an apology"))
            } else {
                Ok(())
            }
        }

        fn classify(&self, _: &str, failure: &Failure) -> Reason {
            if failure.reason == Reason::BadRequest {
                Reason::Timeout
            } else {
                failure.reason
            }
        }

        fn handling(&self, reason: Reason) -> Handling {
            let mut handling = Handling::default_for(reason);
            handling.retry |= reason == Reason::Timeout;
            handling
        }
    }
    let script = Script::new([
        Say::text("sorry"),
        Say::fail(Reason::BadRequest),
        Say::text("fine"),
    ]);
    let answer = pair(&script, &says("b"))
        .retries(2)
        .policy(Strict)
        .call("Hi")
        .await
        .unwrap();
    assert_eq!(
        attempts(&answer.record),
        [
            ("a", Some(Reason::BadResponse)),
            ("a", Some(Reason::Timeout)),
            ("a", None)
        ]
    );
}

#[tokio::test]
async fn a_pinned_call_uses_only_its_tier() {
    let chain = pair(&says("a"), &fails(Reason::Quota));
    assert_eq!(
        attempts(
            chain
                .call("Hi")
                .pin("b")
                .await
                .unwrap_err()
                .record()
                .unwrap()
        ),
        [("b", Some(Reason::Quota))]
    );
    assert_mentions(
        chain.call("Hi").pin("c").await.unwrap_err(),
        &["no tier `c`"],
    );
}

#[tokio::test]
async fn a_history_that_a_provider_would_reject_is_never_sent() {
    let call = || Message::from(Reply::new().with_call("lookup", "{}"));
    let cases = [
        (vec![], "must end with"),
        (
            vec![Message::user(" ")],
            "message 1 of the conversation is empty",
        ),
        (
            vec![Message::user("Hi"), Message::assistant("Hello")],
            "must end with",
        ),
        (
            vec![Message::user("Hi"), call(), Message::user("Well?")],
            "have no results",
        ),
        (
            vec![Message::user("Hi"), call(), Message::Tool(vec![])],
            "exactly one result",
        ),
        (vec![call()], "without following"),
    ];
    let script = says("a");
    for (history, fault) in cases {
        let error = pair(&script, &script)
            .call(Request::from_history(history))
            .await
            .unwrap_err();
        assert_eq!(error.advice(), Advice::FixInput);
        assert_mentions(error, &[fault]);
    }
    assert!(script.requests().is_empty());
}

#[test]
fn the_way_back_up_is_checked() {
    let script = says("");
    let chain = Chain::new("c", script.forced("f"))
        .fallback(script.unforced("u"))
        .fallback(script.text_only("t"));
    assert_mentions(
        chain.clone().require::<Tools>().unwrap_err(),
        &["cannot call tools: `t`"],
    );
    assert_mentions(
        chain.require::<ForcedTools>().unwrap_err(),
        &["cannot force a tool: `u`, `t`"],
    );
}
