//! A chain under the name that clients ask for, and one request on its way there.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;

use super::answering::Job;
use super::recording::PendingRecord;
use super::{Frames, ModelRequest, RelayError, Served, Trace};
use crate::providers::Level;
use crate::record::Record;
use crate::{Budget, Chain, Error, Events, run};

/// A model name that clients ask for, and the chain that answers to it.
#[derive(Clone, Debug)]
pub struct Route {
    pub(super) model: Arc<str>,
    pub(crate) chain: Chain,
    pub(super) release: Release,
    pub(super) may_omit: Arc<[String]>,
}

/// When a stream's text is sent to the client, which cannot be told to take text back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Release {
    /// As it comes. A tier that dies after that ends the stream in an error.
    #[default]
    Live,
    /// Once the reply is complete, so that a tier which dies is always replaced unseen.
    Whole,
}

impl Route {
    /// A route on which `chain` answers to the name `model`. It is an error if the chain cannot be
    /// used as it is set up.
    pub fn new<L: Level>(model: impl Into<Arc<str>>, chain: Chain<L>) -> Result<Self, Error> {
        chain.check(&[])?;
        Ok(Self {
            model: model.into(),
            chain: chain.relabel(),
            release: Release::default(),
            may_omit: Arc::default(),
        })
    }

    /// Says when a stream's text is sent. The default is as it comes.
    #[must_use]
    pub fn release(self, release: Release) -> Self {
        Self { release, ..self }
    }

    /// Names the top-level fields and the types of tool that may be left out when a request is
    /// translated for a tier of another protocol. By default a tier that cannot be sent one is
    /// skipped.
    #[must_use]
    pub fn may_omit(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let may_omit = names.into_iter().map(Into::into).collect();
        Self { may_omit, ..self }
    }

    /// The name that clients ask for.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// The chain.
    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// Prepares to answer a request.
    pub fn relay(&self, request: ModelRequest) -> Relay {
        Relay {
            route: self.clone(),
            request,
            budgets: Vec::new(),
            trace: Trace::default(),
            recording: PendingRecord::new(run::new_id()),
        }
    }
}

/// A model request that is ready to be sent. Send it with [`whole`](Self::whole) or
/// [`stream`](Self::stream).
///
/// Dropping the future or the stream that those give closes the request to the provider, and blames
/// no tier.
#[must_use = "nothing is sent until the reply is asked for"]
pub struct Relay {
    pub(super) route: Route,
    pub(super) request: ModelRequest,
    pub(super) budgets: Vec<Budget>,
    pub(super) trace: Trace,
    pub(super) recording: PendingRecord,
}

impl Relay {
    /// The id that its record will have.
    pub fn id(&self) -> &str {
        &self.recording.id
    }

    /// Says who sent it, for the record.
    pub fn client(mut self, client: impl Into<Arc<str>>) -> Self {
        self.recording.client = Some(client.into());
        self
    }

    /// Draws on a budget. With several, each is checked and charged.
    pub fn budget(mut self, budget: &Budget) -> Self {
        budget.join(&mut self.budgets);
        self
    }

    /// Passes the client's trace headers on to the providers.
    pub fn trace(self, trace: Trace) -> Self {
        Self { trace, ..self }
    }

    /// Calls `take` with the record once the request has ended or was dropped, and its budgets have
    /// been charged. The record has the attempts and the fallbacks, and nothing that anyone said.
    pub fn on_end(mut self, take: impl FnOnce(Record) + Send + 'static) -> Self {
        self.recording.on_end = Some(Box::new(take));
        self
    }

    /// Has the record keep the prompt, the replies and the providers' error messages too.
    pub fn record_content(mut self) -> Self {
        self.recording.has_content = true;
        self
    }

    /// Sends the request, and gives the tier that answered and the whole body of the response.
    /// If the request [is streamed](ModelRequest::is_streamed), that body is server-sent events.
    pub async fn whole(self) -> Result<(Served, String), RelayError> {
        let (job, mut response) = Job::prepare(self, false);
        let ended = job.run(None).await;
        response.end(ended)
    }

    /// Sends the request as the frames are read, and gives each as soon as it may go to the client.
    /// Unless the request [is streamed](ModelRequest::is_streamed), the one frame is a JSON object.
    pub fn stream(self) -> Frames {
        let reader_timeout = self.route.chain.settings().reader_timeout;
        let (job, response) = Job::prepare(self, true);
        let outlet = job.outlet();
        let work = move |listener| async move { Ok(job.run(Some(listener)).await) };
        Frames::new(Events::new(reader_timeout, work), outlet, response)
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay")
            .field("id", &self.id())
            .field("route", &self.route.model)
            .finish_non_exhaustive()
    }
}
