//! `check`: the effective chain, the tool inventory, and probes.

use std::time::Duration;

use humantime::format_duration;
use serde_json::{Value, json};
use tierline::Error;
use tierline::chain::{Settings, TierStatus};
use tierline::probe::{Probe, WindowTest};
use tierline::providers::{ToolSpec, Usage, catalog};
use tierline::tool::ToolInfo;

use super::{budgets, serve};
use crate::args::{Check, Places};
use crate::setup::FileAgent;
use crate::terminal::{BAD, BOLD, DIM, Exit, Format, GOOD, Plain, line, note};

const UNSTATED: &str = "not stated";

pub(super) async fn check(places: &Places, args: &Check, format: Format) -> Result<Exit, Error> {
    let config = places.load_config_apart().await?;
    if args.probe {
        let chain = config.chain();
        let probes = if args.window {
            state_cost(&chain.window_tests(), args.max_cost)?;
            chain.probe_with_windows().await?
        } else {
            chain.probe().await?
        };
        format.result(|| json!({"tiers": probes}), || print_probes(&probes));
        return Ok(if probes.iter().all(Probe::passed) {
            Exit::Completed
        } else {
            Exit::Failed
        });
    }
    let agent = config.agent().await?.build()?;
    let budgets = config.budgets()?;
    let clients = config.clients()?;
    format.result(
        || {
            let mut inventory = inventory(&agent);
            inventory["chain"]["shared"] = json!(config.is_shared());
            inventory["budgets"] = budgets.iter().map(budgets::terms).collect();
            inventory["routes"] = config.routes().iter().map(serve::route).collect();
            inventory["clients"] = clients.iter().map(serve::client).collect();
            inventory
        },
        || {
            print_inventory(&agent, config.is_shared());
            if !budgets.is_empty() {
                line(format_args!("\n{BOLD}budgets{BOLD:#}"));
            }
            for budget in budgets {
                line(format_args!("  {}", Plain(budgets::describe_terms(budget))));
            }
            serve::print_terms(config.routes(), &clients);
        },
    );
    Ok(Exit::Completed)
}

/// Says what the tests cost, and refuses them if that is too much.
fn state_cost(tests: &[WindowTest], max_cost: f64) -> Result<(), Error> {
    for test in tests {
        let cost = match test.cost {
            Some(cost) => format!("about ${cost:.2}"),
            None => format!(
                "an unknown cost, since it has no price (it counts as ${:.2})",
                at_the_highest_price(test)
            ),
        };
        let (id, tokens) = (&test.id, test.prompt_tokens);
        note(format_args!(
            "testing the window of `{id}` takes about {tokens} tokens, at {cost}"
        ));
    }
    let counted = |test: &WindowTest| test.cost.unwrap_or_else(|| at_the_highest_price(test));
    let total: f64 = tests.iter().map(counted).sum();
    if total <= max_cost {
        return Ok(());
    }
    let message = format!(
        "nothing was sent: testing the windows costs about ${total:.2}, and --max-cost is {max_cost}"
    );
    Err(Error::bad_input(message))
}

/// A tier without a price may be a local server, or a dear model on a cloud.
fn at_the_highest_price(test: &WindowTest) -> f64 {
    let usage = Usage::new(test.prompt_tokens.into(), 0);
    let costs = catalog::all().filter_map(|spec| spec.price()?.cost(&usage));
    costs.fold(0.0, f64::max)
}

fn by_effect(agent: &FileAgent) -> Vec<&ToolInfo> {
    let mut tools: Vec<&ToolInfo> = agent.tools().collect();
    tools.sort_by_key(|tool| tool.effect);
    tools
}

