//! Studio as a person uses it, with a mouse and a keyboard, while the command runs turns on a
//! provider that streams. The provider runs on the runtime's workers while a test waits.

mod attempts;
mod contents;
mod deciding;
mod desk;
mod finding;
mod layout;
mod standing;
mod steady;
mod tab;
mod tiers;

const VIEWS: [&str; 7] = [
    "turns",
    "turn",
    "conversation",
    "tiers",
    "decisions",
    "approvals",
    "budgets",
];
