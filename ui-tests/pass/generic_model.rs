#[path = "../common.rs"]
mod common;

use common::{Order, at, lookup, submit};
use tierline::providers::catalog::{ClaudeOpus55, MistralSmall};
use tierline::providers::host::{Anthropic, Vllm};
use tierline::providers::{Model, SupportsTools, Tools};
use tierline::{Agent, Chain};

fn assistant<M: Model<Level: SupportsTools>>(model: M) -> Agent {
    let chain = Chain::new("chain", at(Vllm).model(model)).widen::<Tools>().fallback(at(Anthropic).model(ClaudeOpus55));
    Agent::builder("assistant", chain).tool(lookup()).build().unwrap()
}

fn clerk<L: SupportsTools>(chain: Chain<L>) -> Agent<(), Order> {
    Agent::builder("clerk", chain).deliverable(submit()).build().unwrap()
}

fn main() {
    fn is_shareable(_: &(impl Clone + Send + Sync + 'static)) {}
    fn is_send(_: impl Send) {}

    clerk(Chain::new("chain", at(Vllm).model(MistralSmall)));
    let agent = assistant(MistralSmall);
    is_shareable(&agent);
    is_send(agent.turn((), "Hi").into_future());
    is_send(agent.turn((), "Hi").stream());
}
