//! What a model can do with tools: as a type, and as the value of that type.

use std::fmt;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

/// A capability level as a value, ordered from weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Capability {
    /// Cannot call tools.
    TextOnly,
    /// Calls tools, but cannot be made to call a particular one.
    UnforcedTools,
    /// Calls tools, and can be made to call a particular one.
    ForcedTools,
}

impl Capability {
    /// Whether the model may be offered tools.
    pub fn supports_tools(self) -> bool {
        self >= Self::UnforcedTools
    }

    /// Whether the model can be made to call a particular tool.
    pub fn can_force_tool(self) -> bool {
        self >= Self::ForcedTools
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

mod sealed {
    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be a capability level: the levels are fixed",
        note = "a model states its level: `TextOnly<Self>`, `UnforcedTools<Self>` or \
                `ForcedTools`"
    )]
    pub trait Sealed {}
}

/// A capability level as a type: [`TextOnly`], [`UnforcedTools`], [`ForcedTools`] or [`Dynamic`].
pub trait Level: sealed::Sealed + 'static {
    /// The level as a value. `None` for [`Dynamic`], which only run time knows.
    const CAPABILITY: Option<Capability>;

    /// The weaker of this level and `Next`. Of two equal levels the first is kept.
    type Weakest<Next: Level>: Level;

    /// This level once forcing is taken away, with `M` to blame.
    type WithoutForcing<M: 'static>: Level;
}

/// The level of a model `M` that cannot call tools.
#[derive(Debug)]
pub struct TextOnly<M>(PhantomData<fn() -> M>);

/// The level of a model `M` that calls tools but cannot be made to call a particular one.
#[derive(Debug)]
pub struct UnforcedTools<M>(PhantomData<fn() -> M>);

/// The level of a model that calls tools and can be made to call a particular one.
#[derive(Debug)]
pub struct ForcedTools(());

/// A level that only run time knows, such as that of a chain read from a file.
#[derive(Debug)]
pub struct Dynamic(());

/// Stands for no model in particular.
#[derive(Debug)]
pub struct Any(());

/// The level to name in signatures for "every tier supports tools".
pub type Tools = UnforcedTools<Any>;

impl<M> sealed::Sealed for TextOnly<M> {}
impl<M: 'static> Level for TextOnly<M> {
    const CAPABILITY: Option<Capability> = Some(Capability::TextOnly);
    type Weakest<Next: Level> = Self;
    type WithoutForcing<Other: 'static> = Self;
}

impl<M> sealed::Sealed for UnforcedTools<M> {}
impl<M: 'static> Level for UnforcedTools<M> {
    const CAPABILITY: Option<Capability> = Some(Capability::UnforcedTools);
    type Weakest<Next: Level> = Next::WithoutForcing<M>;
    type WithoutForcing<Other: 'static> = UnforcedTools<Other>;
}

impl sealed::Sealed for ForcedTools {}
impl Level for ForcedTools {
    const CAPABILITY: Option<Capability> = Some(Capability::ForcedTools);
    type Weakest<Next: Level> = Next;
    type WithoutForcing<M: 'static> = UnforcedTools<M>;
}

impl sealed::Sealed for Dynamic {}
impl Level for Dynamic {
    const CAPABILITY: Option<Capability> = None;
    type Weakest<Next: Level> = Self;
    type WithoutForcing<M: 'static> = Self;
}

/// The levels at which a model calls tools.
#[diagnostic::on_unimplemented(
    message = "this agent declares tools, but its chain has the tier `{Self}`",
    label = "needs a chain whose every tier supports tools",
    note = "remove that tier; or, if the chain is `Dynamic`, check it with \
            `chain.require::<Tools>()?`"
)]
pub trait SupportsTools: Level {}

#[diagnostic::do_not_recommend]
impl<M: 'static> SupportsTools for UnforcedTools<M> {}
#[diagnostic::do_not_recommend]
impl SupportsTools for ForcedTools {}

/// The level at which a model can be made to call a particular tool.
#[diagnostic::on_unimplemented(
    message = "this agent forces its deliverable, but its chain has the tier `{Self}`",
    label = "needs a chain whose every tier can force a tool",
    note = "remove that tier, or use `.deliverable(..)`, which forces only where a tier can"
)]
pub trait CanForceTool: SupportsTools {}

#[diagnostic::do_not_recommend]
impl CanForceTool for ForcedTools {}

/// A level that can stand in for `Floor`, which is [`Tools`], [`ForcedTools`] or [`Dynamic`].
#[diagnostic::on_unimplemented(
    message = "the tier `{Self}` is weaker than `{Floor}`, which this chain promises",
    label = "would weaken the chain"
)]
pub trait AtLeast<Floor: Level>: Level + floor::Sealed<Floor> {}

mod floor {
    pub trait Sealed<Floor> {}
    impl<L> Sealed<super::Dynamic> for L {}
    impl<L> Sealed<super::Tools> for L where L: super::SupportsTools {}
    impl<L> Sealed<super::ForcedTools> for L where L: super::CanForceTool {}
}

#[diagnostic::do_not_recommend]
impl<L: Level> AtLeast<Dynamic> for L {}
#[diagnostic::do_not_recommend]
impl<L: SupportsTools> AtLeast<Tools> for L {}
#[diagnostic::do_not_recommend]
impl<L: CanForceTool> AtLeast<ForcedTools> for L {}
