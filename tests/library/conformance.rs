//! Finding out whether an adapter or a tier does what it declares.

use tierline::providers::Reason;
use tierline::testing::{Say, Script, conformance};
use tierline::{Chain, Tier};

use crate::support::*;

#[tokio::test]
async fn every_adapter_conforms() {
    let server = Script::obedient().serve().await.unwrap();
    for host in PROTOCOLS.into_iter().chain(RESELLERS).chain([
        "azure",
        "deepseek",
        "groq",
        "llama.cpp",
        "mistral",
        "ollama",
        "openrouter",
        "vllm",
    ]) {
        for stream in [true, false] {
            conformance(hosted(host, &server.url()).stream(stream))
                .await
                .unwrap();
        }
    }
}

#[tokio::test]
async fn a_probe_names_an_endpoint_that_the_others_would_cover_for() {
    let (sound, refusing) = (Script::obedient(), fails(Reason::Auth));
    let tier = Tier::new("t", sound.unforced("m")).endpoint(1, sound.unforced("m"));
    let probe = async |tier: Tier<_>| Chain::new("c", tier).probe().await.unwrap().remove(0);
    assert!(probe(tier.clone()).await.passed());

    let probe = probe(tier.endpoint(1, refusing.unforced("m"))).await;
    let failures = probe.checks.iter().filter_map(|it| it.failure.as_ref());
    let [failure] = Vec::from_iter(failures)[..] else {
        panic!("{probe:?}");
    };
    assert_mentions(failure, &["endpoint 3 failed", "auth"]);
}

#[tokio::test]
async fn conformance_catches_a_capability_that_is_only_declared() {
    assert_mentions(
        conformance(says("I called it.").forced("m"))
            .await
            .unwrap_err(),
        &["tool call: called no tool"],
    );
    let forgetful = Script::from_fn(|seen| {
        if seen.results.is_empty() {
            Say::call(seen.tools.concat(), "{}")
        } else {
            Say::text("Hm.")
        }
    });
    assert_mentions(
        conformance(forgetful.unforced("m")).await.unwrap_err(),
        &["result replay"],
    );
    let wilful =
        Script::from_fn(
            |seen| match (&seen.forced, seen.tools.first(), seen.results.first()) {
                (None, Some(tool), None) => Say::call(tool, "{}"),
                (_, _, result) => Say::text(format!("No. {result:?}")),
            },
        );
    assert_mentions(
        conformance(wilful.forced("m")).await.unwrap_err(),
        &["forcing: ignored"],
    );
    conformance(wilful.unforced("m")).await.unwrap();
}
