//! How often each model gives a valid and a correct deliverable, on prompts with known answers.

use std::error::Error;

use schemars::JsonSchema;
use serde::Deserialize;
use tierline::providers::host::LlamaCpp;
use tierline::providers::{Capability, ForcedTools, ModelSpec, Request};
use tierline::{Agent, Chain, Deliverable, ErrorKind, Record};

use crate::local;

const PROMPTS: usize = 50;
const OUTPUT_LIMIT: u32 = 64;
const TASK: &str = "Extract the order from the message.";

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Order {
    customer: String,
    quantity: u32,
    size: Size,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Size {
    Small,
    Medium,
    Large,
}

struct Case {
    prompt: String,
    answer: Order,
}

/// The same cases on every run. Three forms in five have a second name or number to mislead.
fn cases() -> Vec<Case> {
    const NAMES: [&str; 8] = [
        "Ana", "Boris", "Chen", "Dara", "Emil", "Fatima", "Greg", "Hana",
    ];
    const SIZES: [(&str, Size); 3] = [
        ("small", Size::Small),
        ("medium", Size::Medium),
        ("large", Size::Large),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let case = |number: usize| {
        let mut names = NAMES;
        random.shuffle(&mut names);
        let [name, other, ..] = names;
        let (word, size) = SIZES[random.usize(..SIZES.len())];
        let (quantity, decoy) = (random.u32(2..50), random.u32(50..100));
        let prompt = match number % 5 {
            0 => format!("{name} wants {quantity} {word} boxes."),
            1 => format!("Hi, this is {name}. Please send me {quantity} mugs, size {word}."),
            2 => format!("{name} in room {decoy} ordered {quantity} {word} shirts."),
            3 => format!("{other} took a call from {name}, who needs {quantity} {word} crates."),
            _ => format!("Make that {quantity} {word} bags for {name}, not {decoy}."),
        };
        let answer = Order {
            customer: name.to_owned(),
            quantity,
            size,
        };
        Case { prompt, answer }
    };
    (0..PROMPTS).map(case).collect()
}

#[derive(Clone, Copy, Debug)]
enum Way {
    NoGate,
    ByTool,
    BySchema,
}

#[derive(Default)]
struct Tally {
    valid: usize,
    correct: usize,
    replies: usize,
}

pub(crate) async fn measure(tools_url: &str, text_url: &str) -> Result<(), Box<dyn Error>> {
    println!("| model | way | valid of {PROMPTS} | correct | replies |\n|---|---|---|---|---|");
    for (model, url) in [("SmolLM2-135M", text_url), ("SmolLM2-1.7B", tools_url)] {
        for way in [Way::NoGate, Way::ByTool, Way::BySchema] {
            let chain = way.chain(model, url);
            let mut tally = Tally::default();
            for Case { prompt, answer } in cases() {
                if let Some(order) = way.extract(&chain, prompt, &mut tally).await? {
                    tally.valid += 1;
                    tally.correct += usize::from(order == answer);
                }
            }
            let Tally {
                valid,
                correct,
                replies,
            } = tally;
            println!("| {model} | {way:?} | {valid} | {correct} | {replies} |");
        }
    }
    Ok(())
}

impl Way {
    /// `ByTool` declares tools even for the model that has none, to show what that claim is worth.
    fn chain(self, model: &'static str, url: &str) -> Chain {
        let level = match self {
            Self::NoGate => Capability::TextOnly,
            Self::ByTool => Capability::ForcedTools,
            Self::BySchema => Capability::SchemaOnly,
        };
        let spec = ModelSpec::new(model, 2048, OUTPUT_LIMIT).with_capability(level);
        Chain::new(model, local(LlamaCpp, url, spec))
    }

    /// The order, if a valid one came. A failure of the server is an error, and not a miss.
    async fn extract(
        self,
        chain: &Chain,
        prompt: String,
        tally: &mut Tally,
    ) -> Result<Option<Order>, tierline::Error> {
        let order = Deliverable::<(), Order>::new("submit_order", "Submit the order.");
        let agent = match self {
            Self::NoGate => {
                tally.replies += 1;
                return ask_for_json(chain, prompt).await;
            }
            Self::ByTool => Agent::builder("clerk", chain.clone().require::<ForcedTools>()?)
                .prompt(TASK)
                .forced_deliverable(order)
                .build()?,
            Self::BySchema => Agent::builder("clerk", chain.clone())
                .prompt(TASK)
                .dynamic_deliverable(order)
                .build()?,
        };
        match agent.turn((), prompt).await {
            Ok(outcome) => {
                tally.replies += replies(outcome.record());
                Ok(Some(outcome.completed()?.output))
            }
            Err(error) if error.kind() == ErrorKind::Undelivered => {
                tally.replies += error.record().map_or(0, replies);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

fn replies(record: &Record) -> usize {
    let answered = record.attempts().filter(|attempt| attempt.reason.is_none());
    answered.count()
}

/// What a program without a gate does: it shows the schema, and reads what is between the braces.
async fn ask_for_json(chain: &Chain, prompt: String) -> Result<Option<Order>, tierline::Error> {
    let settings = schemars::generate::SchemaSettings::default();
    let settings = settings.with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<Order>();
    schema.remove("$schema");
    schema.remove("title");
    let system = format!(
        "{TASK} Reply with JSON only. Its schema: {}",
        schema.as_value()
    );
    let text = chain
        .call(Request::new(prompt).system(system))
        .await?
        .reply
        .text();
    let json = text.find('{').zip(text.rfind('}'));
    Ok(json.and_then(|(start, end)| serde_json::from_str(text.get(start..=end)?).ok()))
}
