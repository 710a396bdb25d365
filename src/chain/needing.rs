//! Chains whose every tier takes images or PDFs, as the compiler checks.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::{Chain, Tier};
use crate::Error;
use crate::providers::{
    Adapter, AtLeast, Images, Level, ModelSpec, Need, Pdfs, Takes, TakesImages, TakesPdfs,
};

/// A [`Chain`] or a [`Tier`] that is being built, and that accepts only models which take the files
/// that `N` names. Start one with [`Chain::needing`] or [`Tier::needing`].
///
/// ```
/// use tierline::providers::{Images, Provider, catalog, host};
/// use tierline::{Chain, Tier};
///
/// let claude = Provider::new(host::Anthropic).model(catalog::ClaudeHaiku55);
/// let chain = Chain::needing::<Images>("scans", Provider::new(host::OpenAi).model(catalog::Gpt6Luna))
///     .fallback(Tier::needing::<Images>("backup", claude).max_concurrency(4))
///     .build()?;
/// assert_eq!(chain.tiers().len(), 2);
/// # Ok::<(), tierline::Error>(())
/// ```
#[must_use]
pub struct Needing<N, T> {
    inner: T,
    need: PhantomData<fn() -> N>,
}

impl<N, T> Needing<N, T> {
    fn new(inner: T) -> Self {
        Self {
            inner,
            need: PhantomData,
        }
    }
}

impl<L: Level> Chain<L> {
    /// Starts a chain that compiles only if every tier takes `N`: [`Images`], [`Pdfs`] or
    /// `(Images, Pdfs)`.
    pub fn needing<N: Need>(
        id: impl Into<Arc<str>>,
        first: impl Into<Tier<L>> + Takes<N>,
    ) -> Needing<N, Self> {
        Needing::new(Self::new(id, first))
    }

    /// Checks at run time that every tier takes `N`. The error names all that do not.
    pub fn require_media<N: Need>(self) -> Result<Self, Error> {
        let blind = self.lacking(ModelSpec::takes_images).filter(|_| N::IMAGES);
        let unread = self.lacking(ModelSpec::takes_pdfs).filter(|_| N::PDFS);
        let needs = match (blind, unread) {
            (None, None) => return Ok(self),
            (Some(tiers), None) => format!("images, which {tiers} cannot take"),
            (None, Some(tiers)) => format!("PDFs, which {tiers} cannot take"),
            (Some(blind), Some(unread)) => {
                format!("images, which {blind} cannot take, and PDFs, which {unread} cannot")
            }
        };
        let id = self.id();
        Err(Error::setup(format!("the chain `{id}` needs {needs}")))
    }

    fn lacking(&self, takes: fn(&ModelSpec) -> bool) -> Option<String> {
        let tiers = self.inner.tiers.iter();
        let lacking = tiers.filter(|tier| !tier.specs().all(takes));
        let names: Vec<String> = lacking.map(|tier| format!("`{}`", tier.id)).collect();
        (!names.is_empty()).then(|| names.join(", "))
    }
}

impl<N: Need, L: Level> Needing<N, Chain<L>> {
    /// As [`Chain::fallback`], for a tier that takes `N`.
    pub fn fallback<Next: Level>(
        self,
        tier: impl Into<Tier<Next>> + Takes<N>,
    ) -> Needing<N, Chain<L::Weakest<Next>>> {
        Needing::new(self.inner.fallback(tier))
    }

    /// As [`Chain::push`], for a tier that takes `N`.
    pub fn push<Next: AtLeast<L>>(&mut self, tier: impl Into<Tier<Next>> + Takes<N>) {
        self.inner.push(tier);
    }

    /// As [`Chain::widen`].
    pub fn widen<Floor: Level>(self) -> Needing<N, Chain<Floor>>
    where
        L: AtLeast<Floor>,
    {
        Needing::new(self.inner.widen())
    }

    /// Gives the chain, on which you can then make its settings. It is an error if a model's type
    /// says that it takes `N` and its spec does not.
    pub fn build(self) -> Result<Chain<L>, Error> {
        self.inner.require_media::<N>()
    }
}

impl<L: Level> Tier<L> {
    /// As [`Tier::new`], for a chain that was started with [`Chain::needing`].
    pub fn needing<N: Need>(
        id: impl Into<Arc<str>>,
        adapter: impl Adapter<Level = L> + Takes<N>,
    ) -> Needing<N, Self> {
        Needing::new(Self::new(id, adapter))
    }

    /// As [`Tier::weighted`], for a chain that was started with [`Chain::needing`].
    pub fn weighted_needing<N: Need>(
        id: impl Into<Arc<str>>,
        weight: u32,
        adapter: impl Adapter<Level = L> + Takes<N>,
    ) -> Needing<N, Self> {
        Needing::new(Self::weighted(id, weight, adapter))
    }
}

impl<N: Need, L: Level> Needing<N, Tier<L>> {
    /// As [`Tier::endpoint`], for an adapter that takes `N`.
    pub fn endpoint(self, weight: u32, adapter: impl Adapter<Level = L> + Takes<N>) -> Self {
        Self::new(self.inner.endpoint(weight, adapter))
    }

    /// As [`Tier::max_concurrency`].
    pub fn max_concurrency(self, requests: usize) -> Self {
        Self::new(self.inner.max_concurrency(requests))
    }

    /// As [`Tier::requests_per_minute`].
    pub fn requests_per_minute(self, requests: u64) -> Self {
        Self::new(self.inner.requests_per_minute(requests))
    }

    /// As [`Tier::tokens_per_minute`].
    pub fn tokens_per_minute(self, tokens: u64) -> Self {
        Self::new(self.inner.tokens_per_minute(tokens))
    }

    /// As [`Tier::max_queue_wait`].
    pub fn max_queue_wait(self, limit: Duration) -> Self {
        Self::new(self.inner.max_queue_wait(limit))
    }

    /// As [`Tier::max_wait`].
    pub fn max_wait(self, limit: Duration) -> Self {
        Self::new(self.inner.max_wait(limit))
    }
}

impl<N, L> From<Needing<N, Tier<L>>> for Tier<L> {
    fn from(tier: Needing<N, Self>) -> Self {
        tier.inner
    }
}

#[diagnostic::do_not_recommend]
impl<L> TakesImages for Needing<Images, Tier<L>> {}
#[diagnostic::do_not_recommend]
impl<L> TakesPdfs for Needing<Pdfs, Tier<L>> {}
#[diagnostic::do_not_recommend]
impl<L> TakesImages for Needing<(Images, Pdfs), Tier<L>> {}
#[diagnostic::do_not_recommend]
impl<L> TakesPdfs for Needing<(Images, Pdfs), Tier<L>> {}

impl<N, T: Clone> Clone for Needing<N, T> {
    fn clone(&self) -> Self {
        Self::new(self.inner.clone())
    }
}

impl<N, T: fmt::Debug> fmt::Debug for Needing<N, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Needing").field(&self.inner).finish()
    }
}
