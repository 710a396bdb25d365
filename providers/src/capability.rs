//! What a model can do with tools: as a type, and as the value of that type.

use std::cmp::Ordering;
use std::fmt;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

/// A capability level as a value. From weakest to strongest: `TextOnly`, `SchemaOnly`,
/// `UnforcedTools`, `ForcedTools`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Capability {
    /// Cannot call tools.
    TextOnly,
    /// Calls tools, but cannot be made to call a particular one.
    UnforcedTools,
    /// Calls tools, and can be made to call a particular one.
    ForcedTools,
    /// Cannot call tools, but can be held to a JSON schema.
    SchemaOnly,
}

impl Capability {
    /// The variants' own order cannot say this, since their numbers must not change.
    fn strength(self) -> u8 {
        match self {
            Self::TextOnly => 0,
            Self::SchemaOnly => 1,
            Self::UnforcedTools => 2,
            Self::ForcedTools => 3,
        }
    }

    /// Whether the model can give a deliverable, by a tool or under a schema.
    pub fn can_deliver(self) -> bool {
        self >= Self::SchemaOnly
    }

    /// Whether the model may be offered tools.
    pub fn supports_tools(self) -> bool {
        self >= Self::UnforcedTools
    }

    /// Whether the model can be made to call a particular tool.
    pub fn can_force_tool(self) -> bool {
        self >= Self::ForcedTools
    }
}

impl Ord for Capability {
    fn cmp(&self, other: &Self) -> Ordering {
        self.strength().cmp(&other.strength())
    }
}

impl PartialOrd for Capability {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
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
        note = "a model states its level: `TextOnly<Self>`, `SchemaOnly<Self>`, \
                `UnforcedTools<Self>` or `ForcedTools`"
    )]
    pub trait Sealed {}
}

/// A capability level as a type: [`TextOnly`], [`SchemaOnly`], [`UnforcedTools`],
/// [`ForcedTools`] or [`Dynamic`].
pub trait Level: sealed::Sealed + 'static {
    /// The level as a value. `None` for [`Dynamic`], which only run time knows.
    const CAPABILITY: Option<Capability>;

    /// The weaker of this level and `Next`. Of two equal levels the first is kept.
    type Weakest<Next: Level>: Level;

    /// This level once forcing is taken away, with `M` to blame.
    type WithoutForcing<M: 'static>: Level;

    /// The weaker of this level and `SchemaOnly<M>`.
    type AtMostSchema<M: 'static>: Level;
}

/// The level of a model `M` that cannot call tools.
#[derive(Debug)]
pub struct TextOnly<M>(PhantomData<fn() -> M>);

/// The level of a model `M` that cannot call tools, but can be held to a JSON schema.
#[derive(Debug)]
pub struct SchemaOnly<M>(PhantomData<fn() -> M>);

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

/// The level to name in signatures for "every tier can give a deliverable".
pub type Deliverables = SchemaOnly<Any>;

impl<M> sealed::Sealed for TextOnly<M> {}
impl<M: 'static> Level for TextOnly<M> {
    const CAPABILITY: Option<Capability> = Some(Capability::TextOnly);
    type Weakest<Next: Level> = Self;
    type WithoutForcing<Other: 'static> = Self;
    type AtMostSchema<Other: 'static> = Self;
}

impl<M> sealed::Sealed for SchemaOnly<M> {}
impl<M: 'static> Level for SchemaOnly<M> {
    const CAPABILITY: Option<Capability> = Some(Capability::SchemaOnly);
    type Weakest<Next: Level> = Next::AtMostSchema<M>;
    type WithoutForcing<Other: 'static> = Self;
    type AtMostSchema<Other: 'static> = SchemaOnly<Other>;
}

impl<M> sealed::Sealed for UnforcedTools<M> {}
impl<M: 'static> Level for UnforcedTools<M> {
    const CAPABILITY: Option<Capability> = Some(Capability::UnforcedTools);
    type Weakest<Next: Level> = Next::WithoutForcing<M>;
    type WithoutForcing<Other: 'static> = UnforcedTools<Other>;
    type AtMostSchema<Other: 'static> = SchemaOnly<Other>;
}

impl sealed::Sealed for ForcedTools {}
impl Level for ForcedTools {
    const CAPABILITY: Option<Capability> = Some(Capability::ForcedTools);
    type Weakest<Next: Level> = Next;
    type WithoutForcing<M: 'static> = UnforcedTools<M>;
    type AtMostSchema<M: 'static> = SchemaOnly<M>;
}

impl sealed::Sealed for Dynamic {}
impl Level for Dynamic {
    const CAPABILITY: Option<Capability> = None;
    type Weakest<Next: Level> = Self;
    type WithoutForcing<M: 'static> = Self;
    type AtMostSchema<M: 'static> = Self;
}

/// The levels at which a model can give a deliverable.
#[diagnostic::on_unimplemented(
    message = "this agent owes a deliverable, but its chain has the tier `{Self}`",
    label = "needs a chain whose every tier has tools or schema output",
    note = "remove that tier; or, if the chain is `Dynamic`, check it with \
            `chain.require::<Deliverables>()?`"
)]
pub trait CanDeliver: Level {}

#[diagnostic::do_not_recommend]
impl<M: 'static> CanDeliver for SchemaOnly<M> {}
#[diagnostic::do_not_recommend]
impl<M: 'static> CanDeliver for UnforcedTools<M> {}
#[diagnostic::do_not_recommend]
impl CanDeliver for ForcedTools {}

/// The levels at which a model calls tools.
#[diagnostic::on_unimplemented(
    message = "this agent declares tools, but its chain has the tier `{Self}`",
    label = "needs a chain whose every tier supports tools",
    note = "remove that tier; or, if the chain is `Dynamic`, check it with \
            `chain.require::<Tools>()?`"
)]
pub trait SupportsTools: Level + CanDeliver {}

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

/// A level that can stand in for `Floor`, which is [`Deliverables`], [`Tools`], [`ForcedTools`]
/// or [`Dynamic`].
#[diagnostic::on_unimplemented(
    message = "the tier `{Self}` is weaker than `{Floor}`, which this chain promises",
    label = "would weaken the chain"
)]
pub trait AtLeast<Floor: Level>: Level + floor::Sealed<Floor> {}

mod floor {
    pub trait Sealed<Floor> {}
    impl<L> Sealed<super::Dynamic> for L {}
    impl<L> Sealed<super::Deliverables> for L where L: super::CanDeliver {}
    impl<L> Sealed<super::Tools> for L where L: super::SupportsTools {}
    impl<L> Sealed<super::ForcedTools> for L where L: super::CanForceTool {}
}

#[diagnostic::do_not_recommend]
impl<L: Level> AtLeast<Dynamic> for L {}
#[diagnostic::do_not_recommend]
impl<L: CanDeliver> AtLeast<Deliverables> for L {}
#[diagnostic::do_not_recommend]
impl<L: SupportsTools> AtLeast<Tools> for L {}
#[diagnostic::do_not_recommend]
impl<L: CanForceTool> AtLeast<ForcedTools> for L {}
