//! Images and PDFs in results.

use serde_json::{Value, json};
use tierline::providers::Content;
use tierline::record::{Action, CallOutcome};
use tierline::testing::Say;

use crate::remote::{Remote, json_response};
use crate::support::{Folder, run};

/// "hello"
const FILE: &str = "aGVsbG8=";

fn image(media_type: &str, data: &str) -> Value {
    json!({"type": "image", "mimeType": media_type, "data": data})
}

fn blob(media_type: &str) -> Value {
    let resource = json!({"uri": "notes://file", "mimeType": media_type, "blob": FILE});
    json!({"type": "resource", "resource": resource})
}

/// What becomes of a read that gives `result`, on a server whose table has `keys`.
async fn action(keys: &str, result: Value) -> Action {
    let remote = Remote::start();
    remote.after_next_call(move |mut answer| {
        answer["result"] = result;
        Some(json_response(200, &answer))
    });
    let keys = format!("url = '{}'\neffect = 'read'\n{keys}", remote.url());
    let tools = Folder::new()
        .config_of(&keys)
        .unwrap()
        .tools()
        .await
        .unwrap();
    run(tools, [Say::call("add", json!({"text": ""}))])
        .await
        .actions()
        .remove(0)
}

#[tokio::test]
async fn files_are_passed_on_only_by_choice() {
    let text = json!({"type": "text", "text": "A chart:"});
    let result = json!({"content": [text, image("image/png", FILE), blob("application/pdf")]});

    let chosen = action("output = 'content'", result.clone()).await;
    assert_eq!(chosen.result(), Some("A chart:"));
    assert_eq!(
        chosen.files(),
        [Content::image("image/png", "hello"), Content::pdf("hello")]
    );

    for keys in ["", "output = 'text'"] {
        let plain = action(keys, result.clone()).await;
        assert_eq!(plain.result().unwrap().matches("left out").count(), 2);
        assert_eq!(plain.files(), []);
    }
}

#[tokio::test]
async fn an_image_is_the_same_however_it_is_written() {
    let forms = [
        image("image/jpg", FILE),
        image("IMAGE/JPEG; q=1", "aGVsbG8"),
        image("image/jpeg", "aGVs\r\nbG8=\n"),
        blob("image/jpeg"),
    ];
    let action = action("output = 'content'", json!({"content": forms})).await;
    assert_eq!(
        action.files(),
        vec![Content::image("image/jpeg", "hello"); 4]
    );
}

#[tokio::test]
async fn a_file_that_no_model_takes_is_named_and_left_out() {
    let odd = [
        image("image/svg+xml", FILE),
        image("image/png", "not base64"),
        image("image/png", ""),
        blob("application/zip"),
        json!({"type": "audio", "mimeType": "audio/wav", "data": FILE}),
    ];
    let action = action("output = 'content'", json!({"content": odd})).await;
    assert_eq!(
        (action.outcome(), action.files()),
        (CallOutcome::Ran, &[][..])
    );
    assert_eq!(action.result().unwrap().matches("left out").count(), 5);
}

#[tokio::test]
async fn a_failure_is_only_text() {
    let result = json!({"content": [image("image/png", FILE)], "isError": true});
    let action = action("output = 'content'", result).await;
    assert_eq!(
        (action.outcome(), action.files()),
        (CallOutcome::Failed, &[][..])
    );
    assert!(
        action
            .result()
            .unwrap()
            .contains("left out here: image/png")
    );
}
