//! The server's half of Chat Completions, Responses and Messages.
//!
//! A client's request is first *read* into tierline's own form. A tier of another protocol is sent
//! that, and its reply is *written* in the client's protocol. A tier of the same protocol has the
//! request *forwarded* as it came, and its reply *passed* back.

mod complaint;
mod fields;
mod forwarding;
mod frames;
mod marks;
mod object;
mod parcel;
mod passage;
mod reading;
mod receive;
mod transcript;
mod writer;

pub use self::complaint::Complaint;
pub(super) use self::fields::Fields;
pub(super) use self::forwarding::{Forwarding, forward};
pub(super) use self::frames::Frames;
pub(super) use self::marks::Stamp;
pub(super) use self::object::{Object, list};
pub(super) use self::passage::{Conduit, Flow, Passage};
pub use self::reading::ToolDemand;
pub(super) use self::reading::{Malformed, Reading, effort};
pub use self::receive::{Received, receive};
pub use self::writer::Writer;
pub(super) use self::writer::{Heading, Input, Translation};
use super::{Chat, Messages, Responses};
use crate::{Api, Reply};

/// One protocol, as a client speaks it.
pub(super) trait Inbound: Read + Forward + Write + Sync {
    /// The state for passing one reply back.
    fn pass(&self) -> Box<dyn Pass>;
}

pub(super) trait Read {
    /// The field by which `body` relies on state that one provider keeps, if it has one.
    fn stateful_field(&self, _body: &mut Fields<'_>) -> Option<&'static str> {
        None
    }

    /// Takes from `body` all that can be translated. Whatever it leaves there cannot be.
    fn read(&self, body: &mut Fields<'_>, reading: &mut Reading) -> Result<(), Malformed>;
}

pub(super) trait Forward {
    /// The field that lists the conversation.
    fn history_field(&self) -> &'static str;

    /// Fits a request to its tier. If later messages are to be added, it leaves the history a list.
    fn forward(&self, body: &mut Object<'_>, to: &Forwarding<'_>);
}

pub(super) trait Pass: Send {
    fn whole(&mut self, body: &mut Object<'_>, conduit: &mut Conduit<'_>);

    fn event(&mut self, event: &mut Object<'_>, conduit: &mut Conduit<'_>);

    /// The name of the events that hold only text, if those are passed on as they are.
    fn unchanged_text_event(&self) -> Option<&'static str> {
        None
    }

    /// Completes a stream that turned out to be `reply`.
    fn end(&mut self, _reply: &Reply, _conduit: &mut Conduit<'_>) {}
}

pub(super) trait Write {
    /// The body of a plain reply.
    fn whole(&self, translation: &Translation<'_>) -> String;

    /// Starts a stream and opens its text. `whole` is a reply that has only an empty text.
    fn begin(&self, whole: &Object<'_>, out: &mut Frames);

    /// Adds to the text that `begin` opened.
    fn text(&self, heading: &Heading, delta: &str, out: &mut Frames);

    /// Writes a plain reply as a stream. If that has begun, it holds the reply's first text already.
    fn rest(&self, whole: &Object<'_>, has_begun: bool, out: &mut Frames);
}

fn inbound(api: Api) -> &'static dyn Inbound {
    match api {
        Api::Chat => &Chat,
        Api::Responses => &Responses,
        Api::Messages => &Messages,
    }
}
