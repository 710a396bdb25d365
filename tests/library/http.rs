//! The adapters over real connections to simulated providers.

use std::time::Duration;

use futures_util::future::try_join_all;
use tierline::providers::{Adapter as _, Capability, Finish, Reason, Request};
use tierline::testing::{Say, Script, Server};
use tierline::{Agent, Budget, Chain, Event};
use tokio::runtime::Runtime;

use crate::support::*;

pub(crate) fn model() -> tierline::providers::ModelSpec {
    spec("m", Capability::ForcedTools)
}

#[tokio::test]
async fn faults_have_their_reason_in_every_protocol() {
    use Reason::*;
    let reasons = [
        RateLimited,
        Quota,
        Auth,
        ModelNotFound,
        ContextOverflow,
        ContentFilter,
        BadRequest,
        BadResponse,
        Unavailable,
    ];
    let faults = reasons
        .map(|reason| (Say::fail(reason), reason))
        .into_iter()
        .chain([
            (look_up("1").then_cut(), Unavailable),
            (Say::raw(200, "<html>Sign in</html>"), BadResponse),
            (Say::raw(200, ""), BadResponse),
            (
                Say::raw(200, "data: {\"cho\n\ndata: [DONE]\n\n"),
                BadResponse,
            ),
            (
                Say::raw(200, "data: {\"error\": {\"code\": 429}}\n\n"),
                RateLimited,
            ),
            (
                Say::raw(200, r#"{"error": {"type": "overloaded_error"}}"#),
                Unavailable,
            ),
            (Say::raw(307, "{}"), BadRequest),
            (Say::raw(403, "<html>One moment</html>"), Unavailable),
        ]);
    for (fault, reason) in faults {
        let server = Script::new([fault.clone()]).serve().await.unwrap();
        // Bedrock's streams are not made of server-sent events.
        let is_an_event = format!("{fault:?}").contains("data: ");
        for host in PROTOCOLS {
            if is_an_event && host == "bedrock" {
                continue;
            }
            let error = Chain::new("c", hosted(host, &server.url()))
                .retries(0)
                .call("Hi")
                .await
                .unwrap_err();
            assert_eq!(
                attempts(error.record().unwrap()),
                [(host, Some(reason))],
                "{fault:?}"
            );
        }
    }
}

#[tokio::test]
async fn truncation_and_usage_are_read_in_every_protocol() {
    let server = Script::new([Say::text("The total is").usage(11, 3).truncated()])
        .serve()
        .await
        .unwrap();
    for (host, stream) in PROTOCOLS
        .into_iter()
        .flat_map(|host| [(host, true), (host, false)])
    {
        let mut events = Chain::new("c", hosted(host, &server.url()).stream(stream))
            .call("Hi")
            .stream();
        assert_eq!(shown(&mut events).await, "The total is");
        let answer = events.finish().await.unwrap();
        assert_eq!(
            (answer.reply.finish(), answer.record.usage().total_tokens()),
            (Finish::Length, Some(14)),
            "{host}"
        );
    }
}

#[tokio::test]
async fn unreported_usage_stays_unknown_and_still_drains_a_budget() {
    let server = Script::new([Say::raw(
        200,
        r#"{"choices": [{"message": {"content": "12345678"}}]}"#,
    )])
    .serve()
    .await
    .unwrap();
    let budget = Budget::new();
    let answer = Chain::new("c", hosted("openai-chat", &server.url()))
        .call("1234")
        .budget(&budget)
        .await
        .unwrap();
    assert_eq!(
        (answer.record.usage().total_tokens(), budget.spent_tokens()),
        (None, 3)
    );
}

#[tokio::test]
async fn one_connection_serves_every_step_and_a_dropped_turn_closes_it() {
    let script = Script::new([
        look_up("1"),
        look_up("2"),
        Say::text("Done."),
        Say::text("One").then_stall(),
    ]);
    let server = script.serve().await.unwrap();
    let agent = Agent::builder("x", Chain::new("c", hosted("openai-chat", &server.url())))
        .dynamic_tools([lookup().erase()]);
    let agent = agent.build().unwrap();
    agent.turn((), "Hi").stream().finish().await.unwrap();
    let mut events = agent.turn((), "Hi").stream();
    while !matches!(events.next().await.unwrap(), Event::Text { .. }) {}
    assert_eq!((server.connections(), server.open_connections()), (1, 1));
    drop(events);
    until_closed(&server).await;
}

async fn until_closed(server: &Server) {
    let closed = async {
        while server.open_connections() > 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(secs(30), closed).await.unwrap();
}

/// The clock runs while sockets are in use, or it would jump to their timeouts.
async fn let_pass(time: Duration) {
    tokio::time::pause();
    tokio::time::sleep(time).await;
    tokio::time::resume();
}

#[tokio::test]
async fn a_connection_is_kept_while_it_is_used_and_closed_when_it_is_not() {
    let server = says("Hello.").serve().await.unwrap();
    let chain = Chain::new("c", hosted("openai", &server.url()));
    // The second time shows that a pool which has run empty starts to sweep again.
    for opened in [1, 2] {
        for _ in 0..4 {
            chain.call("Hi").await.unwrap();
            let_pass(secs(40)).await;
        }
        assert_eq!(
            (server.connections(), server.open_connections()),
            (opened, 1)
        );
        let_pass(secs(51)).await;
        until_closed(&server).await;
    }
}

#[tokio::test]
async fn calls_at_once_each_get_a_connection_and_later_ones_reuse_them() {
    let script = Script::new([Say::text("Hello.").after(Duration::from_millis(1))]);
    let server = script.serve().await.unwrap();
    let chain = Chain::new("c", hosted("openai", &server.url()));
    for _ in 0..3 {
        try_join_all((0..8).map(|_| chain.call("Hi").into_future()))
            .await
            .unwrap();
    }
    assert_eq!(server.connections(), 8);
    drop(chain);
    until_closed(&server).await;
}

#[test]
fn a_chain_outlives_the_runtime_that_opened_its_connection() {
    let serving = Runtime::new().unwrap();
    let server = serving.block_on(says("Hello.").serve()).unwrap();
    let chain = Chain::new("c", hosted("openai", &server.url()));
    for _ in 0..2 {
        let call = chain.call("Hi").into_future();
        let answer = Runtime::new().unwrap().block_on(call).unwrap();
        assert_eq!(attempts(&answer.record), [("openai", None)]);
    }
}

/// The limit on descriptors belongs to the whole process, so the test runs again in one of its own.
#[cfg(unix)]
#[tokio::test]
async fn running_out_of_descriptors_is_no_fault_of_the_endpoint() {
    use std::fs::File;
    use std::process::Command;
    use std::{env, iter};

    use tierline_providers::internal;

    if env::var_os("TIERLINE_TEST_FEW_DESCRIPTORS").is_none() {
        let child = Command::new("sh")
            .args(["-c", r#"ulimit -n 64 && exec "$0" "$1""#])
            .arg(env::current_exe().unwrap())
            .arg("running_out_of_descriptors")
            .env("TIERLINE_TEST_FEW_DESCRIPTORS", "1")
            .output()
            .unwrap();
        return assert_mentions(String::from_utf8_lossy(&child.stdout), &["ok. 1 passed"]);
    }
    let server = says("Hello.").serve().await.unwrap();
    let by_address = hosted("openai", &server.url());
    let by_name = hosted("openai", &server.url().replace("127.0.0.1", "localhost"));
    let with_certificates = hosted("openai", &server.url().replace("http:", "https:"));
    let (request, issuer) = (Request::new("Hi"), "tier".into());
    let exchange = internal::exchange(&request, None, &issuer, false);

    let hoard: Vec<File> = iter::from_fn(|| File::open("/dev/null").ok()).collect();
    for model in [&by_address, &by_name, &with_certificates] {
        model.check(&[]).unwrap();
        let failure = model.send(&exchange).await.unwrap_err();
        assert!(internal::is_blameless(&failure), "{failure}");
        assert_eq!(failure.reason, Reason::Unavailable);
    }
    drop(hoard);
    by_address.send(&exchange).await.unwrap();
    by_name.send(&exchange).await.unwrap();
    let no_tls = with_certificates.send(&exchange).await.unwrap_err();
    assert!(!internal::is_blameless(&no_tls), "{no_tls}");
}
