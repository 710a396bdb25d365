//! `serve`: the file, over HTTP.

use std::net::SocketAddr;

use serde_json::{Value, json};
use tierline::Error;
use tierline::config::Client;
use tierline::relay::Route;
use tierline_server::Server;

use crate::args::{Places, Serve};
use crate::interrupt::{self, Hangups};
use crate::terminal::{self, BOLD, Exit, Plain, line};

pub(super) async fn serve(places: &Places, args: Serve) -> Result<Exit, Error> {
    let mut hangups = Hangups::take_on()?;
    let server = Server::new(places.load_config()?, places.open_store().await?).await?;
    let listener = server.listen(SocketAddr::new(args.host, args.port)).await?;
    let interrupted = interrupt::take_on_serving();
    line(format_args!("http://{}", listener.address()));

    let reload_at_each_hangup = async {
        loop {
            hangups.next().await;
            match async { server.reload(places.load_config()?).await }.await {
                Ok(()) => terminal::note("the file was read again"),
                Err(error) => terminal::error(format_args!(
                    "the file cannot be used, so nothing has changed: {error}"
                )),
            }
        }
    };
    tokio::select! {
        () = listener.run_until(interrupted) => {}
        () = reload_at_each_hangup => {}
    }
    Ok(Exit::Completed)
}

/// A route, as `check --json` lists it.
pub(super) fn route(route: &Route) -> Value {
    json!({"model": route.model(), "tiers": tier_ids(route)})
}

/// The same for a client.
pub(super) fn client(client: &Client) -> Value {
    json!({
        "id": client.id,
        "routes": client.routes,
        "budget": client.budget,
        "requests_per_minute": client.requests_per_minute,
        "grants": client.grants,
        "may_decide": client.may_decide,
    })
}

pub(super) fn print_terms(routes: &[Route], clients: &[Client]) {
    line(format_args!("\n{BOLD}routes{BOLD:#}"));
    for route in routes {
        let (model, tiers) = (route.model(), tier_ids(route).join(", then "));
        line(Plain(format_args!("  {model}: {tiers}")));
    }
    if !clients.is_empty() {
        line(format_args!("\n{BOLD}clients{BOLD:#}"));
    }
    for client in clients {
        line(Plain(format_args!("  {}: {}", client.id, terms(client))));
    }
}

fn tier_ids(route: &Route) -> Vec<String> {
    let tiers = route.chain().tiers();
    tiers.iter().map(|tier| tier.id.to_string()).collect()
}

fn terms(client: &Client) -> String {
    let mut terms = vec![match &client.routes {
        None => "all routes".to_owned(),
        Some(routes) => format!("routes [{}]", routes.join(", ")),
    }];
    terms.extend(client.budget.iter().map(|id| format!("budget {id}")));
    terms.extend(
        client
            .requests_per_minute
            .map(|rate| format!("{rate} requests a minute")),
    );
    if !client.grants.is_empty() {
        terms.push(format!("grants [{}]", client.grants.join(", ")));
    }
    if client.may_decide {
        terms.push("may decide".to_owned());
    }
    terms.join(", ")
}
