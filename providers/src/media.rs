//! Which files a model takes, as types.

/// Images, as a [`Need`].
#[derive(Debug)]
pub struct Images(());

/// PDFs, as a [`Need`].
#[derive(Debug)]
pub struct Pdfs(());

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Images {}
    impl Sealed for super::Pdfs {}
    impl Sealed for (super::Images, super::Pdfs) {}

    pub trait HasMarkers<N> {}
    impl<T: super::TakesImages> HasMarkers<super::Images> for T {}
    impl<T: super::TakesPdfs> HasMarkers<super::Pdfs> for T {}
    impl<T: super::TakesImages + super::TakesPdfs> HasMarkers<(super::Images, super::Pdfs)> for T {}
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

/// Marks a model or an adapter that takes images. Its [`ModelSpec`](crate::ModelSpec) must agree.
#[diagnostic::on_unimplemented(
    message = "this chain needs images, but its tier `{Self}` is not known to take them",
    label = "needs a tier that takes images",
    note = "remove this tier; or, for a model of your own, implement `TakesImages`"
)]
pub trait TakesImages {}

/// Marks a model or an adapter that takes PDFs. Its [`ModelSpec`](crate::ModelSpec) must agree.
#[diagnostic::on_unimplemented(
    message = "this chain needs PDFs, but its tier `{Self}` is not known to take them",
    label = "needs a tier that takes PDFs",
    note = "remove this tier; or, for a model of your own, implement `TakesPdfs`"
)]
pub trait TakesPdfs {}

/// A model, an adapter or a tier that takes the files which `N` names. To get it, implement
/// [`TakesImages`] or [`TakesPdfs`]: it cannot be implemented directly.
pub trait Takes<N: Need>: sealed::HasMarkers<N> {}

impl<T: TakesImages> Takes<Images> for T {}
impl<T: TakesPdfs> Takes<Pdfs> for T {}
impl<T: TakesImages + TakesPdfs> Takes<(Images, Pdfs)> for T {}
