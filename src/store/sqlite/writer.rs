//! The one connection that writes, on which concurrent writes share a commit.
//!
//! Writes queue while a commit is being synced, and the next commit takes them all. Each is
//! answered only after that, so it is as durable as if it had been alone.

use std::slice;
use std::sync::{Arc, Mutex, Weak};

use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{ConnectOptions as _, Connection as _};
use tokio::sync::oneshot;

use super::statement::{failure, run};
use crate::lock;
use crate::store::sql::{Failure, FailureKind, Report, Sql};

/// This bounds how long other processes wait for the write lock.
const WRITES_PER_COMMIT: usize = 256;
/// Each call crosses to the connection's thread, and SQLite parses a long call in quadratic time.
const STATEMENTS_PER_CALL: usize = 16;

#[derive(Debug)]
pub(super) struct Writer {
    options: SqliteConnectOptions,
    /// The newest group. Its task owns it, so it cannot outlive the runtime that is to commit it.
    gathering: Mutex<Weak<Group>>,
    state: tokio::sync::Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// It is taken out while it is in use, so that work which is dropped half way closes it, and
    /// leaves no transaction open.
    connection: Option<SqliteConnection>,
    has_connected: bool,
    is_closed: bool,
}

/// The writes of one commit. It is `None` once that has begun.
type Group = Mutex<Option<Vec<Write>>>;

#[derive(Debug)]
struct Write {
    statements: Vec<Sql>,
    answer: oneshot::Sender<Result<Report, Failure>>,
}

/// Why a transaction was undone.
enum Undone {
    /// One of its writes failed, and the others may pass without it.
    ByWrite(Failure),
    /// It could not begin or commit.
    Whole(Failure),
}

impl Writer {
    /// It connects at its first write, so opening a current store takes no lock.
    pub(super) fn new(options: SqliteConnectOptions) -> Arc<Self> {
        Arc::new(Self {
            options,
            gathering: Mutex::default(),
            state: tokio::sync::Mutex::default(),
        })
    }

    pub(super) async fn write(self: &Arc<Self>, statements: Vec<Sql>) -> Result<Report, Failure> {
        let (answer, answered) = oneshot::channel();
        self.enqueue(Write { statements, answer });
        answered
            .await
            .unwrap_or_else(|_| Err(stopped("the write was cut off")))
    }

    fn enqueue(self: &Arc<Self>, write: Write) {
        let mut gathering = lock(&self.gathering);
        if let Some(group) = gathering.upgrade()
            && let Some(writes) = &mut *lock(&group)
            && writes.len() < WRITES_PER_COMMIT
        {
            return writes.push(write);
        }
        let group = Arc::new(Mutex::new(Some(vec![write])));
        *gathering = Arc::downgrade(&group);
        // In a task, since other writes must not depend on this caller being polled.
        tokio::spawn(self.clone().commit_group(group));
    }

    /// Runs a statement that cannot be part of a transaction.
    pub(super) async fn run_alone(&self, statement: &'static str) -> Result<Report, Failure> {
        let mut state = self.state.lock().await;
        let mut connection = self.take_connection(&mut state).await?;
        let report = run(&mut connection, &[Sql::code(statement)]).await;
        state.connection = Some(connection);
        report
    }

    /// Whether it may have written, once the writes that are queued have ended.
    pub(super) async fn is_in_use(&self) -> bool {
        let state = self.state.lock().await;
        state.has_connected && !state.is_closed
    }

    pub(super) async fn close(&self) -> Result<(), Failure> {
        let mut state = self.state.lock().await;
        state.is_closed = true;
        match state.connection.take() {
            Some(connection) => connection.close().await.map_err(failure),
            None => Ok(()),
        }
    }

    async fn take_connection(&self, state: &mut State) -> Result<SqliteConnection, Failure> {
        if state.is_closed {
            return Err(stopped("it is closed"));
        }
        let connection = match state.connection.take() {
            Some(connection) => connection,
            None => self.options.connect().await.map_err(failure)?,
        };
        state.has_connected = true;
        Ok(connection)
    }

    async fn commit_group(self: Arc<Self>, group: Arc<Group>) {
        let mut state = self.state.lock().await;
        let writes = lock(&group).take().unwrap_or_default();
        match self.commit(&mut state, &writes).await {
            Ok(reports) => {
                for (write, report) in writes.into_iter().zip(reports) {
                    write.answer(Ok(report));
                }
            }
            Err(Undone::ByWrite(_)) if writes.len() > 1 => {
                for write in writes {
                    let alone = self.commit(&mut state, slice::from_ref(&write)).await;
                    write.answer(match alone {
                        Ok(mut reports) => Ok(reports.pop().unwrap_or_default()),
                        Err(Undone::ByWrite(failure) | Undone::Whole(failure)) => Err(failure),
                    });
                }
            }
            Err(Undone::ByWrite(failure) | Undone::Whole(failure)) => {
                for write in writes {
                    write.answer(Err(failure.clone()));
                }
            }
        }
    }

    /// Reports on each write. On failure the connection is closed, which undoes the transaction.
    async fn commit(&self, state: &mut State, writes: &[Write]) -> Result<Vec<Report>, Undone> {
        let mut connection = self.take_connection(state).await.map_err(Undone::Whole)?;
        let committed = transaction(&mut connection, writes).await;
        if committed.is_ok() {
            state.connection = Some(connection);
        } else {
            // The first failure is the one to report.
            let _ = connection.close().await;
        }
        committed
    }
}

async fn transaction(
    connection: &mut SqliteConnection,
    writes: &[Write],
) -> Result<Vec<Report>, Undone> {
    let begin = [Sql::code("BEGIN IMMEDIATE")];
    run(connection, &begin).await.map_err(Undone::Whole)?;
    let mut reports = Vec::with_capacity(writes.len());
    for write in writes {
        let mut last = Report::default();
        for call in write.statements.chunks(STATEMENTS_PER_CALL) {
            last = run(connection, call).await.map_err(Undone::ByWrite)?;
        }
        reports.push(last);
    }
    let commit = [Sql::code("COMMIT")];
    run(connection, &commit).await.map_err(Undone::Whole)?;
    Ok(reports)
}

impl Write {
    fn answer(self, answer: Result<Report, Failure>) {
        // Its caller may have stopped waiting.
        let _ = self.answer.send(answer);
    }
}

fn stopped(message: &str) -> Failure {
    Failure {
        kind: FailureKind::Other,
        message: message.to_owned(),
    }
}
