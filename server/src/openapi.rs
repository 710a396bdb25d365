//! The OpenAPI description of the turn routes.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::turns::KINDS;
use crate::turns::bodies::{AnswerBody, NewTurn};

pub(crate) fn document() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.definitions_path = "/components/schemas".into();
    });
    let mut generator = settings.into_generator();
    let new_turn = generator.subschema_for::<NewTurn>().to_value();
    let answer = generator.subschema_for::<AnswerBody>().to_value();
    let mut schemas = generator.take_definitions(true);
    for (name, schema) in [
        ("Result", result()),
        ("Action", action()),
        ("Usage", usage()),
        ("Error", error()),
    ] {
        schemas.insert(name.to_owned(), schema);
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "tierline",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "The turns of one agent. Later releases only add fields and values.",
        },
        "paths": paths(&new_turn, &answer),
        "security": [{"bearer": []}, {"apiKey": []}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "apiKey": {"type": "apiKey", "in": "header", "name": "x-api-key"},
            },
        },
    })
}

fn paths(new_turn: &Value, answer: &Value) -> Value {
    let turn = parameter("turn", "path", "The turn's id, percent-encoded.");
    let call = parameter("call", "path", "The `call` of a held action.");
    let last_id = parameter("Last-Event-ID", "header", "The `seq` to go on after.");

    let mut start = operation("startTurn", "Run a turn until it pauses or ends.", &[]);
    start["requestBody"] = json!({"required": true, "content": as_json(new_turn)});
    let accepted = object(json!({"turn": {"type": "string"}}));
    start["responses"]["202"] = response("With `wait: false`, the turn is stored.", &accepted);

    let mut events = operation("followTurn", "Follow a turn's events.", &[&turn, &last_id]);
    events["responses"]["200"] = json!({
        "description": "Each event's data is JSON with a `type`. A stored event has its `seq` as \
            its id. The last has the type `result`, and a Result's fields.",
        "content": {"text/event-stream": {"schema": {"type": "string"}}},
    });

    let summary = "Approve or deny a held call, or supply its result, and go on with the turn.";
    let mut answer_call = operation("answerCall", summary, &[&turn, &call]);
    answer_call["requestBody"] = json!({"required": true, "content": as_json(answer)});

    json!({
        "/v1/turns": {"post": start},
        "/v1/turns/{turn}": {"get": operation("getTurn", "Get the result so far.", &[&turn])},
        "/v1/turns/{turn}/events": {"get": events},
        "/v1/turns/{turn}/calls/{call}": {"post": answer_call},
        "/v1/turns/{turn}/cancel": {"post": operation("cancelTurn", "End a turn for good.", &[&turn])},
    })
}

fn operation(id: &str, summary: &str, parameters: &[&Value]) -> Value {
    json!({
        "operationId": id,
        "summary": summary,
        "parameters": parameters,
        "responses": {
            "200": response("The turn's result, even if it failed.", &named("Result")),
            "default": response("The request was turned away.", &named("Error")),
        },
    })
}

fn parameter(name: &str, place: &str, description: &str) -> Value {
    json!({
        "name": name,
        "in": place,
        "required": place == "path",
        "description": description,
        "schema": {"type": "string"},
    })
}

fn response(description: &str, schema: &Value) -> Value {
    json!({"description": description, "content": as_json(schema)})
}

fn as_json(schema: &Value) -> Value {
    json!({"application/json": {"schema": schema}})
}

fn result() -> Value {
    let fallback = object(json!({
        "tier": text(),
        "reason": text(),
        "message": text(),
        "skipped": {"type": "boolean", "description": "Whether it was sent nothing."},
    }));
    let attempt = object(json!({
        "attempt": {"type": "integer"},
        "tier": text(),
        "reason": nullable("string", "Why it failed, if it did."),
        "message": nullable("string", "The provider's words about that."),
        "status": nullable("integer", "The HTTP status."),
        "request_id": nullable("string", "The provider's id for the request."),
        "first_output_ms": nullable("number", "The time to its first output."),
        "total_ms": {"type": "number"},
        "usage": named("Usage"),
        "cost": nullable("number", "US dollars."),
    }));
    let mut failure = object(json!({"kind": text(), "message": text()}));
    failure["properties"]["retry_after_ms"] = json!({"type": "integer"});
    object(json!({
        "turn": text(),
        "status": {"type": "string", "description": "running, paused, completed or failed."},
        "text": {"type": "string", "description": "The text of the last reply."},
        "finish": {"type": "string", "description": "stop, or length if that was cut off."},
        "deliverable": {"description": "The value that the close gate accepted, or null."},
        "tier": nullable("string", "The tier that gave the last reply."),
        "model": nullable("string", "Its model."),
        "actor": nullable("string", "On whose instruction the turn ran."),
        "parent": nullable("string", "The turn before it."),
        "conversation": nullable("string", "The conversation's first turn."),
        "fallbacks_taken": {"type": "array", "items": fallback},
        "attempts": {"type": "array", "items": attempt},
        "actions": {"type": "array", "items": named("Action")},
        "compactions": {"type": "integer", "description": "How often the turn made room."},
        "usage": named("Usage"),
        "cost": nullable("number", "US dollars, if every tier that was used has a price."),
        "error": {"anyOf": [failure, {"type": "null"}]},
    }))
}

fn action() -> Value {
    let mut action = object(json!({
        "call": {"type": "string", "description": "The call's id."},
        "tool": text(),
        "arguments": {"description": "What ran, or would run."},
        "outcome": {"type": "string", "description": "It is `held` while it waits for an answer."},
        "effect": nullable("string", "read, write or consequential; null for an unknown tool."),
        "tier": {"type": "string", "description": "The tier that proposed the call."},
    }));
    for (name, schema) in [
        (
            "supplied",
            json!({"type": "boolean", "description": "Whether it takes a result."}),
        ),
        (
            "cause",
            json!({"type": "string", "description": "The gate that stopped it."}),
        ),
        (
            "proposed_arguments",
            json!({"description": "The model's, if they were replaced."}),
        ),
        ("actor", text()),
        (
            "decision",
            object(json!({"approved": {"type": "boolean"}, "by": text()})),
        ),
        (
            "expires_at",
            json!({"description": "When it can no longer be approved."}),
        ),
    ] {
        action["properties"][name] = schema;
    }
    action
}

fn usage() -> Value {
    let count = |what| nullable("integer", what);
    object(json!({
        "input_tokens": count("All input, cached tokens included."),
        "output_tokens": count("All output, reasoning included."),
        "cached_tokens": count("The input that was read from a cache."),
        "cache_write_tokens": count("The input that was written to one."),
        "reasoning_tokens": count("The output that was reasoning."),
    }))
}

fn error() -> Value {
    let kinds = KINDS
        .map(|(status, kind)| format!("{kind} ({status})"))
        .join(", ");
    let kind = json!({"type": "string", "description": kinds});
    object(json!({"error": object(json!({"kind": kind, "message": text()}))}))
}

/// An object that has all these properties, and may have more.
fn object(properties: Value) -> Value {
    let names = properties
        .as_object()
        .into_iter()
        .flat_map(|all| all.keys());
    let mut object = json!({"type": "object", "required": Vec::from_iter(names)});
    object["properties"] = properties;
    object
}

fn named(schema: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{schema}")})
}

fn text() -> Value {
    json!({"type": "string"})
}

fn nullable(kind: &str, description: &str) -> Value {
    json!({"type": [kind, "null"], "description": description})
}
