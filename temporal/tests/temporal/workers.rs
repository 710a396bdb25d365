//! Workers that die, stop, or have what a turn brought.

use std::env;
use std::future::pending;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use tierline::record::{CallOutcome, Status};
use tierline::{Agent, Chain, Decision, Effect};
use tierline_temporal::Worker;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use crate::desk::Desk;
use crate::server::queue;
use crate::world::{PATIENCE, World, assert_says, caller, until};

const ADDRESS: &str = "TIERLINE_TEST_TEMPORAL_ADDRESS";
const FOLDER: &str = "TIERLINE_TEST_TEMPORAL_FOLDER";

/// Starts `ticket`, approves its refund, and returns while that is running.
async fn get_into_an_approved_write(world: &World) -> String {
    world.desk.hold_writes();
    let client = &world.client;
    client.start(world.turn("ticket", "refund")).await.unwrap();
    let call = world.held_call("ticket").await;
    let approval = Decision::approve("supervisor");
    client
        .decide(caller(), "ticket", &call, approval)
        .await
        .unwrap();
    until(|| !world.desk.ledger().is_empty()).await;
    call
}

/// The worker that is killed is this test again, in another process.
#[tokio::test(flavor = "multi_thread")]
async fn a_write_runs_once_though_its_worker_is_killed() {
    if let (Ok(address), Ok(folder)) = (env::var(ADDRESS), env::var(FOLDER)) {
        let worker = Desk::new(Path::new(&folder)).worker().await;
        let queue = queue(&address).await.unwrap();
        // It ends by itself if the test that started it is killed.
        return worker
            .run_until(&queue, sleep(Duration::from_mins(5)))
            .await
            .unwrap();
    }
    let world = World::new().await;
    let mut doomed = Command::new(env::current_exe().unwrap())
        .args([
            "--exact",
            "workers::a_write_runs_once_though_its_worker_is_killed",
        ])
        .env(ADDRESS, world.server.address())
        .env(FOLDER, &world.desk.folder)
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let in_write = timeout(PATIENCE, get_into_an_approved_write(&world));
    let call = in_write.await.unwrap();
    doomed.kill().await.unwrap();
    world.desk.release_writes();

    let test = async {
        let ended = world.closed("ticket").await["result"].take();
        assert_eq!(ended["status"], "completed");
        assert_eq!(ended["unknown"], json!([call]));
        assert_eq!(world.desk.ledger(), ["refund A for acme"]);
    };
    world.working(test).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_stops_finishes_its_write_and_leaves_the_rest() {
    let world = World::new().await;
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let first = world.desk.worker().await.run_until(&world.queue, stopped);
    let stop_it = async {
        get_into_an_approved_write(&world).await;
        stop.send(()).unwrap();
        // The worker hears of it before this goes on.
        tokio::task::yield_now().await;
        tokio::task::yield_now().await;
        world.desk.release_writes();
    };
    let both = async { tokio::join!(first, stop_it).0 };
    timeout(PATIENCE, both).await.unwrap().unwrap();
    let left = world.stored("ticket").await;
    assert_eq!(left.status(), Status::Running);
    assert_eq!(left.actions()[0].outcome(), CallOutcome::Ran);

    let test = async {
        assert_eq!(world.output("ticket").await, "Done. Did refund.");
        assert_eq!(world.desk.ledger(), ["refund A for acme"]);
    };
    world.working(test).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_goes_on_while_temporal_is_down() {
    let mut world = World::new().await;
    let queue = world.queue.clone();
    let worker = world.desk.worker().await.run_until(&queue, pending::<()>());
    let test = async {
        get_into_an_approved_write(&world).await;
        // That is longer than the activity may go without a heartbeat.
        world.server.restart(Duration::from_secs(4)).await.unwrap();
        let has_retried = async || {
            let described = world.command("describe", "tierline:ticket", None).await;
            described.is_ok_and(|it| it["pendingActivities"][0]["attempt"].as_u64() > Some(2))
        };
        while !has_retried().await {
            sleep(Duration::from_millis(200)).await;
        }
        world.desk.release_writes();

        assert_eq!(world.output("ticket").await, "Done. Did refund.");
        assert_eq!(world.desk.ledger(), ["refund A for acme"]);
    };
    tokio::select! {
        ended = worker => unreachable!("{ended:?}"),
        tested = timeout(PATIENCE, test) => tested.unwrap(),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_turn_waits_for_a_worker_that_has_what_it_brought() {
    let world = World::new().await;
    let desk = world.desk.clone();
    let own_tool = move || desk.tool("own", Effect::Write);
    let turn = world.turn("ticket", "own").tool(own_tool());
    world.client.start(turn).await.unwrap();

    let without_it = async {
        loop {
            let described = world.command("describe", "tierline:ticket", None).await;
            let failure = &described.unwrap()["pendingActivities"][0]["lastFailure"];
            if !failure.is_null() {
                return assert_says(&failure["message"], "`own`");
            }
        }
    };
    let unable = world.desk.worker().await;
    unable
        .run_until(&world.queue, timeout(PATIENCE, without_it))
        .await
        .unwrap();
    assert!(world.desk.model.requests().is_empty());

    let able = world.desk.worker().await.prepare(move |_, turn| {
        let turn = turn.tool(own_tool());
        async { Ok(turn) }
    });
    let test = async { assert_eq!(world.output("ticket").await, "Done. Did own.") };
    world.with(able, test).await;

    let storeless = Agent::builder(
        "support",
        Chain::new("chain", world.desk.model.forced("model")),
    );
    let storeless = Worker::new(storeless.build().unwrap(), async |_| Ok(()));
    assert_says(
        storeless
            .run_until(&world.queue, pending::<()>())
            .await
            .unwrap_err(),
        "no store",
    );
}
