//! The file's `[serve]`, `[[route]]` and `[[client]]` tables.

use tierline::chain::BreakerState;
use tierline::config::{Config, Recording};
use tierline::providers::Reason;

use crate::support::{assert_mentions, fails, secs};

fn tier(id: &str, url: &str) -> String {
    format!(
        "[[tier]]\nid = '{id}'\nprovider = 'openai'\nmodel = 'gpt-6-luna'\nbase_url = '{url}'\n"
    )
}

fn parse(rest: &str) -> Result<Config, tierline::Error> {
    let tiers = tier("a", "http://localhost") + &tier("b", "http://localhost");
    Config::parse(&(tiers + rest), "tierline.toml")
}

#[test]
fn a_route_has_its_own_tiers_and_settings_over_the_chains() {
    let config = parse(
        "[chain]\nretries = 5\nbackoff = '9s'\n[serve]\nrecord = 'off'\n\
         [[route]]\nmodel = 'fast'\ntiers = ['b', 'a']\nretries = 1\n",
    )
    .unwrap();
    let chain = config.routes()[0].chain();
    assert_eq!(
        Vec::from_iter(chain.tiers().iter().map(|it| it.id.to_string())),
        ["b", "a"]
    );
    assert_eq!(
        (chain.settings().retries, chain.settings().backoff),
        (1, secs(9))
    );
    assert_eq!(config.recording(), Recording::Off);
    assert_eq!(parse("").unwrap().routes()[0].model(), "*");
}

#[test]
fn every_mistake_is_reported_at_once() {
    let error = parse(
        "[serve]\nrelease = 'soon'\nrecord = false\n\
         [[route]]\nmodel = 'x'\ntiers = ['a', 'gone']\nshared = true\nneeds = ['smell']\n\
         [[route]]\nmodel = 'x'\ntiers = []\n\
         [[route]]\nmodel = 'y'\ntiers = ['a', 'a']\n\
         [[route]]\nmodel = 'gpt-*'\nmay_omit = ['messages']\nsize = 1\n\
         [[client]]\nid = 'c'\nkey_env = 'sk-a-real-key'\nroutes = ['z']\nbudget = 'none'\n\
         [[client]]\nid = 'c'\nrequests_per_minute = 0\n",
    )
    .unwrap_err();
    let mistakes = [
        "serve.release",
        "`false`, expected one of `attempts`",
        "not a pattern",
        "`messages`, which is never left out",
        "may_omit, needs,",
        "no tier `gone`",
        "route[0].shared",
        "smell",
        "another route",
        "tiers is empty",
        "two tiers have the id `a`",
        "and not a key",
        "the model `z`",
        "no budget `none`",
        "another client",
        "client[1].key_env",
        "above zero",
    ];
    assert_mentions(&error, &mistakes);
    assert!(!error.to_string().contains("sk-a-real-key"));
}

#[test]
fn only_a_server_needs_the_clients_keys() {
    let client =
        |id: &str, variable: &str| format!("[[client]]\nid = '{id}'\nkey_env = '{variable}'\n");
    let file = client("a", "CARGO_PKG_NAME")
        + &client("b", "CARGO_PKG_NAME")
        + &client("c", "NOT_SET_ANYWHERE");
    let error = parse(&file).unwrap().clients().unwrap_err();
    assert_mentions(
        error,
        &["`b`: it has the same key as `a`", "`c`: its key_env"],
    );

    let clients = parse(&client("a", "CARGO_PKG_NAME"))
        .unwrap()
        .clients()
        .unwrap();
    assert_eq!(clients[0].key(), "tierline");
    assert!(!format!("{clients:?}").contains("tierline"));
}

#[tokio::test]
async fn health_is_shared_by_routes_and_kept_until_a_tier_leads_elsewhere() {
    let server = fails(Reason::Auth).serve().await.unwrap();
    let routes = "[[route]]\nmodel = 'x'\n[[route]]\nmodel = 'y'\nconnect_timeout = '1s'\n";
    let read = |url: &str| Config::parse(&(tier("a", url) + routes), "tierline.toml").unwrap();
    let breakers = |config: &Config| {
        Vec::from_iter(
            config
                .routes()
                .iter()
                .map(|it| it.chain().tiers()[0].breaker),
        )
    };

    let first = read(&server.url());
    first.routes()[0].chain().call("Hi").await.unwrap_err();
    assert_eq!(breakers(&first), [BreakerState::Open; 2]);
    assert_eq!(
        breakers(&read(&server.url()).with_health_of(&first)),
        [BreakerState::Open; 2]
    );
    assert_eq!(
        breakers(&read("http://localhost").with_health_of(&first)),
        [BreakerState::Closed; 2]
    );
}