fn settings(settings: &Settings) -> [(&'static str, Value); 12] {
    let time = |duration: Duration| json!(format_duration(duration).to_string());
    [
        ("retries", json!(settings.retries)),
        ("backoff", time(settings.backoff)),
        ("max_retry_wait", time(settings.max_retry_wait)),
        ("retry_budget", json!(settings.retry_budget)),
        ("first_output_timeout", time(settings.first_output_timeout)),
        ("idle_timeout", time(settings.idle_timeout)),
        ("attempt_timeout", time(settings.attempt_timeout)),
        ("reader_timeout", time(settings.reader_timeout)),
        ("breaker_failures", json!(settings.breaker_failures)),
        ("breaker_cooldown", time(settings.breaker_cooldown)),
        (
            "hedge_after",
            settings.hedge_after.map(time).unwrap_or_default(),
        ),
        (
            "fall_back_on_content_filter",
            json!(settings.fall_back_on_content_filter),
        ),
    ]
}

fn inventory(agent: &FileAgent) -> Value {
    let tier = |tier: &TierStatus| {
        json!({
            "id": tier.id,
            "provider": tier.model.provider(),
            "model": tier.model.name(),
            "supports_tools": tier.capability.supports_tools(),
            "can_force_tool": tier.capability.can_force_tool(),
            "supports_json_schema": tier.model.takes_json_schema(),
            "supports_images": tier.model.takes_images(),
            "supports_pdfs": tier.model.takes_pdfs(),
            "window_tokens": tier.model.window_tokens(),
            "max_output_tokens": tier.model.max_output_tokens(),
            "price": tier.model.price(),
            "endpoints": tier.endpoints,
            "requests_per_minute": tier.requests_per_minute,
            "tokens_per_minute": tier.tokens_per_minute,
        })
    };
    let declared = |spec: &ToolSpec| {
        json!({
            "id": spec.name(),
            "description": spec.description(),
            "input": spec.schema(),
        })
    };
    let tool = |tool: &ToolInfo| {
        json!({
            "id": tool.spec.name(),
            "description": tool.spec.description(),
            "input": tool.spec.schema(),
            "effect": tool.effect,
            "approval": tool.approval,
            "grant": tool.grant,
            "scope": tool.scope,
            "failure_mode": tool.failure_mode,
            "timeout": format_duration(tool.timeout).to_string(),
            "idempotent": tool.idempotent,
            "supplied": tool.is_supplied,
        })
    };
    let chain = agent.chain();
    let mut chain_settings = Value::from_iter(settings(chain.settings()));
    chain_settings["id"] = json!(chain.id());
    json!({
        "agent": agent.id(),
        "chain": chain_settings,
        "tiers": chain.tiers().iter().map(tier).collect::<Value>(),
        "tools": by_effect(agent).into_iter().map(tool).collect::<Value>(),
        "deliverable": agent.deliverable().map(declared),
    })
}

fn print_inventory(agent: &FileAgent, is_shared: bool) {
    let chain = agent.chain();
    let sharing = if is_shared { ", shared" } else { "" };
    line(format_args!(
        "{BOLD}agent {} on chain {}{BOLD:#}{sharing}",
        Plain(agent.id()),
        Plain(chain.id())
    ));
    for (place, tier) in (1..).zip(chain.tiers()) {
        print_tier(place, &tier);
    }
    for row in settings(chain.settings()).chunks(4) {
        let shown: Vec<String> = row.iter().map(|(key, value)| setting(key, value)).collect();
        line(format_args!("  {DIM}{}{DIM:#}", shown.join(", ")));
    }
    for tools in by_effect(agent).chunk_by(|a, b| a.effect == b.effect) {
        line(format_args!("\n{BOLD}{} tools{BOLD:#}", tools[0].effect));
        for tool in tools {
            print_tool(tool);
        }
    }
    if let Some(deliverable) = agent.deliverable() {
        line(format_args!("\n{BOLD}deliverable{BOLD:#}"));
        print_spec(deliverable);
    }
}

fn print_tier(place: u32, tier: &TierStatus) {
    let (id, model, capability) = (&tier.id, &tier.model, tier.capability);
    let price = match model.price() {
        Some(price) => format!("${} in and ${} out a million", price.input, price.output),
        None => "no price".to_owned(),
    };
    let (provider, name, window) = (model.provider(), model.name(), model.window_tokens());
    line(Plain(format_args!(
        "  {place}. {id}: {name} on {provider}, {capability}, window {window}, {price}"
    )));
    if tier.endpoints > 1 {
        let endpoints = tier.endpoints;
        line(format_args!("     {DIM}{endpoints} endpoints{DIM:#}"));
    }
    for (rate, unit) in [
        (tier.requests_per_minute, "requests"),
        (tier.tokens_per_minute, "tokens"),
    ] {
        if let Some(rate) = rate {
            line(format_args!(
                "     {DIM}at most {rate} {unit} a minute{DIM:#}"
            ));
        }
    }
}

fn setting(key: &str, value: &Value) -> String {
    match value {
        Value::Null => format!("{key} off"),
        Value::String(text) => format!("{key} {text}"),
        other => format!("{key} {other}"),
    }
}

fn print_tool(tool: &ToolInfo) {
    print_spec(&tool.spec);
    detail("scope", tool.scope.as_deref().unwrap_or(UNSTATED));
    let failure_mode = tool.failure_mode.as_deref().unwrap_or(UNSTATED);
    detail("failure mode", failure_mode);
    let mut approval = json!(tool.approval).as_str().unwrap_or_default().to_owned();
    if tool.is_supplied {
        "none: its result is supplied".clone_into(&mut approval);
    }
    if let Some(grant) = &tool.grant {
        approval += &format!(", with the grant {grant}");
    }
    detail("approval", &approval);
}

fn print_spec(spec: &ToolSpec) {
    line(Plain(format_args!(
        "  {}  {}",
        spec.name(),
        spec.description()
    )));
    detail("input", &spec.schema().to_string());
}

fn detail(label: &str, text: &str) {
    line(format_args!("    {DIM}{label:<13}{DIM:#}{}", Plain(text)));
}

fn print_probes(probes: &[Probe]) {
    for probe in probes {
        print_probe(probe);
    }
}

fn print_probe(probe: &Probe) {
    let observed = match (probe.supports_tools, probe.can_force_tool) {
        (true, true) => "forced-tools",
        (true, false) => "unforced-tools",
        (false, _) if probe.declared.supports_tools() => "no working tools",
        (false, _) if probe.supports_json_schema => "schema-only",
        (false, _) if probe.declared.can_deliver() => "no working schema output",
        (false, _) if probe.passed() => "text-only",
        (false, _) => "no answer",
    };
    line(format_args!(
        "{BOLD}{}{BOLD:#}: declared {}, observed {observed}",
        Plain(&probe.id),
        probe.declared
    ));
    for check in &probe.checks {
        match &check.failure {
            None => line(format_args!("  {GOOD}pass{GOOD:#}  {}", check.name)),
            Some(why) => line(format_args!(
                "  {BAD}FAIL{BAD:#}  {}: {}",
                check.name,
                Plain(why)
            )),
        }
    }
}
