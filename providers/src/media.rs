//! Which files a model takes, as types.

/// Images, as something that a model [`Takes`].
#[derive(Debug)]
pub struct Images(());

/// PDFs, as something that a model [`Takes`].
#[derive(Debug)]
pub struct Pdfs(());

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Images {}
    impl Sealed for super::Pdfs {}
    impl Sealed for (super::Images, super::Pdfs) {}
}

/// What a chain can need of every tier: [`Images`], [`Pdfs`] or `(Images, Pdfs)`.
pub trait Need: sealed::Sealed + 'static {
    /// Whether that includes images.
    const IMAGES: bool = false;
    /// Whether that includes PDFs.
    const PDFS: bool = false;
}

impl Need for Images {
    const IMAGES: bool = true;
}

impl Need for Pdfs {
    const PDFS: bool = true;
}

impl Need for (Images, Pdfs) {
    const IMAGES: bool = true;
    const PDFS: bool = true;
}

/// Marks a model or an adapter that takes [`Images`] or [`Pdfs`]. Its
/// [`ModelSpec`](crate::ModelSpec) must say so too.
#[diagnostic::on_unimplemented(
    message = "this chain needs `{N}`, but its tier `{Self}` is not known to take them",
    label = "needs a tier that takes `{N}`",
    note = "remove this tier; or, for a model of your own, implement `Takes<{N}>`"
)]
pub trait Takes<N: Need> {}

impl<T: Takes<Images> + Takes<Pdfs>> Takes<(Images, Pdfs)> for T {}
