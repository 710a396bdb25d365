#[path = "../common.rs"]
mod common;
use common::*;

fn assistant<M: Model<Level: SupportsTools>>(model: M) -> Agent {
    let chain = Chain::new("chain", at(Vllm).model(model)).widen::<Tools>().fallback(at(Anthropic).model(ClaudeOpus55));
    Agent::builder("assistant", chain).tool(lookup()).build().unwrap()
}

fn main() {
    fn is_shareable(_: &(impl Clone + Send + Sync + 'static)) {}
    fn is_send(_: impl Send) {}

    let agent = assistant(MistralSmall);
    is_shareable(&agent);
    is_send(agent.turn((), "Hi").into_future());
    is_send(agent.turn((), "Hi").stream());
}
