//! `studio`: a web view of a store. `read` finds the turns of a page, `view` computes what is shown
//! of them, and `web` draws it. Only `decide` changes a turn.

mod api;
mod assets;
mod budgets;
mod decide;
mod guard;
mod problem;
mod read;
mod source;
mod view;

use std::io;
use std::net::SocketAddr;

use axum::middleware::{from_fn, map_response};
use tierline::Error;
use tokio::net::{TcpListener, lookup_host};

use self::api::App;
use self::budgets::Budgets;
use self::decide::Decider;
use self::source::Source;
use self::view::Commands;
use crate::args::{Places, Studio};
use crate::interrupt;
use crate::terminal::{self, Exit};

pub(crate) async fn serve(places: Places, args: Studio) -> Result<Exit, Error> {
    let Studio { host, port, .. } = &args;
    let cannot_listen = |error: io::Error| {
        Error::bad_input(format!(
            "cannot listen on {host}, port {port}: {error}. `--port 0` picks a free port"
        ))
    };
    let addresses = Vec::from_iter(lookup_host((&**host, *port)).await.map_err(cannot_listen)?);
    if args.decide && !addresses.iter().all(is_loopback) {
        return Err(Error::bad_input(format!(
            "`--decide` needs a loopback address, since Studio has no login, and {host} is not one"
        )));
    }
    let listener = TcpListener::bind(&*addresses)
        .await
        .map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;

    let app = open(places, args).await?;
    terminal::line(format_args!("http://{address}"));
    terminal::note(format_args!("showing {}; Ctrl-C stops", app.source.name()));
    let agent = app.decider.as_ref().map(|decider| decider.agent.clone());

    let mut routes = api::routes(app).merge(assets::routes());
    if is_loopback(&address) {
        routes = routes.layer(from_fn(guard::refuse_foreign_hosts));
    } else {
        terminal::note("Studio has no login: whoever can reach this address can read every turn");
    }
    let server = axum::serve(listener, routes.layer(map_response(guard::lock_down)));
    let Some(agent) = agent else {
        return Ok(exit_after(server.await));
    };
    tokio::select! {
        served = server => Ok(exit_after(served)),
        () = interrupt::take_on(&agent) => {
            // Even Ctrl-C is meant for Studio, and not for the turns that it happens to be running.
            agent.shut_down();
            Ok(interrupt::wind_down(&agent).await)
        }
    }
}

async fn open(places: Places, args: Studio) -> Result<App, Error> {
    let decider = if args.decide {
        Some(Decider::open(&places, args.actor).await?)
    } else {
        None
    };
    let agents_store = decider.as_ref().and_then(|decider| decider.agent.store());
    Ok(App {
        commands: Commands::new(&places)?,
        source: Source::new(places, agents_store.cloned())?,
        budgets: Budgets::default(),
        decider,
    })
}

fn is_loopback(address: &SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

fn exit_after(served: io::Result<()>) -> Exit {
    match served {
        Ok(()) => Exit::Completed,
        Err(error) => {
            terminal::error(error);
            Exit::Failed
        }
    }
}
