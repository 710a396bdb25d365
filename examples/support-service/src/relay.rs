//! A turn as server-sent events.

use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse as _, Response};
use futures_util::stream;
use serde_json::{Value, json};
use tierline::record::Action;
use tierline::{Error, Event, Events, Outcome};
use tokio::sync::mpsc;

use crate::failure::Failure;

/// Streams a turn. It runs in a task of its own, so it goes on if the client goes away.
pub(crate) async fn relay(mut events: Events<Outcome>) -> Result<Response, Failure> {
    // A turn that is turned away has no events, and can still get a status of its own.
    let Some(first) = events.next().await else {
        let result = stream::iter([result(&Ok(events.finish().await?))]);
        return Ok(Sse::new(result).into_response());
    };
    let (client, mut messages) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut next = Some(first);
        while let Some(event) = next {
            if let Some(message) = progress(&event) {
                let _ = client.send(message);
            }
            next = events.next().await;
        }
        let _ = client.send(result(&events.finish().await));
    });
    let messages = stream::poll_fn(move |cx| messages.poll_recv(cx));
    Ok(Sse::new(messages)
        .keep_alive(KeepAlive::default())
        .into_response())
}

type Message = Result<sse::Event, axum::Error>;

/// The other events hold the prompt and billing's work, which are not for customers.
fn progress(event: &Event) -> Option<Message> {
    let is_public = matches!(event, Event::Text { .. } | Event::Discard);
    is_public.then(|| sse::Event::default().json_data(event))
}

fn result(ended: &Result<Outcome, Error>) -> Message {
    if let Err(error) = ended {
        eprintln!("{error}");
    }
    sse::Event::default().json_data(match ended {
        Ok(Outcome::Completed(done)) => {
            json!({"type": "result", "status": "completed", "text": done.output})
        }
        Ok(Outcome::Paused(paused)) => {
            let asked = paused.pending.iter().filter(|call| call.is_supplied());
            let questions: Value = asked.map(question).collect();
            json!({"type": "result", "status": "paused", "questions": questions})
        }
        Err(error) => json!({"type": "result", "status": "failed", "kind": error.kind()}),
    })
}

fn question(asked: &Action) -> Value {
    json!({"call": asked.call(), "question": asked.arguments().unwrap_or_default()["question"]})
}
