//! Calls that are held while their turn goes on.

use tierline::Decision;
use tierline::record::CallOutcome::{Denied, Held, Ran};
use tierline::record::Status;
use tierline::store::{Filter, Query};

use crate::desk::{HOUR, Office, assert_says, calls, email, note, outcomes, record, refund};

/// Carries the conversation on as the turn `id`, and gives the notices that the model is sent.
async fn notices(office: &Office, id: &str, after: &str) -> Vec<String> {
    office
        .agent
        .turn(office.desk.clone(), "And?")
        .id(id)
        .after(after)
        .await
        .unwrap();
    let mut said = office.model.requests().pop().unwrap().user;
    said.retain(|text| text.starts_with("[Notice]"));
    said
}

#[tokio::test]
async fn a_draft_runs_once_when_approved_and_does_not_reopen_its_turn() {
    let office = Office::new([email(), note()], [calls(["email A", "note A"])]);
    let done = office.run().await;
    assert_eq!(
        (done.status(), outcomes(&done)),
        (Status::Completed, vec![Held, Ran])
    );
    assert_says(&office.told()[0], "saved as a draft");
    assert_eq!(
        office
            .store
            .list(&Query::new(Filter::Waiting, 9))
            .await
            .unwrap()
            .len(),
        1
    );

    let approved = office
        .approve(&done.pending()[0])
        .await
        .unwrap()
        .completed()
        .unwrap();
    assert_eq!(
        (&*approved.output, outcomes(&approved.record)),
        ("Done.", vec![Ran, Ran])
    );
    assert_says(
        office.approve(&done.pending()[0]).await.unwrap_err(),
        "already approved",
    );
    assert_eq!(office.desk.ran(), ["note A", "email A"]);
    assert_eq!(office.model.requests().len(), 2);
    assert!(
        approved.record.history().starts_with(&done.history()),
        "history is only added to"
    );
    assert_says(
        &notices(&office, "next", "ticket").await[0],
        "was approved and ran",
    );
}

#[tokio::test]
async fn news_of_a_draft_reaches_a_conversation_that_has_moved_on_once() {
    let office = Office::new([email()], [calls(["email A", "email B"])]);
    let drafts = office.run().await.pending();
    assert!(notices(&office, "2", "ticket").await.is_empty());
    assert!(notices(&office, "3", "2").await.is_empty());

    office.approve(&drafts[1]).await.unwrap();
    let news = notices(&office, "4", "3").await;
    assert_says(&news[0], "did email B");
    assert_eq!(
        (news.len(), notices(&office, "5", "4").await),
        (1, news.clone())
    );

    office
        .decide(drafts[0].call(), Decision::deny("supervisor", "too rude"))
        .await
        .unwrap();
    let news = notices(&office, "6", "5").await;
    assert_eq!(news.len(), 2);
    assert_says(&news[1], "too rude");
}

#[tokio::test]
async fn a_draft_can_be_approved_while_its_turn_is_paused() {
    let office = Office::new(
        [email(), refund()],
        [calls(["email A"]), calls(["refund A"])],
    );
    let held = office.run().await.pending();
    let paused = record(office.approve(&held[0]).await);
    assert_eq!(
        (paused.status(), outcomes(&paused)),
        (Status::Paused, vec![Ran, Held])
    );

    office.approve(&held[1]).await.unwrap();
    assert_says(
        office.model.requests()[2].user.last().unwrap(),
        "did email A",
    );
}

#[tokio::test(start_paused = true)]
async fn a_draft_expires() {
    let office = Office::new([email().approval_expires_after(HOUR)], [calls(["email A"])]);
    let draft = office.run().await.pending().remove(0);
    tokio::time::advance(2 * HOUR).await;
    assert_says(office.approve(&draft).await.unwrap_err(), "has expired");
    assert_eq!(outcomes(&record(office.resume().await)), [Denied]);
    assert!(office.desk.ran().is_empty());
}
