//! `studio`: a read-only web view of a store. `view` computes what is shown, and `web` draws it.

mod api;
mod assets;
mod guard;
mod source;
mod view;

use std::io;

use axum::middleware::{from_fn, map_response};
use tierline::Error;
use tokio::net::TcpListener;

use self::source::Source;
use crate::args::{Places, Studio};
use crate::terminal::{self, Exit};

pub(crate) async fn serve(places: Places, Studio { host, port }: Studio) -> Result<Exit, Error> {
    let source = Source::new(places)?;
    let cannot_listen = |error: io::Error| {
        Error::bad_input(format!(
            "cannot listen on {host}, port {port}: {error}. `--port 0` picks a free port"
        ))
    };
    let listener = TcpListener::bind((&*host, port))
        .await
        .map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    terminal::line(format_args!("http://{address}"));
    terminal::note(format_args!("showing {}; Ctrl-C stops", source.name()));

    let mut app = api::routes(source).merge(assets::routes());
    if address.ip().to_canonical().is_loopback() {
        app = app.layer(from_fn(guard::refuse_foreign_hosts));
    } else {
        terminal::note("Studio has no login: whoever can reach this address can read every turn");
    }
    match axum::serve(listener, app.layer(map_response(guard::lock_down))).await {
        Ok(()) => Ok(Exit::Completed),
        Err(error) => {
            terminal::error(error);
            Ok(Exit::Failed)
        }
    }
}
