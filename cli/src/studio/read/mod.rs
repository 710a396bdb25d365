//! Finding the turns of each page in a store, with only a few of them in memory at once.

mod conversation;
mod cursor;
mod family;
mod list;
mod log;
mod period;
mod walk;

pub(super) use self::conversation::{ConversationPage, followers};
pub(super) use self::family::{deciding_turn, standing, turn_of_call};
pub(super) use self::list::ListPage;
pub(super) use self::log::LogPage;
pub(super) use self::period::Period;
