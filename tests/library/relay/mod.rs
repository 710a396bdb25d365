//! Requests in a client's protocol, answered by a chain.

mod client;
mod demands;
mod passing;
mod properties;
mod reasoning;
mod records;
mod refusals;
mod streams;
mod translating;
