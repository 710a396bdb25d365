//! Images and PDFs in tools' results.

use serde::Serialize;
use serde_json::{Value, json};
use tierline::providers::{
    Adapter, Capability, Content, Exchange, Failure, ForcedTools, Level, ModelSpec, Reason, Reply,
};
use tierline::record::CallOutcome::{Failed, Ran};
use tierline::testing::{Say, Script};
use tierline::{Agent, Chain, Context, Effect, Record, Tool};

use crate::support::*;

fn image() -> Content {
    Content::image("image/png", b"image")
}

const IMAGE: &str = "aW1hZ2U=";

async fn scan<L: Level, Out>(chain: Chain<L>, effect: Effect, output: Out) -> Record
where
    Out: Serialize + Clone + Send + Sync + 'static,
{
    let run = move |_: Context, ()| std::future::ready(Ok(output.clone()));
    let tool = Tool::new("scan", "", effect, run).erase();
    let agent = Agent::builder("desk", chain)
        .dynamic_tools([tool])
        .build()
        .unwrap();
    agent.turn((), "Hi").await.unwrap().record().clone()
}

fn scanning() -> Script {
    Script::new([Say::call("scan", "{}"), Say::text("Seen.")])
}

fn sighted(script: &Script) -> Chain {
    let sees = spec("sighted", Capability::ForcedTools).with_images(true);
    Chain::new("chain", script.dynamic(sees))
}

#[tokio::test]
async fn each_protocol_gets_a_results_files_in_its_own_place() {
    let places = [
        ("openai-chat", "/messages/3/content/1/image_url/url"),
        ("openai", "/input/2/output/1/image_url"),
        ("anthropic", "/messages/2/content/0/content/1/source/data"),
        (
            "gemini",
            "/contents/2/parts/0/functionResponse/parts/0/inlineData/data",
        ),
    ];
    for (host, place) in places {
        let script = scanning();
        let server = script.serve().await.unwrap();
        let output = vec![Content::text("two pages"), image(), Content::pdf(b"pdf")];
        let done = scan(
            Chain::new("chain", hosted(host, &server.url())),
            Effect::Read,
            output,
        )
        .await;
        assert_eq!((done.actions()[0].files().len(), done.format()), (2, 2));

        let seen = script.requests().pop().unwrap();
        let sent = seen.body.pointer(place).and_then(Value::as_str);
        assert!(
            sent.is_some_and(|sent| sent.ends_with(IMAGE)),
            "{host}: {}",
            seen.body
        );
        assert_eq!(seen.body.to_string().matches(IMAGE).count(), 1);
        assert_eq!(seen.results, ["two pages"], "{host}");
    }
}

#[tokio::test]
async fn a_file_is_never_sent_as_text_wherever_it_is_in_the_output() {
    #[derive(Clone, Serialize)]
    struct Page {
        number: u8,
        scan: Option<Content>,
    }
    let page = Page {
        number: 1,
        scan: Some(image()),
    };
    let records = [
        scan(sighted(&scanning()), Effect::Read, image()).await,
        scan(sighted(&scanning()), Effect::Read, [image()]).await,
        scan(sighted(&scanning()), Effect::Read, page).await,
    ];
    for record in &records {
        let action = record.actions().remove(0);
        assert_eq!(action.files(), [image()]);
        assert!(!action.result().unwrap().contains(IMAGE));
    }
    let expected = json!({"number": 1, "scan": "[file 1]"}).to_string();
    assert_eq!(records[2].actions()[0].result(), Some(&*expected));
}

#[tokio::test]
async fn a_file_that_no_model_takes_is_kept_out_of_the_conversation() {
    let files = [
        Content::image("image/tiff", b"image"),
        Content::image("image/png", b""),
        Content::image("image/png", vec![0; 17 << 20]),
    ];
    for file in files {
        for (effect, outcome) in [(Effect::Read, Failed), (Effect::Write, Ran)] {
            let action = scan(sighted(&scanning()), effect, file.clone())
                .await
                .actions()
                .remove(0);
            assert_eq!((action.outcome(), action.files()), (outcome, &[][..]));
        }
    }
}

#[tokio::test]
async fn an_adapter_that_has_not_said_that_it_sends_them_is_skipped() {
    struct Older;
    impl Adapter for Older {
        type Level = ForcedTools;

        fn spec(&self) -> ModelSpec {
            ModelSpec::new("older", 100_000, 1000).with_images(true)
        }

        async fn send(&self, _: &Exchange<'_>) -> Result<Reply, Failure> {
            Ok(Reply::new().with_call("scan", "{}"))
        }
    }
    let sees = spec("sighted", Capability::ForcedTools).with_images(true);
    let chain = Chain::new("chain", Older)
        .fallback(says("Blind.").forced("blind"))
        .fallback(says("Seen.").dynamic(sees));
    let done = scan(chain, Effect::Read, image()).await;
    assert_eq!(
        fallbacks(&done),
        [
            ("older", Reason::CannotExpress),
            ("blind", Reason::NoImageSupport)
        ]
    );
}

#[tokio::test]
async fn a_file_that_no_tier_takes_fails_its_own_turn_and_no_later_one() {
    let script = scanning();
    let blind = script.dynamic(spec("blind", Capability::ForcedTools));
    let scan = Tool::new("scan", "", Effect::Read, async |_: Context, ()| Ok(image()));
    let agent = Agent::builder("desk", Chain::new("chain", blind))
        .dynamic_tools([scan.erase()])
        .store(tierline::store::memory())
        .build()
        .unwrap();
    agent.turn((), "Scan it.").id("1").await.unwrap_err();
    agent
        .turn((), vec![image()])
        .id("2")
        .after("1")
        .await
        .unwrap_err();
    agent.turn((), "Never mind.").after("2").await.unwrap();
    let sent = script.requests().pop().unwrap().body.to_string();
    assert_eq!(sent.matches("image/png was left out").count(), 2);
    assert!(!sent.contains(IMAGE));
}
