//! The library through its public API. Only loopback servers that a test starts are spoken to.

#![expect(clippy::unwrap_used, reason = "helpers of tests fail by panicking too")]

mod arguments;
mod bedrock;
mod bedrock_replies;
mod budgets;
mod chain;
mod chain_order;
mod clouds;
mod config;
mod config_serving;
mod conformance;
mod deliverables;
mod deltas;
mod dialects;
mod files;
mod gate;
mod gateways;
mod health;
mod http;
mod imports;
mod keys;
mod media;
mod model_rules;
mod odd_replies;
mod own_keys;
mod rates;
mod readers;
mod reasoning;
mod relay;
mod released;
mod requests;
mod schema_output;
mod settings;
mod simulation;
mod streaming;
mod support;
mod telemetry;
mod turns;
mod wire_properties;
