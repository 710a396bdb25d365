//! When output is released, and what a death does to a stream.

use futures_util::StreamExt as _;
use serde_json::json;
use tierline::chain::BreakerState;
use tierline::relay::{Api, Release, Route};
use tierline::testing::{Say, Script};
use tokio::time::sleep;

use super::client::*;
use crate::support::{assert_mentions, look_up, pair, says, secs};

fn each_way() -> impl Iterator<Item = (Api, &'static str)> {
    APIS.into_iter()
        .flat_map(|api| [(api, home(api)), (api, "gemini")])
}

#[tokio::test]
async fn text_is_sent_as_it_comes_and_a_call_is_not() {
    for (api, host) in each_way() {
        let say = Say::text("Approved").and_call("refund", json!({"id": "B-2"}));
        let gateway = Gateway::on(host, &Script::new([say.then_stall()])).await;
        let mut frames = gateway.relay(api, &streamed(with_tools(api))).stream();
        let first = frames.next().await.unwrap().unwrap();
        assert!(
            first.contains("Approved") && !first.contains("B-2"),
            "{first}"
        );
        assert_eq!(&*frames.served().unwrap().tier, "t0");
    }
}

#[tokio::test]
async fn a_death_after_output_ends_the_stream_in_an_error() {
    for (api, host) in each_way() {
        let say = Say::text("Approved").and_call("refund", json!({"id": "B-2"}));
        let (dying, next) = (Script::new([say.then_cut()]), says("Hello."));
        let gateway = Gateway::on(host, &dying).await.then(host, &next).await;
        let route = Route::new("route", gateway.route().chain().clone().retries(2)).unwrap();
        let request = gateway.read(api, &streamed(with_tools(api))).unwrap();
        let got = send(&route, api, request).await.unwrap();

        assert_mentions(got.reply().unwrap_err(), &["`t0` broke off"]);
        for end in ["B-2", "[DONE]", "message_stop", "response.completed"] {
            assert!(!got.body.contains(end), "{}", got.body);
        }
        assert_eq!([dying, next].map(|it| it.requests().len()), [1, 0]);
    }
}

#[tokio::test]
async fn a_death_before_output_is_replaced_unseen() {
    let deaths = [
        (Release::Live, look_up("Approved")),
        (Release::Live, Say::text(" \n")),
        (Release::Whole, Say::text("Approved")),
    ];
    for (api, host) in each_way() {
        for (release, say) in deaths.clone() {
            let gateway = Gateway::on(host, &Script::new([say.then_cut()])).await;
            let gateway = gateway.then("bedrock", &says("Hello.")).await;
            let request = gateway.read(api, &streamed(with_tools(api))).unwrap();
            let got = send(&gateway.route().release(release), api, request)
                .await
                .unwrap();
            assert_eq!(
                (got.text(), got.fallbacks()),
                ("Hello.".to_owned(), vec!["t0=unavailable".to_owned()])
            );
            assert!(!got.body.contains("Approved"));
        }
    }
}

#[tokio::test]
async fn the_events_of_a_responses_stream_are_numbered_and_indexed() {
    for host in ["openai", "gemini"] {
        let script = Script::new([Say::text("One moment.").and_call("lookup", "{}")]);
        let request = streamed(with_tools(Api::Responses));
        let got = Gateway::on(host, &script)
            .await
            .send(Api::Responses, &request)
            .await;
        for (number, event) in got.unwrap().events().iter().enumerate() {
            assert_eq!(event["sequence_number"], number);
            assert!(event["item"].is_null() || event["item"]["id"].is_string());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_wins_is_the_only_one_that_is_heard() {
    let slow = Script::new([Say::text("Slow.").after(secs(9))]);
    let chain = pair(&slow, &says("Quick one.")).hedge_after(secs(1));
    let request = Gateway::default().read(Api::Chat, &streamed(ask(Api::Chat, json!({}))));
    let route = Route::new("route", chain).unwrap();
    let got = send(&route, Api::Chat, request.unwrap()).await.unwrap();
    assert_eq!(
        (got.text(), got.fallbacks()),
        ("Quick one.".to_owned(), vec!["a=outrun".to_owned()])
    );
}

#[tokio::test(start_paused = true)]
async fn a_client_that_stops_reading_is_dropped_and_no_tier_is_blamed() {
    let stalling = Script::new([Say::text("Hello").then_stall()]);
    let chain = pair(&stalling, &says("")).breaker_failures(1);
    let chain = chain.idle_timeout(secs(5)).reader_timeout(secs(60));
    let request = Gateway::default().read(Api::Chat, &streamed(ask(Api::Chat, json!({}))));
    let route = Route::new("route", chain.clone()).unwrap();
    let mut frames = route.relay(request.unwrap()).stream();
    frames.next().await.unwrap().unwrap();

    sleep(secs(70)).await;
    assert_mentions(
        frames.next().await.unwrap().unwrap_err(),
        &["reader_timeout"],
    );
    assert_eq!(chain.tiers()[0].breaker, BreakerState::Closed);
}
